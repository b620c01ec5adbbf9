//! Builds under bubblewrap, since a Makefile can run anything.
//!
//! A build runs in one on its lasting build directory. Submitted code gets a copy of that, and `submitted`
//! keeps it apart.

mod bubblewrap;
mod caps;
mod inside;
mod submitted;

use std::sync::atomic::{AtomicBool, Ordering};

pub use bubblewrap::{Jail, Sandbox};
pub use caps::Caps;
pub use inside::build_inside;
pub use submitted::Untrusted;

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
}
