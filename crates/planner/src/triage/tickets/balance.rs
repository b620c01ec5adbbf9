//! What the findings leave of a case's difference, and whether that is settled or stays owed.
//!
//! Only samples settle it. A crash, a fault of the lab or a search that ends in doubt does not.

use std::ops::ControlFlow::Continue;

use slowhound_model::account::{AccountKey, Entry, Standing};
use slowhound_model::request::{Known, MetricResult, Target};
use slowhound_stats::{CommitId, MIN_BOOTS, Shift};

use super::searches::Searches;
use super::subject::{Audit, Difference, Source};
use super::{Flow, TicketPlanner};
use crate::plan::is_put_down_to_layout;
use crate::screen::Record;
use crate::triage::facts::AnsweredRequest;
use crate::triage::known::{Effect, in_force};
use crate::triage::stretches::Stretch;

/// In standard errors: for a remainder to be real, and for a difference to be refuted.
pub(super) const REAL: f64 = 3.0;
const REFUTED: f64 = 2.5;

pub(super) struct Balance {
    pub case: String,
    pub owed: Vec<Difference>,
    /// Whether pairs have shown what is owed.
    pub is_paired: bool,
    pub is_unmeasured: bool,
}

pub(super) fn cases_of(differences: &[Difference]) -> Vec<String> {
    let mut cases: Vec<String> = differences.iter().map(|it| it.target.case.clone()).collect();
    cases.dedup();
    cases
}

pub(super) fn is_real(left: Shift, min_effect_pct: f64) -> bool {
    left.step.abs() >= (REAL * left.error).max(left.least(min_effect_pct))
}

impl Balance {
    /// Without any difference, the case could not be measured.
    pub fn unpaired(case: &str, owed: Vec<Difference>) -> Self {
        Self { case: case.to_owned(), is_unmeasured: owed.is_empty(), owed, is_paired: false }
    }

    pub fn is_owed(&self) -> bool {
        self.is_unmeasured || !self.owed.is_empty()
    }

    pub fn may_be_loss(&self) -> bool {
        self.is_unmeasured || self.owed.iter().any(Difference::is_loss)
    }

    /// A smaller one is mostly the sum of many commits, which no probe can find, and on real history
    /// each probe is a build from nearly nothing.
    pub fn is_worth_probes(&self, min_effect_pct: f64) -> bool {
        let is_large = |it: &Difference| it.is_loss() && it.left.is_large(min_effect_pct);
        self.is_paired && self.owed.iter().any(is_large)
    }

    /// A loss that a gain hides is owed although the ends agree.
    pub fn add_hidden(&mut self, stretch: Option<&Stretch>) {
        if let Some(Stretch { target, better, left, .. }) =
            stretch.filter(|_| !self.may_be_loss()).cloned()
        {
            self.owed.retain(|it| it.target != target);
            self.owed.push(Difference { target, better, left });
        }
    }
}

impl<'a> TicketPlanner<'a> {
    pub(super) fn place_of(&self, it: &Audit, case: &str) -> Flow<AccountKey> {
        let [tree, branch, machine, case] =
            [self.tree()?.name, it.branch, &self.ticket.machine, case].map(str::to_owned);
        Continue(AccountKey { tree, branch, machine, case, base: it.base.clone() })
    }

