//! File locks. The kernel releases them when their holder dies.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use slowhound_model::error::{Context, Result};

pub struct Lock {
    _held: File,
}

type Attempt = fn(&File) -> std::result::Result<(), TryLockError>;

impl Lock {
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        Self::try_by(path, File::try_lock)
    }

    pub async fn exclusive(path: &Path) -> Result<Self> {
        Self::wait_by(path, File::try_lock).await
    }

    pub async fn shared(path: &Path) -> Result<Self> {
        Self::wait_by(path, File::try_lock_shared).await
    }

    /// Polls, since a blocking call could not be interrupted.
    async fn wait_by(path: &Path, attempt: Attempt) -> Result<Self> {
        loop {
            if let Some(lock) = Self::try_by(path, attempt)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn try_by(path: &Path, attempt: Attempt) -> Result<Option<Self>> {
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
        }
        let file = File::create(path).or_lab_at("create", path)?;
        match attempt(&file) {
            Ok(()) => Ok(Some(Self { _held: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).or_lab_at("lock", path),
        }
    }
}
