//! What a request fixes of a case, so that its samples stay comparable.

use slowhound_agent::wire::AGENT_NAME;
use slowhound_model::costs::COUNTED_METRICS;
use slowhound_model::error::Result;
use slowhound_model::job::{Case, Procedure};
use slowhound_model::request::{CaseFacts, States};
use slowhound_model::suite::{MICRO, Program, Suite};
use slowhound_os::clock;
use slowhound_os::sync::is_first;
use slowhound_runner::machine::{KitCopy, Machine};
use tracing::warn;

use super::draft::Drafter;
use crate::lab::case_digest;

impl Drafter<'_> {
    pub(crate) fn case_facts(
        &self,
        case: &Case,
        suite: &Suite,
        procedure: &Procedure,
        machine: &Machine,
    ) -> Result<CaseFacts> {
        let programs = self.lab.programs_for(procedure, machine)?;
        // Once an hour, since it reads them all.
        let is_due = |it: &&KitCopy| {
            it.kit.name != AGENT_NAME
                && is_first(&format!("{} {}", it.digest, clock::now() / clock::HOUR))
        };
        let warnings = programs.iter().filter(is_due).filter_map(|it| self.lab.warning_about(it));
        warnings.for_each(|it| warn!("{it}"));
        Ok(CaseFacts {
            about: suite.about.clone(),
            // All CPUs share one clock, so a throughput says nothing there.
            headlines: match machine.counts_sharing() {
                true => vec![COUNTED_METRICS.to_owned()],
                false => suite.headlines.clone(),
            },
            commands: procedure.script.command_lines(),
            seconds: procedure.estimate().as_secs_f64(),
            digest: case_digest(case, procedure, &programs),
            states: match machine.hardware.access.has_agent() {
                _ if case.suite == MICRO => States::WithinBoot,
                true => States::ByPair,
                false => States::Fixed,
            },
            program: Program::of(case),
            ..CaseFacts::default()
        })
    }
}
