//! Puts a request together, and refuses early what could not be answered.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Site, command};
use crate::build::Recipe;
use crate::error::{Context, Error, Result};
use crate::job::Case;
use crate::machine::{Kind, Machine};
use crate::plan::{
    BuildFacts, CommandFacts, Kernel, Limits, MachineFacts, Origin, Question, Request,
};
use crate::suite::Params;
use crate::wire::AGENT_NAME;
use crate::{arch, digest, text};

/// What is to be run, and where.
pub struct Asking<'a> {
    pub jobs: &'a [String],
    /// Only the cases of these names; all if there are none.
    pub cases: &'a [String],
    pub metric: Option<&'a str>,
    /// Several must be alike.
    pub machines: &'a [String],
    pub limits: Limits,
}

/// A request that lacks only its kernels. They are the slow part, so mistakes show first.
pub struct Draft {
    /// None for a `--run` command.
    machines: Vec<Machine>,
    command: Option<CommandFacts>,
    facts: MachineFacts,
    alike: Vec<MachineFacts>,
    cases: Vec<Case>,
    jobs: BTreeMap<String, String>,
    programs: BTreeMap<String, String>,
    metric: Option<String>,
    limits: Limits,
}

impl Site {
    pub async fn draft(&self, asking: Asking<'_>) -> Result<Draft> {
        let (mut machines, mut alike) = (Vec::new(), Vec::new());
        for name in asking.machines {
            let machine = self.lab.machine(name)?;
            let facts = machine.facts().await?;
            if let Some(first) = alike.first() {
                require_alike(first, &facts, first.description == facts.description, "differ")?;
            }
            if alike.iter().all(|known| known.name != facts.name) {
                machines.push(machine);
                alike.push(facts);
            }
        }
        let machine =
            machines.first().ok_or_else(|| Error::input("there is no machine to run on"))?;
        let (mut cases, mut jobs) = (Vec::<Case>::new(), BTreeMap::new());
        for job in asking.jobs {
            for mut case in self.lab.job(job)? {
                if cases.iter().any(|known| known.name == case.name && *known != case) {
                    case.name += &format!("~{}", cases.len());
                }
                if !jobs.contains_key(&case.name) {
                    jobs.insert(case.name.clone(), job.clone());
                    cases.push(case);
                }
            }
        }
        select(&mut cases, &asking)?;
        jobs.retain(|name, _| cases.iter().any(|case| case.name == *name));
        Ok(Draft {
            programs: self.programs_for(machine, &cases)?,
            facts: alike.remove(0),
            alike,
            machines,
            command: None,
            cases,
            jobs,
            metric: asking.metric.map(str::to_owned),
            limits: asking.limits,
        })
    }

    fn programs_for(&self, machine: &Machine, cases: &[Case]) -> Result<BTreeMap<String, String>> {
        let mut versions = BTreeMap::new();
        for case in cases {
            for name in case.invocations(machine.nr_cpu)?.into_iter().map(|call| call.program) {
                // A `command` machine has its own programs.
                let is_theirs = matches!(machine.kind, Kind::Command(_)) && name != AGENT_NAME;
                if is_theirs || versions.contains_key(&name) {
                    continue;
                }
                let program = self.lab.program(&case.suite, &name)?;
                if program.is_script && matches!(machine.kind, Kind::Qemu(_)) {
                    let problem = format!(
                        "{} is a script, and a guest has no shell",
                        program.source.display()
                    );
                    let remedy = "name the program itself under `programs:`, \
                                  then run `slowhound programs refresh`";
                    return Err(Error::lab(problem).hint(remedy));
                }
                versions.insert(name, program.version());
            }
        }
        Ok(versions)
    }

    /// Copies the file, so that a request keeps meaning the same kernel.
    pub fn keep_image(&self, path: &Path, draft: &Draft) -> Result<Kernel> {
        let bytes = fs::read(path).or_input_at("read", path)?;
        let is_qemu = |machine: &Machine| matches!(machine.kind, Kind::Qemu(_));
        if draft.machines.iter().any(is_qemu) && !arch::is_kernel_image(&bytes) {
            let error = Error::input(format!("{} is not a Linux kernel image", path.display()));
            return Err(
                error.hint(format_args!("give a {}, often named vmlinuz-*", arch::IMAGE_TARGET))
            );
        }
        let digest = digest::of_bytes(&bytes);
        let kept = self.lab.image_path(&digest);
        if !kept.exists() {
            let directory = kept.parent().unwrap_or(&kept);
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
            let fresh = kept.with_added_extension(std::process::id().to_string());
            // A copy keeps the mode, for machines whose scripts execute the image.
            fs::copy(path, &fresh).or_lab_at("write", &fresh)?;
            fs::rename(&fresh, &kept).or_lab_at("write", &kept)?;
        }
        Ok(Kernel::Image(digest))
    }

