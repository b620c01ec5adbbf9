//! Follows a mailing list, and submits each patch series once it is whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Offer, Source, archive, filing, submit};
use crate::clock::{self, DAY, HOUR, MINUTE};
use crate::error::{Code, Error, Result};
use crate::lab::List;
use crate::mail::{self, person_of};
use crate::message::{PatchSet, messages_in};
use crate::report::Letter;
use crate::store::{Mark, Topic};
use crate::submission::{Addressee, Channel};
use crate::work::Site;

/// For a mail that was indexed late, and for the server's clock.
const OVERLAP: i64 = 30 * MINUTE;

/// After a longer outage, what was posted before has had its review.
const FURTHEST_BACK: i64 = 2 * DAY;
const WAIT_FOR_PATCHES: i64 = DAY;
const WAIT_FOR_COVER: i64 = HOUR;

/// By the list's name. A series goes by the Message-ID of any of its mails, with when that was first seen.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Listened {
    read_at: Option<i64>,
    waiting: BTreeMap<String, i64>,
    settled: BTreeMap<String, i64>,
}

impl Mark for Listened {
    const KIND: &str = "list";
}

pub async fn read_list(site: &Site, list: &List) -> Result<()> {
    let (mut state, now) = (site.store.mark::<Listened>(&list.name).await?, clock::now());
    let since = state.read_at.unwrap_or(now).clamp(now - FURTHEST_BACK, now) - OVERLAP;
    let mut unfound = archive::newest_since(&list.url, since).await?;
    let fresh = archive::received_since(&list.url, since).await?;
    unfound.retain(|id| fresh.iter().all(|message| message.id != *id));
    for set in PatchSet::all_in(&fresh) {
        if !state.settled.keys().chain(state.waiting.keys()).any(|id| set.has(id)) {
            state.waiting.insert(set.first().id, now);
        }
    }
    // Until the search has caught up, it is asked about the same time again.
    state.read_at = Some(if unfound.is_empty() { now } else { since + OVERLAP });
    for id in unfound.into_iter().filter(|id| !state.settled.contains_key(id)) {
        state.waiting.entry(id).or_insert(now);
    }
    state.settled.retain(|_, time| *time > now - 2 * FURTHEST_BACK);
    let mut outcome = Ok(());
    for (id, seen_at) in state.waiting.clone() {
        // Another of its mails may have settled it.
        if state.settled.contains_key(&id) {
            state.waiting.remove(&id);
            continue;
        }
        match settle(site, list, &id, now - seen_at).await {
            Ok(None) => continue,
            Ok(Some(ids)) => state.settled.extend(ids.into_iter().map(|id| (id, now))),
            Err(error) => {
                outcome = outcome.and(Err(Error::new(
                    error.code,
                    format!("{id} on the list {}: {error}", list.name),
                )));
                if now - seen_at < 2 * WAIT_FOR_PATCHES {
                    continue;
                }
            }
        }
        state.waiting.remove(&id);
    }
    site.store.change_mark(&list.name, |it: &mut Listened| *it = state).await.and(outcome)
}

/// The ids of the series' mails. None while it is worth waiting for more of them.
async fn settle(site: &Site, list: &List, id: &str, age: i64) -> Result<Option<Vec<String>>> {
    let thread = messages_in(&archive::thread_at(&list.url, id).await?)?;
    let Some(set) = PatchSet::all_in(&thread).into_iter().find(|set| set.has(id)) else {
        return Ok(Some(vec![id.to_owned()]));
    };
    let patches = set.patches();
    if (patches.is_err() && age < WAIT_FOR_PATCHES)
        || (set.may_lack_cover() && age < WAIT_FOR_COVER)
    {
        return Ok(None);
    }
    let (first, ids) = (set.first(), set.ids());
    if first.is_automatic
        || !(list.paths.is_empty() || list.paths.iter().any(|path| set.changes_below(path)))
    {
        return Ok(Some(ids));
    }
    let lab = list.mail_to.iter().map(person_of).collect();
    let (to, cc) =
        if list.mail_authors { (vec![first.from.clone()], lab) } else { (lab, Vec::new()) };
    let addressee = Addressee {
        to,
        cc,
        subject: Some(first.subject.clone()),
        thread: first.thread(),
        is_unasked: list.mail_authors,
    };
    let offer = Offer {
        source: Source::Patches(set),
        channel: Channel::List { name: list.name.clone() },
        title: None,
        base: None,
        own_commits: Vec::new(),
        jobs: list.jobs.clone(),
        machines: list.machines.clone(),
        each: false,
        answer_to: Some(addressee.clone()),
    };
    // A machine that boots no submitted code is the owner's mistake, and no author's.
    filing::require_place_for(site, &list.machines, false).await?;
    match submit(site, offer).await {
        Err(error) if error.code == Code::BadInput => {
            info!("{} cannot be tested: {error}", first.id);
            let topic = Topic { key: format!("refused {}", first.id), finding: None, tree: None };
            mail::answer(
                site.desk(),
                &topic,
                &addressee,
                Letter::of_refusal(&first.subject, &error.message),
                false,
            )
            .await?;
        }
        submitted => drop(submitted?),
    }
    Ok(Some(ids))
}
