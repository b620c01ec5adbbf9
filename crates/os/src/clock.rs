//! The time of day, in seconds since 1970.

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub fn now() -> i64 {
    moved().unwrap_or_else(|| chrono::Utc::now().timestamp())
}

/// What is stored with a later time is from a clock that was ahead, and does not count.
pub fn last_day() -> std::ops::Range<i64> {
    now() - DAY..now() + HOUR
}

/// Tests live through weeks by writing the time into a file. A release build has no such hook.
fn moved() -> Option<i64> {
    let file = std::env::var_os("SLOWHOUND_TEST_CLOCK").filter(|_| cfg!(debug_assertions))?;
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}
