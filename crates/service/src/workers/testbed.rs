//! A machine with cases made definite for it, from the lab's files as they are now.

use std::sync::Arc;

use slowhound_model::error::{Error, Result};
use slowhound_model::job::{Case, Procedure};
use slowhound_model::request::{Kernel, Request, States};
use slowhound_model::suite::Catalog;
use slowhound_runner::machine::{KitCopy, Machine};
use slowhound_stats::Digest;

use super::runner::TaskRunner;
use crate::lab::case_digest;

pub struct Testbed {
    pub machine: Arc<Machine>,
    pub is_counted: bool,
    pub counts_sharing: bool,
    pub cases: Vec<PreparedCase>,
}

pub struct PreparedCase {
    pub case: Case,
    pub procedure: Procedure,
    pub programs: Vec<KitCopy>,
    pub series: String,
    /// Only a new start of the kernel takes away all that a counted clock would feel of them.
    pub feels_earlier_cases: bool,
}

impl Testbed {
    pub fn at(&self, places: &[usize]) -> Vec<&PreparedCase> {
        places.iter().map(|&place| &self.cases[place]).collect()
    }
}

impl TaskRunner<'_> {
    /// One for each kernel. The inner error names what is no longer as the request found it.
    pub(crate) async fn testbeds(
        &self,
        request: &Request,
        catalog: &Catalog,
        kernels: &[Kernel],
        machine: usize,
        names: &[String],
    ) -> Result<std::result::Result<Vec<Testbed>, String>> {
        let (mut testbeds, mut checked) = (Vec::new(), Digest::default());
        let is_untrusted = self.artifacts.sandboxing_of(request).await?.is_some();
        for kernel in kernels {
            let request = request.as_seen_by(kernel);
            let facts = request.machines().nth(machine).unwrap_or(&request.machine);
            // A file that is being edited must not cost a request its progress.
            let machine =
                self.lab.machine(&facts.name).map_err(|error| Error::lab(error.message))?;
            if checked != facts.digest && machine.facts().await?.digest != facts.digest {
                return Ok(Err(format!("the machine {}", machine.name)));
            }
            if is_untrusted {
                machine.require_fit_for_untrusted()?;
            }
            checked.clone_from(&facts.digest);
            let mut cases = Vec::new();
            for case in request.cases.iter().filter(|case| names.contains(&case.name)) {
                let mut procedure = case.procedure(catalog.find(&case.suite)?, &machine.hardware);
                let programs = self.lab.programs_for(&procedure, &machine)?;
                let asked = request.case_facts.get(&case.name).map(|facts| &facts.digest);
                if !procedure.obstacles.is_empty()
                    || asked != Some(&case_digest(case, &procedure, &programs))
                {
                    let suite = &case.suite;
                    return Ok(Err(format!("the suite {suite} or the lab's copy of its programs")));
                }
                procedure.script.leave_out_options(|option| {
                    programs.iter().all(|it| it.lacks(option)) && !programs.is_empty()
                });
                let feels_earlier_cases =
                    facts.counted && request.states_of(&case.name) == States::ByPair;
                let (series, case) = (request.series_of(case, facts), case.clone());
                cases.push(PreparedCase { case, procedure, programs, series, feels_earlier_cases });
            }
            testbeds.push(Testbed {
                machine,
                is_counted: facts.counted,
                counts_sharing: facts.counts_sharing(),
                cases,
            });
        }
        Ok(Ok(testbeds))
    }
}
