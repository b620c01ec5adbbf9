//! The lab's own samples as results. A system is one kernel on one machine.

use std::collections::{BTreeMap, HashMap, HashSet};

use slowhound_stats::Better;

use super::no_result::NoResult;
use super::{Benchmark, Builder, Checkout, Entry, Measurement, Results, System};
use crate::request::{Facts, Kernel, Request, States, Work};
use crate::suite::{Metric, Status};
use crate::{digest, text};

/// What a snapshot says that does not change with every kernel or boot.
const STEADY_FACTS: [&str; 6] =
    ["cpu", "microcode", "governor", "thp_", "huge_pages", "mitigation."];

/// One request, and what it measured.
pub struct RequestResults<'a> {
    pub request: &'a Request,
    pub facts: &'a Facts,
    pub checkout: Checkout,
    /// The machine as each kernel first saw it.
    pub snapshots: &'a [(Kernel, BTreeMap<String, String>)],
}

#[derive(Default)]
pub struct Gathering {
    /// By commit.
    tags: HashMap<String, String>,
    has_all_metrics: bool,
    /// Until the end, a system's name is a digest, and this has its machine and its label.
    labels: HashMap<String, (String, String)>,
    /// By a case's digest and name: why each system got nothing from it.
    failures: BTreeMap<(String, String), (Benchmark, BTreeMap<String, NoResult>)>,
    /// By machine and case, the seconds of its longest form.
    longest: HashMap<(String, String), f64>,
    /// The digests of the cases that some request has compared over many states.
    over_states: HashSet<String>,
    builder: Builder,
    values: usize,
}

impl Gathering {
    pub fn new(tags: HashMap<String, String>, has_all_metrics: bool) -> Self {
        Self { tags, has_all_metrics, ..Self::default() }
    }

    /// For every request, before any is added.
    pub fn expect(&mut self, request: &Request) {
        for (case, facts) in &request.case_facts {
            let longest =
                self.longest.entry((request.machine.name.clone(), case.clone())).or_default();
            *longest = longest.max(facts.seconds);
            if facts.states == States::ByPair && request.ends().is_some() {
                self.over_states.insert(facts.digest.to_string());
            }
        }
    }

    pub fn values(&self) -> usize {
        self.values
    }

    pub fn add(&mut self, observed: &RequestResults, is_wanted: impl Fn(&Kernel) -> bool) {
        let RequestResults { request, facts, .. } = observed;
        for end in request.ends().into_iter().flat_map(|ends| [&ends.base, &ends.head]) {
            if is_wanted(end) && facts.boots().any(|boot| boot.kernel.has_code_of(end)) {
                self.system(observed, end);
            }
        }
        let boots = facts.tasks.iter().flat_map(|task| task.boots.iter().map(move |it| (task, it)));
        for (task, boot) in boots.filter(|it| is_wanted(&it.1.kernel)) {
            let system = self.system(observed, &boot.kernel);
            if let Some(failure) = &boot.failure {
                let reason = text::one_line(&format!("the kernel failed: {}", failure.summary));
                for case in &request.cases {
                    self.fail(request, &case.name, &system, NoResult::Failed(reason.clone()));
                }
                continue;
            }
            for run in &boot.runs {
                let (status, reason) = (run.reading.status, run.reading.reason.as_deref());
                if status != Status::Ok {
                    let reason = text::one_line(reason.unwrap_or_default());
                    let reason = match status {
                        Status::Skipped => NoResult::Skipped(format!("skipped: {reason}")),
                        _ => NoResult::Failed(reason),
                    };
                    self.fail(request, &run.case, &system, reason);
                }
                let own = request.case_facts.get(&run.case);
                let is_apart = own.is_some_and(|it| {
                    it.states == States::ByPair && self.over_states.contains(&*it.digest)
                }) && !matches!(task.work, Work::Boot { phase, .. } if facts.is_over_states(phase));
                // A search in another state gives values that are like no others.
                if is_apart && task.work.state().is_some() {
                    continue;
                }
                for metric in &run.reading.metrics {
                    self.sample(request, (&run.case, is_apart), &system, metric);
                }
            }
        }
        let ends = request.ends().filter(|ends| is_wanted(&ends.base) && is_wanted(&ends.head));
        let Some((ends, comparison)) = ends.zip(facts.ends_compared()) else { return };
        for result in &comparison.results {
            let [base, head] = [&ends.base, &ends.head].map(|end| self.system(observed, end));
            let metric = (&*result.metric, &*result.unit, result.better);
            let benchmark = self.benchmark_of(request, (&result.case, false), Some(metric));
            if let Some(entry) = self.builder.comparable(benchmark).entries.get_mut(&head) {
                entry.paired = Some(Box::new((base, result.judgement.clone())));
            }
        }
    }

