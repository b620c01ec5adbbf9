//! Which files of a tree go into the kernel that a config builds.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use slowhound_model::arch;

use crate::git::Change;

/// No config builds these into the kernel.
const NEVER_BUILT: [&str; 6] =
    ["Documentation", "tools", "samples", "LICENSES", "MAINTAINERS", "CREDITS"];

/// Of these, a build reads at most the files that configure it. Others in `tools/` take part in one.
const NEVER_READ: [&str; 10] = [
    "Documentation",
    "LICENSES",
    "tools/perf",
    "tools/testing",
    ".mailmap",
    "COPYING",
    "CREDITS",
    "MAINTAINERS",
    "README",
    ".get_maintainer.ignore",
];

/// It packs every header into the kernel.
const PACKS_HEADERS: &str = "kernel/kheaders.c";

const END_OF_TEXT: &str = "# end\n";

#[derive(Default)]
pub struct Sources {
    /// What the latest build read, and the directories of that. Empty if we cannot tell.
    files: HashSet<PathBuf>,
    directories: HashSet<PathBuf>,
}

impl Sources {
    /// From the `.cmd` files in kbuild's output directory, which lies directly in the checkout.
    pub fn read(output: &Path) -> Self {
        // A list with a hole would make a file that is read look unread.
        let words = paths_recorded_in(output).unwrap_or_default();
        let checkout = output.parent().unwrap_or(output);
        let real_checkout = checkout.canonicalize().unwrap_or_default();
        // A link is read by its own name, and changed by its target's.
        let in_checkout = |word: String| {
            let path = output.join(word);
            let real = path.canonicalize().ok();
            let real = real.and_then(|it| Some(it.strip_prefix(&real_checkout).ok()?.to_owned()));
            [tidy(&path).strip_prefix(checkout).ok().map(Path::to_owned), real]
        };
        Self::of(words.into_iter().flat_map(in_checkout).flatten().collect())
    }

    /// A text that was cut short tells nothing.
    pub fn from_text(text: &str) -> Self {
        let whole = text.strip_suffix(END_OF_TEXT).unwrap_or_default();
        Self::of(whole.lines().map(PathBuf::from).collect())
    }

    pub fn to_text(&self) -> String {
        let lines = self.files.iter().map(|file| format!("{}\n", file.display()));
        lines.collect::<String>() + END_OF_TEXT
    }

    fn of(files: HashSet<PathBuf>) -> Self {
        let directories =
            files.iter().flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned);
        Self { directories: directories.collect(), files }
    }

    /// Whether it is of an architecture that the build has read nothing of, or else that we lack.
    fn is_foreign(&self, path: &Path) -> bool {
        let is_own = |directory: &Path| match self.files.is_empty() {
            true => arch::ALL.iter().any(|it| directory == Path::new(it.kbuild.source_directory)),
            false => self.directories.contains(directory),
        };
        let directory = PathBuf::from_iter(path.components().take(2));
        path.starts_with("arch") && directory != path && !is_own(&directory)
    }

    /// A guess, so it may only lower a commit's odds.
    pub fn may_matter(&self, path: &Path) -> bool {
        let extension = extension_of(path);
        if self.is_foreign(path)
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

    /// No guess: the kernel is the same with and without the change. A new or a deleted source is
    /// never passed over, since it may take the place of another.
    pub fn is_surely_unread(&self, Change { path, is_edit }: &Change) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let steers = ["Kconfig", "Kbuild", "Makefile"].iter().any(|it| name.starts_with(it));
        let is_in = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        match extension_of(path) {
            _ if self.files.is_empty() || self.files.contains(path) || steers => false,
            _ if is_in(&NEVER_READ) => true,
            // What makes the build's own tools keeps other records, or none.
            _ if is_in(&["scripts", "tools"]) => false,
            Some("rst") => true,
            Some("dts" | "dtsi" | "dtso") => self.is_foreign(path),
            Some("c" | "S") => *is_edit,
            Some("h") => *is_edit && !self.files.contains(Path::new(PACKS_HEADERS)),
            _ => false,
        }
    }
}

/// kbuild's `.cmd` files, each of which lists what one target was made from.
pub(super) fn records_in(output: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut records, mut pending) = (Vec::new(), vec![output.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            } else if extension_of(&entry.path()) == Some("cmd") {
                records.push(entry.path());
            }
        }
    }
    Ok(records)
}

