//! Gathers what a summary is made of. It reads decisions, findings and imports, and never a sample.

use std::collections::HashSet;
use std::slice::from_ref;

use futures::future::BoxFuture;
use slowhound_model::account::Accounts;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::finding::{Lifecycle, State, StoredFinding};
use slowhound_model::refs::Version;
use slowhound_model::request::Facts;
use slowhound_model::results::{Results, merged};
use slowhound_model::ticket::{Class, Ticket, Trigger};
use slowhound_os::clock;
use slowhound_report::summary::{
    Coverage, Cycle, Entry, Imported, Measured, Summary, Tag, Written,
};
use slowhound_stats::CommitId;
use slowhound_store::Compared;

use super::Queries;
use super::disclosure::Audience;

fn commits_of(stored: &StoredFinding) -> impl Iterator<Item = &CommitId> {
    stored.lifecycle.patches.iter().flat_map(|patch| &patch.commits)
}

/// A submission of what a tree has already shown gets a finding of its own, which is no news here.
fn drop_repeats(entries: &mut Vec<Entry>) {
    let key =
        |it: &Entry| (it.stored.finding.fingerprint.patch.clone(), it.stored.finding.kind().word());
    let of_trees: HashSet<(String, &str)> =
        entries.iter().filter(|it| !it.stored.is_only_submitted()).map(key).collect();
    entries.retain(|it| !it.stored.is_only_submitted() || !of_trees.contains(&key(it)));
}

