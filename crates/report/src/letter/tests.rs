//! Reports against the files in `tests/golden`. `UPDATE_GOLDEN=1` rewrites those.

use slowhound_model::costs::{Attribution, CostChange, CoveredFunction};
use slowhound_model::finding::{
    CommitInfo, Explanation, Finding, FunctionChange, LineChange, OperationChange, ProfileChange,
    Shown, StoredFinding,
};
use slowhound_model::id::{FindingId, RequestId, SubmissionId};
use slowhound_model::request::{
    Answer, Breakage, Check, CheckKind, CheckResult, Culprit, Ends, Failure, FailureKind, Function,
    Kernel, Loss, MachineFacts, Obstacle, Origin, Profile, Question,
};
use slowhound_model::samples;
use slowhound_model::submission::{
    Aim, Base, Submission, SubmissionOutcome, Submitted, SubmittedVia,
};
use slowhound_stats::CommitId;

use super::context::{BundlePlace, ReportContext, Tip};
use super::report::{self, body, subject};
use super::retest::retest;
use super::review::review;
use super::tested::Tested;

const CASE: &str = "micro-200ms-pipe";

type Checked<'a> = (CheckResult, &'a str);

const SKIPPED: Checked = (CheckResult::Skipped, "");

fn hash(digit: &str) -> CommitId {
    digit.repeat(40).into()
}

fn finding(candidates: &[&str], counted: bool, layouts: Checked, revert: Checked) -> Finding {
    let mut request = samples::bisection("1:0", &[CASE]);
    if counted {
        request.machine = MachineFacts {
            name: "qemu-counted".into(),
            description: "QEMU 8.2.2, counted clock (shift 4), 1 CPU, 1G".into(),
            accelerator: Some("tcg".into()),
            counted,
            nr_cpu: 1,
            ..request.machine
        };
    }
    request.origin = Some(Origin {
        tree: "vfs".into(),
        branch: "for-next".into(),
        base_release: "v6.12".into(),
    });
    let hashes: Vec<String> = candidates.iter().map(|digit| digit.repeat(40)).collect();
    let candidates = Vec::from_iter(hashes.iter().map(String::as_str));
    let mut culprit = samples::culprit(CASE, &hash("0"), &candidates);
    culprit.others = vec![
        samples::result("hackbench-pipe", "hackbench.throughput", 0.98),
        samples::result("micro-200ms-mmap", "micro.mmap.ops_per_sec", 1.0),
    ];
    let code = (CheckResult::Passed, "its code differs from 000000000000 in pipe_write");
    let pairs = (CheckResult::Passed, "against 000000000000: -5.0% in 8 fresh pairs");
    let kinds = [CheckKind::Code, CheckKind::Pairs, CheckKind::Layouts, CheckKind::Revert];
    let checks = kinds.into_iter().zip([code, pairs, layouts, revert]);
    culprit.checks = checks.map(|(kind, it)| Check::new(kind, it.0, it.1)).collect();
    let describe = |hash: &String| CommitInfo {
        hash: hash.clone().into(),
        subject: "pipe: take the lock once more in every write, and give this a long subject"
            .into(),
        author_name: "Test Authör".into(),
        author_email: "author@example.org".into(),
    };
    Finding::new(&request, Shown::Culprit(culprit), hashes.iter().map(describe).collect()).unwrap()
}

fn in_lab() -> ReportContext {
    ReportContext {
        reporter: "slowhound <bot@example.org>".into(),
        bundle: BundlePlace::InThisMail,
        ..ReportContext::default()
    }
}

fn with_everything(culprit: &str, head: &str) -> ReportContext {
    ReportContext {
        tip: Some(Tip { branch: "vfs:for-next".into(), head: hash(head), culprit: hash(culprit) }),
        usual_noise_pct: Some(0.11),
        page: Some("https://perf.example.org/findings/7".into()),
        archived: Some("https://lore.example.org/perf/4f2a@example.org/".into()),
        takes_replies: true,
        has_regzbot: true,
        ..in_lab()
    }
}

