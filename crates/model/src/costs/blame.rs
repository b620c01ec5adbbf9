//! From the lines whose cost has moved to the commits that touched them.
//!
//! Each stack's move is charged to its innermost function in which a commit has touched a line that
//! ran. So a commit answers for the unchanged code that it has made run more, and work that it has
//! only moved between functions cancels. Stacks without such a function go to the commit that has
//! moved work to or from them, as one does that defers work. So do those of a bystander: a commit whose
//! own lines, with all that they call, cost what they did.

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
    /// Whether no other commit of the range has touched the same lines.
    is_intact: bool,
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
        let touched: [BTreeSet<u32>; 2] = lines(0);
        let all: u32 = hunks.iter().map(|it| it.old_lines + it.new_lines).sum();
        let is_intact = touched[0].len() + touched[1].len() == all as usize;
        Self { commit, file, touched, nearby: lines(NEARBY_LINES), is_intact }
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
        (is_steady && growth.abs() >= min_growth).then_some(Lead { commit, growth })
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
    // What is only called more or less often has its cause in a caller.
    let [before, after] = pair.each_ref().map(Costs::calls);
    let is_steady = |function: &str| {
        let calls = before.get(function).zip(after.get(function));
        calls.is_none_or(|(before, after)| (0.5..2.0).contains(&(after / before)))
    };
    let (mut claimed, mut unclaimed) = (BTreeMap::<usize, Moves>::new(), Moves::new());
    for (costs, sign) in pair.iter().zip([-1.0, 1.0]) {
        for (stack, cost) in costs.by_stack().into_iter().filter(|it| it.0[0] != TIMER) {
            let (function, growth) = (stack[stack.len() - 1], sign * cost / whole);
            let mut touched = stack.iter().rev().filter_map(|it| claims.get_key_value(it));
            let Some((_, own)) = touched.clone().find(|it| is_steady(it.0)).or(touched.next())
            else {
                *unclaimed.entry(function).or_default() += growth;
                continue;
            };
            let all: f64 = own.values().map(Claim::weight).sum();
            for (&commit, claim) in own {
                *claimed.entry(commit).or_default().entry(function).or_default() +=
                    growth * claim.weight() / all;
            }
        }
    }
    let is_bystander = |commit: &usize| {
        let own = claims.values().filter_map(|it| it.get(commit));
        own.map(Claim::weight).sum::<f64>() < min_growth * whole
    };
    let mover_of = |moves: &Moves, may_be: &dyn Fn(&usize) -> bool| {
        let all = claimed.iter().filter(|it| may_be(it.0)).map(|it| (*it.0, opposed(it.1, moves)));
        all.filter(|it| it.1 >= min_growth).max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
    };
    let mut growths = BTreeMap::<usize, f64>::new();
    for (commit, moves) in &claimed {
        let mover = mover_of(moves, &|other| is_bystander(commit) && !is_bystander(other));
        *growths.entry(mover.unwrap_or(*commit)).or_default() += moves.values().sum::<f64>();
    }
    if let Some(mover) = mover_of(&unclaimed, &|_| true) {
        *growths.entry(mover).or_default() += unclaimed.values().sum::<f64>();
    }
    // Within one function, each commit has its own lines, so that a gain there hides no loss.
    for own in claims.values().filter(|own| own.values().all(|it| it.is_intact)) {
        let [net, all] =
            [|it: &Claim| it.growth, Claim::weight].map(|of| own.values().map(of).sum::<f64>());
        for (&commit, claim) in own {
            *growths.entry(commit).or_default() +=
                (claim.growth - net * claim.weight() / all) / whole;
        }
    }
    growths
}

/// The growth of some stacks, by their innermost function.
type Moves<'a> = BTreeMap<&'a str, f64>;

/// What the same functions gain in the one and lose in the other.
fn opposed(one: &Moves, other: &Moves) -> f64 {
    let both = one.iter().filter_map(|(name, here)| Some((here, other.get(name)?)));
    both.filter(|it| it.0 * it.1 < 0.0).map(|it| it.0.abs().min(it.1.abs())).sum()
}

/// What one commit has done to one function.
struct Claim {
    /// From the cost of its old lines to that of its new ones, with their callees.
    growth: f64,
    is_intact: bool,
}

impl Claim {
    fn weight(&self) -> f64 {
        self.growth.abs().max(CLAIM_OF_A_NEIGHBOUR)
    }
}

/// By function and commit.
type Claims<'a> = BTreeMap<&'a str, BTreeMap<usize, Claim>>;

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
                let mut charged = BTreeSet::new();
                for at in locations {
                    let edits = by_file.get(&*at.file).into_iter().flatten();
                    for edit in edits.filter(|it| it.nearby[side].contains(&at.line)) {
                        let claim = claims.entry(function).or_default().entry(edit.commit);
                        let claim = claim.or_insert(Claim { growth: 0.0, is_intact: true });
                        claim.is_intact &= edit.is_intact;
                        if edit.touched[side].contains(&at.line) && charged.insert(edit.commit) {
                            claim.growth += sign * (own + called);
                        }
                    }
                }
            }
        }
    }
    claims
}
