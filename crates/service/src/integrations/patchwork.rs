//! Follows a Patchwork project's completed series, and posts a check on each of their patches.

use std::collections::BTreeMap;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::message::{PatchSet, messages_in};
use slowhound_model::submission::{PatchVerdict, Submission, SubmissionOutcome, SubmittedVia};
use slowhound_model::text::format;
use slowhound_os::clock;
use slowhound_report::letter::in_words;
use slowhound_store::{KvValue, Store};

use super::client::Client;
use super::{FURTHEST_BACK, Intake, OVERLAP, is_outage, link_to, take_in, time_in};
use crate::app::App;
use crate::lab::Patchwork;
use crate::submit::{self, Offer, Source};

/// The oldest version that has all that is used here.
const API: &str = "api/1.2";

/// By the project's name in the settings.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Followed {
    /// The time of the newest event, or else of the first look.
    newest: Option<i64>,
    /// By Patchwork's id.
    series: BTreeMap<u64, Series>,
}

impl KvValue for Followed {
    const KIND: &str = "patchwork";
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Series {
    completed_at: i64,
    patches: Vec<Patch>,
    intake: Option<Intake>,
    /// By the patch's id, the state of its latest check.
    posted: BTreeMap<u64, String>,
    is_done: bool,
    /// Of rounds in a row.
    failures: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Patch {
    id: u64,
    msgid: String,
}

#[derive(Deserialize)]
struct Detail {
    cover_letter: Option<Patch>,
    patches: Vec<Patch>,
}

struct Project<'a> {
    app: &'a App,
    settings: &'a Patchwork,
    client: Client<'a>,
}

fn client_for<'a>(store: &'a Store, settings: &Patchwork) -> Result<Client<'a>> {
    let authorization = format!("Token {}", settings.token.clone()?);
    Ok(Client { store, url: settings.url.clone(), authorization })
}

pub async fn check(store: &Store, settings: &Patchwork, is_offline: bool) -> Result<()> {
    let client = client_for(store, settings)?;
    if !is_offline {
        client.get::<Value>(&format!("{API}/projects/{}/", settings.project)).await?;
    }
    Ok(())
}

pub async fn sync(
    app: &App,
    settings: &Patchwork,
    polls: bool,
    errors: &mut Vec<Error>,
) -> Result<()> {
    let client = client_for(&app.store, settings)?;
    let (project, mut followed) =
        (Project { app, settings, client }, app.store.kv_get(&settings.name).await?);
    let keep = async |now: &Followed| {
        app.store.kv_update(&settings.name, |it: &mut Followed| it.clone_from(now)).await
    };
    if polls {
        let read = project.read_events(&mut followed).await;
        keep(&followed).await.and(read)?;
    }
    let mut due = Vec::from_iter(followed.series.clone());
    due.retain(|(_, it)| !it.is_done && (polls || it.failures == 0));
    due.sort_by_key(|it| it.1.failures);
    for (id, mut series) in due {
        let advancing = async {
            if series.intake.is_none() && polls {
                project.submit(id, &mut series).await?;
            }
            project.post(&mut series).await
        };
        let outcome: Result<()> = advancing.await;
        series.failures = if outcome.is_ok() { 0 } else { series.failures + 1 };
        followed.series.insert(id, series);
        keep(&followed).await?;
        errors.extend(outcome.err().map(|it| Error::new(it.code, format!("series {id}: {it}"))));
        if is_outage(errors) {
            break;
        }
    }
    Ok(())
}

