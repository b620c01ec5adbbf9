//! The exact difference between two kernels in one case.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Costs, EXACT, callers_of, means, rounded};
use crate::finding::{FunctionChange, OperationChange, ProfileChange};

/// For each direction.
const MAX_FUNCTIONS: usize = 20;

/// In instructions for each operation.
const MIN_INSTRUCTIONS: f64 = 0.5;

/// The allocators' and the scheduler's work varies from boot to boot. So code that did not change
/// must move by the first share of an operation. The second will do if the function doubles or
/// halves, or if several pairs agree to within the third share of its move.
const MIN_SHARES: (f64, f64) = (0.01, 0.002);
const AGREEMENT: f64 = 0.25;

/// Start-up costs grow with each operation's, since fewer operations share them. A function must
/// grow this many times faster than that, unless it has this share of the whole change.
const BEYOND_START_UP: (f64, f64) = (1.5, 0.25);

/// A flame graph has the frames that are this wide, or have moved this much, as shares of an operation.
const MIN_WIDTH: f64 = 0.005;
const MIN_MOVE: f64 = 0.002;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CostChange {
    pub case: String,
    pub profile: ProfileChange,
    /// Enough for a flame graph. Empty if no function moved.
    pub stacks: Vec<StackChange>,
    /// The file with all of them, relative to the request's logs.
    pub folded: Option<String>,
}

/// The innermost function's own instructions for each operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StackChange {
    /// The outermost function first, with `;` between them.
    pub stack: String,
    pub base: f64,
    pub head: f64,
}

impl CostChange {
    /// There must be a pair. `changed` has the functions whose code differs, if that is known.
    pub fn of(case: &str, pairs: &[[Costs; 2]], changed: Option<&BTreeSet<String>>) -> Self {
        let totals = means(pairs, |it| [false, true].map(|k| (k, it.per_op(it.total(k)))).into());
        let ([base, head], [base_timer, head_timer]) = (totals[&false], totals[&true]);
        let stacks = means(pairs, Costs::by_stack);
        let by_pair = Vec::from_iter(pairs.iter().map(|it| it.each_ref().map(Costs::by_function)));
        let change = |(name, [before, after]): (&str, [f64; 2])| {
            let cost = |side: &BTreeMap<&str, f64>| side.get(name).copied().unwrap_or(0.0);
            let moves = Vec::from_iter(by_pair.iter().map(|it| cost(&it[1]) - cost(&it[0])));
            let changed = changed.is_some_and(|it| it.contains(name));
            let growths = stacks.iter().map(|(it, own)| (it, (own[1] - own[0]) * (after - before)));
            has_moved([before, after], &moves, base, changed).then(|| FunctionChange {
                function: name.to_owned(),
                base_pct: 100.0 * before / base,
                head_pct: 100.0 * after / head,
                base_per_op: Some(rounded(before)),
                head_per_op: Some(rounded(after)),
                changed,
                callers: callers_of(name, growths),
                source_lines: Vec::new(),
            })
        };
        let functions = means(pairs, Costs::by_function).into_iter().filter_map(change);
        let functions = without_start_up(functions.collect(), [base, head]);
        let [base_per_op, head_per_op, base_timer, head_timer] =
            [base, head, base_timer, head_timer].map(rounded);
        let operation = Some(OperationChange {
            base_per_op,
            head_per_op,
            base_timer_per_op: base_timer,
            head_timer_per_op: head_timer,
            pairs: pairs.len(),
            knows_code: changed.is_some(),
        });
        let counted = |side: usize| pairs.iter().map(|it| it[side].total(false)).sum::<u64>();
        let (source, samples) = (EXACT.to_owned(), counted(0).min(counted(1)));
        let profile = ProfileChange {
            operation,
            ..ProfileChange::ranking(source, samples, functions, MAX_FUNCTIONS)
        };
        let has_moves = !profile.gained.is_empty() || !profile.lost.is_empty();
        let stacks = if has_moves { coarse(&stacks, base.max(head)) } else { Vec::new() };
        Self { case: case.to_owned(), profile, stacks, folded: None }
    }

