//! The search for a commit that changes speed, and the checks before it is blamed.

use rand::SeedableRng;
use rand::rngs::StdRng;
use slowhound_model::error::{Code, Error};
use slowhound_model::request::{
    Answer, BisectOutcome, Boot, CheckKind, CheckResult, Decision, Facts, FailureKind, Kernel,
    Known, Profiling, Request, Target, Task, TaskEnd, Work,
};
use slowhound_model::samples::bisection;
use slowhound_stats::Verdict;

use super::{Lab, MERGED, Working, alerted, answer_to, blamed, line, slower_at};
use crate::plan::Planner;
use crate::plan::change::losses_without_culprit;
use crate::plan::simulation::{World, simulate};

#[test]
fn every_commit_of_a_graph_with_a_merge_can_be_found() {
    for commit in ["1", "2", "3", "s1", "s2", "s3", "4", "m", "5", "6"] {
        let answer = slower_at(commit).bisect(MERGED);
        assert_eq!((answer.outcome(), blamed(&answer)), (BisectOutcome::Culprit, vec![commit]));
        assert!((answer.culprits[0].result.judgement.change_pct + 5.0).abs() < 1e-9);
    }
}

#[test]
fn a_merge_is_blamed_only_after_pairs_against_both_parents_and_across_its_branch() {
    let facts = slower_at("m").facts_of(&bisection(MERGED, &["a"]));
    let bases = facts.decisions.iter().filter_map(|decision| match decision {
        Decision::Compare { ends, experiment: Some(_) } => ends.base.commit(),
        _ => None,
    });
    assert_eq!(bases.collect::<Vec<_>>(), ["4", "1", "s3"]);
}

#[test]
fn a_culprit_is_profiled_last_and_once_and_stands_even_if_that_fails() {
    let request = Request { profiling: Profiling::Perf, ..bisection(MERGED, &["a"]) };
    let facts = slower_at("5").facts_of(&request);
    let wanted = Work::Profile {
        kernels: vec![Kernel::of(&"m".into(), 0), Kernel::of(&"5".into(), 0)],
        cases: vec!["a".into()],
        state: None,
    };
    let place = facts.tasks.iter().position(|task| task.work == wanted);
    assert_eq!(place, Some(facts.tasks.len() - 1));
    assert_eq!(blamed(&answer_to(&facts)), ["5"]);
}

#[test]
fn a_quiet_machine_needs_about_one_build_and_boot_for_each_halving() {
    let answer = slower_at("700").bisect(&line(1024));
    assert_eq!(blamed(&answer), ["700"]);
    assert!(answer.builds <= 2 + 11 && answer.boots <= 16 + 12 + 16, "{answer:?}");
}

#[test]
fn under_noise_it_is_mostly_right_and_never_wrong() {
    let answers =
        (0..40).map(|seed| Lab { noise: 0.025, seed, ..slower_at("41") }.bisect(&line(64)));
    let found: Vec<String> = answers.flat_map(|answer| blamed(&answer).join(" ").parse()).collect();
    assert!(found.iter().all(|names| names == "41" || names.is_empty()), "{found:?}");
    assert!(found.iter().filter(|names| *names == "41").count() >= 36, "{found:?}");
}

#[test]
fn ends_that_do_not_differ_cost_no_search() {
    let answer = Lab::default().bisect(MERGED);
    assert_eq!(
        (answer.outcome(), answer.builds, answer.boots),
        (BisectOutcome::NotReproduced, 2, 16)
    );
}

#[test]
fn a_noisy_comparison_ends_inconclusive_within_its_budget() {
    let answer = Lab { noise: 0.1, ..Lab::default() }.bisect(MERGED);
    assert_eq!((answer.outcome(), answer.boots), (BisectOutcome::NotReproduced, 60));
    assert!(answer.has(Verdict::Inconclusive) && !answer.is_complete());
}

#[test]
fn the_coin_orders_pairs_both_ways_and_decided_cases_drop_out() {
    let lab = Lab { effects: vec![("3", "a", 0.5)], noise: 0.05, ..Lab::default() };
    let facts = lab.facts_of(&bisection(MERGED, &["a", "b"]));
    let pairs: Vec<&Task> = facts.tasks.iter().filter(|task| task.is_in(0)).collect();
    let base_first =
        pairs.iter().filter(|task| task.kernels()[0].commit() == Some(&"0".into())).count();
    assert!((5..=25).contains(&base_first));
    assert!(matches!(&pairs[29].work, Work::Boot { cases, .. } if *cases == ["b"]));
}

