//! What spares boots: a brief comparison of the ends, and a counted machine's leads.

use slowhound_model::request::{
    CheckKind, CheckResult, Decision, Facts, Known, Origin, Request, Target,
};
use slowhound_model::samples::bisection;
use slowhound_stats::Verdict;

use super::{Lab, MERGED, answer_to, blamed, line, slower_at};
use crate::plan::answer::answer_of;
use crate::plan::change::losses_without_culprit;

fn watched(sketch: &str, cases: &[&str]) -> Request {
    let origin = Origin { tree: "t".into(), branch: "b".into(), base_release: "v1.0".into() };
    let mut request = Request { origin: Some(origin), ..bisection(sketch, cases) };
    request.machine.counted = true;
    request
}

fn pairs_of_ends(facts: &Facts) -> Vec<usize> {
    let pairs = facts.decisions.iter().filter_map(|decision| match decision {
        Decision::Judge { comparison, conclusion: None } => {
            Some(comparison.results[0].judgement.boots / 2)
        }
        _ => None,
    });
    pairs.collect()
}

fn probes(facts: &Facts) -> usize {
    facts.tasks.iter().filter(|task| task.kernels().len() == 1).count()
}

#[test]
fn a_counted_machine_names_a_culprit_after_two_pairs_and_a_boot_for_each_halving() {
    for (seed, commit) in (0..).zip(["1", "23", "41", "64"]) {
        let request = watched(&line(64), &["a", "b"]);
        let facts = Lab { noise: 0.0005, seed, ..slower_at(commit) }.facts_of(&request);
        let answer = answer_of(&request, &facts);
        assert_eq!(
            (blamed(&answer), pairs_of_ends(&facts), answer.is_brief),
            (vec![commit], vec![2], true)
        );
        assert!(probes(&facts) <= 7, "{}", probes(&facts));
        assert_eq!(answer.culprits[0].others[0].judgement.verdict, Verdict::Regression);
    }
}

#[test]
fn the_ends_are_compared_in_full_for_a_person_on_a_real_clock_or_in_doubt() {
    let (mut asked, mut real) = (watched(MERGED, &["a"]), watched(MERGED, &["a"]));
    (asked.origin, real.machine.counted) = (None, false);
    for request in [asked, real] {
        assert_eq!(pairs_of_ends(&slower_at("5").facts_of(&request)), [8]);
    }
    assert_eq!(pairs_of_ends(&Lab::default().facts_of(&watched(MERGED, &["a"]))), [8]);
    let is_brief = |&seed: &u64| {
        let noisy = Lab { noise: 0.05, seed, ..slower_at("5") };
        pairs_of_ends(&noisy.facts_of(&watched(MERGED, &["a"]))) == [2]
    };
    assert!((0..10).filter(is_brief).count() <= 2);
}

#[test]
fn a_loss_without_a_culprit_rests_on_a_full_comparison() {
    let effects = ["1", "2", "3", "4", "5", "6"].map(|commit| (commit, "", 0.994)).to_vec();
    let request = watched(&line(8), &["a"]);
    let facts = Lab { effects, ..Lab::default() }.facts_of(&request);
    assert_eq!(pairs_of_ends(&facts), [2, 8]);
    assert_eq!(losses_without_culprit(&request, &facts).len(), 1);
}

#[test]
fn a_brief_comparison_hides_no_second_culprit() {
    let effects = vec![("3", "", 0.95), ("40", "", 0.98), ("50", "b", 0.97)];
    let facts = Lab { effects, ..Lab::default() }.facts_of(&watched(&line(64), &["a", "b"]));
    assert_eq!(blamed(&answer_to(&facts)), ["3", "40", "50"]);
}

#[test]
fn a_case_in_some_doubt_is_compared_in_full_only_if_no_culprit_explains_it() {
    let comparisons = |effects: &[(&'static str, &'static str, f64)], expected: &[&str]| {
        let of_seed = |seed: u64| {
            let (effects, noisy_case) = (effects.to_vec(), Some(("b", 0.005)));
            let lab = Lab { effects, noise: 0.0005, noisy_case, seed, ..Lab::default() };
            let facts = lab.facts_of(&watched(&line(64), &["a", "b"]));
            assert_eq!(blamed(&answer_to(&facts)), expected, "seed {seed}");
            pairs_of_ends(&facts)
        };
        (0..20).map(of_seed).collect::<Vec<_>>()
    };
    let shared = comparisons(&[("3", "a", 0.95), ("3", "b", 0.98)], &["3"]);
    assert!(shared.iter().filter(|pairs| **pairs == [2]).count() >= 16, "{shared:?}");
    let unmoved = comparisons(&[("3", "a", 0.95)], &["3"]);
    assert!(unmoved.iter().filter(|pairs| pairs.len() == 2).count() >= 8, "{unmoved:?}");
    comparisons(&[("3", "a", 0.95), ("40", "b", 0.98)], &["3", "40"]);
}

#[test]
fn a_right_lead_spares_the_search_and_a_wrong_one_is_never_blamed() {
    let facts_with = |lead: &str, seed: u64| {
        let target = Target { case: "a".into(), metric: "micro.ops".into() };
        let leads = vec![Known { commit: lead.into(), target, step: -0.02, variance: 0.0 }];
        let request = Request { leads, ..bisection(&line(256), &["a"]) };
        Lab { noise: 0.015, seed, ..slower_at("41") }.facts_of(&request)
    };
    let mut builds = 0;
    for seed in 0..10 {
        let (right, wrong) = (facts_with("41", seed), facts_with("42", seed));
        builds += answer_to(&right).builds;
        assert_eq!([blamed(&answer_to(&right)), blamed(&answer_to(&wrong))], [["41"], ["41"]]);
    }
    // The ends, the lead and its parent take four, and a search would take eight more.
    assert!(builds <= 10 * 5, "{builds}");
}

#[test]
fn more_sharing_on_a_scout_is_a_lead_for_a_loss_and_less_is_none() {
    let builds = |step: f64| {
        let target = Target { case: "a".into(), metric: "counted.line_transfers_per_op".into() };
        let leads = vec![Known { commit: "41".into(), target, step, variance: 0.0 }];
        let request = Request { leads, ..bisection(&line(256), &["a"]) };
        answer_to(&slower_at("41").facts_of(&request)).builds
    };
    assert!(builds(3.0) <= 5 && builds(-3.0) > 5, "{:?}", [3.0, -3.0].map(builds));
}

#[test]
fn a_scout_tries_no_revert_and_ends_when_its_machine_fails() {
    let request = Request { scouts_for: Some("rack-2".into()), ..watched(MERGED, &["a"]) };
    let facts = Lab { reverts_apply: true, ..slower_at("5") }.facts_of(&request);
    let answer = answer_of(&request, &facts);
    assert!(answer.culprits[0].has_check(CheckKind::Revert, CheckResult::Skipped));
    assert_eq!(Vec::from_iter(answer.leads().map(|lead| lead.commit)), ["5"]);
    let facts = Lab { dead_machine: Some(0), ..slower_at("5") }.facts_of(&request);
    assert_eq!(answer_of(&request, &facts).leads().count(), 0);
}
