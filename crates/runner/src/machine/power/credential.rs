//! The files that let the lab switch a machine.

use std::path::Path;

use slowhound_model::error::{Error, Result};
use slowhound_os::file;

/// A password or a certificate. Only this host needs it, so its lack is the lab's fault.
pub fn credential_in(path: &Path) -> Result<Vec<u8>> {
    file::read(path, file::MAX_WRITTEN_BYTES).map_err(|it| Error::lab(it.message))
}
