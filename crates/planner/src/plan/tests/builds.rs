//! What spares builds: knowing which are dear, and using each for every changed case.

use slowhound_model::request::{Boot, Facts, Kernel};
use slowhound_model::samples::bisection;

use super::{Lab, answer_to, blamed, line, slower_at};

#[test]
fn a_search_that_knows_the_headers_crosses_fewer_of_their_changes() {
    let (request, headers) = (bisection(&line(256), &["a"]), vec![20, 35, 50, 100, 140, 236]);
    let mean_seconds = |objects: &[(usize, u64)]| {
        let culprits = ["7", "40", "77", "101", "133", "170", "215", "250"];
        let seconds = culprits.map(|culprit| {
            let (headers, objects, mut facts) =
                (headers.clone(), objects.to_vec(), Facts::default());
            let lab = Lab { headers, objects, noise: 0.001, ..slower_at(culprit) };
            let seconds = lab.time_for(&request, &mut facts).unwrap();
            assert_eq!(blamed(&answer_to(&facts)), [culprit]);
            seconds
        });
        seconds.iter().sum::<f64>() / 8.0
    };
    let surveyed = Vec::from_iter(headers.iter().map(|&commit| (commit, u64::MAX)));
    let (knowing, blind) = (mean_seconds(&surveyed), mean_seconds(&[]));
    assert!(knowing < 0.95 * blind, "{knowing} against {blind}");
}

#[test]
fn a_kernels_first_boot_serves_the_searches_to_come() {
    let effects = vec![("30", "a", 0.9), ("34", "b", 0.95)];
    let facts = Lab { effects, ..Lab::default() }.facts_of(&bisection(&line(64), &["a", "b", "c"]));
    assert_eq!(blamed(&answer_to(&facts)), ["30", "34"]);
    let probes = facts.tasks.iter().filter(|task| task.kernels().len() == 1);
    let probes: Vec<&Boot> = probes.map(|task| &task.boots[0]).collect();
    assert_eq!(Vec::from_iter(probes[0].runs.iter().map(|run| &run.case)), ["a", "b"]);
    let middle = Kernel::of(&"32".into(), 0);
    assert_eq!(probes.iter().filter(|boot| boot.kernel == middle).count(), 1);
}
