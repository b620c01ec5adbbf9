//! A ticket's bisections: those that it has had, and the next.

use std::ops::ControlFlow::Continue;

use slowhound_model::request::{Known, Question, Request, Scope, Tip};
use slowhound_model::ticket::{Stage, Ticket, TicketOutcome};
use slowhound_stats::CommitId;

use super::subject::Audit;
use super::{Flow, Reply, TicketPlanner, TicketStep, ends_of, first_line};
use crate::triage::facts::{AnsweredRequest, DraftSpec, Length};
use crate::triage::known::in_force;

/// For one ticket. What they leave is owed, and searched later.
const MAX_SEARCHES: usize = 60;

/// If the ends of a case gave no result, as after stray crashes.
const TRIES: usize = 2;

pub(super) struct Searches<'a> {
    template: &'a Request,
    /// Oldest first.
    pub all: Vec<&'a AnsweredRequest>,
}

impl AnsweredRequest {
    pub(super) fn ends(&self) -> Option<(&CommitId, &CommitId)> {
        let ends = self.request.ends()?;
        ends.base.commit().zip(ends.head.commit())
    }

    fn has_result_of(&self, case: &str) -> bool {
        self.answer.twin.is_some()
            || self.answer.comparison.results.iter().any(|it| it.case == case)
    }

    /// Why it may have left something of the case unexplained.
    pub(super) fn obstacle_in(&self, case: &str) -> Option<String> {
        let comparison = &self.answer.comparison;
        let gap = comparison.gaps.iter().find(|it| it.case == case);
        let gap = gap.map(|it| format!("the case {}", it.reason));
        let failure = comparison.failures.first().map(|it| format!("{} {}", it.kernel, it.told()));
        let trouble = gap.or(failure).filter(|_| !self.has_result_of(case));
        trouble.or(self.facts.error().map(first_line)).or(self.answer.obstacle.clone())
    }
}

impl<'a> Searches<'a> {
    pub fn of(&self, case: &str) -> impl DoubleEndedIterator<Item = &'a AnsweredRequest> {
        self.all.iter().copied().filter(move |it| it.request.case(case).is_some())
    }

    pub fn in_vain(&self, case: &str) -> usize {
        let has_culprit = |it: &AnsweredRequest| {
            let culprits = it.facts.culprits_to_record(&it.request, true);
            culprits
                .iter()
                .flat_map(|it| it.results())
                .any(|it| it.case == case && it.judgement.verdict.is_change())
        };
        self.of(case).filter(|it| !has_culprit(it)).count()
    }

    fn step(&self) -> TicketStep<'_> {
        TicketStep { stage: Stage::Bisect, template: self.template, about: "" }
    }
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn searches<'s>(&self, template: &'s Request) -> Flow<Searches<'s>>
    where
        'a: 's,
    {
        let none = Searches { template, all: Vec::new() };
        Continue(Searches { all: self.requests_of(&none.step())?, ..none })
    }

    pub(super) fn has_searched(&self, label: &str) -> Flow<bool> {
        let is_booked =
            self.lab.facts.accounts()?.entries.iter().any(|it| it.ticket == self.ticket.id);
        Continue(is_booked && !self.searches(&self.template(label, Length::Full)?)?.all.is_empty())
    }

    /// Has the ends compared at full length and bisected, in the cases in which that was not done
    /// with all that is known now.
    pub(super) fn search(
        &self,
        it: &Audit,
        searches: &Searches<'_>,
        ends: (&CommitId, &CommitId),
        cases: &[String],
    ) -> Flow<()> {
        if cases.is_empty() || searches.all.len() >= MAX_SEARCHES {
            return Continue(());
        }
        let (good, bad) = ends;
        let (known, mut wanted) =
            (in_force(&self.effects_in(good, bad, searches.template)?), Vec::new());
        for case in cases.iter().filter(|case| searches.template.case(case).is_some()) {
            let commits = |all: &[Known]| {
                let own = all.iter().filter(|it| it.target.case == *case);
                Vec::from_iter(own.map(|it| (it.commit.clone(), it.target.clone())))
            };
            let is_same = |asked: &&AnsweredRequest| {
                asked.ends() == Some(ends) && commits(&asked.request.known) == commits(&known)
            };
            let tries: Vec<&AnsweredRequest> = searches.of(case).filter(is_same).collect();
            let is_wanted = match self.reply_in(&tries)? {
                Reply::Unasked => true,
                Reply::Answered(asked) => !asked.has_result_of(case) && tries.len() < TRIES,
                Reply::Hopeless(..) => false,
            };
            wanted.extend(is_wanted.then(|| case.clone()));
        }
        if wanted.is_empty() {
            return Continue(());
        }
        let (tree, machine, home) =
            (self.tree()?.name.to_owned(), self.machine.to_owned(), self.ticket.machine.clone());
        let shared = self.draft(DraftSpec::Bisection { tree, machine, home }, it.label)?;
        let graph = self.graph(good, bad)?.clone();
        let question =
            Question::Bisect { ends: ends_of(good, bad), graph, scope: Scope::Every, alert: None };
        let request = Request {
            known,
            tip: self.tip_beyond(it, good, bad, &shared)?,
            ..shared.narrowed(question, &wanted)
        };
        let (leads, hints) = self.leads_for(searches.template, &request)?;
        self.ask(&searches.step(), Request { leads, hints, ..request }, self.confirming())
    }

    /// The branch as it is now, unless that is broken or has been rebased.
    pub(super) fn tip_of(&self, branch: &str, head: &CommitId) -> Flow<Option<&'a CommitId>> {
        let (tree, lab) = (self.tree()?, self.lab);
        let Some(tip) = self.head_of(tree.name, branch)? else { return Continue(None) };
        let slot = Ticket::slot_of_head(tree.name, branch, &self.ticket.machine);
        let mut tested = lab.facts.slot(slot)?.iter().filter(|it| it.trigger.commit() == Some(tip));
        let is_broken = tested.any(|it| it.outcome == Some(TicketOutcome::Broken));
        Continue((!is_broken && lab.has(tip, head)?).then_some(tip))
    }

    fn tip_beyond(
        &self,
        it: &Audit,
        good: &CommitId,
        bad: &CommitId,
        like: &Request,
    ) -> Flow<Option<Tip>> {
        let mut tip = self.tip_of(it.branch, it.head)?.map_or(it.head, |tip| tip);
        // As for a release of years ago.
        if tip != it.head && self.lab.facts.graph(good, tip)?.is_err() {
            tip = it.head;
        }
        if tip == bad {
            return Continue(None);
        }
        let known = in_force(&self.effects_in(bad, tip, like)?);
        Continue(Some(Tip { commit: tip.to_owned(), known }))
    }
}
