//! Changes that no one head shows against its base, but that history does: a creep, a small step,
//! or one that went into a release unseen.

use std::ops::ControlFlow::Continue;

use slowhound_model::account::Standing;
use slowhound_model::costs::floor_of;
use slowhound_model::request::Target;
use slowhound_model::ticket::{Class, Ticket, Trigger};
use slowhound_stats::{CommitId, Shift, change_points};

use super::screening::Screening;
use super::subject::{Audit, Difference, Source};
use super::{Flow, TicketPlanner};
use crate::triage::Action;
use crate::triage::facts::Length;
use crate::triage::known::expected;

/// Mainline has about a thousand first parents in a cycle.
const MAX_COMMITS: usize = 5000;

/// Findings that leave less than this share of a change point explain it.
const MIN_LEFT: f64 = 0.35;

impl TicketPlanner<'_> {
    pub(super) fn file_change_points(&mut self, it: &Screening) -> Flow<()> {
        let line = self.lab.facts.line(it.head, MAX_COMMITS)?;
        for record in &it.records {
            let (levels, floor) = (record.levels(false), floor_of(&record.target.metric));
            let measured =
                line.iter().rev().filter_map(|commit| Some((commit, levels.median_of(commit)?)));
            let (commits, values): (Vec<&CommitId>, Vec<f64>) = measured.unzip();
            for change in change_points(&values, self.min_effect_pct(), floor) {
                let trigger = Trigger::ChangePoint {
                    branch: it.branch.to_owned(),
                    good: commits[change.before].to_owned(),
                    bad: commits[change.after].to_owned(),
                    target: record.target.clone(),
                    step: change.step,
                };
                let Ticket { tree, machine, notes, .. } = &self.ticket;
                let mut ticket =
                    Ticket::new(tree.as_deref(), machine, trigger, Class::Confirming, self.lab.now);
                ticket.notes.base.clone_from(&notes.base);
                // A creep grows with every push, and is looked into again each time that it doubles.
                let size = (change.change_pct.abs() / self.min_effect_pct()).log2().floor();
                let is_creep = change.after > change.before + 1;
                self.actions.push(Action::file(ticket.with_key(&is_creep.then_some(size))));
            }
        }
        Continue(())
    }

    pub(super) fn bisect_change_point(
        &mut self,
        branch: &str,
        (good, bad): (&CommitId, &CommitId),
        target: &Target,
        step: f64,
    ) -> Flow<()> {
        self.await_following()?;
        let (template, cases) = (self.template(branch, Length::Short)?, vec![target.case.clone()]);
        let records = self.records(&template, &cases, [good, bad])?;
        let Some(record) = records.iter().find(|it| it.target == *target) else {
            return Continue(());
        };
        let (effects, least) = (self.effects_in(good, bad, &template)?, self.min_effect_pct());
        let known = expected(&effects, target);
        // Steps that lie close together are fitted as one, so the two commits' own samples count too.
        let own = record.levels(false).shift(good, bad);
        let Shift { error, floor, .. } = own.unwrap_or_default();
        let left = Shift { step, error: error.min(step.abs() / 4.0), floor }.beyond(known);
        let mut is_explained = (known.0 != 0.0 && own.is_some_and(|it| !it.beyond(known).is_odd(least)))
            || left.step.abs() < (MIN_LEFT * step.abs()).max(left.least(least))
            // These have no effect that could be taken out, but the place has been looked into.
            || effects.iter().any(|it| it.known.target == *target && (it.is_disputed || it.gone_at.is_some()));
        let mut has_begun = false;
        for entry in &self.lab.facts.accounts()?.entries {
            has_begun |= entry.ticket == self.ticket.id;
            let is_alike = entry.place.case == target.case
                && entry.place.machine == self.ticket.machine
                && entry.standing != Standing::Dismissed;
            is_explained |= is_alike
                && self.lab.has(&entry.head, bad)?
                && self.lab.has(good, &entry.place.base)?;
        }
        if has_begun || !is_explained {
            let differences =
                vec![Difference { target: target.clone(), better: record.better, left }];
            self.audit(&Audit {
                cases,
                differences,
                ..Audit::new(Source::Earlier, branch, good, bad)
            })?;
        }
        Continue(())
    }
}
