//! Which files of a tree go into the kernel that a config builds.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::arch;

/// No config builds these into the kernel.
const NEVER_BUILT: [&str; 6] =
    ["Documentation", "tools", "samples", "LICENSES", "MAINTAINERS", "CREDITS"];

#[derive(Default)]
pub struct Sources {
    /// What the latest build read, and the directories of that. Empty if we cannot tell.
    files: HashSet<PathBuf>,
    directories: HashSet<PathBuf>,
}

impl Sources {
    /// From the `.cmd` files in kbuild's output directory, which lies directly in the checkout.
    pub fn read(output: &Path) -> Self {
        let (mut words, mut pending) = (HashSet::<String>::new(), vec![output.to_owned()]);
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(entry.path());
                } else if entry.path().extension().is_some_and(|extension| extension == "cmd") {
                    let text = fs::read_to_string(entry.path()).unwrap_or_default();
                    let paths = text.split_whitespace().filter(|word| word.starts_with(['.', '/']));
                    let fresh: Vec<String> =
                        paths.filter(|path| !words.contains(*path)).map(str::to_owned).collect();
                    words.extend(fresh);
                }
            }
        }
        let checkout = output.parent().unwrap_or(output);
        let in_checkout =
            |word: String| Some(tidy(&output.join(word)).strip_prefix(checkout).ok()?.to_owned());
        Self::of(words.into_iter().filter_map(in_checkout).collect())
    }

    pub fn from_text(text: &str) -> Self {
        Self::of(text.lines().map(PathBuf::from).collect())
    }

    pub fn to_text(&self) -> String {
        self.files.iter().map(|file| format!("{}\n", file.display())).collect()
    }

    fn of(files: HashSet<PathBuf>) -> Self {
        let directories =
            files.iter().flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned);
        Self { directories: directories.collect(), files }
    }

    /// A guess, so it may only lower a commit's odds.
    pub fn may_matter(&self, path: &Path) -> bool {
        let extension = path.extension().and_then(|extension| extension.to_str());
        let is_foreign = path.starts_with("arch")
            && path.components().count() > 2
            && !path.starts_with(arch::SOURCE_DIRECTORY);
        if is_foreign
            || NEVER_BUILT.iter().any(|place| path.starts_with(place))
            || matches!(extension, Some("rst" | "md" | "txt"))
        {
            return false;
        }
        match extension {
            _ if self.files.is_empty() => true,
            Some("c" | "h" | "S" | "rs") => self.files.contains(path),
            _ => path.parent().is_some_and(|directory| self.directories.contains(directory)),
        }
    }
}

/// Without `.` and `..`, and without asking the disk.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidied.pop()),
            other => tidied.push(other),
        }
    }
    tidied
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_matters_if_the_build_read_it_or_if_it_steers_a_directory_that_is_built() {
        let checkout = tempfile::tempdir().unwrap();
        let output = checkout.path().join("out");
        fs::create_dir_all(output.join("fs")).unwrap();
        let unknown = Sources::read(&output);
        let record = "source_fs/pipe.o := ../fs/pipe.c\n\ndeps_fs/pipe.o := \\\n  \
                      ../include/linux/fs.h \\\n  ../fs/../mm/internal.h \\\n";
        fs::write(output.join("fs/.pipe.o.cmd"), record).unwrap();
        let known = Sources::read(&output);
        let paths = "fs/pipe.c mm/internal.h fs/Makefile Makefile fs/xfs/inode.c fs/xfs/Kconfig \
                     Documentation/a.c arch/arm/mm/init.c MAINTAINERS";
        let matter = |sources: &Sources| -> String {
            paths
                .split(' ')
                .map(|path| u8::from(sources.may_matter(path.as_ref())).to_string())
                .collect()
        };
        assert_eq!((&*matter(&known), &*matter(&unknown)), ("111100000", "111111000"));
    }
}
