//! One boot task: its kernels, each running the same cases with the same seed. They boot back to back,
//! or side by side on a counted machine, where they cannot disturb each other.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, thread};

use futures::future::try_join_all;
use slowhound_agent::wire::Profiler;
use slowhound_model::costs::Costs;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::health::{Health, Quarantine};
use slowhound_model::notice::Notice;
use slowhound_model::request::{Kernel, KernelFailure, Request, Run, TaskEnd};
use slowhound_model::suite::{self, Catalog, Reading, Status};
use slowhound_model::{setup, text};
use slowhound_os::clock;
use slowhound_os::process::{Lock, blocking, remove_whole};
use slowhound_runner::machine::{BootSpec, CaseOutcome, Observed, has_map};
use slowhound_store::{BootRecord, Lease, RunEvidence, RunRecord, TaskResult, Topic};
use tracing::{info, warn};

use super::parts::parts_for;
use super::runner::TaskRunner;
use super::testbed::{PreparedCase, Testbed};
use crate::artifacts::BootCosts;
use crate::lab::Tree;
use crate::notify::Notification;

/// One start of a kernel.
pub(super) struct Start<'a> {
    pub testbed: &'a Testbed,
    pub cases: Vec<&'a PreparedCase>,
    pub image: Option<PathBuf>,
    pub seed: u32,
    pub profiler: Option<Profiler>,
    /// Relative to the lab's state.
    pub directory: String,
}

