//! A request fixes the compiler and the emulator of the hosts that do the work. Those tell the
//! others what they have, so a host that only plans needs neither.

use serde::{Deserialize, Serialize};
use slowhound_model::bundle::BuildPlan;
use slowhound_model::error::Result;
use slowhound_model::request::{BuildFacts, MachineFacts, Request};
use slowhound_runner::build::Recipe;
use slowhound_runner::machine::Machine;
use slowhound_store::Mark;

use crate::lab::MACHINES;
use crate::work::Site;
use crate::work::worker::Post;

/// By post: the id and the name of the host that held it last.
#[derive(Default, Serialize, Deserialize)]
struct LastHost(Option<(String, String)>);

impl Mark for LastHost {
    const KIND: &str = "post";
}

const FIRST_BUILDER: Post = Post::Builder(0);

fn recipe_name(tree: Option<&str>, machine: &Machine) -> String {
    format!("{}:{}", tree.unwrap_or_default(), machine.name)
}

impl Site {
    /// The name of the host that held the post last, unless that is this one.
    pub async fn foreign_host_of(&self, post: &Post) -> Result<Option<String>> {
        if !self.shares() {
            return Ok(None);
        }
        let LastHost(host) = self.store.mark(&post.queue()).await?;
        Ok(host.filter(|host| host.0 != self.leases.host.id).map(|host| host.1))
    }

    async fn declared<T>(&self, post: &Post, name: &str) -> Result<Option<T>>
    where
        Option<T>: Mark,
    {
        match self.foreign_host_of(post).await? {
            Some(_) => self.store.mark(name).await,
            None => Ok(None),
        }
    }

    pub async fn machine_facts(&self, machine: &Machine) -> Result<MachineFacts> {
        match self.declared(&Post::Machine(machine.name.clone()), &machine.name).await? {
            Some(facts) => Ok(facts),
            None => machine.facts().await,
        }
    }

    pub(in crate::work) async fn build_facts(
        &self,
        tree: Option<&str>,
        machine: &Machine,
    ) -> Result<BuildFacts> {
        match self.declared(&FIRST_BUILDER, &recipe_name(tree, machine)).await? {
            Some(facts) => Ok(facts),
            None => Ok(Recipe::of(self.lab.build_settings(tree, machine)?).await?.facts),
        }
    }

    pub(in crate::work) async fn build_plan(
        &self,
        tree: Option<&str>,
        machine: &Machine,
    ) -> Result<Option<BuildPlan>> {
        match self.declared::<BuildFacts>(&FIRST_BUILDER, &recipe_name(tree, machine)).await? {
            Some(facts) => self.store.mark(&facts.digest).await,
            None => Ok(Recipe::of(self.lab.build_settings(tree, machine)?).await?.plan()),
        }
    }

    /// For the holder of a post. What this host cannot make out is left for a task to complain of.
    pub(in crate::work) async fn declare(&self, post: &Post) -> Result<()> {
        if !self.shares() {
            return Ok(());
        }
        match post {
            Post::Machine(name) => self.declare_machine(name).await?,
            Post::Builder(0) => {
                let trees = self.lab.settings.trees.iter();
                let watched =
                    trees.flat_map(|tree| tree.machines.iter().map(|it| (Some(&*tree.name), it)));
                let (all, watched) = (MACHINES.names(&self.lab.root), watched.collect::<Vec<_>>());
                for (tree, machine) in watched {
                    self.declare_recipe(tree, machine).await?;
                }
                for machine in &all {
                    self.declare_recipe(None, machine).await?;
                }
            }
            Post::Builder(_) => {}
        }
        let host = Some((self.leases.host.id.clone(), self.leases.host.name.clone()));
        self.store.change_mark(&post.queue(), |it: &mut LastHost| it.0 = host).await
    }

    pub(in crate::work) async fn declare_machine(&self, name: &str) -> Result<()> {
        let (true, Ok(machine)) = (self.shares(), self.lab.machine(name)) else { return Ok(()) };
        let facts = machine.facts().await.ok();
        self.store.change_mark(name, |it: &mut Option<MachineFacts>| *it = facts).await
    }

    /// For any builder that has found them changed. The next request then asks for what it has.
    pub(in crate::work) async fn declare_recipes(&self, request: &Request) -> Result<()> {
        let tree = request.origin.as_ref().map(|origin| origin.tree.as_str());
        if self.shares() {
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
            self.store.change_mark(&recipe.facts.digest, keep).await?;
        }
        let keep = |it: &mut Option<BuildFacts>| *it = recipe.map(|recipe| recipe.facts);
        self.store.change_mark(&recipe_name(tree, &machine), keep).await
    }
}
