//! One look at one tree: fetch it, and file a ticket for every new head and release.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::refs::{Named, Version};
use slowhound_model::request::Request;
use slowhound_model::ticket::{Class, Ticket, TicketOutcome, Trigger};
use slowhound_os::clock::{self, MINUTE};
use slowhound_os::sync::is_first;
use slowhound_planner::triage::{DraftSpec, Length};
use slowhound_stats::{CommitId, Digest, MIN_BOOTS};
use slowhound_store::{KvValue, Poll};
use tokio::time::timeout;
use tracing::{info, warn};

use super::due::note_new_tag;
use crate::app::App;
use crate::lab::{Lab, Tree};
use crate::queries::right_to_poll;

/// For a fetch that a mail or a submission waits for.
const LONGEST_LOOK: Duration = Duration::from_secs(60);

/// A whole cycle.
const MAX_WAITING_RELEASES: usize = 9;

/// By tree: the commit of each release tag that it has had. None before the first poll.
#[derive(Default, Serialize, Deserialize)]
struct Releases(Option<BTreeMap<String, CommitId>>);

impl KvValue for Releases {
    const KIND: &str = "releases";
}

/// Returns what went wrong: one bad machine or branch does not stop the others.
pub fn poll<'a>(app: &'a App, tree: &'a Tree, afresh: bool) -> BoxFuture<'a, Vec<Error>> {
    Box::pin(async move {
        let mut errors = Vec::new();
        let outcome = async {
            fetch(app, tree).await?;
            let _host = app.lab.share_host().await?;
            let heads = app.mirror.branches_of(&tree.name).await?;
            errors = file_heads(app, tree, &heads, afresh).await?;
            file_releases(app, tree, &heads).await
        };
        let error = outcome.await.err();
        errors.extend(error);
        if let Some(first) = errors.first().map(|error| error.message.clone()) {
            errors.extend(
                app.store.kv_update(&tree.name, |it: &mut Poll| it.error = Some(first)).await.err(),
            );
        }
        errors
    })
}

pub async fn fetch(app: &App, tree: &Tree) -> Result<()> {
    let _one_at_a_time = app.leases.take(&right_to_poll(&tree.name)).await?;
    download(app, tree).await
}

/// It may wait long for the remote, and so holds nothing that others need.
async fn download(app: &App, tree: &Tree) -> Result<()> {
    app.store.kv_update(&tree.name, |it: &mut Poll| it.fetching_since = Some(clock::now())).await?;
    // Each of linux-next's tags would bring a day's merges along.
    let is_wanted = |name: &str| match name.split_once('/') {
        Some(("heads", branch)) => tree.watches(branch),
        Some((_, tag)) => {
            let mut bases = app.lab.settings.trees.iter().filter_map(|tree| tree.base.as_deref());
            Version::of(tag).is_some() || bases.any(|base| base == tag)
        }
        None => false,
    };
    let fetching = async {
        let mut listing = app.mirror.list_tree(&tree.name, &tree.url).await?;
        listing.retain(|name, _| is_wanted(name));
        app.mirror.fetch_tree(&tree.name, &tree.url, &listing).await?;
        app.artifacts().share_tree(&tree.name).await?;
        Ok::<Digest, Error>(digest::of_value(&listing))
    };
    let fetched = fetching.await;
    let note = |poll: &mut Poll| {
        (poll.tried_at, poll.fetching_since) = (Some(clock::now()), None);
        poll.error = fetched.as_ref().err().map(|error| error.message.clone());
        if let Ok(digest) = &fetched {
            (poll.fetched_at, poll.digest) = (poll.tried_at, digest.clone());
        }
    };
    app.store.kv_update(&tree.name, note).await?;
    fetched.map(drop)
}

