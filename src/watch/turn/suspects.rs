//! From what stands out at a head to a bisection, without looking into the same thing twice.

use super::{Step, Stop, Turn, ends_of};
use crate::clock::{self, DAY};
use crate::error::Result;
use crate::plan::{Answer, Question, Request, Scope, Target};
use crate::screen::Shift;
use crate::ticket::{Outcome, Stage, Ticket};
use crate::work::Asking;

/// By metric, beyond what the findings explain.
pub type Shifts = Vec<(Target, Shift)>;

pub type Leftovers = Vec<(Target, f64)>;

/// It spans the gap between two release candidates.
const LEFTOVERS_LAST: i64 = 21 * DAY;

const MOST_REQUESTS: usize = 50;

pub fn cases_of(shifts: &Shifts) -> Vec<String> {
    let mut cases: Vec<String> = shifts.iter().map(|(target, _)| target.case.clone()).collect();
    cases.dedup();
    cases
}

fn leftover(leftovers: &Leftovers, target: &Target) -> Option<f64> {
    leftovers.iter().find(|it| it.0 == *target).map(|it| it.1)
}

impl Turn<'_> {
    /// The slot's earlier tickets that were done, newest first.
    pub(super) async fn done_before(&self) -> Result<Vec<Ticket>> {
        let mut earlier = self.site.store.tickets_in(&self.ticket.slot).await?;
        earlier.retain(|ticket| ticket.outcome == Some(Outcome::Done));
        Ok(earlier)
    }

    /// From the last ticket that ran each case: on this branch, or else on one that the head has.
    pub(super) async fn earlier_leftovers(&self, head: &str, shifts: &Shifts) -> Result<Leftovers> {
        let mut open = cases_of(&self.standing_out(shifts, &Vec::new(), Shift::is_odd));
        if open.is_empty() {
            return Ok(Vec::new());
        }
        let mut tickets = self.done_before().await?;
        for other in self.site.store.tickets_closed_since(clock::now() - LEFTOVERS_LAST).await? {
            let is_like =
                other.machine == self.ticket.machine && other.notes.base == self.ticket.notes.base;
            let commits = Vec::from_iter(other.duty.commit().map(str::to_owned));
            if is_like
                && !other.notes.leftovers.is_empty()
                && self.site.mirror.first_in(&commits, head).await?.is_some()
            {
                tickets.push(other);
            }
        }
        let mut leftovers = Vec::new();
        for Ticket { notes, .. } in
            tickets.into_iter().filter(|it| it.notes.base == self.ticket.notes.base)
        {
            let own: Vec<String> = open.extract_if(.., |case| notes.cases.contains(case)).collect();
            leftovers.extend(notes.leftovers.into_iter().filter(|it| own.contains(&it.0.case)));
        }
        Ok(leftovers)
    }

    /// Those that pass the test, also when held against what was looked into before.
    pub(super) fn standing_out(
        &self,
        shifts: &Shifts,
        earlier: &Leftovers,
        test: fn(Shift, f64) -> bool,
    ) -> Shifts {
        let stands_out = |(target, shift): &&(Target, Shift)| {
            let levels = [0.0].into_iter().chain(leftover(earlier, target));
            levels.map(|level| shift.beyond((level, 0.0))).all(|it| test(it, self.min_effect_pct()))
        };
        shifts.iter().filter(stands_out).cloned().collect()
    }

    /// A leftover keeps the size at which it was looked into, so that it cannot grow unseen.
    pub(super) fn note_leftovers(&mut self, shifts: &Shifts, earlier: &Leftovers) {
        let new = self.standing_out(shifts, earlier, Shift::is_suspect);
        let odd = self.standing_out(shifts, &Vec::new(), Shift::is_odd);
        let size = |(target, shift): (Target, Shift)| {
            let is_new = new.iter().any(|it| it.0 == target);
            let size = if is_new { shift.step } else { leftover(earlier, &target)? };
            Some((target, size))
        };
        self.ticket.notes.leftovers = odd.into_iter().filter_map(size).collect();
    }

    pub(super) async fn has_bisected(&self, template: &Request) -> super::Settled<bool> {
        let answer = self.answer(&Step { stage: Stage::Bisect, template, about: "" }).await?;
        // The next request knows the culprits of this one, and so gets further.
        let goes_on = |answer: &Answer| {
            answer.is_cut_short && !answer.culprits.is_empty() && self.rows.len() < MOST_REQUESTS
        };
        Ok(answer.is_some_and(|it| !goes_on(&it.1)))
    }

    /// The request that compares the ends in these cases at their full length, and bisects them.
    pub(super) async fn bisect(
        &self,
        template: &Request,
        (good, bad): (&str, &str),
        cases: &[String],
        afresh: bool,
    ) -> super::Settled<Stop> {
        let site = self.site;
        let machines =
            site.sharers(&self.machine, &self.ticket.machine, &self.tree()?.name).await?;
        site.mirror.pin(good).await?;
        let graph = site.mirror.graph(good, bad).await?;
        let known = if afresh { Vec::new() } else { site.known_in(&graph, good, template).await? };
        let asking = Asking { cases, ..Asking::plainly(site, &self.tree()?.jobs, &machines) };
        let question =
            Question::Bisect { ends: ends_of(good, bad), graph, scope: Scope::Every, alert: None };
        let request =
            site.complete(&site.draft(asking).await?, question, template.origin.clone()).await?;
        let leads = self.leads_for(template, &request).await?;
        let step = Step { stage: Stage::Bisect, template, about: "" };
        Ok(self.ask(&step, Request { known, leads, ..request }, self.confirming()))
    }
}