impl TaskRunner<'_> {
    /// `testbeds` has one for each kernel. `directory` is relative to the lab's state.
    pub(crate) async fn boot(
        &self,
        request: &Request,
        catalog: &Catalog,
        testbeds: &[Testbed],
        kernels: &[Kernel],
        (seed, counts): (u32, bool),
        directory: &str,
    ) -> Result<TaskResult> {
        let _locks = self.lock_machines(testbeds).await?;
        let record = |(kernel, place): (&Kernel, usize)| {
            BootRecord::empty(kernel, format!("{directory}-{place}"))
        };
        let mut boots: Vec<BootRecord> = kernels.iter().zip(1..).map(record).collect();
        let mut costs = vec![BootCosts::new(); boots.len()];
        // Each part is a pair of its own, so that its two boots stay together.
        let parts = parts_for(request, testbeds, seed);
        let turns =
            parts.iter().enumerate().flat_map(|part| (0..kernels.len()).map(move |it| (part, it)));
        let (turns, at_once) = (Vec::from_iter(turns), side_by_side(testbeds));
        // What is there is from an attempt that was cut short.
        for boot in &boots {
            let _ = remove_whole(&self.lab.state().join(&boot.directory));
        }
        for turns in turns.chunks(at_once) {
            let mut starts = Vec::new();
            for &((part, places), side) in turns {
                let (testbed, boot) = (&testbeds[side], &mut boots[side]);
                if boot.failure.is_some() {
                    continue;
                }
                let image = self.artifacts.image_of(request, &boot.kernel)?;
                let cases = fitting(testbed.at(places), image.as_deref(), &mut boot.runs);
                let directory = match part {
                    0 => boot.directory.clone(),
                    _ => format!("{}/{part}", boot.directory),
                };
                let plugin =
                    |image: &PathBuf| Profiler::Plugin { has_map: blocking(|| has_map(image)) };
                let counts = testbed.counts_sharing
                    || (counts && testbed.machine.plugin_obstacle().await.is_none());
                let profiler = image.as_ref().filter(|_| counts).map(plugin);
                if !cases.is_empty() {
                    starts.push((side, Start { testbed, cases, image, seed, profiler, directory }));
                }
            }
            let started = Instant::now();
            let all = try_join_all(starts.iter().map(|(_, start)| self.start(start))).await?;
            let seconds = started.elapsed().as_secs_f64() / starts.len() as f64;
            for ((side, start), observed) in starts.iter().zip(all) {
                if let Some(reason) = &observed.lost {
                    let machine = &start.testbed.machine.name;
                    let error = Error::lab(format!("{machine} did not come back: {reason}"));
                    return Ok(TaskEnd::MachineLost { error }.into());
                }
                boots[*side].seconds += seconds;
                if boots[*side].failure.is_none() {
                    start.record(observed, catalog, &mut boots[*side], &mut costs[*side])?;
                }
            }
        }
        void_if_one_failed(&mut boots);
        if counts && boots.iter().all(|boot| boot.failure.is_none()) {
            for (boot, costs) in boots.iter_mut().zip(&costs).filter(|it| !it.1.is_empty()) {
                self.artifacts.keep_costs(&boot.directory, costs)?;
                self.learn_coverage(request, &boot.kernel, costs).await?;
                for RunRecord { run, evidence, .. } in
                    boot.runs.iter_mut().filter(|_| kernels.len() == 1)
                {
                    evidence.costs = costs.get(&run.case).map(Costs::digest);
                }
            }
        }
        Ok(TaskResult { boots, ..TaskEnd::Booted.into() })
    }

    /// Its executor gives a task one machine. A comparison of two needs the other as well.
    pub(crate) async fn lock_machines(
        &self,
        testbeds: &[Testbed],
    ) -> Result<(Vec<Lease>, Option<Lock>)> {
        let mut names: Vec<&str> = testbeds.iter().map(|testbed| &*testbed.machine.name).collect();
        names.sort_unstable();
        names.dedup();
        let mut machines = Vec::new();
        for name in names {
            machines.push(self.inventory.occupy(name).await?);
            self.inventory.require_unreserved(name).await?;
        }
        let on_host: Vec<&Testbed> = testbeds.iter().filter(|it| it.machine.is_on_host()).collect();
        let host = if on_host.iter().any(|testbed| !testbed.is_counted) {
            Some(self.lab.own_host().await?)
        } else if !on_host.is_empty() {
            Some(self.lab.share_host().await?)
        } else {
            None
        };
        Ok((machines, host))
    }

    /// A machine that is lost is in quarantine by the time this returns.
    pub(crate) async fn start(&self, start: &Start<'_>) -> Result<Observed> {
        let path = self.lab.state().join(&start.directory);

        fs::create_dir_all(&path).or_lab_at("create", &path)?;
        let spec = BootSpec {
            image: start.image.as_deref(),
            cases: start.cases.iter().map(|case| &case.procedure).collect(),
            programs: start.cases.iter().flat_map(|case| &case.programs).collect(),
            agent: &self.lab.programs(start.testbed.machine.arch).agent()?,
            seed: start.seed,
            profiler: start.profiler,
            directory: &path,
        };
        let observed = start.testbed.machine.boot(&spec).await?;
        // On a full disk its output is cut short, which would look like a sick kernel or machine.
        let room = tempfile::tempfile_in(&path).and_then(|mut probe| probe.write_all(&[0; 4096]));
        room.or_lab_at("write to", &path)?;
        if let Some(reason) = &observed.lost {
            self.quarantine_lost(&start.testbed.machine.name, reason).await?;
        }
        Ok(observed)
    }
}