#[test]
fn a_culprit_among_unbuildable_commits_gives_a_range() {
    let unbuildable = ["9", "10", "11"].map(String::from).into();
    let answer = Lab { unbuildable, ..slower_at("10") }.bisect(&line(32));
    assert_eq!((answer.outcome(), blamed(&answer)), (BisectOutcome::Range, vec![]));
    assert_eq!(answer.candidates, ["9", "10", "11", "12"]);
}

#[test]
fn a_long_broken_stretch_is_not_built_commit_by_commit() {
    let unbuildable = (100..400).map(|n| n.to_string()).collect();
    let answer = Lab { unbuildable, ..slower_at("250") }.bisect(&line(512));
    assert_eq!(answer.outcome(), BisectOutcome::Range);
    assert!(answer.candidates.contains(&"250".into()) && answer.builds < 50, "{answer:?}");
}

#[test]
fn the_search_goes_round_commits_that_do_not_boot() {
    let middle = vec!["14", "15", "16", "17", "18"];
    for lab in [
        Lab { crashing: middle.clone(), ..slower_at("21") },
        Lab { faulting: middle, ..slower_at("21") },
    ] {
        assert_eq!(blamed(&lab.bisect(&line(32))), ["21"]);
    }
}

#[test]
fn two_culprits_are_both_found_with_their_own_sizes() {
    let lab = Lab { effects: vec![("5", "", 0.95), ("20", "", 0.95)], ..Lab::default() };
    let answer = lab.bisect(&line(32));
    assert_eq!(blamed(&answer), ["20", "5"]);
    assert!(answer.culprits.iter().all(|c| (c.result.judgement.change_pct + 5.0).abs() < 1e-9));
}

