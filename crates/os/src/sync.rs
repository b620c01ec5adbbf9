//! State that the threads of one process share.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// True only once for each key. It is for a warning that `serve` would otherwise repeat for months.
pub fn is_first(key: &str) -> bool {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    locked(&SEEN).insert(key.to_owned())
}
