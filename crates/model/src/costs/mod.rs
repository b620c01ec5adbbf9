//! Exact costs: the instructions that a counted machine has run, by function and by caller.

mod blame;
mod bouncing;
mod change;
mod coverage;
mod lines;
mod objects;
mod sharing;
mod statement;
#[cfg(test)]
mod tests;
mod types;

use std::cmp::max_by_key;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

pub use blame::{Edit, blame};
pub use bouncing::{CacheLineChange, FieldChange, LockChange, lines_that_gained, may_have_gained};
pub use change::{CostChange, StackChange};
pub use coverage::{CountedPatch, Coverage, CoveredFunction, are_unrun, may_act_from_afar};
pub use lines::{Hunk, LineCost, Location, Row, line_after, line_changes};
pub use objects::DebugInfo;
pub use sharing::{
    ATOMICS_FLOOR, Access, COUNTED_METRICS, CacheLine, INSTRUCTIONS_FLOOR, Lock, Sharing,
    TRANSFERS_FLOOR, floor_of, is_counted, is_of_sharing, log_level, step_text,
};
pub use types::{Member, MemberKind, Structure, Types};

use crate::request::{Function, Kernel, Profile};

/// A profile's source.
pub const EXACT: &str = "exact";

/// Stands above the stacks of the work that no operation has asked for.
pub const TIMER: &str = "[timer and RCU]";

/// A digest leaves out the functions with less than this share of an operation.
const MIN_SHARE_IN_DIGEST: f64 = 0.0025;

const MAX_CALLERS: usize = 6;

/// Of one case in one boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// The benchmark's own, which all counts are divided by.
    pub operations: f64,
    pub symbols: Vec<Symbol>,
    /// A tree of calls, with callers first.
    pub frames: Vec<Frame>,
    /// Nothing with one CPU.
    #[serde(default)]
    pub sharing: Sharing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    /// With the compiler's suffix and its module, as in `xas_load.part.0[ext4]`.
    pub name: String,
    /// Up to the next symbol.
    pub size: u64,
    pub blocks: Vec<Block>,
}

/// Instructions that run one after the other.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Block {
    pub offset: u64,
    /// A hexadecimal digit for each.
    pub sizes: String,
    pub runs: u64,
    /// The instructions under the call that it ends in.
    pub called: u64,
}

/// A function under one chain of callers. Symbols and frames go by their places.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Frame {
    pub caller: Option<usize>,
    pub symbol: usize,
    pub instructions: u64,
    pub is_timer: bool,
}

/// A boot has some ten thousand blocks and frames, so both are stored without their fields' names.
impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { offset, sizes, runs, called } = self;
        (offset, sizes, runs, called).serialize(serializer)
    }
}

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { caller, symbol, instructions, is_timer } = self;
        (caller, symbol, instructions, is_timer).serialize(serializer)
    }
}

/// What a boot keeps for good: its dearest functions, in instructions for each operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CostDigest {
    pub per_op: f64,
    pub functions: BTreeMap<String, f64>,
}

/// What the counts of some pairs say of two kernels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub changes: Vec<CostChange>,
    /// Only for the ends of a bisection.
    pub hints: Vec<Hints>,
    /// The functions whose code differs. None unless both kernels were built here.
    pub coverage: Option<Vec<CoveredFunction>>,
    /// The cases that ran, but whose counts were lost.
    #[serde(default)]
    pub uncounted: Vec<String>,
}

/// What one case's counts say of the commits between the ends, by their index in the request's graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hints {
    pub case: String,
    /// The largest first.
    pub leads: Vec<Lead>,
    /// Those that touch lines which ran, or their neighbours.
    pub on_path: Vec<usize>,
    /// Those that touch a file which has such lines, or one that may act from afar, as a header does.
    pub near_path: Vec<usize>,
}

/// A commit under whose lines the cost has moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lead {
    pub commit: usize,
    /// As a share of the base's operation. Above zero for more instructions.
    pub growth: f64,
}

impl Symbol {
    /// Without the suffixes, whose numbers follow from other code.
    pub fn function(&self) -> &str {
        let end = self.name.bytes().position(|it| it == b'.' || it == b'[');
        end.filter(|&end| end > 0).map_or(&self.name, |end| &self.name[..end])
    }
}

impl Costs {
    pub fn per_op(&self, instructions: u64) -> f64 {
        instructions as f64 / self.operations
    }

    /// Of the operations themselves, or with `is_timer` of the rest.
    pub fn total(&self, is_timer: bool) -> u64 {
        self.frames.iter().filter(|it| it.is_timer == is_timer).map(|it| it.instructions).sum()
    }

    pub fn function_of(&self, frame: &Frame) -> &str {
        self.symbols[frame.symbol].function()
    }

    /// Not those that only wait for a callee. Timers' work is among them.
    pub fn symbols_that_ran(&self) -> impl Iterator<Item = &Symbol> {
        let ran = self.frames.iter().filter(|it| it.instructions > 0).map(|it| it.symbol);
        BTreeSet::from_iter(ran).into_iter().map(|it| &self.symbols[it])
    }

    /// Each function's own instructions for one operation.
    pub fn by_function(&self) -> BTreeMap<&str, f64> {
        let mut functions = BTreeMap::new();
        for frame in self.frames.iter().filter(|it| !it.is_timer && it.instructions > 0) {
            *functions.entry(self.function_of(frame)).or_default() +=
                self.per_op(frame.instructions);
        }
        functions
    }

