//! One boot task: its kernels back to back, each running the same cases with the same seed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use slowhound_agent::wire::Profiler;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{Kernel, KernelFailure, Request, Run, TaskEnd};
use slowhound_model::setup;
use slowhound_model::suite::{self, Catalog, Reading};
use slowhound_os::process::{Lock, remove_whole};
use slowhound_runner::machine::{CaseOutcome, Observed, Order};
use slowhound_store::{BootRecord, Lease, RunEvidence, RunRecord, TaskResult};
use tracing::info;

use super::Site;
use super::rig::{Rig, Rigged};

/// One start of a kernel.
pub(super) struct Start<'a> {
    pub rig: &'a Rig,
    pub cases: Vec<&'a Rigged>,
    pub image: Option<PathBuf>,
    pub seed: u32,
    pub profiler: Option<Profiler>,
    /// Relative to the lab's state.
    pub directory: String,
}

impl Site {
    /// `rigs` has one for each kernel. `directory` is relative to the lab's state.
    pub(super) async fn boot(
        &self,
        request: &Request,
        catalog: &Catalog,
        rigs: &[Rig],
        kernels: &[Kernel],
        seed: u32,
        directory: &str,
    ) -> Result<TaskResult> {
        let _locks = self.claim(rigs).await?;
        let record = |(kernel, place): (&Kernel, usize)| {
            BootRecord::empty(kernel, format!("{directory}-{place}"))
        };
        let mut boots: Vec<BootRecord> = kernels.iter().zip(1..).map(record).collect();
        // Each part is a pair of its own, so that its two boots stay back to back.
        for (part, places) in parts_of(rigs).iter().enumerate() {
            for (rig, boot) in rigs.iter().zip(&mut boots) {
                if boot.failure.is_some() {
                    continue;
                }
                let image = self.image_of(request, &boot.kernel)?;
                let cases = fitting(rig.at(places), image.as_deref(), &mut boot.runs);
                if cases.is_empty() {
                    continue;
                }
                let directory = if part == 0 {
                    boot.directory.clone()
                } else {
                    format!("{}/{part}", boot.directory)
                };
                let (start, started) =
                    (Start { rig, cases, image, seed, profiler: None, directory }, Instant::now());
                let Observed { release, snapshot, failure, running, cases, lost } =
                    self.start(&start).await?;
                if let Some(reason) = lost {
                    let error =
                        Error::lab(format!("{} did not come back: {reason}", rig.machine.name));
                    return Ok(TaskEnd::MachineLost { error }.into());
                }
                boot.seconds += started.elapsed().as_secs_f64();
                // A later start differs from the first by its arguments, and by what they do.
                let mut news = snapshot.clone();
                news.retain(|name, value| {
                    !boot.snapshot.is_empty() && boot.snapshot.get(name) != Some(value)
                });
                let shortfall = setup::shortfall(&rig.machine.hardware, &snapshot);
                for (case, mut outcome) in start.cases.iter().zip(cases) {
                    outcome.obstacle = outcome.obstacle.or(shortfall.clone());
                    outcome.proofs.extend(news.clone());
                    boot.runs.push(case.record(outcome, release.as_deref(), catalog)?);
                }
                if boot.snapshot.is_empty() {
                    (boot.release, boot.snapshot) = (release, snapshot);
                }
                // The other kernel is booted all the same: if it fails too, the machine is to blame.
                failure
                    .iter()
                    .for_each(|failure| info!("{} failed: {}", boot.kernel, failure.summary));
                let case = running.and_then(|it| Some(start.cases.get(it)?.case.name.clone()));
                boot.failure = failure.map(|failure| KernelFailure { case, ..failure });
            }
        }
        void_if_one_failed(&mut boots);
        Ok(TaskResult { boots, ..TaskEnd::Booted.into() })
    }

    /// Its post gives a task one machine. A comparison of two needs the other as well.
    pub(super) async fn claim(&self, rigs: &[Rig]) -> Result<(Vec<Lease>, Option<Lock>)> {
        let mut names: Vec<&str> = rigs.iter().map(|rig| &*rig.machine.name).collect();
        names.sort_unstable();
        names.dedup();
        let mut machines = Vec::new();
        for name in names {
            machines.push(self.occupy(name).await?);
            self.require_unreserved(name).await?;
        }
        let on_host: Vec<&Rig> = rigs.iter().filter(|it| it.machine.is_on_host()).collect();
        let host = if on_host.iter().any(|rig| !rig.is_counted) {
            Some(self.own_host().await?)
        } else if !on_host.is_empty() {
            Some(self.share_host().await?)
        } else {
            None
        };
        Ok((machines, host))
    }

    /// Waits for the machine's running task, on whichever host, and keeps the next from booting it.
    pub async fn occupy(&self, machine: &str) -> Result<Lease> {
        self.leases.take(&format!("booting-{machine}")).await
    }