#[test]
fn metrics_that_one_commit_moves_are_one_culprit_and_others_get_their_own() {
    let effects = vec![("5", "a", 0.9), ("5", "b", 0.95), ("20", "c", 0.97), ("9", "d", 1.2)];
    let request = bisection(&line(32), &["a", "b", "c", "d"]);
    let answer = Lab { effects, ..Lab::default() }.answer(&request);
    assert_eq!(blamed(&answer), ["20", "5"]);
    let moved = answer.culprits[0].results().filter(|r| r.judgement.verdict.is_change());
    assert_eq!(moved.map(|result| &*result.case).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn an_improvement_is_bisected_when_nothing_regressed() {
    let answer = Lab { effects: vec![("s2", "", 1.1)], ..Lab::default() }.bisect(MERGED);
    assert_eq!(blamed(&answer), ["s2"]);
    assert_eq!(answer.culprits[0].result.judgement.verdict, Verdict::Improvement);
}

#[test]
fn a_commit_that_leaves_the_image_as_it_was_is_never_blamed() {
    let answer = Lab { twin: Some(("3", "2")), ..slower_at("3") }.bisect(&line(8));
    assert_eq!((answer.outcome(), blamed(&answer)), (BisectOutcome::Inconclusive, vec![]));
}

#[test]
fn a_head_that_does_not_build_or_boot_is_a_result() {
    let labs = [
        (Lab { unbuildable: vec!["6".into()], ..Lab::default() }, FailureKind::Build),
        (Lab { crashing: vec!["6"], ..Lab::default() }, FailureKind::Boot),
    ];
    for (lab, kind) in labs {
        let answer = lab.bisect(MERGED);
        let [failure] = &answer.comparison.failures[..] else { panic!("{answer:?}") };
        assert_eq!((failure.kernel.commit(), failure.kind), (Some(&"6".into()), kind));
        assert_eq!(answer.outcome(), BisectOutcome::Inconclusive);
    }
}

#[test]
fn an_outage_at_any_moment_halts_as_the_labs_fault_and_resumes_to_the_same_culprit() {
    let request = bisection(&line(16), &["a"]);
    let tasks = slower_at("11").facts_of(&request).tasks.len();
    for from in 0..tasks {
        let mut facts = Facts::default();
        let error = Lab { outage: from..999, ..slower_at("11") }.work_on(&request, &mut facts);
        assert_eq!(error.map(|error| error.code), Some(Code::LabFault), "from task {from}");
        assert_eq!(slower_at("11").work_on(&request, &mut facts), None);
        assert_eq!(blamed(&answer_to(&facts)), ["11"], "from task {from}");
    }
}

#[test]
fn a_brief_outage_is_retried_unnoticed() {
    for from in 0..25 {
        let answer = Lab { outage: from..from + 2, ..slower_at("11") }.bisect(&line(16));
        assert_eq!(blamed(&answer), ["11"], "from task {from}");
    }
}

#[test]
fn a_misspelt_metric_is_bad_input() {
    let request = Request { metric: Some("micro.opps".into()), ..bisection(MERGED, &["a"]) };
    let error = Lab::default().work_on(&request, &mut Facts::default()).unwrap();
    assert_eq!(error.code, Code::BadInput);
    assert!(error.message.ends_with("did you mean `micro.ops`?"));
}

#[test]
fn side_branches_that_lack_an_earlier_gain_do_not_mislead() {
    // `old` is an ancestor of the good end, and 5% slower than it.
    let side: String = (2..=12).map(|n| format!("s{n}:s{} ", n - 1)).collect();
    let sketch = format!("1:0 2:1 3:2 s1:old {side} m:3,s12 4:m");
    for commit in ["2", "s7", "4"] {
        let effects = vec![("0", "", 1.0 / 0.95), (commit, "", 0.95)];
        assert_eq!(blamed(&Lab { effects, ..Lab::default() }.bisect(&sketch)), [commit]);
    }
}

#[test]
fn a_long_outage_neither_spends_the_search_nor_widens_the_answer() {
    let (request, mut facts) = (bisection(&line(16), &["a"]), Facts::default());
    for _ in 0..100 {
        assert!(
            Lab { outage: 12..9999, ..slower_at("11") }.work_on(&request, &mut facts).is_some()
        );
    }
    assert_eq!(slower_at("11").work_on(&request, &mut facts), None);
    assert_eq!(blamed(&answer_to(&facts)), ["11"]);

    for from in 0..25 {
        let (lab, mut facts) =
            (Lab { outage: from..from + 3, ..slower_at("11") }, Facts::default());
        while lab.work_on(&request, &mut facts).is_some() {}
        assert_eq!(blamed(&answer_to(&facts)), ["11"], "from task {from}");
    }
}

#[test]
fn when_both_ends_crash_it_is_the_labs_fault() {
    let (request, mut facts) = (bisection(MERGED, &["a"]), Facts::default());
    let error = Lab { crashing: vec!["0", "6"], ..Lab::default() }.work_on(&request, &mut facts);
    assert!(error.unwrap().message.starts_with("neither kernel survives a boot"));
    assert_eq!(slower_at("3").work_on(&request, &mut facts), None);
    assert_eq!(blamed(&answer_to(&facts)), ["3"]);
}

/// If this changes, an upgrade measures every head again and resumes nothing.
#[test]
fn a_requests_key_stays_what_it_was() {
    assert_eq!(bisection(MERGED, &["a"]).key(), "7c45d0f6e52a8718d780f6d8460e03f5");
}

#[test]
fn a_loss_that_was_mended_since_does_not_take_the_blame() {
    let effects = vec![("4", "", 0.8), ("20", "", 1.25), ("27", "", 0.95)];
    assert_eq!(blamed(&Lab { effects, ..Lab::default() }.bisect(&line(32))), ["27"]);
    let mended_in_part = vec![("4", "", 0.8), ("20", "", 1.1)];
    assert_eq!(blamed(&Lab { effects: mended_in_part, ..Lab::default() }.bisect(&line(32))), ["4"]);
}

fn checks_of(answer: &Answer) -> Vec<(CheckKind, CheckResult)> {
    answer.culprits[0].checks.iter().map(|check| (check.kind, check.result)).collect()
}

fn with_layouts(sketch: &str) -> Request {
    let mut request = bisection(sketch, &["a"]);
    request.build.as_mut().unwrap().layouts = true;
    request
}

fn on_machines(count: usize, sketch: &str) -> Request {
    let request = bisection(sketch, &["a"]);
    Request { alike: vec![request.machine.clone(); count - 1], builders: count, ..request }
}

#[test]
fn on_a_real_clock_no_layout_is_booted_twice_and_every_check_passes() {
    use CheckKind::{Code, Layouts, Pairs, Revert, States};
    let facts = Lab { reverts_apply: true, ..slower_at("11") }.facts_of(&with_layouts(&line(16)));
    let answer = answer_to(&facts);
    let passed = [Code, Pairs, Layouts, States, Revert].map(|it| (it, CheckResult::Passed));
    assert_eq!((blamed(&answer), checks_of(&answer)), (vec!["11"], passed.into()));
    let after_the_ends = facts.tasks.iter().filter(|task| !task.is_in(0));
    let kernels: Vec<&Kernel> = after_the_ends.flat_map(Task::kernels).collect();
    assert!(kernels.iter().all(|kernel| kernels.iter().filter(|it| *it == kernel).count() == 1));
}

#[test]
fn an_effect_of_one_layout_is_labelled_and_a_counted_machine_varies_none() {
    let lab = Lab { misplaced: Some(("5", 0.9)), ..Lab::default() };
    let mut request = with_layouts(&line(16));
    let answer = lab.answer(&request);
    assert_eq!((blamed(&answer), answer.culprits[0].is_layout_dependent()), (vec!["5"], true));

    request.machine.counted = true;
    let facts = slower_at("5").facts_of(&request);
    assert!(facts.boots().all(|boot| boot.kernel.layout() == 0));
    assert_eq!(checks_of(&answer_to(&facts))[2], (CheckKind::Layouts, CheckResult::Skipped));
}

#[test]
fn a_revert_that_recovers_nothing_withholds_the_blame() {
    let answer =
        Lab { reverts_apply: true, vain_revert: Some("5"), ..slower_at("5") }.bisect(&line(16));
    assert_eq!((answer.outcome(), blamed(&answer)), (BisectOutcome::Inconclusive, vec![]));
}

#[test]
fn a_commit_that_history_has_reverted_gives_way_to_the_one_that_lasts() {
    let effects = vec![("4", "", 0.95), ("20", "", 1.0 / 0.95), ("27", "", 0.95)];
    let lab = Lab { effects, reverted_by: Some(("4", "20")), ..Lab::default() };
    assert_eq!(blamed(&lab.bisect(&line(32))), ["27"]);
}

#[test]
fn a_merge_is_not_blamed_for_an_old_side_branch_that_lacks_an_earlier_loss() {
    // The side branch's tip is as fast as the good end, though it has the culprit.
    let effects = vec![("0", "", 0.95), ("s2", "", 0.95)];
    let answer = Lab { effects, ..Lab::default() }.bisect("1:0 2:1 s1:old s2:s1 s3:s2 m:2,s3 3:m");
    assert_eq!(blamed(&answer), ["s2"]);
}

#[test]
fn idle_commits_cost_fewer_builds_and_are_still_found() {
    let idle = || (1..=1000).filter(|commit| commit % 50 != 0).collect();
    let builds = |lab: Lab| lab.bisect(&line(1000)).builds;
    assert!(builds(Lab { idle: idle(), ..slower_at("350") }) + 2 <= builds(slower_at("350")));
    assert_eq!(blamed(&Lab { idle: idle(), ..slower_at("333") }.bisect(&line(1000))), ["333"]);
}

#[test]
fn four_machines_at_different_levels_find_it_sooner_and_at_its_true_size() {
    let (lab, mut facts) = (slower_at("700"), Facts::default());
    let time = lab.time_for(&on_machines(4, &line(1024)), &mut facts).unwrap();
    assert!(
        time < 0.6 * lab.time_for(&on_machines(1, &line(1024)), &mut Facts::default()).unwrap()
    );
    let answer = answer_to(&facts);
    assert_eq!(blamed(&answer), ["700"]);
    assert!((answer.culprits[0].result.judgement.change_pct + 5.0).abs() < 1e-9);
}

#[test]
fn a_dead_machine_is_left_out_and_no_commit_takes_its_blame() {
    for dead in 0..3 {
        let lab = Lab { dead_machine: Some(dead), ..slower_at("11") };
        let facts = lab.facts_of(&on_machines(3, &line(16)));
        assert_eq!(blamed(&answer_to(&facts)), ["11"]);
        assert_eq!(facts.tasks.iter().filter(|task| task.machine() == Some(dead)).count(), 3);
    }
}

#[test]
fn a_lost_machine_gets_no_second_task_and_its_pairs_start_afresh_on_another() {
    let (request, is_pair) =
        (on_machines(2, &line(16)), |task: &&Task| task.is_in(0) && task.boots.len() == 2);
    let facts = Lab { lost_machine: Some((1, 5)), ..slower_at("11") }.facts_of(&request);
    assert_eq!(blamed(&answer_to(&facts)), ["11"]);
    assert_eq!(facts.tasks.iter().filter(|task| task.has_lost_machine()).count(), 1);
    let pairs_on = |machine| {
        facts.tasks.iter().filter(is_pair).filter(|it| it.machine() == Some(machine)).count()
    };
    assert!(pairs_on(1) > 0);
    assert_eq!(facts.ends_compared().unwrap().results[0].judgement.boots, 2 * pairs_on(0));

    let alone = Lab { lost_machine: Some((0, 5)), ..slower_at("11") };
    let error = alone.work_on(&bisection(&line(16), &["a"]), &mut Facts::default());
    assert_eq!(error, Some(Error::lab("no answer")));
}

#[test]
fn an_alert_spares_the_ends_their_comparison_and_proves_nothing() {
    let earlier = vec![(Kernel::of(&"0".into(), 0), vec![1000.0; 20])];
    let request = alerted(bisection(&line(64), &["a"]), -6.0, earlier);
    let answer = slower_at("41").answer(&request);
    assert_eq!((blamed(&answer), answer.comparison.results[0].judgement.boots), (vec!["41"], 2));
    assert!((answer.culprits[0].result.judgement.change_pct + 5.0).abs() < 1e-9);
    let answer = Lab::default().answer(&request);
    assert_eq!((answer.outcome(), answer.builds), (BisectOutcome::NotReproduced, 2));
}

#[test]
fn a_planner_that_restarts_takes_the_same_step_as_one_that_remembers() {
    struct Twin<'a>(Working<'a>);
    impl World for Twin<'_> {
        fn perform(&mut self, number: usize, work: &Work) -> (TaskEnd, Vec<Boot>, f64) {
            self.0.perform(number, work)
        }
        fn watch(&mut self, planner: &mut Planner, facts: &Facts, _: f64) {
            assert_eq!(planner.outlook(facts), Planner::new(self.0.request).outlook(facts));
        }
    }
    let effects = vec![("5", "", 0.95), ("20", "", 0.95)];
    let lab = Lab { effects, noise: 0.01, reverts_apply: true, ..Lab::default() };
    let (request, mut facts, rng) =
        (bisection(&line(32), &["a"]), Facts::default(), StdRng::seed_from_u64);
    let mut twin = Twin(Working { lab: &lab, request: &request, rng: rng(1), built: Vec::new() });
    simulate(&request, &mut facts, &mut twin, &mut rng(2)).unwrap();
    assert_eq!(blamed(&answer_to(&facts)), ["20", "5"]);
}