/// Lines to paste and a program's own output may be longer.
fn assert_fit_for_a_list(whole: &str) {
    let body = whole.split("\nThe same in C").next().unwrap();
    let is_prose = |line: &&str| !line.starts_with("Fixes:") && !line.starts_with("Closes:");
    assert!(body.lines().filter(is_prose).all(|line| line.chars().count() <= 75), "{body}");
    assert!(body.lines().count() <= report::MAX_LINES, "{body}");
    assert!(slowhound_model::message::Command::in_text(whole).is_none(), "{body}");
}

fn assert_golden_text(name: &str, subject: &str, body: &str) {
    let path = format!("{}/../../tests/golden/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let text = format!("Subject: {subject}\n\n{body}");
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(path).unwrap());
    assert_fit_for_a_list(body);
}

fn assert_golden(name: &str, finding: &Finding, context: &ReportContext) {
    assert_golden_text(name, &subject(finding, context), &body(finding, context));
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
    let (head, unmoved) = (Some(hash("f")), vec!["micro-200ms-futex".into()]);
    let mut finding =
        Finding { explanation, head, unmoved, ..finding(&["a"], true, layouts, revert) };
    assert_golden("culprit", &finding, &with_everything("a", "f"));

    // However much there is to say, it fits.
    let Shown::Culprit(culprit) = &mut finding.shown else { panic!() };
    culprit.others =
        (0..40).map(|it| samples::result(&format!("case-{it}"), "fio.write_iops", 0.9)).collect();
    culprit.checks = [&culprit.checks[..]; 8].concat();
    finding.explanation.counters = [&finding.explanation.counters[..]; 20].concat();
    finding.case_facts.commands = vec!["fio --name=a".into(); 30];
    finding.unmoved = (0..60).map(|it| format!("will-it-scale-{it}")).collect();
    assert_fit_for_a_list(&body(&finding, &with_everything("b", "e")));
}

#[test]
fn an_improvement_that_was_rebased() {
    let layouts = (CheckResult::Passed, "the pairs had 8 layouts on each side");
    let revert = (CheckResult::Skipped, "a revert conflicts with later commits");
    let mut finding = finding(&["a"], false, layouts, revert);
    let Shown::Culprit(culprit) = &mut finding.shown else { panic!() };
    culprit.result = samples::result(CASE, "micro.pipe.ops_per_sec", 1.12);
    culprit.checks[1].detail = "against 000000000000: +12.0% in 8 fresh pairs".into();
    finding.head = Some(hash("f"));
    let context = ReportContext { has_regzbot: false, ..with_everything("b", "e") };
    assert_golden("improvement", &finding, &context);
}

#[test]
fn a_range_on_a_real_clock() {
    let layouts = (CheckResult::Passed, "the pairs had 8 layouts on each side");
    let revert = (CheckResult::Skipped, "a range is not reverted");
    assert_golden("range", &finding(&["a", "b", "c"], false, layouts, revert), &in_lab());
}

#[test]
fn a_loss_without_a_culprit_and_a_broken_build() {
    let (range, one) =
        (finding(&["a", "b"], false, SKIPPED, SKIPPED), finding(&["a"], true, SKIPPED, SKIPPED));
    let Culprit { suspect, result, .. } = range.culprit().unwrap().clone();
    let loss = Loss { suspect, result, left_pct: -5.0, reason: Obstacle::Spent.reason().into() };
    assert_golden("loss", &Finding { shown: Shown::Loss(loss), ..range }, &in_lab());

    let excerpt = "fs/pipe.c:9:2: error: 'x' undeclared\n    9 |  x++;".to_owned();
    let (kernel, kind, summary, log) =
        (Kernel::Running, FailureKind::Build, String::new(), String::new());
    let failure = Failure { kernel, kind, summary, excerpt, log, case: None };
    let breakage = Breakage { suspect: one.shown.suspect().clone(), failure };
    assert_golden("build", &Finding { shown: Shown::Breakage(breakage), ..one }, &in_lab());
}

