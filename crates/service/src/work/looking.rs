//! Gives the planner for watching the facts that it asks for.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use slowhound_model::account::Accounts;
use slowhound_model::digest;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::health::Health;
use slowhound_model::refs::Named;
use slowhound_model::request::{Ends, Kernel, Origin, Question, Request, Scope};
use slowhound_model::submission::Aim;
use slowhound_os::clock::{self, DAY};
use slowhound_planner::plan::answer_of;
use slowhound_planner::triage::{self, Asked, Facts, Lab, Length, Look, Looking, Order, Seen};
use slowhound_runner::git::Listing;
use slowhound_stats::bisect::Graph;
use slowhound_store::Poll;

use super::draft::Asking;
use super::{Site, locked};
use crate::lab::{self, Tree};

/// With the number of events and the day for which they were read.
pub(super) type FindingsCache = Option<((i64, i64), Arc<Vec<StoredFinding>>)>;

fn settings_of(tree: &Tree) -> triage::Tree<'_> {
    let Tree { name, upstream, is_public, machines, base, .. } = tree;
    triage::Tree {
        name,
        is_upstream: *upstream,
        is_public: *is_public,
        machines,
        base: base.as_deref(),
    }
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

    fn min_effect_pct(&self) -> f64 {
        self.settings.limits.min_effect_pct
    }

    fn screening_seconds(&self) -> f64 {
        self.settings.serving.screening_time.as_secs_f64()
    }

    fn health_tolerance_pct(&self) -> f64 {
        self.settings.serving.health_tolerance_pct
    }
}

impl Site {
    /// Calls the planner until it has all the facts that it needs.
    pub async fn consult<T>(
        &self,
        facts: &mut Facts,
        planner: impl Fn(Lab) -> Looking<T>,
    ) -> Result<T> {
        loop {
            let look = match planner(Lab { settings: &*self.lab, facts, now: clock::now() }) {
                Continue(plan) => return Ok(plan),
                Break(look) => look,
            };
            let seen = Box::pin(self.see(look.clone())).await?;
            facts.learn(look, seen);
        }
    }

    /// They are read again only when one has changed.
    pub async fn followed_findings(&self) -> Result<Arc<Vec<StoredFinding>>> {
        let stamp = (self.store.count_events().await?, clock::now() / DAY);
        if let Some((_, findings)) = locked(&self.findings).as_ref().filter(|it| it.0 == stamp) {
            return Ok(Arc::clone(findings));
        }
        let findings = Arc::new(self.store.followed_findings().await?);
        *locked(&self.findings) = Some((stamp, Arc::clone(&findings)));
        Ok(findings)
    }

    async fn see(&self, look: Look) -> Result<Seen> {
        let (store, mirror) = (&self.store, &self.mirror);
        let are_there = async |commits: &[&String]| {
            Result::Ok(
                mirror.existing(commits.iter().map(|&it| it.clone()).collect()).await?.len()
                    == commits.len(),
            )
        };
        Ok(match look {
            Look::Branches(tree) => Seen::Branches(self.branches_of(&tree).await?),
            Look::Tags(tree) => Seen::Tags(mirror.tags_of(&tree).await?),
            Look::Base(head, releases) => Seen::Base(mirror.base_of(&head, &releases).await?),
            Look::Fork(one, other) => Seen::Fork(mirror.merge_base(&one, &other).await?),
            Look::Graph(good, bad) => Seen::Graph(match mirror.graph(&good, &bad).await {
                Err(error) if error.code != Code::BadInput => return Err(error),
                graph => graph,
            }),
            Look::Descends(tip, commit) => Seen::Descends(
                are_there(&[&tip, &commit]).await? && mirror.is_ancestor(&commit, &tip).await?,
            ),
            Look::Holders(commit) => {
                let mut heads = mirror.heads_with(&[commit]).await?;
                heads.retain(|head| self.lab.tree(&head.tree).is_ok());
                Seen::Holders(heads)
            }
            Look::Line(commit, _) if !are_there(&[&commit]).await? => Seen::Line(Vec::new()),
            Look::Line(commit, most) => Seen::Line(
                mirror.first_parents(&commit, most).await?.into_iter().map(|it| it.0).collect(),
            ),
            Look::Paths(from, to) if !are_there(&[&from, &to]).await? => Seen::Paths(None),
            Look::Paths(from, to) => Seen::Paths(Some(mirror.changed_paths(&from, &to).await?)),
            Look::Fingerprint(commit) if !are_there(&[&commit]).await? => Seen::Fingerprint(None),
            Look::Fingerprint(commit) => {
                Seen::Fingerprint(Some(mirror.fingerprint(&commit).await?))
            }
            Look::Backout(tip, base, head) => {
                Seen::Backout(mirror.back_out(&tip, &base, &head).await?)
            }
            Look::Pick(tip, base, head) => Seen::Pick(mirror.pick_onto(&tip, &base, &head).await?),
            Look::Merge(commits) => Seen::Merge(mirror.merge(&commits).await?),

            Look::Findings() => Seen::Findings(self.followed_findings().await?),
            Look::Finding(id) => Seen::Finding(store.finding(id).await?),
            Look::Addresses(finding) => {
                let mails = store.mails_about(finding).await?;
                let ids = mails
                    .iter()
                    .map(|it| it.mail.heading.message_id.trim_matches(['<', '>']).to_owned());
                Seen::Addresses(ids.chain(self.lab.settings.page_of(finding)).collect())
            }
            Look::Accounts() => Seen::Accounts(store.mark::<Accounts>("").await?),
            Look::Request(id) => {
                let (request, facts) = (store.request(id).await?, store.facts(id).await?);
                Seen::Request(Arc::new(Asked {
                    id,
                    answer: answer_of(&request, &facts),
                    request,
                    facts,
                }))
            }
            Look::Samples(series, states, commits, first_boot) => {
                let kernels = commits.map(Kernel::Commit);
                Seen::Samples(
                    store.recent_samples((&series, states), kernels.each_ref(), first_boot).await?,
                )
            }
            Look::Slot(slot) => Seen::Slot(store.tickets_in(&slot).await?),
            Look::OpenTickets() => Seen::OpenTickets(store.open_tickets().await?),
            Look::Health(machine) => Seen::Health(store.mark::<Health>(&machine).await?),
            Look::NextBoot() => Seen::NextBoot(store.next_boot().await?),
            Look::Submission(id) => Seen::Submission(store.submission(id).await?),
            Look::Uncompiled(id) => {
                let all = self.uncompiled(&store.request(id).await?).await?;
                Seen::Uncompiled(all.into_iter().filter(|it| it.1.0).map(|it| it.0).collect())
            }
            Look::Draft(order) => Seen::Draft(self.template(order).await),
        })
    }