#[test]
fn a_merge_is_not_blamed_for_culprits_on_each_of_its_sides() {
    let octopus = "1:0 2:1 a1:1 a2:a1 b1:1 b2:b1 m:2,a2,b2 3:m";
    for (sketch, planted) in [
        (MERGED, &["3", "s2"][..]),
        (MERGED, &["2", "4", "s1", "s3"]),
        (octopus, &["2", "a1", "b2"]),
    ] {
        for seed in 0..8 {
            let effects = planted.iter().map(|&commit| (commit, "", 0.95)).collect();
            let noise = 0.01 * (seed % 3) as f64;
            let lab = Lab { effects, noise, seed, reverts_apply: true, ..Lab::default() };
            assert_eq!(blamed(&lab.bisect(sketch)), planted, "seed {seed}");
        }
    }
}

#[test]
fn an_alert_of_the_wrong_size_or_sign_does_not_hide_a_plain_loss() {
    for change_pct in [-30.0, 5.0] {
        let request = alerted(bisection(&line(16), &["a"]), change_pct, Vec::new());
        let answer = Lab { noise: 0.002, ..slower_at("11") }.answer(&request);
        assert_eq!((blamed(&answer), answer.has_dropped_alert), (vec!["11"], change_pct > 0.0));
    }
}

