//! A lab on real Linux. All share the demo's directory in the cache, so that only the first builds
//! Linux from scratch, and so they must run one at a time.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{Lab, Ran, Repository, cache};

/// As `Lab::json`, with its progress on the terminal.
#[track_caller]
pub fn watched(lab: &Lab, line: &str) -> Value {
    Ran::of(lab.command(&format!("{line} --json")).stderr(Stdio::inherit())).json_with_status(0)
}

pub fn demo(seed: u32) -> Value {
    let directory = cache().join("demo");
    watched(&Lab::bare(), &format!("demo --seed {seed} --dir '{}'", directory.display()))
}

/// The demo's lab, and a clone of its repository with `fs/pipe.c` checked out.
pub fn on_real_linux() -> Lab {
    on_demo_branch("seed-1", "--seed 1")
}

/// The demo makes the branch with these options. Its plant may be for one architecture.
pub fn on_demo_branch(branch: &str, options: &str) -> Lab {
    let directory = cache().join("demo");
    let made = ["lab/state/kernels".to_owned(), format!("linux.git/refs/heads/{branch}")];
    if !made.iter().all(|it| directory.join(it).exists()) {
        watched(&Lab::bare(), &format!("demo {options} --dir '{}'", directory.display()));
    }
    let mut lab = Lab::bare();
    let path = lab.scratch.path().join("linux");
    let source = directory.join("linux.git");
    let [from, to] = [&source, &path].map(|it| it.to_str().unwrap());
    lab.repository.git(&["clone", "--shared", "--sparse", "--branch", branch, from, to]);
    (lab.root, lab.repository) = (directory.join("lab"), Repository { path });
    lab.repository.git(&["sparse-checkout", "set", "fs"]);
    lab
}

/// Has the lab watch only a new branch at the release, with these tests of `micro`. The lab outlasts
/// a test and must not know a plant from an earlier run, so a mark for it comes with the tree's name.
pub fn tree_of_this_run(lab: &Lab, tests: &str, machines: &[&str]) -> (String, u32) {
    let mark: u32 = rand::random();
    let (name, release) =
        (format!("run-{mark}"), lab.repository.git(&["describe", "--tags", "--abbrev=0"]));
    lab.repository.git(&["checkout", "-b", &name, &release]);
    lab.write("jobs/watched.yaml", &format!("runtime: 200ms\nmicro: {{test: [{tests}]}}\n"));
    let tree = json!({
        "name": name, "url": lab.repository.path, "branches": name, "jobs": "watched",
        "machines": machines, "mail_to": "perf@example.org",
    });
    // By its first line, the demo knows the settings for its own.
    let first = lab.lines_of("slowhound.yaml").remove(0);
    lab.write(
        "slowhound.yaml",
        &format!("{first}\ntrees: [{tree}]\nmail: {{from: lab@example.org}}\n"),
    );
    (name, mark)
}

/// Near the start of `pipe_read`.
pub const ANCHOR: &str = "\tif (unlikely(total_len == 0))\n";

pub fn commit_in_pipe(lab: &Lab, statement: &str) -> String {
    lab.repository.edit(statement, "fs/pipe.c", ANCHOR, &format!("\t{statement}\n{ANCHOR}"))
}

pub const PIPE: &str = "--job smoke --case micro-200ms-pipe";
