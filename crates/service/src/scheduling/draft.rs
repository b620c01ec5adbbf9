//! What a request is to run and where, checked before any kernel is touched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slowhound_agent::wire::CasePlan;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::{self, Case, Override};
use slowhound_model::request::{
    COMMAND_CASE, CaseFacts, CommandFacts, Gap, Limits, MachineFacts, Profiling, Request, Variant,
};
use slowhound_model::setup::Outfit;
use slowhound_model::suite::{Catalog, Program};
use slowhound_model::yaml::Source;
use slowhound_model::{arch, digest, text};
use slowhound_os::sync::is_first;
use slowhound_runner::machine::Machine;
use slowhound_store::Store;
use tracing::warn;

use crate::artifacts::Artifacts;
use crate::inventory::Inventory;
use crate::lab::Lab;

const MAX_REASONS_SHOWN: usize = 5;

static NO_JOB: String = String::new();

/// What is to be run, and where.
#[derive(Clone, Copy)]
pub struct DraftOptions<'a> {
    pub jobs: &'a [String],
    /// Beside the jobs, if there are any.
    pub program: Option<&'a Program>,
    /// Only the cases of these names; all if there are none.
    pub cases: &'a [String],
    pub overrides: &'a [Override],
    pub metric: Option<&'a str>,
    /// None: exactly where the plugin can count, and else only for a culprit.
    pub profiling: Option<Profiling>,
    /// Several must be alike.
    pub machines: &'a [String],
    /// Whether a machine's `smp` may take its place. A ticket stays with its machine.
    pub follows_smp: bool,
    pub limits: Limits,
    /// A case with a longer `runtime` gets this one, and keeps its name.
    pub max_runtime: Option<Duration>,
}

impl<'a> DraftOptions<'a> {
    /// All of the jobs as they are, with the lab's limits.
    pub fn plainly(lab: &Lab, jobs: &'a [String], machines: &'a [String]) -> Self {
        let limits = lab.settings.limits();
        Self {
            jobs,
            program: None,
            cases: &[],
            overrides: &[],
            metric: None,
            profiling: None,
            machines,
            follows_smp: false,
            limits,
            max_runtime: None,
        }
    }
}

/// A request that lacks only its kernels. They are the slow part, so mistakes show first.
pub struct Draft {
    /// None for a `--run` command.
    pub(super) machines: Vec<Arc<Machine>>,
    pub(super) command: Option<CommandFacts>,
    pub(super) facts: MachineFacts,
    pub(super) alike: Vec<MachineFacts>,
    pub(super) cases: Vec<Case>,
    pub(super) case_facts: BTreeMap<String, CaseFacts>,
    pub(super) left_out: Vec<Gap>,
    pub(super) variant: Option<Variant>,
    /// What the cases would load.
    pub(super) modules: Vec<String>,
    /// By case, all that the machine is asked to do.
    plans: BTreeMap<String, (Outfit, CasePlan)>,
    pub(super) metric: Option<String>,
    pub(super) profiling: Option<Profiling>,
    pub(super) limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Drafter<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) artifacts: Artifacts<'a>,
    pub(crate) inventory: Inventory<'a>,
}

