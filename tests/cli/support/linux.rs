//! A lab on real Linux. All share the demo's directory in the cache, so that only the first builds
//! Linux from scratch, and so they must run one at a time.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use super::{Lab, Ran, Repository, cache};

/// With its progress on the terminal.
pub fn watched(lab: &Lab, line: &str) -> Ran {
    lab.command(&format!("{line} --json")).stderr(Stdio::inherit()).output().unwrap().into()
}

pub fn demo(seed: u32) -> Value {
    let directory = cache().join("demo");
    watched(&Lab::bare(), &format!("demo --seed {seed} --dir '{}'", directory.display()))
        .json_with_status(0)
}

/// The demo's lab, and a clone of its repository with `fs/pipe.c` checked out.
pub fn on_real_linux() -> Lab {
    let directory = cache().join("demo");
    if !directory.join("lab/state/kernels").exists() {
        demo(1);
    }
    let mut lab = Lab::bare();
    let path = lab.scratch.path().join("linux");
    let source = directory.join("linux.git");
    lab.repository.git(&[
        "clone",
        "--shared",
        "--sparse",
        source.to_str().unwrap(),
        path.to_str().unwrap(),
    ]);
    (lab.root, lab.repository) = (directory.join("lab"), Repository { path });
    lab.repository.git(&["sparse-checkout", "set", "fs"]);
    lab
}

/// Puts a statement near the start of `pipe_read`.
pub fn commit_in_pipe(lab: &Lab, statement: &str) -> String {
    let source = fs::read_to_string(lab.repository.path.join("fs/pipe.c")).unwrap();
    let anchor = "\tif (unlikely(total_len == 0))\n";
    assert!(source.contains(anchor));
    let edited = source.replacen(anchor, &format!("\t{statement}\n{anchor}"), 1);
    lab.repository.commit_file(statement, "fs/pipe.c", &edited)
}

pub const PIPE: &str = "--job smoke --case micro-200ms-pipe";