    /// A machine that is lost is in quarantine by the time this returns.
    pub(super) async fn start(&self, start: &Start<'_>) -> Result<Observed> {
        let path = self.lab.state().join(&start.directory);
        // What is there is from an attempt that was cut short.
        let _ = remove_whole(&path);
        fs::create_dir_all(&path).or_lab_at("create", &path)?;
        let order = Order {
            image: start.image.as_deref(),
            cases: start.cases.iter().map(|case| &case.procedure).collect(),
            programs: start.cases.iter().flat_map(|case| &case.programs).collect(),
            agent: &self.lab.programs().agent()?,
            seed: start.seed,
            profiler: start.profiler,
            directory: &path,
        };
        let observed = start.rig.machine.boot(&order).await?;
        // On a full disk its output is cut short, which would look like a sick kernel or machine.
        let room = tempfile::tempfile_in(&path).and_then(|mut probe| probe.write_all(&[0; 4096]));
        room.or_lab_at("write to", &path)?;
        if let Some(reason) = &observed.lost {
            self.quarantine_lost(&start.rig.machine.name, reason).await?;
        }
        Ok(observed)
    }

    pub(super) fn image_path(&self, request: &Request, kernel: &Kernel) -> Option<PathBuf> {
        match kernel {
            Kernel::Commit(commit) | Kernel::Relinked { commit, .. } => {
                self.workshop(request, 0).map(|workshop| workshop.image_of(commit, kernel.layout()))
            }
            Kernel::Image(digest) => Some(self.lab.image_path(digest)),
            Kernel::Varied(kernel) => self.image_path(request, kernel),
            Kernel::Running => None,
        }
    }

    pub(super) fn image_of(&self, request: &Request, kernel: &Kernel) -> Result<Option<PathBuf>> {
        match self.image_path(request, kernel) {
            Some(path) if !path.exists() => Err(Error::lab(format!("{} is gone", path.display()))),
            Some(path) => {
                // `gc` drops the kernels that have gone unused longest.
                let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                Ok(Some(path))
            }
            None => Ok(None),
        }
    }
}

/// The places of the cases that can share a start of the kernel, on every side.
pub(super) fn parts_of(rigs: &[Rig]) -> Vec<Vec<usize>> {
    let outfit = |rig: &'_ Rig, place: usize| rig.cases[place].procedure.preparation.outfit.clone();
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for place in 0..rigs.first().map_or(0, |rig| rig.cases.len()) {
        let fits = |part: &&mut Vec<usize>| {
            rigs.iter().all(|rig| {
                [part[0], place].iter().all(|&it| !rig.cases[it].is_exclusive)
                    && outfit(rig, part[0]) == outfit(rig, place)
            })
        };
        match parts.iter_mut().find(fits) {
            Some(part) => part.push(place),
            None => parts.push(vec![place]),
        }
    }
    parts
}

/// Those whose `need_kconfig` and arguments the kernel was built for. The others are recorded as skipped.
fn fitting<'a>(
    cases: Vec<&'a Rigged>,
    image: Option<&Path>,
    runs: &mut Vec<RunRecord>,
) -> Vec<&'a Rigged> {
    let config = image.and_then(|image| fs::read_to_string(image.with_file_name("config")).ok());
    let fits = |rigged: &&Rigged| {
        let arguments = &rigged.procedure.preparation.outfit.arguments;
        let unmet = setup::unmet_by_config(&rigged.case.needs, config.as_deref())
            .or_else(|| setup::compiled_out(arguments, config.as_deref()?));
        runs.extend(unmet.iter().map(|why| rigged.unread(Reading::skipped(why))));
        unmet.is_none()
    };
    cases.into_iter().filter(fits).collect()
}

impl Rigged {
    fn unread(&self, reading: Reading) -> RunRecord {
        RunRecord::bare(Run { case: self.case.name.clone(), reading }, self.series.clone())
    }

    fn record(
        &self,
        outcome: CaseOutcome,
        release: Option<&str>,
        catalog: &Catalog,
    ) -> Result<RunRecord> {
        let raw_output = suite::transcript(&outcome.executions);
        let obstacle =
            outcome.obstacle.or_else(|| setup::unmet_by_release(&self.case.needs, release));
        let (reading, reader) = match obstacle {
            Some(why) => (Reading::skipped(why), None),
            None => {
                (catalog.find(&self.case.suite)?.read(&raw_output), Some(self.case.suite.clone()))
            }
        };
        let programs =
            self.programs.iter().map(|it| (it.kit.name.clone(), it.description())).collect();
        let evidence = RunEvidence { programs, setup: outcome.proofs, monitors: outcome.monitors };
        Ok(RunRecord { raw_output, reader, evidence, ..self.unread(reading) })
    }
}

/// A pair counts whole or not at all. Its raw output is kept.
pub(super) fn void_if_one_failed(boots: &mut [BootRecord]) {
    if boots.iter().any(|boot| boot.failure.is_some()) {
        for record in boots.iter_mut().flat_map(|boot| &mut boot.runs) {
            record.run.reading = Reading::failed("a kernel failed in the same task");
            record.reader = None;
        }
    }
}
