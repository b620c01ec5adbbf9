//! The machines and the builders: what each is, and whether it may be given work.
//!
//! A request fixes the compiler and the emulator of the hosts that do the work. Those declare what
//! they have, so a host that only plans needs neither.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::bundle::BuildPlan;
use slowhound_model::error::{Error, Result};
use slowhound_model::health::Health;
use slowhound_model::request::{BuildFacts, MachineFacts, Request};
use slowhound_os::sync::is_first;
use slowhound_runner::build::Recipe;
use slowhound_runner::machine::Machine;
use slowhound_store::{KvValue, Lease, Leases, Store};
use tracing::warn;

use crate::lab::{Lab, MACHINES};
use crate::queue::Executor;

/// By executor: the id and the name of the host that held it last.
#[derive(Default, Serialize, Deserialize)]
struct LastHost(Option<(String, String)>);

impl KvValue for LastHost {
    const KIND: &str = "post";
}

const FIRST_BUILDER: Executor = Executor::Builder(0);

fn recipe_name(tree: Option<&str>, machine: &Machine) -> String {
    format!("{}:{}", tree.unwrap_or_default(), machine.name)
}

/// Each machine has a level of its own, which a search spends boots to learn.
const MAX_SHARERS: usize = 8;

fn absence_of(machine: &str, health: &Health) -> Option<Error> {
    let error = Error::lab(format!("{machine} is {}", health.absence()?));
    Some(error.hint(format_args!("`slowhound machines release {machine}` ends that")))
}

pub(super) fn no_worker_on(machine: &str) -> Error {
    Error::lab(format!("{machine} has no worker"))
}

#[derive(Clone, Copy)]
pub struct Inventory<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) leases: &'a Leases,
}

impl Inventory<'_> {
    /// The name of the host that held the executor last, unless that is this one.
    pub async fn foreign_host_of(&self, executor: &Executor) -> Result<Option<String>> {
        if !self.lab.shares() {
            return Ok(None);
        }
        let LastHost(host) = self.store.kv_get(&executor.queue()).await?;
        Ok(host.filter(|host| host.0 != self.leases.host.id).map(|host| host.1))
    }

    async fn declared<T>(&self, executor: &Executor, name: &str) -> Result<Option<T>>
    where
        Option<T>: KvValue,
    {
        match self.foreign_host_of(executor).await? {
            Some(_) => self.store.kv_get(name).await,
            None => Ok(None),
        }
    }

    pub async fn machine_facts(&self, machine: &Machine) -> Result<MachineFacts> {
        match self.declared(&Executor::Machine(machine.name.clone()), &machine.name).await? {
            Some(facts) => Ok(facts),
            None => machine.facts().await,
        }
    }

    pub(crate) async fn build_facts(
        &self,
        tree: Option<&str>,
        machine: &Machine,
    ) -> Result<BuildFacts> {
        match self.declared(&FIRST_BUILDER, &recipe_name(tree, machine)).await? {
            Some(facts) => Ok(facts),
            None => Ok(Recipe::of(self.lab.build_settings(tree, machine)?).await?.facts),
        }
    }

    pub(crate) async fn build_plan(
        &self,
        tree: Option<&str>,
        machine: &Machine,
    ) -> Result<Option<BuildPlan>> {
        match self.declared::<BuildFacts>(&FIRST_BUILDER, &recipe_name(tree, machine)).await? {
            Some(facts) => self.store.kv_get(&facts.digest).await,
            None => Ok(Recipe::of(self.lab.build_settings(tree, machine)?).await?.plan()),
        }
    }

    /// For the holder of an executor. What this host cannot make out is left for a task to complain of.
    pub(crate) async fn declare(&self, executor: &Executor) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        match executor {
            Executor::Machine(name) => self.declare_machine(name).await?,
            Executor::Builder(0) => {
                for tree in &self.lab.settings.trees {
                    for machine in &tree.machines {
                        self.declare_recipe(Some(&tree.name), machine).await?;
                    }
                }
                for machine in &MACHINES.names(&self.lab.root) {
                    self.declare_recipe(None, machine).await?;
                }
            }
            Executor::Builder(_) => {}
        }
        let host = Some((self.leases.host.id.clone(), self.leases.host.name.clone()));
        self.store.kv_update(&executor.queue(), |it: &mut LastHost| it.0 = host).await
    }

    pub(crate) async fn declare_machine(&self, name: &str) -> Result<()> {
        let (true, Ok(machine)) = (self.lab.shares(), self.lab.machine(name)) else {
            return Ok(());
        };
        let facts = machine.facts().await.ok();
        self.store.kv_update(name, |it: &mut Option<MachineFacts>| *it = facts).await
    }

    /// For any builder that has found them changed. The next request then asks for what it has.
    pub(crate) async fn declare_recipes(&self, request: &Request) -> Result<()> {
        let tree = request.origin.as_ref().map(|origin| origin.tree.as_str());
        if self.lab.shares() {
            for machine in request.machines() {
                self.declare_recipe(tree, &machine.name).await?;
            }
        }
        Ok(())
    }

    async fn declare_recipe(&self, tree: Option<&str>, machine: &str) -> Result<()> {
        let Ok(machine) = self.lab.machine(machine) else { return Ok(()) };
        let recipe =
            async { Recipe::of(self.lab.build_settings(tree, &machine)?).await }.await.ok();
        if let Some((recipe, plan)) = recipe.as_ref().and_then(|it| Some((it, it.plan()?))) {
            let keep = |it: &mut Option<BuildPlan>| *it = Some(plan);
            self.store.kv_update(&recipe.facts.digest, keep).await?;
        }
        let keep = |it: &mut Option<BuildFacts>| *it = recipe.map(|recipe| recipe.facts);
        self.store.kv_update(&recipe_name(tree, &machine), keep).await
    }
}

