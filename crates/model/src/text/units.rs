//! Values with units, as LKP's job and host files spell them.
//!
//! Each reader's error says what it expected.

use std::time::Duration;

pub type Parsed<T> = Result<T, &'static str>;

/// Splits `1.5 G` into its number and its unit in lower case.
fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim().to_lowercase()))
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let within = time_in(text).filter(|time| time.as_secs_f64() <= 604_800.0);
    within.ok_or("a time from 1ms to 1w, such as 500ms, 30s, 5m or 1h")
}

/// In the lab's settings, where a bare number could mean days, and `M` months.
pub fn long_duration(text: &str) -> Parsed<Duration> {
    let is_plain = text.trim_end().ends_with(|c: char| c.is_alphabetic() && c != 'M');
    time_in(text)
        .filter(|_| is_plain)
        .ok_or("one number with s, m (minutes), h, d or w, such as 90m or 30d")
}

fn time_in(text: &str) -> Option<Duration> {
    let (number, unit) = number_and_unit(text)?;
    let seconds = match unit.as_str() {
        "ms" => number / 1000.0,
        "" | "s" => number,
        "m" | "min" => number * 60.0,
        "h" => number * 3600.0,
        "d" => number * 86_400.0,
        "w" => number * 604_800.0,
        _ => return None,
    };
    (0.001..1e10)
        .contains(&seconds)
        .then(|| Duration::from_millis((seconds * 1000.0).round() as u64))
}

/// Bytes. Every multiple is a power of 1024.
pub fn size(text: &str) -> Parsed<u64> {
    const EXPECTED: &str = "a size such as 4k, 64M or 16G";
    let (number, unit) = number_and_unit(text).ok_or(EXPECTED)?;
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b'));
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|known| *known == prefix.unwrap_or(&unit))
        .ok_or(EXPECTED)?;
    let bytes = number * 1024_f64.powi(power as i32);
    (1.0..1e18).contains(&bytes).then_some(bytes as u64).ok_or(EXPECTED)
}

/// A positive whole number. LKP lets letters say what is counted: `64t`, `1x`, `256fpd`.
pub fn count(text: &str) -> Parsed<u64> {
    let text = text.trim();
    let digits = ["t", "x", "fpd", "d", "ops"].iter().find_map(|what| text.strip_suffix(what));
    let digits = digits.unwrap_or(text);
    match digits.parse() {
        Ok(count @ 1..=1_000_000_000) => Ok(count),
        _ => Err("a whole number from 1 to 1000000000"),
    }
}

/// A count, or a percentage of the machine's CPUs, which is never rounded below one.
pub fn tasks(text: &str, nr_cpu: u64) -> Parsed<u64> {
    match number_and_unit(text) {
        Some((percent, unit)) if unit == "%" && percent > 0.0 && percent <= 1e6 => {
            Ok(((percent * nr_cpu as f64 / 100.0) as u64).max(1))
        }
        _ => count(text).map_err(|_| "a number of tasks such as 4, or 50% of the CPUs"),
    }
}

pub fn percent(text: &str) -> Parsed<f64> {
    match number_and_unit(text) {
        Some((percent, unit)) if matches!(&*unit, "" | "%") && percent > 0.0 && percent < 100.0 => {
            Ok(percent)
        }
        _ => Err("a percentage above 0 and below 100, such as 1%"),
    }
}

pub fn port(text: &str) -> Parsed<u16> {
    text.parse().ok().filter(|&port| port > 0).ok_or("a port from 1 to 65535")
}

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

/// As in LKP, any word but a "no" means yes.
pub fn flag(text: &str) -> bool {
    boolean(text).unwrap_or(!text.starts_with(['0', 'n']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        let read = |text| duration(text).map(|d| d.as_millis()).ok();
        let texts = ["300", "300s", "5m", "1.5 h", "20ms", "0", "5 parsecs", "1e9"];
        let expected = [300_000, 300_000, 300_000, 5_400_000, 20].map(Some);
        assert_eq!(texts.map(read)[..5], expected);
        assert_eq!(texts.map(read)[5..], [None; 3]);
        assert_eq!(long_duration("30 D"), Ok(Duration::from_secs(30 * 86_400)));
        assert!(["30", "6M", "1y", "1h30m"].iter().all(|text| long_duration(text).is_err()));
    }

    #[test]
    fn sizes_are_binary_however_spelt() {
        for text in ["4G", "4g", "4GB", "4 GiB", "4096M"] {
            assert_eq!(size(text), Ok(4 << 30), "{text}");
        }
        assert_eq!(size("9B"), Ok(9));
        assert!(size("4,5G").is_err() && size("9999P").is_err());
    }

    #[test]
    fn tasks_follow_the_machine() {
        let read = |text| tasks(text, 8).ok();
        let texts = ["50%", "1600%", "10%", "64t", "3", "0", "-1"];
        let expected = [Some(4), Some(128), Some(1), Some(64), Some(3), None, None];
        assert_eq!(texts.map(read), expected);
    }
}
