//! What a benchmark's name says, where its source says nothing.

use std::collections::HashMap;

use super::Benchmark;

/// Of `RocksDB 9.0 - Test: Fill`, `RocksDB`; of `fio.read_iops`, `fio`.
pub fn suite_in(name: &str) -> String {
    let title = name.split(" - ").next().unwrap_or(name);
    let is_version =
        |word: &str| word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let mut words = title.split(' ');
    let first = words.next().unwrap_or(title);
    let mut parts = first.split(['.', '/', ':']);
    match (parts.next(), parts.next()) {
        (Some(start), Some(next)) if start.len() > 1 && !is_version(next) && next != "js" => {
            start.to_owned()
        }
        _ => [first]
            .into_iter()
            .chain(words.take_while(|it| !is_version(it)))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

/// For each benchmark, the place of the first that is the same measurement: the same name in
/// another unit, or that name followed by something like ` - Average Latency`.
pub fn measurements_of(benchmarks: &[Benchmark]) -> Vec<usize> {
    let units: HashMap<&str, &str> = benchmarks.iter().map(|it| (&*it.name, &*it.unit)).collect();
    let mut firsts: HashMap<&str, usize> = HashMap::new();
    let mut places = Vec::new();
    for (place, Benchmark { name, unit, measurement, .. }) in benchmarks.iter().enumerate() {
        let twin = name.rsplit_once(" - ").filter(|(start, end)| {
            let is_latency = end.to_lowercase().contains("latency") && !end.contains(':');
            is_latency && units.get(start).is_some_and(|other| other != unit)
        });
        let key = measurement.as_deref().or(twin.map(|it| it.0)).unwrap_or(name);
        places.push(*firsts.entry(key).or_insert(place));
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_is_the_name_before_its_version_or_its_first_dot() {
        for (name, suite) in [
            ("RocksDB 9.0 - Test: Fill", "RocksDB"),
            ("Timed Node.js Compilation 21 - Time", "Timed Node.js Compilation"),
            ("fio.read_iops", "fio"),
            ("7-Zip 1.2", "7-Zip"),
            ("x", "x"),
        ] {
            assert_eq!(suite_in(name), suite);
        }
    }

    #[test]
    fn another_unit_or_a_latency_is_the_same_measurement_and_another_option_is_not() {
        let benchmarks = [
            ("db - Clients: 8 - Average Latency", "ms"),
            ("db - Clients: 8", "TPS"),
            ("io", "IOPS"),
            ("io", "MB/s"),
            ("io - Test: Latency", "usec"),
            ("net - Latency", "usec"),
        ];
        let benchmarks = benchmarks.map(|(name, unit)| Benchmark {
            name: name.into(),
            unit: unit.into(),
            ..Benchmark::default()
        });
        assert_eq!(measurements_of(&benchmarks), [0, 0, 2, 2, 4, 5]);
    }
}
