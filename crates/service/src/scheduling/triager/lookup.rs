//! Gives the planner for watching the facts that it asks for.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use futures::future::BoxFuture;
use slowhound_model::account::Accounts;
use slowhound_model::arch::Arch;
use slowhound_model::costs::Coverage;
use slowhound_model::digest;
use slowhound_model::error::{Code, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::health::Health;
use slowhound_model::refs::Named;
use slowhound_model::request::Kernel;
use slowhound_os::clock::{self, DAY};
use slowhound_os::sync::locked;
use slowhound_planner::plan::answer_of;
use slowhound_planner::triage::{self, AnsweredRequest, Fact, Facts, Lab, Looking, Lookup};
use slowhound_runner::git::Listing;
use slowhound_stats::CommitId;
use slowhound_store::Poll;

use super::Triager;
use crate::lab::{self, Tree};

fn settings_of(tree: &Tree) -> triage::Tree<'_> {
    let Tree { name, machines, .. } = tree;
    let (is_upstream, is_public, base) = (tree.upstream, tree.is_public, tree.base.as_deref());
    triage::Tree { name, is_upstream, is_public, machines, base }
}

impl triage::Settings for lab::Lab {
    fn trees(&self) -> Vec<triage::Tree<'_>> {
        self.settings.trees.iter().map(settings_of).collect()
    }

    fn tree(&self, name: &str) -> Option<triage::Tree<'_>> {
        self.settings.trees.iter().find(|it| it.name == name).map(settings_of)
    }

    fn watches(&self, tree: &str, branch: &str) -> bool {
        self.settings.trees.iter().any(|it| it.name == tree && it.watches(branch))
    }

    fn are_alike(&self, machine: &str, other: &str) -> bool {
        self.settings.pools.are_alike(machine, other)
    }

    fn is_counted(&self, machine: &str) -> Option<bool> {
        self.machine(machine).ok().map(|it| it.is_counted())
    }

    fn arch_of(&self, machine: &str) -> Option<(&'static Arch, bool)> {
        let name = [machine.to_owned()];
        let first = self.machine(self.settings.pools.spelt_out(&name).into_iter().next()?).ok()?;
        Some((first.arch, first.counts_sharing()))
    }

    fn min_effect_pct(&self) -> f64 {
        self.settings.min_effect_pct
    }

    fn screening_seconds(&self) -> f64 {
        self.settings.screening.time.as_secs_f64()
    }

    fn health_tolerance_pct(&self) -> f64 {
        self.settings.health.tolerance_pct
    }
}

