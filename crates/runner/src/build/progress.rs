//! How far a long build has come, judged by the objects that it has compiled.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use slowhound_model::error::{Context, Result};
use slowhound_os::process::read_log;

use super::kbuild;
use super::workspace::Workspace;

/// About how many objects a kernel has for each option that is built in.
const OBJECTS_PER_OPTION: f64 = 1.65;

/// A build that compiles a smaller share of the objects is mostly linking.
const LONG: f64 = 0.15;

/// Beyond these shares, what is left depends on the error in the number of objects, and on the link.
const SURE: Range<f64> = 0.1..0.7;

impl Workspace {
    /// Tells whoever watches the build which share of the objects it is about to compile.
    pub(super) fn announce(&self, stale: f64) -> Result<()> {
        fs::write(self.announcement(), stale.to_string()).or_lab_at("write to", &self.build_dir)
    }

    pub(super) fn announcement(&self) -> PathBuf {
        self.build_dir.join("stale-objects")
    }

    /// The share done and the time left, if a long build is under way.
    pub fn progress(&self) -> Option<(f64, Option<Duration>)> {
        let stale: f64 = fs::read_to_string(self.announcement()).ok()?.parse().ok()?;
        let output = kbuild::output_of(self);
        let started =
            fs::symlink_metadata(output.join(kbuild::INTERRUPTED)).ok()?.modified().ok()?;
        let options = read_log(&output.join(".config"), 1 << 20).matches("=y\n").count();
        let compiled = read_log(&self.log(), 8 << 20).matches("\n  CC ").count();
        let share = (compiled as f64 / (stale * OBJECTS_PER_OPTION * options as f64)).min(0.97);
        let elapsed = started.elapsed().ok()?;
        // The first objects wait for the host tools, and would give a wild guess.
        let left = || SURE.contains(&share).then(|| elapsed.mul_f64((1.0 - share) / share));
        (stale >= LONG && share > 0.05).then(|| (share, left()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_is_of_the_objects_that_are_stale() {
        let state = tempfile::tempdir().unwrap();
        let workspace = Workspace::new(state.path(), &"recipe".into(), 0, false);
        let output = kbuild::output_of(&workspace);
        fs::create_dir_all(&output).unwrap();
        fs::write(output.join(".config"), "CONFIG_A=y\n".repeat(400)).unwrap();
        fs::write(output.join(kbuild::INTERRUPTED), "").unwrap();
        fs::write(workspace.log(), "\n  CC      fs/open.o".repeat(165)).unwrap();
        let percent = |stale| {
            workspace.announce(stale).unwrap();
            workspace.progress().map(|(share, _)| (100.0 * share).round())
        };
        assert_eq!([1.0, 0.5, 0.02].map(percent), [Some(25.0), Some(50.0), None]);
    }
}
