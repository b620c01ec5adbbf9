//! Fresh pairs in a finding's own case, until they tell how much of its effect lies between two commits.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::Code;
use slowhound_model::finding::{Backout, Finding, Kind, StoredFinding};
use slowhound_model::id::{FindingId, RequestId, SubmissionId};
use slowhound_model::request::{Comparison, MetricResult, Origin, Question, Request, Target};
use slowhound_model::ticket::Stage;
use slowhound_stats::{CommitId, Shift};

use super::{Flow, Next, Reply, TicketPlanner, TicketStep, ends_of, first_line};
use crate::triage::facts::DraftSpec;
use crate::triage::known::{Effect, expected};
use crate::triage::share::at_least_as_noisy;

/// A comparison ends at its verdict, which is too early to tell a small loss from half of it.
pub(super) const MAX_ROUNDS: usize = 6;

/// In standard errors, for what a mail says with no gate behind it.
const BEYOND_DOUBT: f64 = 5.0;

/// A value, or why it cannot be had.
pub(super) type Tried<T> = Result<T, String>;

pub(super) struct Paired<'a> {
    pub request: RequestId,
    pub result: &'a MetricResult,
}

/// What the pairs of some requests show together.
#[derive(Clone, Copy)]
pub(super) struct Pooled {
    /// The last of them.
    pub request: RequestId,
    pub shift: Shift,
}

