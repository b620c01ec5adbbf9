//! Builds under bubblewrap, since a Makefile can run anything.
//!
//! A build runs in one on its lasting build directory. Submitted code gets a copy of that, and `submitted`
//! keeps it apart.

mod bubblewrap;
mod caps;
mod inside;
mod submitted;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use slowhound_model::error::{Error, Result};

pub use bubblewrap::Jail;
pub use caps::Caps;
pub use inside::build_inside;
pub use submitted::Untrusted;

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
    /// Why there can be none on this host. Once there has been one, a passing fault fails a build,
    /// and does not let it out.
    pub async fn obstacle() -> Option<String> {
        static HAS_WORKED: AtomicBool = AtomicBool::new(false);
        if HAS_WORKED.load(Ordering::Relaxed) {
            return None;
        }
        bubblewrap::probe().await.map(|()| HAS_WORKED.store(true, Ordering::Relaxed)).err()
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
