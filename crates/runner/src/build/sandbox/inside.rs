//! The part of a build that runs in the sandbox. What it prints is the build's log.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Instant;

use git2::FileMode;
use slowhound_model::error::{Context, Result};
use slowhound_os::process::read_log;

use super::submitted::{INPUT, JOB_FILE, OUTPUT, SandboxedBuild, UNFINISHED};
use crate::build::modules;
use crate::build::steps::Steps;
use crate::build::workspace::{BuildError, Workspace};
use crate::entries_in;
use crate::git::Exported;

/// Returns the log and the exit status.
pub async fn build_inside() -> Result<(String, u8)> {
    let (input, output) = (Path::new(INPUT), Path::new(OUTPUT));
    let json = fs::read(input.join(JOB_FILE)).or_lab("this command is slowhound's own")?;
    let SandboxedBuild { build_dir, files, spec, timeout } =
        serde_json::from_slice(&json).or_lab("cannot read what is to be built")?;
    let workspace =
        Workspace { kernels: output.to_owned(), ccache: build_dir.join("ccache"), build_dir };
    // All are removed first, since a file may take the place of a directory.
    for file in &files {
        let path = workspace.source().join(&file.path);
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    for (place, file) in files.iter().enumerate() {
        let path = workspace.source().join(&file.path);
        put(file, &input.join(place.to_string()), &path).or_lab_at("write", file.path.as_ref())?;
    }

    let steps = Steps { log: workspace.log(), timeout, started: Instant::now(), jail: None };
    let attempt = workspace.carry_out(&spec, &steps, output, &output.join("image")).await;
    for module in entries_in(&output.join(modules::DIRECTORY)) {
        fs::rename(module.path(), output.join(module.file_name()))
            .or_lab("cannot hand a module out")?;
    }
    let log = read_log(&workspace.log(), 16 << 20);
    Ok(match attempt {
        Ok(_) if output.join("image").exists() => (log, 0),
        Ok(_) => (format!("{log}error: the build made no image\n"), 1),
        Err(BuildError::Failed(status)) => (log, status.code().map_or(u8::MAX, |code| code as u8)),
        Err(BuildError::Excess(_)) => (log, UNFINISHED),
        Err(BuildError::Error(error)) => (format!("{log}{error}\n"), UNFINISHED),
    })
}

fn put(file: &Exported, contents: &Path, path: &Path) -> std::io::Result<()> {
    let Some(mode) = file.mode else {
        return Ok(());
    };
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if mode == u32::from(FileMode::Link) {
        return symlink(OsStr::from_bytes(&fs::read(contents)?), path);
    }
    fs::copy(contents, path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o777))
}
