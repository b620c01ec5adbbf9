//! Which machines may be given work, and what follows when one may not.

use std::collections::BTreeMap;

use slowhound_model::error::{Error, Result};
use slowhound_model::health::{Health, Quarantine};
use slowhound_model::request::{Decision, Facts, Request, TaskEnd};
use slowhound_model::text;
use slowhound_os::clock;
use slowhound_report::letter::Letter;
use slowhound_store::Topic;
use tracing::{info, warn};

use super::Site;
use super::worker::Post;
use crate::lab::Tree;
use crate::mail;

/// Each machine has a level of its own, which a search spends boots to learn.
const MOST_SHARERS: usize = 8;

fn absence_of(machine: &str, health: &Health) -> Option<Error> {
    let error = Error::lab(format!("{machine} is {}", health.absence()?));
    Some(error.hint(format_args!("`slowhound machines release {machine}` ends that")))
}

fn no_worker_on(machine: &str) -> Error {
    Error::lab(format!("{machine} has no worker"))
}

impl Site {
    /// The request's machines that get none of its tasks now, by their place. One that has no worker,
    /// or that is quarantined while no commit is at stake, still serves if there is no better one.
    pub(super) async fn absent(&self, request: &Request) -> Result<BTreeMap<usize, Error>> {
        let (mut barred, mut shunned) = (BTreeMap::new(), BTreeMap::new());
        for (place, name) in request.machines().map(|it| &it.name).enumerate() {
            let health: Health = self.store.mark(name).await?;
            if let Some(error) = absence_of(name, &health) {
                let is_barred = health.reservation.is_some() || request.may_blame();
                if is_barred { &mut barred } else { &mut shunned }.insert(place, error);
            } else if !request.alike.is_empty() && !self.has_worker(name).await? {
                shunned.insert(place, no_worker_on(name));
            }
        }
        if barred.len() + shunned.len() < request.machines().count() {
            barred.append(&mut shunned);
        }
        Ok(barred)
    }

    async fn has_worker(&self, machine: &str) -> Result<bool> {
        Ok(self.leases.holder(&Post::Machine(machine.to_owned()).queue()).await?.is_some())
    }

    /// For whoever has just occupied the machine, so that no boot starts after `machines reserve` ends.
    pub async fn require_unreserved(&self, machine: &str) -> Result<()> {
        let health: Health = self.store.mark(machine).await?;
        absence_of(machine, &health).filter(|_| health.reservation.is_some()).map_or(Ok(()), Err)
    }

    /// A task would wait for ever for a worker that has gone, while a like machine could do it, or
    /// while the hardware that it scouts for could search by itself.
    pub(super) async fn recall_stranded(&self, request: &Request, facts: &Facts) -> Result<()> {
        let is_scouting = request.scouts_for.is_some();
        if request.alike.is_empty() && !is_scouting {
            return Ok(());
        }
        let absent = self.absent(request).await?;
        for (place, machine) in request.machines().enumerate() {
            if let Some(task) = facts.open_tasks().find(|task| task.machine() == Some(place))
                && (is_scouting || absent.contains_key(&place))
                && !self.has_worker(&machine.name).await?
            {
                info!("task {} is taken back: {} has no worker", task.id, machine.name);
                self.recall(task.id, &no_worker_on(&machine.name)).await?;
            }
        }
        Ok(())
    }

    async fn recall(&self, task: i64, error: &Error) -> Result<()> {
        self.store.end_task(task, &TaskEnd::LabFault { error: error.clone() }.into()).await?;
        self.queue.withdraw(task).await
    }

    /// For a request that is to be asked again on another machine. It must have no planner.
    pub async fn abandon(&self, id: i64, request: &Request, error: Error) -> Result<()> {
        let _planner = self.leases.take(&super::planner::right_to_plan(id)).await?;
        let facts = self.facts(id, request).await?;
        for task in facts.open_tasks() {
            self.recall(task.id, &error).await?;
        }
        self.decide(id, request, &facts, Decision::Abandon { error }).await
    }

    /// For a machine that did not come back from a boot.
    pub(super) async fn quarantine_lost(&self, machine: &str, reason: &str) -> Result<()> {
        let (since, reason) = (clock::now(), text::short_line(reason, 500));
        let quarantine = Quarantine { since, reason: reason.clone(), by_owner: false };
        let impose = |health: &mut Health| {
            let is_new = health.quarantine.is_none();
            health.quarantine.get_or_insert(quarantine);
            health.checked_at = Some(since);
            is_new
        };
        if !self.store.change_mark(machine, impose).await? {
            return Ok(());
        }
        warn!("{machine} is quarantined: {reason}");
        let settings = &self.lab.settings;
        let is_used_by =
            |tree: &&Tree| tree.machines.iter().any(|it| settings.pools.are_alike(it, machine));
        let tree = settings.trees.iter().find(is_used_by).map(|it| it.name.clone());
        let topic = Topic { key: format!("lost {machine} {since}"), finding: None, tree };
        mail::tell_owner(self.desk(), &topic, Letter::of_lost_machine(machine, &reason)).await
    }

    /// The machine, and those of its pool that can share a request with it. `home` is among them even
    /// while it is out, and the others only if there is room.
    pub async fn sharers(&self, machine: &str, home: &str, tree: &str) -> Result<Vec<String>> {
        let mut sharers = vec![machine.to_owned()];
        let mut mates: Vec<&String> = self.lab.settings.pools.mates_of(machine).collect();
        if mates.is_empty() {
            return Ok(sharers);
        }
        let health = self.store.marks::<Health>().await?;
        let is_out = |name: &str| health.get(name).is_some_and(|it| it.absence().is_some());
        mates.sort_by_key(|mate| (*mate != home, is_out(mate)));
        let own = self.nature_of(machine, tree).await?;
        for mate in mates {
            let problem = match self.nature_of(mate, tree).await {
                _ if sharers.len() == MOST_SHARERS => break,
                Ok(nature) if nature == own => {
                    sharers.push(mate.clone());
                    continue;
                }
                Ok(_) => "its description or its build settings differ".to_owned(),
                Err(error) => error.message,
            };
            let warning = format!("{mate} shares no bisection with {machine}: {problem}");
            if self.is_news(&warning) {
                warn!("{warning}");
            }
        }
        Ok(sharers)
    }

    async fn nature_of(&self, machine: &str, tree: &str) -> Result<(String, String)> {
        let machine = self.lab.machine(machine)?;
        let description = self.machine_facts(&machine).await?.description;
        Ok((description, self.build_facts(Some(tree), &machine).await?.digest))
    }
}
