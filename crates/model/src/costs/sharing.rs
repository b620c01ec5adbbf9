//! What the CPUs of a counted machine have to share.

use serde::{Deserialize, Serialize};
use slowhound_stats::{Better, Floor, percent_of};

use super::Costs;
use crate::suite::Metric;
use crate::text::format;

pub const COUNTED_METRICS: &str = "counted.*";

const INSTRUCTIONS: &str = "counted.instructions_per_op";
const ATOMICS: &str = "counted.atomics_per_op";
const TRANSFERS: &str = "counted.line_transfers_per_op";

/// `docs/sharing.md` has the noise that these are derived from.
pub const INSTRUCTIONS_FLOOR: Floor = Floor { absolute: 0.0, pct: 3.0 };
pub const ATOMICS_FLOOR: Floor = Floor { absolute: 0.5, pct: 0.0 };
pub const TRANSFERS_FLOOR: Floor = Floor { absolute: 0.75, pct: 5.0 };

/// A count below this is given as this, since no ratio can be taken of zero.
const RESOLUTION: f64 = 0.01;

/// Of one case in one boot, without the timers' work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    pub atomics: u64,
    pub transfers: u64,
    /// Those that moved most.
    pub lines: Vec<CacheLine>,
}

/// One line, or the like lines of several objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheLine {
    /// For bytes that one CPU writes and another uses, and for those that only lie beside such.
    pub true_transfers: u64,
    pub false_transfers: u64,
    pub atomics: u64,
    /// It moves only because the linker has put these variables side by side, and is in no total.
    pub is_of_layout: bool,
    /// The busiest first.
    pub accesses: Vec<Access>,
    pub locks: Vec<Lock>,
}

/// Of one instruction under one chain of callers, on all CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Access {
    /// The instruction, and then each call: a symbol's place, and an offset in that.
    pub stack: Vec<(usize, u64)>,
    /// In the line.
    pub byte: u8,
    pub size: u8,
    pub is_write: bool,
    /// A global, and the offset in it.
    pub variable: Option<(String, u64)>,
    pub runs: u64,
    pub transfers: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    pub byte: u8,
    /// How often it was taken, and the instructions that its holders' CPUs ran meanwhile.
    pub times: u64,
    pub instructions: u64,
}

pub fn floor_of(metric: &str) -> Floor {
    match metric {
        INSTRUCTIONS => INSTRUCTIONS_FLOOR,
        ATOMICS => ATOMICS_FLOOR,
        TRANSFERS => TRANSFERS_FLOOR,
        _ => Floor::NONE,
    }
}

/// Of a metric's value, as steps go by it.
pub fn log_level(metric: &str, value: f64) -> f64 {
    floor_of(metric).level_of(value).ln()
}

/// For readers. A step alone does not tell the change of a metric that may be near zero.
pub fn step_text(metric: &str, step: f64) -> String {
    let (floor, sign) = (floor_of(metric), if step > 0.0 { '+' } else { '-' });
    match floor.is_absolute() {
        true => format!("{sign}{} or more", floor.absolute),
        false => format::change(percent_of(step)),
    }
}

pub fn is_counted(metric: &str) -> bool {
    metric == INSTRUCTIONS || is_of_sharing(metric)
}

pub fn is_of_sharing(metric: &str) -> bool {
    [ATOMICS, TRANSFERS].contains(&metric)
}

impl CacheLine {
    pub fn transfers(&self) -> u64 {
        self.true_transfers + self.false_transfers
    }
}

impl Costs {
    pub fn metrics(&self) -> [Metric; 3] {
        [
            (INSTRUCTIONS, self.total(false), "instructions"),
            (ATOMICS, self.sharing.atomics, "atomics"),
            (TRANSFERS, self.sharing.transfers, "transfers"),
        ]
        .map(|(name, count, unit)| {
            Metric::new(name, self.per_op(count).max(RESOLUTION), unit, Better::Lower)
        })
    }
}
