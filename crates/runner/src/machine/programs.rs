//! The lab's own copies of benchmark programs, each with its libraries.
//!
//! Upgrading the host therefore changes no result until the owner asks for a refresh.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use slowhound_agent::wire::AGENT_NAME;
use slowhound_agent::wire::micro::MICRO_VERSION;
use slowhound_model::arch::Arch;
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::suite::{Kit, Program};
use slowhound_model::text::short_hash;
use slowhound_os::process;
use slowhound_stats::Digest;

use super::system::System;
use crate::entries_in;

/// In a copy: the files that keep their paths in a guest.
pub const ROOT: &str = "root";

/// All of it goes into a guest's memory.
const MAX_BYTES: usize = 1 << 30;
const MAX_DEPTH: usize = 16;

/// Those for one architecture.
pub struct Programs {
    root: PathBuf,
    pub(super) system: System,
}

/// Where the host has a kit's parts.
pub struct Originals {
    pub system: System,
    /// In the kit's order.
    pub programs: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub libraries: Vec<PathBuf>,
    pub home: Option<PathBuf>,
}

/// The copy of one kit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KitCopy {
    pub kit: Kit,
    #[serde(default, skip_serializing_if = "Arch::is_implied")]
    pub arch: &'static Arch,
    /// Of all its files.
    pub digest: Digest,
    /// What it was copied from, and that file's package and version.
    pub source: PathBuf,
    pub package: Option<String>,
    /// The path at which it expects the dynamic loader. None if it needs none.
    pub loader: Option<String>,
    /// A program of it that needs an interpreter which it does not have.
    pub unrunnable_script: Option<PathBuf>,
    /// Relative to `directory`.
    pub files: Vec<PathBuf>,
    #[serde(skip)]
    pub directory: PathBuf,
}

impl KitCopy {
    /// Among the copies for all architectures.
    pub fn name(&self) -> String {
        name_of(&self.kit.name, self.arch)
    }

    /// What starts a new series when it changes. The agent changes with every slowhound,
    /// its workloads do not.
    pub fn version(&self) -> String {
        match self.kit.name.as_str() {
            AGENT_NAME => format!("micro-{MICRO_VERSION}"),
            _ => self.digest.to_string(),
        }
    }

    /// Whether none of its programs has the option's name among its strings.
    pub fn lacks(&self, option: &str) -> bool {
        let name = option.trim_start_matches('-').as_bytes();
        let mut programs = self.files.iter().filter(|file| file.starts_with("bin"));
        !programs.any(|file| {
            let bytes = fs::read(self.directory.join(file)).unwrap_or_default();
            memchr::memmem::find(&bytes, name).is_some()
        })
    }

    /// Whether the host's programs or their files have changed since. Its libraries change with every upgrade.
    pub fn differs_from(&self, originals: &Originals) -> bool {
        let Ok(Contents { files, .. }) = Contents::of(&self.kit, originals) else { return false };
        let mut own = files.keys().chain(&self.files).filter(|path| !path.starts_with("lib"));
        own.any(|path| files.get(path) != fs::read(self.directory.join(path)).ok().as_ref())
    }

    pub fn description(&self) -> String {
        let version = short_hash(&self.version()).to_owned();
        self.package.as_ref().map_or(version.clone(), |package| format!("{package} ({version})"))
    }
}

fn name_of(kit: &str, arch: &Arch) -> String {
    if arch.is_implied() { kit.to_owned() } else { format!("{kit}@{arch}") }
}

/// What is to be copied, by its path in the copy.
#[derive(Default)]
struct Contents {
    files: BTreeMap<PathBuf, Vec<u8>>,
    loader: Option<String>,
}

impl Contents {
    fn of(kit: &Kit, originals: &Originals) -> Result<Self> {
        let (mut contents, system) = (Self::default(), &originals.system);
        for (name, source) in kit.programs.iter().zip(&originals.programs) {
            contents.add(system, source, Path::new("bin").join(name))?;
        }
        for source in &originals.files {
            contents.add(
                system,
                source,
                Path::new(ROOT).join(source.strip_prefix(&system.root).unwrap_or(source)),
            )?;
        }
        for source in &originals.libraries {
            contents.add(
                system,
                source,
                Path::new("lib").join(source.file_name().unwrap_or_default()),
            )?;
        }
        originals.home.iter().try_for_each(|home| contents.add(system, home, "home".into()))?;
        Ok(contents)
    }

