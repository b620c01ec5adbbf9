//! The real program watching a repository of Linux's size. `docs/performance.md` has what this
//! prints.

mod following;
mod full_lab;
mod history;
mod lab;
mod pages;
mod reading;

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use lab::{Lab, REPEATS, row};

const SETTINGS: &str = r#"
build: {command: 'test ! -e broken && echo $SLOWHOUND_COMMIT > "$SLOWHOUND_IMAGE"'}
trees:
- {name: linux, url: ../linux.git, upstream: true, branches: ['*'], deny_branches: ['unwatched-*'],
   jobs: [one], machines: [constant]}
"#;
const MACHINE: &str = "kind: command\nrun: echo micro test=pipe ops=1 nanoseconds=1 end\n";
const FINDINGS: usize = 20;

/// It holds one poll and one `gc`, which by default come only every quarter of an hour.
const IDLE: Duration = Duration::from_secs(120);
const TICKS_PER_SECOND: f64 = 100.0;

impl Lab {
    /// Breaks the build on some branches, which gives a finding for each.
    fn with_findings(&self) {
        let blob = self.git(&["rev-parse", "master:d0/f0.c"]);
        for topic in (0..FINDINGS).map(|number| format!("topic/{number}")) {
            self.git(&["read-tree", &topic]);
            for path in ["broken", &format!("d1/{topic}.c")] {
                let entry = format!("100644,{blob},{path}");
                self.git(&["update-index", "--add", "--cacheinfo", &entry]);
            }
            let tree = self.git(&["write-tree"]);
            let commit = self.git(&["commit-tree", "-p", &topic, "-m", &topic, &tree]);
            self.git(&["branch", "--force", &topic, &commit]);
        }
        assert_eq!(self.serve_once().0["requests"].as_array().unwrap().len(), FINDINGS);
    }

    /// The share of a core, with its children's, and the resident megabytes; after a large push.
    fn idle(&self) -> (f64, f64) {
        self.push("next", "unwatched-next");
        let log = self.root.join("log");
        let mut daemon = self.daemon(&[]).unwrap();
        while !fs::read_to_string(&log).unwrap().contains(": done") {
            sleep(Duration::from_secs(1));
        }
        sleep(Duration::from_secs(30));
        let read =
            |name: &str| fs::read_to_string(format!("/proc/{}/{name}", daemon.id())).unwrap();
        let ticks = || -> f64 {
            read("stat").split(' ').skip(13).take(4).map(|it| it.parse::<f64>().unwrap()).sum()
        };
        let before = ticks();
        kill_process(Pid::from_child(&daemon), Signal::HUP).unwrap();
        sleep(IDLE);
        let share = (ticks() - before) / TICKS_PER_SECOND / IDLE.as_secs_f64();
        let status = read("status");
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        kill_process(Pid::from_child(&daemon), Signal::TERM).unwrap();
        assert!(daemon.wait().unwrap().success());
        (share, resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0)
    }
}

fn main() -> std::io::Result<()> {
    // One that KEEP_LAB has left.
    if let Some(kept) = std::env::var_os("PAGES_OF").map(PathBuf::from) {
        return pages::measure(&Lab::within(&kept));
    }
    let mut scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    // For a profiler.
    scratch.disable_cleanup(std::env::var_os("KEEP_LAB").is_some());
    let lab = Lab::within(scratch.path());
    history::generate(&lab.repository)?;
    if std::env::args().any(|argument| argument == "reading") {
        full_lab::fill(&lab)?;
        following::measure(&lab)?;
        reading::measure(&lab)?;
        return pages::measure(&lab);
    }
    let files = [
        ("slowhound.yaml", SETTINGS),
        ("machines/constant.yaml", MACHINE),
        ("jobs/one.yaml", "micro: {test: pipe}\n"),
    ];
    lab.write(&files)?;
    let count = |arguments: &[&str]| lab.git(&[&["rev-list", "--count"], arguments].concat());
    let (tags, branches) = (lab.git(&["tag"]).lines().count(), history::TOPICS + 2);
    println!("{} commits, {tags} tags, {branches} watched branches.", count(&["--all"]));
    println!("The first fetch, and screening them all: {:.0} s.\n", lab.serve_once().2);

    println!("| | Median | Slowest of {REPEATS} |\n|---|---|---|");
    row("A poll with nothing new", || lab.empty_poll());
    let size = count(&["v6.59..unwatched-next"]);
    let of_next = || lab.base_and_range("next", "unwatched-next", "v6.59");
    row(&format!("Base and range, {size} commits"), of_next);
    row("Base and range, an old stable branch", || {
        lab.base_and_range("stable", "v6.1.50^{}", "v6.1.50")
    });
    lab.with_findings();
    row(&format!("The same {size}, with {FINDINGS} findings to follow"), of_next);
    let (share, megabytes) = lab.idle();
    println!("\nIdle: {:.2}% of a core, and {megabytes:.0} MB.", 100.0 * share);
    Ok(())
}