impl Project<'_> {
    async fn read_events(&self, followed: &mut Followed) -> Result<()> {
        let now = clock::now();
        let since = (*followed.newest.get_or_insert(now)).clamp(now - FURTHEST_BACK, now) - OVERLAP;
        let (project, time) = (&self.settings.project, format::time(since).replace(' ', "T"));
        let query = format!("project={project}&category=series-completed&since={time}:00");
        for event in self.client.list::<Value>(&format!("{API}/events/"), &query, |_| false).await?
        {
            let (id, date) = (
                event["payload"]["series"]["id"].as_u64(),
                event["date"].as_str().and_then(time_in),
            );
            let Some((id, completed_at)) = id.zip(date) else { continue };
            followed.series.entry(id).or_insert(Series { completed_at, ..Series::default() });
            followed.newest = followed.newest.max(Some(completed_at));
        }
        // One that is done is kept while its event can still come again.
        followed.series.retain(|_, it| {
            it.completed_at >= if it.is_done { since - OVERLAP } else { now - FURTHEST_BACK }
        });
        Ok(())
    }

    async fn submit(&self, id: u64, series: &mut Series) -> Result<()> {
        let (lab, Patchwork { name, paths, jobs, machines, each, .. }) =
            (&self.app.lab, self.settings);
        if !lab.settings.trees.iter().any(|tree| lab.is_open(&tree.name)) {
            return Err(Error::input("the lab has no upstream or public tree to apply it to"));
        }
        let Detail { cover_letter, patches } =
            self.client.get(&format!("{API}/series/{id}/")).await?;
        // The series' mbox lacks the cover letter, which has the `base-commit:` line.
        let cover = cover_letter.map(|cover| format!("cover/{}/mbox/", cover.id));
        let mut mboxes = Vec::new();
        for path in cover.into_iter().chain([format!("series/{id}/mbox/")]) {
            mboxes.push(self.client.send(Method::GET, &path, None).await?.if_success()?.body);
        }
        if mboxes.iter().any(|mbox| !mbox.starts_with(b"From ")) {
            return Err(Error::lab("what the server sent is not an mbox"));
        }
        let messages = mboxes.iter().map(|it| messages_in(it)).collect::<Result<Vec<_>>>();
        let set = messages.and_then(|it| PatchSet::choose(&it.concat(), None));
        series.patches = patches;
        series.intake = match set {
            Ok(set) if !paths.is_empty() && !paths.iter().any(|it| set.changes_below(it)) => None,
            Ok(set) => {
                let offer =
                    Offer::of(Source::Patches(set), SubmittedVia::Patchwork { name: name.clone() });
                let (jobs, machines) = (jobs.clone(), machines.clone());
                Some(take_in(self.app, Offer { jobs, machines, each: *each, ..offer }).await?)
            }
            // Such as a pull request, which Patchwork lists as a patch.
            Err(_) => None,
        };
        series.is_done = series.intake.is_none();
        Ok(())
    }

    async fn post(&self, series: &mut Series) -> Result<()> {
        let (submission, refusal) = match &series.intake {
            None => return Ok(()),
            Some(Intake::Submitted(id)) => (Some(submit::concluded(self.app, *id).await?), ""),
            Some(Intake::Refused(why)) => (None, &**why),
        };
        for patch in &series.patches {
            let (state, description) = submission
                .as_ref()
                .map_or(("warning", refusal.to_owned()), |it| check_for(it, patch));
            if series.posted.get(&patch.id).is_some_and(|it| it == state) {
                continue;
            }
            let mut check = json!({ "state": state, "context": self.settings.context, "description": description });
            if let Some(link) = submission.as_ref().and_then(|it| link_to(self.app, it)) {
                check["target_url"] = link.into();
            }
            let path = format!("{API}/patches/{}/checks/", patch.id);
            let reply = self.client.send(Method::POST, &path, Some(&check)).await?;
            if reply.status == StatusCode::FORBIDDEN {
                let project = &self.settings.project;
                return Err(Error::lab("the server refuses the lab's checks").hint(format_args!(
                    "only the token of a maintainer of {project} may post them"
                )));
            }
            reply.if_success()?;
            series.posted.insert(patch.id, state.to_owned());
        }
        series.is_done = submission.is_none_or(|it| it.conclusion.is_some());
        Ok(())
    }
}

/// An emulator sees only path length, and a loss there is no reason to fail somebody's patch.
fn check_for(submission: &Submission, patch: &Patch) -> (&'static str, String) {
    use SubmissionOutcome::{Broken, Improvement, Regression, Unchanged};
    let Some(conclusion) = &submission.conclusion else {
        return ("pending", "waiting for its benchmarks".to_owned());
    };
    let is_its = |mail: &Option<(String, Vec<String>)>| {
        mail.as_ref().is_some_and(|it| it.1.last() == Some(&patch.msgid))
    };
    let commit = submission.commits.iter().find(|it| is_its(&it.mail)).map(|it| &it.hash);
    let Some(own) =
        PatchVerdict::all_in(&conclusion.json).into_iter().find(|it| Some(&it.commit) == commit)
    else {
        let why = conclusion.json["reason"]
            .as_str()
            .unwrap_or("it is no part of the series that was built");
        return (
            "warning",
            format!("not tested: {why}; for the series, {}", in_words(conclusion.outcome)),
        );
    };
    let state = match own.outcome {
        Unchanged | Improvement => "success",
        Broken => "fail",
        Regression if own.blamed_on_hardware => "fail",
        _ => "warning",
    };
    (state, own.summary)
}
