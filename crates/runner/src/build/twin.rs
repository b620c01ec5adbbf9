//! A kernel without a build, for a commit that differs from a built one only in what no build reads.

use std::path::Path;
use std::{fs, io};

use slowhound_model::error::{Context, Result};
use slowhound_model::request::Built;
use slowhound_os::process::{Lock, copy_durably};
use slowhound_stats::CommitId;

use super::digest_of;
use super::sources::Sources;
use super::workspace::{IMAGE_FILE, LOCK_FILE, SOURCES_FILE, Workspace};
use crate::git::Mirror;

impl Workspace {
    /// Keeps a copy of the twin's kernel for the commit, if a build is sure to give the same.
    pub async fn take_from(
        &self,
        (twin, built): (&CommitId, &Built),
        commit: &CommitId,
        mirror: &Mirror,
    ) -> Result<bool> {
        let (from, to) = (self.cache_dir(twin, 0), self.cache_dir(commit, 0));
        let (Ok(listing), Ok(changes)) =
            (fs::read_to_string(from.join(SOURCES_FILE)), mirror.changes(twin, commit).await)
        else {
            return Ok(false);
        };
        let sources = Sources::from_text(&listing);
        if !changes.iter().all(|change| sources.is_surely_unread(change)) {
            return Ok(false);
        }
        fs::create_dir_all(&to).or_lab_at("create", &to)?;
        let _other_builders = Lock::exclusive(&to.join(LOCK_FILE)).await?;
        // `gc` or another build may be at the twin, so only the copy tells whether it was whole.
        let fresh = to.join("image.new");
        let is_whole = copy_all_but_image(&from, &to).is_ok()
            && copy_durably(&from.join(IMAGE_FILE), &fresh).is_ok()
            && digest_of(&fresh, &to).is_ok_and(|digest| digest == built.image);
        if is_whole {
            fs::rename(&fresh, to.join(IMAGE_FILE)).or_lab_at("rename", &fresh)?;
        }
        Ok(is_whole)
    }
}

fn copy_all_but_image(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type()?.is_dir() {
            copy_all_but_image(&entry.path(), &to.join(name))?;
        } else if name != IMAGE_FILE && name != LOCK_FILE {
            copy_durably(&entry.path(), &to.join(name))?;
        }
    }
    Ok(())
}
