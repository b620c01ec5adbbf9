//! The search for a commit that breaks the build or the boot.

use slowhound_model::request::{Facts, FailureKind, Gap, Kernel, KernelFailure, Question, Request};
use slowhound_model::samples::{bisection, failure};

use super::{Lab, MERGED, blamed, line, slower_at};

fn breakage(sketch: &str, kind: FailureKind) -> Request {
    let request = bisection(sketch, &["a"]);
    let Question::Bisect { ends, graph, .. } = request.question.clone() else { unreachable!() };
    let failure = failure().of(&ends.head, kind);
    Request { question: Question::Breakage { ends, graph, failure }, ..request }
}

#[test]
fn a_breakage_is_pinned_on_its_commit_or_on_those_that_hide_it() {
    let convicted = |lab: Lab, kind| {
        Some(lab.facts_of(&breakage(MERGED, kind)).breakage()?.suspect.candidates.join(" "))
    };
    let from_s2 = vec!["s2", "s3", "m", "5", "6"];
    let unbuildable = from_s2.iter().map(|it| it.to_string()).collect();
    assert_eq!(convicted(Lab { unbuildable, ..Lab::default() }, FailureKind::Build).unwrap(), "s2");
    let crashing = Lab { crashing: from_s2, ..Lab::default() };
    assert_eq!(convicted(crashing, FailureKind::Boot).unwrap(), "s2");
    let hidden = Lab { crashing: vec!["6"], unbuildable: vec!["5".into()], ..Lab::default() };
    assert_eq!(convicted(hidden, FailureKind::Boot).unwrap(), "5 6");
    assert_eq!(convicted(Lab::default(), FailureKind::Boot), None);
}

#[test]
fn failures_are_alike_whichever_file_complains_first() {
    let of = |excerpt: &str| {
        let summary = excerpt.lines().next().unwrap().to_owned();
        KernelFailure { summary, excerpt: excerpt.into(), ..failure() }
            .of(&Kernel::Running, FailureKind::Build)
    };
    let one = of("a.c:1:2: error: 'x' undeclared\nb.c:3:4: error: 'y' undeclared");
    assert!(one.is_like(&of("c.c:70:1: error: 'y' undeclared")));
    assert!(!one.is_like(&of("a.c:1:2: error: 'z' undeclared")));
}

#[test]
fn a_crash_that_comes_and_goes_or_a_dead_machine_convicts_nobody() {
    let request = breakage(&line(16), FailureKind::Boot);
    for seed in 0..200 {
        let (lab, mut facts) =
            (Lab { chance_to_crash: 0.5, seed, ..Lab::default() }, Facts::default());
        lab.work_on(&request, &mut facts);
        assert_eq!(facts.breakage(), None);
    }
    let dead = Lab { dead_machine: Some(0), ..Lab::default() };
    assert_eq!(dead.work_on(&request, &mut Facts::default()).unwrap().message, "no power");
}

#[test]
fn a_case_that_crashes_on_one_end_or_both_is_set_aside_and_the_others_are_bisected() {
    for (since, side) in [("3", "crashed on the head"), ("0", "crashed")] {
        let lab = Lab { crashing_case: Some(("b", since)), ..slower_at("6") };
        let answer = lab.answer(&bisection(&line(9), &["a", "b", "c"]));
        assert_eq!(blamed(&answer), ["6"]);
        assert_eq!(
            answer.comparison.gaps,
            [Gap { case: "b".into(), reason: format!("{side}: broken") }]
        );
    }
}
