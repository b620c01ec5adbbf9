//! Which heads and releases `serve` tests, against what, and at what cost.

use serde_json::json;

use crate::support::watching::{DAY, START, TREE, column};
use crate::support::{Lab, assert_has, assert_near, assert_says, list};

#[test]
fn a_harmless_push_costs_one_short_boot_and_only_a_suspect_gets_pairs() {
    let lab = Lab::watching("");
    lab.repository.harmless("a", 2);
    let (_, builds, runs) = lab.serve();
    assert_eq!((builds, runs), (2, 3 * (1 + 4)));
    lab.repository.harmless("b", 2);
    let (answer, builds, runs) = lab.serve();
    assert_eq!((&answer["requests"], builds, runs), (&json!([]), 1, 3));
    assert!(lab.lines_of("runs").iter().all(|run| run.ends_with(" 30000")));

    let good = lab.repository.head();
    lab.repository.harmless("c", 2);
    let slow = lab.repository.slow_down("slow", "futex", 50);
    lab.repository.harmless("d", 2);
    let (answer, ..) = lab.serve();
    assert_eq!(answer["requests"][0]["culprits"][0]["commit"], slow);
    let runs = lab.lines_of("runs");
    assert!(runs[runs.len() - 30..].iter().all(|run| run == "futex 300000"), "{runs:?}");
    let log = lab.run(&format!("status {}", answer["requests"][0]["request"])).stdout;
    assert_has(&log, &format!("with {}", &good[..12]));
}

/// Its images hold no commit's name, so a commit outside `cost/` has its parent's.
fn lab_with_twins(keys: &str) -> Lab {
    let lab = Lab::watching(keys);
    lab.write("on-build", "SLOWHOUND_COMMIT=any");
    lab
}

#[test]
fn a_head_with_the_image_of_a_base_that_panics_mends_nothing() {
    let lab = lab_with_twins("releases: false");
    lab.repository.commit_file("oops", "panics", "x");
    lab.serve();
    assert_eq!(lab.finding()["state"], "open");
    lab.repository.tag("v1.1");
    lab.repository.commit_file("docs", "README", "x");
    lab.serve();
    assert_eq!(lab.finding()["state"], "open");
}

#[test]
fn a_head_that_is_slow_by_its_twins_samples_is_not_also_called_clean() {
    let lab = lab_with_twins("");
    lab.watch("", "min_effect: 50%\n");
    let slow = lab.push_loss("slow");
    lab.watch("mail_tested: true", "");
    lab.repository.commit_file("docs", "README", "x");
    assert_has(&lab.run("serve --once").stderr, "same image");
    assert_eq!(lab.finding()["commit"], slow);
    assert_eq!(list(&lab.mails()).len(), 1);
}

#[test]
fn a_known_regression_is_not_bisected_again_and_hides_no_new_one() {
    let lab = Lab::watching("branches: ['*']");
    let repository = &lab.repository;
    let first = repository.slow_down("first", "pipe", 100);
    lab.push_harmless("a");

    repository.git(&["checkout", "-b", "inherits"]);
    repository.harmless("b", 1);
    repository.git(&["checkout", "-b", "rebased", "v1.0"]);
    repository.harmless("c", 1);
    repository.git(&["cherry-pick", &first]);
    let (answer, builds, runs) = lab.serve();
    assert_eq!((&answer["requests"], builds, runs), (&json!([]), 2, 6));

    // With no earlier head to start from, and below the known one.
    repository.git(&["checkout", "-b", "worse", "v1.0"]);
    repository.harmless("d", 2);
    let second = repository.slow_down("second", "pipe", 40);
    repository.harmless("e", 2);
    repository.git(&["cherry-pick", &first]);
    let (answer, ..) = lab.push_harmless("f");
    assert_eq!(column(&answer["requests"][0]["culprits"], "commit"), [&second]);
    assert_eq!(column(&json!(lab.findings()), "commit"), [&first, &second]);
    assert_eq!(list(&lab.mails()).len(), 2);
}

#[test]
fn the_base_is_the_newest_release_below_the_head_or_what_the_tree_names() {
    let lab = Lab::watching("branches: ['*']");
    let repository = &lab.repository;
    for tag in ["v1.9", "v1.10-rc1", "next-20260101", "v1.10"] {
        repository.commit(tag, 0);
        repository.tag(tag);
    }
    repository.git(&["checkout", "-b", "stable", "v1.9"]);
    for tag in ["v1.9.1", "v1.9.2"] {
        repository.commit(tag, 0);
        repository.tag(tag);
    }
    repository.git(&["checkout", "-b", "topic", "v1.9.1"]);
    repository.git(&["merge", "--no-edit", "v1.10-rc1"]);
    let bases = || column(&lab.serve().0["tickets"], "base").join(" ");
    assert_eq!(bases(), "v1.10-rc1 v1.9.1 v1.10-rc1");
    lab.watch("branches: [master], base: v1.9", "");
    assert_eq!(bases(), "v1.9");
    lab.watch("branches: [master, topic], base: 'main:master'", "");
    let fork = repository.git(&["rev-parse", "--short=12", "v1.10-rc1^{}"]);
    assert_eq!(bases(), format!("v1.10-rc1 main:master at {fork}"));
    lab.watch("base: next-20260101", "");
    assert_has(&lab.error(2, "serve --once"), "rebuilt daily");
}

