//! One look at one tree: fetch it, and file a ticket for every new head and release.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::refs::{Named, Version};
use slowhound_model::request::Request;
use slowhound_model::ticket::{Class, Duty, Ticket, TicketOutcome};
use slowhound_os::clock::{self, MINUTE};
use slowhound_planner::triage::{Length, Order};
use slowhound_store::{Mark, Poll};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::lab::Tree;
use crate::work::{Site, right_to_poll};

/// For a fetch that a mail or a submission waits for.
const LONGEST_LOOK: Duration = Duration::from_secs(60);

/// A whole cycle.
const MOST_WAITING_RELEASES: usize = 9;

/// By tree: the commit of each release tag that it has had. None before the first poll.
#[derive(Default, Serialize, Deserialize)]
struct Releases(Option<BTreeMap<String, String>>);

impl Mark for Releases {
    const KIND: &str = "releases";
}

/// Returns what went wrong: one bad machine or branch does not stop the others.
pub async fn poll(site: &Site, tree: &Tree, afresh: bool) -> Vec<Error> {
    let mut errors = Vec::new();
    let outcome = async {
        fetch(site, tree).await?;
        let _host = site.share_host().await?;
        let heads = site.mirror.branches_of(&tree.name).await?;
        errors = file_heads(site, tree, &heads, afresh).await?;
        file_releases(site, tree, &heads).await
    };
    let error = outcome.await.err();
    errors.extend(error);
    if let Some(first) = errors.first().map(|error| error.message.clone()) {
        errors.extend(
            site.store.change_mark(&tree.name, |it: &mut Poll| it.error = Some(first)).await.err(),
        );
    }
    errors
}

pub async fn fetch(site: &Site, tree: &Tree) -> Result<()> {
    let _one_at_a_time = site.leases.take(&right_to_poll(&tree.name)).await?;
    download(site, tree).await
}

/// It may wait long for the remote, and so holds nothing that others need.
async fn download(site: &Site, tree: &Tree) -> Result<()> {
    site.store
        .change_mark(&tree.name, |it: &mut Poll| it.fetching_since = Some(clock::now()))
        .await?;
    // Each of linux-next's tags would bring a day's merges along.
    let is_wanted = |name: &str| match name.split_once('/') {
        Some(("heads", branch)) => tree.watches(branch),
        Some((_, tag)) => {
            let mut bases = site.lab.settings.trees.iter().filter_map(|tree| tree.base.as_deref());
            Version::of(tag).is_some() || bases.any(|base| base == tag)
        }
        None => false,
    };
    let fetching = async {
        let mut listing = site.mirror.list_tree(&tree.name, &tree.url).await?;
        listing.retain(|name, _| is_wanted(name));
        site.mirror.fetch_tree(&tree.name, &tree.url, &listing).await?;
        site.share_tree(&tree.name).await?;
        Ok::<String, Error>(digest::of_value(&listing))
    };
    let fetched = fetching.await;
    let note = |poll: &mut Poll| {
        (poll.tried_at, poll.fetching_since) = (Some(clock::now()), None);
        poll.error = fetched.as_ref().err().map(|error| error.message.clone());
        if let Ok(digest) = &fetched {
            (poll.fetched_at, poll.digest) = (poll.tried_at, digest.clone());
        }
    };
    site.store.change_mark(&tree.name, note).await?;
    fetched.map(drop)
}

/// A remote that is down or slow leaves the tree as it was last seen.
pub async fn fetch_if_stale(site: &Site, tree: &Tree) -> Result<()> {
    let Poll { tried_at, fetched_at, fetching_since, .. } = site.store.mark(&tree.name).await?;
    let is_fresh = tried_at
        .max(fetching_since)
        .is_some_and(|time| time.abs_diff(clock::now()) < MINUTE as u64);
    let fetching = async {
        match fetched_at {
            None if !is_fresh || fetching_since.is_some() => fetch(site, tree).await,
            Some(_)
                if !is_fresh
                    && let Some(_lease) =
                        site.leases.try_take(&right_to_poll(&tree.name)).await? =>
            {
                timeout(LONGEST_LOOK, download(site, tree))
                    .await
                    .or_lab(format_args!("the tree {} is slow to answer", tree.name))?
            }
            _ => Ok(()),
        }
    };
    fetching.await.unwrap_or_else(|error| warn!("{error}"));
    Ok(())
}

async fn template(site: &Site, tree: &Tree, machine: &str, length: Length) -> Result<Request> {
    site.template(Order::Tree { tree: tree.name.clone(), machine: machine.to_owned(), length })
        .await
}

