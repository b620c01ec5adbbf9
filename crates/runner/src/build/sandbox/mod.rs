//! Builds under bubblewrap, since a Makefile can run anything.
//!
//! A build runs in one on its lasting build directory. Submitted code gets a copy of that, and `submitted`
//! keeps it apart.

mod bubblewrap;
mod caps;
mod inside;
mod submitted;

pub use bubblewrap::{Jail, Sandbox};
pub use caps::Caps;
pub use inside::build_inside;
pub use submitted::Untrusted;
