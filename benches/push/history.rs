//! Commits on real Linux, of which one is slow and 35 are compiled but harmless. The rest change
//! drivers that the config leaves out, as most commits of a real range do.

use std::io::{Result, Write};
use std::process::{Command, Stdio};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use slowhound_service::demo::{HARMLESS_FILES, PLANTS, PlantKind, with_unused_function};

use crate::stage::{Stage, git};

/// The workload that feels each of the plants.
const TESTS: [&str; 4] = ["futex", "pipe", "page_fault", "yield"];

pub const COMPILED: usize = HARMLESS_FILES.len();

pub struct History {
    pub good: String,
    pub bad: String,
    pub planted: String,
    pub test: &'static str,
}

/// A subject, and a file with its new text.
pub type Edit = (String, String, String);

impl Stage {
    fn source_of(&self, path: &str) -> Option<String> {
        let mut show = Command::new("git");
        show.current_dir(&self.repository).args(["show", &format!("{}:{path}", self.release)]);
        String::from_utf8(show.output().ok().filter(|it| it.status.success())?.stdout).ok()
    }

    /// No other has this text, so that no cache knows its object.
    pub fn helper_in(&self, path: &str) -> Edit {
        let source = self.source_of(path).unwrap();
        let text = with_unused_function(&source, rand::rng().random_range(0..1 << 28));
        (format!("{path}: add a helper"), path.to_owned(), text)
    }

    pub fn comment_in(&self, path: &str, commit: &str) -> Edit {
        let source = git(&self.repository, &["show", &format!("{commit}:{path}")]);
        (format!("{path}: add a comment"), path.to_owned(), source + "\n/* The end. */\n")
    }

    /// The same seed gives the same order of commits.
    pub fn history(&self, seed: u64, commits: usize) -> Result<History> {
        let drivers =
            git(&self.repository, &["ls-tree", "-r", "--name-only", &self.release, "drivers/scsi"]);
        let drivers = drivers.lines().filter(|path| path.ends_with(".c")).take(commits - COMPILED);
        let paths = HARMLESS_FILES[1..].iter().copied().chain(drivers);
        let mut edits: Vec<Edit> = paths.map(|path| self.helper_in(path)).collect();

        let kind = seed as usize % PLANTS.len();
        let plant = PLANTS[kind].places.iter().find_map(|(path, function)| {
            self.source_of(path)?;
            let text = PLANTS[kind].insert(
                PlantKind::Delay(Default::default()),
                &self.helper_in(path).2,
                function,
            )?;
            Some((
                PLANTS[kind].subject(PlantKind::Delay(Default::default())),
                (*path).to_owned(),
                text,
            ))
        });
        let plant = plant.unwrap();
        edits.push(plant.clone());
        assert_eq!(edits.len(), commits);
        edits.shuffle(&mut StdRng::seed_from_u64(seed));

        let good = self.commit(&self.release, &[self.helper_in(HARMLESS_FILES[0])])?;
        let bad = self.commit(&good, &edits)?;
        let later = edits.iter().rev().position(|edit| *edit == plant).unwrap();
        let planted = git(&self.repository, &["rev-parse", &format!("{bad}~{later}")]);
        Ok(History { good, bad, planted, test: TESTS[kind] })
    }

    /// Returns the last of the new commits.
    pub fn commit(&self, parent: &str, edits: &[Edit]) -> Result<String> {
        let mut import = Command::new("git");
        import.current_dir(&self.repository).args([
            "fast-import",
            "--quiet",
            "--force",
            "--date-format=now",
        ]);
        let mut import = import.stdin(Stdio::piped()).spawn()?;
        let mut stream = import.stdin.take().unwrap();
        writeln!(stream, "reset refs/scratch\nfrom {parent}^0\n")?;
        for (subject, path, text) in edits {
            writeln!(stream, "commit refs/scratch\ncommitter A <a@example.org> now")?;
            writeln!(stream, "data {}\n{subject}", subject.len())?;
            writeln!(stream, "M 644 inline {path}\ndata {}\n{text}", text.len())?;
        }
        drop(stream);
        assert!(import.wait()?.success());
        Ok(git(&self.repository, &["rev-parse", "refs/scratch"]))
    }
}