#[test]
fn an_effect_that_depends_on_layout() {
    let layouts = (CheckResult::Failed, "in other layouts: +0.1% in 8 fresh pairs");
    let revert = (CheckResult::Skipped, "a revert has yet another layout");
    assert_golden("layout", &finding(&["a"], false, layouts, revert), &in_lab());
}

fn series(aim: Aim, titles: &[&str]) -> Submission {
    let hash = |place: usize| place.to_string().repeat(40);
    let commit = |(place, title): (usize, &&str)| Submitted {
        hash: hash(place + 1).into(),
        parent: hash(place).into(),
        title: (*title).into(),
        mail: None,
    };
    Submission {
        id: SubmissionId(1),
        title: "pipe: tidy the locking".into(),
        line: String::new(),
        version: 2,
        channel: SubmittedVia::Reply,
        source: "v2, <cover@example.org>".into(),
        base: Base {
            commit: hash(0).into(),
            reason: "the tip of vfs:for-next, since it has no base-commit line".into(),
            is_guessed: true,
        },
        head: hash(titles.len()).into(),
        commits: titles.iter().enumerate().map(commit).collect(),
        sandbox: None,
        aim,
        machines: Vec::new(),
        answer_to: None,
        link_key: None,
        filed_at: 0,
        conclusion: None,
    }
}

/// Each with its base, its head, and the factor on `pipe`. The first is a bisection.
fn tested(comparisons: &[(&str, &str, f64)]) -> Tested {
    let request = samples::bisection("1:0", &[CASE]);
    let answered = |(place, &(base, head, factor)): (usize, &(&str, &str, f64))| {
        let mut request = request.clone();
        let ends = Ends { base: Kernel::of(&hash(base), 0), head: Kernel::of(&hash(head), 0) };
        match &mut request.question {
            Question::Bisect { ends: own, .. } if place == 0 => *own = ends,
            question => *question = Question::Compare { ends },
        }
        let mut answer = Answer::default();
        answer.comparison.results = vec![
            samples::result(CASE, "micro.pipe.ops_per_sec", factor),
            samples::result("micro-200ms-mmap", "micro.mmap.ops_per_sec", 1.0),
        ];
        (request, answer)
    };
    let answers = Vec::from_iter(comparisons.iter().enumerate().map(answered));
    Tested {
        request: answers.first().map_or(request, |it| it.0.clone()),
        answers,
        uncompiled: Default::default(),
        is_same_code: false,
        unrun: Default::default(),
        stop: None,
    }
}

#[test]
fn the_answer_to_a_series_names_its_slow_patch_and_what_was_not_compiled() {
    let titles = [
        "pipe: rename a field",
        "pipe: take the lock once more in every write",
        "xfs: follow suit",
    ];
    let submission = series(
        Aim::Review { jobs: Vec::new(), each: true, by_coverage: false, program: None },
        &titles,
    );
    let mut slow = tested(&[("0", "3", 0.95), ("0", "1", 1.0), ("1", "2", 0.95)]);
    slow.answers[0].1.culprits = vec![samples::culprit(CASE, &"1".repeat(40), &[&"2".repeat(40)])];
    slow.uncompiled.insert(hash("3"), (true, vec!["fs/xfs/xfs_file.c".into()]));
    let conclusion = review(&submission, &[slow]);
    assert_eq!(
        (conclusion.outcome, &conclusion.json["culprits"][0]["patch"]),
        (SubmissionOutcome::Regression, &"2/3".into())
    );
    assert_golden_text("series", "Re: [PATCH v2 0/3] pipe: tidy the locking", &conclusion.text);

    for (is_same_code, uncompiled, outcome) in [
        (false, None, SubmissionOutcome::Unchanged),
        (false, Some((false, vec!["a.rst".into()])), SubmissionOutcome::Unchanged),
        (false, Some((false, vec!["mm/new.c".into()])), SubmissionOutcome::NotCovered),
        (true, None, SubmissionOutcome::NotCovered),
        (false, Some((true, Vec::new())), SubmissionOutcome::NotCovered),
    ] {
        let mut clean = Tested { is_same_code, ..tested(&[("0", "3", 1.0)]) };
        clean.uncompiled.extend(uncompiled.map(|files| (hash("3"), files)));
        assert_eq!(review(&submission, &[clean]).outcome, outcome);
    }
}

