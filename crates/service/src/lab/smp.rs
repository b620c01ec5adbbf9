//! `smp:`, the machine that stands in for one with too few CPUs.

use std::sync::Arc;

use slowhound_model::error::{Error, Result};
use slowhound_model::job::Case;
use slowhound_model::setup::cpus_needed;
use slowhound_os::sync::is_first;
use slowhound_runner::machine::Machine;
use tracing::{info, warn};

use super::Lab;

impl Lab {
    /// It must be the same sort of machine, so that nobody gets an answer to another question.
    pub fn smp_of(&self, machine: &Machine) -> Result<Option<Arc<Machine>>> {
        let Some(name) = &machine.smp else { return Ok(None) };
        let mistake =
            |why: &str| Error::input(format!("the `smp` of the machine {}: {why}", machine.name));
        let smp = self.machine(name).map_err(|it| mistake(&it.to_string()))?;
        let lack = if smp.arch != machine.arch {
            "is of another architecture"
        } else if (smp.kind, smp.is_counted()) != (machine.kind, machine.is_counted()) {
            "has another `kind` or `clock`"
        } else if smp.hardware.nr_cpu <= machine.hardware.nr_cpu {
            "has no more CPUs"
        } else {
            return Ok(Some(smp));
        };
        Err(mistake(&format!("{name} {lack}")))
    }

    /// The machine of this name, or its `smp` if each of the cases needs more CPUs and some fit there.
    pub fn machine_for<'a>(
        &self,
        name: &str,
        cases: impl IntoIterator<Item = &'a Case>,
    ) -> Result<Arc<Machine>> {
        let machine = self.machine(name)?;
        let needs = Vec::from_iter(cases.into_iter().map(|it| cpus_needed(&it.needs)));
        let unfit = needs.iter().filter(|&&it| it > machine.hardware.nr_cpu).count();
        let Some(other) = machine.smp.as_ref().filter(|_| unfit > 0) else { return Ok(machine) };
        if unfit < needs.len() {
            warn!("{name} has too few CPUs for {unfit} of the cases; {other} has more");
            return Ok(machine);
        }
        let helps = |smp: &Arc<Machine>| needs.iter().any(|&it| it <= smp.hardware.nr_cpu);
        let Some(smp) = self.smp_of(&machine)?.filter(helps) else { return Ok(machine) };
        let news = format!("{name} has too few CPUs for this, so {} takes its place", smp.name);
        if is_first(&news) {
            info!("{news}");
        }
        Ok(smp)
    }

    /// For all cases of the jobs. Whoever runs those tells of their mistakes.
    pub fn machine_for_jobs(&self, name: &str, jobs: &[String]) -> Result<Arc<Machine>> {
        let catalog = self.catalog()?;
        let jobs = Vec::from_iter(jobs.iter().flat_map(|job| self.job(job, &catalog, &[])));
        self.machine_for(name, jobs.iter().flat_map(|job| &job.cases))
    }
}
