//! The gate before blame: the checks that a suspect must pass, one after the other.

use std::collections::BTreeSet;

use super::hearing::Hearing;
use super::trial::LEAST_SHARE;
use super::{
    Branch, Check, CheckKind, CheckResult, CodeChange, Conclusion, Culprit, Decision, Inspection,
    MetricResult, Planned, Question, Reversal, Ruling, States, Target, TaskEnd, Work,
};
use crate::stats::{Judgement, Verdict};
use crate::text::short_hash;

impl<'a> Hearing<'a> {
    pub fn proceed(mut self) -> Planned<Decision> {
        let work = Work::Inspect { suspect: self.suspect.clone() };
        let (TaskEnd::Inspected { inspection }, Some((first, others))) =
            (self.dispatch.errand(work)?, self.suspect.bases.split_first())
        else {
            return self.clear(Ruling::Unproven);
        };
        let Inspection { code, branches, reversal } = inspection;
        self.check_code(code)?;
        let mut culprit = self.check_pairs(first)?;
        // From here on, the fresh pairs say what to expect.
        let judgement = &culprit.result.judgement.clone();
        self.forecast.step = Some(judgement.step().0)
            .filter(|step| step * self.forecast.step > 0.0)
            .unwrap_or(self.forecast.step);
        for branch in branches {
            self.check_branch(branch, branches.len())?;
        }
        for base in others {
            self.check_pairs(base)?;
        }
        let is_robust = self.check_layouts(first, judgement)?;
        let holds = is_robust && self.check_states(first, &mut culprit)?;
        let skip = match &self.suspect.commit() {
            None => Some("a range is not reverted"),
            _ if self.dispatch.request.scouts_for.is_some() => Some("it is only a lead"),
            Some(commit) if Some(*commit) == self.tip() => Some("it is the tip itself"),
            _ if !is_robust => Some("a revert has yet another layout"),
            _ if !holds => Some("the effect does not hold in other states"),
            _ if culprit.offsets() && judgement.verdict == Verdict::Improvement => {
                Some("it only lessens the loss between the ends")
            }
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
        self.dispatch.request.ends()?.head.commit()
    }

    fn check_code(&mut self, code: &[CodeChange]) -> Planned<()> {
        for (change, base) in code.iter().zip(&self.suspect.bases) {
            let (result, detail, functions) = describe(change, short_hash(base));
            let check = Check::new(CheckKind::Code, result, detail);
            self.checks.push(Check { against: Some(base.clone()), functions, ..check });
            self.checks.dedup_by(|a, b| a.detail == b.detail);
            if result == CheckResult::Failed {
                return self.clear(Ruling::Innocent);
            }
        }
        Ok(())
    }

    /// Returns the suspect with its effect against this base.
    fn check_pairs(&mut self, base: &str) -> Planned<Culprit> {
        let tried = self.try_pairs(CheckKind::Pairs, (base, &self.suspect.head), 1.0)?;
        self.record(
            &tried,
            CheckResult::of(tried.has_passed()),
            &format!("against {}", short_hash(base)),
        );
        let results = &tried.comparison.results;
        match (tried.conclusion, self.inquiry.target.among(results)) {
            (Conclusion::Passed, Some(result)) => Ok(Culprit {
                suspect: self.suspect.clone(),
                result: result.clone(),
                others: results.iter().filter(|other| *other != result).cloned().collect(),
                ends_change_pct: self.inquiry.ends_change_pct,
                checks: Vec::new(),
            }),
            (Conclusion::Failed, Some(result))
                if result.judgement.verdict != Verdict::Inconclusive =>
            {
                self.clear(Ruling::Innocent)
            }
            (Conclusion::Spent, _) => self.clear(Ruling::Unproven),
            _ => self.clear(Ruling::Doubted),
        }
    }

    /// A merge differs from every parent also if each side has a culprit of its own.
    fn check_branch(&mut self, branch: &Branch, branches: usize) -> Planned<()> {
        let tried =
            self.try_pairs(CheckKind::Branch, (&branch.fork, &branch.head), 1.0 / branches as f64)?;
        let what = format!(
            "what it merges, from {} to {}",
            short_hash(&branch.fork),
            short_hash(&branch.head)
        );
        self.record(&tried, CheckResult::of(tried.has_passed()), &what);
        match (tried.conclusion, tried.judgement) {
            (Conclusion::Passed, _) => Ok(()),
            (Conclusion::Failed, Some(judgement)) => {
                self.clear(Ruling::Carrier { branch: branch.clone(), step: judgement.step().0 })
            }
            _ => self.clear(Ruling::Unproven),
        }
    }

    /// Returns false if the effect depends on the layout.
    fn check_layouts(&mut self, base: &str, pairs: &Judgement) -> Planned<bool> {
        let (request, head) = (self.dispatch.request, &self.suspect.head);
        let skipped = |why: &str| Check::new(CheckKind::Layouts, CheckResult::Skipped, why);
        let layouts = self.dispatch.facts.built.get(head).into_iter().flat_map(|it| it.values());
        let images: BTreeSet<&String> = layouts.clone().map(|built| &built.image).collect();
        let check = match request.varies_layouts() {
            false if request.machine.counted => {
                skipped("a counted clock does not feel code layout")
            }
            false => skipped("this build does not vary the code layout"),
            true if images.len() == 1 && layouts.count() > 1 => {
                skipped("the build gave the same image for every layout")
            }
            true if self.inquiry.layouts => {
                let detail = format!("the pairs had {} layouts on each side", pairs.boots / 2);
                Check::new(CheckKind::Layouts, CheckResult::Passed, detail)
            }
            true => {
                let tried = self.try_pairs(CheckKind::Layouts, (base, head), 1.0)?;
                self.record(&tried, CheckResult::of(tried.has_passed()), "in other layouts");
                return Ok(tried.has_passed());
            }
        };
        self.checks.push(check);
        Ok(true)
    }

    /// Returns false if the effect depends on the state that the benchmark happened to be in. Other
    /// metrics whose change does are taken off the culprit.
    fn check_states(&mut self, base: &str, culprit: &mut Culprit) -> Planned<bool> {
        let request = self.dispatch.request;
        let is_in_doubt = |result: &MetricResult| {
            request.states_of(&result.case) == States::ByPair
                && result.judgement.verdict.is_change()
        };
        if culprit.results().any(is_in_doubt) {
            let tried = self.try_pairs(CheckKind::States, (base, &self.suspect.head), 1.0)?;
            self.record(&tried, CheckResult::of(tried.has_passed()), "in other states");
            let holds = |other: &MetricResult| {
                Target::of(other).among(&tried.comparison.results).is_some_and(|it| {
                    it.judgement.change_pct / other.judgement.change_pct >= LEAST_SHARE
                })
            };
            culprit
                .others
                .retain(|other| !is_in_doubt(other) || holds(other) || !tried.has_passed());
            return Ok(tried.has_passed());
        }
        let (result, detail) = match request.states_of(&culprit.result.case) {
            States::WithinBoot => (
                CheckResult::Passed,
                "each boot measured over many states, drawn anew for each pair",
            ),
            _ => (CheckResult::Skipped, "the lab cannot vary this benchmark's state"),
        };
        self.checks.push(Check::new(CheckKind::States, result, detail));
        Ok(true)
    }

    /// Returns the commit that has undone the suspect, if one has.
    fn check_revert(&mut self, reversal: &Reversal) -> Planned<Option<String>> {
        match (reversal, self.tip()) {
            (Reversal::AtTip { commit }, Some(tip)) => {
                let tried = self.try_pairs(CheckKind::Revert, (tip, commit), -1.0)?;
                let result = match tried.conclusion {
                    Conclusion::CutShort => CheckResult::Skipped,
                    _ => CheckResult::of(tried.has_passed()),
                };
                self.record(&tried, result, &format!("reverted on {}", short_hash(tip)));
                Ok(None)
            }
            // The patch may only have moved to another file, so that commit is measured too.
            // Unless it is shown to be idle, too much doubt is left for a blame.
            (Reversal::Later { commit }, _)
                if let Some(parent) = self.parent_with_suspect(commit) =>
            {
                let tried = self.try_pairs(CheckKind::Revert, (parent, commit), -1.0)?;
                let (result, verb) = match tried.conclusion {
                    Conclusion::Failed => {
                        (CheckResult::Skipped, "takes the patch out, but not the effect")
                    }
                    Conclusion::Passed => (CheckResult::Failed, "has reverted it"),
                    _ => (CheckResult::Failed, "seems to have reverted it"),
                };
                self.record(&tried, result, &format!("{} {verb}", short_hash(commit)));
                Ok((result == CheckResult::Failed).then(|| commit.clone()))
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
        let Question::Bisect { graph, .. } = &self.dispatch.request.question else {
            return None;
        };
        let (commit, suspect) = (graph.find(commit)?, graph.find(&self.suspect.head)?);
        let mut parents = graph.parents_of(commit).iter();
        parents.find(|&&parent| graph.contains(parent, suspect)).map(|&parent| graph.hash(parent))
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
