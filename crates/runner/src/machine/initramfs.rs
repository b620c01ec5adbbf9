//! A test kernel's whole root file system: the agent, its plan, and the programs and modules for that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use cpio::NewcBuilder;
use slowhound_agent::wire::{self, AGENT_NAME, PLAN_PATH, Plan};
use slowhound_model::error::{Context, Result};
use slowhound_stats::Digest;
use tempfile::TempPath;

use super::driver::BootSpec;
use super::monitor;
use super::programs::{self, KitCopy};
use crate::build::modules::{self, Module, Modules};

/// In the boot's directory.
pub const INITRAMFS: &str = "initramfs";

const DIRECTORY: u32 = 0o040_755;
const FILE: u32 = 0o100_755;
const LINK: u32 = 0o120_777;
const CHARACTER_DEVICE: u32 = 0o020_666;

/// For a kernel without devtmpfs: name, major and minor.
const DEVICES: [(&str, u32, u32); 4] =
    [("console", 5, 1), ("null", 1, 3), ("zero", 1, 5), ("urandom", 1, 9)];

/// Where a program's directory is in the guest. Kits with the same files share one.
pub fn place_of(program: &KitCopy) -> PathBuf {
    Path::new("/programs").join(&program.digest)
}

/// Further files, by their paths.
pub type Payload = BTreeMap<String, Vec<u8>>;

pub fn path_of(module: &Module) -> String {
    format!("/modules/{}.ko", module.name)
}

/// An archive is only data, so device nodes and root's files need no privilege here.
/// The modules in `payload` are loaded before the plan.
pub fn write(spec: &BootSpec, image: &Path, payload: Payload) -> Result<TempPath> {
    let (offered, mut modules) =
        (Modules::under(&image.with_file_name(modules::DIRECTORY)), payload);
    let path = spec.directory.join(INITRAMFS);
    // A module stays loaded, so only its first case needs to load it.
    let plan = monitor::plan_of(spec, place_of, |name| {
        let files = offered.needed_by([name])?.into_iter().map(|it| (path_of(&it), it.bytes));
        let files: Vec<(String, Vec<u8>)> =
            files.filter(|file| !modules.contains_key(&file.0)).collect();
        let paths = files.iter().map(|file| file.0.clone()).collect();
        modules.extend(files);
        Ok(paths)
    })?;
    let file = File::create(&path).or_lab_at("create", &path)?;
    let path = TempPath::try_from_path(&path).or_lab_at("use", &path)?;
    let mut archive = Archive { out: BufWriter::new(file), directories: BTreeSet::new() };
    archive.fill(&plan, spec, &modules).or_lab_at("write", &path)?;
    Ok(path)
}

struct Archive {
    out: BufWriter<File>,
    directories: BTreeSet<PathBuf>,
}

impl Archive {
    fn fill(&mut self, plan: &Plan, spec: &BootSpec, payload: &Payload) -> io::Result<()> {
        let number = spec.agent.arch.qemu.results_port;
        let port = format!("ttyS{number}");
        for (name, major, minor) in DEVICES.into_iter().chain([(&*port, 4, 64 + number)]) {
            let entry = self.entry(&Path::new("/dev").join(name), CHARACTER_DEVICE)?;
            self.add(entry.rdev_major(major).rdev_minor(minor), &[])?;
        }
        let programs = spec.programs.iter().chain([&spec.agent]);
        let programs: BTreeMap<&Digest, &&KitCopy> = programs.map(|it| (&it.digest, it)).collect();
        for program in programs.values() {
            for file in &program.files {
                let own_path =
                    file.strip_prefix(programs::ROOT).map(|path| Path::new("/").join(path));
                let path = own_path.unwrap_or_else(|_| place_of(program).join(file));
                self.put(&path, FILE, &fs::read(program.directory.join(file))?)?;
            }
        }
        for (path, bytes) in payload {
            self.put(Path::new(path), FILE, bytes)?;
        }
        let agent = place_of(spec.agent).join("bin").join(AGENT_NAME);
        self.put(Path::new("/init"), LINK, agent.as_os_str().as_encoded_bytes())?;
        self.put(Path::new(PLAN_PATH), FILE, wire::encode(plan).as_bytes())?;
        cpio::newc::trailer(&mut self.out)?.flush()
    }

    fn put(&mut self, path: &Path, mode: u32, contents: &[u8]) -> io::Result<()> {
        let entry = self.entry(path, mode)?;
        self.add(entry, contents)
    }

    /// The kernel makes no directory by itself, so the entry's parents are written first.
    fn entry(&mut self, path: &Path, mode: u32) -> io::Result<NewcBuilder> {
        if let Some(parent) = path.parent().filter(|parent| parent.parent().is_some())
            && self.directories.insert(parent.to_owned())
        {
            self.put(parent, DIRECTORY, &[])?;
        }
        Ok(NewcBuilder::new(path.to_string_lossy().trim_start_matches('/')).mode(mode))
    }

    fn add(&mut self, entry: NewcBuilder, contents: &[u8]) -> io::Result<()> {
        let size = u32::try_from(contents.len()).map_err(io::Error::other)?;
        let mut writer = entry.write(&mut self.out, size);
        writer.write_all(contents)?;
        writer.finish().map(drop)
    }
}
