//! Puts a request together, and refuses early what could not be answered.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Site;
use crate::build::Recipe;
use crate::error::{Context, Error, Result};
use crate::job::Case;
use crate::machine::{Kind, Machine};
use crate::plan::{Kernel, Limits, MachineFacts, Origin, Question, Request};
use crate::wire::AGENT_NAME;
use crate::{arch, digest, text};

/// What is to be run, and where.
pub struct Asking<'a> {
    pub jobs: &'a [String],
    /// Only the cases of these names; all if there are none.
    pub cases: &'a [String],
    pub metric: Option<&'a str>,
    pub machine: &'a str,
    pub limits: Limits,
}

/// A request that lacks only its kernels. They are the slow part, so mistakes show first.
pub struct Draft {
    machine: Machine,
    facts: MachineFacts,
    cases: Vec<Case>,
    jobs: BTreeMap<String, String>,
    programs: BTreeMap<String, String>,
    metric: Option<String>,
    limits: Limits,
}

impl Site {
    pub async fn draft(&self, asking: Asking<'_>) -> Result<Draft> {
        let machine = self.lab.machine(asking.machine)?;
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
            programs: self.programs_for(&machine, &cases)?,
            facts: machine.facts().await?,
            machine,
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
        if matches!(draft.machine.kind, Kind::Qemu(_)) && !arch::is_kernel_image(&bytes) {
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
        } else if !matches!(draft.machine.kind, Kind::Local) {
            let error =
                Error::input(format!("the machine {} needs a kernel to boot", draft.machine.name));
            return Err(error.hint("give a revision or an image, or use --machine local"));
        }
        let mut build = None;
        if kernels.iter().any(|kernel| kernel.commit().is_some()) {
            let tree = origin.as_ref().map(|origin| origin.tree.as_str());
            build = Some(Recipe::of(self.lab.build_settings(tree, &draft.machine)?).await?.facts);
        }
        Ok(Request {
            question,
            cases: draft.cases.clone(),
            jobs: draft.jobs.clone(),
            metric: draft.metric.clone(),
            machine: draft.facts.clone(),
            build,
            programs: draft.programs.clone(),
            limits: draft.limits,
            origin,
        })
    }
}

impl Draft {
    pub fn require_booting(&self) -> Result<()> {
        if !matches!(self.machine.kind, Kind::Local) {
            return Ok(());
        }
        let name = &self.machine.name;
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
