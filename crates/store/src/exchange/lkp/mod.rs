//! LKP's result directories:
//! `<testcase>/<parameters>/<machine>/<rootfs>/<config>/<compiler>/<commit>/<run>/`.

mod directories;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use slowhound_model::error::Result;
use slowhound_model::results::{Benchmark, Builder, Measurement, NoResult, Results};
use slowhound_model::suite::{Catalog, Suite, is_headline};
use slowhound_model::text::{self, format};
use slowhound_stats::Better;

use super::input::refusal;
use directories::{KernelRuns, MATRIX, Run, STATS, kernels_at};

/// The parts of a path that say what ran the case.
const FACTS: [&str; 5] = ["machine", "rootfs", "config", "compiler", "kernel"];

/// LKP's files give no directions. For a metric that no suite here knows, these words do.
const LOWER: [&str; 6] = ["latency", "seconds", "time", "overhead", "_ns", "_us"];
const HIGHER: [&str; 8] = ["throughput", "per_sec", "per-min", "/s", "iops", "bps", "tps", "score"];

pub struct LkpReading {
    pub catalog: Arc<Catalog>,
    /// Monitors too, and not only what comparisons judge.
    pub has_all_metrics: bool,
    /// Even if there is only one, so that a name stays the same when the directory grows.
    pub names_the_machine: bool,
}

/// What a directory's runs are of.
struct ResultRoot {
    testcase: String,
    case: String,
    /// As `FACTS`. Empty where it is not known.
    facts: [String; 5],
}

pub(super) fn is_its(path: &Path) -> bool {
    path.is_dir() || path.ends_with(MATRIX) || path.ends_with(STATS)
}

/// One for each path. Systems are named by what differs among them all.
pub(super) fn read(paths: &[&Path], reading: &LkpReading) -> Result<Vec<Results>> {
    let mut found = Vec::new();
    for path in paths {
        let kernels = kernels_at(path)?;
        if kernels.is_empty() {
            let hint = "a Phoronix result is the file composite.xml";
            return Err(refusal(path, format!("it holds no {MATRIX} or {STATS} of LKP's; {hint}")));
        }
        let (mut own, mut directories) = (Vec::new(), BTreeMap::new());
        for kernel in kernels {
            let place = place_of(&kernel, path, reading);
            let key = (place.case.clone(), place.facts.clone());
            if let Some(other) = directories.insert(key, kernel.directory.clone()) {
                let [one, other] =
                    [other, kernel.directory].map(|it| text::one_line(&it.to_string_lossy()));
                let flaw = format!("{one} and {other} are of one kernel and case");
                return Err(refusal(path, flaw + "; name their trees as two sources"));
            }
            own.push((place, kernel.runs));
        }
        found.push(own);
    }
    let places: Vec<&ResultRoot> = found.iter().flatten().map(|it| &it.0).collect();
    let count = |key: &dyn Fn(&ResultRoot) -> Vec<&String>| {
        places.iter().map(|it| key(it)).collect::<HashSet<_>>().len()
    };
    let systems = count(&|it| vec![&it.facts[0], &it.facts[4]]);
    let is_told = |fact: usize| match fact {
        0 => reading.names_the_machine || count(&|it| vec![&it.facts[0]]) > 1,
        4 => true,
        _ => count(&|it| vec![&it.facts[0], &it.facts[4], &it.facts[fact]]) > systems,
    };
    let told = [0, 1, 2, 3, 4].map(is_told);
    Ok(found.iter().map(|kernels| results_of(kernels, told, reading)).collect())
}

fn source_of(metric: &str) -> &str {
    metric.split('.').next().unwrap_or(metric)
}

fn place_of(kernel: &KernelRuns, given: &Path, reading: &LkpReading) -> ResultRoot {
    let sources: BTreeSet<&str> =
        kernel.runs.iter().flat_map(Run::keys).map(|it| source_of(it)).collect();
    let name_of = |part: &std::ffi::OsStr| text::one_line(&part.to_string_lossy());
    let laid_out = |directory: &Path| {
        let parts: Vec<String> = directory.iter().map(name_of).collect();
        let [testcase, parameters, facts @ ..] = parts.last_chunk::<7>()?.clone();
        let suites = reading.catalog.all().iter().map(|suite| &suite.name);
        let suite = suites.filter(|name| is_of(&testcase, name)).max();
        let is_its_own = suite.is_some() || sources.iter().any(|source| is_of(&testcase, source));
        let case = format!("{}-{parameters}", suite.unwrap_or(&testcase));
        is_its_own.then_some(ResultRoot { testcase, case, facts })
    };
    let first = kernel.first_root.as_deref().and_then(Path::parent);
    laid_out(&kernel.directory).or_else(|| first.and_then(laid_out)).unwrap_or_else(|| {
        let given = given.canonicalize().ok();
        let below = given.and_then(|it| kernel.directory.parent()?.strip_prefix(it).ok());
        let mut facts: [String; 5] = Default::default();
        facts[4] = kernel.directory.file_name().map(name_of).unwrap_or_default();
        let known = sources.iter().find(|source| reading.catalog.find(source).is_ok());
        ResultRoot {
            testcase: known.copied().unwrap_or_default().to_owned(),
            case: below.map(|it| name_of(it.as_os_str())).unwrap_or_default(),
            facts,
        }
    })
}

