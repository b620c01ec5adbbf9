//! What keeps a backup from acting as its lab.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::format;
use slowhound_store::Database;

use super::settings::Settings;
use super::values::DATABASE_FILE;

/// A lab is a backup for as long as it has this file.
#[derive(Default, Serialize, Deserialize)]
pub struct Backup {
    pub taken_at: i64,
    pub original: PathBuf,
}

fn path_in(root: &Path) -> PathBuf {
    root.join("state/backup.json")
}

impl Backup {
    /// One whose file is damaged is a backup all the same.
    pub fn at(root: &Path) -> Option<Self> {
        let path = path_in(root);
        path.exists().then(|| {
            serde_json::from_slice(&fs::read(&path).unwrap_or_default()).unwrap_or_default()
        })
    }

    pub fn mark(&self, root: &Path) -> Result<()> {
        let (path, json) = (path_in(root), serde_json::to_vec(self).unwrap_or_default());
        fs::write(&path, json).or_lab_at("write", &path)
    }

    pub fn unmark(root: &Path) -> Result<()> {
        fs::remove_file(path_in(root)).or_lab_at("remove", &path_in(root))
    }

    pub fn refusal(&self) -> Error {
        let (original, time) = (self.original.display(), format::time(self.taken_at));
        Error::input(format!(
            "this is a backup of {original} from {time} UTC, and can only be read"
        ))
        .hint("if that lab is gone, `slowhound restore` makes this one the lab")
    }
}

impl Settings {
    /// From all that the original may still be using.
    pub(super) fn cut_off(&mut self, root: &Path) {
        self.database = Database::Sqlite(root.join(DATABASE_FILE));
        (self.objects, self.mail.smtp, self.mail.inbox) = (None, None, None);
    }
}
