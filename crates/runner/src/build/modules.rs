//! A kernel's modules: which ones a name needs, and a flat copy of them beside its image.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use goblin::elf::Elf;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process;
use tokio::process::Command;

use crate::entries_in;

/// Beside a kept image.
pub const DIRECTORY: &str = "modules";

const UNPACKERS: [(&str, &str); 3] = [("xz", "xz"), ("zst", "zstd"), ("gz", "gzip")];

/// Files by the module's name, in which the kernel takes `-` for `_`.
#[derive(Default)]
pub struct Modules(BTreeMap<String, PathBuf>);

pub struct Module {
    pub name: String,
    /// Not compressed.
    pub bytes: Vec<u8>,
}

impl Module {
    /// The files that it may ask for.
    pub fn firmware(&self) -> Vec<String> {
        info_in(&self.bytes, "firmware=").unwrap_or_default()
    }
}

impl Modules {
    /// At any depth. A directory that is not there has none.
    pub fn under(directory: &Path) -> Self {
        let mut paths = Vec::new();
        let mut open = vec![directory.to_owned()];
        while let Some(directory) = open.pop() {
            for entry in entries_in(&directory) {
                // Not through links: `build` and `source` lead to whole trees.
                let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_directory { &mut open } else { &mut paths }.push(entry.path());
            }
        }
        Self::of(paths)
    }

    /// Those that kbuild's last `make modules` made.
    pub fn built_in(output: &Path) -> Self {
        let order = fs::read_to_string(output.join("modules.order")).unwrap_or_default();
        let stays_inside = |it: Component| matches!(it, Component::Normal(_) | Component::CurDir);
        let is_within = |line: &&str| Path::new(line).components().all(stays_inside);
        Self::of(order.lines().filter(is_within).map(|line| output.join(line).with_extension("ko")))
    }

    fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let named = |path: PathBuf| {
            let (name, rest) = path.file_name()?.to_str()?.split_once(".ko")?;
            let is_module =
                rest.is_empty() || UNPACKERS.iter().any(|it| rest.strip_prefix('.') == Some(it.0));
            is_module.then(|| name.replace('-', "_")).map(|name| (name, path.clone()))
        };
        Self(paths.into_iter().filter_map(named).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Each after what it depends on. A name without a file may be built in, and is left out.
    pub fn needed_by<S: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = S>,
    ) -> Result<Vec<Module>> {
        let (mut needed, mut seen) = (Vec::new(), Vec::new());
        for name in names {
            self.add(name.as_ref(), &mut needed, &mut seen)?;
        }
        Ok(needed)
    }

    fn add(&self, name: &str, needed: &mut Vec<Module>, seen: &mut Vec<String>) -> Result<()> {
        let name = name.replace('-', "_");
        let Some(path) = self.0.get(&name).filter(|_| !seen.contains(&name)) else {
            return Ok(());
        };
        seen.push(name.clone());
        let bytes = unpacked(path)?;
        let depends = info_in(&bytes, "depends=")
            .ok_or_else(|| Error::input(format!("{} is not a kernel module", path.display())))?;
        for other in depends.iter().flat_map(|list| list.split(',')) {
            self.add(other, needed, seen)?;
        }
        needed.push(Module { name, bytes });
        Ok(())
    }
}

/// Replaces what the directory held.
pub fn keep(modules: &[Module], directory: &Path) -> Result<()> {
    let _ = fs::remove_dir_all(directory);
    for Module { name, bytes } in modules {
        fs::create_dir_all(directory).or_lab_at("create", directory)?;
        let file = File::create(directory.join(format!("{name}.ko")));
        file.and_then(|mut it| it.write_all(bytes).and_then(|()| it.sync_all()))
            .or_lab_at("write to", directory)?;
    }
    Ok(())
}

fn unpacked(path: &Path) -> Result<Vec<u8>> {
    let Some((_, program)) =
        UNPACKERS.iter().find(|it| path.extension().is_some_and(|own| own == it.0))
    else {
        return fs::read(path).or_input_at("read", path);
    };
    process::capture_blocking(Command::new(program).args(["-dc", "--"]).arg(path))?
        .stdout_or(|said| Error::input(format!("cannot unpack {}: {said}", path.display())))
}

fn info_in(module: &[u8], prefix: &str) -> Option<Vec<String>> {
    let elf = Elf::parse(module).ok()?;
    let is_info = |name: usize| elf.shdr_strtab.get_at(name) == Some(".modinfo");
    let info = elf.section_headers.iter().find(|section| is_info(section.sh_name))?;
    let info = String::from_utf8_lossy(module.get(info.file_range()?)?);
    Some(info.split('\0').filter_map(|it| it.strip_prefix(prefix)).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_that_does_not_unpack_is_named() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("xfs.ko.gz"), "cut off").unwrap();
        let message = Modules::under(directory.path()).needed_by(["xfs"]).err().unwrap().message;
        assert!(message.starts_with("cannot unpack") && message.contains("xfs.ko.gz"), "{message}");
    }
}