    pub(super) fn entry_at(&self, it: &Audit, case: &str) -> Flow<Option<&'a Entry>> {
        Continue(self.lab.facts.accounts()?.at(&self.place_of(it, case)?))
    }

    /// The entries of other tickets, on this machine and in this case, that lie in the range.
    pub(super) fn entries_in(&self, it: &Audit, case: &str) -> Flow<Vec<&'a Entry>> {
        let (place, graph) = (self.place_of(it, case)?, self.graph(it.base, it.head)?);
        let is_inside = |own: &Entry| {
            let has_head = graph.find(&own.head).is_some_and(|it| !graph.forks().contains(&it));
            let is_same_branch =
                (&own.place.tree, &own.place.branch) == (&place.tree, &place.branch);
            (own.place.base == it.base && is_same_branch)
                || (has_head && graph.find(&own.place.base).is_some())
        };
        let bears = |own: &&Entry| {
            let is_others = own.ticket != self.ticket.id || own.standing == Standing::Accepted;
            own.place.case == case
                && self.lab.settings.are_alike(&own.place.machine, &place.machine)
                && is_others
                && is_inside(own)
        };
        let entries = self.lab.facts.accounts()?.entries.iter();
        Continue(entries.filter(bears).filter(|_| !self.is_afresh()).collect())
    }

    fn levels_of(
        &self,
        it: &Audit,
        target: &Target,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Flow<Vec<f64>> {
        let entries =
            self.entries_in(it, &target.case)?.into_iter().filter(|entry| is_wanted(entry));
        let own =
            entries.flat_map(|entry| &entry.remainders).filter(|own| own.metric == target.metric);
        Continue(own.flat_map(|own| own.screened.into_iter().chain([own.left])).collect())
    }

    /// Remainders that need no search: what is disputed, and what the owner has accepted.
    pub(super) fn settled_levels(
        &self,
        it: &Audit,
        target: &Target,
        effects: &[Effect],
    ) -> Flow<Vec<f64>> {
        let disputed: Vec<Known> =
            effects.iter().filter(|it| it.is_disputed).map(|it| it.known.clone()).collect();
        let disputed = Known::sum(&disputed, target).0;
        let accepted = self.levels_of(it, target, |entry| entry.standing == Standing::Accepted)?;
        Continue(
            accepted.into_iter().chain([0.0]).flat_map(|level| [level, level + disputed]).collect(),
        )
    }

    /// Remainders that have been looked into. Each keeps the size that it had then, so that it
    /// cannot grow unseen. A release looks into them again.
    pub(super) fn booked_levels(&self, it: &Audit, target: &Target) -> Flow<Vec<f64>> {
        self.levels_of(it, target, |entry| {
            it.source == Source::Screening && entry.place.base == it.base
        })
    }

    pub(super) fn unaccepted(&self, it: &Audit, mut stretches: Vec<Stretch>) -> Flow<Vec<Stretch>> {
        let graph = self.graph(it.base, it.head)?;
        for case in &it.cases {
            let entries = self.entries_in(it, case)?;
            for entry in entries.iter().filter(|own| own.standing == Standing::Accepted) {
                let is_within = |own: &Stretch| {
                    graph.has(&entry.head, &own.bad) && graph.has(&own.good, &entry.place.base)
                };
                stretches.retain(|own| own.target.case != *case || !is_within(own));
            }
        }
        Continue(stretches)
    }

    pub(super) fn balance(
        &self,
        it: &Audit,
        case: &str,
        searches: &Searches,
        effects: &[Effect],
        short: &[Record],
    ) -> Flow<Balance> {
        let least = self.min_effect_pct();
        let differences =
            Vec::from_iter(it.differences.iter().filter(|own| own.target.case == case));
        let (paired, mut owed) = (self.paired(it, case, searches, short)?, Vec::new());
        let is_settled = |difference: &Difference, test: &dyn Fn(Shift) -> bool| {
            let levels = self.settled_levels(it, &difference.target, effects)?;
            Flow::Continue(
                levels.into_iter().any(|level| !test(difference.left.beyond((level, 0.0)))),
            )
        };
        for &difference in &differences {
            let has_pairs = paired.iter().any(|own| own.0.target == difference.target);
            if !has_pairs
                && (it.source == Source::Earlier
                    || !is_settled(difference, &|it| it.is_suspect(least))?)
            {
                owed.push(difference.clone());
            }
        }
        let mut is_paired = it.source == Source::Release;
        for (own, boots, is_of_layout) in &paired {
            let difference = differences
                .iter()
                .find(|difference| difference.target == own.target)
                .filter(|it| it.left.is_suspect(least));
            let (left, claimed) = (own.left, difference.map_or(0.0, |it| it.left.step));
            let can_tell = *boots >= MIN_BOOTS as usize
                || REFUTED * left.error <= claimed.abs().max(left.least(least));
            let fits_difference = difference.is_some()
                && left.step.abs() >= left.least(least)
                && (left.step - claimed).abs() <= REFUTED * left.error;
            if *is_of_layout {
                continue;
            } else if !is_settled(own, &|it| is_real(it, least))? {
                is_paired = true;
                owed.push(own.clone());
            } else if !can_tell || (fits_difference && !is_real(left, least)) {
                owed.extend(difference.copied().cloned());
            }
        }
        let is_twin = searches
            .of(case)
            .any(|asked| asked.answer.twin.is_some() && asked.ends() == Some((it.base, it.head)));
        owed.retain(|_| !is_twin);
        let is_unmeasured =
            differences.is_empty() && paired.is_empty() && it.source == Source::Earlier && !is_twin;
        Continue(Balance { case: case.to_owned(), owed, is_paired, is_unmeasured })
    }

    /// By the latest pairs that cover the range: each metric's remainder, its boots, and whether
    /// other layouts do not show it.
    fn paired(
        &self,
        it: &Audit,
        case: &str,
        searches: &Searches,
        short: &[Record],
    ) -> Flow<Vec<(Difference, usize, bool)>> {
        for asked in searches.of(case).rev() {
            let results =
                asked.answer.comparison.results.iter().filter(|result| result.case == case);
            let Some((good, _)) =
                asked.ends().filter(|ends| ends.1 == it.head && results.clone().count() > 0)
            else {
                continue;
            };
            if good != it.base && !self.is_level(it, good, asked, short, case)? {
                continue;
            }
            let known = in_force(&self.effects_in(good, it.head, &asked.request)?);
            let of = |result: &MetricResult| {
                let is_of_layout =
                    is_put_down_to_layout(&asked.request, &asked.facts, &Target::of(result));
                (Difference::of(result, &known), result.judgement.boots, is_of_layout)
            };
            return Continue(results.map(of).collect());
        }
        Continue(Vec::new())
    }

    /// Whether screening shows nothing unexplained between the base and this commit.
    fn is_level(
        &self,
        it: &Audit,
        commit: &CommitId,
        like: &AnsweredRequest,
        short: &[Record],
        case: &str,
    ) -> Flow<bool> {
        if it.source != Source::Screening {
            return Continue(false);
        }
        let known = in_force(&self.effects_in(it.base, commit, &like.request)?);
        Continue(short.iter().filter(|record| record.target.case == case).all(|record| {
            let shift = record.levels(like.request.varies_layouts()).shift(it.base, commit);
            shift.is_some_and(|own| {
                !own.beyond(Known::sum(&known, &record.target)).is_odd(self.min_effect_pct())
            })
        }))
    }
}