fn exact_profile() -> ProfileChange {
    let line = |file: &str, line, function: &str, head_per_op| LineChange {
        file: file.into(),
        line,
        removed: false,
        function: function.into(),
        base_per_op: 0.0,
        head_per_op,
    };
    let function = |name: &str, changed, [base, head]: [f64; 2], callers: &[&str]| FunctionChange {
        function: name.into(),
        base_per_op: Some(base),
        head_per_op: Some(head),
        changed,
        callers: callers.iter().map(|&it| it.into()).collect(),
        ..FunctionChange::default()
    };
    let callers = ["pipe_write", "vfs_write", "ksys_write", "do_syscall_64"];
    let source_lines = vec![
        line("fs/pipe.c", 421, "pipe_write", 9.0),
        line("include/linux/wait.h", 127, "wq_has_sleeper", 4.0),
    ];
    let moved = vec![
        function("mutex_lock", false, [34.0, 46.0], &callers),
        FunctionChange {
            source_lines,
            ..function("pipe_write", true, [142.0, 155.0], &callers[1..])
        },
        function("current_time", false, [48.0, 42.5], &callers),
    ];
    let [base_per_op, head_per_op, base_timer_per_op, head_timer_per_op] =
        [1707.2, 1726.7, 52.9, 53.4];
    let operation = OperationChange {
        base_per_op,
        head_per_op,
        base_timer_per_op,
        head_timer_per_op,
        pairs: 3,
        knows_code: true,
    };
    ProfileChange {
        lines: Vec::new(),
        operation: Some(operation),
        ..ProfileChange::ranking("exact".into(), 1, moved, 9)
    }
}

#[test]
fn the_answer_to_a_series_says_what_ran_and_promises_nothing_of_the_rest() {
    let aim = Aim::Review { jobs: Vec::new(), each: false, by_coverage: false, program: None };
    let submission = series(aim, &["pipe: wake less often", "pipe: tidy fcntl"]);
    let covered = |name: &str, cases: &[&str]| CoveredFunction {
        function: name.into(),
        file: "fs/pipe.c".into(),
        cases: cases.iter().map(|&it| it.into()).collect(),
    };
    let mut counted = Tested { unrun: [hash("2")].into(), ..tested(&[("0", "2", 0.988)]) };
    counted.answers[0].1.attribution = Attribution {
        uncounted: Vec::new(),
        changes: vec![CostChange {
            case: CASE.into(),
            profile: exact_profile(),
            stacks: Vec::new(),
            folded: None,
        }],
        hints: Vec::new(),
        coverage: Some(vec![covered("pipe_write", &[CASE]), covered("pipe_fcntl", &[])]),
    };
    let conclusion = review(&submission, &[counted]);
    assert_golden_text("coverage", "Re: [PATCH v2 0/2] pipe: tidy the locking", &conclusion.text);
    assert_eq!(conclusion.json["coverage"][1]["function"], "pipe_fcntl");

    let unrun = Tested { unrun: ["1", "2"].map(hash).into(), ..tested(&[("0", "2", 1.0)]) };
    let conclusion = review(&submission, &[unrun]);
    assert_eq!(conclusion.outcome, SubmissionOutcome::NotCovered);
    assert!(
        !conclusion.text.replace('\n', " ").contains("would have been seen"),
        "{}",
        conclusion.text
    );
}