async fn file_heads(site: &Site, tree: &Tree, heads: &[Named], afresh: bool) -> Result<Vec<Error>> {
    let (keys, now, mut errors) =
        (site.store.ticket_keys(&tree.name).await?, clock::now(), Vec::new());
    let ticket_for = |branch: &str, commit: &str, machine: &str| {
        let duty = Duty::Head { branch: branch.into(), commit: commit.into(), afresh };
        Ticket::new(Some(&tree.name), machine, duty, Class::Screening, now)
    };
    let is_there = |branch: &str| heads.iter().any(|head| head.name == branch);
    for machine in &tree.machines {
        let template = match template(site, tree, machine, Length::Short).await {
            Ok(template) => template,
            Err(error) => {
                errors.push(error);
                continue;
            }
        };
        let all: f64 = template.case_facts.values().map(|facts| facts.seconds).sum();
        let seconds = all.min(site.lab.settings.serving.screening_time.as_secs_f64());
        let settings = (template.key(), &tree.base);
        for Named { name, commit } in heads {
            let ticket = Ticket {
                seconds,
                ..ticket_for(name, commit, machine).with_key(&(commit, &settings))
            };
            let is_known = keys.get(&ticket.slot) == Some(&ticket.key);
            if is_known && !afresh {
                continue;
            }
            if is_too_old(site, tree, commit).await? {
                let note = format!("{} is older than `max_age`", ticket.title);
                if site.is_news(&note) {
                    info!("{note}");
                }
            } else {
                info!("{} waits for {machine}", ticket.title);
                site.store.file(ticket, afresh).await?;
            }
        }
    }
    for name in
        tree.branches.iter().filter(|it| !it.contains('*') && tree.watches(it) && !is_there(it))
    {
        // A branch that was there once has been deleted. Any other is a mistake.
        if !tree.machines.iter().any(|it| keys.contains_key(&ticket_for(name, "", it).slot)) {
            errors.push(Error::input(format!("the tree {} has no branch `{name}`", tree.name)));
        }
    }
    for ticket in site.store.open_tickets().await? {
        // What is being bisected may have been merged elsewhere.
        let is_own = ticket.tree.as_ref() == Some(&tree.name) && ticket.class != Class::Confirming;
        if is_own && matches!(&ticket.duty, Duty::Head { branch, .. } if !is_there(branch)) {
            site.store.close_ticket(&ticket, TicketOutcome::Gone, None).await?;
        }
    }
    Ok(errors)
}

async fn is_too_old(site: &Site, tree: &Tree, commit: &str) -> Result<bool> {
    let Some(most) = tree.max_age else {
        return Ok(false);
    };
    let own = site.mirror.first_parents(commit, 1).await?;
    Ok(own.iter().any(|(_, time)| clock::now().saturating_sub(*time) > most.as_secs() as i64))
}

/// The tags that a tree has when it is first seen are for `backfill`.
async fn file_releases(site: &Site, tree: &Tree, heads: &[Named]) -> Result<()> {
    let Releases(known) = site.store.mark(&tree.name).await?;
    let mut tags = site.mirror.tags_of(&tree.name).await?;
    tags.sort_by_cached_key(|tag| Version::of(&tag.name));
    let current: BTreeMap<String, String> =
        tags.iter().map(|it| (it.name.clone(), it.commit.clone())).collect();
    if known
        .as_ref()
        .is_some_and(|known| current.iter().all(|(tag, commit)| known.get(tag) == Some(commit)))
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
    for tag in tags.iter().filter(is_new).filter(|tag| is_own_release(site, tree, tag)) {
        if !lies_on_any(site, tag, heads).await? {
            continue;
        }
        if tree.releases {
            file_release(site, tree, tag, Class::Release, true).await?;
        }
        super::summaries::note_new_tag(site, tree, tag).await?;
    }
    shorten_backlog(site, tree).await?;
    // None is forgotten: a mirror that is being filled again lists few tags for a while.
    site.store
        .change_mark(&tree.name, |known: &mut Releases| {
            known.0.get_or_insert_default().extend(current)
        })
        .await
}

/// When releases come faster than they can be measured, the oldest are left to `backfill`.
async fn shorten_backlog(site: &Site, tree: &Tree) -> Result<()> {
    let tickets = site.store.open_tickets().await?;
    for machine in &tree.machines {
        let waits = |it: &&Ticket| {
            matches!((it.class, &it.duty), (Class::Release, Duty::Release { .. }))
                && it.machine == *machine
                && it.tree.as_ref() == Some(&tree.name)
                && it.notes.base.is_none()
        };
        for ticket in tickets.iter().filter(waits).rev().skip(MOST_WAITING_RELEASES) {
            site.store.close_ticket(ticket, TicketOutcome::Superseded, None).await?;
        }
    }
    Ok(())
}

/// Mainline's tags in another tree are only copies.
pub fn is_own_release(site: &Site, tree: &Tree, tag: &Named) -> bool {
    let is_first_hand = tree.upstream || site.lab.settings.trees.iter().all(|it| !it.upstream);
    Version::of(&tag.name).is_some_and(|version| is_first_hand || version.is_point_release())
}

/// A tag may be pushed before its branch.
pub async fn lies_on_any(site: &Site, tag: &Named, heads: &[Named]) -> Result<bool> {
    for head in heads {
        let fork = site.mirror.merge_base(&tag.commit, &head.commit).await?;
        if fork.is_some_and(|fork| fork == tag.commit || fork == head.commit) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn file_release(
    site: &Site,
    tree: &Tree,
    tag: &Named,
    class: Class,
    bisects: bool,
) -> Result<()> {
    for machine in &tree.machines {
        let template = template(site, tree, machine, Length::Full).await?;
        let seconds = f64::from(slowhound_stats::FEWEST_BOOTS)
            * template.case_facts.values().map(|facts| facts.seconds).sum::<f64>();
        let duty = Duty::Release { tag: tag.name.clone(), commit: tag.commit.clone(), bisects };
        let ticket = Ticket::new(Some(&tree.name), machine, duty, class, clock::now());
        let ticket = Ticket { seconds, ..ticket.with_key(&(&tag.commit, template.key())) };
        let earlier = site.store.tickets_in(&ticket.slot).await?.into_iter().next();
        let falls_short = earlier.is_some_and(|it| {
            it.outcome.is_some_and(|outcome| outcome != TicketOutcome::Done)
                || (bisects && matches!(it.duty, Duty::Release { bisects: false, .. }))
        });
        site.store.file(ticket, falls_short).await?;
    }
    Ok(())
}
