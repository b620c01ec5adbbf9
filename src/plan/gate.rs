//! The gate before blame: the checks that a suspect must pass, one after the other.

use super::crew::Crew;
use super::pairs::Phase;
use super::{
    Check, CheckKind, CheckResult, CodeChange, Comparison, Culprit, Decision, Ends, Inquiry,
    Inspection, Kernel, Planned, Question, Reversal, Ruling, Suspect, TaskEnd, Trial, Work, decide,
};
use crate::stats::{EVIDENCE, Forecast, Judgement, Verdict, log_of};
use crate::text::format::{change, count};
use crate::text::short_hash;

/// What must be left of the effect in other layouts, and what a revert must recover of it.
pub const LEAST_SHARE: f64 = 1.0 / 3.0;

/// For the checks that follow the pairs, which have already shown that there is an effect.
const CORROBORATION: f64 = 20.0;

/// One suspect, from its nomination on.
pub struct Hearing<'a> {
    crew: Crew<'a>,
    inquiry: &'a Inquiry,
    pub suspect: &'a Suspect,
    forecast: Forecast,
    /// Each suspect that was cleared doubles it, so that all together stay below twice the first
    /// one's chance to pass by luck.
    threshold: f64,
    /// Those that have ended, in order.
    comparisons: std::vec::IntoIter<&'a Comparison>,
    checks: Vec<Check>,
}

/// A trial that has ended.
struct Tried<'a> {
    comparison: &'a Comparison,
    judgement: Option<&'a Judgement>,
    shows: bool,
    is_spent: bool,
}

/// Whether a change goes the way that the trial expects.
pub fn agrees(trial: &Trial, change_pct: f64) -> bool {
    change_pct * trial.forecast.step > 0.0
}

/// Whether the pairs show what the trial is to show.
pub fn shows(trial: &Trial, verdict: Verdict, change_pct: f64) -> bool {
    let is_enough = log_of(change_pct) / trial.forecast.step >= LEAST_SHARE;
    verdict.is_change()
        && agrees(trial, change_pct)
        && (trial.check == CheckKind::Pairs || is_enough)
}

impl<'a> Hearing<'a> {
    pub fn open(crew: Crew<'a>) -> Option<Self> {
        let (since, inquiry) = crew.facts.inquiry()?;
        let (mut nominated, mut comparisons, mut threshold) = (None, Vec::new(), EVIDENCE);
        for decision in &crew.facts.decisions[since..] {
            match decision {
                Decision::Nominate { suspect, forecast, .. } => {
                    nominated = Some((suspect, *forecast))
                }
                Decision::Judge { comparison } => comparisons.push(comparison),
                Decision::Clear { .. } => {
                    threshold *= if comparisons.is_empty() { 1.0 } else { 2.0 };
                    (nominated, comparisons) = (None, Vec::new());
                }
                _ => {}
            }
        }
        let ((suspect, forecast), comparisons) = (nominated?, comparisons.into_iter());
        Some(Self { crew, inquiry, suspect, forecast, threshold, comparisons, checks: Vec::new() })
    }

    pub fn proceed(mut self) -> Planned<Decision> {
        let work = Work::Inspect { suspect: self.suspect.clone() };
        let TaskEnd::Inspected { inspection: Inspection { code, reversal } } =
            self.crew.errand(work)?
        else {
            return self.clear(Ruling::Unproven);
        };
        self.check_code(code)?;
        let mut culprit = self.check_pairs()?;
        // From here on, the fresh pairs say what to expect.
        self.forecast.step = culprit.result.judgement.step().0;
        let is_robust = self.check_layouts(&culprit.result.judgement)?;
        let skip = match &self.suspect.commit() {
            None => Some("a range is not reverted"),
            Some(commit) if Some(*commit) == self.tip() => Some("it is the tip itself"),
            _ if !is_robust => Some("a revert has yet another layout"),
            _ if culprit.offsets() => Some("it works against the change between the ends"),
            _ => None,
        };
        let skipped = skip.map(|reason| Reversal::Impossible { reason: reason.to_owned() });
        let undone_by = self.check_revert(skipped.as_ref().unwrap_or(reversal))?;
        culprit.checks = self.checks;
        Ok(match culprit.has_check(CheckKind::Revert, CheckResult::Failed) {
            true => Decision::Excuse { culprit: Box::new(culprit), undone_by },
            false => Decision::Blame { culprit: Box::new(culprit) },
        })
    }

