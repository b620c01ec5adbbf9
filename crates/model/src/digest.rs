//! Names for contents. Equal names mean equal contents.

use serde::Serialize;
use sha2::{Digest as _, Sha256};
use slowhound_stats::Digest;

/// 128 bits: collision-free in practice, and short enough for a directory name.
pub fn of_bytes(bytes: &[u8]) -> Digest {
    hex::encode(&Sha256::digest(bytes)[..16]).into()
}

/// `value` must serialise the same way every time, so no hash maps.
pub fn of_value(value: &impl Serialize) -> Digest {
    of_bytes(&serde_json::to_vec(value).unwrap_or_default())
}
