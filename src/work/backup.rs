//! A copy of all that a lab could not make again, which is itself a lab.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Site;
use crate::error::{Context, Error, Result};
use crate::objects::Place;

impl Site {
    /// Returns the directory, which appears whole or not at all, and the database's file in it.
    pub async fn back_up(&self, target: &Path) -> Result<(PathBuf, PathBuf)> {
        let target = std::path::absolute(target).or_input_at("find", target)?;
        if target.exists() {
            return Err(Error::input(format!("{} exists already", target.display())));
        }
        let parent = target.parent().unwrap_or(&target);
        // It may hold passwords.
        let staging = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)
            .or_input_at("write to", parent)?;
        let (root, state) = (&self.lab.root, staging.path().join("state"));
        fs::create_dir(&state).or_lab_at("create", &state)?;
        // First, so that git and the programs have all that it names.
        let database = self.store.copy_into(&state).await?;
        self.receive_trees().await?;
        self.receive_programs().await?;
        self.mirror.copy_to(&state.join("git")).await?;

        let mut skipped =
            vec![self.lab.state(), staging.path().canonicalize().or_lab_at("find", parent)?];
        if let Some(Place::Directory(objects)) = &self.lab.settings.objects {
            skipped.extend(objects.canonicalize());
        }
        copy(root, staging.path(), &skipped).or_lab_at("copy", root)?;
        let programs = self.lab.state().join("programs");
        if programs.exists() {
            copy(&programs, &state.join("programs"), &[]).or_lab_at("copy", &programs)?;
        }
        fs::rename(&staging, &target).or_lab_at("write", &target)?;
        Ok((target, database.strip_prefix(&staging).unwrap_or(&database).to_owned()))
    }
}

/// Repositories and other labs that lie in the directory are left out, and links stay links.
fn copy(from: &Path, to: &Path, skipped: &[PathBuf]) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, kind, own) = (entry.path(), entry.file_type()?, to.join(entry.file_name()));
        let is_foreign =
            [".git", "HEAD", crate::lab::SETTINGS_FILE].iter().any(|it| path.join(it).exists());
        if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(&path)?, own)?;
        } else if kind.is_file() {
            fs::copy(&path, own)?;
        } else if kind.is_dir() && !is_foreign && !skipped.contains(&path) {
            copy(&path, &own, skipped)?;
        }
    }
    Ok(())
}
