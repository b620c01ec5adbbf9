//! The lab's own copies of benchmark programs, each with its libraries.
//!
//! Upgrading the host therefore changes no result until the owner asks for a refresh.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lddtree::DependencyAnalyzer;
use serde::{Deserialize, Serialize};

use crate::digest;
use crate::error::{Context, Error, Result};
use crate::wire::{AGENT_NAME, MICRO_VERSION};

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/slowhound-agent"));

/// The C library loads it at run time to end a thread, so no program lists it.
const UNWINDER: &str = "libgcc_s.so.1";

pub struct Programs {
    root: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub suite: String,
    /// Of all its files.
    pub digest: String,
    /// What it was copied from.
    pub source: PathBuf,
    /// The path at which it expects the dynamic loader. None if it needs none.
    pub loader: Option<String>,
    /// A script needs an interpreter, which no guest has.
    pub is_script: bool,
    /// Relative to `directory`.
    pub files: Vec<PathBuf>,
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Program {
    pub fn executable_in(&self, place: &Path) -> String {
        place.join("bin").join(&self.name).to_string_lossy().into_owned()
    }

    pub fn libraries_in(&self, place: &Path) -> String {
        let libraries = self.loader.as_ref().map(|_| place.join("lib"));
        libraries.unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What starts a new series when it changes. The agent changes with every slowhound,
    /// its workloads do not.
    pub fn version(&self) -> String {
        match self.name.as_str() {
            AGENT_NAME => format!("micro-{MICRO_VERSION}"),
            _ => self.digest.clone(),
        }
    }
}

impl Programs {
    pub fn new(state: &Path) -> Self {
        Self { root: state.join("programs") }
    }

    pub fn agent(&self) -> Result<Program> {
        let files = [(Path::new("bin").join(AGENT_NAME), AGENT.to_vec())];
        self.keep("micro", AGENT_NAME, Path::new("slowhound"), None, files.into())
    }

    /// The copy in use, if there is one.
    pub fn current(&self, name: &str) -> Option<Program> {
        if name == AGENT_NAME {
            return self.agent().ok();
        }
        let record = fs::read(self.root.join(format!("{name}.json"))).ok()?;
        let mut program: Program = serde_json::from_slice(&record).ok()?;
        program.directory = self.root.join(&program.digest);
        program.directory.is_dir().then_some(program)
    }

    pub fn all(&self) -> Vec<Program> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect();
        names.sort();
        names.iter().filter_map(|name| self.current(name)).collect()
    }

    /// Copies `source` and makes that the copy in use.
    pub fn take(&self, suite: &str, name: &str, source: &Path) -> Result<Program> {
        let executable = fs::read(source).or_lab_at("read", source)?;
        let mut files = BTreeMap::new();
        let mut loader = None;
        if executable.starts_with(b"\x7fELF") {
            let libraries;
            (loader, libraries) = libraries_of(source)?;
            for (name, path) in libraries {
                files
                    .insert(Path::new("lib").join(name), fs::read(&path).or_lab_at("read", &path)?);
            }
        }
        files.insert(Path::new("bin").join(name), executable);
        let program = self.keep(suite, name, source, loader, files)?;

        let path = self.root.join(format!("{name}.json"));
        let mut record = tempfile::NamedTempFile::new_in(&self.root).or_lab_at("write", &path)?;
        serde_json::to_writer_pretty(&mut record, &program).or_lab_at("write", &path)?;
        record.persist(&path).or_lab_at("write", &path)?;
        Ok(program)
    }

    fn keep(
        &self,
        suite: &str,
        name: &str,
        source: &Path,
        loader: Option<String>,
        files: BTreeMap<PathBuf, Vec<u8>>,
    ) -> Result<Program> {
        let digests: Vec<(&PathBuf, String)> =
            files.iter().map(|(path, bytes)| (path, digest::of_bytes(bytes))).collect();
        let digest = digest::of_value(&digests);
        let directory = self.root.join(&digest);
        if !directory.is_dir() {
            self.write_whole(&directory, &files).or_lab_at("write", &directory)?;
        }
        Ok(Program {
            name: name.to_owned(),
            suite: suite.to_owned(),
            digest,
            source: source.to_owned(),
            loader,
            is_script: files.values().any(|bytes| bytes.starts_with(b"#!")),
            files: files.into_keys().collect(),
            directory,
        })
    }

    /// The directory appears whole or not at all.
    fn write_whole(
        &self,
        directory: &Path,
        files: &BTreeMap<PathBuf, Vec<u8>>,
    ) -> std::io::Result<()> {
        fs::create_dir_all(&self.root)?;
        let staging = tempfile::tempdir_in(&self.root)?;
        for (path, bytes) in files {
            let path = staging.path().join(path);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(&path, bytes)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
        // Another process may have written the same contents meanwhile.
        fs::rename(staging.path(), directory)
            .or_else(|cause| directory.is_dir().then_some(()).ok_or(cause))
    }
}

/// The loader's expected path, and each library by the name under which it is looked for.
fn libraries_of(program: &Path) -> Result<(Option<String>, BTreeMap<String, PathBuf>)> {
    let tree = DependencyAnalyzer::default()
        .analyze(program)
        .or_lab_at("find the libraries of", program)?;
    let mut libraries = BTreeMap::new();
    for (name, library) in tree.libraries {
        let path = library.realpath.ok_or_else(|| {
            Error::lab(format!("{} needs {name}, which is not installed", program.display()))
        })?;
        libraries.insert(name.rsplit('/').next().unwrap_or(&name).to_owned(), path);
    }
    let unwinder = libraries.get("libc.so.6").map(|libc| libc.with_file_name(UNWINDER));
    libraries.extend(unwinder.filter(|path| path.exists()).map(|path| (UNWINDER.to_owned(), path)));
    Ok((tree.interpreter, libraries))
}
