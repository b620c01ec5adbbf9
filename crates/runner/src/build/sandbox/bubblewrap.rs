//! What a sandbox can see and do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs};

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::process;
use tokio::process::Command;

use super::caps::{Caps, Watchdog};
use crate::build::recipe::{Method, Recipe};

/// Read-only, where the host has them. Of `/etc`, only what finds programs and libraries.
const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];

/// What kbuild looks for on `PATH`, beside the toolchain.
const TOOLS: [&str; 11] = [
    "make", "ccache", "gcc", "flex", "bison", "bc", "perl", "python3", "pahole", "rustc", "bindgen",
];

/// Inside, it is init, which takes all others with it when it ends.
const RUN: &str = r#""$@"; exit"#;

/// Outside, it is the parent with which bwrap dies. A thread of ours may end at any time.
const RUN_EXPENDABLE: &str = r#"echo 1000 2>/dev/null >/proc/self/oom_score_adj; "$@"; exit"#;

/// The sandbox of one build.
pub struct Jail {
    sandbox: Sandbox,
    caps: Caps,
    /// Its `/tmp`, which would otherwise be memory.
    scratch: PathBuf,
    /// bwrap's option, the host's path, and that inside.
    mounts: Vec<(&'static str, PathBuf, PathBuf)>,
    /// What counts against its cap on the disk.
    filled: Vec<PathBuf>,
}

fn bare() -> Command {
    let mut bwrap = Command::new("/bin/sh");
    bwrap.args(["-c", RUN_EXPENDABLE, "sh", "bwrap"]);
    // Its own environment shows in the sandbox's /proc.
    bwrap.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    // Started by root, it would keep its capabilities.
    bwrap.args(["--unshare-all", "--unshare-user", "--cap-drop", "ALL"]);
    bwrap.args(["--die-with-parent", "--new-session", "--as-pid-1"]);
    for path in SYSTEM {
        match fs::read_link(path) {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(path),
            Err(_) => bwrap.args(["--ro-bind-try", path, path]),
        };
    }
    // Root's own id could write to /proc/sys.
    bwrap.args(["--proc", "/proc", "--remount-ro", "/proc"]);
    bwrap.args(["--dev", "/dev", "--hostname", "sandbox"]);
    bwrap
}

impl Jail {
    /// With nothing yet to write to but `/tmp`.
    pub fn new(sandbox: &Sandbox, recipe: &Recipe, build_dir: &Path) -> Self {
        let mut sandbox = sandbox.clone();
        let tools = TOOLS.into_iter().chain(recipe.tools.iter().map(String::as_str));
        let installed: BTreeSet<PathBuf> =
            tools.flat_map(|it| installation_of(it, &sandbox.lab)).collect();
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let libraries = env::split_paths(&libraries)
            .filter(|it| it.is_absolute() && !holds_secrets(it, &sandbox.lab));
        let mut shown: Vec<PathBuf> = installed.into_iter().chain(libraries).collect();
        shown.retain(|path| path.exists() && !SYSTEM.iter().any(|it| path.starts_with(it)));
        if let Method::Command(script, _) = &recipe.method {
            shown.extend(script.file.clone());
        }
        sandbox.shown.extend(shown);
        let (state, scratch) = (sandbox.lab.join("state"), build_dir.join("tmp"));
        sandbox.shown.retain(|path| *path != sandbox.lab && !path.starts_with(&state));
        let filled = vec![build_dir.join("build.log"), scratch.clone()];
        Self { sandbox, caps: recipe.caps, scratch, mounts: Vec::new(), filled }
    }

    pub fn reading(mut self, own: &Path, inside: &Path) -> Self {
        self.mounts.push(("--ro-bind", own.to_owned(), inside.to_owned()));
        self
    }

    /// For what lies in a place that is filled.
    pub fn writing(mut self, own: &Path, inside: &Path) -> Self {
        self.mounts.push(("--bind", own.to_owned(), inside.to_owned()));
        self
    }

    pub fn filling(mut self, own: &Path, inside: &Path) -> Self {
        self.filled.push(own.to_owned());
        self.writing(own, inside)
    }

    pub fn watchdog(&self) -> Watchdog {
        Watchdog::new(self.caps, self.filled.clone())
    }

