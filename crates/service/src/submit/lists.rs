//! Follows a mailing list, and submits each patch series once it is whole.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::message::{Message, PatchSet, messages_in};
use slowhound_model::submission::{Addressee, SubmittedVia};
use slowhound_os::clock::{self, DAY, HOUR, MINUTE};
use slowhound_report::letter::Letter;
use slowhound_store::{KvValue, Topic};
use tracing::info;

use super::archive::Archive;
use super::{Offer, Source, filing, submit};
use crate::app::App;
use crate::lab::List;
use crate::mail::{self, person_of};

/// For a mail that was indexed late, and for the server's clock.
const OVERLAP: i64 = 30 * MINUTE;

/// After a longer outage, what was posted before has had its review.
const FURTHEST_BACK: i64 = 30 * DAY;
/// A gap is read in pages of this length, or in shorter ones if the list is too busy for that.
const PAGE: i64 = DAY;
/// Longer than a mail can turn up again.
const REMEMBERED: i64 = 4 * DAY;
const WAIT_FOR_PATCHES: i64 = DAY;
const WAIT_FOR_COVER: i64 = HOUR;

/// By the list's name. A series goes by the Message-ID of any of its mails, with when that was first seen.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Listened {
    read_at: Option<i64>,
    waiting: BTreeMap<String, i64>,
    settled: BTreeMap<String, i64>,
}

impl KvValue for Listened {
    const KIND: &str = "list";
}

impl Listened {
    fn note(&mut self, fresh: &[Message], now: i64) {
        for set in PatchSet::all_in(fresh) {
            let ids = set.ids();
            let new = ids.iter().find(|id| !self.settled.contains_key(*id));
            if let Some(id) = new.filter(|_| ids.iter().all(|id| !self.waiting.contains_key(id))) {
                self.waiting.insert(id.clone(), now);
            }
        }
    }

    /// What it has read stays noted, even if it fails further on.
    async fn catch_up(&mut self, archive: &Archive<'_>, now: i64) -> Result<()> {
        let mut read_at = self.read_at.unwrap_or(now).clamp(now - FURTHEST_BACK, now);
        self.read_at = Some(read_at);
        self.settled.retain(|_, time| *time > read_at - REMEMBERED);
        let (mut unfound, mut page) = (archive.newest_since(read_at - OVERLAP).await?, PAGE);
        loop {
            let end = if read_at + page < now { read_at + page } else { i64::MAX };
            let fresh = match archive.received_in(read_at - OVERLAP..end).await {
                Err(error) if error.code == Code::BadInput && page > OVERLAP => {
                    page /= 2;
                    continue;
                }
                fresh => fresh?,
            };
            unfound.retain(|id| fresh.iter().all(|message| message.id != *id));
            self.note(&fresh, now);
            if end == i64::MAX {
                break;
            }
            (read_at, self.read_at) = (end, Some(end));
        }
        // Until the search has caught up, it is asked about the same time again.
        self.read_at = Some(if unfound.is_empty() { now } else { read_at });
        for id in unfound.into_iter().filter(|id| !self.settled.contains_key(id)) {
            self.waiting.entry(id).or_insert(now);
        }
        Ok(())
    }
}

pub fn read_list<'a>(app: &'a App, list: &'a List) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let (mut state, now) = (app.store.kv_get::<Listened>(&list.name).await?, clock::now());
        let caught_up = state.catch_up(&Archive::of(app, &list.url), now).await;
        let kept = app.store.kv_update(&list.name, |it: &mut Listened| *it = state.clone()).await;
        kept.and(caught_up)?;

        let mut outcome = Ok(());
        for (id, seen_at) in state.waiting.clone() {
            // Another of its mails may have settled it.
            if state.settled.contains_key(&id) {
                state.waiting.remove(&id);
                continue;
            }
            match settle(app, list, &id, now - seen_at).await {
                Ok(None) => continue,
                Ok(Some(ids)) => {
                    state.settled.extend(ids.into_iter().chain([id.clone()]).map(|id| (id, now)))
                }
                Err(error) => {
                    let message = format!("{id} on the list {}: {error}", list.name);
                    outcome = outcome.and(Err(Error::new(error.code, message)));
                    let is_refused = error.code == Code::BadInput;
                    let patience = if is_refused { 2 * WAIT_FOR_PATCHES } else { FURTHEST_BACK };
                    if now - seen_at < patience {
                        continue;
                    }
                }
            }
            state.waiting.remove(&id);
        }
        app.store.kv_update(&list.name, |it: &mut Listened| *it = state).await.and(outcome)
    })
}

/// The ids of the series' mails. None while it is worth waiting for more of them.
async fn settle(app: &App, list: &List, id: &str, age: i64) -> Result<Option<Vec<String>>> {
    let thread = messages_in(&Archive::of(app, &list.url).thread(id).await?)?;
    let Some(set) = PatchSet::all_in(&thread).into_iter().find(|set| set.has(id)) else {
        return Ok(Some(Vec::new()));
    };
    let patches = set.patches();
    if (patches.is_err() && age < WAIT_FOR_PATCHES)
        || (set.may_lack_mails() && age < WAIT_FOR_COVER)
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
    let (to, cc) = match list.mail_authors {
        true => (vec![first.correspondent().clone()], lab),
        false => (lab, Vec::new()),
    };
    let (subject, thread) = (Some(first.subject.clone()), first.thread());
    let addressee = Addressee { to, cc, subject, thread, is_unasked: list.mail_authors };
    let offer = Offer {
        jobs: list.jobs.clone(),
        machines: list.machines.clone(),
        answer_to: Some(addressee.clone()),
        ..Offer::of(Source::Patches(set), SubmittedVia::List { name: list.name.clone() })
    };
    // A machine that boots no submitted code is the owner's mistake, and no author's.
    filing::require_place_for(app, &list.machines, false).await?;
    match submit(app, offer).await {
        Err(error) if error.code == Code::BadInput => {
            info!("{} cannot be tested: {error}", first.id);
            let topic = Topic::new(format!("refused {}", first.id), None, None);
            let letter = Letter::of_refusal(&first.subject, &error);
            mail::answer(app.mailer(), &topic, &addressee, letter, false).await?;
        }
        submitted => drop(submitted?),
    }
    Ok(Some(ids))
}
