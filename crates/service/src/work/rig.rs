//! A machine with cases made definite for it, from the lab's files as they are now.

use std::sync::Arc;

use slowhound_agent::wire::{AGENT_NAME, Repeat};
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::{Case, Procedure};
use slowhound_model::request::{CaseFacts, Kernel, Request, States};
use slowhound_model::suite::{Catalog, MICRO, Suite};
use slowhound_os::clock;
use slowhound_runner::machine::{Kind, KitCopy, Machine};
use tracing::warn;

use super::Site;

pub struct Rig {
    pub machine: Arc<Machine>,
    pub is_counted: bool,
    pub cases: Vec<Rigged>,
}

pub struct Rigged {
    pub case: Case,
    pub procedure: Procedure,
    pub programs: Vec<KitCopy>,
    pub series: String,
    /// Whether it needs a start of the kernel to itself.
    pub is_exclusive: bool,
}

impl Rig {
    pub fn at(&self, places: &[usize]) -> Vec<&Rigged> {
        places.iter().map(|&place| &self.cases[place]).collect()
    }
}

impl Site {
    /// One for each kernel. The inner error names what is no longer as the request found it.
    pub(super) async fn rigs(
        &self,
        request: &Request,
        catalog: &Catalog,
        kernels: &[Kernel],
        machine: usize,
        names: &[String],
    ) -> Result<std::result::Result<Vec<Rig>, String>> {
        let (mut rigs, mut checked) = (Vec::new(), String::new());
        let is_untrusted = self.sandboxing_of(request).await?.is_some();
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
                let programs = self.programs_for(&procedure, &machine)?;
                let asked = request.case_facts.get(&case.name).map(|facts| &facts.digest);
                if !procedure.obstacles.is_empty()
                    || asked != Some(&digest_of(case, &procedure, &programs))
                {
                    return Ok(Err(format!(
                        "the suite {} or the lab's copy of its programs",
                        case.suite
                    )));
                }
                procedure.script.leave_out_options(|option| {
                    programs.iter().all(|it| it.lacks(option)) && !programs.is_empty()
                });
                // Only a new start takes away all that a counted clock would feel of earlier cases.
                let is_exclusive = procedure.preparation.outfit.is_exclusive
                    || (facts.counted && request.states_of(&case.name) == States::ByPair);
                cases.push(Rigged {
                    is_exclusive,
                    case: case.clone(),
                    procedure,
                    programs,
                    series: request.series_of(case, facts),
                });
            }
            rigs.push(Rig { machine, is_counted: facts.counted, cases });
        }
        Ok(Ok(rigs))
    }

    pub(super) fn case_facts(
        &self,
        case: &Case,
        suite: &Suite,
        procedure: &Procedure,
        machine: &Machine,
    ) -> Result<CaseFacts> {
        let programs = self.programs_for(procedure, machine)?;
        // Once an hour, since it reads them all.
        let is_due = |it: &&KitCopy| {
            it.kit.name != AGENT_NAME
                && self.is_news(&format!("{} {}", it.digest, clock::now() / clock::HOUR))
        };
        programs
            .iter()
            .filter(is_due)
            .filter_map(|it| self.lab.warning_about(it))
            .for_each(|it| warn!("{it}"));
        Ok(CaseFacts {
            about: suite.about.clone(),
            headlines: suite.headlines.clone(),
            commands: procedure.script.command_lines(),
            seconds: procedure.estimate().as_secs_f64(),
            digest: digest_of(case, procedure, &programs),
            states: match machine.hardware.access.has_agent() {
                _ if case.suite == MICRO => States::WithinBoot,
                true => States::ByPair,
                false => States::Fixed,
            },
            ..CaseFacts::default()
        })
    }

    fn programs_for(&self, procedure: &Procedure, machine: &Machine) -> Result<Vec<KitCopy>> {
        // A `command` machine has its own programs.
        let is_ours = |name: &str| !matches!(machine.kind, Kind::Command(_)) || name == AGENT_NAME;
        let copy = |kit| {
            let program = self.lab.program(kit)?;
            match (&program.unrunnable_script, &machine.kind) {
                (Some(script), Kind::Qemu(_) | Kind::Ssh(_)) => {
                    let error = Error::lab(format!(
                        "{} is a script, and a guest lacks its interpreter",
                        script.display()
                    ));
                    Err(error.hint("name the program itself under `programs:`, then run `slowhound programs refresh`"))
                }
                _ => Ok(program),
            }
        };
        procedure.kits().filter(|kit| is_ours(&kit.name)).map(copy).collect()
    }
}

/// Of what runs, and not of how the job spelt it. It is stored, so it is made of plain values.
fn digest_of(case: &Case, procedure: &Procedure, programs: &[KitCopy]) -> String {
    let steps =
        procedure.script.invocations.iter().map(|invocation| &invocation.step).map(|step| {
            let repeat = match step.repeat {
                Repeat::Times(count) => (count, 0),
                Repeat::For(time) => (0, time.as_millis()),
            };
            (
                &step.launch.argv,
                step.copies.max(1),
                repeat,
                &step.input,
                &step.files,
                &step.environment,
            )
        });
    let versions: Vec<String> = programs.iter().map(KitCopy::version).collect();
    digest::of_value(&(
        &case.suite,
        &case.setup,
        steps.collect::<Vec<_>>(),
        &procedure.script.sysctls,
        versions,
    ))
}
