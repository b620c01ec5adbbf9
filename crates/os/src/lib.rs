//! What the other crates need of the host: processes, locks, files, the clock and HTTP.

pub mod clock;
pub mod file;
pub mod http;
pub mod process;
pub mod sync;
