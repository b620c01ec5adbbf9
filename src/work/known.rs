//! What the lab's findings say of the commits between two ends.

use std::collections::BTreeMap;

use super::Site;
use crate::bisect::Graph;
use crate::error::Result;
use crate::life::{MUCH_WORSE, Patch};
use crate::plan::{Known, Request, Target};
use crate::report::{Finding, StoredFinding};

impl Site {
    /// For the machine, or its pool, and the build settings of `like`. `graph` starts at `base`.
    ///
    /// A bisection from the command line told nobody, so its finding does not count.
    pub async fn known_in(&self, graph: &Graph, base: &str, like: &Request) -> Result<Vec<Known>> {
        let is_like = |seen: &&Finding| {
            seen.origin.is_some()
                && self.lab.settings.pools.are_alike(&seen.machine.name, &like.machine.name)
                && seen.build == like.build
                && !seen.is_incidental()
                && !seen.is_outdated()
        };
        let mut known = Vec::new();
        let findings = self.store.followed_findings().await?;
        for stored in findings.iter().filter(|stored| stored.life.state.is_believed()) {
            let effects_of = |patch: &str| -> BTreeMap<Target, (f64, f64)> {
                let own = stored
                    .sightings()
                    .filter(is_like)
                    .filter(|seen| seen.fingerprint.patch == patch);
                let results =
                    own.filter_map(Finding::culprit).flat_map(|culprit| culprit.results());
                let changes = results.filter(|result| result.judgement.verdict.is_change());
                changes.map(|result| (Target::of(result), result.judgement.step())).collect()
            };
            if !stored.sightings().any(|seen| is_like(&seen)) {
                continue;
            }
            for (commit, patch) in self.patches_in(stored, graph, base).await? {
                let (share, mut effects) =
                    (patch.presumed_share(), effects_of(&stored.finding.fingerprint.patch));
                effects.retain(|_, _| share != 0.0 && share <= MUCH_WORSE);
                effects.values_mut().for_each(|it| *it = (share * it.0, share.abs() * it.1));
                effects.extend(effects_of(&patch.id));
                let of = |(target, (step, variance))| Known {
                    commit: commit.clone(),
                    target,
                    step,
                    variance,
                };
                known.extend(effects.into_iter().map(of));
            }
        }
        Ok(known)
    }

    /// The finding's culprit and fixes that are new in the graph.
    async fn patches_in<'a>(
        &self,
        stored: &'a StoredFinding,
        graph: &Graph,
        base: &str,
    ) -> Result<Vec<(String, &'a Patch)>> {
        let is_inside =
            |hash: &&String| graph.find(hash).is_some_and(|it| !graph.forks().contains(&it));
        let (mut patches, mut has_culprit) = (Vec::new(), false);
        let culprits = stored.life.culprits();
        let mut in_order: Vec<_> = stored.life.patches.iter().collect();
        in_order.sort_by_key(|patch| patch.is_fix);
        for patch in in_order {
            let Some(commit) = patch.commits.iter().find(is_inside) else { continue };
            // One patch may come in through two trees, and a fix does nothing without its culprit.
            let counts = match patch.is_fix {
                false => !has_culprit && self.mirror.first_in(&culprits, base).await?.is_none(),
                true => {
                    (has_culprit || self.mirror.first_in(&culprits, base).await?.is_some())
                        && self.mirror.first_in(&patch.commits, base).await?.is_none()
                }
            };
            has_culprit |= counts && !patch.is_fix;
            patches.extend(counts.then(|| (commit.clone(), patch)));
        }
        Ok(patches)
    }
}
