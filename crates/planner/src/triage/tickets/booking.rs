//! Enters what an audit leaves on the accounts, and takes off what it has settled.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::account::{AccountKey, Entry, Remainder, Standing};
use slowhound_model::finding::{Event, Kind, State, StoredFinding};
use slowhound_model::id::{FindingId, RemainderId, RequestId};
use slowhound_model::request::{Known, Loss, Question, Request, Target};
use slowhound_model::text::short_hash;
use slowhound_model::ticket::Trigger;
use slowhound_stats::{CommitId, Shift};

use super::balance::{Balance, REAL};
use super::pairs::is_plain_change;
use super::searches::Searches;
use super::subject::{Audit, Difference, Source};
use super::{Flow, Next, TicketPlanner};
use crate::plan::losses_without_culprit;
use crate::triage::Action;
use crate::triage::facts::{AnsweredRequest, Length};
use crate::triage::follow::finding_without_culprit;
use crate::triage::known::{Effect, in_force};

/// In standard errors, for a loss without a culprit to be reported after its first search.
const SURE: f64 = 7.0;

impl<'a> TicketPlanner<'a> {
    pub(super) fn entry_of(
        &self,
        it: &Audit,
        balance: &Balance,
        effects: &[Effect],
        reason: String,
    ) -> Flow<Entry> {
        let (place, known, now) =
            (self.place_of(it, &balance.case)?, in_force(effects), self.lab.now);
        let earlier = self.lab.facts.accounts()?.at(&place).filter(|own| own.is_owed());
        let remainder = |Difference { target, better, left }: &Difference| Remainder {
            metric: target.metric.clone(),
            better: *better,
            measured: left.step + Known::sum(&known, target).0,
            left: left.step,
            error: left.error,
            floor: left.floor,
            screened: it
                .differences
                .iter()
                .find(|own| own.target == *target && it.source == Source::Screening)
                .map(|own| own.left.step),
        };
        let base = self.ticket.notes.base.as_ref().filter(|base| base.1 == it.base);
        let mut entry = Entry {
            id: earlier.map_or(RemainderId::default(), |own| own.id),
            place,
            arch: self.lab.settings.arch_of(self.machine).unwrap_or_default().0,
            base_name: base.map_or(short_hash(it.base), |base| &base.0).to_owned(),
            head: it.head.to_owned(),
            remainders: balance.owed.iter().map(remainder).collect(),
            standing: Standing::Owed,
            reason,
            since: earlier.map_or(now, |own| own.since),
            searches: earlier.map_or(1, |own| own.searches),
            retry_at: 0,
            ticket: self.ticket.id,
            newest_finding: self.lab.newest_finding()?,
            reported_by: earlier.and_then(|own| own.reported_by),
        };
        entry.retry_at = now + entry.wait();
        Continue(entry)
    }

    /// Before any search, so that nothing that befalls the ticket can lose them.
    pub(super) fn book_differences(
        &mut self,
        it: &Audit,
        cases: &[String],
        effects: &[Effect],
    ) -> Flow<()> {
        for case in cases {
            if self.entry_at(it, case)?.is_none_or(|own| own.ticket != self.ticket.id) {
                let stands_out = |own: &&Difference| {
                    own.target.case == *case
                        && (it.source == Source::Earlier
                            || own.left.is_suspect(self.min_effect_pct()))
                };
                let owed = it.differences.iter().filter(stands_out).cloned().collect();
                let balance = Balance::unpaired(case, owed);
                let entry =
                    self.entry_of(it, &balance, effects, "its search has not ended".to_owned())?;
                self.actions.push(Action::book(entry));
            }
        }
        // What it decides later must find them booked.
        let is_ours = |it: &Action| matches!(it, Action::Book(own) if own.ticket == self.ticket.id);
        if self.actions.iter().any(is_ours) { Break(Next::Again) } else { Continue(()) }
    }

    /// Screening no longer shows what it showed of these entries.
    pub(super) fn note_calm(&mut self, it: &Audit, open: &[String]) -> Flow<()> {
        for case in it.cases.iter().filter(|case| !open.contains(case)) {
            let Some(entry) = self.entry_at(it, case)? else {
                continue;
            };
            let is_calm = |own: &Remainder| {
                let difference = it.differences.iter().find(|difference| {
                    difference.target.case == *case && difference.target.metric == own.metric
                });
                own.screened
                    .zip(difference)
                    .is_some_and(|(then, now)| now.left.step / then < 1.0 / 3.0)
            };
            if entry.remainders.is_empty() || !entry.remainders.iter().all(is_calm) {
                continue;
            }
            let mut due = Entry { retry_at: self.lab.now, ..entry.clone() };
            due.remainders.iter_mut().for_each(|own| own.screened = None);
            self.actions.push(if entry.is_owed() {
                Action::amend(entry, due)
            } else {
                Action::Settle(entry.id)
            });
        }
        Continue(())
    }