/// As `fio-basic` is of `fio`.
fn is_of(testcase: &str, source: &str) -> bool {
    testcase.strip_prefix(source).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn system_of(ResultRoot { facts, .. }: &ResultRoot, told: [bool; 5]) -> String {
    let [machine, .., kernel] = facts;
    let kernel = if text::is_hash(kernel) { text::short_hash(kernel) } else { kernel };
    let others =
        (1..4).filter(|&fact| told[fact] && !facts[fact].is_empty()).map(|fact| &*facts[fact]);
    let variant = [kernel].into_iter().chain(others).collect::<Vec<&str>>().join(" ");
    if told[0] && !machine.is_empty() { format!("{machine}: {variant}") } else { variant }
}

fn results_of(
    kernels: &[(ResultRoot, Vec<Run>)],
    told: [bool; 5],
    reading: &LkpReading,
) -> Results {
    let (mut all, mut empty, mut has_left_out) = (Builder::default(), Vec::new(), false);
    let is_whole = |run: &&Run| run.get("last_state.is_incomplete_run").is_none_or(|&it| it == 0.0);
    for (place, runs) in kernels {
        let name = system_of(place, told);
        let system = all.system(&name);
        let facts = FACTS.map(str::to_owned).into_iter().zip(place.facts.clone());
        system.facts.extend(facts.filter(|fact| !fact.1.is_empty()));
        system.commit = Some(place.facts[4].clone());
        let mut by_metric: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        // LKP writes 0 or -1 where a run lacks the metric.
        for (metric, &value) in runs.iter().filter(is_whole).flatten().filter(|it| *it.1 > 0.0) {
            by_metric.entry(metric).or_default().push(value);
        }
        let judged = judged_among(by_metric.keys().copied(), place, &reading.catalog);
        if judged.is_empty() {
            empty.push((place, name.clone()));
        }
        for (metric, values) in by_metric {
            if !judged.contains(metric) && !reading.has_all_metrics {
                has_left_out = true;
                continue;
            }
            let mut benchmark = benchmark_of(&place.case, metric, &reading.catalog);
            benchmark.derived = !judged.contains(metric);
            all.benchmark(benchmark).add_runs(&name, &values);
        }
    }
    for (place, system) in empty {
        let case = if place.case.is_empty() { "the case" } else { &place.case };
        let is_own =
            |it: &Benchmark| place.case.is_empty() || it.measurement.as_ref() == Some(&place.case);
        if !all.results.benchmarks.iter().any(is_own) {
            let (name, suite) = (case.to_owned(), place.testcase.clone());
            let measurement = Some(name.clone());
            all.benchmark(Benchmark { name, suite, measurement, ..Benchmark::default() });
        }
        for benchmark in
            all.results.benchmarks.iter_mut().filter(|it| is_own(it) || it.name == case)
        {
            let failed =
                Measurement::Failed { reason: NoResult::Failed("no run gave a result".to_owned()) };
            benchmark.entries.entry(system.clone()).or_insert(failed.into());
        }
    }
    let incomplete = kernels.iter().flat_map(|it| &it.1).filter(|run| !is_whole(run)).count();
    if incomplete > 0 {
        let runs = format::count(incomplete, "run");
        let note = format!("Runs that LKP marked as incomplete are left out ({runs}).");
        all.results.notes.push(note);
    }
    if has_left_out {
        let note = "LKP's monitors and lesser metrics are left out; --all-metrics shows them.";
        all.results.notes.push(note.to_owned());
    }
    all.results
}

/// The suite's headline metrics, or else all that the benchmark itself gave.
fn judged_among<'a>(
    metrics: impl Iterator<Item = &'a str>,
    place: &ResultRoot,
    catalog: &Catalog,
) -> BTreeSet<&'a str> {
    let is_own = |metric: &&str| match &*place.testcase {
        "" => kind_of(metric, None).1.is_some(),
        testcase => is_of(testcase, source_of(metric)) && !metric.contains(".time."),
    };
    let own: BTreeSet<&str> = metrics.filter(is_own).collect();
    let is_first = |metric: &&str| {
        catalog.find(source_of(metric)).is_ok_and(|it| is_headline(&it.headlines, metric))
    };
    let headlines: BTreeSet<&str> = own.iter().copied().filter(is_first).collect();
    if headlines.is_empty() { own } else { headlines }
}

/// Its unit and its direction.
fn kind_of(metric: &str, suite: Option<&Suite>) -> (String, Option<Better>) {
    if let Some((unit, better)) = suite.and_then(|suite| suite.kind_of(metric)) {
        return (unit.to_owned(), Some(better));
    }
    let name = metric[source_of(metric).len()..].to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let better = match (has(&HIGHER), has(&LOWER)) {
        (true, false) => Some(Better::Higher),
        (false, true) => Some(Better::Lower),
        _ => None,
    };
    (String::new(), better)
}

fn benchmark_of(case: &str, metric: &str, catalog: &Catalog) -> Benchmark {
    let (unit, better) = kind_of(metric, catalog.selected_by(source_of(metric)));
    Benchmark {
        name: if case.is_empty() { metric.to_owned() } else { format!("{case} - {metric}") },
        unit,
        better,
        suite: source_of(metric).to_owned(),
        measurement: Some(if case.is_empty() { source_of(metric) } else { case }.to_owned()),
        ..Benchmark::default()
    }
}
