//! Commits that the exact counts point to, rightly or not.

use slowhound_model::costs::{Hints, Lead};
use slowhound_model::request::{
    BisectOutcome, CheckKind, Facts, Origin, Profiling, Request, States, Work,
};
use slowhound_model::samples::bisection;

use super::{Lab, answer_to, blamed, line, slower_at};

fn counted() -> Request {
    let origin = Origin { tree: "t".into(), branch: "b".into(), base_release: "v1.0".into() };
    let mut request = bisection(&line(64), &["a"]);
    (request.origin, request.profiling) = (Some(origin), Profiling::Exact);
    (request.machine.counted, request.builds_ahead) = (true, true);
    request
}

fn pointing_to(leads: &[(usize, f64)], lab: Lab) -> Lab {
    let lead = |&(commit, growth): &(usize, f64)| Lead { commit, growth };
    let (on_path, leads) =
        (leads.iter().map(|it| it.0).collect(), leads.iter().map(lead).collect());
    let hints = vec![Hints { case: "a".into(), leads, on_path, near_path: Vec::new() }];
    Lab { hints, noise: 0.0005, reverts_apply: true, ..lab }
}

fn builds(facts: &Facts) -> Vec<&str> {
    let commits = facts.tasks.iter().filter_map(|task| match &task.work {
        Work::Build { commit, .. } => Some(&**commit),
        _ => None,
    });
    commits.collect()
}

fn pairs_in_checks(facts: &Facts) -> Vec<(CheckKind, usize)> {
    let checks = answer_to(facts).culprits.remove(0).checks.into_iter();
    checks.filter_map(|it| Some((it.kind, it.pairs?.boots / 2))).collect()
}

#[test]
fn a_right_lead_takes_three_builds_and_seven_pairs_with_the_usual_evidence() {
    let facts = pointing_to(&[(23, 0.05)], slower_at("23")).facts_of(&counted());
    let answer = answer_to(&facts);
    assert_eq!((blamed(&answer), answer.boots), (vec!["23"], 4 + 14));
    assert_eq!(builds(&facts), ["0", "64", "23", "22", "undo-23"]);
    assert_eq!(pairs_in_checks(&facts), [(CheckKind::Pairs, 5), (CheckKind::Revert, 2)]);
    let judgements = answer.culprits[0].checks.iter().flat_map(|it| &it.pairs);
    assert!(judgements.map(|it| it.evidence).product::<f64>() >= 100.0);
}

#[test]
fn without_a_revert_that_passes_the_pairs_bring_all_the_evidence() {
    let conflicting = Lab { reverts_apply: false, ..pointing_to(&[(23, 0.05)], slower_at("23")) };
    let unbuildable = Lab { unbuildable: vec!["undo-23".into()], ..slower_at("23") };
    for lab in [conflicting, pointing_to(&[(23, 0.05)], unbuildable)] {
        let facts = lab.facts_of(&counted());
        assert_eq!(pairs_in_checks(&facts), [(CheckKind::Pairs, 7)]);
        assert!(answer_to(&facts).culprits[0].result.judgement.evidence >= 100.0);
    }
}

#[test]
fn leads_that_mislead_cost_a_pair_each_and_the_search_goes_on() {
    let leads = [(9, 0.06), (50, 0.05), (51, 0.04)];
    let facts = pointing_to(&leads, slower_at("23")).facts_of(&counted());
    let answer = answer_to(&facts);
    assert_eq!((blamed(&answer), &answer.obstacle), (vec!["23"], &None));
    let pairs_with = |commit: &str| {
        let pairs = facts.tasks.iter().filter(|it| it.kernels().len() == 2);
        pairs.filter(|it| it.kernels().iter().any(|it| **it.commit().unwrap() == *commit)).count()
    };
    assert_eq!(["9", "50", "51"].map(pairs_with), [1, 1, 0]);

    let broken = Lab { unbuildable: vec!["9".into()], ..slower_at("23") };
    assert_eq!(blamed(&pointing_to(&leads, broken).answer(&counted())), ["23"]);
}

/// With changes to a common header on both sides of the commits 20 to 39.
fn distant(lab: Lab) -> Lab {
    Lab { headers: vec![20, 40], objects: vec![(20, u64::MAX), (40, u64::MAX)], ..lab }
}

