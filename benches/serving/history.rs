//! A made-up repository with the size and the shape of Linux's history.

use std::io::{BufWriter, Result, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

const CYCLES: u32 = 60;
/// Branches that are merged for -rc1, and for each later candidate.
const MERGES: (u32, u32) = (150, 5);
const COMMITS_IN_A_BRANCH: u32 = 80;
const CANDIDATES: u32 = 7;
const POINT_RELEASES: u32 = 50;
const COMMITS_IN_A_POINT_RELEASE: u32 = 40;
pub const TOPICS: u32 = 198;

/// Only one commit in this many changes a file. No walk that is timed reads trees.
const CHANGES_EVERY: u32 = 50;

/// Writes git's fast-import stream. A commit goes by its number.
struct Import {
    stream: BufWriter<ChildStdin>,
    commits: u32,
}

impl Import {
    fn commit(&mut self, parents: &[u32]) -> Result<u32> {
        self.commits += 1;
        let (number, out) = (self.commits, &mut self.stream);
        let time = 1_100_000_000 + 600 * number;
        writeln!(
            out,
            "commit refs/scratch\nmark :{number}\ncommitter A <a@example.org> {time} +0000"
        )?;
        writeln!(out, "data <<END\ncommit {number}\nEND")?;
        for (word, parent) in ["from", "merge"].iter().zip(parents) {
            writeln!(out, "{word} :{parent}")?;
        }
        if number % CHANGES_EVERY == 1 {
            writeln!(
                out,
                "M 644 inline d{}/f{}.c\ndata <<END\n{number}\nEND",
                number % 7,
                number % 31
            )?;
        }
        Ok(number)
    }

    fn line(&mut self, from: u32, length: u32) -> Result<u32> {
        (0..length).try_fold(from, |parent, _| self.commit(&[parent]))
    }

    /// The branches fork at the given commits in turn.
    fn merges(&mut self, onto: u32, forks: &[u32], count: u32) -> Result<u32> {
        forks.iter().cycle().take(count as usize).try_fold(onto, |tip, &fork| {
            let branch = self.line(fork, COMMITS_IN_A_BRANCH)?;
            self.commit(&[tip, branch])
        })
    }

    fn branch(&mut self, name: &str, commit: u32) -> Result<()> {
        writeln!(self.stream, "reset refs/heads/{name}\nfrom :{commit}\n")
    }

    fn tag(&mut self, name: &str, commit: u32) -> Result<()> {
        writeln!(
            self.stream,
            "tag {name}\nfrom :{commit}\ntagger A <a@example.org> 1 +0000\ndata 0\n"
        )
    }

    fn all(&mut self) -> Result<()> {
        let mut tip = self.commit(&[])?;
        let mut forks = vec![tip];
        for cycle in 0..CYCLES {
            let earlier = std::mem::take(&mut forks);
            for candidate in 1..=CANDIDATES {
                tip = match candidate {
                    1 => self.merges(tip, &earlier, MERGES.0)?,
                    _ => self.merges(tip, &[tip], MERGES.1)?,
                };
                self.tag(&format!("v6.{cycle}-rc{candidate}"), tip)?;
                forks.push(tip);
            }
            tip = self.commit(&[tip])?;
            self.tag(&format!("v6.{cycle}"), tip)?;
            let mut stable = tip;
            for point in 1..=POINT_RELEASES {
                stable = self.line(stable, COMMITS_IN_A_POINT_RELEASE)?;
                self.tag(&format!("v6.{cycle}.{point}"), stable)?;
            }
            if cycle == 1 {
                self.branch("stable", stable)?;
            }
        }
        self.branch("master", tip)?;
        for topic in 0..TOPICS {
            let own = self.line(forks[topic as usize % forks.len()], 5)?;
            self.branch(&format!("topic/{topic}"), own)?;
        }
        let next = self.merges(tip, &forks, MERGES.0 + CANDIDATES * MERGES.1)?;
        self.branch("unwatched-next", next)
    }
}

pub fn generate(path: &Path) -> Result<()> {
    crate::lab::git(Path::new("."), &["init", "--quiet", "--bare", &path.to_string_lossy()]);
    let mut git = Command::new("git");
    let mut git =
        git.current_dir(path).args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn()?;
    let mut import = Import { stream: BufWriter::new(git.stdin.take().unwrap()), commits: 0 };
    import.all()?;
    import.stream.flush()?;
    drop(import);
    assert!(git.wait()?.success());
    crate::lab::git(path, &["pack-refs", "--all"]);
    Ok(())
}