impl Inventory<'_> {
    /// The request's machines that get none of its tasks now, by their place. One that has no worker,
    /// or that is quarantined while no commit is at stake, still serves if there is no better one.
    pub(crate) async fn absent(&self, request: &Request) -> Result<BTreeMap<usize, Error>> {
        let (mut barred, mut shunned) = (BTreeMap::new(), BTreeMap::new());
        for (place, name) in request.machines().map(|it| &it.name).enumerate() {
            let health: Health = self.store.kv_get(name).await?;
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

    pub async fn has_worker(&self, machine: &str) -> Result<bool> {
        Ok(self.leases.holder(&Executor::Machine(machine.to_owned()).queue()).await?.is_some())
    }

    /// For whoever has just occupied the machine, so that no boot starts after `machines reserve` ends.
    pub async fn require_unreserved(&self, machine: &str) -> Result<()> {
        let health: Health = self.store.kv_get(machine).await?;
        absence_of(machine, &health).filter(|_| health.reservation.is_some()).map_or(Ok(()), Err)
    }

    /// The machine, and those of its pool that can share a request with it. `home` is among them even
    /// while it is out, and the others only if there is room.
    pub async fn sharers(&self, machine: &str, home: &str, tree: &str) -> Result<Vec<String>> {
        let mut sharers = vec![machine.to_owned()];
        let mut mates: Vec<&String> = self.lab.settings.pools.mates_of(machine).collect();
        if mates.is_empty() {
            return Ok(sharers);
        }
        let health = self.store.kv_all::<Health>().await?;
        let is_out = |name: &str| health.get(name).is_some_and(|it| it.absence().is_some());
        mates.sort_by_key(|mate| (*mate != home, is_out(mate)));
        let own = self.nature_of(machine, tree).await?;
        for mate in mates {
            let problem = match self.nature_of(mate, tree).await {
                _ if sharers.len() == MAX_SHARERS => break,
                Ok(nature) if nature == own => {
                    sharers.push(mate.clone());
                    continue;
                }
                Ok(_) => "its description or its build settings differ".to_owned(),
                Err(error) => error.message,
            };
            let warning = format!("{mate} shares no bisection with {machine}: {problem}");
            if is_first(&warning) {
                warn!("{warning}");
            }
        }
        Ok(sharers)
    }

    async fn nature_of(&self, machine: &str, tree: &str) -> Result<(String, String)> {
        let machine = self.lab.machine(machine)?;
        let description = self.machine_facts(&machine).await?.description;
        Ok((description, self.build_facts(Some(tree), &machine).await?.digest.to_string()))
    }

    /// Waits for the machine's running task, on whichever host, and keeps the next from booting it.
    pub async fn occupy(&self, machine: &str) -> Result<Lease> {
        self.leases.take(&format!("booting-{machine}")).await
    }
}
