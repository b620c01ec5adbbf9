//! Costs by source line, and how a diff moves lines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Costs, Symbol, rounded};
use crate::finding::LineChange;

/// Of one function. A line must have this share of the function's move.
const MAX_LINES: usize = 3;
const MIN_SHARE: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// Where a symbol's instructions come from, from this offset up to the next row's. An inlined
/// function comes first, and then each call that it was inlined at.
pub type Row = (u64, Vec<Location>);

/// For each operation.
#[derive(Clone, Debug, PartialEq)]
pub struct LineCost {
    pub locations: Vec<Location>,
    pub own: f64,
    pub called: f64,
}

/// Without context. A side without lines starts at the line before the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hunk {
    pub old_start: u32,
    pub old_lines: u32,
    pub new_start: u32,
    pub new_lines: u32,
}

/// None if the hunks remove it.
pub fn line_after(hunks: &[Hunk], line: u32) -> Option<u32> {
    let end = |start: u32, lines: u32| start + lines.max(1);
    let has_begun = |it: &&Hunk| it.old_start + u32::from(it.old_lines == 0) <= line;
    let Some(last) = hunks.iter().rfind(has_begun) else { return Some(line) };
    Some(
        line.checked_sub(end(last.old_start, last.old_lines))?
            + end(last.new_start, last.new_lines),
    )
}

impl LineCost {
    /// By function, the mean of these boots. `rows_of` gives no rows for a symbol that is not wanted.
    pub fn all_in<'a>(
        boots: impl ExactSizeIterator<Item = &'a Costs>,
        mut rows_of: impl FnMut(&Symbol) -> Vec<Row>,
    ) -> BTreeMap<String, Vec<Self>> {
        let (share, mut symbols) = (1.0 / boots.len() as f64, BTreeMap::new());
        for costs in boots {
            for symbol in costs.symbols.iter().filter(|it| !it.blocks.is_empty()) {
                let key = (symbol.function(), &symbol.name, symbol.size);
                let (rows, sums) = symbols.entry(key).or_insert_with(|| {
                    let rows = rows_of(symbol);
                    let sums = vec![(0.0, 0.0); rows.len()];
                    (rows, sums)
                });
                for block in symbol.blocks.iter().filter(|_| !rows.is_empty()) {
                    let (mut offset, mut row) = (block.offset, 0);
                    for size in block.sizes.chars().filter_map(|digit| digit.to_digit(16)) {
                        row = rows.partition_point(|it| it.0 <= offset).saturating_sub(1);
                        sums[row].0 += share * costs.per_op(block.runs);
                        offset += u64::from(size);
                    }
                    sums[row].1 += share * costs.per_op(block.called);
                }
            }
        }
        let mut functions = BTreeMap::<String, Vec<Self>>::new();
        for ((function, ..), (rows, sums)) in symbols {
            let ran = rows.into_iter().zip(sums).filter(|it| it.1.0 > 0.0 && !it.0.1.is_empty());
            for ((_, locations), (own, called)) in ran {
                let cost = Self { locations, own, called };
                functions.entry(function.to_owned()).or_default().push(cost);
            }
        }
        functions
    }
}

/// The lines that have most of a function's move. `diff` has the hunks from the base to the head.
pub fn line_changes(
    [base, head]: [&[LineCost]; 2],
    diff: &BTreeMap<String, Vec<Hunk>>,
    moved: f64,
) -> Vec<LineChange> {
    let mut lines = BTreeMap::<(Location, bool), [f64; 2]>::new();
    for (side, cost) in base.iter().map(|it| (0, it)).chain(head.iter().map(|it| (1, it))) {
        let at = &cost.locations[0];
        let hunks = diff.get(&at.file).filter(|_| side == 0);
        let line = hunks.map_or(Some(at.line), |hunks| line_after(hunks, at.line));
        let key = (Location { line: line.unwrap_or(at.line), ..at.clone() }, line.is_none());
        lines.entry(key).or_default()[side] += cost.own;
    }
    let share = |cost: &[f64; 2]| (cost[1] - cost[0]) / moved;
    let mut lines = Vec::from_iter(lines.into_iter().filter(|it| share(&it.1) >= MIN_SHARE));
    lines.sort_by(|a, b| share(&b.1).total_cmp(&share(&a.1)));
    let change = |((Location { file, line, function }, removed), cost): (_, [f64; 2])| {
        let [base_per_op, head_per_op] = cost.map(rounded);
        LineChange { file, line, function, removed, base_per_op, head_per_op }
    };
    lines.into_iter().take(MAX_LINES).map(change).collect()
}
