//! What the CPUs of a counted machine have to share, and how that differs between two kernels.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slowhound_stats::Better;
use utoipa::ToSchema;

use super::{Costs, rounded};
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
}

/// Lines that go by a name or a writer in common. Neither lasts: addresses differ from boot to boot,
/// and a new writer may rename a line.
#[derive(Default)]
struct Kin<'a>(BTreeSet<&'a String>);

impl<'a> Kin<'a> {
    fn all_in(pairs: &'a [[Costs; 2]]) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for line in pairs.iter().flatten().flat_map(|it| &it.sharing.lines) {
            let own = BTreeSet::from_iter(line.writers.iter().chain([&line.name]));
            let related = all.extract_if(.., |it| !it.0.is_disjoint(&own)).flat_map(|it| it.0);
            let merged = related.chain(own.clone()).collect();
            all.push(Self(merged));
        }
        all
    }

    fn lines_in<'c>(&self, costs: &'c Costs) -> impl Iterator<Item = &'c CacheLine> {
        costs.sharing.lines.iter().filter(|it| self.0.contains(&it.name))
    }
}

/// The largest first. There are none unless the total has grown.
pub(super) fn lines_that_gained(pairs: &[[Costs; 2]]) -> Vec<CacheLineChange> {
    // The mean of each side, if every pair has grown by so much.
    let grown = |count: &dyn Fn(&Costs) -> u64, least: f64| {
        let each = pairs.iter().map(|pair| pair.each_ref().map(|it| it.per_op(count(it))));
        let mean = |side: usize| each.clone().map(|it| it[side]).sum::<f64>() / pairs.len() as f64;
        each.clone().all(|[base, head]| head - base >= least).then(|| [mean(0), mean(1)])
    };
    let change = |kin: Kin| {
        grown(&|it| it.sharing.transfers, FLOOR)?;
        let [base, head] =
            grown(&|it| kin.lines_in(it).map(CacheLine::transfers).sum(), FLOOR / 2.0)?;
        let falsely = grown(&|it| kin.lines_in(it).map(|it| it.false_transfers).sum(), f64::MIN)?;
        let CacheLine { name, fields, writers, readers, .. } =
            kin.lines_in(&pairs.first()?[1]).next()?.clone();
        let sharing = (falsely[1] - falsely[0] < (head - base) / 2.0).to_string();
        let [base_per_op, head_per_op] = [base, head].map(rounded);
        Some(CacheLineChange { name, fields, sharing, writers, readers, base_per_op, head_per_op })
    };
    let mut lines = Vec::from_iter(Kin::all_in(pairs).into_iter().filter_map(change));
    let growth = |it: &CacheLineChange| it.head_per_op - it.base_per_op;
    lines.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    lines.truncate(MAX_LINES);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line has its writers, of which the first names it, and its transfers in one operation.
    fn costs(lines: &[(&str, u64)]) -> Costs {
        let line = |&(writers, true_transfers): &(&str, u64)| {
            let writers = Vec::from_iter(writers.split(' ').map(str::to_owned));
            let name = format!("data of {}", writers[0]);
            CacheLine { name, writers, true_transfers, ..CacheLine::default() }
        };
        let (transfers, lines) =
            (lines.iter().map(|it| it.1).sum(), lines.iter().map(line).collect());
        Costs {
            operations: 1.0,
            sharing: Sharing { atomics: 0, transfers, lines },
            ..Costs::default()
        }
    }

    #[test]
    fn a_line_that_a_new_writer_renames_keeps_its_earlier_transfers() {
        let base = costs(&[("send", 6), ("exit", 2)]);
        let head = costs(&[("altstack send", 7), ("exit", 2)]);
        let [line] = &lines_that_gained(&[[base.clone(), head.clone()]])[..] else { panic!() };
        assert_eq!(
            (&*line.name, line.base_per_op, line.head_per_op),
            ("data of altstack", 6.0, 7.0)
        );
        assert_eq!(lines_that_gained(&[[head, base]]), []);
    }
}