/// Whether some rounds of pairs show a change of this sign beyond doubt. They end early if it is
/// hardly there.
pub(super) fn is_plain_change(
    expected: f64,
    shift_after: impl Fn(usize) -> Flow<Option<Shift>>,
) -> Flow<bool> {
    for rounds in 1..=MAX_ROUNDS {
        let Some(Shift { step, error, .. }) = shift_after(rounds)? else { break };
        let step = step * expected.signum();
        if step > BEYOND_DOUBT * error {
            return Continue(true);
        } else if step < error && rounds > 1 {
            break;
        }
    }
    Continue(false)
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn pairs(
        &self,
        stored: &StoredFinding,
        base: &CommitId,
        head: &CommitId,
    ) -> Flow<Tried<Paired<'a>>> {
        match self.comparison_for(stored, (base, head))? {
            Ok((request, target)) => self.round_of_pairs(&request, &target, 0),
            Err(reason) => Continue(Err(reason)),
        }
    }

    /// Of the two commits that this sighting's own pairs had.
    pub(super) fn culprits_own_pairs(
        &self,
        stored: &StoredFinding,
        seen: &Finding,
    ) -> Flow<Tried<Paired<'a>>> {
        match (seen.culprit().and_then(|it| it.pick.as_ref()), self.before(seen)?) {
            (Some(pick), _) => self.pairs(stored, &pick.fork, &pick.head),
            (_, Some(base)) => self.pairs(stored, &base, &seen.shown.suspect().head),
            _ => Continue(Err("it has no parent".to_owned())),
        }
    }

    /// Of so many requests, as far as they give a result.
    pub(super) fn pooled(
        &self,
        stored: &StoredFinding,
        ends: (&CommitId, &CommitId),
        rounds: usize,
    ) -> Flow<Tried<Pooled>> {
        match self.comparison_for(stored, ends)? {
            Ok((request, target)) => {
                let spread_pct = stored.finding.shown.result().map(|it| it.judgement.spread_pct());
                self.pooled_in(&request, (&target, spread_pct.unwrap_or(0.0)), rounds)
            }
            Err(reason) => Continue(Err(reason)),
        }
    }

    /// For two kernels that may both be broken, without any fault of the lab.
    pub(super) fn pairs_if_sound(
        &self,
        stored: &StoredFinding,
        ends: (&CommitId, &CommitId),
    ) -> Flow<Tried<Paired<'a>>> {
        match self.comparison_for(stored, ends)? {
            Ok((it, target)) => {
                self.round_of_pairs(&Request { may_be_broken: true, ..it }, &target, 0)
            }
            Err(reason) => Continue(Err(reason)),
        }
    }

    pub(super) fn pooled_if_sound(
        &self,
        stored: &StoredFinding,
        ends: (&CommitId, &CommitId),
        rounds: usize,
    ) -> Flow<Tried<Pooled>> {
        // `pooled` finds that round answered, since the flag is no part of a request's key.
        match self.pairs_if_sound(stored, ends)? {
            Ok(_) => self.pooled(stored, ends, rounds),
            Err(reason) => Continue(Err(reason)),
        }
    }

    /// `spread_pct` is what earlier pairs of the metric have shown.
    pub(super) fn pooled_in(
        &self,
        request: &Request,
        (target, spread_pct): (&Target, f64),
        rounds: usize,
    ) -> Flow<Tried<Pooled>> {
        let (mut all, mut trouble) = (Vec::new(), String::new());
        for round in 0..rounds {
            match self.round_of_pairs(request, target, round)? {
                Ok(paired) => all.push(paired),
                Err(reason) => {
                    trouble = reason;
                    break;
                }
            }
        }
        let judgements = all.iter().map(|it| at_least_as_noisy(&it.result.judgement, spread_pct));
        let shift = Shift::of_all(Vec::from_iter(judgements).iter());
        Continue(all.last().map(|it| Pooled { request: it.request, shift }).ok_or(trouble))
    }

    /// Of a commit between the culprit and the tip: backed out of the tip, or else against its parent,
    /// or applied on the culprit if those two do not build or run.
    pub(super) fn effect_of(
        &self,
        stored: &StoredFinding,
        culprit: &CommitId,
        commit: &CommitId,
        tip: &CommitId,
        rounds: usize,
    ) -> Flow<Tried<Pooled>> {
        let Some(parent) = self.lab.parent_of(commit)? else {
            return Continue(Err("it has no parent".to_owned()));
        };
        if let Backout::Made { commit: without, follow_ups } =
            self.lab.facts.backout(tip, &parent, commit)?
            && follow_ups.is_empty()
            && let Ok(pooled) = self.pooled(stored, (without, tip), rounds)?
        {
            return Continue(Ok(pooled));
        }
        let in_place = self.pooled_if_sound(stored, (&parent, commit), rounds)?;
        if in_place.is_err()
            && let Ok(picked) = self.lab.facts.pick(culprit, &parent, commit)?
        {
            return self.pooled(stored, (culprit, picked), rounds);
        }
        Continue(in_place)
    }

    /// From the tip without the patch from `base` to `head`, and without its follow-ups, to the tip.
    /// A follow-up that is the culprit or the fix of another loss does not count. None if the tip has
    /// nothing of the patch.
    pub(super) fn cost_at(
        &self,
        stored: &StoredFinding,
        tip: &CommitId,
        (base, head): (&CommitId, &CommitId),
        rounds: usize,
    ) -> Flow<Tried<Option<Pooled>>> {
        let (without, follow_ups) = match self.lab.facts.backout(tip, base, head)? {
            _ if tip == head => (base, &[][..]),
            Backout::Made { commit, follow_ups } => (commit, &follow_ups[..]),
            Backout::ChangesNothing => return Continue(Ok(None)),
            Backout::Conflicts { .. } => {
                return Continue(Err("a revert conflicts with later commits".to_owned()));
            }
        };
        let mut of_others = (0.0, 0.0);
        if let Some(result) = stored.finding.shown.result().filter(|_| !follow_ups.is_empty()) {
            let findings = self.lab.facts.findings()?;
            // The fix of a range that has this culprit in it may well be this one's.
            let is_apart = |it: &StoredFinding| {
                it.sightings().all(|seen| !seen.shown.suspect().candidates.contains(head))
            };
            let is_loss = |id: FindingId| {
                let own = findings.iter().find(|it| it.id == id);
                own.is_some_and(|it| it.finding.kind() == Kind::Regression && is_apart(it))
            };
            let mut effects = self.effects_of_others(stored, base, tip)?.unwrap_or_default();
            let is_others = |commit: &CommitId| {
                follow_ups.contains(commit) && stored.lifecycle.patch_of(commit).is_none()
            };
            effects.retain(|it| is_others(&it.known.commit) && is_loss(it.finding));
            of_others = expected(&effects, &Target::of(result));
        }
        let pooled = self.pooled(stored, (without, tip), rounds)?;
        Continue(pooled.map(|it| Some(Pooled { shift: it.shift.beyond(of_others), ..it })))
    }

    pub(super) fn effects_of_others(
        &self,
        stored: &StoredFinding,
        base: &CommitId,
        tip: &CommitId,
    ) -> Flow<Tried<Vec<Effect>>> {
        let question = Question::Compare { ends: ends_of(base, tip) };
        let like = match self.request_for(stored, question, None)? {
            Ok(like) if self.lab.facts.graph(base, tip)?.is_ok() => like,
            Ok(_) => return Continue(Err("the culprit lies too far back".to_owned())),
            Err(error) => return Continue(Err(first_line(&error))),
        };
        let mut effects = self.effects_in(base, tip, &like)?;
        effects.retain(|it| it.finding != stored.id);
        Continue(Ok(effects))
    }

    fn comparison_for(
        &self,
        stored: &StoredFinding,
        (base, head): (&CommitId, &CommitId),
    ) -> Flow<Tried<(Request, Target)>> {
        let Some(original) = stored.finding.shown.result() else {
            return Continue(Err("it has no metric".to_owned()));
        };
        let request =
            self.request_for(stored, Question::Compare { ends: ends_of(base, head) }, None)?;
        Continue(request.map(|it| (it, Target::of(original))).map_err(|it| first_line(&it)))
    }

    fn round_of_pairs(
        &self,
        request: &Request,
        target: &Target,
        round: usize,
    ) -> Flow<Tried<Paired<'a>>> {
        let about = if round == 0 { String::new() } else { round.to_string() };
        let step = TicketStep { stage: Stage::Compare, template: request, about: &about };
        let asked = match self.reply(&step)? {
            Reply::Unasked => return self.ask(&step, request.clone(), self.ticket.class),
            Reply::Hopeless(_, error) => return Continue(Err(first_line(error))),
            Reply::Answered(asked) => asked,
        };
        let Comparison { results, gaps, failures } = &asked.answer.comparison;
        let trouble = failures.first().map(|it| &it.summary).or(gaps.first().map(|it| &it.reason));
        let paired = target.among(results).map(|result| Paired { request: asked.id, result });
        Continue(paired.ok_or_else(|| {
            trouble.cloned().unwrap_or_else(|| format!("request {} gave no result", asked.id))
        }))
    }

    /// In the finding's own case, or for a breakage in all that ran. The error is one of the input.
    pub(super) fn request_for(
        &self,
        stored: &StoredFinding,
        question: Question,
        submission: Option<SubmissionId>,
    ) -> Flow<slowhound_model::error::Result<Request>> {
        let seen = stored.sightings().find_map(|seen| seen.origin.clone());
        let own = self.ticket.tree.clone().filter(|_| submission.is_none());
        let tree = own.or(seen.as_ref().map(|it| it.tree.clone()));
        let tree = tree.filter(|it| seen.is_some() && self.lab.settings.tree(it).is_some());
        let spec = DraftSpec::Finding {
            finding: stored.id,
            request: stored.request,
            machine: self.machine.to_owned(),
            tree: tree.clone(),
            submission,
        };
        let origin = seen.zip(tree).map(|(seen, tree)| Origin { tree, ..seen });
        match self.lab.facts.draft(spec)? {
            Err(error) if error.code == Code::LabFault => Break(Next::Stall(error.clone())),
            drafted => Continue(drafted.clone().map(|it| Request { question, origin, ..it })),
        }
    }
}