impl Start<'_> {
    fn record(
        &self,
        observed: Observed,
        catalog: &Catalog,
        boot: &mut BootRecord,
        costs: &mut BootCosts,
    ) -> Result<()> {
        let Observed { release, snapshot, failure, running, cases, .. } = observed;
        // A later start differs from the first by its arguments, and by what they do.
        let mut news = snapshot.clone();
        news.retain(|name, value| {
            !boot.snapshot.is_empty() && boot.snapshot.get(name) != Some(value)
        });
        let shortfall = setup::shortfall(&self.testbed.machine.hardware, &snapshot);
        for (prepared, mut outcome) in self.cases.iter().zip(cases) {
            outcome.obstacle = outcome.obstacle.or(shortfall.clone());
            outcome.proofs.extend(news.clone());
            let counted = outcome.costs.take().map(|it| (it, outcome.executions.clone()));
            let mut record = prepared.record(outcome, release.as_deref(), catalog)?;
            if let Some((own, executions)) = counted.filter(|it| it.0.total(false) > 0)
                && let Some(operations) = catalog
                    .find(&prepared.case.suite)?
                    .operations_in(&executions, &record.run.reading)
            {
                costs.insert(prepared.case.name.clone(), Costs { operations, ..own });
            }
            if self.testbed.counts_sharing && record.run.reading.status == Status::Ok {
                // Its output alone would give another reading.
                record.reader = None;
                match costs.get(&prepared.case.name) {
                    Some(own) => record.run.reading.metrics.extend(own.metrics()),
                    None => record.run.reading = Reading::failed("its counts were lost"),
                }
            }
            boot.runs.push(record);
        }
        if boot.snapshot.is_empty() {
            (boot.release, boot.snapshot) = (release, snapshot);
        }
        // The other kernel is booted all the same: if it fails too, the machine is to blame.
        if let Some(failure) = &failure {
            info!("{} failed: {}", boot.kernel, failure.summary);
        }
        let case = running.and_then(|it| Some(self.cases.get(it)?.case.name.clone()));
        boot.failure = failure.map(|failure| KernelFailure { case, ..failure });
        Ok(())
    }
}

/// How many guests may run at once: one for each CPU, in half of the host's free memory.
fn side_by_side(testbeds: &[Testbed]) -> usize {
    if !testbeds.iter().all(|it| it.is_counted && it.machine.is_guest()) {
        return 1;
    }
    let each = testbeds.iter().filter_map(|it| it.machine.hardware.memory).max().unwrap_or(0);
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let free = meminfo.split_whitespace().skip_while(|it| *it != "MemAvailable:").nth(1);
    let free = 1024 * free.and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    ((free / 2 / each.max(1)) as usize).clamp(1, cpus)
}

/// Those whose `need_kconfig` and arguments the kernel was built for. The others are recorded as skipped.
fn fitting<'a>(
    cases: Vec<&'a PreparedCase>,
    image: Option<&Path>,
    runs: &mut Vec<RunRecord>,
) -> Vec<&'a PreparedCase> {
    let config = image.and_then(|image| fs::read_to_string(image.with_file_name("config")).ok());
    let fits = |prepared: &&PreparedCase| {
        let arguments = &prepared.procedure.preparation.outfit.arguments;
        let unmet = setup::unmet_by_config(&prepared.case.needs, config.as_deref())
            .or_else(|| setup::compiled_out(arguments, config.as_deref()?));
        runs.extend(unmet.iter().map(|why| prepared.unread(Reading::skipped(why))));
        unmet.is_none()
    };
    cases.into_iter().filter(fits).collect()
}

impl PreparedCase {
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
        let evidence = RunEvidence {
            programs,
            setup: outcome.proofs,
            monitors: outcome.monitors,
            costs: None,
        };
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

impl TaskRunner<'_> {
    /// For a machine that did not come back from a boot.
    pub(crate) async fn quarantine_lost(&self, machine: &str, reason: &str) -> Result<()> {
        let (since, reason) = (clock::now(), text::short_line(reason, 500));
        let quarantine = Quarantine { since, reason: reason.clone(), by_owner: false };
        let impose = |health: &mut Health| {
            let is_new = health.quarantine.is_none();
            health.quarantine.get_or_insert(quarantine);
            health.checked_at = Some(since);
            is_new
        };
        if !self.store.kv_update(machine, impose).await? {
            return Ok(());
        }
        warn!("{machine} is quarantined: {reason}");
        let settings = &self.lab.settings;
        let is_used_by =
            |tree: &&Tree| tree.machines.iter().any(|it| settings.pools.are_alike(it, machine));
        let tree = settings.trees.iter().find(is_used_by).map(|it| it.name.clone());
        let topic = &Topic::new(format!("lost {machine} {since}"), None, tree);
        let notice = &Notice::LostMachine { machine: machine.to_owned(), reason };
        self.notifier.notify(Notification::Notice { topic, notice, is_for_owner: true }).await
    }
}
