//! Benchmarks whose state varies from pair to pair.

use slowhound_model::request::{CheckKind, CheckResult, Request, States};
use slowhound_model::samples::bisection;
use slowhound_stats::Verdict;

use super::{Lab, MERGED, alerted, answer_to, blamed, line};

fn by_pair(sketch: &str) -> Request {
    let mut request = bisection(sketch, &["a"]);
    request.machine.counted = true;
    request.case_facts.values_mut().for_each(|facts| facts.states = States::ByPair);
    request
}

#[test]
fn a_loss_of_one_percent_takes_no_more_boots_though_states_differ_by_ten() {
    let boots_with = |spread_of_states: f64| {
        let effects = vec![("41", "", 0.988)];
        let lab = Lab { effects, spread_of_states, noise: 0.0005, ..Lab::default() };
        let facts = lab.facts_of(&by_pair(&line(64)));
        let answer = answer_to(&facts);
        assert_eq!(blamed(&answer), ["41"]);
        assert!(answer.culprits[0].has_check(CheckKind::States, CheckResult::Passed));
        assert!((answer.comparison.results[0].judgement.change_pct + 1.2).abs() < 0.1);
        facts.boots().count()
    };
    assert_eq!(boots_with(0.1), boots_with(0.0));
}

#[test]
fn a_step_in_the_usual_state_is_no_change_between_the_ends() {
    let lab = Lab { across_a_step: Some(("5", 0.92)), noise: 0.0005, ..Lab::default() };
    let answer = lab.answer(&by_pair(MERGED));
    assert_eq!(answer.comparison.results[0].judgement.verdict, Verdict::Unchanged);
    assert_eq!(blamed(&answer), [""; 0]);
}

#[test]
fn a_step_that_an_alert_leads_to_is_labelled_on_any_clock() {
    for is_counted in [true, false] {
        let mut request = alerted(by_pair(MERGED), -8.0, Vec::new());
        request.machine.counted = is_counted;
        let across_a_step = Some(("5", 0.92));
        let lab = Lab { across_a_step, noise: 0.002, spread_of_states: 0.05, ..Lab::default() };
        let answer = lab.answer(&request);
        assert_eq!(blamed(&answer), ["5"]);
        assert!(answer.culprits[0].is_state_dependent());
    }
}

#[test]
fn a_step_in_the_usual_state_hides_no_real_loss() {
    for (step, loss) in [("10", "50"), ("50", "10")] {
        let (across_a_step, effects) = (Some((step, 0.93)), vec![(loss, "", 0.97)]);
        let lab = Lab { across_a_step, effects, noise: 0.001, ..Lab::default() };
        let culprits = lab.answer(&by_pair(&line(64))).culprits;
        let told = culprits.iter().filter(|it| !it.is_incidental());
        assert_eq!(Vec::from_iter(told.map(|it| &it.suspect.head)), [loss]);
    }
}

#[test]
fn a_loss_that_the_usual_state_hides_is_searched_in_another() {
    for (is_counted, seed) in
        [true, false].into_iter().flat_map(|it| (0..5).map(move |seed| (it, seed)))
    {
        let mut request = by_pair(&line(64));
        request.machine.counted = is_counted;
        let lab = Lab {
            across_a_step: Some(("41", 1.0 / 0.95)),
            effects: vec![("41", "", 0.95), ("9", "", 0.97)],
            noise: 0.002,
            spread_of_states: 0.05,
            reverts_apply: true,
            seed,
            ..Lab::default()
        };
        let answer = lab.answer(&request);
        assert_eq!(blamed(&answer), ["41", "9"]);
        for check in [CheckKind::States, CheckKind::Revert] {
            assert!(answer.culprits.iter().all(|it| it.has_check(check, CheckResult::Passed)));
        }
    }
}
