//! One suspect from its nomination on: the experiments that it has had, and the checks that they make.

use slowhound_model::request::{
    Branch, Check, CheckKind, CheckResult, Comparison, Conclusion, Decision, Ends, Experiment,
    Goal, Kernel, Known, Ruling, Suspect,
};
use slowhound_model::text::format::{change, count};
use slowhound_stats::{CommitId, EVIDENCE, Forecast, Judgement};

use super::dispatch::Dispatch;
use super::step::{Planned, decide};

pub struct Verification<'a> {
    pub dispatch: Dispatch<'a>,
    pub goal: &'a Goal,
    pub suspect: &'a Suspect,
    /// What stands in for the suspect's parent and for itself.
    pub pick: Option<&'a Branch>,
    pub forecast: Forecast,
    pub checks: Vec<Check>,
    /// Whether its pairs and those of its revert bring the evidence between them.
    pub is_shared: bool,
    /// Each suspect that was cleared doubles it, so that all together stay below twice the first
    /// one's chance to pass by luck.
    threshold: f64,
    /// Those that have ended, in order.
    experiments: std::vec::IntoIter<(&'a Comparison, Conclusion)>,
}

/// An experiment that has ended.
pub struct Tried<'a> {
    check: CheckKind,
    base: CommitId,
    pub comparison: &'a Comparison,
    pub judgement: Option<&'a Judgement>,
    pub conclusion: Conclusion,
}

impl<'a> Verification<'a> {
    pub fn open(dispatch: Dispatch<'a>) -> Option<Self> {
        let (since, goal) = dispatch.facts.goal()?;
        let (mut nominated, mut experiments, mut threshold) = (None, Vec::new(), EVIDENCE);
        for decision in &dispatch.facts.decisions[since..] {
            match decision {
                Decision::Nominate { suspect, forecast, pick, .. } => {
                    nominated = Some((suspect, *forecast, pick.as_ref()))
                }
                Decision::Judge { comparison, conclusion } => {
                    experiments.extend(conclusion.map(|it| (comparison, it)))
                }
                Decision::Clear { .. } => {
                    threshold *= if experiments.is_empty() { 1.0 } else { 2.0 };
                    (nominated, experiments) = (None, Vec::new());
                }
                _ => {}
            }
        }
        let ((suspect, forecast, pick), experiments) = (nominated?, experiments.into_iter());
        let (checks, is_shared) = (Vec::new(), false);
        Some(Self {
            dispatch,
            goal,
            suspect,
            pick,
            forecast,
            checks,
            is_shared,
            threshold,
            experiments,
        })
    }

    /// The kernel with the suspect that its pairs boot.
    pub fn head(&self) -> &'a CommitId {
        self.pick.map_or(&self.suspect.head, |it| &it.head)
    }

    /// The suspect has a second chance, so it is held to what a second suspect would be.
    pub fn start_over(&mut self, forecast: Forecast) {
        (self.pick, self.forecast, self.is_shared) = (None, forecast, false);
        self.threshold *= 2.0;
        self.checks.clear();
    }

    /// The next experiment's result; if it has none yet, it begins. The expected change is `share` of
    /// the suspect's.
    pub fn try_pairs(
        &mut self,
        check: CheckKind,
        (base, head): (&CommitId, &CommitId),
        share: f64,
    ) -> Planned<Tried<'a>> {
        let target = &self.goal.target;
        if let Some((comparison, conclusion)) = self.experiments.next() {
            let judgement = target.among(&comparison.results).map(|result| &result.judgement);
            return Ok(Tried { check, base: base.to_owned(), comparison, judgement, conclusion });
        }
        let tip = self.dispatch.request.tip.as_ref();
        let later = tip.filter(|it| check == CheckKind::Tip && it.commit == head);
        let offset = later.map_or(0.0, |it| Known::sum(&it.known, target).0);
        let (threshold, layouts) = match check {
            CheckKind::Pairs if self.is_shared => (self.threshold / OF_A_REVERT, false),
            CheckKind::Revert if self.is_shared => (OF_A_REVERT, false),
            CheckKind::Layouts | CheckKind::Revert | CheckKind::Tip => {
                (CORROBORATION, self.dispatch.request.varies_layouts())
            }
            CheckKind::States => (CORROBORATION, self.goal.layouts),
            _ => (self.threshold, self.goal.layouts),
        };
        let forecast = Forecast { step: share * self.forecast.step, ..self.forecast };
        decide(Decision::Compare {
            ends: Ends { base: Kernel::of(base, 0), head: Kernel::of(head, 0) },
            experiment: Some(Experiment {
                check,
                target: target.clone(),
                forecast,
                threshold,
                layouts,
                offset,
                states: self.goal.is_lead,
            }),
        })
    }

    /// The detail is `what` was tried, and how that came out.
    pub fn record(&mut self, tried: &Tried, result: CheckResult, what: &str) {
        let check = Check::new(tried.check, result, format!("{what}: {}", tried.summary()));
        let (against, pairs) = (Some(tried.base.clone()), tried.judgement.cloned());
        self.checks.push(Check { against, pairs, ..check });
    }

    pub fn clear<T>(&self, ruling: Ruling) -> Planned<T> {
        let (target, suspect) = (self.goal.target.clone(), self.suspect.clone());
        decide(Decision::Clear { target, suspect, ruling, checks: self.checks.clone() })
    }
}

impl Tried<'_> {
    pub fn has_passed(&self) -> bool {
        self.conclusion == Conclusion::Passed
    }

    fn summary(&self) -> String {
        let Comparison { gaps, failures, .. } = self.comparison;
        let trouble = failures.first().map(|it| &it.summary).or(gaps.first().map(|it| &it.reason));
        let Some(Judgement { change_pct, boots, .. }) =
            self.judgement.filter(|_| self.conclusion != Conclusion::CutShort)
        else {
            return format!(
                "it cannot be tested ({})",
                trouble.map_or("no result", String::as_str)
            );
        };
        let doubt =
            if self.conclusion == Conclusion::Spent { ", which leaves it open" } else { "" };
        format!("{} in {}{doubt}", change(*change_pct), count(boots / 2, "fresh pair"))
    }
}

/// For the checks that follow the pairs, which have already shown that there is an effect.
pub const CORROBORATION: f64 = 20.0;

/// What two pairs give. Both experiments bet on fresh coins against the same commit's innocence, so
/// their evidence multiplies.
const OF_A_REVERT: f64 = 3.6;