impl Triager<'_> {
    /// Calls the planner until it has all the facts that it needs.
    pub async fn consult<T>(
        &self,
        facts: &mut Facts,
        planner: impl Fn(Lab) -> Looking<T>,
    ) -> Result<T> {
        loop {
            let look = match planner(Lab { settings: self.lab, facts, now: clock::now() }) {
                Continue(plan) => return Ok(plan),
                Break(look) => look,
            };
            let seen = self.see(look.clone()).await?;
            facts.learn(look, seen);
        }
    }

    /// They are read again only when one has changed.
    pub async fn followed_findings(&self) -> Result<Arc<Vec<StoredFinding>>> {
        let stamp = (self.store.count_events().await?, clock::now() / DAY);
        if let Some((_, findings)) = locked(self.findings).as_ref().filter(|it| it.0 == stamp) {
            return Ok(Arc::clone(findings));
        }
        let findings = Arc::new(self.store.followed_findings().await?);
        *locked(self.findings) = Some((stamp, Arc::clone(&findings)));
        Ok(findings)
    }

    fn see(&self, look: Lookup) -> BoxFuture<'_, Result<Fact>> {
        Box::pin(async move {
            let (store, mirror) = (&self.store, &self.mirror);
            let are_there = async |commits: &[&CommitId]| {
                let found = mirror.existing(commits.iter().map(|&it| it.clone()).collect()).await?;
                Result::Ok(found.len() == commits.len())
            };
            Ok(match look {
                Lookup::Branches(tree) => Fact::Branches(self.branches_of(&tree).await?),
                Lookup::Tags(tree) => Fact::Tags(mirror.tags_of(&tree).await?),
                Lookup::Base(head, releases) => Fact::Base(mirror.base_of(&head, &releases).await?),
                Lookup::Fork(one, other) => Fact::Fork(mirror.merge_base(&one, &other).await?),
                Lookup::Graph(good, bad) => Fact::Graph(match mirror.graph(&good, &bad).await {
                    Err(error) if error.code != Code::BadInput => return Err(error),
                    graph => graph,
                }),
                Lookup::Descends(tip, commit) => Fact::Descends(
                    are_there(&[&tip, &commit]).await? && mirror.is_ancestor(&commit, &tip).await?,
                ),
                Lookup::Holders(commit) => {
                    let mut heads = mirror.heads_with(&[commit]).await?;
                    heads.retain(|head| self.lab.tree(&head.tree).is_ok());
                    Fact::Holders(heads)
                }
                Lookup::Line(commit, _) if !are_there(&[&commit]).await? => Fact::Line(Vec::new()),
                Lookup::Line(commit, max) => Fact::Line(
                    mirror.first_parents(&commit, max).await?.into_iter().map(|it| it.0).collect(),
                ),
                Lookup::Paths(from, to) if !are_there(&[&from, &to]).await? => Fact::Paths(None),
                Lookup::Paths(from, to) => {
                    Fact::Paths(Some(mirror.changed_paths(&from, &to).await?))
                }
                Lookup::Fingerprint(commit) if !are_there(&[&commit]).await? => {
                    Fact::Fingerprint(None)
                }
                Lookup::Fingerprint(commit) => {
                    Fact::Fingerprint(Some(mirror.fingerprint(&commit).await?))
                }
                Lookup::Backout(tip, base, head) => {
                    Fact::Backout(mirror.back_out(&tip, &base, &head).await?)
                }
                Lookup::Pick(tip, base, head) => {
                    Fact::Pick(mirror.pick_onto(&tip, &base, &head).await?)
                }
                Lookup::Merge(commits) => Fact::Merge(mirror.merge(&commits).await?),

                Lookup::Findings() => Fact::Findings(self.followed_findings().await?),
                Lookup::Finding(id) => Fact::Finding(store.finding(id).await?),
                Lookup::Addresses(finding) => {
                    let mails = store.mails_about(finding).await?;
                    let ids = mails.iter().map(|it| &it.mail.heading.message_id);
                    let ids = ids.map(|id| id.trim_matches(['<', '>']).to_owned());
                    Fact::Addresses(ids.chain(self.lab.settings.page_of(finding)).collect())
                }
                Lookup::Accounts() => Fact::Accounts(store.kv_get::<Accounts>("").await?),
                Lookup::Request(id) => {
                    let (request, facts) = (store.request(id).await?, store.facts(id).await?);
                    let answer = answer_of(&request, &facts);
                    Fact::Request(Arc::new(AnsweredRequest { id, answer, request, facts }))
                }
                Lookup::Samples(series, states, commits, first_boot) => {
                    let kernels = commits.map(Kernel::Commit);
                    Fact::Samples(
                        store
                            .recent_samples((&series, states), kernels.each_ref(), first_boot)
                            .await?,
                    )
                }
                Lookup::Costs(all, commit) => {
                    let (kernel, mut digests) = (Kernel::Commit(commit), Vec::new());
                    for series in all {
                        digests.push(store.cost_digests(&series, &kernel).await?);
                    }
                    Fact::Costs(digests)
                }
                Lookup::Coverage() => {
                    let all = store.kv_all::<Option<Coverage>>().await?.into_iter();
                    Fact::Coverage(all.filter_map(|(case, it)| Some((case, it?))).collect())
                }
                Lookup::Slot(slot) => Fact::Slot(store.tickets_in(&slot).await?),
                Lookup::OpenTickets() => Fact::OpenTickets(store.open_tickets().await?),
                Lookup::Health(machine) => Fact::Health(store.kv_get::<Health>(&machine).await?),
                Lookup::NextBoot() => Fact::NextBoot(store.next_boot().await?),
                Lookup::Submission(id) => Fact::Submission(store.submission(id).await?),
                Lookup::Uncompiled(id) => {
                    let all = self.artifacts.uncompiled(&store.request(id).await?).await?;
                    Fact::Uncompiled(all.into_iter().filter(|it| it.1.0).map(|it| it.0).collect())
                }
                Lookup::Draft(spec) => Fact::Draft(self.drafter.template(spec).await),
            })
        })
    }

    /// A mirror that was lost has nothing of a tree until its remote answers again.
    async fn branches_of(&self, tree: &str) -> Result<Option<Vec<Named>>> {
        let branches = self.mirror.branches_of(tree).await?;
        if !branches.is_empty() || !self.mirror.tags_of(tree).await?.is_empty() {
            return Ok(Some(branches));
        }
        let polled = self.store.kv_get::<Poll>(tree).await?.digest;
        Ok((polled.is_empty() || polled == digest::of_value(&Listing::new())).then_some(branches))
    }
}
