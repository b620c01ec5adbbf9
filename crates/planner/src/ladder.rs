//! Which two kernels of a list to compare next, to find the neighbours between which a result changes.

use std::collections::BTreeSet;

use slowhound_model::request::{Comparison, MetricResult, Target};
use slowhound_stats::Verdict;

/// Two kernels by their places in the list, in these cases. None stands for all.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub base: usize,
    pub head: usize,
    pub cases: Option<Vec<String>>,
}

/// A change between two kernels, with only untestable ones between them.
#[derive(Debug, PartialEq)]
pub struct Located {
    /// The place of the step that has measured it.
    pub step: usize,
    pub result: MetricResult,
}

#[derive(Debug, Default, PartialEq)]
pub struct Search {
    /// None once it has ended.
    pub next: Option<Step>,
    pub located: Vec<Located>,
    /// What the located changes leave of those between the ends, in percent.
    pub unexplained: Vec<(Target, f64)>,
}

struct Halving<'a> {
    done: &'a [(&'a Step, &'a Comparison)],
    min_effect_pct: f64,
    located: Vec<Located>,
}

/// Each kernel against the last one before it that `works`. Then the ends, if changes that are each
/// too small for a verdict add up.
pub fn next_rung(
    kernels: usize,
    done: &[(&Step, &Comparison)],
    works: impl Fn(usize) -> bool,
    min_effect_pct: f64,
) -> Option<Step> {
    let head = done.len() + 1;
    if head < kernels {
        return Some(Step {
            base: (0..head).rfind(|&it| works(it)).unwrap_or(head - 1),
            head,
            cases: None,
        });
    }
    let results = || done.iter().flat_map(|it| &it.1.results);
    let unjudged = || results().filter(|it| !it.judgement.verdict.is_change());
    let adds_up = |result: &&MetricResult| {
        let own = unjudged().filter(|it| Target::of(it) == Target::of(result));
        let steps = Vec::from_iter(own.map(|it| it.judgement.step().0));
        let least = (result.judgement.least_pct(min_effect_pct) / 100.0).ln_1p();
        steps.len() > 1 && steps.iter().sum::<f64>().abs() >= least
    };
    let cases = BTreeSet::from_iter(unjudged().filter(adds_up).map(|it| it.case.clone()));
    let (base, last) = ((0..kernels).find(|&it| works(it))?, (0..kernels).rfind(|&it| works(it))?);
    (head == kernels && !cases.is_empty()).then(|| Step {
        base,
        head: last,
        cases: Some(Vec::from_iter(cases)),
    })
}

/// Follows the ends' regressions, or their improvements if nothing has regressed.
pub fn search(kernels: usize, done: &[(&Step, &Comparison)], min_effect_pct: f64) -> Search {
    let Some((_, ends)) = done.first() else {
        let next = Some(Step { base: 0, head: kernels.saturating_sub(1), cases: None });
        return Search { next, ..Search::default() };
    };
    let with =
        |verdict| Vec::from_iter(ends.results.iter().filter(|it| it.judgement.verdict == verdict));
    let changes = Some(with(Verdict::Regression)).filter(|it| !it.is_empty());
    let changes = changes.unwrap_or_else(|| with(Verdict::Improvement));
    let wanted = Vec::from_iter(changes.iter().map(|it| (*it, it.judgement.step().0)));
    let mut halving = Halving { done, min_effect_pct, located: Vec::new() };
    let next = halving.within(&Vec::from_iter(0..kernels), &wanted).err();
    let left = |&(result, step): &(&MetricResult, f64)| {
        let own = halving.located.iter().filter(|it| Target::of(&it.result) == Target::of(result));
        let rest = step - own.map(|it| it.result.judgement.step().0).sum::<f64>();
        halving.is_left(result, rest).then(|| (Target::of(result), 100.0 * rest.exp_m1()))
    };
    Search { next, unexplained: wanted.iter().filter_map(left).collect(), located: halving.located }
}

impl<'a> Halving<'a> {
    /// Whether this log ratio is worth a search for the ends' `result`.
    fn is_left(&self, result: &MetricResult, step: f64) -> bool {
        let least = (result.judgement.least_pct(self.min_effect_pct) / 100.0).ln_1p();
        step * result.judgement.step().0.signum() >= least
    }

