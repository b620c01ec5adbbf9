//! The one way from a difference between two commits to its culprits, for a head, a release, a
//! change point and a remainder alike. What it cannot explain stays on the account.
//!
//! Losses come first: those in stretches between measured commits, and then those of the whole range.

use std::ops::ControlFlow::Continue;

use slowhound_stats::Shift;

use super::balance::Balance;
use super::probes::Survey;
use super::searches::Searches;
use super::subject::{Audit, Source};
use super::{Flow, TicketPlanner};
use crate::triage::facts::Length;
use crate::triage::known::Effect;
use crate::triage::stretches::{PLAIN, Range, Stretch};

/// For one case: searches that find no culprit, if its step is below twice `min_effect` and if above.
const MAX_IN_VAIN: (usize, usize) = (2, 6);

impl TicketPlanner<'_> {
    pub(super) fn audit(&mut self, it: &Audit) -> Flow<()> {
        let short = self.template(it.label, Length::Short)?;
        let effects = self.effects_in(it.base, it.head, &short)?;
        let open = self.cases_in_question(it, &effects)?;
        if it.source == Source::Screening {
            self.note_calm(it, &open)?;
            // A head with a loss that is owed must not be called clean.
            for case in &it.cases {
                self.ticket.notes.has_news |= self.entry_at(it, case)?.is_some_and(|own| {
                    own.is_owed() && own.may_be_loss() && own.ticket != self.ticket.id
                });
            }
        }
        let cases = if it.source == Source::Release { &it.cases } else { &open };
        if cases.is_empty() {
            return Continue(());
        }
        self.await_following()?;
        self.book_differences(it, &open, &effects)?;

        let (full, graph) = (self.template(it.label, Length::Full)?, self.graph(it.base, it.head)?);
        let searches = self.searches(&full)?;
        let min_effect_pct = self.min_effect_pct();
        let range = |base| Range { graph, base, effects: &effects, min_effect_pct };
        let survey = Survey {
            range: graph.find(it.base).map(range),
            full: self.records(&full, cases, [it.base, it.head])?,
            short: self.records(&short, cases, [it.base, it.head])?,
            feels_layout: full.varies_layouts(),
        };
        if it.source == Source::Release {
            self.probe_release(it, &short, &survey)?;
        }
        let stretches = self.unaccepted(it, survey.stretches(PLAIN))?;
        // A release has had them booted again, and only pairs can tell more.
        let in_doubt = match it.source {
            Source::Release => self.unaccepted(it, survey.losses_in_doubt(min_effect_pct))?,
            _ => Vec::new(),
        };
        let mut balances = Vec::new();
        for case in cases {
            balances.push(self.balance(it, case, &searches, &effects, &survey.short)?);
        }
        let is_open = |it: &&Balance| it.is_owed() && open.contains(&it.case);
        for is_loss in [true, false] {
            for stretch in stretches.iter().filter(|it| it.is_loss() == is_loss) {
                self.search_stretch(it, &searches, stretch, &stretches)?;
            }
            for stretch in in_doubt.iter().filter(|_| is_loss) {
                self.search_stretch(it, &searches, stretch, &in_doubt)?;
            }
            if balances.iter().filter(is_open).any(|it| it.may_be_loss() == is_loss) {
                let cases: Vec<String> =
                    balances.iter().filter(is_open).map(|it| it.case.clone()).collect();
                self.search(it, &searches, (it.base, it.head), &cases)?;
            }
        }
        for Balance { case, .. } in
            balances.iter().filter(is_open).filter(|it| it.is_worth_probes(min_effect_pct))
        {
            self.probe_loss(&full, case, &survey)?;
        }
        for mut balance in balances {
            let hidden = stretches
                .iter()
                .filter(|own| own.left.is_large(min_effect_pct))
                .find(|own| own.is_loss() && own.target.case == balance.case);
            balance.add_hidden(hidden);
            if open.contains(&balance.case) || hidden.is_some() {
                self.book(it, balance, &searches, &effects)?;
            }
        }
        Continue(())
    }

    /// Those whose differences pass the test, also when held against what has been looked into.
    pub(super) fn standing_out(
        &self,
        it: &Audit,
        effects: &[Effect],
        test: fn(Shift, f64) -> bool,
    ) -> Flow<Vec<String>> {
        let mut cases = Vec::new();
        for difference in
            it.differences.iter().filter(|difference| test(difference.left, self.min_effect_pct()))
        {
            let mut levels = self.settled_levels(it, &difference.target, effects)?;
            levels.extend(self.booked_levels(it, &difference.target)?);
            let stands_out =
                |&level: &f64| test(difference.left.beyond((level, 0.0)), self.min_effect_pct());
            cases.extend(levels.iter().all(stands_out).then(|| difference.target.case.clone()));
        }
        cases.dedup();
        Continue(cases)
    }

    fn cases_in_question(&self, it: &Audit, effects: &[Effect]) -> Flow<Vec<String>> {
        let suspects = self.standing_out(it, effects, Shift::is_suspect)?;
        let mut cases = Vec::new();
        for case in &it.cases {
            let is_booked = self.entry_at(it, case)?.is_some_and(|own| {
                own.ticket == self.ticket.id || (own.is_owed() && it.source == Source::Release)
            });
            cases.extend(
                (it.source == Source::Earlier || is_booked || suspects.contains(case))
                    .then(|| case.clone()),
            );
        }
        Continue(cases)
    }

    /// With the other cases that have a step in the same place.
    fn search_stretch(
        &self,
        it: &Audit,
        searches: &Searches,
        own: &Stretch,
        all: &[Stretch],
    ) -> Flow<()> {
        let has_room = |stretch: &&Stretch| {
            let is_large = stretch.left.is_large(self.min_effect_pct());
            searches.in_vain(&stretch.target.case)
                < if is_large { MAX_IN_VAIN.1 } else { MAX_IN_VAIN.0 }
        };
        let beside = all
            .iter()
            .filter(|other| (&other.good, &other.bad) == (&own.good, &own.bad))
            .filter(has_room);
        let mut cases: Vec<String> = beside.map(|other| other.target.case.clone()).collect();
        cases.sort();
        cases.dedup();
        self.search(it, searches, (&own.good, &own.bad), &cases)
    }
}
