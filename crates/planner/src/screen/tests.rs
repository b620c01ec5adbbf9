use std::collections::BTreeSet;
use std::path::PathBuf;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use slowhound_model::health::{Health, Values, fault_in};
use slowhound_model::request::Target;
use slowhound_stats::Better;

use super::choice::{Candidate, choose};
use super::{BASE_BOOTS, HEAD_BOOTS, Record};

fn target() -> Target {
    Target { case: "a".into(), metric: "m".into() }
}

/// Of 2,000 heads with this step, in noise widths, the share that gets pairs. Earlier heads have
/// shown the noise.
fn share_suspected(step: f64, layout: f64) -> f64 {
    const NOISE: f64 = 0.03;
    let mut rng = StdRng::seed_from_u64(1);
    let mut is_suspected = || {
        let mut record = Record {
            target: target(),
            better: Better::Higher,
            series: String::new(),
            samples: Vec::new(),
        };
        let mut normal = || NOISE * rng.sample::<f64, _>(StandardNormal);
        let levels: Vec<f64> = (0..22).map(|_| layout * normal()).collect();
        let mut boot = |record: &mut Record, kernel: usize, boots: usize| {
            let level = levels[kernel] + if kernel == 21 { step * NOISE } else { 0.0 };
            (0..boots).for_each(|_| {
                record.samples.push((kernel.to_string().into(), (level + normal()).exp()))
            });
            record.levels(layout > 0.0).shift(&"20".into(), &"21".into())
        };
        (0..20).for_each(|kernel| _ = boot(&mut record, kernel, 2));
        boot(&mut record, 20, BASE_BOOTS);
        if !boot(&mut record, 21, 1).unwrap().is_odd(1.0) {
            return false;
        }
        let shift = boot(&mut record, 21, HEAD_BOOTS.0 - 1).unwrap();
        if shift.is_suspect(1.0) || !shift.is_odd(1.0) {
            return shift.is_suspect(1.0);
        }
        boot(&mut record, 21, HEAD_BOOTS.1 - HEAD_BOOTS.0);
        boot(&mut record, 20, HEAD_BOOTS.1 - BASE_BOOTS).unwrap().is_suspect(1.0)
    };
    (0..2000).filter(|_| is_suspected()).count() as f64 / 2000.0
}

/// `docs/serving.md` quotes these.
#[test]
fn a_plain_step_gets_pairs_and_noise_seldom_does() {
    let shares = [0.0, 2.0, 3.0, 4.0].map(|step| (100.0 * share_suspected(step, 0.0)).round());
    assert_eq!(shares, [1.0, 52.0, 86.0, 97.0]);
    assert!(share_suspected(0.0, 2.0) < 0.06, "layout alone");
}

fn candidates(names: &str) -> Vec<Candidate> {
    names
        .split(' ')
        .map(|name| Candidate { name: name.into(), seconds: 10.0, share: None, last_screened: 0 })
        .collect()
}

#[test]
fn a_case_that_was_counted_goes_by_its_coverage_and_not_by_its_name() {
    let mut cases = candidates("netperf micro-pipe micro-splice micro-context_switch");
    for (case, share) in cases[1..].iter_mut().zip([0.0, 0.1, 0.3]) {
        case.share = Some(share);
    }
    let chosen = choose(&cases, &[PathBuf::from("fs/pipe.c")], 40.0);
    assert_eq!(chosen[..3], ["micro-context_switch", "micro-splice", "netperf"]);
}

#[test]
fn cases_that_feel_the_files_come_first() {
    let cases =
        candidates("netperf-TCP_RR fio-ext4-read fio-xfs-read micro-page_fault1 micro-pipe");
    let chosen = |path: &str| choose(&cases, &[PathBuf::from(path)], 40.0)[..2].join(" ");
    assert_eq!(chosen("fs/xfs/xfs_file.c"), "fio-xfs-read fio-ext4-read");
    assert_eq!(chosen("fs/pipe.c"), "micro-pipe fio-ext4-read");
    assert_eq!(chosen("mm/memory.c"), "micro-page_fault1 netperf-TCP_RR");
    assert_eq!(chosen("Documentation/pipe.rst"), "netperf-TCP_RR fio-ext4-read");
}

#[test]
fn all_get_their_turn_however_little_time_there_is() {
    let (mut cases, mut seen) = (candidates("a b pipe c d"), BTreeSet::new());
    for round in 1..=4 {
        let chosen = choose(&cases, &[PathBuf::from("fs/pipe.c")], 1.0);
        assert_eq!((chosen.len(), &*chosen[0]), (2, "pipe"));
        cases
            .iter_mut()
            .filter(|it| chosen.contains(&it.name))
            .for_each(|it| it.last_screened = round);
        seen.extend(chosen);
    }
    assert_eq!(seen.len(), 5);
}

#[test]
fn a_noisy_machine_that_is_well_is_hardly_ever_quarantined() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut check = || -> Vec<Values> {
        let mut boots = || {
            (0..BASE_BOOTS).map(|_| (0.03 * rng.sample::<f64, _>(StandardNormal)).exp()).collect()
        };
        (0..3)
            .map(|case| Values { series: case.to_string(), target: target(), values: boots() })
            .collect()
    };
    let mut is_quarantined_within_a_month = || {
        let mut health = Health { usual: check(), ..Health::default() };
        (0..30).any(|_| {
            let passed = [check(), check()]
                .into_iter()
                .find(|it| fault_in(&health.usual, it, 3.0).is_none());
            passed.map(|values| health.pass(values, 0)).is_none()
        })
    };
    let labs = (0..1000).filter(|_| is_quarantined_within_a_month()).count();
    assert!(labs <= 10, "{labs} of 1000");
}

#[test]
fn a_machine_is_at_fault_if_its_level_or_its_noise_has_moved_within_one_series() {
    let values = |series: &str, values: &[f64]| {
        vec![Values { series: series.into(), target: target(), values: values.into() }]
    };
    let usual = values("s", &[100.0, 101.0, 99.5, 100.5].repeat(4));
    let fault = |series, fresh: &[f64]| fault_in(&usual, &values(series, fresh), 3.0);
    assert_eq!(fault("s", &[98.0, 99.0, 98.5, 97.9]), None);
    assert_eq!(fault("s", &[90.0, 91.0, 90.5, 90.0]).unwrap(), "m in a has moved by -10.0%");
    assert!(fault("s", &[90.0, 110.0, 95.0, 108.0]).unwrap().contains("varies by"));
    assert_eq!(fault("another", &[50.0; 4]), None);
}
