//! Jobs, suites, machines and settings.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use slowhound_model::job::{self, Job};
use slowhound_model::suite::{Catalog, Ground, Metric, Params, Reading, Status};
use slowhound_model::text;
use slowhound_model::yaml::Source;
use slowhound_runner::machine::Machine;
use slowhound_service::lab::{Lab, MACHINES, SETTINGS_FILE, SUITES};

use super::{accepted, assert_one_line, samples, withstands_damage};

/// A lab that has no file of its own.
const NOWHERE: &str = "/nonexistent";

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let lab = Path::new(NOWHERE);
    let file = |name: String| (name.clone(), SUITES.source(lab, &name));
    Catalog::with(SUITES.names(lab).into_iter().map(file))
});

pub static GUEST: LazyLock<Machine> = LazyLock::new(|| {
    let (name, lab) = ("qemu-server", Path::new(NOWHERE));
    Machine::read(name, MACHINES.source(lab, name).unwrap(), lab).unwrap()
});

fn source(bytes: &[u8]) -> Source {
    Source { name: "sample.yaml".into(), text: text::decode(bytes) }
}

pub fn job_in(bytes: &[u8]) -> Option<Job> {
    accepted(job::expand(source(bytes), &|_: &str, _: &str| Ok(None), &CATALOG, &[]))
}

#[test]
fn jobs() {
    let all = [samples("jobs/*.yaml"), samples("tests/samples/job-*.yaml")].concat();
    withstands_damage(&all, |_, bytes| {
        let Some(job) = job_in(bytes) else { return false };
        let mut names = std::collections::BTreeSet::new();
        for case in &job.cases {
            assert_one_line(&case.name);
            assert!(names.insert(&case.name), "{} stands twice", case.name);
            let procedure = case.procedure(CATALOG.find(&case.suite).unwrap(), &GUEST.hardware);
            let _ = (procedure.estimate(), procedure.plan(), procedure.script.command_lines());
        }
        true
    });
}

#[test]
fn suites() {
    let outputs = samples("tests/outputs/*.txt");
    withstands_damage(&samples("suites/*.yaml"), |_, bytes| {
        let catalog = Catalog::with([("own".to_owned(), Ok(source(bytes)))]);
        let Some(suite) = accepted(catalog.find("own")) else { return false };
        let _ = suite.script(&Params::default(), &Ground::of_cpus(4));
        for output in outputs.iter().filter(|output| output.len() < 1000) {
            is_sample(&suite.read(&String::from_utf8_lossy(output)));
        }
        true
    });
}

#[test]
fn machines() {
    let lab = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/lab"));
    let all = [samples("machines/*.yaml"), samples("deploy/lab/machines/*.yaml")].concat();
    let cases = job_in(&samples("tests/samples/job-setup.yaml")[0]).unwrap().cases;
    withstands_damage(&all, |_, bytes| {
        let Some(machine) = accepted(Machine::read("own", source(bytes), lab)) else {
            return false;
        };
        for case in &cases {
            let _ = case.procedure(CATALOG.find(&case.suite).unwrap(), &machine.hardware).plan();
        }
        true
    });
}

#[test]
fn settings() {
    let lab = tempfile::tempdir().unwrap();
    withstands_damage(&samples("tests/samples/settings.yaml"), |_, bytes| {
        fs::write(lab.path().join(SETTINGS_FILE), bytes).unwrap();
        let Some(lab) = accepted(Lab::read(lab.path().to_owned())) else { return false };
        let now = 1_800_000_000;
        for tree in &lab.settings.trees {
            assert!(tree.schedule.next_after(now).is_some_and(|next| next > now));
        }
        true
    });
}

pub fn is_sample(reading: &Reading) -> bool {
    let is_ok = reading.status == Status::Ok;
    assert!(reading.metrics.is_empty() != is_ok && (is_ok || reading.reason.is_some()));
    reading.reason.iter().for_each(|reason| assert_one_line(reason));
    for metric in &reading.metrics {
        assert!(Metric::RANGE.contains(&metric.value), "{metric:?}");
        assert_one_line(&metric.name);
    }
    is_ok
}