#[test]
fn six_culprits_of_unequal_sizes_are_all_found() {
    let effects =
        [("10", 0.97), ("11", 0.9), ("25", 0.98), ("40", 0.95), ("52", 0.8), ("63", 0.96)];
    for noise in [0.0, 0.003] {
        let lab =
            Lab { effects: effects.map(|it| (it.0, "", it.1)).into(), noise, ..Lab::default() };
        assert_eq!(blamed(&lab.bisect(&line(64))), effects.map(|it| it.0));
    }
}

#[test]
fn steps_below_the_least_effect_hide_no_large_one() {
    let creep = ["1", "2", "3", "4", "5", "6", "7", "8"].map(|commit| (commit, "", 0.995));
    let mut request = bisection(&line(10), &["a"]);
    request.limits.max_boots = 20;
    for seed in 0..6 {
        let effects = [&creep[..], &[("10", "", 0.945)]].concat();
        let lab = Lab { effects, noise: 0.0008, boot_seconds: Some(300.0), seed, ..Lab::default() };
        assert_eq!(blamed(&lab.answer(&request)), ["10"], "seed {seed}");
    }
}

#[test]
fn a_loss_that_is_found_behind_a_larger_gain_is_reported() {
    let answer =
        Lab { effects: vec![("5", "", 1.3), ("28", "", 0.9)], ..Lab::default() }.bisect(&line(32));
    assert_eq!((blamed(&answer), answer.shows_regression()), (vec!["28", "5"], true));
}

