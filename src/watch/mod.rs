//! `serve`: polls the trees, answers what they ask, and sends the mail.

mod poll;
mod release;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tracing::{info, warn};

use crate::error::{Code, Error, Result};
use crate::lab::Tree;
use crate::mail;
use crate::plan::{Answer, Decision};
use crate::store::RequestRow;
use crate::work::{Crew, Post, Progress, Site};

pub struct Watcher {
    site: Site,
    /// None if the workers are other processes.
    crew: Option<Crew>,
}

/// What one round of polling came to.
#[derive(Default)]
pub struct Round {
    pub answers: Vec<(RequestRow, Answer)>,
    pub errors: Vec<Error>,
}

impl Watcher {
    pub fn new(site: Site, with_workers: bool) -> Self {
        Self { site, crew: with_workers.then(Crew::default) }
    }

    /// Polls the trees that are `due`, and works until nothing is left to do.
    pub async fn round(
        &mut self,
        due: impl Fn(&Tree) -> bool,
        again: bool,
        show: &impl Fn(Progress),
    ) -> Result<Round> {
        let site = &self.site;
        let mut round = Round::default();
        let mut trees: Vec<&Tree> =
            site.lab.settings.trees.iter().filter(|tree| due(tree)).collect();
        // The others may need its tags.
        trees.sort_by_key(|tree| !tree.upstream);
        for tree in trees {
            round.errors.extend(poll::poll(site, tree, again).await);
        }

        let mut sent = mail::send_queued(&site.lab, &site.store).await;
        for row in site.store.unfinished_requests().await? {
            // A request from the command line belongs to its command, even an interrupted one.
            let Some(tree) = row.tree.as_ref().and_then(|name| site.lab.tree(name).ok()) else {
                continue;
            };
            let request = site.store.request(row.id).await?;
            let branch = request.origin.as_ref().map_or("", |origin| &origin.branch);
            if !tree.watches(branch) || !tree.machines.contains(&request.machine.name) {
                continue;
            }
            info!("request {}: {}", row.id, row.title);
            if let Some(crew) = &mut self.crew {
                crew.staff(site, Post::needed_by(&request));
            }
            match site.answer(row.id, None, show).await {
                Ok(answer) => round.answers.push((row, answer)),
                // The lab's settings have changed under it, and the poll has asked anew.
                Err(error) if is_outdated(site, row.id).await? => {
                    info!("dropped: {}", error.message.lines().next().unwrap_or_default())
                }
                Err(error) => round.errors.push(error),
            }
            sent = mail::send_queued(&site.lab, &site.store).await;
        }
        round.errors.extend(sent.err());
        Ok(round)
    }

    /// Polls every tree now, and then by its schedule. Errors are logged and outlived.
    pub async fn run(&mut self, show: &impl Fn(Progress)) -> Infallible {
        let mut polled_at: BTreeMap<String, DateTime<Utc>> = BTreeMap::new();
        loop {
            let now = Utc::now();
            let is_due = |tree: &&Tree| {
                let next = polled_at.get(&tree.name).map(|&last| tree.schedule.next_after(last));
                next.is_none_or(|next| next.is_some_and(|next| next <= now))
            };
            let trees = self.site.lab.settings.trees.iter();
            let due: BTreeSet<String> =
                trees.filter(is_due).map(|tree| tree.name.clone()).collect();
            if due.is_empty() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            polled_at.extend(due.iter().map(|name| (name.clone(), now)));
            match self.site.reloaded() {
                Ok(site) => self.site = site,
                Err(error) => warn!("keeping the old settings: {error}"),
            }
            let round = self.round(|tree| due.contains(&tree.name), false, show).await;
            for error in round.map_or_else(|error| vec![error], |round| round.errors) {
                warn!("{error}");
            }
        }
    }
}

async fn is_outdated(site: &Site, request: i64) -> Result<bool> {
    let last = site.store.decisions(request).await?.pop();
    Ok(matches!(last, Some(Decision::Abandon { error }) if error.code == Code::LabFault))
}
