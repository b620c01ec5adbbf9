//! What the CPUs of a counted machine have to share, and how that differs between two kernels.

use serde::{Deserialize, Serialize};
use slowhound_stats::Better;
use utoipa::ToSchema;

use super::{Costs, means, rounded};
use crate::suite::Metric;

pub const COUNTED_METRICS: &str = "counted.*";

const INSTRUCTIONS: &str = "counted.instructions_per_op";
const ATOMICS: &str = "counted.atomics_per_op";
const TRANSFERS: &str = "counted.line_transfers_per_op";

/// For each operation. `docs/sharing.md` has the noise that this is derived from.
const FLOOR: f64 = 0.5;

/// A count below this is given as this, since no ratio can be taken of zero.
const RESOLUTION: f64 = 0.01;

const MAX_LINES: usize = 5;

/// Of one case in one boot, without the timers' work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    pub atomics: u64,
    pub transfers: u64,
    /// Those that moved most.
    pub lines: Vec<CacheLine>,
}

/// One line, or all those of one kind of object. Its lists have the busiest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CacheLine {
    pub name: String,
    pub fields: Vec<String>,
    pub writers: Vec<String>,
    pub readers: Vec<String>,
    /// For bytes that one CPU writes and another uses, and for those that only lie beside such.
    pub true_transfers: u64,
    pub false_transfers: u64,
}

/// A line that moves more often on the head, where its lists are from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CacheLineChange {
    pub name: String,
    pub fields: Vec<String>,
    /// `true` or `false`: the kind that has grown more.
    pub sharing: String,
    pub writers: Vec<String>,
    pub readers: Vec<String>,
    /// Its transfers.
    pub base_per_op: f64,
    pub head_per_op: f64,
}

/// The least change that counts, for a metric that may be near zero.
pub fn floor_of(metric: &str) -> Option<f64> {
    [ATOMICS, TRANSFERS].contains(&metric).then_some(FLOOR)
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

    fn line(&self, name: &str) -> Option<&CacheLine> {
        self.sharing.lines.iter().find(|it| it.name == name)
    }
}

/// The largest first. A line that has only changed its name leaves the total level, so there are
/// none unless that has grown.
pub(super) fn lines_that_gained(pairs: &[[Costs; 2]]) -> Vec<CacheLineChange> {
    let grows = |count: &dyn Fn(&Costs) -> u64, least: f64| {
        pairs
            .iter()
            .all(|[base, head]| head.per_op(count(head)) - base.per_op(count(base)) >= least)
    };
    if !grows(&|it| it.sharing.transfers, FLOOR) {
        return Vec::new();
    }
    let by_name = |count: fn(&CacheLine) -> u64| {
        means(pairs, move |costs| {
            costs.sharing.lines.iter().map(|it| (&it.name, costs.per_op(count(it)))).collect()
        })
    };
    let falsely = by_name(|it| it.false_transfers);
    let change = |(name, [base, head]): (&String, [f64; 2])| {
        grows(&|it| it.line(name).map_or(0, CacheLine::transfers), FLOOR / 2.0).then_some(())?;
        let CacheLine { fields, writers, readers, .. } = pairs.first()?[1].line(name)?.clone();
        let is_true = falsely[name][1] - falsely[name][0] < (head - base) / 2.0;
        Some(CacheLineChange {
            name: name.clone(),
            fields,
            sharing: is_true.to_string(),
            writers,
            readers,
            base_per_op: rounded(base),
            head_per_op: rounded(head),
        })
    };
    let mut lines = Vec::from_iter(by_name(CacheLine::transfers).into_iter().filter_map(change));
    let growth = |it: &CacheLineChange| it.head_per_op - it.base_per_op;
    lines.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    lines.truncate(MAX_LINES);
    lines
}