fn paths_recorded_in(output: &Path) -> io::Result<HashSet<String>> {
    let mut lines = HashSet::<String>::new();
    // A line has one header, and nearly every record has the same ones.
    for record in records_in(output)? {
        for line in fs::read_to_string(record)?.lines() {
            if !line.starts_with("    $(wildcard include/config/") && !lines.contains(line) {
                lines.insert(line.to_owned());
            }
        }
    }
    let words = lines.iter().flat_map(|line| line.split_ascii_whitespace());
    Ok(words.filter(|word| word.starts_with(['.', '/'])).map(str::to_owned).collect())
}

fn extension_of(path: &Path) -> Option<&str> {
    path.extension()?.to_str()
}

/// Without `.` and `..`, and without asking the disk.
pub(super) fn tidy(path: &Path) -> PathBuf {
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

    /// With its output directory.
    fn checkout() -> (tempfile::TempDir, PathBuf) {
        let checkout = tempfile::tempdir().unwrap();
        let output = checkout.path().join("out");
        fs::create_dir_all(output.join("fs")).unwrap();
        (checkout, output)
    }

    #[test]
    fn a_file_matters_if_the_build_read_it_or_if_it_steers_a_directory_that_is_built() {
        let (_checkout, output) = checkout();
        let unknown = Sources::read(&output);
        let record = "source_fs/pipe.o := ../fs/pipe.c\n\ndeps_fs/pipe.o := \\\n  \
                      ../include/linux/fs.h \\\n  ../fs/../mm/internal.h \\\n";
        fs::write(output.join("fs/.pipe.o.cmd"), record).unwrap();
        let known = Sources::read(&output);
        let paths = "fs/pipe.c mm/internal.h fs/Makefile Makefile fs/xfs/inode.c fs/xfs/Kconfig \
                     Documentation/a.c arch/arm/mm/init.c MAINTAINERS";
        let matter = |sources: &Sources| -> String {
            let digit = |path: &str| if sources.may_matter(path.as_ref()) { '1' } else { '0' };
            paths.split(' ').map(digit).collect()
        };
        assert_eq!((&*matter(&known), &*matter(&unknown)), ("111100000", "111111000"));
    }

    #[test]
    fn only_what_no_build_can_have_read_is_surely_unread() {
        let unread = |listing: &str, paths: &str, is_edit: bool| -> Vec<String> {
            let sources = Sources::of(listing.lines().map(PathBuf::from).collect());
            let is_unread =
                |path: &&str| sources.is_surely_unread(&Change { path: path.into(), is_edit });
            paths.split_whitespace().filter(is_unread).map(str::to_owned).collect()
        };
        let never = "fs/pipe.c fs/xfs/Kconfig fs/xfs/Makefile Documentation/Kconfig tools/objtool/elf.c \
                     scripts/sorttable.c arch/x86/entry/syscalls/syscall_64.tbl rust/kernel/lib.rs a.dts";
        let always = "Documentation/a.yaml MAINTAINERS tools/testing/a.c arch/arm/boot/dts/a.dts";
        let if_edited = "fs/xfs/inode.c fs/xfs/xfs.h";
        let count = |listing, paths, is_edit| unread(listing, paths, is_edit).len();
        assert_eq!(unread("fs/pipe.c", never, true), [""; 0]);
        assert_eq!((count("fs/pipe.c", always, false), count("", always, true)), (4, 0));
        assert_eq!([true, false].map(|is_edit| count("fs/pipe.c", if_edited, is_edit)), [2, 0]);
        assert_eq!(unread(PACKS_HEADERS, if_edited, true), ["fs/xfs/inode.c"]);
    }

    #[test]
    fn nothing_is_surely_unread_by_a_list_that_may_have_a_hole() {
        let (_checkout, output) = checkout();
        fs::write(output.join(".a.o.cmd"), "deps := ../a.c ../b.c").unwrap();
        let change = Change { path: "c.c".into(), is_edit: true };
        let text = Sources::read(&output).to_text();
        assert!(Sources::from_text(&text).is_surely_unread(&change));
        assert!(!Sources::from_text(&text[..4]).is_surely_unread(&change));
        fs::write(output.join(".c.o.cmd"), b"deps := ../c.c \xff").unwrap();
        assert!(!Sources::read(&output).is_surely_unread(&change));
    }

    #[test]
    fn a_file_that_is_read_through_a_link_is_read() {
        let (checkout, output) = checkout();
        fs::write(checkout.path().join("real.h"), "").unwrap();
        std::os::unix::fs::symlink("real.h", checkout.path().join("link.h")).unwrap();
        fs::write(output.join(".a.o.cmd"), "deps := ../link.h").unwrap();
        let change = Change { path: "real.h".into(), is_edit: true };
        assert!(!Sources::read(&output).is_surely_unread(&change));
    }
}
