//! Finds what a suite needs, for the lab to copy.

use std::path::{Path, PathBuf};

use slowhound_agent::wire::{AGENT_NAME, Repeat};
use slowhound_model::arch::{self, Arch};
use slowhound_model::error::{Error, Result};
use slowhound_model::job::{Case, Procedure};
use slowhound_model::setup::{Access, TOOLS};
use slowhound_model::suite::{Kit, Program};
use slowhound_model::{digest, text};
use slowhound_runner::machine::{KitCopy, Machine, Originals, Programs, System};
use slowhound_stats::Digest;

use super::Lab;
use super::values::SETTINGS_FILE;

impl Lab {
    pub fn system(&self, arch: &'static Arch) -> System {
        System::of(arch, &self.root)
    }

    pub fn programs(&self, arch: &'static Arch) -> Programs {
        Programs::new(&self.state(), self.system(arch))
    }

    pub fn all_programs(&self) -> Vec<KitCopy> {
        self.programs(arch::NATIVE).all()
    }

    /// The lab's copy, taken now if this is its first use, or if the suite now lists other files.
    pub fn program(&self, kit: &Kit, arch: &'static Arch) -> Result<KitCopy> {
        match self.programs(arch).current(kit) {
            None if kit.name == AGENT_NAME => self.programs(arch).agent(),
            Some(copy) => Ok(copy),
            None => self.programs(arch).take(kit, &self.originals_of(kit, arch)?),
        }
    }

    /// For the owner, if the host's has changed since the lab took its copy.
    pub fn warning_about(&self, copy: &KitCopy) -> Option<String> {
        self.originals_of(&copy.kit, copy.arch).ok().filter(|it| copy.differs_from(it)).map(|_| format!(
"{} has changed on this host, and the lab still runs its earlier copy; `slowhound programs refresh` takes the new one, and starts a new series", copy.name()))
    }

    pub fn originals_of(&self, kit: &Kit, arch: &'static Arch) -> Result<Originals> {
        if Program::is_kit(kit) {
            let error = Error::input(format!("the lab has no copy of the program for {arch}"));
            return Err(error.hint("give --program again"));
        }
        let system = self.system(arch);
        let own = system.root.join(&kit.suite);
        let place = match arch.is_native() {
            true => self.settings.programs.get(&kit.suite).map(PathBuf::as_path),
            false => Some(&*own).filter(|it| it.is_dir()),
        };
        let matching = |pattern: &str| matching(&system, pattern);
        let missing = |name: &str, place: Option<&Path>| {
            if !arch.is_native() {
                let error = Error::lab(format!(
                    "{name} is not in {}",
                    place.unwrap_or(&system.root).display()
                ));
                return error.hint(format_args!(
                    "`slowhound programs fetch --arch {arch} --lab {}` unpacks Debian's packages there, and your own build goes in {}",
                    text::shell_line([self.root.to_string_lossy()]),
                    own.display()
                ));
            }
            let error = match place {
                Some(place) => Error::lab(format!("{name} is not in {}", place.display())),
                None if name.starts_with('/') => Error::lab(format!("there is no {name}")),
                None => Error::lab(format!("{name} is not on PATH")),
            };
            error.hint(format_args!(
                "install it (see `slowhound doctor`), or give its directory as `{}` under \
                 `programs:` in {SETTINGS_FILE}",
                kit.suite
            ))
        };
        let home = kit.home.as_ref().map(|marker| {
            let on_path = || {
                Some(
                    system.programs_named(marker).next()?.canonicalize().ok()?.parent()?.to_owned(),
                )
            };
            let directory = place.map(Path::to_owned).or_else(on_path);
            directory.filter(|it| it.join(marker).exists()).ok_or_else(|| missing(marker, place))
        });
        let mut programs = Vec::new();
        for (name, number) in kit.programs.iter().zip(0..) {
            // What the settings name must hold the benchmark itself, if not the tools that it calls.
            let is_own = number == 0 && kit.home.is_none() && kit.suite != TOOLS;
            let found = match place {
                Some(file) if is_own && file.is_file() => Some(file.to_owned()),
                Some(directory) if directory.join(name).is_file() => Some(directory.join(name)),
                Some(_) if is_own => None,
                _ => find(&system, name, &kit.search),
            };
            programs.push(found.ok_or_else(|| missing(name, place.filter(|_| is_own)))?);
        }
        let is_absent = |it: &&String| !it.contains('*') && matching(it).is_empty();
        let all = |patterns: &[String]| match patterns.iter().find(is_absent) {
            Some(absent) => Err(missing(absent, None)),
            None => Ok(patterns.iter().flat_map(|it| matching(it)).collect()),
        };
        let (files, libraries) = (all(&kit.files)?, all(&kit.libraries)?);
        Ok(Originals { home: home.transpose()?, system, programs, files, libraries })
    }
}

/// The suite's own directories come first, since PATH may hold only a wrapper. Of several
/// versions, the last by name.
fn find(system: &System, name: &str, search: &[String]) -> Option<PathBuf> {
    let within = |directory: &str| matching(system, &format!("{directory}/{name}")).pop();
    let own = search.iter().find_map(|directory| within(directory));
    own.or_else(|| system.programs_named(name).next())
}

fn matching(system: &System, pattern: &str) -> Vec<PathBuf> {
    let home = std::env::home_dir().map(|it| glob::Pattern::escape(&it.to_string_lossy()));
    let pattern = pattern
        .strip_prefix("~/")
        .zip(home)
        .map_or(pattern.to_owned(), |(rest, home)| format!("{home}/{rest}"));
    let root = glob::Pattern::escape(system.root.to_string_lossy().trim_end_matches('/'));
    glob::glob(&(root + &pattern)).into_iter().flatten().flatten().collect()
}

impl Lab {
    /// A `command` machine has its own programs.
    pub fn kits_for<'a>(
        &self,
        procedure: &'a Procedure,
        machine: &Machine,
    ) -> impl Iterator<Item = &'a Kit> + use<'a> {
        let has_own = machine.hardware.access == Access::Scripts;
        procedure.kits().filter(move |kit| !has_own || kit.name == AGENT_NAME)
    }

    pub fn programs_for(&self, procedure: &Procedure, machine: &Machine) -> Result<Vec<KitCopy>> {
        if machine.boots_the_agent() {
            self.programs(machine.arch).agent()?;
        }
        let copy = |kit| {
            let program = self.program(kit, machine.arch)?;
            if let Some(script) = &program.unrunnable_script
                && machine.boots_the_agent()
            {
                let problem =
                    format!("{} is a script, and a guest lacks its interpreter", script.display());
                return Err(Error::lab(problem).hint("name the program itself under `programs:`, then run `slowhound programs refresh`"));
            }
            Ok(program)
        };
        self.kits_for(procedure, machine).map(copy).collect()
    }
}

/// Of what runs, and not of how the job spelt it. It is stored, so it is made of plain values.
pub fn case_digest(case: &Case, procedure: &Procedure, programs: &[KitCopy]) -> Digest {
    let steps = procedure.script.invocations.iter().map(|invocation| {
        let step = &invocation.step;
        let repeat = match step.repeat {
            Repeat::Times(count) => (count, 0),
            Repeat::For(time) => (0, time.as_millis()),
        };
        (&step.launch.argv, step.copies.max(1), repeat, &step.input, &step.files, &step.environment)
    });
    let steps: Vec<_> = steps.collect();
    let versions: Vec<String> = programs.iter().map(KitCopy::version).collect();
    digest::of_value(&(&case.suite, &case.setup, steps, &procedure.script.sysctls, versions))
}
