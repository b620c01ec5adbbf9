//! Values that are slow to make. A recent one is served while the next is made.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::sync::locked;

/// What is made faster than this is always waited for.
const QUICK: Duration = Duration::from_millis(25);

/// A value rests for this many times what it took, so visitors cannot keep a core busy with it.
const REST: u32 = 20;

const MAX_VALUES: usize = 16;

pub struct Cache<V> {
    /// An older value is not served, and one is not made again within the first fifth of it.
    lifetime: Duration,
    slots: Mutex<HashMap<String, Slot<V>>>,
}

struct Made<V> {
    value: Arc<V>,
    at: Instant,
    took: Duration,
}

struct Slot<V> {
    last: Option<Arc<Made<V>>>,
    next: Option<Making<V>>,
    used_at: Instant,
}

type Making<V> = Shared<BoxFuture<'static, Result<Arc<Made<V>>>>>;

impl<V: Send + Sync + 'static> Cache<V> {
    pub fn lasting(lifetime: Duration) -> Self {
        Self { lifetime, slots: Mutex::default() }
    }

    pub fn forget(&self) {
        locked(&self.slots).clear();
    }

    pub async fn get(
        &self,
        key: String,
        making: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Result<Arc<V>> {
        let next = {
            let mut slots = locked(&self.slots);
            slots.values_mut().for_each(Slot::settle);
            if !slots.contains_key(&key) && slots.len() >= MAX_VALUES {
                let idle = slots.iter().filter(|it| it.1.next.is_none());
                let oldest = idle.min_by_key(|it| it.1.used_at).map(|it| it.0.clone());
                slots.remove(&oldest.ok_or_else(|| Error::lab("too many pages are being made"))?);
            }
            let used_at = Instant::now();
            let slot = slots.entry(key).or_insert(Slot { last: None, next: None, used_at });
            slot.used_at = used_at;
            match slot.last.clone().filter(|it| it.took > QUICK && it.at.elapsed() < self.lifetime)
            {
                Some(last) => {
                    if last.at.elapsed() > (last.took * REST).max(self.lifetime / 5) {
                        slot.next.get_or_insert_with(|| start(making));
                    }
                    return Ok(Arc::clone(&last.value));
                }
                None => slot.next.get_or_insert_with(|| start(making)).clone(),
            }
        };
        Ok(Arc::clone(&next.await?.value))
    }
}

/// It goes on if its visitor leaves.
fn start<V: Send + Sync + 'static>(
    making: impl Future<Output = Result<V>> + Send + 'static,
) -> Making<V> {
    let task = tokio::spawn(async {
        let started = Instant::now();
        let value = Arc::new(making.await?);
        Ok(Arc::new(Made { value, at: Instant::now(), took: started.elapsed() }))
    });
    task.map(|ended| ended.or_lab("cannot make the page").flatten()).boxed().shared()
}

impl<V> Slot<V> {
    fn settle(&mut self) {
        if let Some(made) = self.next.clone().and_then(FutureExt::now_or_never) {
            (self.last, self.next) = (made.ok(), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn slowly(value: u32) -> Result<u32> {
        tokio::time::sleep(2 * QUICK).await;
        Ok(value)
    }

    #[tokio::test]
    async fn a_slow_value_is_served_again_until_it_is_forgotten_or_too_old() {
        let cached = Cache::lasting(Duration::MAX);
        let get = async |key: &str, value| *cached.get(key.into(), slowly(value)).await.unwrap();
        assert_eq!([get("a", 1).await, get("a", 2).await, get("b", 3).await], [1, 1, 3]);
        cached.forget();
        assert_eq!(get("a", 4).await, 4);

        let cached = Cache::lasting(Duration::ZERO);
        assert!(cached.get("a".into(), async { Err(Error::lab("no")) }).await.is_err());
        for value in [1, 2] {
            assert_eq!(*cached.get("a".into(), slowly(value)).await.unwrap(), value);
        }
    }
}
