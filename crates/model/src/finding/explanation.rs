//! Why it got slower or faster: the functions whose share of the time changed, and the kernel's
//! counters that moved.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use slowhound_stats::median;
use utoipa::ToSchema;

use crate::costs::CacheLineChange;
use crate::request::{Function, Profile};

const MAX_COUNTERS: usize = 6;

/// A share must move by this many of its sampling errors, and by this many points.
const MIN_ERRORS: f64 = 2.0;
const MIN_POINTS: f64 = 0.1;

/// A counter must move the same way in all of at least so many pairs, and by so much.
const MIN_PAIRS: usize = 5;
const MIN_CHANGE_PCT: f64 = 3.0;
const MIN_COUNT: f64 = 100.0;
const MIN_PERCENTAGE: f64 = 2.0;

/// What the monitors saw in one run, by name. What is absent was zero.
pub type Monitored = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub profile: Option<ProfileChange>,
    pub counters: Vec<CounterChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProfileChange {
    /// `exact`, or what took the samples, or why there are none.
    pub source: String,
    /// Of the side that has fewer.
    pub samples: u64,
    /// Those that moved most come first.
    pub gained: Vec<FunctionChange>,
    pub lost: Vec<FunctionChange>,
    /// Only in an exact profile, where each instruction is a sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationChange>,
    /// The cache lines that gained, on a counted machine with several CPUs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<CacheLineChange>,
}

/// In instructions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OperationChange {
    pub base_per_op: f64,
    pub head_per_op: f64,
    /// The work of timers and RCU that is no part of the operation.
    pub base_timer_per_op: f64,
    pub head_timer_per_op: f64,
    /// Those that were counted.
    pub pairs: usize,
    /// False if the lab cannot tell which functions have other code.
    pub knows_code: bool,
}

/// A source line's instructions for each operation, within one function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LineChange {
    pub file: String,
    /// In the head, unless it was `removed`.
    pub line: u32,
    pub removed: bool,
    /// The one that has the line, which may have been inlined.
    pub function: String,
    pub base_per_op: f64,
    pub head_per_op: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FunctionChange {
    pub function: String,
    /// Its share of all samples.
    pub base_pct: f64,
    pub head_pct: f64,
    /// Its own instructions, in an exact profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_per_op: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head_per_op: Option<f64>,
    /// Whether its code differs between the two.
    pub changed: bool,
    pub callers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_lines: Vec<LineChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CounterChange {
    pub name: String,
    pub base: f64,
    pub head: f64,
}

impl Explanation {
    /// `pairs` and `profiles` have the base first; `changed` names the functions whose code differs.
    pub fn of(
        pairs: &[[Monitored; 2]],
        profiles: Option<[&Profile; 2]>,
        changed: &[String],
    ) -> Self {
        let mut counters = moved_counters(pairs);
        if let Some([base, head]) = profiles {
            let both = base.counters.iter().filter_map(|(name, &count)| {
                Some(CounterChange {
                    name: name.clone(),
                    base: count as f64,
                    head: *head.counters.get(name)? as f64,
                })
            });
            counters
                .extend(both.filter(|it| it.base > 0.0 && it.change_pct().abs() >= MIN_CHANGE_PCT));
        }
        Self { profile: profiles.map(|profiles| ProfileChange::of(profiles, changed)), counters }
    }
}

impl ProfileChange {
    fn of([base, head]: [&Profile; 2], changed: &[String]) -> Self {
        let samples = base.samples.min(head.samples);
        let source = if head.samples == 0 { &head.source } else { &base.source }.clone();
        let names: BTreeSet<&String> =
            base.functions.iter().chain(&head.functions).map(|it| &it.name).collect();
        let change = |name: &String| {
            let [before, after] =
                [base, head].map(|it| it.functions.iter().find(|own| own.name == *name));
            let share = |of: Option<&Function>, all: u64| {
                of.map_or(0.0, |it| 100.0 * it.samples as f64 / all as f64)
            };
            let (base_pct, head_pct) = (share(before, base.samples), share(after, head.samples));
            let error =
                (100.0 * (base_pct / base.samples as f64 + head_pct / head.samples as f64)).sqrt();
            let callers = if head_pct > base_pct { after } else { before }?.callers.clone();
            let has_moved = (head_pct - base_pct).abs() >= (MIN_ERRORS * error).max(MIN_POINTS);
            has_moved.then(|| FunctionChange {
                function: name.clone(),
                base_pct,
                head_pct,
                changed: changed.contains(name),
                callers,
                ..FunctionChange::default()
            })
        };
        let changes = names.into_iter().filter(|_| samples > 0).filter_map(change).collect();
        Self::ranking(source, samples, changes, MAX_FUNCTIONS)
    }

    /// Keeps `max` of the functions in each direction.
    pub fn ranking(source: String, samples: u64, mut all: Vec<FunctionChange>, max: usize) -> Self {
        all.sort_by(|a, b| b.growth().abs().total_cmp(&a.growth().abs()));
        let (mut gained, mut lost): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.growth() > 0.0);
        gained.truncate(max);
        lost.truncate(max);
        Self { source, samples, gained, lost, operation: None, lines: Vec::new() }
    }
}

