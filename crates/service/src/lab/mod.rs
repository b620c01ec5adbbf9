//! A lab: the directory with the settings, jobs, machines and state.

mod backup;
mod database;
mod host;
mod images;
mod integrations;
mod jobs;
mod kits;
mod listen;
mod mail_settings;
mod memo;
mod objects;
mod pools;
mod presets;
mod reload;
pub mod replica;
mod schedule;
mod search_path;
mod settings;
mod smp;
mod submissions;
mod tree;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::job::Job;
use slowhound_model::suite::Catalog;
use slowhound_model::{text, yaml};
use slowhound_os::process;
use slowhound_runner::build::BuildSettings;
use slowhound_runner::machine::Machine;

pub use backup::Backup;
pub use integrations::{Forge, ForgeKind, Patchwork};
pub use kits::case_digest;
pub use listen::Listen;
pub use mail_settings::MailSettings;
pub use presets::Preset;
pub use reload::Reloader;
pub use search_path::{JOBS, MACHINES, SUITES, is_name};
pub use settings::{Settings, parse_disk_limit};
pub use submissions::List;
pub use tree::{Summaries, Tree};
pub use values::{DATABASE_FILE, DEFAULT_MACHINE, SETTINGS_FILE, parse_mailbox, parse_web_address};

use memo::Memo;
use search_path::read_source;

/// A file that it has read once stays as it was, so a lab that has been asked for its
/// [`Lab::problems`] outlasts a bad edit.
pub struct Lab {
    pub root: PathBuf,
    pub settings: Settings,
    machines: Memo<Machine>,
    jobs: Memo<Job>,
    catalog: Memo<Catalog>,
}

/// `variable`'s directory, or `fallback` under the home directory.
pub fn user_directory(variable: &str, fallback: &str) -> Result<PathBuf> {
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let directory = set.or_else(|| Some(env::home_dir()?.join(fallback)));
    let directory =
        directory.ok_or_else(|| Error::input("there is no home directory").hint("set HOME"));
    Ok(directory?.join("slowhound"))
}

impl Lab {
    pub fn default_root() -> Result<PathBuf> {
        if Path::new(SETTINGS_FILE).exists() {
            return Ok(".".into());
        }
        user_directory("XDG_STATE_HOME", ".local/state")
    }

    /// Makes what is not there yet.
    pub fn open(root: &Path) -> Result<Self> {
        for directory in ["jobs", "machines", "suites", "state"].map(|name| root.join(name)) {
            fs::create_dir_all(&directory).or_input_at("create", &directory)?;
        }
        process::close_to_others(&root.join("state"))?;
        let root = root.canonicalize().or_input_at("open", root)?;
        if root.to_str().is_none() {
            return Err(Error::input(format!("the lab's path is not UTF-8: {}", root.display())));
        }
        let path = root.join(SETTINGS_FILE);
        if !path.exists() {
            fs::write(&path, presets::TEMPLATE).or_lab_at("write", &path)?;
        }
        Self::read(root)
    }

    /// As its files are now. One that has lost its settings is not made anew.
    pub fn read(root: PathBuf) -> Result<Self> {
        let path = root.join(SETTINGS_FILE);
        let mut settings = Settings::read(&yaml::single_document(read_source(&path)?)?, &root)?;
        if Backup::at(&root).is_some() {
            settings.cut_off(&root);
        }
        let (machines, jobs, catalog) = Default::default();
        Ok(Self { root, settings, machines, jobs, catalog })
    }

    /// The trees and the sources of submissions, in words, each with its jobs and its machines.
    pub fn users(&self) -> Vec<(String, &[String], &[String])> {
        let trees = self
            .settings
            .trees
            .iter()
            .map(|it| (format!("the tree {}", it.name), &it.jobs[..], &it.machines[..]));
        trees.chain(self.settings.submissions.sources()).collect()
    }

    /// Reads every file that they need, and returns the mistakes in those.
    pub fn problems(&self) -> Vec<Error> {
        let mut problems = Vec::new();
        for (_, jobs, machines) in self.users() {
            let jobs = jobs
                .iter()
                .filter_map(|job| self.catalog().and_then(|it| self.job(job, &it, &[])).err());
            for problem in
                jobs.chain(machines.iter().filter_map(|machine| self.machine(machine).err()))
            {
                problems.extend((!problems.contains(&problem)).then_some(problem));
            }
        }
        problems
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.locks().join(name)
    }

    pub fn locks(&self) -> PathBuf {
        self.state().join("locks")
    }

    pub fn machine(&self, name: &str) -> Result<Arc<Machine>> {
        // A worker in another process must be able to find it too.
        if !search_path::is_name(name) {
            let error = Error::input(format!("`{}` is not a machine's name", text::one_line(name)));
            return Err(
                error.hint(format_args!("machines are files in {}/machines", self.root.display()))
            );
        }
        let read = || Machine::read(name, MACHINES.source(&self.root, name)?, &self.root);
        self.machines.get(name, || read().map(Arc::new))
    }

    /// The upstream tree, or for want of one the first.
    pub fn mainline(&self) -> Option<&Tree> {
        let trees = &self.settings.trees;
        trees.iter().find(|tree| tree.upstream).or(trees.first())
    }

    pub fn is_upstream(&self, tree: &str) -> bool {
        self.tree(tree).is_ok_and(|tree| tree.upstream)
    }

    /// Whether anybody may have its commits.
    pub fn is_open(&self, tree: &str) -> bool {
        self.tree(tree).is_ok_and(|tree| tree.upstream || tree.is_public)
    }

    /// The others may need the tags of an upstream tree.
    pub fn trees_upstream_first(&self) -> Vec<&Tree> {
        let mut trees: Vec<&Tree> = self.settings.trees.iter().collect();
        trees.sort_by_key(|tree| !tree.upstream);
        trees
    }

    pub fn tree(&self, name: &str) -> Result<&Tree> {
        let trees = &self.settings.trees;
        trees.iter().find(|tree| tree.name == name).ok_or_else(|| {
            let advice = text::suggest(name, trees.iter().map(|tree| &tree.name));
            Error::input(format!("unknown tree `{name}`; {advice}"))
        })
    }

    /// None also for a tree that the settings no longer have.
    pub fn tree_if_any(&self, name: Option<&str>) -> Option<&Tree> {
        self.tree(name?).ok()
    }

    /// The lab's, then the tree's, then the machine's.
    pub fn build_settings(&self, tree: Option<&str>, machine: &Machine) -> Result<BuildSettings> {
        let mut settings = self.settings.build.clone();
        if let Some(name) = tree {
            settings = settings.overridden_by(&self.tree(name)?.build);
        }
        Ok(settings.overridden_by(&machine.build))
    }
}
