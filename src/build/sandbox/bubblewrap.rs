//! What a sandbox can see and do.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use tokio::process::Command;

use super::{INPUT, OUTPUT, Sandbox};
use crate::error::{Context, Result};
use crate::{process, text};

const PROGRAM: &str = "slowhound";

/// Read-only, where the host has them. Of `/etc`, only what finds programs and libraries.
const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];

fn bare() -> Command {
    let mut bwrap = Command::new(which::which("bwrap").unwrap_or_else(|_| "bwrap".into()));
    // Its own environment shows in the sandbox's /proc.
    bwrap.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default()).env("HOME", "/tmp");
    // Started by root, it would keep its capabilities.
    bwrap.args([
        "--unshare-all",
        "--unshare-user",
        "--cap-drop",
        "ALL",
        "--die-with-parent",
        "--new-session",
    ]);
    for path in SYSTEM {
        match fs::read_link(path) {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(path),
            Err(_) => bwrap.args(["--ro-bind-try", path, path]),
        };
    }
    // Root's own id could write to /proc/sys.
    bwrap.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    bwrap.args(["--hostname", "sandbox", "--chdir", "/"]);
    bwrap
}

/// The error ends a sentence.
pub async fn probe() -> std::result::Result<(), String> {
    which::which("bwrap").map_err(|_| "bwrap is not installed")?;
    let tried =
        process::capture(bare().args(["/bin/sh", "-c", ":"]), Duration::from_secs(30)).await;
    match tried {
        Ok(captured) if captured.status.success() => Ok(()),
        Ok(captured) => {
            Err(format!("bwrap fails here: {}", text::one_line(&text::tail(&captured.stderr, 2))))
        }
        Err(error) => Err(error.message),
    }
}

/// `script` is the lab's build command.
pub fn command(
    sandbox: &Sandbox,
    script: Option<&Path>,
    [tree, input, output]: [&PathBuf; 3],
) -> Result<Command> {
    let mut bwrap = bare();
    let (inside, outside): (Vec<&Path>, Vec<&Path>) = sandbox
        .shown
        .iter()
        .map(PathBuf::as_path)
        .chain(script)
        .filter(|path| **path != sandbox.lab && !path.starts_with(sandbox.lab.join("state")))
        .partition(|path| path.starts_with(&sandbox.lab));
    for path in outside {
        bwrap.arg("--ro-bind").args([path, path]);
    }
    bwrap.arg("--tmpfs").arg(&sandbox.lab);
    for path in inside {
        bwrap.arg("--ro-bind").args([path, path]);
    }
    // A copy, since an upgrade may have removed the file that this process was started from.
    fs::copy("/proc/self/exe", input.join(PROGRAM)).or_lab_at("write to", input)?;
    bwrap.arg("--ro-bind").arg(input).arg(INPUT).arg("--bind").arg(output).arg(OUTPUT);
    bwrap.arg("--bind").arg(tree).arg(sandbox.trusted.source());
    // The compiler's command line must stay as it was for the copied objects, but no cache is shared.
    bwrap.env("CCACHE_DISABLE", "1").args(["--", &format!("{INPUT}/{PROGRAM}"), "sandboxed-build"]);
    Ok(bwrap)
}