    /// Samples that all have the usual state `are_apart` from those that were drawn from many.
    fn sample(
        &mut self,
        request: &Request,
        (case, are_apart): (&str, bool),
        system: &str,
        Metric { name, value, unit, better }: &Metric,
    ) {
        let is_judged = request.case(case).is_some_and(|case| request.judges(case, name));
        if !is_judged && !self.has_all_metrics {
            return;
        }
        let mut benchmark =
            self.benchmark_of(request, (case, are_apart), Some((name, unit, *better)));
        benchmark.derived |= !is_judged;
        self.builder.comparable(benchmark).add_runs(system, &[*value]);
        self.values += 1;
    }

    fn fail(&mut self, request: &Request, case: &str, system: &str, reason: NoResult) {
        let bare = self.benchmark_of(request, (case, false), None);
        let key = (bare.procedure.clone().unwrap_or_default(), bare.name.clone());
        let (_, reasons) = self.failures.entry(key).or_insert((bare, BTreeMap::new()));
        reasons.insert(system.to_owned(), reason);
    }

    fn system(
        &mut self,
        RequestResults { request, snapshots, checkout, .. }: &RequestResults,
        kernel: &Kernel,
    ) -> String {
        let (is_varied, plain) = match kernel {
            Kernel::Varied(kernel) => (true, &**kernel),
            _ => (false, kernel),
        };
        let varied =
            request.variant.as_ref().map(|it| (&it.key, &it.values[usize::from(is_varied)]));
        let code = plain.commit().map_or_else(|| plain.to_string(), ToString::to_string);
        let machines: Vec<&str> = request.machines().map(|it| &*it.name).collect();
        let build = request.build.as_ref().filter(|_| plain.commit().is_some());
        let circumstances = (&machines, &request.machine.digest, build.map(|it| &it.digest));
        let key = digest::of_value(&(circumstances, &code, plain.digest(), varied));
        let known = &mut self.builder.system(&key).checkout;
        let rank = |it: &Checkout| (it.origin.is_none(), it.started_at);
        if known.as_ref().is_none_or(|it| rank(checkout) < rank(it)) {
            *known = Some(checkout.clone());
        }
        if self.labels.contains_key(&*key) {
            return key.to_string();
        }
        let short = plain.commit().map_or(&*code, text::short_hash);
        let mut label = self.tags.get(&code).map_or(short, String::as_str).to_owned();
        label.extend(varied.map(|(key, value)| format!(" {key}={value}")));
        self.labels.insert(key.to_string(), (machines.join("+"), label));

        let machine = &request.as_seen_by(kernel).machine;
        let mut facts = BTreeMap::from([
            ("kernel".to_owned(), code),
            ("machine".to_owned(), format!("{}: {}", machine.name, machine.description)),
        ]);
        facts.extend(build.map(|it| ("config".to_owned(), it.config_name())));
        facts.extend(build.and_then(|it| Some(("compiler".to_owned(), it.compiler.clone()?))));
        facts.extend(
            varied.filter(|it| it.0 != "machine").map(|(key, value)| (key.clone(), value.clone())),
        );
        let snapshot = snapshots.iter().find(|it| it.0.has_code_of(kernel));
        let seen = snapshot.into_iter().flat_map(|it| it.1.clone());
        facts.extend(seen.filter(|(name, _)| STEADY_FACTS.iter().any(|it| name.starts_with(it))));
        let system = self.builder.system(&key);
        (system.facts, system.commit) = (facts, plain.commit().map(ToString::to_string));
        key.to_string()
    }

