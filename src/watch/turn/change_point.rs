//! Changes that no one head shows against its base, but that history does: a creep, a small step,
//! or one that went into a release unseen.

use super::screening::Screening;
use super::{Length, Next, Settled, Turn};
use crate::clock;
use crate::error::Result;
use crate::plan::{Known, Target};
use crate::stats::{change_points, log_of, median};
use crate::ticket::{Class, Duty, Outcome, Ticket};

/// Mainline has about a thousand first parents in a cycle.
const MOST_COMMITS: usize = 5000;

/// Findings that leave less than this share of a change point explain it.
const LEAST_LEFT: f64 = 0.35;

impl Turn<'_> {
    pub(super) async fn file_change_points(&self, it: &Screening<'_>) -> Result<()> {
        let line = self.site.mirror.first_parents(it.head, MOST_COMMITS).await?;
        for record in &it.records {
            let by_commit = record.by_commit();
            let measured =
                line.iter().rev().filter_map(|(commit, _)| by_commit.get_key_value(&**commit));
            let (commits, values): (Vec<&str>, Vec<f64>) =
                measured.map(|(commit, values)| (*commit, median(values.iter().copied()))).unzip();
            for change in change_points(&values, self.min_effect_pct()) {
                let duty = Duty::ChangePoint {
                    branch: it.branch.to_owned(),
                    good: commits[change.before].to_owned(),
                    bad: commits[change.after].to_owned(),
                    target: record.target.clone(),
                    step: log_of(change.change_pct),
                };
                let Ticket { tree, machine, notes, .. } = &*self.ticket;
                let mut ticket =
                    Ticket::new(tree.as_deref(), machine, duty, Class::Confirming, clock::now());
                ticket.notes.base.clone_from(&notes.base);
                // A creep grows with every push, and is looked into again each time that it doubles.
                let size = (change.change_pct.abs() / self.min_effect_pct()).log2().floor();
                let is_creep = change.after > change.before + 1;
                self.site.store.file(ticket.with_key(&is_creep.then_some(size)), false).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn bisect_change_point(
        &mut self,
        branch: &str,
        (good, bad): (&str, &str),
        target: &Target,
        step: f64,
    ) -> Settled<Next> {
        let template = self.template(branch, Length::Short).await?;
        if template.case(&target.case).is_none() || self.has_bisected(&template).await? {
            return Ok(Next::Close(Outcome::Done));
        }
        let graph = self.site.mirror.graph(good, bad).await?;
        let known = Known::sum(&self.site.known_in(&graph, good, &template).await?, target);
        // Steps that lie close together are fitted as one, so the two commits' own samples count too.
        let records =
            self.records(&template, std::slice::from_ref(&target.case), [good, bad]).await?;
        let own = records
            .iter()
            .find(|it| it.target == *target)
            .and_then(|it| it.shift(good, bad, false));
        let is_explained =
            known.0 != 0.0 && own.is_some_and(|it| !it.beyond(known).is_odd(self.min_effect_pct()));
        let left = if is_explained { 0.0 } else { step - known.0 };
        let is_inside =
            |commit: &String| graph.find(commit).is_some_and(|it| !graph.forks().contains(&it));
        // These have no effect that could be taken out, but the place has been looked into.
        let is_disputed = self.site.store.followed_findings().await?.iter().any(|stored| {
            let finding = &stored.finding;
            (!stored.life.state.is_believed()
                || finding.is_without_culprit()
                || finding.is_incidental())
                && finding.case.name == target.case
                && stored.life.culprits().iter().any(is_inside)
        });
        if is_disputed || left.abs() < (LEAST_LEFT * step.abs()).max(log_of(self.min_effect_pct()))
        {
            return Ok(Next::Close(Outcome::Done));
        }
        Err(self.bisect(&template, (good, bad), std::slice::from_ref(&target.case), false).await?)
    }
}