    /// A mirror that was lost has nothing of a tree until its remote answers again.
    async fn branches_of(&self, tree: &str) -> Result<Option<Vec<Named>>> {
        let branches = self.mirror.branches_of(tree).await?;
        if !branches.is_empty() || !self.mirror.tags_of(tree).await?.is_empty() {
            return Ok(Some(branches));
        }
        let polled = self.store.mark::<Poll>(tree).await?.digest;
        Ok((polled.is_empty() || polled == digest::of_value(&Listing::new())).then_some(branches))
    }

    pub async fn template(&self, order: Order) -> Result<Request> {
        let nowhere = || Kernel::of("", 0);
        let measuring = Question::Measure { kernel: nowhere(), boots: 0 };
        let ends = Ends { base: nowhere(), head: nowhere() };
        let bisecting =
            Question::Bisect { ends, graph: Graph::new(&[]), scope: Scope::Every, alert: None };
        let origin =
            |tree: String| Origin { tree, branch: String::new(), base_release: String::new() };
        match order {
            Order::Tree { tree, machine, length } => {
                let most_runtime = (length == Length::Short)
                    .then_some(self.lab.settings.serving.screening_runtime);
                let (jobs, machines) = (&self.lab.tree(&tree)?.jobs, [machine]);
                let draft = self
                    .draft(Asking { most_runtime, ..Asking::plainly(self, jobs, &machines) })
                    .await?;
                self.complete(&draft, measuring, Some(origin(tree))).await
            }
            Order::Bisection { tree, machine, home } => {
                let machines = self.sharers(&machine, &home, &tree).await?;
                let draft = self
                    .draft(Asking::plainly(self, &self.lab.tree(&tree)?.jobs, &machines))
                    .await?;
                self.complete(&draft, bisecting, Some(origin(tree))).await
            }
            Order::Finding { finding, machine, tree, submission } => {
                let (stored, machines) = (self.store.finding(finding).await?, [machine]);
                let StoredFinding { finding, request, .. } = &stored;
                let (metric, mut then) = (
                    finding.shown.result().map(|it| &*it.metric),
                    self.store.request(*request).await?,
                );
                then.cases.retain(|case| metric.is_none() || case.name == finding.case.name);
                let draft = self
                    .draft_again(&then, Asking { metric, ..Asking::plainly(self, &[], &machines) })
                    .await?;
                let request = self.complete(&draft, measuring, tree.map(origin)).await?;
                Ok(match submission {
                    Some(id) => Self::on_behalf_of(&self.store.submission(id).await?, request),
                    None => request,
                })
            }
            Order::Submission { submission, machine } => {
                let (submission, machines) = (self.store.submission(submission).await?, [machine]);
                let Aim::Review { jobs, .. } = &submission.aim else {
                    return Err(Error::lab(format!("submission {} names no job", submission.id)));
                };
                let draft = self.draft(Asking::plainly(self, jobs, &machines)).await?;
                Ok(Self::on_behalf_of(&submission, self.complete(&draft, bisecting, None).await?))
            }
        }
    }
}