#[test]
fn a_revert_counts_by_its_share_even_below_the_least_effect() {
    let lab = Lab {
        effects: vec![("5", "", 0.985)],
        reverts_apply: true,
        partial_revert: Some(0.994),
        ..Lab::default()
    };
    assert_eq!(checks_of(&lab.bisect(&line(16)))[4], (CheckKind::Revert, CheckResult::Passed));
}

#[test]
fn a_known_change_is_allowed_for_and_hides_no_other() {
    let known = |factor: f64| {
        let target = Target { case: "a".into(), metric: "micro.ops".into() };
        vec![Known { commit: "12".into(), target, step: factor.ln(), variance: 1e-6 }]
    };
    for (old, new) in [(0.9, "5"), (0.9, "13"), (0.9, "30"), (1.0 / 0.95, "20")] {
        let request = Request { known: known(old), ..bisection(&line(32), &["a"]) };
        let lab = |effects| Lab { effects, noise: 0.003, ..Lab::default() };
        let alone = lab(vec![("12", "", old)]).facts_of(&request);
        assert!(alone.tasks.iter().all(|task| task.kernels().len() != 1), "it searched");
        let facts = lab(vec![("12", "", old), (new, "", 0.95)]).facts_of(&request);
        assert_eq!(blamed(&answer_to(&facts)), [new]);
        assert_eq!(losses_without_culprit(&request, &facts), []);
    }
}

#[test]
fn behind_a_long_boot_the_next_probes_are_built() {
    let time = |builds_ahead| {
        let request = Request { builds_ahead, ..bisection(&line(200), &["a"]) };
        let (lab, mut facts) =
            (Lab { boot_seconds: Some(8.0), ..slower_at("77") }, Facts::default());
        let seconds = lab.time_for(&request, &mut facts).unwrap();
        assert_eq!(blamed(&answer_to(&facts)), ["77"]);
        seconds - facts.boots().map(|boot| boot.seconds).sum::<f64>()
    };
    let (waited, waited_less) = (time(false), time(true));
    assert!(
        waited_less < 0.6 * waited,
        "the machine waited {waited_less} s, and {waited} s without"
    );
}

#[test]
fn without_a_revert_a_commit_is_blamed_only_if_its_rework_gives_nothing_back() {
    for (gain, is_blamed) in [(1.0, true), (1.0 / 0.9, false)] {
        let effects = vec![("20", "", 0.9), ("62", "", gain), ("63", "", 1.0 / gain)];
        let lab = Lab { effects, reworked_by: Some(("20", "62")), noise: 0.002, ..Lab::default() };
        let facts = lab.facts_of(&bisection(&line(64), &["a"]));
        assert_eq!(blamed(&answer_to(&facts)).contains(&"20"), is_blamed);
        let is_excused = |it: &Decision| matches!(it, Decision::Excuse { undone_by: Some(by), .. } if by == "62");
        assert_eq!(facts.decisions.iter().any(is_excused), !is_blamed);
    }
}
