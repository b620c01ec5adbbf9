//! What has been read once, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use slowhound_model::error::Result;

pub struct Memo<T>(Mutex<BTreeMap<String, Arc<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    /// An error is not remembered.
    pub fn get(&self, name: &str, read: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) {
            known.insert(name.to_owned(), read()?);
        }
        Ok(Arc::clone(&known[name]))
    }
}
