//! A profile task: each kernel boots once more, and runs its cases long enough to be sampled.

use std::time::Duration;

use slowhound_agent::wire::{self, Exit, Profiler, Repeat, Role};
use slowhound_model::error::{Error, Result};
use slowhound_model::request::{Function, Kernel, Profile, Profiling, Request, TaskEnd};
use slowhound_model::text;
use slowhound_os::process::remove_whole;
use slowhound_runner::machine::Observed;

use super::boot::Start;
use super::parts::parts_of;
use super::runner::TaskRunner;
use super::testbed::Testbed;

/// Perf then has some 5,000 samples of each CPU, which shows a function that gains 1% of the time.
const MIN_TIME: Duration = Duration::from_secs(5);

/// Turns `/proc/profile` on, with a count for every four bytes of code.
const TICKS_ARGUMENT: &str = "profile=2";

impl TaskRunner<'_> {
    /// Whatever goes wrong only leaves a profile empty, with the reason.
    pub(crate) async fn profile(
        &self,
        request: &Request,
        mut testbeds: Vec<Testbed>,
        kernels: &[Kernel],
        seed: u32,
        directory: &str,
    ) -> Result<TaskEnd> {
        for procedure in
            testbeds.iter_mut().flat_map(|testbed| &mut testbed.cases).map(|it| &mut it.procedure)
        {
            procedure.preparation.outfit.arguments.push(TICKS_ARGUMENT.to_owned());
            let steps = procedure.script.invocations.iter_mut().map(|it| &mut it.step);
            let measured: Vec<_> = steps.filter(|step| step.role == Role::Measure).collect();
            let share = MIN_TIME / measured.len().max(1) as u32;
            measured.into_iter().for_each(|step| step.repeat = Repeat::For(share));
        }
        let profiler = Some(if request.profiling == Profiling::Ticks {
            Profiler::Ticks
        } else {
            Profiler::Best
        });
        let (_locks, mut profiles) = (self.lock_machines(&testbeds).await?, Vec::new());
        for (part, places) in parts_of(&testbeds).iter().enumerate() {
            for ((testbed, kernel), side) in testbeds.iter().zip(kernels).zip(1..) {
                let cases = testbed.at(places);
                let (image, directory) = (
                    self.artifacts.image_of(request, kernel)?,
                    format!("{directory}-{side}/{part}"),
                );
                // What is there is from an attempt that was cut short.
                let _ = remove_whole(&self.lab.state().join(&directory));
                let start = Start { testbed, cases, image, seed, profiler, directory };
                let observed = self.start(&start).await;
                if let Ok(Observed { lost: Some(reason), .. }) = &observed {
                    return Ok(TaskEnd::MachineLost { error: Error::lab(reason) });
                }
                for (place, prepared) in start.cases.iter().enumerate() {
                    let taken = match &observed {
                        Err(error) => {
                            Err(error.message.lines().next().unwrap_or_default().to_owned())
                        }
                        Ok(observed) => match (&observed.failure, &observed.cases[place]) {
                            (Some(failure), _) => Err(failure.summary.clone()),
                            (_, case)
                                if case.executions.iter().any(|it| it.exit != Exit::Code(0)) =>
                            {
                                Err("the benchmark failed while it was profiled".to_owned())
                            }
                            (_, case) => case
                                .profile
                                .clone()
                                .ok_or_else(|| case.obstacle.clone().unwrap_or_default()),
                        },
                    };
                    let taken = taken.unwrap_or_else(|source| wire::RawProfile {
                        source,
                        ..wire::RawProfile::default()
                    });
                    let mut profile = profile_of(kernel, &prepared.case.name, taken);
                    if request.machine.counted && !request.machine.has_plugin {
                        profile.source += ", since this QEMU has no plugins";
                    }
                    profiles.push(profile);
                }
            }
        }
        Ok(TaskEnd::Profiled { profiles })
    }
}

fn profile_of(kernel: &Kernel, case: &str, taken: wire::RawProfile) -> Profile {
    let function = |(name, hits): (String, wire::Hits)| Function {
        name,
        samples: hits.samples,
        callers: hits.callers,
    };
    Profile {
        kernel: kernel.clone(),
        case: case.to_owned(),
        source: text::one_line(&taken.source),
        samples: taken.samples,
        functions: taken.functions.into_iter().map(function).collect(),
        counters: taken.counters.into_iter().collect(),
    }
}
