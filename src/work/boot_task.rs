//! One boot task: its kernels back to back, each running the same cases with the same seed.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use tracing::info;

use super::Site;
use super::worker::outdated;
use crate::error::{Context, Error, Result};
use crate::job::Case;
use crate::machine::{Kind, Machine, Order, Program};
use crate::plan::{Kernel, MachineFacts, Request, Run, TaskEnd};
use crate::store::{BootRecord, RunRecord, TaskResult};
use crate::suite::{self, Execution, Invocation, Reading};

impl Site {
    /// `directory` is relative to the lab's state.
    pub(super) async fn boot(
        &self,
        request: &Request,
        (machine, facts): (&Machine, &MachineFacts),
        kernels: &[Kernel],
        case_names: &[String],
        seed: u32,
        directory: &str,
    ) -> Result<TaskResult> {
        let (mut cases, mut invocations) = (Vec::new(), Vec::new());
        for case in request.cases.iter().filter(|case| case_names.contains(&case.name)) {
            let own = case.invocations(machine.nr_cpu)?;
            cases.push((case, own.len()));
            invocations.extend(own);
        }
        let programs = match self.copies_of(request, &invocations) {
            Ok(programs) => programs,
            Err(name) => return Ok(outdated(&format!("the lab's copy of {name}"))),
        };
        let agent = self.lab.programs().agent()?;
        let _host = match machine.kind {
            Kind::Command(_) => None,
            _ if request.machine.counted => Some(self.share_host().await?),
            _ => Some(self.own_host().await?),
        };

        let mut boots: Vec<BootRecord> = Vec::new();
        for (kernel, place) in kernels.iter().zip(1..) {
            let directory = format!("{directory}-{place}");
            let path = self.lab.state().join(&directory);
            // What is there is from an attempt that was cut short.
            let _ = fs::remove_dir_all(&path);
            fs::create_dir_all(&path).or_lab_at("create", &path)?;
            let image = self.image_of(request, kernel)?;
            let order = Order {
                image: image.as_deref(),
                invocations: &invocations,
                programs: &programs,
                agent: &agent,
                seed,
                directory: &path,
            };
            let started = Instant::now();
            let observed = machine.boot(&order).await?;
            boots.push(BootRecord {
                kernel: kernel.clone(),
                release: observed.release,
                seconds: started.elapsed().as_secs_f64(),
                failure: observed.failure.clone(),
                directory,
                runs: read_runs(request, facts, &cases, observed.executions)?,
            });
            // The other kernel is booted all the same: if it fails too, the machine is to blame.
            if let Some(failure) = observed.failure {
                info!("{kernel} failed: {}", failure.summary);
            }
        }
        void_if_one_failed(&mut boots);
        Ok(TaskResult { boots, ..TaskEnd::Booted.into() })
    }

    /// The error names a program whose copy is no longer the one that the request began with.
    fn copies_of<'a>(
        &self,
        request: &'a Request,
        invocations: &[Invocation],
    ) -> std::result::Result<Vec<Program>, &'a String> {
        let is_used = |name: &String| invocations.iter().any(|call| call.program == *name);
        let used = request.programs.iter().filter(|program| is_used(program.0));
        used.map(|(name, version)| {
            self.lab.programs().current(name).filter(|copy| copy.version() == *version).ok_or(name)
        })
        .collect()
    }

    fn image_of(&self, request: &Request, kernel: &Kernel) -> Result<Option<PathBuf>> {
        let image = match kernel {
            Kernel::Commit(commit) | Kernel::Relinked { commit, .. } => {
                self.workshop(request, 0).map(|workshop| workshop.image_of(commit, kernel.layout()))
            }
            Kernel::Image(digest) => Some(self.lab.image_path(digest)),
            Kernel::Running => None,
        };
        match image {
            Some(path) if !path.exists() => Err(Error::lab(format!("{} is gone", path.display()))),
            _ => Ok(image),
        }
    }
}

/// A pair counts whole or not at all. Its raw output is kept.
pub(super) fn void_if_one_failed(boots: &mut [BootRecord]) {
    if boots.iter().any(|boot| boot.failure.is_some()) {
        for record in boots.iter_mut().flat_map(|boot| &mut boot.runs) {
            record.run.reading = Reading::failed("a kernel failed in the same task");
        }
    }
}

/// `cases` gives each case with its number of invocations; `executions` is by invocation.
fn read_runs(
    request: &Request,
    machine: &MachineFacts,
    cases: &[(&Case, usize)],
    executions: Vec<Vec<Execution>>,
) -> Result<Vec<RunRecord>> {
    let mut by_invocation = executions.into_iter();
    let mut runs = Vec::new();
    for &(case, invocations) in cases {
        let executions: Vec<Execution> =
            by_invocation.by_ref().take(invocations).flatten().collect();
        let reading = suite::find(&case.suite)?.read_executions(&executions);
        runs.push(RunRecord {
            run: Run { case: case.name.clone(), reading },
            series: request.series_of(case, machine),
            raw_output: suite::transcript(&executions),
        });
    }
    Ok(runs)
}
