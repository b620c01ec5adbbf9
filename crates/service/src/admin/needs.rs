//! What the lab's trees and its sources of submissions need and do not have.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use slowhound_agent::wire::AGENT_NAME;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::Case;
use slowhound_model::refs::Version;
use slowhound_model::setup::cpus_needed;
use slowhound_model::suite::Catalog;
use slowhound_model::text::{self, pattern, prose};
use slowhound_runner::build::{Recipe, Sandbox};
use slowhound_runner::machine::Machine;
use slowhound_runner::machine::agent_for;
use tokio::time::timeout;

use super::Admin;
use crate::integrations;
use crate::lab::Tree;

const LISTING_DEADLINE: Duration = Duration::from_secs(20);

impl Admin<'_> {
    /// Each names who needs it. If it `is_offline`, no remote is asked for its branches.
    pub async fn unmet_needs(&self, is_offline: bool) -> Result<Vec<Error>> {
        let (lab, catalog, mut needs) = (self.lab, self.lab.catalog()?, Vec::new());
        for (place, (user, jobs, machines)) in lab.users().into_iter().enumerate() {
            let (mut own, mut usable, tree) =
                (Vec::new(), Vec::new(), lab.settings.trees.get(place));
            for name in machines {
                match tree.map_or_else(|| lab.machine_for_jobs(name, jobs), |_| lab.machine(name)) {
                    Ok(machine) => {
                        own.extend(self.require_usable(usable.push_mut(machine), tree).await.err())
                    }
                    Err(error) => own.push(error),
                }
            }
            for name in jobs {
                match lab.job(name, &catalog, &[]) {
                    Ok(job) => own.extend(self.needs_of((name, &job.cases), &usable, &catalog)?),
                    Err(error) => own.push(error),
                }
            }
            let mut seen = BTreeSet::new();
            own.retain(|it| seen.insert(it.message.clone()));
            needs.extend(own.into_iter().map(|it| Error::new(it.code, format!("{user}: {it}"))));
        }
        let trees = lab.settings.trees.iter().filter(|it| !is_offline || it.url.starts_with('/'));
        needs.extend(join_all(trees.map(|it| self.needs_of_remote(it))).await.concat());
        let submissions = &lab.settings.submissions;
        if !submissions.patchwork.is_empty()
            && !lab.settings.trees.iter().any(|it| lab.is_open(&it.name))
        {
            needs.push(Error::input(
                "Patchwork's series need an upstream or a public tree to be applied to",
            ));
        }
        if !submissions.patchwork.is_empty() && lab.settings.public_url.is_none() {
            needs.push(Error::input("Patchwork's checks need `public_url` for their link"));
        }
        needs.extend(integrations::problems(lab, self.store, is_offline).await);
        Ok(needs)
    }

    /// Without a tree, it is for submitted code.
    async fn require_usable(&self, machine: &Machine, tree: Option<&Tree>) -> Result<()> {
        machine.check()?;
        if machine.is_local() {
            return Err(Error::input(format!(
                "the machine {} cannot boot another kernel",
                machine.name
            )));
        } else if tree.is_none() {
            machine.require_fit_for_untrusted()?;
        }
        // Another host may do that work.
        if !self.lab.shares() {
            machine.facts().await?;
            Recipe::of(self.lab.build_settings(tree.map(|it| &*it.name), machine)?).await?;
            if tree.is_none() {
                Sandbox::require().await?;
            }
        }
        Ok(())
    }

    fn needs_of(
        &self,
        (job, cases): (&str, &[Case]),
        machines: &[Arc<Machine>],
        catalog: &Catalog,
    ) -> Result<Vec<Error>> {
        let (mut needs, mut stuck, mut reasons, mut seen) =
            (Vec::new(), Vec::new(), BTreeSet::new(), BTreeSet::new());
        for case in cases.iter().filter(|_| !machines.is_empty()) {
            let suite = catalog.find(&case.suite)?;
            let procedures = machines.iter().map(|it| (it, case.procedure(suite, &it.hardware)));
            let (able, unable): (Vec<_>, Vec<_>) =
                procedures.partition(|it| it.1.obstacles.is_empty());
            if able.is_empty() {
                stuck.push(&case.name);
                reasons.extend(unable.into_iter().flat_map(|it| it.1.obstacles));
            }
            for (machine, procedure) in &able {
                let kits = self
                    .lab
                    .kits_for(procedure, machine)
                    .filter(|it| seen.insert((it.name.clone(), machine.arch.name)));
                let uncopied =
                    kits.filter(|kit| self.lab.programs(machine.arch).current(kit).is_none());
                for error in uncopied.filter_map(|kit| match &*kit.name {
                    AGENT_NAME => agent_for(machine.arch).err(),
                    _ => self.lab.originals_of(kit, machine.arch).err(),
                }) {
                    let package =
                        suite.package.as_ref().map(|it| format!(" (Debian has the suite in {it})"));
                    let problem = format!(
                        "the job {job} lacks a benchmark{}: {error}",
                        package.unwrap_or_default()
                    );
                    needs.push(Error::new(error.code, problem));
                }
            }
        }
        if !stuck.is_empty() {
            let (names, reasons) =
                (prose::some_of(&stuck, 3, "case"), Vec::from_iter(reasons.into_iter().take(3)));
            let error = Error::input(format!(
                "none of its machines can run {names}: {}",
                reasons.join("; ")
            ));
            let Machine { name, smp, hardware, .. } = &*machines[0];
            let lacks_cpus = cases.iter().any(|it| cpus_needed(&it.needs) > hardware.nr_cpu);
            needs.push(error.hint(match smp.as_ref().filter(|_| lacks_cpus) {
                Some(smp) => format!("add {smp} to its `machines`"),
                None => format!("`slowhound jobs expand {job} --machine {name}` has them all"),
            }));
        }
        Ok(needs)
    }

    async fn needs_of_remote(&self, tree: &Tree) -> Vec<Error> {
        let Tree { name, url, branches, .. } = tree;
        let is_there = [url, &format!("{url}.git")].iter().any(|it| Path::new(it).exists());
        if url.starts_with('/') && !is_there {
            return vec![Error::input(format!(
                "the tree {name} is at {url}, which does not exist"
            ))];
        }
        let listing = match timeout(LISTING_DEADLINE, self.mirror.list_tree(name, url)).await {
            Ok(Ok(listing)) => listing,
            Ok(Err(error)) => return vec![error],
            Err(_) => {
                return vec![
                    Error::lab(format!("the tree {name} does not answer"))
                        .hint("--offline does not ask it"),
                ];
            }
        };
        let heads = Vec::from_iter(listing.keys().filter_map(|it| it.strip_prefix("heads/")));
        let idle = branches
            .iter()
            .filter(|own| !heads.iter().any(|it| pattern::matches(own, it) && tree.watches(it)));
        let unmatched = |own: &String| {
            let advice = text::suggest(own, heads.iter().filter(|it| **it != own));
            Error::input(format!(
                "the tree {name}: `{own}` matches no branch that is watched; {advice}"
            ))
        };
        let mut needs = Vec::from_iter(idle.map(unmatched));
        let has_release =
            listing.keys().any(|it| it.strip_prefix("tags/").and_then(Version::of).is_some());
        let has_upstream = self.lab.settings.trees.iter().any(|it| it.upstream && it.name != *name);
        if !has_release && !has_upstream && tree.base.is_none() {
            let error = Error::input(format!(
                "the tree {name} has no release tag to compare its heads with"
            ));
            needs.push(error.hint(
                "fetch the tags into it, add mainline with `upstream: true`, or name a `base`",
            ));
        }
        needs
    }
}