    pub(super) fn book(
        &mut self,
        it: &Audit,
        mut balance: Balance,
        searches: &Searches,
        effects: &[Effect],
    ) -> Flow<()> {
        let case = balance.case.clone();
        let has_found = searches
            .of(&case)
            .any(|asked| !asked.facts.culprits_to_record(&asked.request, true).is_empty());
        self.ticket.notes.has_news |= has_found || balance.is_owed();
        let own = self.entry_at(it, &case)?;
        if self.is_owed_within(it, &balance)? && own.is_none_or(|it| it.reported_by.is_none()) {
            self.actions.extend(own.map(|it| Action::Settle(it.id)));
            return Continue(());
        }
        if balance.is_owed() {
            let obstacle = searches.of(&case).rev().find_map(|asked| asked.obstacle_in(&case));
            let reason = obstacle.unwrap_or_else(|| "its pairs left it in doubt".to_owned());
            let mut entry = self.entry_of(it, &balance, effects, reason)?;
            let is_due = entry.reported_by.is_none() && !self.awaits_a_tip(&case, effects)?;
            let report = if is_due { self.report_of(&balance, searches)? } else { None };
            entry.reported_by = entry.reported_by.or(report.as_ref().map(|it| it.0));
            self.actions
                .extend(report.map(|(request, loss)| Action::Publish(request, Box::new(loss))));
            self.actions.push(Action::book(entry));
            return Continue(());
        }
        if let Some(entry) = own {
            // A head that has the same remainder has left its search to this one, but after a
            // rebase its culprit may be another.
            if let Some(tip) = self.rebased_tip(it)?.filter(|_| has_found && entry.is_owed()) {
                let reason = "the branch was rebased during its search".to_owned();
                let due = Entry {
                    head: tip.clone(),
                    reason,
                    searches: 0,
                    retry_at: self.lab.now,
                    ..entry.clone()
                };
                self.actions.push(Action::book(due));
                return Continue(());
            }
            self.settle(entry, effects)?;
        }
        // Else every push would have it searched again.
        let is_suspect = |own: &&Difference| {
            own.target.case == case && own.left.is_suspect(self.min_effect_pct())
        };
        balance.owed = it.differences.iter().filter(is_suspect).cloned().collect();
        if it.source == Source::Screening && balance.is_owed() {
            let entry =
                self.entry_of(it, &balance, effects, "its pairs showed no such change".to_owned())?;
            let entry = Entry {
                id: RemainderId::default(),
                standing: Standing::Dismissed,
                reported_by: None,
                since: self.lab.now,
                ..entry
            };
            self.actions.push(Action::book(entry));
        }
        Continue(())
    }