    /// The error is the step that has yet to be taken.
    fn compared(
        &self,
        [base, head]: [usize; 2],
        wanted: &[(&MetricResult, f64)],
    ) -> Result<(usize, &'a Comparison), Step> {
        let mut cases = Vec::from_iter(wanted.iter().map(|it| it.0.case.clone()));
        cases.dedup();
        let has_all = |own: &Vec<String>| cases.iter().all(|case| own.contains(case));
        let place = self.done.iter().position(|(step, _)| {
            [step.base, step.head] == [base, head] && step.cases.as_ref().is_none_or(has_all)
        });
        place.map(|it| (it, self.done[it].1)).ok_or(Step { base, head, cases: Some(cases) })
    }

    /// Each of the ends' results comes with the log ratio that is expected within these kernels.
    fn within(&mut self, places: &[usize], wanted: &[(&MetricResult, f64)]) -> Result<(), Step> {
        if wanted.is_empty() || places.len() < 2 {
            return Ok(());
        }
        let middle = places.len() / 2;
        let (step, comparison) = self.compared([places[0], places[middle]], wanted)?;
        let (mut below, mut above, mut untestable) = (Vec::new(), Vec::new(), Vec::new());
        for &(result, expected) in wanted {
            let Some(own) = Target::of(result).among(&comparison.results) else {
                untestable.push((result, expected));
                continue;
            };
            let (size, verdict) = (own.judgement.step().0, own.judgement.verdict);
            let is_shown = verdict == result.judgement.verdict;
            if is_shown && middle == 1 {
                self.located.push(Located { step, result: own.clone() });
            } else if is_shown || verdict == Verdict::Inconclusive && self.is_left(result, size) {
                below.push((result, size));
            }
            above
                .extend(self.is_left(result, expected - size).then_some((result, expected - size)));
        }
        if places.len() == 2 {
            return Ok(());
        }
        if middle > 1 {
            self.within(&places[..=middle], &below)?;
        }
        self.within(&places[middle..], &above)?;
        self.within(&[&places[..middle], &places[middle + 1..]].concat(), &untestable)
    }
}

#[cfg(test)]
mod tests {
    use slowhound_model::samples;

    use super::*;

    /// The neighbours that are named, and how many comparisons that takes. A level of 0 does not boot.
    fn searched(levels: &[f64]) -> (Vec<[usize; 2]>, usize, usize) {
        let mut done: Vec<(Step, Comparison)> = Vec::new();
        loop {
            let found =
                search(levels.len(), &Vec::from_iter(done.iter().map(|it| (&it.0, &it.1))), 1.0);
            let Some(step) = found.next else {
                let ends =
                    found.located.iter().map(|it| [done[it.step].0.base, done[it.step].0.head]);
                return (ends.collect(), done.len(), found.unexplained.len());
            };
            let factor = levels[step.head] / levels[step.base];
            let results =
                Vec::from_iter((factor > 0.0).then(|| samples::result("case", "rate", factor)));
            done.push((step, Comparison { results, ..Comparison::default() }));
        }
    }

    #[test]
    fn one_step_among_nine_kernels_takes_at_most_five_comparisons() {
        for culprit in 1..9 {
            let levels = Vec::from_iter((0..9).map(|it| if it < culprit { 1.0 } else { 0.9 }));
            let (named, comparisons, unexplained) = searched(&levels);
            assert_eq!((named, unexplained), (vec![[culprit - 1, culprit]], 0));
            assert!(comparisons <= 5, "{comparisons}");
        }
    }

    #[test]
    fn two_losses_are_both_named_and_so_is_one_that_a_gain_precedes() {
        assert_eq!(searched(&[1.0, 0.95, 0.95, 0.95, 0.9]).0, [[0, 1], [3, 4]]);
        assert_eq!(searched(&[1.0, 1.1, 1.1, 0.9]).0, [[2, 3]]);
        assert_eq!(searched(&[1.0, 1.0, 1.0]), (vec![], 1, 0));
    }

    #[test]
    fn a_kernel_that_does_not_boot_is_passed_over() {
        assert_eq!(searched(&[1.0, 1.0, 0.0, 0.9, 0.9]).0, [[1, 3]]);
        assert_eq!(searched(&[1.0, 1.0, 0.0, 1.0, 0.9]).0, [[3, 4]]);
    }
}
