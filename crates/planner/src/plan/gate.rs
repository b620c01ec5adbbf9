//! The gate before blame: the checks that a suspect must pass, one after the other.

use std::collections::BTreeSet;
use std::slice;

use slowhound_model::request::{
    Branch, Check, CheckKind, CheckResult, CodeChange, Conclusion, Culprit, Decision, Inspection,
    MetricResult, Reversal, Ruling, States, Suspect, Target, TaskEnd, Work,
};
use slowhound_model::text::short_hash;
use slowhound_stats::{CommitId, Digest, Judgement, Shift, Verdict, log_of};

use super::experiment::{FAR_ABOVE_NOISE, MIN_SHARE, dwarfs_noise};
use super::lasting::Lasting;
use super::leads;
use super::step::{Planned, Step};
use super::verification::{Tried, Verification};

impl Verification<'_> {
    /// A cherry-pick can only convict. Whatever else it shows, the commit itself is tried.
    pub fn proceed(mut self) -> Planned<Decision> {
        if let (Some(_), [parent]) = (self.pick, &self.suspect.bases[..]) {
            let (forecast, request) = (self.forecast, self.dispatch.request);
            match self.check_all() {
                Ok(Decision::Blame { culprit })
                    if is_borne_out(&culprit, request.limits.min_effect_pct) =>
                {
                    return Ok(Decision::Blame { culprit });
                }
                Err(step) if !matches!(*step, Step::Decide(Decision::Clear { .. })) => {
                    return Err(step);
                }
                _ => self.start_over(forecast),
            }
            if !leads::builds(self.dispatch, [&self.suspect.head, parent])? {
                return Ok(leads::give_up(self.goal));
            }
        }
        self.check_all()
    }

    fn check_all(&mut self) -> Planned<Decision> {
        let work = Work::Inspect { suspect: self.suspect.clone(), pick: self.pick.cloned() };
        let bases = self.pick.map_or(&self.suspect.bases[..], |it| slice::from_ref(&it.fork));
        let (TaskEnd::Inspected { inspection }, Some((first, others))) =
            (self.dispatch.result_of(work)?, bases.split_first())
        else {
            return self.clear(Ruling::Unproven);
        };
        let Inspection { code, branches, merged_bases, .. } = inspection;
        if self.pick.is_some() && !matches!(inspection.reversal, Reversal::AtTip { .. }) {
            return self.clear(Ruling::Unproven);
        }
        self.check_code(code, bases)?;
        let request = self.dispatch.request;
        self.is_shared = self.goal.is_lead
            && self.goal.step.abs() >= FAR_ABOVE_NOISE * self.goal.noise
            && matches!(inspection.reversal, Reversal::AtTip { .. })
            && request.scouts_for.is_none()
            && Some(&self.suspect.head) != request.tip();
        let (mut culprit, first, branches, others) = match self.check_merged(merged_bases)? {
            Some((culprit, merged)) => (culprit, merged, &[][..], &[][..]),
            None => (self.check_pairs(first)?, first, &branches[..], others),
        };
        if self.is_shared && !dwarfs_noise(&culprit.result.judgement) {
            culprit = self.check_pairs_in_full(first)?;
        }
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
        let skip = match self.suspect {
            _ if request.scouts_for.is_some() => Some("it is only a lead"),
            Suspect { head, .. } if Some(head) == request.tip() => Some("it is the tip itself"),
            _ if !is_robust => Some("a revert has yet another layout"),
            _ if !holds => Some("the effect does not hold in other states"),
            // For a watched branch it is a finding like any other.
            _ if request.origin.is_none()
                && culprit.offsets()
                && judgement.verdict == Verdict::Improvement =>
            {
                Some("it only lessens the loss between the ends")
            }
            _ => None,
        };
        let lasting = match skip {
            Some(reason) => {
                self.skip_revert(reason);
                Lasting::Shown
            }
            None => self.check_lasting(inspection)?,
        };
        let is_reverted =
            |it: &Check| (it.kind, it.result) == (CheckKind::Revert, CheckResult::Passed);
        if self.is_shared && !self.checks.iter().any(is_reverted) {
            culprit = self.check_pairs_in_full(first)?;
        }
        culprit.checks = self.checks.clone();
        let culprit = Box::new(culprit);
        Ok(match lasting {
            Lasting::Shown => Decision::Blame { culprit },
            Lasting::NotShown { undone_by } => Decision::Excuse { culprit, undone_by },
        })
    }

    fn check_code(&mut self, code: &[CodeChange], bases: &[CommitId]) -> Planned<()> {
        for (change, base) in code.iter().zip(bases) {
            let (result, detail) = describe(change, short_hash(base));
            let functions = match change {
                CodeChange::Loaded { functions } => functions.clone(),
                _ => Vec::new(),
            };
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
    fn check_pairs(&mut self, base: &CommitId) -> Planned<Culprit> {
        let tried = self.try_pairs(CheckKind::Pairs, (base, self.head()), 1.0)?;
        let how = if self.pick.is_some() { "cherry-picked onto" } else { "against" };
        self.record_outcome(&tried, &format!("{how} {}", short_hash(base)));
        if let Some(culprit) = self.culprit_by(&tried) {
            return Ok(culprit);
        }
        match (tried.conclusion, self.goal.target.among(&tried.comparison.results)) {
            (Conclusion::Failed, Some(result))
                if result.judgement.verdict != Verdict::Inconclusive =>
            {
                self.clear(Ruling::Innocent)
            }
            (Conclusion::Spent, _) => self.clear(Ruling::Unproven),
            _ => self.clear(Ruling::Doubted),
        }
    }

    fn record_outcome(&mut self, tried: &Tried, what: &str) {
        self.record(tried, CheckResult::of(tried.has_passed()), what);
    }

    /// In place of those whose evidence a revert was to complete.
    fn check_pairs_in_full(&mut self, base: &CommitId) -> Planned<Culprit> {
        self.is_shared = false;
        let earlier = self.checks.iter().position(|it| it.kind == CheckKind::Pairs);
        let culprit = self.check_pairs(base)?;
        if let Some(place) = earlier {
            self.checks.swap_remove(place);
        }
        Ok(culprit)
    }

    fn culprit_by(&self, tried: &Tried) -> Option<Culprit> {
        let results = &tried.comparison.results;
        let result = self.goal.target.among(results).filter(|_| tried.has_passed())?;
        Some(Culprit {
            suspect: self.suspect.clone(),
            result: result.clone(),
            others: results.iter().filter(|other| *other != result).cloned().collect(),
            ends_change_pct: self.goal.ends_change_pct,
            checks: Vec::new(),
            pick: self.pick.cloned(),
        })
    }

    /// Against any one of its bases, a range seems to have the effects of the others too. None if
    /// their merge does not build, or has the effect already: the two sides may be slow together.
    fn check_merged<'m>(
        &mut self,
        merged: &'m Option<CommitId>,
    ) -> Planned<Option<(Culprit, &'m CommitId)>> {
        let Some(merged) = merged else { return Ok(None) };
        let tried = self.try_pairs(CheckKind::Pairs, (merged, &self.suspect.head), 1.0)?;
        let bases = Vec::from_iter(self.suspect.bases.iter().map(short_hash));
        let result = if tried.has_passed() { CheckResult::Passed } else { CheckResult::Skipped };
        self.record(&tried, result, &format!("against a merge of {}", bases.join(" and ")));
        Ok(self.culprit_by(&tried).map(|culprit| (culprit, merged)))
    }

    /// A merge differs from every parent also if each side has a culprit of its own.
    fn check_branch(&mut self, branch: &Branch, branches: usize) -> Planned<()> {
        let tried =
            self.try_pairs(CheckKind::Branch, (&branch.fork, &branch.head), 1.0 / branches as f64)?;
        let [fork, head] = [&branch.fork, &branch.head].map(short_hash);
        self.record_outcome(&tried, &format!("what it merges, from {fork} to {head}"));
        match (tried.conclusion, tried.judgement) {
            (Conclusion::Passed, _) => Ok(()),
            (Conclusion::Failed, Some(judgement)) => {
                self.clear(Ruling::Carrier { branch: branch.clone(), step: judgement.step().0 })
            }
            _ => self.clear(Ruling::Unproven),
        }
    }

    /// Returns false if the effect depends on the layout.
    fn check_layouts(&mut self, base: &CommitId, pairs: &Judgement) -> Planned<bool> {
        let (request, head) = (self.dispatch.request, self.head());
        let skipped = |why: &str| Check::new(CheckKind::Layouts, CheckResult::Skipped, why);
        let layouts = self.dispatch.facts.built.get(head).into_iter().flat_map(|it| it.values());
        let images: BTreeSet<&Digest> = layouts.clone().map(|built| &built.image).collect();
        let check = match request.varies_layouts() {
            false if !pairs.floor.is_none() => {
                let detail = "no variable's neighbours counted, and each pair had another heap";
                Check::new(CheckKind::Layouts, CheckResult::Passed, detail)
            }
            false if request.machine.counted => {
                skipped("a counted clock does not feel code layout")
            }
            false => skipped("this build does not vary the code layout"),
            true if images.len() == 1 && layouts.count() > 1 => {
                skipped("the build gave the same image for every layout")
            }
            true if self.goal.layouts => {
                let detail = format!("the pairs had {} layouts on each side", pairs.boots / 2);
                Check::new(CheckKind::Layouts, CheckResult::Passed, detail)
            }
            true => {
                let tried = self.try_pairs(CheckKind::Layouts, (base, head), 1.0)?;
                self.record_outcome(&tried, "in other layouts");
                return Ok(tried.has_passed());
            }
        };
        self.checks.push(check);
        Ok(true)
    }

    /// Returns false if the effect depends on the state that the benchmark happened to be in. Other
    /// metrics whose change does are taken off the culprit.
    fn check_states(&mut self, base: &CommitId, culprit: &mut Culprit) -> Planned<bool> {
        let request = self.dispatch.request;
        let is_in_doubt = |result: &MetricResult| {
            request.states_of(&result.case) == States::ByPair
                && result.judgement.verdict.is_change()
        };
        if !self.goal.is_lead && culprit.results().any(is_in_doubt) {
            let tried = self.try_pairs(CheckKind::States, (base, self.head()), 1.0)?;
            self.record_outcome(&tried, "in other states");
            let holds = |other: &MetricResult| {
                Target::of(other).among(&tried.comparison.results).is_some_and(|it| {
                    it.judgement.size_pct() / other.judgement.size_pct() >= MIN_SHARE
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
            States::ByPair if self.goal.is_lead => {
                (CheckResult::Passed, "each pair had a state of its own")
            }
            _ => (CheckResult::Skipped, "the lab cannot vary this benchmark's state"),
        };
        self.checks.push(Check::new(CheckKind::States, result, detail));
        Ok(true)
    }
}

/// Whether its revert gains what its cherry-pick loses. The accounts rest on its size, so the
/// difference must be too small to be owed.
fn is_borne_out(culprit: &Culprit, min_effect_pct: f64) -> bool {
    let is_it = |it: &&Check| (it.kind, it.result) == (CheckKind::Revert, CheckResult::Passed);
    let revert = culprit.checks.iter().find(is_it).and_then(|it| it.pairs.as_ref());
    revert.is_some_and(|it| {
        let gap = log_of(it.size_pct()) + log_of(culprit.result.judgement.size_pct());
        gap.abs() < Shift::of(&culprit.result.judgement).least(min_effect_pct)
    })
}

fn describe(change: &CodeChange, base: &str) -> (CheckResult, String) {
    const NAMED: usize = 4;
    let passed = |detail: String| (CheckResult::Passed, detail);
    match change {
        CodeChange::Same => {
            (CheckResult::Failed, format!("it loads the same code and data as {base}"))
        }
        CodeChange::Unknown => (CheckResult::Skipped, "there is no kernel to look at".into()),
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
            passed(format!("its code differs from {base} in {named}{more}"))
        }
    }
}