    /// The command in the sandbox, with only the variables that it sets itself.
    pub fn around(&self, command: &Command) -> Result<Command> {
        process::remove_whole(&self.scratch)?;
        fs::create_dir(&self.scratch).or_lab_at("create", &self.scratch)?;
        let (command, lab, mut bwrap) = (command.as_std(), &self.sandbox.lab, bare());
        bwrap.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        bwrap.env("HOME", "/tmp").env_remove("TMPDIR").arg("--bind").arg(&self.scratch).arg("/tmp");
        let (inside, outside): (Vec<&PathBuf>, Vec<&PathBuf>) =
            self.sandbox.shown.iter().partition(|path| path.starts_with(lab));
        for path in outside {
            bwrap.arg("--ro-bind").args([path, path]);
        }
        bwrap.arg("--tmpfs").arg(lab);
        for path in inside {
            bwrap.arg("--ro-bind").args([path, path]);
        }
        for (option, own, inside) in &self.mounts {
            bwrap.arg(option).args([own, inside]);
        }
        // Each is memory that no process would be seen to use.
        for path in [lab, Path::new("/dev"), Path::new("/")] {
            bwrap.arg("--remount-ro").arg(path);
        }
        bwrap.arg("--chdir").arg(command.get_current_dir().unwrap_or(Path::new("/")));
        bwrap.args(["--", "prlimit"]).args(self.caps.as_limits());
        bwrap
            .args(["/bin/sh", "-c", RUN, "sh"])
            .arg(command.get_program())
            .args(command.get_args());
        Ok(bwrap)
    }
}

fn holds_secrets(directory: &Path, lab: &Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    lab.starts_with(directory)
        || [".local", ".cargo"].iter().any(|it| home.join(it).starts_with(directory))
}

/// What a program needs to run: the prefix that it is installed under, or at least its own parts.
fn installation_of(program: &str, lab: &Path) -> Vec<PathBuf> {
    let found = which::which(program).ok();
    let real = found.as_ref().and_then(|it| it.canonicalize().ok());
    let prefix_of =
        |file: &Path| Some(file.parent().filter(|it| it.ends_with("bin"))?.parent()?.to_owned());
    let parts = |file: PathBuf| match prefix_of(&file) {
        Some(prefix) if SYSTEM.iter().any(|it| file.starts_with(it)) => vec![prefix.join("bin")],
        Some(prefix) if holds_secrets(&prefix, lab) => {
            ["bin", "include", "lib", "lib64", "libexec"].map(|it| prefix.join(it)).into()
        }
        Some(prefix) => vec![prefix],
        None => vec![file],
    };
    found.into_iter().chain(real).flat_map(parts).collect()
}

/// What the lab's sandboxes have in common.
#[derive(Clone)]
pub struct Sandbox {
    /// Hidden, even if it lies among what is shown.
    pub lab: PathBuf,
    /// What it may read beside the system's programs and the toolchain.
    pub shown: Vec<PathBuf>,
    /// Whether the lab builds what it has fetched, and not only what its owner has at hand.
    pub has_trees: bool,
}

impl Sandbox {
    /// Why there can be none on this host, as the end of a sentence. Once there has been one, a
    /// passing fault fails a build, and does not let it out.
    pub async fn obstacle() -> Option<String> {
        static HAS_WORKED: AtomicBool = AtomicBool::new(false);
        if HAS_WORKED.load(Ordering::Relaxed) {
            return None;
        } else if which::which("bwrap").is_err() {
            return Some("bwrap is not installed".to_owned());
        }
        let mut probe = bare();
        probe.args(["--chdir", "/", "prlimit", "--core=0", "true"]);
        match process::capture(&mut probe, Duration::from_secs(30)).await {
            Ok(ran) if ran.status.success() => {
                HAS_WORKED.store(true, Ordering::Relaxed);
                None
            }
            Ok(ran) => {
                Some(format!("bwrap fails here: {}", text::one_line(&text::tail(&ran.stderr, 2))))
            }
            Err(error) => Some(error.message),
        }
    }

    /// For the owner of a host that can make none.
    pub async fn warning() -> Option<String> {
        Self::obstacle().await.map(|it| format!("{it}, so submitted code is refused, and a watched tree's Makefile can read all that the lab can"))
    }

    pub async fn require() -> Result<()> {
        let Some(obstacle) = Self::obstacle().await else { return Ok(()) };
        let error =
            Error::lab(format!("submitted code is only built in a sandbox, and {obstacle}"));
        Err(error.hint("install bubblewrap, and allow it user namespaces; see `slowhound doctor`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolchain_is_shown_whole_unless_the_lab_lies_in_its_prefix() {
        let scratch = tempfile::tempdir().unwrap();
        let (prefix, program) = (scratch.path(), scratch.path().join("bin/cc"));
        fs::create_dir(prefix.join("bin")).unwrap();
        fs::copy("/bin/sh", &program).unwrap();
        let shown = |lab: &Path| installation_of(program.to_str().unwrap(), lab);
        assert_eq!(shown(Path::new("/srv/lab"))[0], prefix);
        assert!(shown(&prefix.join("lab")).iter().all(|it| it.parent() == Some(prefix)));
    }
}
