//! Reports against the files in `tests/golden`. `UPDATE_GOLDEN=1` rewrites those.

use super::*;
use crate::plan::{Breakage, Culprit, Failure, FailureKind, Loss, Obstacle};
use crate::plan::{Check, CheckKind, CheckResult, Function, Kernel, Origin, Profile, samples};

const CASE: &str = "micro-200ms-pipe";

type Checked<'a> = (CheckResult, &'a str);

fn finding(candidates: &[&str], counted: bool, layouts: Checked, revert: Checked) -> Finding {
    let mut request = samples::bisection("1:0", &[CASE]);
    request.machine.counted = counted;
    request.origin = Some(Origin {
        tree: "vfs".into(),
        branch: "for-next".into(),
        base_release: "v6.12".into(),
    });
    let hashes: Vec<String> = candidates.iter().map(|digit| digit.repeat(40)).collect();
    let mut culprit = samples::culprit(
        CASE,
        &"0".repeat(40),
        &hashes.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    culprit.others = vec![
        samples::result("hackbench-pipe", "hackbench.throughput", 0.98),
        samples::result("micro-200ms-mmap", "micro.mmap.ops_per_sec", 1.0),
    ];
    let check = |kind, result, detail: &str| Check::new(kind, result, detail);
    culprit.checks = vec![
        check(
            CheckKind::Code,
            CheckResult::Passed,
            "its code differs from 000000000000 in pipe_write",
        ),
        check(
            CheckKind::Pairs,
            CheckResult::Passed,
            "against 000000000000: -5.0% in 8 fresh pairs",
        ),
        check(CheckKind::Layouts, layouts.0, layouts.1),
        check(CheckKind::Revert, revert.0, revert.1),
    ];
    let describe = |hash: &String| CommitInfo {
        hash: hash.clone(),
        subject: "pipe: take the lock once more in every write, and give this a long subject"
            .into(),
        author_name: "Test Authör".into(),
        author_email: "author@example.org".into(),
    };
    Finding::new(&request, Shown::Culprit(culprit), hashes.iter().map(describe).collect()).unwrap()
}

fn assert_golden(name: &str, finding: &Finding) {
    let text = format!(
        "Subject: {}\n\n{}",
        subject(finding),
        body(finding, "slowhound <bot@example.org>")
    );
    let path = format!("{}/tests/golden/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(path).unwrap());
    let is_prose = |line: &&str| !line.starts_with("Subject:") && !line.contains("Fixes:");
    assert!(text.lines().filter(is_prose).all(|line| line.chars().count() <= 75), "{text}");
}

#[test]
fn a_culprit_on_a_counted_machine() {
    let layouts = (CheckResult::Skipped, "a counted clock does not feel code layout");
    let revert = (CheckResult::Passed, "reverted on ffffffffffff: +5.2% in 5 fresh pairs");
    let profile = |in_write: u64| {
        let function = |(name, samples): (&str, u64)| {
            let callers =
                ["vfs_write", "ksys_write", "do_syscall_64", "entry_SYSCALL_64_after_hwframe"];
            Function { name: name.into(), samples, callers: callers.map(String::from).into() }
        };
        let functions = [("pipe_write", in_write), ("mutex_lock", in_write / 3), ("fput", 200)]
            .map(function)
            .into();
        let (source, counters) = ("perf, cpu-clock".into(), Default::default());
        Profile {
            kernel: Kernel::Running,
            case: CASE.into(),
            source,
            samples: 5000,
            functions,
            counters,
        }
    };
    let pairs = vec![[4000.0, 4600.0].map(|it| [("vmstat.system.cs".to_owned(), it)].into()); 8];
    let explanation =
        Explanation::of(&pairs, Some([&profile(450), &profile(700)]), &["pipe_write".into()]);
    assert_golden("culprit", &Finding { explanation, ..finding(&["a"], true, layouts, revert) });
}

#[test]
fn a_range_on_a_real_clock() {
    let layouts = (CheckResult::Passed, "the pairs had 8 layouts on each side");
    let revert = (CheckResult::Skipped, "a range is not reverted");
    assert_golden("range", &finding(&["a", "b", "c"], false, layouts, revert));
}

#[test]
fn a_loss_without_a_culprit_and_a_broken_build() {
    let skipped = (CheckResult::Skipped, "");
    let (range, one) =
        (finding(&["a", "b"], false, skipped, skipped), finding(&["a"], true, skipped, skipped));
    let Culprit { suspect, result, .. } = range.culprit().unwrap().clone();
    let loss = Loss { suspect, result, left_pct: -5.0, reason: Obstacle::Spent.reason().into() };
    assert_golden("loss", &Finding { shown: Shown::Loss(loss), ..range });

    let excerpt = "fs/pipe.c:9:2: error: 'x' undeclared\n    9 |  x++;".to_owned();
    let (kernel, kind, summary, log) =
        (Kernel::Running, FailureKind::Build, String::new(), String::new());
    let failure = Failure { kernel, kind, summary, excerpt, log };
    let breakage = Breakage { suspect: one.shown.suspect().clone(), failure };
    assert_golden("build", &Finding { shown: Shown::Breakage(breakage), ..one });
}

#[test]
fn an_effect_that_depends_on_layout() {
    let layouts = (CheckResult::Failed, "in other layouts: +0.1% in 8 fresh pairs");
    let revert = (CheckResult::Skipped, "a revert has yet another layout");
    assert_golden("layout", &finding(&["a"], false, layouts, revert));
}