/// A remote that is down or slow leaves the tree as it was last seen.
pub async fn fetch_if_stale(app: &App, tree: &Tree) -> Result<()> {
    let Poll { tried_at, fetched_at, fetching_since, .. } = app.store.kv_get(&tree.name).await?;
    let is_recent = |time: i64| time.abs_diff(clock::now()) < MINUTE as u64;
    let is_fresh = tried_at.max(fetching_since).is_some_and(is_recent);
    let fetching = async {
        match fetched_at {
            None if !is_fresh || fetching_since.is_some() => fetch(app, tree).await,
            Some(_)
                if !is_fresh
                    && let Some(_lease) =
                        app.leases.try_take(&right_to_poll(&tree.name)).await? =>
            {
                timeout(LONGEST_LOOK, download(app, tree))
                    .await
                    .or_lab(format_args!("the tree {} is slow to answer", tree.name))?
            }
            _ => Ok(()),
        }
    };
    fetching.await.unwrap_or_else(|error| warn!("{error}"));
    Ok(())
}

async fn template(app: &App, tree: &Tree, machine: &str, length: Length) -> Result<Request> {
    app.drafter()
        .template(DraftSpec::Tree { tree: tree.name.clone(), machine: machine.to_owned(), length })
        .await
}

async fn file_heads(app: &App, tree: &Tree, heads: &[Named], afresh: bool) -> Result<Vec<Error>> {
    let (keys, now, mut errors) =
        (app.store.ticket_keys(&tree.name).await?, clock::now(), Vec::new());
    let ticket_for = |branch: &str, commit: &CommitId, machine: &str| {
        let trigger = Trigger::Head { branch: branch.into(), commit: commit.into(), afresh };
        Ticket::new(Some(&tree.name), machine, trigger, Class::Screening, now)
    };
    let is_there = |branch: &str| heads.iter().any(|head| head.name == branch);
    for machine in &tree.machines {
        let template = match template(app, tree, machine, Length::Short).await {
            Ok(template) => template,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        let all: f64 = template.case_facts.values().map(|facts| facts.seconds).sum();
        let seconds = all.min(app.lab.settings.screening.time.as_secs_f64());
        let settings = (template.key(), &tree.base);
        for Named { name, commit } in heads {
            let mut ticket = ticket_for(name, commit, machine).with_key(&(commit, &settings));
            ticket.seconds = seconds;
            let is_known = keys.get(&ticket.slot) == Some(&ticket.key);
            if is_known && !afresh {
                continue;
            }
            if is_too_old(app, tree, commit).await? {
                let note = format!("{} is older than `max_age`", ticket.title);
                if is_first(&note) {
                    info!("{note}");
                }
            } else {
                info!("{} waits for {machine}", ticket.title);
                app.store.file(ticket, afresh).await?;
            }
        }
    }
    let named = tree.branches.iter().filter(|it| !it.contains('*') && tree.watches(it));
    for name in named.filter(|it| !is_there(it)) {
        // A branch that was there once has been deleted. Any other is a mistake.
        let slot_on = |machine| ticket_for(name, Default::default(), machine).slot;
        if !tree.machines.iter().any(|it| keys.contains_key(&slot_on(it))) {
            errors.push(Error::input(format!("the tree {} has no branch `{name}`", tree.name)));
        }
    }
    for ticket in app.store.open_tickets().await? {
        // What is being bisected may have been merged elsewhere.
        let is_own = ticket.tree.as_ref() == Some(&tree.name) && ticket.class != Class::Confirming;
        if is_own && matches!(&ticket.trigger, Trigger::Head { branch, .. } if !is_there(branch)) {
            app.store.close_ticket(&ticket, TicketOutcome::Gone, None).await?;
        }
    }
    Ok(errors)
}

async fn is_too_old(app: &App, tree: &Tree, commit: &CommitId) -> Result<bool> {
    let Some(max) = tree.max_age else {
        return Ok(false);
    };
    let own = app.mirror.first_parents(commit, 1).await?;
    Ok(own.iter().any(|(_, time)| clock::now().saturating_sub(*time) > max.as_secs() as i64))
}

/// The tags that a tree has when it is first seen are for `backfill`.
async fn file_releases(app: &App, tree: &Tree, heads: &[Named]) -> Result<()> {
    let Releases(known) = app.store.kv_get(&tree.name).await?;
    let mut tags = app.mirror.tags_of(&tree.name).await?;
    tags.sort_by_cached_key(|tag| Version::of(&tag.name));
    let current: BTreeMap<String, CommitId> =
        tags.iter().map(|it| (it.name.clone(), it.commit.clone())).collect();
    if let Some(known) = &known
        && current.iter().all(|(tag, commit)| known.get(tag) == Some(commit))
    {
        return Ok(());
    }
    let is_new = |tag: &&Named| {
        known.as_ref().is_some_and(|known| match (known.get(&tag.name), Version::of(&tag.name)) {
            (Some(commit), _) => *commit != tag.commit,
            (None, own) => !known
                .keys()
                .filter_map(|it| Version::of(it))
                .any(|it| own.is_some_and(|own| it.follows(own))),
        })
    };
    for tag in tags.iter().filter(is_new).filter(|tag| is_own_release(&app.lab, tree, tag)) {
        if !lies_on_any(app, tag, heads).await? {
            continue;
        }
        if tree.releases {
            file_release(app, tree, tag, Class::Release, true).await?;
        }
        note_new_tag(app, tree, tag).await?;
    }
    shorten_backlog(app, tree).await?;
    // None is forgotten: a mirror that is being filled again lists few tags for a while.
    let add = |known: &mut Releases| known.0.get_or_insert_default().extend(current);
    app.store.kv_update(&tree.name, add).await
}

/// When releases come faster than they can be measured, the oldest are left to `backfill`.
async fn shorten_backlog(app: &App, tree: &Tree) -> Result<()> {
    let tickets = app.store.open_tickets().await?;
    for machine in &tree.machines {
        let waits = |it: &&Ticket| {
            matches!((it.class, &it.trigger), (Class::Release, Trigger::Release { .. }))
                && it.machine == *machine
                && it.tree.as_ref() == Some(&tree.name)
                && it.notes.base.is_none()
        };
        for ticket in tickets.iter().filter(waits).rev().skip(MAX_WAITING_RELEASES) {
            app.store.close_ticket(ticket, TicketOutcome::Superseded, None).await?;
        }
    }
    Ok(())
}

/// Mainline's tags in another tree are only copies.
pub fn is_own_release(lab: &Lab, tree: &Tree, tag: &Named) -> bool {
    let is_first_hand = tree.upstream || lab.settings.trees.iter().all(|it| !it.upstream);
    Version::of(&tag.name).is_some_and(|version| is_first_hand || version.is_point_release())
}

/// A tag may be pushed before its branch.
pub async fn lies_on_any(app: &App, tag: &Named, heads: &[Named]) -> Result<bool> {
    for head in heads {
        let fork = app.mirror.merge_base(&tag.commit, &head.commit).await?;
        if fork.is_some_and(|fork| fork == tag.commit || fork == head.commit) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn file_release(
    app: &App,
    tree: &Tree,
    tag: &Named,
    class: Class,
    bisects: bool,
) -> Result<()> {
    for machine in &tree.machines {
        let template = template(app, tree, machine, Length::Full).await?;
        let seconds = f64::from(MIN_BOOTS)
            * template.case_facts.values().map(|facts| facts.seconds).sum::<f64>();
        let trigger =
            Trigger::Release { tag: tag.name.clone(), commit: tag.commit.clone(), bisects };
        let ticket = Ticket::new(Some(&tree.name), machine, trigger, class, clock::now());
        let ticket = Ticket { seconds, ..ticket.with_key(&(&tag.commit, template.key())) };
        let earlier = app.store.tickets_in(&ticket.slot).await?.into_iter().next();
        let falls_short = earlier.is_some_and(|it| {
            it.outcome.is_some_and(|outcome| outcome != TicketOutcome::Done)
                || (bisects && matches!(it.trigger, Trigger::Release { bisects: false, .. }))
        });
        app.store.file(ticket, falls_short).await?;
    }
    Ok(())
}
