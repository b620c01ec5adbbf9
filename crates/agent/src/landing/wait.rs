//! Waits for a device.

use std::thread;
use std::time::{Duration, Instant};

/// Drivers find their devices in the background.
pub fn soon<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let give_up = Instant::now() + Duration::from_secs(30);
    loop {
        match look() {
            None if Instant::now() < give_up => thread::sleep(Duration::from_millis(50)),
            found => return found,
        }
    }
}