#[test]
fn a_distant_lead_is_tried_on_both_ends_and_never_built() {
    let facts =
        pointing_to(&[(25, 0.06), (30, 0.05)], distant(slower_at("30"))).facts_of(&counted());
    let answer = answer_to(&facts);
    assert_eq!(blamed(&answer), ["30"]);
    assert_eq!(builds(&facts)[2..], ["undo-25", "undo-30", "pick-30"]);
    assert_eq!(pairs_in_checks(&facts), [(CheckKind::Pairs, 5), (CheckKind::Revert, 2)]);
    let culprit = &answer.culprits[0];
    assert_eq!(culprit.commits().map(|it| &**it), ["0", "pick-30"]);
    assert_eq!((&**culprit.base().unwrap(), culprit.has_merged_bases()), ("29", false));
}

#[test]
fn a_distant_lead_is_built_after_all_if_its_cherry_pick_is_no_likeness() {
    let lab = || pointing_to(&[(30, 0.05)], distant(slower_at("30")));
    for lab in [
        Lab { unlike_pick: Some(1.0 / 0.95), ..lab() },
        Lab { unlike_pick: Some(0.97), ..lab() },
        Lab { unbuildable: vec!["pick-30".into()], ..lab() },
        Lab { reverts_apply: false, ..lab() },
    ] {
        let answer = lab.answer(&counted());
        let [culprit] = &answer.culprits[..] else { panic!("{:?}", blamed(&answer)) };
        assert_eq!(culprit.commits().map(|it| &**it), ["29", "30"]);
        assert!((culprit.result.judgement.change_pct + 5.0).abs() < 0.3);
        assert_eq!(culprit.checks.iter().filter(|it| it.kind == CheckKind::Pairs).count(), 1);
    }
}

#[test]
fn a_second_culprit_is_found_behind_one_that_was_never_built() {
    for second in ["10", "31", "50"] {
        let effects = vec![("30", "", 0.95), (second, "", 0.97)];
        let lab = pointing_to(&[(30, 0.05)], distant(Lab { effects, ..Lab::default() }));
        let answer = lab.answer(&counted());
        let mut found = blamed(&answer);
        found.sort_by_key(|it| *it != "30");
        assert_eq!(found, ["30", second]);
    }
}

#[test]
fn a_loss_is_found_under_a_gain_and_moved_work_is_no_loss() {
    let effects = vec![("23", "", 0.95), ("40", "", 1.0 / 0.95)];
    let hidden = pointing_to(&[(23, 0.05), (40, -0.05)], Lab { effects, ..Lab::default() });
    assert_eq!(blamed(&hidden.answer(&counted())), ["23"]);
    let moved = pointing_to(&[(23, 0.05)], Lab::default()).answer(&counted());
    assert_eq!((blamed(&moved).len(), moved.outcome()), (0, BisectOutcome::NotReproduced));
}

#[test]
fn a_leads_pairs_have_states_of_their_own_and_no_copies() {
    let mut request = counted();
    request.case_facts.get_mut("a").unwrap().states = States::ByPair;
    let facts = pointing_to(&[(23, 0.05)], slower_at("23")).facts_of(&request);
    assert_eq!(pairs_in_checks(&facts), [(CheckKind::Pairs, 5), (CheckKind::Revert, 2)]);
    let mut states = Vec::from_iter(facts.tasks.iter().filter_map(|it| it.work.state()));
    states.dedup();
    assert_eq!(states.len(), 1 + 7);

    let step = Lab { across_a_step: Some(("23", 0.95)), ..Lab::default() };
    let answer = pointing_to(&[(23, 0.05)], step).answer(&request);
    assert!(answer.culprits.iter().all(|it| it.is_state_dependent()));
}

#[test]
fn a_lead_near_the_noise_needs_overwhelming_evidence() {
    let lab = Lab { noise: 0.015, ..pointing_to(&[(23, 0.05)], slower_at("23")) };
    let answer = answer_to(&lab.facts_of(&counted()));
    assert_eq!(blamed(&answer), ["23"]);
    let evidence = answer.culprits[0].result.judgement.evidence;
    assert!(evidence >= 10_000.0, "{evidence}");
}