    fn rebased_tip(&self, it: &Audit) -> Flow<Option<&'a CommitId>> {
        let tip = self.head_of(self.tree()?.name, it.branch)?;
        let Some(tip) = tip.filter(|_| it.source == Source::Screening) else {
            return Continue(None);
        };
        Continue((!self.lab.has(tip, it.head)? && self.lab.has(tip, it.base)?).then_some(tip))
    }

    /// Whether an entry for a part of the range owes all of it already. Screening needs its own.
    fn is_owed_within(&self, it: &Audit, balance: &Balance) -> Flow<bool> {
        let has_all = |entry: &&Entry| {
            let has = |difference: &Difference| {
                let own =
                    entry.remainders.iter().find(|own| own.metric == difference.target.metric);
                own.is_some_and(|own| (0.75..1.25).contains(&(own.left / difference.left.step)))
            };
            entry.is_owed()
                && entry.place.base != it.base
                && entry.place.branch == it.branch
                && balance.owed.iter().all(has)
        };
        Continue(
            it.source != Source::Screening
                && !balance.owed.is_empty()
                && self.entries_in(it, &balance.case)?.iter().any(has_all),
        )
    }

    /// Whether a loss of the case may yet turn out to be in force, and so to be the remainder.
    fn awaits_a_tip(&self, case: &str, effects: &[Effect]) -> Flow<bool> {
        let is_in_doubt = |it: &StoredFinding| {
            let is_unmeasured = it.lifecycle.tip_checks.is_empty()
                && it.history.iter().all(|own| !matches!(own.1, Event::Unmeasured { .. }));
            (it.finding.kind(), it.lifecycle.state) == (Kind::Regression, State::Open)
                && !it.lifecycle.withheld.is_empty()
                && is_unmeasured
                && effects.iter().any(|own| own.finding == it.id && own.known.target.case == case)
        };
        Continue(self.lab.facts.findings()?.iter().any(is_in_doubt))
    }

    /// A loss that pairs have shown, and that the searches found no commit for.
    fn report_of(&self, balance: &Balance, searches: &Searches) -> Flow<Option<(RequestId, Loss)>> {
        let is_retry = matches!(self.ticket.trigger, Trigger::Owed { .. });
        for asked in searches.of(&balance.case).rev().filter(|_| balance.is_paired) {
            for mut loss in losses_without_culprit(&asked.request, &asked.facts) {
                let is_it = |own: &&Difference| {
                    own.target == Target::of(&loss.result)
                        && own.is_loss()
                        && (0.5..2.0).contains(&(loss.left().step / own.left.step))
                };
                let Some(own) = balance.owed.iter().find(is_it) else { continue };
                loss.left_pct = own.left.percent();
                // It was picked for looking large, and no gate has tried it again.
                let is_sure = |it: Shift| it.step.abs() >= SURE * it.error;
                if (is_sure(own.left) && is_sure(Shift::of(&loss.result.judgement)))
                    || (is_retry && self.is_confirmed(asked, own)?)
                {
                    return Continue(Some((asked.id, loss)));
                }
            }
        }
        Continue(None)
    }

    /// Whether fresh pairs of the search's ends show a loss too, and one that the findings leave.
    fn is_confirmed(&self, search: &AnsweredRequest, loss: &Difference) -> Flow<bool> {
        let Some(ends) = search.request.ends().cloned() else { return Continue(false) };
        let template = self.template("", Length::Full)?;
        let cases = std::slice::from_ref(&loss.target.case);
        let request = template.narrowed(Question::Compare { ends }, cases);
        let request = Request { origin: search.request.origin.clone(), ..request };
        let seen = loss.target.among(&search.answer.comparison.results);
        let spread_pct = seen.map_or(0.0, |it| it.judgement.spread_pct());
        let shift_after = |rounds| {
            let pooled = self.pooled_in(&request, (&loss.target, spread_pct), rounds)?;
            Flow::Continue(pooled.ok().map(|it| it.shift))
        };
        if !is_plain_change(loss.left.step, shift_after)? {
            return Continue(false);
        }
        let known = Known::sum(&search.request.known, &loss.target);
        let left = shift_after(2)?.map(|it| it.beyond(known));
        Continue(left.is_some_and(|it| it.step * loss.left.step.signum() > REAL * it.error))
    }

    /// With the finding that it may have become. `effects` are those since its base.
    pub(super) fn settle(&mut self, entry: &Entry, effects: &[Effect]) -> Flow<()> {
        let findings = self.lab.facts.findings()?;
        let reported = entry
            .reported_by
            .and_then(|request| finding_without_culprit(findings, request, &entry.place.case));
        if let Some((stored, result)) =
            reported.and_then(|it| Some((it, it.finding.shown.result()?)))
        {
            // An older finding does if one of its fixes has been refuted since.
            let is_refutation = |it: &(i64, Event)| match it.1 {
                Event::Measured { share: 0.0, request, .. } => request > stored.request,
                _ => false,
            };
            let is_news = |id: FindingId| {
                id > stored.id
                    || findings.iter().any(|it| it.id == id && it.history.iter().any(is_refutation))
            };
            let explains = |own: &&Effect| {
                is_news(own.finding)
                    && own.known.target == Target::of(result)
                    && own.known.step * result.judgement.change_pct > 0.0
            };
            let AccountKey { tree, branch, .. } = &entry.place;
            let (state, reason) = match effects.iter().find(explains) {
                Some(own) => (State::Duplicate, format!("finding {} explains it", own.finding)),
                None => {
                    (State::Fixed, format!("the loss was measured to be gone from {tree}:{branch}"))
                }
            };
            self.record(stored.id, [Event::move_to(state, reason, Some(tree))]);
        }
        self.actions.push(Action::Settle(entry.id));
        Continue(())
    }
}