    /// A file with its libraries, or a directory with all below it.
    fn add(&mut self, system: &System, source: &Path, target: PathBuf) -> Result<()> {
        if source.is_dir() {
            for entry in fs::read_dir(source).or_lab_at("read", source)?.flatten() {
                let is_wanted = entry.file_name() != ".git"
                    && (entry.path().is_file() || entry.path().is_dir());
                if is_wanted && target.iter().count() < MAX_DEPTH {
                    self.add(system, &entry.path(), target.join(entry.file_name()))?;
                }
            }
            return Ok(());
        }
        let size = fs::metadata(source).or_lab_at("read", source)?.len() as usize;
        if size + self.files.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
            let problem = format!("with {}, a benchmark's files exceed 1G", source.display());
            return Err(Error::input(problem));
        }
        let bytes = fs::read(source).or_lab_at("read", source)?;
        // An executable or a shared object, and not an object file that a build left behind.
        if bytes.starts_with(b"\x7fELF") && matches!(bytes.get(16), Some(2 | 3)) {
            if target.starts_with("bin") {
                system.require_own(source, &bytes)?;
            }
            let (loader, libraries) = system.libraries_of(source)?;
            self.loader = self.loader.take().or(loader);
            for (name, path) in libraries {
                if let Entry::Vacant(place) = self.files.entry(Path::new("lib").join(name)) {
                    place.insert(fs::read(&path).or_lab_at("read", &path)?);
                }
            }
        }
        self.files.insert(target, bytes);
        Ok(())
    }
}

impl Programs {
    pub fn new(state: &Path, system: System) -> Self {
        Self { root: state.join("programs"), system }
    }

    pub fn agent(&self) -> Result<KitCopy> {
        // Every case of every boot asks for it, and it is slow to hash.
        static KEPT: Mutex<BTreeMap<&str, KitCopy>> = Mutex::new(BTreeMap::new());
        let arch = self.system.arch;
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(agent) = kept
            .get(arch.name)
            .filter(|it| it.directory.starts_with(&self.root) && it.directory.is_dir())
        {
            return Ok(agent.clone());
        }
        let files = [(Path::new("bin").join(AGENT_NAME), agent_for(arch)?.to_vec())].into();
        let agent = self.keep(&Kit::of("micro", AGENT_NAME), Contents { files, loader: None })?;
        kept.insert(arch.name, agent.clone());
        Ok(agent)
    }

    /// The copy in use, if there is one of all that the kit lists.
    pub fn current(&self, kit: &Kit) -> Option<KitCopy> {
        match &*kit.name {
            AGENT_NAME => self.agent().ok(),
            name => {
                self.named(&name_of(name, self.system.arch)).filter(|program| program.kit == *kit)
            }
        }
    }

    fn named(&self, name: &str) -> Option<KitCopy> {
        let record = fs::read(self.root.join(format!("{name}.json"))).ok()?;
        let mut program: KitCopy = serde_json::from_slice(&record).ok()?;
        program.directory = self.root.join(&program.digest);
        program.directory.is_dir().then_some(program)
    }

    /// For all architectures.
    pub fn all(&self) -> Vec<KitCopy> {
        let mut names: Vec<String> = entries_in(&self.root)
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect();
        names.sort();
        names.iter().filter_map(|name| self.named(name)).collect()
    }

