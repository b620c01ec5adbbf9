//! A copy of all that a lab could not make again, and how such a copy becomes the lab.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::MailId;
use slowhound_os::clock;
use slowhound_os::process::Lock;
use slowhound_store::objects::Location;
use slowhound_store::{Database, Hold, LEAD, MailState};

use super::Admin;
use crate::lab::{Backup, DATABASE_FILE, Lab, SETTINGS_FILE};

/// A link in the place of one of these is followed.
const OWN_DIRECTORIES: [&str; 3] = ["jobs", "machines", "suites"];

pub struct Restored {
    pub backup: Backup,
    pub held_mails: Vec<MailId>,
    pub revoked_tokens: Vec<String>,
}

impl Admin<'_> {
    /// Returns the directory, which appears whole or not at all.
    pub async fn back_up(&self, target: &Path) -> Result<PathBuf> {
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
        let backup =
            Backup::at(root).unwrap_or(Backup { taken_at: clock::now(), original: root.clone() });
        backup.mark(staging.path())?;

        // First, so that git and the programs have all that it names.
        self.store.copy_into(&staging.path().join(DATABASE_FILE)).await?;
        self.artifacts.receive_trees().await?;
        self.artifacts.receive_programs().await?;
        self.mirror.copy_to(&state.join("git")).await?;

        let mut skipped =
            vec![self.lab.state(), staging.path().canonicalize().or_lab_at("find", parent)?];
        if let Some(Location::Directory(objects)) = &self.lab.settings.objects {
            skipped.extend(objects.canonicalize());
        }
        if let Database::Sqlite(file) = &self.store.database {
            skipped.extend(
                ["", "-wal", "-shm", ".lock"].map(|it| format!("{}{it}", file.display()).into()),
            );
        }
        copy(root, staging.path(), &skipped).or_lab_at("copy", root)?;
        for directory in OWN_DIRECTORIES.into_iter().filter(|it| root.join(it).is_symlink()) {
            let own = staging.path().join(directory);
            fs::remove_file(&own)
                .and_then(|()| copy(&root.join(directory), &own, &skipped))
                .or_lab_at("copy", root)?;
        }
        let programs = self.lab.state().join("programs");
        if programs.exists() {
            copy(&programs, &state.join("programs"), &[]).or_lab_at("copy", &programs)?;
        }
        rustix::fs::syncfs(fs::File::open(&staging).or_lab_at("open", parent)?)
            .or_lab_at("write to", parent)?;
        fs::rename(&staging, &target).or_lab_at("write", &target).map(|()| target)
    }

    /// Safe to repeat: it stops being a backup last.
    pub async fn restore(&self) -> Result<Restored> {
        let (root, store) = (&self.lab.root, &self.store);
        let backup = Backup::at(root).ok_or_else(|| {
            Error::input(format!("{} is not a backup", root.display())).hint("give one with --lab")
        })?;
        if is_served(&backup.original) {
            let error =
                Error::input(format!("{} is still being served", backup.original.display()));
            return Err(error.hint("stop it first, or both would send the same mail"));
        }
        let settings = self.lab.settings_for_one_host()?;
        let mut restored = Restored { backup, held_mails: Vec::new(), revoked_tokens: Vec::new() };
        for token in store.tokens().await?.into_iter().filter(|it| it.revoked_at.is_none()) {
            store.revoke_token(&token.name).await?;
            restored.revoked_tokens.push(token.name);
        }
        store.sign_all_out().await?;
        for mut it in store.queued_mails().await? {
            (it.state, it.delivery.hold) = (MailState::Held, Some(Hold::Restored));
            store.update_mail(&it).await?;
            restored.held_mails.push(it.id);
        }
        self.artifacts.disown_objects().await?;
        self.lab.replace_settings(&settings)?;
        Backup::unmark(root).map(|()| restored)
    }
}

/// On this host.
fn is_served(root: &Path) -> bool {
    let lead =
        Lab::read(root.to_owned()).map(|lab| lab.settings.database.lock_of(LEAD, &lab.locks()));
    lead.is_ok_and(|path| path.exists() && matches!(Lock::try_exclusive(&path), Ok(None)))
}

/// Repositories and other labs that lie in the directory are left out. A link to a file becomes
/// that file, since the copy must outlast the original and never write to it.
fn copy(from: &Path, to: &Path, skipped: &[PathBuf]) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, kind, own) = (entry.path(), entry.file_type()?, to.join(entry.file_name()));
        let is_foreign = [".git", "HEAD", SETTINGS_FILE].iter().any(|it| path.join(it).exists());
        if skipped.contains(&path) {
            continue;
        } else if path.is_file() {
            fs::copy(&path, own)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(&path)?, own)?;
        } else if kind.is_dir() && !is_foreign {
            copy(&path, &own, skipped)?;
        }
    }
    Ok(())
}
