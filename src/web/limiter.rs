//! Room for so many at once, of which no client can take all.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use slowhound_os::sync::locked;

use super::rate::client_at;

#[derive(Clone)]
pub struct Limiter {
    max: usize,
    max_for_one: usize,
    taken: Arc<Mutex<Vec<Option<IpAddr>>>>,
}

/// It is free again when this is dropped.
pub struct Permit(Limiter, Option<IpAddr>);

impl Limiter {
    pub fn new(max: usize, max_for_one: usize) -> Self {
        Self { max, max_for_one, taken: Arc::default() }
    }

    /// Without an address, as for a proxy, only the total counts.
    pub fn take(&self, address: Option<IpAddr>) -> Option<Permit> {
        let (client, mut taken) = (address.map(client_at), locked(&self.taken));
        let own = taken.iter().filter(|it| it.is_some() && **it == client).count();
        (taken.len() < self.max && own < self.max_for_one).then(|| {
            taken.push(client);
            Permit(self.clone(), client)
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut taken = locked(&self.0.taken);
        if let Some(place) = taken.iter().position(|it| *it == self.1) {
            taken.swap_remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_client_leaves_room_for_the_others() {
        let limiter = Limiter::new(3, 2);
        let take = |last: u8| limiter.take(Some([10, 0, 0, last].into()));
        let held = [take(1), take(1), take(1), take(2), take(3)];
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(held);
        assert!(take(1).is_some());
    }
}