    /// Copies the originals, and makes that the copy in use.
    pub fn take(&self, kit: &Kit, originals: &Originals) -> Result<KitCopy> {
        let stays_inside = |name: &String| {
            Path::new(name).components().all(|it| matches!(it, Component::Normal(_)))
        };
        if !kit.programs.iter().chain([&kit.name]).all(stays_inside) {
            let name = kit.name.escape_debug();
            return Err(Error::input(format!(
                "the programs of `{name}` must go by names, not paths"
            )));
        }
        let contents = Contents::of(kit, originals)?;
        let lacks_interpreter = |name: &String| {
            let bytes = contents.files.get(&Path::new("bin").join(name));
            bytes.and_then(|it| interpreter_of(it)).is_some_and(|it| !kit.programs.contains(&it))
        };
        let mut programs = kit.programs.iter().zip(&originals.programs);
        let unrunnable_script = programs.rfind(|it| lacks_interpreter(it.0)).map(|it| it.1.clone());
        let source =
            originals.home.as_ref().or(originals.programs.first()).cloned().unwrap_or_default();
        let copy = self.keep(kit, contents)?;
        let program =
            KitCopy { package: self.system.package_of(&source), source, unrunnable_script, ..copy };
        self.put_to_use(&program).map(|()| program)
    }

    /// Of a `--program`. Its name follows from its contents, so it replaces no other.
    pub(super) fn take_own(
        &self,
        kit: &Kit,
        originals: &Originals,
        source: &Path,
    ) -> Result<KitCopy> {
        let copy = self.keep(kit, Contents::of(kit, originals)?)?;
        let program =
            KitCopy { kit: Program::kit(&copy.digest), source: source.to_owned(), ..copy };
        self.put_to_use(&program).map(|()| program)
    }

    /// Its files must be there.
    pub fn put_to_use(&self, program: &KitCopy) -> Result<()> {
        let path = self.root.join(format!("{}.json", program.name()));
        let mut record = tempfile::NamedTempFile::new_in(&self.root).or_lab_at("write", &path)?;
        serde_json::to_writer_pretty(&mut record, program).or_lab_at("write", &path)?;
        record.persist(&path).or_lab_at("write", &path).map(drop)
    }

    fn keep(&self, kit: &Kit, Contents { files, loader }: Contents) -> Result<KitCopy> {
        let digests: Vec<(&PathBuf, Digest)> =
            files.iter().map(|(path, bytes)| (path, digest::of_bytes(bytes))).collect();
        let digest = digest::of_value(&digests);
        let directory = self.root.join(&digest);
        if !directory.is_dir() {
            process::create_whole(&directory, |staging| {
                write_all(staging, &files).or_lab_at("write", &directory)
            })?;
        }
        let files = files.into_keys().collect();
        Ok(KitCopy {
            kit: kit.clone(),
            arch: self.system.arch,
            digest,
            loader,
            files,
            directory,
            ..KitCopy::default()
        })
    }
}

pub fn agent_for(arch: &Arch) -> Result<&'static [u8]> {
    slowhound_agent::program_for(arch.name).ok_or_else(|| {
        let (target, packages) = (arch.rust_target(), arch.cross_packages().join(" "));
        Error::lab(format!("this slowhound was built without the agent for {arch}")).hint(format_args!(
            "run `rustup target add {target} && sudo apt install {packages}`, and build slowhound again"
        ))
    })
}

fn write_all(directory: &Path, files: &BTreeMap<PathBuf, Vec<u8>>) -> std::io::Result<()> {
    for (path, bytes) in files {
        let path = directory.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, bytes)?;
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
    }
    // For a benchmark that runs without privilege.
    fs::set_permissions(directory, Permissions::from_mode(0o755))
}

/// The name of the program that a script's first line asks for.
pub(super) fn interpreter_of(bytes: &[u8]) -> Option<String> {
    let line =
        String::from_utf8_lossy(bytes.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?);
    let mut names = line.split_whitespace().filter_map(|word| word.rsplit('/').next());
    names.find(|name| *name != "env" && !name.starts_with('-')).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use goblin::elf::{Elf, header};
    use slowhound_model::arch;

    use super::agent_for;

    #[test]
    fn the_agent_is_loaded_as_a_program_and_not_as_a_loader() {
        assert_eq!(
            Elf::parse(agent_for(arch::NATIVE).unwrap()).unwrap().header.e_type,
            header::ET_EXEC
        );
    }
}
