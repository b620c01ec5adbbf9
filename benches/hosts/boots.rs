//! When each machine was busy, by its own script's account and not by slowhound's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// By machine, each boot's start and end. One that is under way ends at infinity.
pub struct Boots(BTreeMap<String, Vec<[f64; 2]>>);

pub struct Window {
    pub ended: usize,
    /// A share of all machines' time.
    pub busy: f64,
    /// From a boot's end to the start of the machine's next.
    pub median_gap: f64,
    pub longest_gap: f64,
}

pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

impl Boots {
    pub fn read(log: &Path) -> Self {
        let mut all: BTreeMap<String, Vec<[f64; 2]>> = BTreeMap::new();
        for line in fs::read_to_string(log).unwrap_or_default().lines() {
            let [machine, event, time] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let (own, time) = (all.entry(machine.to_owned()).or_default(), time.parse().unwrap());
            match (event, own.last_mut()) {
                ("end", Some(latest)) => latest[1] = time,
                (_, latest) => {
                    // A boot that was cut short is time lost.
                    latest
                        .into_iter()
                        .filter(|it| it[1].is_infinite())
                        .for_each(|it| it[1] = it[0]);
                    own.push([time, f64::INFINITY]);
                }
            }
        }
        Self(all)
    }

    pub fn machines(&self) -> usize {
        self.0.len()
    }

    pub fn within(&self, [from, to]: [f64; 2]) -> Window {
        let (mut busy, mut gaps) = (0.0, Vec::new());
        for own in self.0.values() {
            for (place, [start, end]) in own.iter().enumerate() {
                busy += (end.min(to) - start.max(from)).max(0.0);
                if (from..to).contains(end) {
                    gaps.push(own.get(place + 1).map_or(to, |next| next[0]) - end);
                }
            }
        }
        gaps.sort_by(f64::total_cmp);
        Window {
            ended: gaps.len(),
            busy: busy / (self.machines() as f64 * (to - from)),
            median_gap: gaps.get(gaps.len() / 2).copied().unwrap_or(0.0),
            longest_gap: gaps.last().copied().unwrap_or(0.0),
        }
    }
}