impl Drafter<'_> {
    pub async fn draft(&self, options: DraftOptions<'_>) -> Result<Draft> {
        let catalog = self.lab.catalog()?;
        let mut cases = self.cases_of(options, &catalog)?;
        let wanted = selection(&cases, options)?;
        cases.retain(|(case, _)| wanted.contains(&case.name));
        self.draft_of(cases, options, &catalog).await?.if_any_runs()
    }

    /// For a case from outside, whose values are checked as those of a job are.
    pub async fn draft_case(&self, case: Case, options: DraftOptions<'_>) -> Result<Draft> {
        let catalog = self.lab.catalog()?;
        case.check_against(catalog.find(&case.suite)?)?;
        self.draft_of(vec![(case, &NO_JOB)], options, &catalog).await?.if_any_runs()
    }

    /// For the cases of an earlier request, whatever has become of their jobs.
    pub async fn draft_again(&self, earlier: &Request, options: DraftOptions<'_>) -> Result<Draft> {
        let catalog = self.lab.catalog()?;
        let cases = earlier.cases.iter().map(|case| (case.clone(), &NO_JOB)).collect();
        let mut draft = self.draft_of(cases, options, &catalog).await?;
        for (name, facts) in &mut draft.case_facts {
            let then = earlier.case_facts.get(name).cloned().unwrap_or_default();
            (facts.job, facts.overrides) = (then.job, then.overrides);
        }
        draft.if_any_runs()
    }

    /// The two must differ only in one key, or in their machine. Cases go by the base's names.
    pub async fn draft_varied(
        &self,
        base: DraftOptions<'_>,
        other: DraftOptions<'_>,
        key: &str,
        values: [&str; 2],
    ) -> Result<Draft> {
        let catalog = self.lab.catalog()?;
        let (own, others) = (self.cases_of(base, &catalog)?, self.cases_of(other, &catalog)?);
        if own.len() != others.len() {
            return Err(Error::input(
                "the job has other cases with each value, so they cannot be matched",
            )
            .hint("if the key is a list in the job, give at least two values"));
        }
        let wanted = selection(&own, base)?;
        let pairs = own.into_iter().zip(others).filter(|(own, _)| wanted.contains(&own.0.name));
        let (own, others): (Vec<_>, Vec<_>) = pairs
            .map(|(own, (other, job))| {
                ((own.0.clone(), own.1), (Case { name: own.0.name, ..other }, job))
            })
            .unzip();
        let mut draft = self.draft_of(own, base, &catalog).await?;
        let mut other = self.draft_of(others, other, &catalog).await?;
        for (name, plan) in &other.plans {
            if other.facts == draft.facts && draft.plans.get(name) == Some(plan) {
                other.case_facts.remove(name);
                let reason = "not run: it is the same with both values".to_owned();
                other.left_out.push(Gap { case: name.clone(), reason });
            }
        }
        other.left_out.retain(|gap| draft.case_facts.contains_key(&gap.case));
        other.keep_cases_of(&draft);
        draft.keep_cases_of(&other);
        draft.left_out.extend(other.left_out);
        draft.modules.extend(other.modules);
        draft.machines.extend(other.machines);
        let Draft { cases, case_facts, facts: machine, .. } = other;
        let (key, values) = (key.to_owned(), values.map(str::to_owned));
        draft.variant = Some(Variant { key, values, cases, case_facts, machine });
        draft.if_any_runs()
    }

    /// Each with its job.
    fn cases_of<'a>(
        &self,
        options: DraftOptions<'a>,
        catalog: &Catalog,
    ) -> Result<Vec<(Case, &'a String)>> {
        let (mut cases, mut by_name) =
            (Vec::<(Case, &String)>::new(), BTreeMap::<String, usize>::new());
        for job in options.jobs {
            let expanded = self.lab.job(job, catalog, options.overrides)?;
            let notes = expanded.notes.iter().map(|note| format!("{job}: {note}"));
            notes.filter(|note| is_first(note)).for_each(|note| warn!("{note}"));
            for mut case in expanded.cases.iter().cloned() {
                match by_name.get(&case.name) {
                    Some(&place) if cases[place].0 == case => continue,
                    Some(_) => case.name += &format!("~{}", cases.len()),
                    None => {}
                }
                by_name.insert(case.name.clone(), cases.len());
                cases.push((case, job));
            }
        }
        if let Some(program) = options.program {
            let source = Source { name: "--program".to_owned(), text: program.job() };
            for mut case in job::expand(source, &|_, _| Ok(None), catalog, options.overrides)?.cases
            {
                program.put_into(&mut case);
                cases.push((case, &NO_JOB));
            }
        }
        Ok(cases)
    }

    async fn draft_of(
        &self,
        cases: Vec<(Case, &String)>,
        options: DraftOptions<'_>,
        catalog: &Catalog,
    ) -> Result<Draft> {
        let (mut machines, mut alike) = (Vec::new(), Vec::new());
        self.artifacts.receive_programs().await?;
        for name in self.lab.settings.pools.spelt_out(options.machines) {
            let machine = match options.follows_smp {
                true => self.lab.machine_for(name, cases.iter().map(|it| &it.0))?,
                false => self.lab.machine(name)?,
            };
            let facts = self.inventory.machine_facts(&machine).await?;
            if let Some(first) = alike.first() {
                require_alike(first, &facts, first.description == facts.description, "differ")?;
            }
            if alike.iter().all(|known| known.name != facts.name) {
                machines.push(machine);
                alike.push(facts);
            }
        }
        if machines.is_empty() {
            return Err(Error::input("there is no machine to run on"));
        }
        let mut draft = Draft::empty(alike.remove(0), options.metric, options.limits);
        for (case, job) in cases {
            let suite = catalog.find(&case.suite)?;
            let shortened = |max| case.shortened(suite, &machines[0].hardware, max);
            let case = options.max_runtime.and_then(shortened).unwrap_or(case);
            let mut procedures = machines.iter().map(|it| case.procedure(suite, &it.hardware));
            let procedure =
                procedures.clone().find(|it| !it.obstacles.is_empty()).or(procedures.next());
            let Some(procedure) = procedure else { continue };
            if !procedure.obstacles.is_empty() {
                let reason = format!("not run: {}", procedure.obstacles.join("; "));
                draft.left_out.push(Gap { case: case.name, reason });
                continue;
            }
            let overrides = options.overrides.iter().map(|change| change.text.clone()).collect();
            let facts = self.case_facts(&case, suite, &procedure, &machines[0])?;
            let facts = CaseFacts { job: job.clone(), overrides, ..facts };
            let plan = (procedure.preparation.outfit.clone(), procedure.plan());
            draft.case_facts.insert(case.name.clone(), facts);
            draft.plans.insert(case.name.clone(), plan);
            draft.modules.extend(procedure.preparation.modules);
            draft.cases.push(case);
        }
        self.artifacts.share_programs(&[]).await?;
        Ok(Draft { machines, alike, profiling: options.profiling, ..draft })
    }
}

