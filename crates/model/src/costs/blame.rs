//! From the lines whose cost has moved to the commits that touched them.
//!
//! Each stack's move is charged to its innermost function in which a commit has touched a line that
//! ran. So a commit answers for the unchanged code that it has made run more, and work that it has
//! only moved between functions cancels. Stacks without such a function go to the commit that has
//! moved work to or from them, as one does that defers work.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::{Hunk, LineCost, line_after};
use super::{Costs, Hints, Lead, TIMER};

/// A declaration or a brace has no instruction, but changes those beside it.
const NEARBY_LINES: u32 = 3;

/// A neighbour's claim to a function, in instructions, beside those of lines that ran.
const CLAIM_OF_A_NEIGHBOUR: f64 = 0.01;

/// What one commit does to one file. Both sets have the base's line numbers first, then the head's.
pub struct Edit {
    commit: usize,
    file: String,
    touched: [BTreeSet<u32>; 2],
    nearby: [BTreeSet<u32>; 2],
}

impl Edit {
    /// `to_ends` has the hunks from its parent to the base, and from itself to the head.
    pub fn of(commit: usize, file: String, hunks: &[Hunk], to_ends: [&[Hunk]; 2]) -> Self {
        let lines = |margin: u32| {
            [0, 1].map(|side| {
                let spans = hunks.iter().map(|it| match side {
                    0 => (it.old_start, it.old_lines),
                    _ => (it.new_start, it.new_lines),
                });
                let own = spans.flat_map(|it| it.0.saturating_sub(margin)..it.0 + it.1 + margin);
                own.filter_map(|line| line_after(to_ends[side], line)).collect()
            })
        };
        Self { commit, file, touched: lines(0), nearby: lines(NEARBY_LINES) }
    }
}

/// `lines` goes by function, in the base and in the head, and `changed` has the functions whose code
/// differs. A lead has at least `min_growth`, in every pair.
pub fn blame(
    case: &str,
    pairs: &[[Costs; 2]],
    lines: [&BTreeMap<String, Vec<LineCost>>; 2],
    changed: &BTreeSet<String>,
    edits: &[Edit],
    min_growth: f64,
) -> Hints {
    let claims = claims(lines, changed, edits);
    let mut growths = BTreeMap::<usize, Vec<f64>>::new();
    for (number, pair) in pairs.iter().enumerate() {
        for (commit, growth) in growths_in(pair, &claims, min_growth) {
            growths.entry(commit).or_insert_with(|| vec![0.0; pairs.len()])[number] = growth;
        }
    }
    let lead = |(&commit, own): (&usize, &Vec<f64>)| {
        let growth = own.iter().sum::<f64>() / own.len() as f64;
        let is_steady = own.iter().all(|it| it / growth >= 0.5);
        (is_steady && growth.abs() >= min_growth).then_some(Lead { commit, growth, revert: None })
    };
    let mut leads = Vec::from_iter(growths.iter().filter_map(lead));
    leads.sort_by(|a, b| b.growth.abs().total_cmp(&a.growth.abs()));
    let on_path = BTreeSet::from_iter(claims.values().flat_map(BTreeMap::keys).copied());
    let on_path = on_path.into_iter().collect();
    Hints { case: case.to_owned(), leads, on_path, near_path: Vec::new() }
}

/// By commit, as shares of the base's operation.
fn growths_in(pair: &[Costs; 2], claims: &Claims, min_growth: f64) -> BTreeMap<usize, f64> {
    let whole = pair[0].per_op(pair[0].total(false));
    // Both go by the innermost function.
    let mut claimed = BTreeMap::<usize, BTreeMap<&str, f64>>::new();
    let mut unclaimed = BTreeMap::<&str, f64>::new();
    for (costs, sign) in pair.iter().zip([-1.0, 1.0]) {
        for (stack, cost) in costs.by_stack().into_iter().filter(|it| it.0[0] != TIMER) {
            let (function, growth) = (stack[stack.len() - 1], sign * cost / whole);
            let Some(own) = stack.iter().rev().find_map(|it| claims.get(it)) else {
                *unclaimed.entry(function).or_default() += growth;
                continue;
            };
            let all: f64 = own.values().sum();
            for (&commit, claim) in own {
                *claimed.entry(commit).or_default().entry(function).or_default() +=
                    growth * claim / all;
            }
        }
    }
    let moved = |own: &BTreeMap<&str, f64>| -> f64 {
        let both = own.iter().filter_map(|(name, here)| Some((here, unclaimed.get(name)?)));
        both.filter(|it| it.0 * it.1 < 0.0).map(|it| it.0.abs().min(it.1.abs())).sum()
    };
    let movers = claimed.iter().map(|(&commit, own)| (commit, moved(own)));
    let mover = movers.filter(|it| it.1 >= min_growth).max_by(|a, b| a.1.total_cmp(&b.1));
    let afar = |commit| mover.filter(|it| it.0 == commit).map_or(0.0, |_| unclaimed.values().sum());
    claimed
        .iter()
        .map(|(&commit, own)| (commit, own.values().sum::<f64>() + afar(commit)))
        .collect()
}

/// By function and commit: how far the cost of its new lines is from that of its old ones, with
/// their callees. It is never zero.
type Claims<'a> = BTreeMap<&'a str, BTreeMap<usize, f64>>;

fn claims<'a>(
    lines: [&'a BTreeMap<String, Vec<LineCost>>; 2],
    changed: &BTreeSet<String>,
    edits: &[Edit],
) -> Claims<'a> {
    let mut by_file = BTreeMap::<&str, Vec<&Edit>>::new();
    edits.iter().for_each(|edit| by_file.entry(&edit.file).or_default().push(edit));
    let mut claims = Claims::new();
    for (side, sign) in [(0, -1.0), (1, 1.0)] {
        // A diff that only shuffles a header touches lines of functions that it leaves as they were.
        for (function, costs) in lines[side].iter().filter(|it| changed.contains(it.0)) {
            for LineCost { locations, own, called } in costs {
                let mut touching = BTreeMap::<usize, bool>::new();
                for at in locations {
                    let edits = by_file.get(&*at.file).into_iter().flatten();
                    for edit in edits.filter(|it| it.nearby[side].contains(&at.line)) {
                        *touching.entry(edit.commit).or_default() |=
                            edit.touched[side].contains(&at.line);
                    }
                }
                for (commit, is_touched) in touching {
                    let claim = claims.entry(function).or_default().entry(commit).or_default();
                    *claim += if is_touched { sign * (own + called) } else { 0.0 };
                }
            }
        }
    }
    for claim in claims.values_mut().flat_map(BTreeMap::values_mut) {
        *claim = claim.abs().max(CLAIM_OF_A_NEIGHBOUR);
    }
    claims
}
