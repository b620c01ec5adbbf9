//! A month in the life of three trees, with a linux-next that is rebuilt every day.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::smtp::Server;
use crate::support::watching::{DAY, START, TREE, column};
use crate::support::{Lab, Repository};

struct Trees<'a> {
    mainline: &'a Repository,
    /// Has `topic`, which waits to be merged, and `next`.
    dev: Repository,
    stable: Repository,
}

impl Trees<'_> {
    fn on_topic(&self) -> &Repository {
        self.dev.git(&["checkout", "topic"]);
        &self.dev
    }

    fn find(&self, repository: &Repository, subject: &str) -> String {
        repository.git(&["log", "-1", "--format=%H", &format!("--grep=^{subject}$")])
    }

    fn live_through(&self, day: i64) {
        let Self { mainline, dev, stable } = self;
        match day {
            2 => drop(self.on_topic().slow_down("merged-then-fixed", "pipe", 60)),
            4 => drop(mainline.slow_down("direct", "futex", 40)),
            6 => drop(self.on_topic().slow_down("dropped", "mmap", 80)),
            9 => {
                let commit = self.find(self.on_topic(), "mmap: dropped");
                dev.git(&["rebase", "--onto", &format!("{commit}^"), &commit]);
            }
            10 => drop(self.on_topic().slow_down("beside-a-known-one", "pipe", 35)),
            13 | 27 => {
                mainline.git(&["pull", "--no-edit", "--no-ff", "--no-rebase", "../dev", "topic"]);
            }
            16 => drop(self.on_topic().slow_down("reverted", "futex", 90)),
            18 => {
                let culprit = self.find(mainline, "pipe: merged-then-fixed");
                mainline.slow_down("fix", "pipe", -60);
                mainline.reword(&format!(
                    "pipe: fix\n\nFixes: {} (\"pipe: merged-then-fixed\")",
                    &culprit[..12]
                ));
            }
            19 => {
                let culprit = self.find(self.on_topic(), "futex: reverted");
                dev.git(&["revert", "--no-edit", &culprit]);
            }
            22 => {
                stable.slow_down("merged-then-fixed", "pipe", 60);
                let origin = self.find(mainline, "pipe: merged-then-fixed");
                stable.reword(&format!("pipe: merged-then-fixed\n\ncommit {origin} upstream."));
                stable.tag("v1.0.1");
            }
            23 => drop(self.on_topic().commit_file("mmap: does-not-build", "broken", "x")),
            25 => drop(self.on_topic().delete("broken")),
            29 => drop(self.on_topic().slow_down("late", "mmap", 30)),
            _ => {}
        }
        mainline.harmless(&format!("m{day}-"), 2);
        match day {
            7 | 14 | 21 => mainline.tag(&format!("v1.1-rc{}", day / 7)),
            28 => mainline.tag("v1.1"),
            _ => {}
        }
        self.on_topic().harmless(&format!("t{day}-"), 1);
        dev.git(&["fetch", "--tags", "origin"]);
        dev.git(&["rebase", "origin/master"]);
        dev.git(&["checkout", "-B", "next", "origin/master"]);
        dev.git(&["merge", "--no-ff", "--no-edit", "topic"]);
        dev.tag(&format!("next-202601{day:02}"));
    }
}

#[test]
#[ignore = "serves thirty days of pushes"]
fn a_month_ends_with_exactly_one_finding_for_each_plant() {
    let (lab, server) = (Lab::watching(""), Server::stopped().start());
    let trees =
        Trees { mainline: &lab.repository, dev: lab.fork("dev"), stable: lab.fork("stable") };
    trees.dev.git(&["checkout", "-b", "topic"]);
    let others = format!(
        "- {{name: dev, url: ../dev, branches: [topic, next], {TREE}}}\n\
         - {{name: stable, url: ../stable, {TREE}}}\n\
         mail: {{{}, send: automatic}}\n",
        server.setting()
    );
    lab.watch("upstream: true", &others);
    let mut bisections = Vec::new();
    for day in 1..=30 {
        lab.set_time(START + day * DAY);
        trees.live_through(day);
        let titles = column(&lab.serve().0["requests"], "title").join("\n");
        bisections.extend(
            titles.lines().filter(|it| it.starts_with("bisect")).map(|it| format!("{day}: {it}")),
        );
    }

    let findings = lab.findings();
    let fates = findings.iter().map(|it| {
        (it["subject"].as_str().unwrap_or("none"), json!([it["state"], it["merged_in"]]))
    });
    let expected = json!({
        "pipe: merged-then-fixed": ["fixed", "v1.1-rc2"],
        "futex: direct": ["open", "v1.1-rc1"],
        "mmap: dropped": ["dropped", null],
        "pipe: beside-a-known-one": ["open", "v1.1-rc2"],
        "futex: reverted": ["fixed", "v1.1"],
        "mmap: does-not-build": ["fixed", "v1.1"],
        "mmap: late": ["open", null],
    });
    let list = lab.run("findings list").stdout;
    assert_eq!((json!(BTreeMap::from_iter(fates)), findings.len()), (expected, 7), "{list}");
    assert_eq!(bisections.len(), 7, "{bisections:#?}");
    // One for each finding, one for the backport and two summaries; and follow-ups for two merges and
    // three fixes.
    let mails = server.received();
    let follow_ups = mails.iter().filter(|mail| mail.contains("\nSubject: Re: ")).count();
    assert_eq!((mails.len() - follow_ups, follow_ups), (10, 5), "{}", lab.run("outbox").stdout);
    let [builds, runs] = ["builds", "runs"].map(|log| lab.lines_of(log).len());
    eprintln!("FIGURE {builds} builds, {runs} runs");
}