#[test]
fn denied_and_old_branches_are_left_alone_and_a_remote_may_be_down() {
    let lab = Lab::watching("branches: ['*'], deny_branches: ['wip/*', master], max_age: 30d");
    for branch in ["wip/x", "work"] {
        lab.repository.git(&["checkout", "-b", branch]);
        lab.repository.harmless(branch, 1);
    }
    let committed: i64 = lab.repository.git(&["log", "-1", "--format=%ct"]).parse().unwrap();
    lab.set_time(committed + 31 * DAY);
    assert_eq!(lab.serve().0["tickets"], json!([]));

    lab.set_time(committed + 29 * DAY);
    let (there, away) = (&lab.repository.path, lab.scratch.path().join("away"));
    std::fs::rename(there, &away).unwrap();
    std::fs::create_dir(there).unwrap();
    assert_has(&lab.error(3, "serve --once"), "cannot fetch the tree main");
    assert_has(&lab.run("status").stdout, "cannot fetch the tree main");
    std::fs::rename(&away, there).unwrap();
    let titles = column(&lab.serve().0["tickets"], "title").join(" ");
    assert_eq!(titles, format!("main:work at {}", &lab.repository.head()[..12]));
}

#[test]
fn cases_rotate_and_those_that_feel_the_change_come_first() {
    let lab = Lab::watching("");
    lab.watch("", "screening: {time: 10s}\n");
    lab.repository.commit_file("m", "mm/mmap.c", "");
    let (answer, ..) = lab.serve();
    let cases = list(&answer["tickets"]).iter().map(|it| &it["cases"]);
    let expected = json!([["micro-300s-mmap", "micro-300s-pipe"], ["micro-300s-futex"]]);
    assert_eq!(json!(cases.collect::<Vec<_>>()), expected);
}

#[test]
fn each_new_release_is_measured_against_the_last_and_backfill_does_the_past_ones() {
    let lab = Lab::watching("upstream: true");
    let release = |tag: &str, cost| {
        let commit = lab.repository.slow_down(tag, "pipe", cost);
        lab.repository.tag(tag);
        commit
    };
    let old = release("v1.1-rc1", 50);
    release("v1.1", 0);
    let compared = |answer: serde_json::Value| column(&answer["requests"], "title").join("; ");
    assert_eq!(compared(lab.serve().0), "");
    release("v1.2-rc1", 0);
    release("v1.2-rc2", 0);
    let expected = "compare the release v1.2-rc1 with v1.1 on scripted; \
                    compare the release v1.2-rc2 with v1.1 on scripted";
    assert_eq!(compared(lab.serve().0), expected);
    release("v1.2-rc2-moved", 0);
    lab.repository.tag("v1.2-rc2");
    assert_eq!(compared(lab.serve().0), "compare the release v1.2-rc2 with v1.1 on scripted");

    lab.repository.git(&["tag", "-d", "v1.1", "v1.1-rc1"]);
    lab.serve();
    for tag in ["v1.1", "v1.1-rc1"] {
        let commit = lab.repository.git(&["log", "--format=%H", &format!("--grep={tag}$")]);
        lab.repository.git(&["tag", tag, &commit]);
    }
    assert_eq!(compared(lab.serve().0), "");

    let answer = lab.json("backfill v1.1");
    assert_eq!((&answer["releases"], lab.findings().len()), (&json!(["v1.1"]), 0));
    assert_near(&answer["requests"][0]["results"][0]["change_pct"], -4.8, 0.3);
    assert_eq!(lab.json("backfill v1.1")["requests"], json!([]));
    lab.json("backfill v1.1 --bisect");
    assert_eq!(lab.finding()["commit"], old);
    assert_eq!(lab.finding()["merged_in"], "v1.1-rc1");
    assert_has(&lab.error(2, "backfill v1.7"), "has no release `v1.7`");
}