    pub async fn complete(
        &self,
        draft: &Draft,
        question: Question,
        origin: Option<Origin>,
    ) -> Result<Request> {
        let kernels = match &question {
            Question::Measure { kernel, .. } => vec![kernel],
            Question::Compare { ends } | Question::Bisect { ends, .. } => {
                vec![&ends.base, &ends.head]
            }
        };
        if kernels != [&Kernel::Running] {
            draft.require_booting()?;
        } else if !draft.is_local() {
            let error =
                Error::input(format!("the machine {} needs a kernel to boot", draft.facts.name));
            return Err(error.hint("give a revision or an image, or use --machine local"));
        }
        let build = match &draft.command {
            Some(command) => command.build.as_ref().map(|line| BuildFacts {
                digest: digest::of_value(line),
                config: "the --build command".to_owned(),
                compiler: None,
                layouts: false,
            }),
            None if kernels.iter().all(|kernel| kernel.commit().is_none()) => None,
            None => self.build_for(draft, origin.as_ref()).await?,
        };
        let mut request = Request {
            question,
            cases: draft.cases.clone(),
            jobs: draft.jobs.clone(),
            metric: draft.metric.clone(),
            machine: draft.facts.clone(),
            alike: draft.alike.clone(),
            builders: if draft.command.is_some() { 1 } else { self.lab.settings.builders },
            build,
            command: draft.command.clone(),
            programs: draft.programs.clone(),
            limits: draft.limits,
            origin,
        };
        if request.alert().is_some() {
            let earlier = self.recent_values(&request).await?;
            if let Question::Bisect { alert: Some(alert), .. } = &mut request.question {
                alert.earlier = earlier;
            }
        }
        Ok(request)
    }

    async fn build_for(
        &self,
        draft: &Draft,
        origin: Option<&Origin>,
    ) -> Result<Option<BuildFacts>> {
        let (tree, mut build) = (origin.map(|origin| origin.tree.as_str()), None);
        for (machine, facts) in
            draft.machines.iter().zip([&draft.facts].into_iter().chain(&draft.alike))
        {
            let own = Recipe::of(self.lab.build_settings(tree, machine)?).await?.facts;
            let is_same = *build.get_or_insert_with(|| own.clone()) == own;
            require_alike(&draft.facts, facts, is_same, "have different build settings")?;
        }
        Ok(build)
    }
}

fn require_alike(first: &MachineFacts, other: &MachineFacts, holds: bool, how: &str) -> Result<()> {
    let error = Error::input(format!(
        "the machines {} ({}) and {} ({}) {how}",
        first.name, first.description, other.name, other.description
    ));
    if holds { Ok(()) } else { Err(error.hint("only like machines can share a request")) }
}

impl Draft {
    /// Runs of one command, with all that shapes them, are a series.
    pub fn of_command(command: CommandFacts, metric: Option<&str>, limits: Limits) -> Self {
        let place = std::env::current_dir().ok().filter(|_| !command.checkout);
        let place = place.as_ref().map(|place| place.to_string_lossy());
        let identity = (&command.run, &command.build, command.better, place);
        let (name, suite) = (command::CASE.to_owned(), command::CASE.to_owned());
        Self {
            machines: Vec::new(),
            facts: MachineFacts {
                name: "host".to_owned(),
                digest: digest::of_value(&identity),
                description: "where the --run command was given".to_owned(),
                accelerator: None,
                counted: false,
                nr_cpu: 1,
            },
            alike: Vec::new(),
            command: Some(command),
            cases: vec![Case { name, suite, params: Params::default() }],
            jobs: BTreeMap::new(),
            programs: BTreeMap::new(),
            metric: metric.map(str::to_owned),
            limits,
        }
    }

    pub fn is_of_command(&self) -> bool {
        self.command.is_some()
    }

    fn is_local(&self) -> bool {
        self.machines.iter().any(|machine| matches!(machine.kind, Kind::Local))
    }

    pub fn require_booting(&self) -> Result<()> {
        if !self.is_local() {
            return Ok(());
        }
        let name = &self.facts.name;
        let error = Error::input(format!(
            "the machine {name} runs on the running kernel, and cannot boot another"
        ));
        Err(error.hint(format_args!(
            "use a QEMU machine, or `slowhound run --machine {name}` with no kernel"
        )))
    }
}

fn select(cases: &mut Vec<Case>, asking: &Asking) -> Result<()> {
    if let Some(unknown) =
        asking.cases.iter().find(|name| cases.iter().all(|case| case.name != **name))
    {
        let advice = text::suggest(unknown, cases.iter().map(|case| &case.name));
        return Err(Error::input(format!("the job has no case `{unknown}`; {advice}")));
    }
    cases.retain(|case| asking.cases.is_empty() || asking.cases.contains(&case.name));
    // A metric's name starts with its suite's, which spares the other suites' cases.
    let is_of = |case: &Case| {
        asking.metric.is_some_and(|name| name.starts_with(&format!("{}.", case.suite)))
    };
    if cases.iter().any(is_of) {
        cases.retain(is_of);
    }
    if cases.is_empty() {
        return Err(Error::input("there is no job to run"));
    }
    Ok(())
}
