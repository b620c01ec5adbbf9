//! What has been read once, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use slowhound_model::error::Result;
use slowhound_os::sync::locked;

pub struct Memo<T>(Mutex<BTreeMap<String, Arc<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    pub fn all(&self) -> BTreeMap<String, Arc<T>> {
        locked(&self.0).clone()
    }

    /// An error is not remembered.
    pub fn get(&self, name: &str, read: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        let mut known = locked(&self.0);
        if !known.contains_key(name) {
            known.insert(name.to_owned(), read()?);
        }
        Ok(Arc::clone(&known[name]))
    }
}