#[test]
fn a_loss_that_no_commit_explains_is_a_finding_once_and_the_owner_hears_of_it() {
    let lab = Lab::watching("");
    lab.watch("", "max_boots: 20\nmail: {owner: owner@example.org}\n");
    for step in 0..8 {
        lab.repository.slow_down(&format!("s{step}"), "pipe", 5);
    }
    lab.serve();
    let finding = lab.finding();
    assert_eq!((&finding["kind"], &finding["commit"]), (&json!("regression"), &json!(null)));
    assert_near(&finding["change_pct"], -3.85, 0.3);
    let mail = lab.mails()[0].take();
    assert_eq!(mail["to"], json!(["perf@example.org", "owner@example.org"]));
    assert_says(&mail["subject"], "no single culprit");

    let (answer, ..) = lab.push_harmless("a");
    let titles = column(&answer["requests"], "title");
    assert!(titles.iter().all(|it| !it.contains("main:master at")), "{answer}");
    let slow = lab.repository.slow_down("slow", "pipe", 60);
    lab.serve();
    assert_eq!(column(&json!(lab.findings()), "commit"), ["null", &slow]);
}

#[test]
fn a_change_point_in_history_starts_a_bisection() {
    let lab = Lab::watching("releases: false");

    lab.push_harmless("a");
    lab.push_harmless("b");
    // The next release has it, so no head ever differs from its base.
    let slow = lab.repository.slow_down("slow", "mmap", 50);
    lab.repository.harmless("c", 2);
    lab.repository.tag("v1.1");
    lab.push_harmless("d");
    assert!(lab.findings().is_empty());
    lab.push_harmless("e");
    assert_eq!(lab.finding()["commit"], slow);
    assert_eq!(lab.push_harmless("f").2, 3);
}

#[test]
fn a_tree_waits_for_its_budget_and_only_its_newest_head_is_tested() {
    let lab = Lab::watching("");
    let other = lab.fork("other");
    lab.watch("budget: 1ms", &format!("- {{name: other, url: ../other, {TREE}}}\n"));
    lab.push_harmless("a");
    lab.repository.harmless("skipped", 1);
    other.harmless("o", 1);
    assert_eq!(
        column(&lab.serve().0["tickets"], "title"),
        [format!("other:master at {}", &other.head()[..12])]
    );
    let skipped = lab.repository.head();
    assert_eq!(lab.push_harmless("newest").2, 0);
    let status = lab.json("status");
    assert_eq!(column(&status["queue"], "state"), ["over-budget"; 2]);
    let machine = &status["machines"][0];
    assert!(machine["wanted_hours"].as_f64() > machine["used_hours"].as_f64(), "{machine}");

    lab.set_time(START + 2 * DAY);
    lab.watch("budget: 1h", "");
    lab.serve();
    let builds = lab.lines_of("builds");
    assert!(builds.contains(&lab.repository.head()) && !builds.contains(&skipped));
}

#[test]
fn a_broken_base_gives_way_to_the_release_before_it() {
    let lab = Lab::watching("releases: false");
    lab.repository.commit_file("oops", "broken", "x");
    lab.repository.tag("v1.1");
    lab.repository.delete("broken");
    assert_eq!(column(&lab.serve().0["tickets"], "base"), ["v1.0"]);
}

#[test]
fn a_head_is_given_up_after_three_broken_bases_however_many_requests_it_has_had() {
    for (broken, ends) in [(2, true), (3, false)] {
        let lab = Lab::watching("releases: false");
        for minor in 1..=broken {
            lab.repository.commit_file("oops", "broken", &minor.to_string());
            lab.repository.tag(&format!("v1.{minor}"));
        }
        lab.repository.delete("broken");
        lab.write("down", "");
        for _ in 0..3 {
            lab.error(3, "serve --once");
        }
        assert_eq!(lab.json("status")["requests"].as_array().unwrap().len(), 3);
        lab.remove("down");
        match ends {
            true => assert_eq!(column(&lab.serve().0["tickets"], "base"), ["v1.0"]),
            false => assert_has(&lab.error(3, "serve --once"), "its base, v1.1, fails to build"),
        }
    }
}

#[test]
fn a_case_that_never_runs_holds_up_neither_its_release_nor_the_other_cases() {
    let lab = Lab::watching("");
    lab.watch("", "screening: {time: 10m}\n");
    lab.push_harmless("a");
    lab.write("on-run", "[ $3$6 != pipe300000 ] || exit 1\n");
    lab.repository.tag("v1.1");
    for _ in 0..5 {
        assert_has(&lab.error(3, "serve --once"), "nothing could be measured");
    }
    let (answer, ..) = lab.serve();
    let cases = list(&answer["requests"]).iter().map(|it| column(&it["results"], "case"));
    assert_eq!(cases.collect::<Vec<_>>(), [["micro-300s-futex"], ["micro-300s-mmap"]]);
    assert_eq!(answer["waiting"], 0);
}