    fn tip(&self) -> Option<&'a str> {
        self.crew.request.ends()?.head.commit()
    }

    fn clear<T>(&self, ruling: Ruling) -> Planned<T> {
        let (target, suspect) = (self.inquiry.target.clone(), self.suspect.clone());
        decide(Decision::Clear { target, suspect, ruling, checks: self.checks.clone() })
    }

    fn check_code(&mut self, code: &[CodeChange]) -> Planned<()> {
        for (change, base) in code.iter().zip(&self.suspect.bases) {
            let (result, detail, functions) = describe(change, short_hash(base));
            let check = Check::new(CheckKind::Code, result, detail);
            self.checks.push(Check { against: Some(base.clone()), functions, ..check });
            if result == CheckResult::Failed {
                return self.clear(Ruling::Innocent);
            }
        }
        Ok(())
    }

    fn check_pairs(&mut self) -> Planned<Culprit> {
        let (Inquiry { target, layouts, ends_change_pct, .. }, suspect) =
            (self.inquiry, self.suspect);
        let mut first = None;
        for base in &suspect.bases {
            let tried = self.try_pairs(CheckKind::Pairs, (base, &suspect.head), 1.0, *layouts)?;
            let detail = format!("against {}, {}", short_hash(base), tried.summary());
            self.record(CheckKind::Pairs, CheckResult::of(tried.shows), detail, base, &tried);
            let is_decided = tried.judgement.is_some_and(|it| it.verdict != Verdict::Inconclusive);
            match (tried.shows, is_decided, tried.is_spent) {
                (true, ..) => first = first.or(Some(&tried.comparison.results)),
                (false, true, _) => return self.clear(Ruling::Innocent),
                (false, false, true) => return self.clear(Ruling::Unproven),
                (false, false, false) => return self.clear(Ruling::Doubted),
            }
        }
        let Some((results, result)) = first.and_then(|all| Some((all, target.among(all)?))) else {
            return self.clear(Ruling::Unproven);
        };
        Ok(Culprit {
            suspect: suspect.clone(),
            result: result.clone(),
            others: results.iter().filter(|other| *other != result).cloned().collect(),
            ends_change_pct: *ends_change_pct,
            checks: Vec::new(),
        })
    }

    /// Returns false if the effect depends on the layout.
    fn check_layouts(&mut self, pairs: &Judgement) -> Planned<bool> {
        let request = self.crew.request;
        let (result, detail) = match self.suspect.bases.first() {
            _ if self.inquiry.layouts => {
                let layouts = pairs.boots / 2;
                (CheckResult::Passed, format!("the pairs had {layouts} code layouts on each side"))
            }
            Some(base) if request.varies_layouts() => {
                let tried =
                    self.try_pairs(CheckKind::Layouts, (base, &self.suspect.head), 1.0, true)?;
                let detail = format!("in other code layouts: {}", tried.summary());
                self.record(CheckKind::Layouts, CheckResult::of(tried.shows), detail, base, &tried);
                return Ok(tried.shows);
            }
            _ if request.machine.counted => {
                (CheckResult::Skipped, "a counted clock does not feel code layout".to_owned())
            }
            _ => (CheckResult::Skipped, "this build does not vary the code layout".to_owned()),
        };
        self.checks.push(Check::new(CheckKind::Layouts, result, detail));
        Ok(true)
    }

    /// Returns the commit that has undone the suspect, if one has.
    fn check_revert(&mut self, reversal: &Reversal) -> Planned<Option<String>> {
        let layouts = self.crew.request.varies_layouts();
        match (reversal, self.tip()) {
            (Reversal::AtTip { commit }, Some(tip)) => {
                let tried = self.try_pairs(CheckKind::Revert, (tip, commit), -1.0, layouts)?;
                let result = match tried.judgement {
                    Some(_) if tried.shows => CheckResult::Passed,
                    Some(_) if tried.comparison.failures.is_empty() => CheckResult::Failed,
                    _ => CheckResult::Skipped,
                };
                let detail = format!("reverted on {}: {}", short_hash(tip), tried.summary());
                self.record(CheckKind::Revert, result, detail, tip, &tried);
                Ok(None)
            }
            // The patch may only have moved to another file, so that commit is measured too.
            (Reversal::Later { commit }, _)
                if let Some(parent) = self.parent_with_suspect(commit) =>
            {
                let tried = self.try_pairs(CheckKind::Revert, (parent, commit), -1.0, layouts)?;
                let share = tried.judgement.map(|it| -it.step().0 / self.forecast.step);
                let is_idle = !tried.is_spent && share.is_some_and(|share| share < LEAST_SHARE);
                let (result, verb) = match is_idle {
                    true => (CheckResult::Skipped, "takes the patch out, but not the effect"),
                    false => (CheckResult::Failed, "has reverted it"),
                };
                let detail = format!("{} {verb}: {}", short_hash(commit), tried.summary());
                self.record(CheckKind::Revert, result, detail, parent, &tried);
                Ok((!is_idle).then(|| commit.clone()))
            }
            (other, _) => {
                let reason = match other {
                    Reversal::Impossible { reason } => reason,
                    _ => "the tip no longer has the patch",
                };
                self.checks.push(Check::new(CheckKind::Revert, CheckResult::Skipped, reason));
                Ok(None)
            }
        }
    }

    fn parent_with_suspect(&self, commit: &str) -> Option<&'a str> {
        let Question::Bisect { graph, .. } = &self.crew.request.question else {
            return None;
        };
        let (commit, suspect) = (graph.find(commit)?, graph.find(&self.suspect.head)?);
        let mut parents = graph.parents_of(commit).iter();
        parents.find(|&&parent| graph.contains(parent, suspect)).map(|&parent| graph.hash(parent))
    }

    /// The next trial's result; if it has none yet, it begins. `sign` is that of the expected
    /// change, in units of the suspect's.
    fn try_pairs(
        &mut self,
        check: CheckKind,
        (base, head): (&str, &str),
        sign: f64,
        layouts: bool,
    ) -> Planned<Tried<'a>> {
        let ends = Ends { base: Kernel::of(base, 0), head: Kernel::of(head, 0) };
        let trial = Trial {
            check,
            target: self.inquiry.target.clone(),
            forecast: Forecast { step: sign * self.forecast.step, ..self.forecast },
            threshold: if check == CheckKind::Pairs { self.threshold } else { CORROBORATION },
            layouts,
        };
        let Some(comparison) = self.comparisons.next() else {
            return decide(Decision::Compare { ends, trial: Some(trial) });
        };
        let judgement = trial.target.among(&comparison.results).map(|result| &result.judgement);
        let budget = Phase { number: 0, ends: &ends, trial: Some(&trial) }.budget(self.crew);
        Ok(Tried {
            shows: judgement.is_some_and(|it| shows(&trial, it.verdict, it.change_pct)),
            is_spent: judgement.is_some_and(|it| it.boots >= 2 * budget),
            comparison,
            judgement,
        })
    }

    fn record(
        &mut self,
        kind: CheckKind,
        result: CheckResult,
        detail: String,
        base: &str,
        tried: &Tried,
    ) {
        let (against, pairs) = (Some(base.to_owned()), tried.judgement.cloned());
        self.checks.push(Check { against, pairs, ..Check::new(kind, result, detail) });
    }
}

