//! Which code the cases run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The source files that a case runs, each with its share of an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub counted_at: i64,
    /// The names of the machine and of the config.
    #[serde(default)]
    pub counted_on: [String; 2],
    pub files: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CoveredFunction {
    pub function: String,
    pub file: String,
    /// Those that ran it.
    pub cases: Vec<String>,
}

/// One of a series.
pub struct CountedPatch<'a> {
    pub paths: &'a [PathBuf],
    /// Whether it touches lines that ran, or their neighbours.
    pub is_on_path: bool,
}

impl Coverage {
    /// Of an operation, in these files together. None if the case did not run them, but may on this
    /// other machine or config: only hardware has an NVMe disk, or contends for a lock.
    pub fn share_of(&self, paths: &[PathBuf], on: &[String; 2]) -> Option<f64> {
        let share = paths.iter().filter_map(|path| self.files.get(path.to_str()?)).sum();
        (share > 0.0 || self.counted_on == *on).then_some(share)
    }
}

/// Whether a change to it can alter code in other files, as one to a header or a Makefile can.
pub fn may_act_from_afar(path: &Path) -> bool {
    let is_apart =
        ["Documentation", "tools/testing", "MAINTAINERS"].iter().any(|it| path.starts_with(it));
    !is_apart && !path.extension().is_some_and(|it| ["c", "rst"].iter().any(|own| it == *own))
}

/// For each patch, whether no case has run its code. `changed` has the functions of the whole series.
/// A patch that changes no function changes data, which any case may read.
pub fn are_unrun(series: &[CountedPatch], changed: &[CoveredFunction]) -> Vec<bool> {
    let mut by_file = BTreeMap::<&Path, BTreeSet<usize>>::new();
    for (number, patch) in series.iter().enumerate() {
        patch.paths.iter().for_each(|path| _ = by_file.entry(path).or_default().insert(number));
    }
    let is_unrun = |(number, patch): (usize, &CountedPatch)| {
        let is_afar = patch.paths.iter().any(|it| may_act_from_afar(it));
        let (mut has_run, mut has_idle) = (patch.is_on_path, false);
        for CoveredFunction { file, cases, .. } in changed {
            // What ran in a file that other patches touch too may be theirs.
            let (may_be_own, is_own) = match by_file.get(Path::new(file)) {
                Some(all) => (all.contains(&number), all.contains(&number) && all.len() == 1),
                None => (is_afar, is_afar),
            };
            has_run |= is_own && !cases.is_empty();
            has_idle |= may_be_own && cases.is_empty();
        }
        let has_all_idle = !changed.is_empty() && changed.iter().all(|it| it.cases.is_empty());
        !has_run && (has_idle || (is_afar && has_all_idle))
    };
    series.iter().enumerate().map(is_unrun).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A patch is its paths, with `!` if it touches a line that ran. A function is its file, with
    /// `!` if it ran.
    fn unrun(patches: &[&str], functions: &str) -> Vec<bool> {
        let paths =
            |it: &&str| Vec::from_iter(it.trim_end_matches('!').split(' ').map(PathBuf::from));
        let paths = Vec::from_iter(patches.iter().map(paths));
        let series = paths.iter().zip(patches);
        let series =
            series.map(|(paths, it)| CountedPatch { paths, is_on_path: it.ends_with('!') });
        let function = |it: &str| CoveredFunction {
            function: "f".into(),
            file: it.trim_end_matches('!').into(),
            cases: Vec::from_iter(it.ends_with('!').then(|| "case".to_owned())),
        };
        are_unrun(
            &Vec::from_iter(series),
            &Vec::from_iter(functions.split_whitespace().map(function)),
        )
    }

    #[test]
    fn a_patch_is_judged_by_its_own_functions() {
        assert_eq!(unrun(&["pipe.c!", "xattr.c xattr.h"], "pipe.c! xattr.c"), [false, true]);
        assert_eq!(unrun(&["pipe.c!", "pipe.c"], "pipe.c! pipe.c"), [false, true]);
        // A constant at the top of a file, and one in a header.
        assert_eq!(unrun(&["pipe.c"], "pipe.c! pipe.c"), [false]);
        assert_eq!(unrun(&["xattr.c fs.h"], "pipe.c! xattr.c"), [false]);
        assert_eq!(unrun(&["fs.h", "xattr.c"], "xattr.c"), [true, true]);
        assert_eq!(unrun(&["table.c"], ""), [false]);
    }

    #[test]
    fn what_one_machine_does_not_run_another_may() {
        let on = |machine: &str| [machine.to_owned(), "small".to_owned()];
        let files = [("fs/pipe.c".to_owned(), 0.5)].into();
        let coverage = Coverage { counted_at: 0, counted_on: on("guest"), files };
        let share = |path: &str, machine| coverage.share_of(&[path.into()], &on(machine));
        assert_eq!([share("nvme.c", "guest"), share("nvme.c", "rack")], [Some(0.0), None]);
        assert_eq!(share("fs/pipe.c", "rack"), Some(0.5));
    }
}