    pub fn finish(mut self) -> Results {
        let mut measured = HashSet::new();
        for benchmark in &mut self.builder.results.benchmarks {
            let case = benchmark.name.rsplit_once(" - ").map(|it| it.0.to_owned());
            let key = (benchmark.procedure.clone().unwrap_or_default(), case.unwrap_or_default());
            self.failures.get(&key).into_iter().for_each(|it| add_failures(benchmark, &it.1));
            measured.insert(key);
        }
        for (_, (bare, reasons)) in self.failures.into_iter().filter(|it| !measured.contains(&it.0))
        {
            add_failures(self.builder.comparable(bare), &reasons);
        }

        let mut results = self.builder.results;
        let machines: HashSet<&String> = self.labels.values().map(|it| &it.0).collect();
        let (mut names, mut uses) = (HashMap::new(), HashMap::<String, usize>::new());
        for System { name, .. } in &mut results.systems {
            let (machine, label) = &self.labels[name];
            let mut own =
                if machines.len() > 1 { format!("{machine}: {label}") } else { label.clone() };
            let count = *uses.entry(own.clone()).and_modify(|count| *count += 1).or_insert(1);
            if count > 1 {
                own += &format!(" ({count})");
                results.notes.push(format!(
                    "{own} has the same name as another, but another image, machine or build settings."
                ));
            }
            names.insert(std::mem::replace(name, own.clone()), own);
        }
        for Benchmark { entries, .. } in &mut results.benchmarks {
            let rename = |(system, mut entry): (String, Entry)| {
                entry.paired.iter_mut().for_each(|it| it.0 = names[&it.0].clone());
                (names[&system].clone(), entry)
            };
            *entries = std::mem::take(entries).into_iter().map(rename).collect();
        }
        results
    }

    /// Without a metric's name, unit and direction, it stands for a case that gave none. Screening
    /// cuts a case short, and beside the whole case that enters no mean. Nor does the usual state
    /// beside many.
    fn benchmark_of(
        &self,
        request: &Request,
        (case, is_usual_state): (&str, bool),
        metric: Option<(&str, &str, Better)>,
    ) -> Benchmark {
        let facts = request.case_facts.get(case);
        let longest = self.longest.get(&(request.machine.name.clone(), case.to_owned()));
        let is_shortened = facts.zip(longest).is_some_and(|(own, &longest)| own.seconds < longest);
        let command = request.command.as_ref().map(|it| text::short_line(&it.run, 200));
        let mut title = command.unwrap_or_else(|| case.to_owned());
        title += if is_shortened { ", shortened" } else { "" };
        title += if is_usual_state { ", usual state" } else { "" };
        Benchmark {
            name: metric.map_or_else(|| title.clone(), |it| format!("{title} - {}", it.0)),
            better: metric.map(|it| it.2),
            unit: metric.map_or("", |it| it.1).to_owned(),
            suite: request.case(case).map(|case| case.suite.clone()).unwrap_or_default(),
            procedure: facts.map(|facts| facts.digest.to_string()),
            measurement: Some(title),
            derived: is_shortened || is_usual_state,
            ..Benchmark::default()
        }
    }
}

fn add_failures(benchmark: &mut Benchmark, reasons: &BTreeMap<String, NoResult>) {
    for (system, reason) in reasons {
        let failed = Measurement::Failed { reason: reason.clone() };
        benchmark.entries.entry(system.clone()).or_insert(failed.into());
    }
}
