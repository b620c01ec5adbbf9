//! Jobs and machines by name: the lab's own file, or else the shipped one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::read_source;
use crate::error::{Error, Result};
use crate::text;
use crate::yaml::{Node, Source};

pub struct Shelf {
    what: &'static str,
    directory: &'static str,
    shipped: &'static [(&'static str, &'static str)],
}

macro_rules! shelf {
    ($what:literal in $directory:literal: $($name:literal),*) => {
        Shelf {
            what: $what,
            directory: $directory,
            shipped: &[$(($name, include_str!(concat!("../../", $directory, "/", $name, ".yaml")))),*],
        }
    };
}

pub const JOBS: Shelf =
    shelf!("job" in "jobs": "smoke", "micro", "hackbench", "stress-ng", "fio", "will-it-scale");
pub const MACHINES: Shelf = shelf!("machine" in "machines": "qemu-counted", "qemu", "local");

const EXTENSIONS: [&str; 2] = [".yaml", ".yml"];

/// Fit for a file name, a git ref and a queue.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !text.contains("..")
        && [".", ".lock", ".yaml", ".yml"].iter().all(|ending| !text.ends_with(ending))
}

impl Shelf {
    pub fn names(&self, lab: &Path) -> BTreeSet<String> {
        let entries = fs::read_dir(lab.join(self.directory)).into_iter().flatten().flatten();
        let own = entries.filter_map(|entry| {
            let file =
                entry.file_name().into_string().ok().filter(|file| !file.starts_with('.'))?;
            EXTENSIONS.iter().find_map(|extension| file.strip_suffix(extension)).map(str::to_owned)
        });
        own.chain(self.shipped.iter().map(|file| file.0.to_owned())).collect()
    }

    pub fn is_shipped(&self, lab: &Path, name: &str) -> bool {
        self.own_file(lab, name).is_none() && self.shipped.iter().any(|file| file.0 == name)
    }

    fn own_file(&self, lab: &Path, name: &str) -> Option<PathBuf> {
        let directory = lab.join(self.directory);
        let mut files =
            EXTENSIONS.iter().map(|extension| directory.join(format!("{name}{extension}")));
        files.find(|file| file.exists())
    }

    pub(super) fn source(&self, lab: &Path, name: &str) -> Result<Source> {
        if name.contains('/') || EXTENSIONS.iter().any(|extension| name.ends_with(extension)) {
            let in_lab = lab.join(self.directory).join(name);
            let is_in_lab = !Path::new(name).exists() && in_lab.exists();
            return read_source(if is_in_lab { &in_lab } else { Path::new(name) });
        }
        if let Some(file) = self.own_file(lab, name) {
            return read_source(&file);
        }
        match self.shipped.iter().find(|file| file.0 == name) {
            Some((_, text)) => {
                Ok(Source { name: format!("(shipped) {name}.yaml"), text: (*text).to_owned() })
            }
            None => {
                let advice = text::suggest(name, self.names(lab));
                Err(Error::input(format!(
                    "unknown {} `{}`; {advice}",
                    self.what,
                    text::one_line(name)
                )))
            }
        }
    }

    /// A name in the settings, which must be on this shelf.
    pub(super) fn name_at(&self, node: &Node, lab: &Path) -> Result<String> {
        let (name, names) = (node.string()?, self.names(lab));
        if names.contains(&name) { Ok(name) } else { Err(node.unknown(self.what, &name, names)) }
    }
}