impl FunctionChange {
    /// In instructions for an exact profile, and else in points of its share.
    pub fn growth(&self) -> f64 {
        self.head_per_op.unwrap_or(self.head_pct) - self.base_per_op.unwrap_or(self.base_pct)
    }
}

impl OperationChange {
    /// Tells code that has changed from code that only runs more or less.
    pub fn label_of(&self, function: &FunctionChange) -> Option<&'static str> {
        self.knows_code.then_some(match (function.changed, function.growth() > 0.0) {
            (true, _) => "changed",
            (false, true) => "runs more",
            (false, false) => "runs less",
        })
    }
}

impl LineChange {
    /// Such as `include/linux/file.h:45 fdput`.
    pub fn place_in(&self, function: &str) -> String {
        let inlined = if self.function == function { "" } else { &self.function };
        let removed = if self.removed { "removed: " } else { "" };
        format!("{removed}{}:{} {inlined}", self.file, self.line).trim_end().to_owned()
    }
}

impl CounterChange {
    pub fn change_pct(&self) -> f64 {
        100.0 * (self.head / self.base - 1.0)
    }
}

/// The largest changes first.
fn moved_counters(pairs: &[[Monitored; 2]]) -> Vec<CounterChange> {
    let names: BTreeSet<&String> = pairs.iter().flatten().flat_map(Monitored::keys).collect();
    let change = |name: &String| {
        let values = || {
            pairs.iter().map(|pair| pair.each_ref().map(|it| it.get(name).copied().unwrap_or(0.0)))
        };
        let [base, head] = [0, 1].map(|side| median(values().map(|pair| pair[side])));
        let change = CounterChange { name: name.clone(), base, head };
        let least = if name.ends_with('%') { MIN_PERCENTAGE } else { MIN_COUNT };
        let is_steady = values().all(|[before, after]| (after - before) * (head - base) > 0.0);
        (is_steady && base.max(head) >= least && change.change_pct().abs() >= MIN_CHANGE_PCT)
            .then_some(change)
    };
    let mut changes: Vec<CounterChange> =
        names.into_iter().filter(|_| pairs.len() >= MIN_PAIRS).filter_map(change).collect();
    let size = |it: &CounterChange| (it.head - it.base).abs() / it.head.max(it.base);
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    changes.truncate(MAX_COUNTERS);
    changes
}

pub const MAX_FUNCTIONS: usize = 5;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Kernel;

    fn profile(samples: u64, functions: &[(&str, u64)]) -> Profile {
        let function = |&(name, samples): &(&str, u64)| Function {
            name: name.into(),
            samples,
            callers: vec![],
        };
        let (functions, counters) = (functions.iter().map(function).collect(), Default::default());
        Profile {
            kernel: Kernel::Running,
            case: "c".into(),
            source: "perf".into(),
            samples,
            functions,
            counters,
        }
    }

    #[test]
    fn functions_are_held_against_their_shares_and_their_sampling_error() {
        let base = profile(1000, &[("big", 500), ("planted", 50), ("gone", 40)]);
        let head = profile(2000, &[("big", 1040), ("planted", 220), ("new", 30)]);
        let change = ProfileChange::of([&base, &head], &["planted".into()]);
        let brief = |all: &[FunctionChange]| -> Vec<_> {
            all.iter().map(|it| (it.function.clone(), it.growth(), it.changed)).collect()
        };
        assert_eq!(
            brief(&change.gained),
            [("planted".into(), 6.0, true), ("new".into(), 1.5, false)]
        );
        assert_eq!(brief(&change.lost), [("gone".into(), -4.0, false)]);
    }

    #[test]
    fn a_counter_must_move_one_way_in_every_pair() {
        let side = |values: [f64; 3]| {
            ["steady", "fickle", "tiny"].map(String::from).into_iter().zip(values).collect()
        };
        let pair = |fickle| [side([1000.0, 1000.0, 3.0]), side([1100.0, fickle, 9.0])];
        let pairs = [2000.0, 2000.0, 2000.0, 2000.0, 999.0].map(pair);
        assert_eq!(
            moved_counters(&pairs),
            [CounterChange { name: "steady".into(), base: 1000.0, head: 1100.0 }]
        );
        assert_eq!(moved_counters(&pairs[..4]), []);
    }
}
