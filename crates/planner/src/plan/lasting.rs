//! The last part of the gate: whether a suspect's effect lasts until the branch's tip.
//!
//! A revert shows that best. Where there can be none, neither the commits that reworked the
//! suspect nor all that follow the bad end may take the effect back.

use slowhound_model::request::{
    Branch, Check, CheckKind, CheckResult, Conclusion, Inspection, Question, Reversal,
};
use slowhound_model::text::short_hash;
use slowhound_stats::CommitId;

use super::step::Planned;
use super::verification::Verification;

pub enum Lasting {
    Shown,
    NotShown { undone_by: Option<CommitId> },
}

impl<'a> Verification<'a> {
    pub fn check_lasting(&mut self, inspection: &'a Inspection) -> Planned<Lasting> {
        let request = self.dispatch.request;
        let (Some(tip), Some(bad)) =
            (request.tip(), request.ends().and_then(|it| it.head.commit()))
        else {
            return Ok(Lasting::Shown);
        };
        if let Some(lasting) = self.check_revert(inspection, tip)? {
            return Ok(lasting);
        }
        let is_tried =
            |it: &&Branch| inspection.reversal != Reversal::Later { commit: it.head.clone() };
        for Branch { fork, head } in inspection.reworks.iter().filter(is_tried) {
            let what = format!("across {}, which reworks it", short_hash(head));
            if self.recovers((fork, head), &what)? {
                return Ok(Lasting::NotShown { undone_by: Some(head.clone()) });
            }
        }
        let what = format!("from {} to the tip, {}", short_hash(bad), short_hash(tip));
        Ok(match tip != bad && self.recovers((bad, tip), &what)? {
            true => Lasting::NotShown { undone_by: None },
            false => Lasting::Shown,
        })
    }

    pub fn skip_revert(&mut self, reason: &str) {
        self.checks.push(Check::new(CheckKind::Revert, CheckResult::Skipped, reason));
    }

    /// None if that does not settle it.
    fn check_revert(
        &mut self,
        inspection: &'a Inspection,
        tip: &CommitId,
    ) -> Planned<Option<Lasting>> {
        match &inspection.reversal {
            Reversal::AtTip { commit } => {
                let tried = self.try_pairs(CheckKind::Revert, (tip, commit), -1.0)?;
                let (result, lasting) = match tried.conclusion {
                    Conclusion::CutShort => (CheckResult::Skipped, None),
                    Conclusion::Passed => (CheckResult::Passed, Some(Lasting::Shown)),
                    _ => (CheckResult::Failed, Some(Lasting::NotShown { undone_by: None })),
                };
                self.record(&tried, result, &format!("reverted on {}", short_hash(tip)));
                return Ok(lasting);
            }
            // The patch may only have moved to another file, so that commit is measured too.
            // Unless it is shown to be idle, too much doubt is left for a blame.
            Reversal::Later { commit } if let Some(parent) = self.parent_of(commit, inspection) => {
                let tried = self.try_pairs(CheckKind::Revert, (parent, commit), -1.0)?;
                let (result, verb) = match tried.conclusion {
                    Conclusion::Failed => {
                        (CheckResult::Skipped, "takes the patch out, but not the effect")
                    }
                    Conclusion::Passed => (CheckResult::Failed, "has reverted it"),
                    _ => (CheckResult::Failed, "seems to have reverted it"),
                };
                self.record(&tried, result, &format!("{} {verb}", short_hash(commit)));
                let undone = Lasting::NotShown { undone_by: Some(commit.clone()) };
                return Ok((result == CheckResult::Failed).then_some(undone));
            }
            Reversal::Later { .. } => self.skip_revert("the tip no longer has the patch"),
            Reversal::Impossible { reason } => self.skip_revert(reason),
        }
        Ok(None)
    }

    /// Whether the second may have taken most of the effect back.
    fn recovers(&mut self, kernels: (&CommitId, &CommitId), what: &str) -> Planned<bool> {
        let tried = self.try_pairs(CheckKind::Tip, kernels, -1.0)?;
        let result = match tried.conclusion {
            Conclusion::CutShort => CheckResult::Skipped,
            _ => CheckResult::of(tried.has_passed()),
        };
        self.record(&tried, result, what);
        Ok(result == CheckResult::Failed)
    }

    /// The one that has the suspect.
    fn parent_of(&self, commit: &CommitId, inspection: &'a Inspection) -> Option<&'a CommitId> {
        let rework = inspection.reworks.iter().find(|it| it.head == commit);
        match &self.dispatch.request.question {
            Question::Bisect { graph, .. } if rework.is_none() => {
                let parent =
                    graph.parent_with(graph.find(commit)?, graph.find(&self.suspect.head)?);
                parent.map(|it| graph.hash(it))
            }
            _ => rework.map(|it| &it.fork),
        }
    }
}
