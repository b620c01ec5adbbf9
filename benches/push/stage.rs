//! The repository and the lab in which the benchmark runs.

use std::env;
use std::io::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::stopwatch::Stopwatch;

pub(super) struct Stage {
    pub directory: PathBuf,
    pub repository: PathBuf,
    pub lab: PathBuf,
    pub release: String,
    pub stopwatch: Stopwatch,
}

pub(super) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub(super) fn git(directory: &Path, arguments: &[&str]) -> String {
    output_of(Command::new("git").current_dir(directory).args(arguments))
}

impl Stage {
    /// The demo imports the source and builds the first kernel, which later runs find.
    pub fn set(directory: PathBuf) -> Result<Self> {
        let (repository, lab) = (directory.join("linux.git"), directory.join("lab"));
        if !lab.join("jobs/empty.yaml").exists() {
            eprintln!("running the demo in {}", directory.display());
            output_of(
                Command::new(env!("CARGO_BIN_EXE_slowhound"))
                    .args(["demo", "--dir"])
                    .arg(&directory),
            );
        }
        let (release, stopwatch) =
            (git(&repository, &["tag"]), Stopwatch::new(&directory.join("wrappers"))?);
        let stage = Self { directory, repository, lab, release, stopwatch };
        stage.start_lab_at(&stage.commit(&stage.release, &[stage.helper_in("fs/stat.c")])?)?;
        Ok(stage)
    }
}