impl Queries<'_> {
    pub fn summary<'a>(
        &'a self,
        release: &'a str,
        base: Option<&'a str>,
        audience: &'a Audience,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(async move {
            let (mut cycle, oldest) = self.cycle_of(release, base).await?;
            if !audience.may_see(self.lab.tree(&cycle.tree)?) {
                return Err(Error::input(format!("the tree {} is private", cycle.tree))
                    .hint("give it `visibility: public` in slowhound.yaml"));
            }
            let (min_effect_pct, mut entries) = (self.lab.settings.min_effect_pct, Vec::new());
            for stored in self.findings_around(&mut cycle, oldest).await? {
                let Some(mut entry) = self.disclosed(stored, &cycle, audience).await? else {
                    continue;
                };
                if entry.needs_decision(&cycle, min_effect_pct) {
                    entry.waiting_fixes = self.waiting_fixes(&entry, &cycle, audience).await?;
                }
                entries.push(entry);
            }
            drop_repeats(&mut entries);
            let mut measured = self.measured_in(&cycle).await?;
            measured.retain(|it| self.may_see_machine(audience, &it.machine.name));
            let (accounts, mut owed) = (self.store.kv_get::<Accounts>("").await?, Vec::new());
            for own in self.owed(audience).await?.into_iter().filter(|it| it.tree == cycle.tree) {
                // Not what has come since the release, or lies on another branch.
                let base = accounts.entry(own.id).map(|it| it.place.base.clone());
                let base = base.filter(|it| *it != cycle.tip);
                let is_before = self.mirror.first_in(base.as_slice(), &cycle.tip).await?.is_some();
                let is_in_line =
                    self.mirror.first_in(from_ref(&own.head), &cycle.tip).await?.is_some()
                        || self
                            .mirror
                            .all_in(vec![cycle.tip.clone()], &own.head)
                            .await
                            .is_ok_and(|it| !it.is_empty());
                owed.extend((is_before && is_in_line).then_some(own));
            }
            let imports = self.imports_for(audience).await?;
            Ok(Summary {
                imported: Imported::of_tags(&imports, &cycle.base, &cycle.tags, min_effect_pct),
                owed,
                entries,
                measured,
                coverage: self.coverage_of(&cycle, audience).await?,
                is_restricted: *audience != Audience::Lab,
                min_effect_pct,
                now: clock::now(),
                cycle,
            })
        })
    }

    /// In place of a summary that has failed with this error.
    pub async fn summary_of_imports(
        &self,
        release: &str,
        base: Option<&str>,
        audience: &Audience,
        error: Error,
    ) -> Result<Written> {
        if error.code != Code::BadInput {
            return Err(error);
        }
        let (imports, min_effect_pct) =
            (self.imports_for(audience).await?, self.lab.settings.min_effect_pct);
        let written = Imported::summary(&imports, release, base, min_effect_pct, clock::now())?;
        written.ok_or_else(|| Imported::advice(&imports).into_iter().fold(error, Error::hint))
    }

    /// They came from the command line, and so are private.
    async fn imports_for(&self, audience: &Audience) -> Result<Results> {
        let mut parts = Vec::new();
        for import in self.store.imports().await?.iter().filter(|_| *audience == Audience::Lab) {
            parts.push((format!("import {}", import.id), self.store.imported(import.id).await?));
        }
        Ok(merged(parts))
    }

    /// Those that may bear on the cycle. Their commits that the base has join its `arrivals`.
    async fn findings_around(&self, cycle: &mut Cycle, oldest: i64) -> Result<Vec<StoredFinding>> {
        let since = cycle.tag_at(cycle.previous_stage()).map_or(0, |tag| tag.time);
        let is_in_cycle = |stored: &StoredFinding| {
            let mut tags =
                stored.sightings().filter_map(|it| it.mainline.as_ref()?.newest_tag.as_ref());
            commits_of(stored).any(|commit| cycle.arrivals.contains_key(commit))
                || tags.any(|tag| cycle.went_on_after(tag))
        };
        let may_matter = |stored: &StoredFinding| match stored.lifecycle.state {
            _ if stored.finding.command.is_some() || !stored.lifecycle.state.is_believed() => false,
            State::Open => true,
            State::Fixed if cycle.is_stable => true,
            _ => is_in_cycle(stored) || stored.history.last().is_some_and(|last| last.0 > since),
        };
        // A tag may be dated in the future.
        let mut findings = self.store.findings_followed_since(oldest.min(clock::now())).await?;
        findings.retain(may_matter);
        // To ask git of a commit is to walk all history between it and the base.
        let base = Version::of(&cycle.base.name);
        let merged_before = |lifecycle: &Lifecycle| {
            let [only] = <[CommitId; 1]>::try_from(lifecycle.culprits()).ok()?;
            let (own, base) = lifecycle.merged_in.as_deref().and_then(Version::of).zip(base)?;
            Some((only, own == base || own.leads_to(base)))
        };
        if cycle.is_stable {
            findings
                .retain(|it| is_in_cycle(it) || merged_before(&it.lifecycle).is_none_or(|it| it.1));
        }
        let merged = findings.iter().filter_map(|it| merged_before(&it.lifecycle));
        for (culprit, _) in merged.filter(|it| it.1) {
            cycle.arrivals.entry(culprit).or_insert(0);
        }
        let last_checks = findings.iter().filter_map(|it| it.lifecycle.tip_checks.last());
        let checked = last_checks.filter(|it| it.is_gone).map(|it| &it.commit);
        let all = findings.iter().flat_map(commits_of).chain(checked);
        let others = all.filter(|it| !cycle.arrivals.contains_key(*it));
        let older = self.mirror.all_in(others.cloned().collect(), &cycle.base.commit).await?;
        cycle.arrivals.extend(older.into_iter().map(|commit| (commit, 0)));
        Ok(findings)
    }

    async fn measured_in(&self, cycle: &Cycle) -> Result<Vec<Measured>> {
        let tags = cycle.earlier.iter().chain([&cycle.base]).chain(&cycle.tags);
        let commits: HashSet<&CommitId> = tags.map(|tag| &tag.commit).collect();
        let mut measured = Vec::new();
        for Compared { request: id, base, head } in self.store.comparisons().await? {
            if !commits.contains(&base) || !commits.contains(&head) {
                continue;
            }
            let facts = Facts { decisions: self.store.decisions(id).await?, ..Facts::default() };
            let (comparison, request) =
                (facts.ends_compared().cloned(), self.store.request(id).await?);
            measured.extend(comparison.map(|comparison| Measured {
                request: id,
                base,
                head,
                machine: request.machine,
                build: request.build,
                cases: request.cases,
                comparison,
            }));
        }
        Ok(measured)
    }

    /// The latest on each of the tree's machines.
    pub async fn release_tickets(&self, tree: &str, tag: &str) -> Result<Vec<Ticket>> {
        let mut tickets = Vec::new();
        for machine in &self.lab.tree(tree)?.machines {
            let commit = CommitId::default();
            let trigger = Trigger::Release { tag: tag.to_owned(), commit, bisects: true };
            let slot = Ticket::new(Some(tree), machine, trigger, Class::Release, 0).slot;
            tickets.extend(self.store.tickets_in(&slot).await?.into_iter().next());
        }
        Ok(tickets)
    }

    async fn coverage_of(&self, cycle: &Cycle, audience: &Audience) -> Result<Coverage> {
        let mut tickets = Vec::new();
        for Tag { name, .. } in &cycle.tags {
            tickets.extend(self.release_tickets(&cycle.tree, name).await?);
        }
        let end = cycle.tags.last().filter(|_| cycle.is_tagged).map_or(i64::MAX, |tag| tag.time);
        let mut heads = self.store.count_screened_heads(cycle.base.time, end).await?;
        heads.retain(|tree, _| {
            self.may_see_tree(audience, tree) && (!cycle.is_stable || *tree == cycle.tree)
        });
        let machines = self.lab.tree(&cycle.tree)?.machines.clone();
        Ok(Coverage { catalog: self.lab.catalog()?, machines, tickets, heads })
    }
}