impl Tried<'_> {
    fn summary(&self) -> String {
        let Comparison { gaps, failures, .. } = self.comparison;
        match (self.judgement, failures.first(), gaps.first()) {
            (Some(Judgement { change_pct, boots, verdict, .. }), ..) => {
                let pairs = count(boots / 2, "fresh pair");
                let doubt = if verdict.is_change() {
                    String::new()
                } else {
                    format!(", {}", verdict.word())
                };
                format!("{} in {pairs}{doubt}", change(*change_pct))
            }
            (None, Some(failure), _) => format!("it cannot be tested: {}", failure.summary),
            (None, None, Some(gap)) => gap.reason.clone(),
            (None, None, None) => "no result".to_owned(),
        }
    }
}

fn describe(change: &CodeChange, base: &str) -> (CheckResult, String, Vec<String>) {
    const NAMED: usize = 4;
    let passed = |detail: String| (CheckResult::Passed, detail, Vec::new());
    match change {
        CodeChange::Same => {
            (CheckResult::Failed, format!("it loads the same code and data as {base}"), Vec::new())
        }
        CodeChange::Unknown => {
            (CheckResult::Skipped, "there is no kernel to look at".into(), Vec::new())
        }
        CodeChange::Image => passed(format!("its image differs from that of {base}")),
        CodeChange::Loaded { functions } if functions.is_empty() => {
            passed(format!("what it loads differs from {base}, though in no function"))
        }
        CodeChange::Loaded { functions } => {
            let named = functions[..functions.len().min(NAMED)].join(", ");
            let more = match functions.len().saturating_sub(NAMED) {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            let detail = format!("its code differs from {base} in {named}{more}");
            (CheckResult::Passed, detail, functions.clone())
        }
    }
}