#[test]
fn the_answer_to_a_fix_that_helps_in_part() {
    let (finding, good, bad) = (finding(&["a"], false, SKIPPED, SKIPPED), hash("0"), hash("a"));
    let aim = Aim::Fix { finding: FindingId(7), good: good.clone(), bad: bad.clone() };
    let mut submission = series(aim, &["pipe: skip the lock for small writes"]);
    submission.base = Base { commit: bad.clone(), reason: "the culprit".into(), is_guessed: false };
    submission.source = "<reply@example.org>".into();
    let mut tested = tested(&[("a", "1", 1.03), ("0", "1", 0.95 * 1.03)]);
    let gain = &mut tested.answers[0].1.comparison.results[0].judgement;
    (gain.base, gain.head) = (0.95 * gain.base, 0.95 * gain.head);
    let conclusion = retest(&submission, &finding, [&good, &bad], &tested);
    assert_eq!(conclusion.json["recovered_pct"].as_f64().unwrap().round(), 58.0);
    assert_golden_text("fix", "Re: [vfs:for-next] [pipe] aaaaaaaaaaaa: ...", &conclusion.text);
}

#[test]
fn a_version_gives_way_to_a_later_one_and_to_nothing_else() {
    let list = SubmittedVia::List { name: "l".into() };
    let version = |id, (version, filed_at), channel: &SubmittedVia| {
        let mut own = series(
            Aim::Review { jobs: Vec::new(), each: false, by_coverage: false, program: None },
            &["a"],
        );
        own.commits[0].mail = Some(Default::default());
        let (id, channel) = (SubmissionId(id), channel.clone());
        Submission { id, version, filed_at, head: id.to_string().into(), channel, ..own }
    };
    // Each of the two is a version with the time of its filing.
    for (channel, first, second, winners) in [
        (&list, (3, 0), (2, 60), (true, false)),
        (&list, (3, 0), (1, 1_000_000), (false, true)),
        (&SubmittedVia::CommandLine, (1, 0), (1, 0), (false, false)),
        (&SubmittedVia::CommandLine, (1, 0), (2, 0), (false, true)),
    ] {
        let (one, other) = (version(1, first, channel), version(2, second, channel));
        assert_eq!((one.replaces(&other), other.replaces(&one)), winners, "{first:?} {second:?}");
    }
}

#[test]
fn a_mail_knows_nothing_of_another_trees_tip_or_of_its_copy_of_a_fix() {
    use slowhound_model::finding::{Event, FixSource, Lifecycle, TipCheck};
    let fix = |commit: &str| Event::FixSeen {
        commit: commit.into(),
        patch: "fix".into(),
        subject: String::new(),
        by: FixSource::Fixes,
    };
    let at_tip = |tree: &str| {
        let check = TipCheck {
            request: RequestId(1),
            commit: format!("{tree}'s tip").into(),
            patches: vec!["fix".into()],
            hashes: vec![format!("{tree}'s fix").into()],
            left: 0.0,
            is_gone: true,
            may_have_moved: false,
            level: None,
        };
        Event::AtTip { check, tree: Some(tree.into()) }
    };
    let merged = Event::Merged { tree: "upstream".into(), tag: None };
    let events =
        [merged, fix("upstream's fix"), fix("secret's fix"), at_tip("upstream"), at_tip("secret")];
    let stored = StoredFinding {
        id: FindingId(1),
        request: RequestId(1),
        finding: finding(&["a1"], true, SKIPPED, SKIPPED),
        seen_again: Vec::new(),
        lifecycle: Lifecycle::of(&events),
        history: events.map(|event| (0, event)).into(),
    };
    for (reader, known) in [("other", "upstream"), ("secret", "secret")] {
        let lifecycle = stored.lifecycle_in(Some(reader));
        assert_eq!(lifecycle.tip_checks.last().unwrap().commit, *format!("{known}'s tip"));
        assert_eq!(*lifecycle.patches[0].commits.last().unwrap(), *format!("{known}'s fix"));
    }
}