    /// Whether some function has gained this much of an operation, whatever the others have lost.
    pub fn has_growth(&self, min_effect_pct: f64) -> bool {
        let largest = self.profile.gained.first().zip(self.profile.operation.as_ref());
        largest.is_some_and(|(it, whole)| 100.0 * it.growth() >= min_effect_pct * whole.base_per_op)
    }

    /// Every stack, as `difffolded.pl` of the FlameGraph tools would write it.
    pub fn folded(pairs: &[[Costs; 2]]) -> String {
        let mut stacks = means(pairs, Costs::by_stack);
        // These would be written as zeros.
        stacks.retain(|_, costs| costs.iter().any(|&it| it >= 0.0005));
        stacks
            .into_iter()
            .map(|(it, [base, head])| format!("{} {base:.3} {head:.3}\n", it.join(";")))
            .collect()
    }
}

/// `own` is the function's cost on each side, `whole` the base's operation, and `moves` has one for each pair.
fn has_moved(own: [f64; 2], moves: &[f64], whole: f64, has_new_code: bool) -> bool {
    let moved = (own[1] - own[0]).abs();
    let (low, high) = moves.iter().fold((f64::MAX, f64::MIN), |a, &it| (a.0.min(it), a.1.max(it)));
    if moved < MIN_INSTRUCTIONS || low * high <= 0.0 || high - low > moved {
        return false;
    }
    let is_plain = moved >= own[0].min(own[1]) && moves.len() < 3
        || high - low <= AGREEMENT * moved && moves.len() >= 3;
    has_new_code || moved >= whole * if is_plain { MIN_SHARES.1 } else { MIN_SHARES.0 }
}

/// What only keeps step with the whole operation is left out, unless that is most of the change.
fn without_start_up(
    mut functions: Vec<FunctionChange>,
    [base, head]: [f64; 2],
) -> Vec<FunctionChange> {
    let share = |it: &FunctionChange| it.growth() / (head - base);
    let keeps_step = |it: &FunctionChange| {
        let limit = (BEYOND_START_UP.0 * it.base_pct / 100.0).min(BEYOND_START_UP.1);
        !it.changed && (0.0..limit).contains(&share(it))
    };
    if functions.iter().filter(|it| keeps_step(it)).map(share).sum::<f64>() < 0.5 {
        functions.retain(|it| !keeps_step(it));
    }
    functions
}

/// What is too narrow to draw goes to its caller, so that all widths stay true.
fn coarse(stacks: &BTreeMap<Vec<&str>, [f64; 2]>, whole: f64) -> Vec<StackChange> {
    let add = |sum: &mut [f64; 2], own: &[f64; 2]| *sum = [sum[0] + own[0], sum[1] + own[1]];
    let mut inclusive = BTreeMap::<&[&str], [f64; 2]>::new();
    for (stack, own) in stacks {
        (1..=stack.len()).for_each(|end| add(inclusive.entry(&stack[..end]).or_default(), own));
    }
    let is_drawn = |stack: &[&str]| {
        let [base, head] = inclusive[stack];
        base.max(head) >= MIN_WIDTH * whole || (head - base).abs() >= MIN_MOVE * whole
    };
    let mut drawn = BTreeMap::<&[&str], [f64; 2]>::new();
    for (stack, own) in stacks {
        let end = (1..=stack.len()).rfind(|&end| is_drawn(&stack[..end]));
        add(drawn.entry(end.map_or(&["[other]"], |end| &stack[..end])).or_default(), own);
    }
    let change = |(stack, [base, head]): (&[&str], [f64; 2])| StackChange {
        stack: stack.join(";"),
        base: rounded(base),
        head: rounded(head),
    };
    drawn.into_iter().map(change).collect()
}