pub(super) fn require_alike(
    first: &MachineFacts,
    other: &MachineFacts,
    holds: bool,
    how: &str,
) -> Result<()> {
    let error = Error::input(format!(
        "the machines {} ({}) and {} ({}) {how}",
        first.name, first.description, other.name, other.description
    ));
    if holds { Ok(()) } else { Err(error.hint("only like machines can share a request")) }
}

impl Draft {
    fn empty(facts: MachineFacts, metric: Option<&str>, limits: Limits) -> Self {
        Self {
            machines: Vec::new(),
            command: None,
            facts,
            alike: Vec::new(),
            cases: Vec::new(),
            case_facts: BTreeMap::new(),
            left_out: Vec::new(),
            variant: None,
            modules: Vec::new(),
            plans: BTreeMap::new(),
            metric: metric.map(str::to_owned),
            profiling: None,
            limits,
        }
    }

    /// Only those that run in both.
    fn keep_cases_of(&mut self, other: &Self) {
        self.case_facts.retain(|name, _| other.case_facts.contains_key(name));
        self.cases.retain(|case| self.case_facts.contains_key(&case.name));
    }

    fn if_any_runs(self) -> Result<Self> {
        if !self.cases.is_empty() {
            return Ok(self);
        }
        let shown = self.left_out.iter().take(MAX_REASONS_SHOWN);
        let reasons: String =
            shown.map(|gap| format!("\n  {}: {}", gap.case, gap.reason)).collect();
        let error = Error::input(format!("no case can run on {}:{reasons}", self.facts.name));
        Err(error.hint(
            "`slowhound jobs expand` shows them all, and --set KEY=VALUE changes a job's key",
        ))
    }

    /// Runs of one command, with all that shapes them, are a series.
    pub fn of_command(command: CommandFacts, metric: Option<&str>, limits: Limits) -> Self {
        let place = std::env::current_dir().ok().filter(|_| !command.checkout);
        let place = place.as_ref().map(|place| place.to_string_lossy());
        let identity = (&command.run, &command.build, command.better, place);
        let machine = MachineFacts {
            name: "host".to_owned(),
            digest: digest::of_value(&identity),
            description: "where the --run command was given".to_owned(),
            arch: arch::NATIVE,
            accelerator: None,
            counted: false,
            has_plugin: false,
            nr_cpu: 1,
        };
        let (name, suite) = (COMMAND_CASE.to_owned(), COMMAND_CASE.to_owned());
        let about = "The result is the number that a command prints.".to_owned();
        let facts = CaseFacts { about, headlines: vec!["*".to_owned()], ..CaseFacts::default() };
        Self {
            command: Some(command),
            case_facts: [(name.clone(), facts)].into(),
            cases: vec![Case { name, suite, ..Case::default() }],
            ..Self::empty(machine, metric, limits)
        }
    }

    pub fn is_of_command(&self) -> bool {
        self.command.is_some()
    }

    pub(super) fn is_local(&self) -> bool {
        self.machines.iter().any(|machine| machine.is_local())
    }

    pub async fn require_plugin(&self) -> Result<()> {
        let name = &self.facts.name;
        match (self.facts.has_plugin, self.facts.counted) {
            (true, _) => Ok(()),
            (_, true) => {
                let why = self.machines[0].plugin_obstacle().await;
                let why = why.as_deref().unwrap_or("its host says so");
                Err(Error::lab(format!("the QEMU of {name} has no plugins: {why}")))
            }
            _ => {
                Err(Error::input(format!("the machine {name} is not counted"))
                    .hint("qemu-counted is"))
            }
        }
    }

    pub fn require_booting(&self) -> Result<()> {
        let Some(local) = self.machines.iter().find(|it| it.is_local()) else { return Ok(()) };
        let name = &local.name;
        let error = Error::input(format!(
            "the machine {name} runs on the running kernel, and cannot boot another"
        ));
        Err(error.hint(format_args!(
            "use a QEMU machine, or `slowhound run --machine {name}` with no kernel"
        )))
    }
}

/// The names of the cases that were asked for.
fn selection(cases: &[(Case, &String)], options: DraftOptions) -> Result<Vec<String>> {
    let mut cases: Vec<&Case> = cases.iter().map(|(case, _)| case).collect();
    if let Some(unknown) =
        options.cases.iter().find(|name| cases.iter().all(|case| case.name != **name))
    {
        let advice = text::suggest(unknown, cases.iter().map(|case| &case.name));
        return Err(Error::input(format!("the job has no case `{unknown}`; {advice}")));
    }
    cases.retain(|case| options.cases.is_empty() || options.cases.contains(&case.name));
    // A metric's name starts with its suite's, which spares the other suites' cases.
    let is_of = |case: &&Case| {
        options.metric.is_some_and(|name| name.starts_with(&format!("{}.", case.suite)))
    };
    if cases.iter().any(is_of) {
        cases.retain(is_of);
    }
    if cases.is_empty() {
        return Err(Error::input("there is no job to run"));
    }
    Ok(cases.iter().map(|case| case.name.clone()).collect())
}
