//! What came of a boot, put together from the agent's messages.

use std::collections::BTreeMap;
use std::time::Duration;

use slowhound_agent::wire::{Exit, Hits, Message, Pairs, RawProfile, RawSymbols, Role};
use slowhound_model::costs::Costs;
use slowhound_model::job::Procedure;
use slowhound_model::request::KernelFailure;
use slowhound_model::suite::Execution;
use slowhound_model::text::{self, one_line};

/// What came of a boot that the lab did not fail.
#[derive(Default)]
pub struct Observed {
    /// The kernel's `uname -r`, where the machine tells.
    pub release: Option<String>,
    /// The machine as the kernel saw it.
    pub snapshot: BTreeMap<String, String>,
    pub failure: Option<KernelFailure>,
    /// The place of the case that was under way when last heard of.
    pub running: Option<usize>,
    /// Why the machine cannot be used any more, if it did not come back. Nothing else counts then.
    pub lost: Option<String>,
    /// One for each case of the order.
    pub cases: Vec<CaseOutcome>,
    /// For the plugin's counts.
    pub symbols: Option<RawSymbols>,
}

#[derive(Clone, Default)]
pub struct CaseOutcome {
    /// Why its set-up did not take effect.
    pub obstacle: Option<String>,
    pub proofs: Pairs<String>,
    /// Those that were measured, and any other that failed.
    pub executions: Vec<Execution>,
    pub monitors: BTreeMap<String, f64>,
    pub profile: Option<RawProfile>,
    /// Its operations are yet to be filled in.
    pub costs: Option<Costs>,
}

impl Observed {
    pub fn before(cases: usize) -> Self {
        Self { cases: vec![CaseOutcome::default(); cases], ..Self::default() }
    }

    /// Returns the case that the agent is at. None if the message fits none of the cases.
    pub fn take(&mut self, message: Message, cases: &[&Procedure]) -> Option<usize> {
        let tame = |(name, value): (String, String)| (one_line(&name), one_line(&value));
        self.running = match &message {
            Message::Hello { .. } => Some(0),
            Message::SetUp { case, .. } | Message::Ran { case, .. } => Some(*case),
            Message::NotSetUp { case, .. } | Message::Monitored { case, .. } => case.checked_add(1),
            _ => None,
        };
        match message {
            Message::Hello { release, snapshot } => {
                (self.release, self.snapshot) =
                    (Some(one_line(&release)), snapshot.into_iter().map(tame).collect());
                Some(0)
            }
            Message::SetUp { case, proofs } => {
                self.cases.get_mut(case)?.proofs = proofs.into_iter().map(tame).collect();
                Some(case)
            }
            Message::NotSetUp { case, reason } => {
                self.cases.get_mut(case)?.obstacle =
                    Some(format!("not set up: {}", one_line(&reason)));
                Some(case)
            }
            Message::Ran { case, step, exit, elapsed, output } => {
                let step = &cases.get(case)?.script.invocations.get(step)?.step;
                if step.role == Role::Measure || exit != Exit::Code(0) {
                    let command_line = text::shell_line(&step.launch.argv);
                    let output = String::from_utf8_lossy(&output).into_owned();
                    let execution =
                        Execution { command_line, exit, elapsed: Some(elapsed), output };
                    self.cases[case].executions.push(execution);
                }
                Some(case)
            }
            Message::Monitored { case, elapsed, counts, levels } => {
                self.cases.get_mut(case)?.monitors = monitors_of(elapsed, counts, levels);
                Some(case)
            }
            Message::Profiled { case, profile } => {
                self.cases.get_mut(case)?.profile = Some(tamed(profile));
                Some(case)
            }
            Message::Symbols { symbols } => {
                self.symbols = Some(symbols);
                Some(self.cases.len())
            }
            Message::Done => Some(self.cases.len()),
            Message::Fault { .. } => None,
        }
    }
}

fn tamed(RawProfile { source, samples, functions, counters }: RawProfile) -> RawProfile {
    let function = |(name, Hits { samples, callers }): (String, Hits)| {
        let callers = callers.iter().map(|caller| one_line(caller)).collect();
        (one_line(&name), Hits { samples, callers })
    };
    RawProfile {
        source: one_line(&source),
        samples,
        functions: functions.into_iter().map(function).collect(),
        counters: counters.into_iter().map(|(name, count)| (one_line(&name), count)).collect(),
    }
}

/// In LKP's units: CPU time in percent, vmstat's figures by the second, and the rest as they are.
fn monitors_of(elapsed: Duration, counts: Pairs<u64>, levels: Pairs<u64>) -> BTreeMap<String, f64> {
    let is_cpu_time = |name: &str| name.starts_with("mpstat.");
    let ticks: f64 =
        counts.iter().filter(|count| is_cpu_time(&count.0)).map(|count| count.1 as f64).sum();
    let in_units = |(name, count): (String, u64)| {
        let divisor = match &name {
            name if is_cpu_time(name) => ticks / 100.0,
            name if name.starts_with("vmstat.") => elapsed.as_secs_f64(),
            _ => 1.0,
        };
        (one_line(&name), count as f64 / divisor)
    };
    counts.into_iter().chain(levels).map(in_units).filter(|it| it.1.is_finite()).collect()
}
