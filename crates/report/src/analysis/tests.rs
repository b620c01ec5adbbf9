use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slowhound_model::results::{Benchmark, Builder, Measurement, Results, System};
use slowhound_stats::{Better, Verdict};

use super::differences::Differences;
use super::options::Options;
use super::{Analysis, charts};

/// The first `changed` of them gain 10%.
fn results(random: &mut StdRng, benchmarks: usize, changed: usize) -> Results {
    let mut all = Builder::default();
    for (system, number) in
        ["a", "b"].into_iter().flat_map(|it| (0..benchmarks).map(move |own| (it, own)))
    {
        all.system(system);
        let level = if system == "b" && number < changed { 110.0 } else { 100.0 };
        let mut run = || level + (0..6).map(|_| random.random_range(-2.0..2.0)).sum::<f64>();
        let runs = (0..6).map(|_| run()).collect();
        let benchmark = Benchmark {
            name: format!("t{number}"),
            better: Some(Better::Higher),
            ..Benchmark::default()
        };
        all.benchmark(benchmark)
            .entries
            .insert(system.to_owned(), Measurement::Runs { runs }.into());
    }
    all.results
}

fn changes(results: Results) -> Vec<bool> {
    let analysis = Analysis::of(results, Options::default()).unwrap();
    analysis.rows().map(|row| row.figures[1].verdict().is_some_and(Verdict::is_change)).collect()
}

#[test]
fn equal_systems_rarely_differ_in_any_of_many_results_and_real_gains_are_found() {
    let mut random = StdRng::seed_from_u64(1);
    let alarms = (0..200).filter(|_| changes(results(&mut random, 45, 0)).contains(&true)).count();
    assert!(alarms <= 15, "{alarms} of 200");
    let found = changes(results(&mut random, 45, 20));
    assert!(found[..20].iter().filter(|&&it| it).count() >= 18, "{found:?}");
}

#[test]
fn of_very_many_results_only_those_that_changed_get_a_chart_of_their_own() {
    let charted = |count: usize| {
        let results = results(&mut StdRng::seed_from_u64(1), count, 20);
        let changed = changes(results.clone()).into_iter().filter(|&it| it).count();
        let analysis = Analysis::of(results, Options::default()).unwrap();
        (charts::of_each_result(&analysis.groups).1.len(), changed)
    };
    assert_eq!(charted(400).0, 400);
    let (charts, changed) = charted(401);
    assert!(charts == changed && changed > 0, "{charts} {changed}");
}

#[test]
fn runs_that_are_all_equal_get_no_verdict() {
    let mut results = results(&mut StdRng::seed_from_u64(1), 1, 0);
    for (entry, value) in results.benchmarks[0].entries.values_mut().zip([1.0, 2.0]) {
        entry.outcome = Measurement::Runs { runs: vec![value; 3] };
    }
    let result = &Analysis::of(results, Options::default()).unwrap().json()["results"][1];
    assert!(
        result["verdict"].is_null() && result["p"].is_null() && result["change_pct"] == 100.0,
        "{result}"
    );
}

#[test]
fn the_arguments_that_turn_mitigations_off_are_no_second_difference() {
    let warning = |facts: &[(&str, &str)]| {
        let of = |facts: &[(&str, &str)]| System {
            facts: facts.iter().map(|it| (it.0.to_owned(), it.1.to_owned())).collect(),
            ..System::default()
        };
        let base = of(&[("mitigation.mds", "Clear buffers"), ("Kernel", "6.1")]);
        Differences::of(&[base, of(facts)], &[]).warning
    };
    let off = [("mitigation.mds", "Vulnerable"), ("kernel-parameters", "mitigations=off")];
    assert_eq!(warning(&[off[0], off[1], ("Kernel", "6.1")]), None);
    assert!(
        warning(&[off[0], off[1], ("Kernel", "6.2")]).unwrap().contains("kernel, mitigations.")
    );
}