    /// How often one operation enters each function that it enters at all.
    fn calls(&self) -> BTreeMap<&str, f64> {
        let mut calls = BTreeMap::new();
        for symbol in self.symbols.iter().filter(|it| !it.name.contains(".cold")) {
            for entry in symbol.blocks.iter().filter(|it| it.offset == 0) {
                *calls.entry(symbol.function()).or_default() += self.per_op(entry.runs);
            }
        }
        calls
    }

    /// For one operation, with the outermost caller first.
    pub fn by_stack(&self) -> BTreeMap<Vec<&str>, f64> {
        let (mut chains, mut stacks) = (Vec::<Vec<&str>>::new(), BTreeMap::new());
        for frame in &self.frames {
            let mut chain = frame.caller.map_or_else(Vec::new, |it| chains[it].clone());
            // A part that the compiler has split off is no call of the source's.
            if chain.last() != Some(&self.function_of(frame)) {
                chain.push(self.function_of(frame));
            }
            if frame.instructions > 0 {
                let stack = [&[TIMER][..usize::from(frame.is_timer)], &chain].concat();
                *stacks.entry(stack).or_default() += self.per_op(frame.instructions);
            }
            chains.push(chain);
        }
        stacks
    }

    pub fn digest(&self) -> CostDigest {
        let per_op = self.per_op(self.total(false));
        let dear = self.by_function().into_iter().filter(|it| it.1 >= MIN_SHARE_IN_DIGEST * per_op);
        let functions = dear.map(|(name, cost)| (name.to_owned(), rounded(cost))).collect();
        CostDigest { per_op: rounded(per_op), functions }
    }

    /// Each instruction is a sample.
    pub fn profile(&self, kernel: &Kernel, case: &str) -> Profile {
        let mut heaviest = BTreeMap::<&str, &Frame>::new();
        for frame in self.frames.iter().filter(|it| !it.is_timer) {
            let known = heaviest.entry(self.function_of(frame)).or_insert(frame);
            *known = max_by_key(frame, *known, |it| it.instructions);
        }
        let function = |(name, cost): (&str, f64)| {
            let chain = successors(Some(heaviest[name]), |it| Some(&self.frames[it.caller?]));
            let mut chain = Vec::from_iter(chain.map(|it| self.function_of(it)));
            chain.dedup();
            Function {
                name: name.to_owned(),
                samples: (cost * self.operations).round() as u64,
                callers: chain[1..].iter().take(MAX_CALLERS).map(|&it| it.to_owned()).collect(),
            }
        };
        let mut functions = Vec::from_iter(self.by_function());
        functions.sort_by(|a, b| b.1.total_cmp(&a.1));
        Profile {
            kernel: kernel.clone(),
            case: case.to_owned(),
            source: EXACT.to_owned(),
            samples: self.total(false),
            functions: functions.into_iter().take(400).map(function).collect(),
            counters: [("operations".to_owned(), self.operations.round() as u64)].into(),
        }
    }
}

/// Nearest first, from the function's stack that weighs most.
fn callers_of<'a>(
    function: &str,
    stacks: impl Iterator<Item = (&'a Vec<&'a str>, f64)>,
) -> Vec<String> {
    let own = stacks.filter(|it| it.0.last() == Some(&function) && it.0[0] != TIMER);
    let heaviest = own.max_by(|a, b| a.1.total_cmp(&b.1)).into_iter();
    let callers = heaviest.flat_map(|it| it.0.iter().rev().skip(1).take(MAX_CALLERS));
    callers.map(|&it| it.to_owned()).collect()
}

/// To a hundredth of an instruction.
fn rounded(cost: f64) -> f64 {
    (100.0 * cost).round() / 100.0
}

/// Of the base and of the head, over the pairs. What a boot lacks is zero.
fn means<'a, K: Ord>(
    pairs: &'a [[Costs; 2]],
    costs_of: impl Fn(&'a Costs) -> BTreeMap<K, f64>,
) -> BTreeMap<K, [f64; 2]> {
    let mut means = BTreeMap::<K, [f64; 2]>::new();
    for (side, costs) in pairs.iter().flat_map(|pair| pair.iter().enumerate()) {
        for (key, cost) in costs_of(costs) {
            means.entry(key).or_default()[side] += cost / pairs.len() as f64;
        }
    }
    means
}

/// Whether some function has grown by this share of an operation from `earlier` to every one of
/// `now`. The `base`'s boots show how much it varies by itself.
pub fn has_grown([base, earlier, now]: [&[CostDigest]; 3], min_share: f64) -> bool {
    const SPREADS: f64 = 3.0;
    let range = |boots: &[CostDigest], function: &String| {
        let costs = boots.iter().map(|it| it.functions.get(function).copied().unwrap_or(0.0));
        costs.fold((f64::INFINITY, 0.0_f64), |(low, high), it| (low.min(it), high.max(it)))
    };
    let (Some(latest), [_, _, ..], [_, ..]) = (now.first(), base, earlier) else { return false };
    latest.functions.keys().any(|function| {
        let (low, high) = range(base, function);
        let growth = range(now, function).0 - range(earlier, function).1;
        growth >= (min_share * latest.per_op).max(SPREADS * (high - low))
    })
}
