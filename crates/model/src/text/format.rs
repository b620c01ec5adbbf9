//! Numbers as people read them. ASCII only: they also go into mail.

use std::time::Duration;

/// Whole above a thousand, else four significant digits.
pub fn value(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    } else if !(1e-6..1e15).contains(&value.abs()) {
        return format!("{value:.3e}");
    }
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}

pub fn change(percent: f64) -> String {
    match format!("{percent:+.1}%").as_str() {
        "-0.0%" | "+0.0%" => "0.0%".to_owned(),
        text => text.to_owned(),
    }
}

/// For each operation.
pub fn instructions(count: f64) -> String {
    if count.abs() < 999.95 { format!("{count:.1}") } else { format!("{count:.0}") }
}

pub fn instructions_change(count: f64) -> String {
    format!("{}{}", if count < 0.0 { "" } else { "+" }, instructions(count))
}

pub fn interval([low, high]: [Option<f64>; 2]) -> String {
    let bound = |percent: Option<f64>| percent.map_or_else(|| "?".to_owned(), change);
    format!("{} .. {}", bound(low), bound(high))
}

/// A ratio, with the base at 100.
pub fn score(ratio: f64) -> String {
    if ratio < 1e4 { format!("{:.1}", 100.0 * ratio) } else { value(100.0 * ratio) }
}

pub fn scores([low, high]: [f64; 2]) -> String {
    format!("{} .. {}", score(low), score(high))
}

pub fn chance(p: f64) -> String {
    match p {
        ..1e-4 => "<0.0001".to_owned(),
        ..0.01 => format!("{p:.4}"),
        _ => format!("{p:.3}"),
    }
}

pub fn hours(hours: f64) -> String {
    seconds(3600.0 * hours)
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..600 if seconds % 60 != 0 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// For an estimate, where finer steps would claim more than it knows.
pub fn rough(time: Duration) -> String {
    let step = if time.as_secs() < 120 { 10 } else { 60 };
    duration(Duration::from_secs((time.as_secs() / step + 1) * step))
}

pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// In UTC, to the minute.
pub fn time(since_1970: i64) -> String {
    let time = chrono::DateTime::from_timestamp(since_1970, 0).unwrap_or_default();
    time.naive_utc().to_string().chars().take("2026-01-01 00:00".len()).collect()
}

/// For an amount on disk.
pub fn bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).clamp(1, 4);
    let unit = ["K", "M", "G", "T"][power as usize - 1];
    format!("{:.1}{unit}", bytes as f64 / 1024_f64.powi(power as i32))
}

/// As a machine's file would give it.
pub fn size(bytes: u64) -> String {
    match bytes >> 20 {
        megabytes if megabytes % 1024 == 0 => format!("{}G", megabytes / 1024),
        megabytes => format!("{megabytes}M"),
    }
}

/// "1 boot", "2 boots".
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_four_digits() {
        let shown = [123_456.7, 12.3456, 0.012_346, 0.0, 1.5e-12].map(value);
        assert_eq!(shown, ["123457", "12.35", "0.01235", "0", "1.500e-12"]);
    }

    #[test]
    fn an_interval_shows_a_missing_bound_and_no_negative_zero() {
        assert_eq!(interval([None, Some(-0.01)]), "? .. 0.0%");
    }
}
