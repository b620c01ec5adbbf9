//! Tests a repository's pull requests, and keeps a commit status and one comment on each up to date.
//!
//! A webhook only says which one to look at. All else comes from the API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::submission::{PatchVerdict, Submission, SubmissionOutcome, SubmittedVia};
use slowhound_model::text::short_hash;
use slowhound_model::ticket::TicketOutcome;
use slowhound_os::clock;
use slowhound_report::document::{Document, Format};
use slowhound_report::letter::{in_words, markdown};
use slowhound_stats::CommitId;
use slowhound_store::{KvValue, Store};

use super::forge_api::{ForgeApi, PullRequest, Status};
use super::{FURTHEST_BACK, Intake, OVERLAP, is_outage, link_to, take_in};
use crate::app::App;
use crate::lab::Forge;
use crate::submit::{self, Offer, Source};

/// By the forge's name: how often a webhook has named each pull request that has yet to be looked at.
#[derive(Default, Serialize, Deserialize)]
struct Heard(BTreeMap<u64, u64>);

impl KvValue for Heard {
    const KIND: &str = "webhooks";
}

/// By the forge's name.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Followed {
    /// The time of the newest change to a pull request, or else of the first look.
    newest: Option<i64>,
    /// Makes the mark of the lab's comments, which nobody can then write before the lab has.
    salt: u64,
    /// By their numbers: the open ones, and closed ones whose status is still pending.
    pulls: BTreeMap<u64, Tracked>,
}

impl KvValue for Followed {
    const KIND: &str = "forge";
}

#[derive(Clone, Serialize, Deserialize)]
struct Tracked {
    pull: PullRequest,
    comment: Option<u64>,
    /// These are of its present head.
    intake: Option<Intake>,
    status: Option<Status>,
    /// What the status and the comment both say.
    posted: Option<Status>,
    /// Of rounds in a row.
    failures: u64,
}

pub async fn check(store: &Store, settings: &Forge, is_offline: bool) -> Result<()> {
    let api = ForgeApi::new(store, settings)?;
    settings.webhook_secret.clone().transpose()?;
    if !is_offline && !api.is_private().await? && !settings.is_public {
        return Err(refusal_for(settings));
    }
    Ok(())
}

fn refusal_for(settings: &Forge) -> Error {
    let error =
        Error::input(format!("{} is public, so nothing is posted there", settings.repository));
    match settings.is_public {
        true => error,
        false => error.hint("`visibility: public` in its entry of `submissions.forges` allows it"),
    }
}

pub async fn hear_of(store: &Store, forge: &str, number: u64) -> Result<()> {
    store.kv_update(forge, |it: &mut Heard| *it.0.entry(number).or_default() += 1).await
}

struct Repository<'a> {
    app: &'a App,
    settings: &'a Forge,
    api: ForgeApi<'a>,
}

pub async fn sync(app: &App, settings: &Forge, polls: bool, errors: &mut Vec<Error>) -> Result<()> {
    let (store, name, now) = (&app.store, &settings.name, clock::now());
    let repository = Repository { app, settings, api: ForgeApi::new(store, settings)? };
    errors.extend(settings.webhook_secret.clone().and_then(Result::err).filter(|_| polls));
    let keep =
        async |now: &Followed| store.kv_update(name, |it: &mut Followed| it.clone_from(now)).await;
    let mut followed: Followed = store.kv_get(name).await?;
    if followed.newest.is_none() {
        (followed.newest, followed.salt) = (Some(now), rand::random());
        keep(&followed).await?;
    }
    for (number, count) in store.kv_get::<Heard>(name).await?.0 {
        match repository.api.pull(number).await {
            Ok(Some(pull)) => {
                repository.note(&mut followed, pull).await?;
                keep(&followed).await?;
            }
            Ok(None) => {}
            // The next poll finds it too.
            Err(error) => errors.push(error),
        }
        // A webhook that has come meanwhile may be of a newer push.
        store
            .kv_update(name, |it: &mut Heard| {
                it.0.retain(|own, times| (*own, *times) != (number, count))
            })
            .await?;
        if is_outage(errors) {
            return Ok(());
        }
    }
    if polls {
        let since = followed.newest.unwrap_or(now).clamp(now - FURTHEST_BACK, now) - OVERLAP;
        for pull in repository.api.pulls_updated_since(since).await? {
            followed.newest = followed.newest.max(Some(pull.updated_at));
            repository.note(&mut followed, pull).await?;
        }
        keep(&followed).await?;
    }
    let mut due = Vec::from_iter(followed.pulls.clone());
    due.retain(|(_, it)| it.is_unanswered() && (polls || it.failures == 0));
    due.sort_by_key(|it| it.1.failures);
    for (number, mut tracked) in due {
        let outcome = repository.advance(&mut tracked, followed.salt).await;
        tracked.failures = if outcome.is_ok() { 0 } else { tracked.failures + 1 };
        followed.pulls.insert(number, tracked);
        followed.pulls.retain(|_, it| it.pull.is_open || it.status == Some(Status::Pending));
        keep(&followed).await?;
        errors.extend(
            outcome.err().map(|it| Error::new(it.code, format!("pull request {number}: {it}"))),
        );
        if is_outage(errors) {
            break;
        }
    }
    Ok(())
}

impl Tracked {
    fn is_unanswered(&self) -> bool {
        self.posted.is_none_or(|it| it == Status::Pending)
    }
}

impl Repository<'_> {
    async fn note(&self, followed: &mut Followed, pull: PullRequest) -> Result<()> {
        let (number, known) = (pull.number, followed.pulls.remove(&pull.number));
        let is_same = |it: &Tracked| {
            (it.pull.is_open, &it.pull.head, &it.pull.target)
                == (pull.is_open, &pull.head, &pull.target)
        };
        if let Some(known) = known.clone().filter(is_same) {
            followed.pulls.insert(number, known);
            return Ok(());
        }
        if let Some(Tracked { intake: Some(Intake::Submitted(id)), .. }) = known {
            let store = &self.app.store;
            let outcome =
                if pull.is_open { TicketOutcome::Superseded } else { TicketOutcome::Cancelled };
            for ticket in store
                .tickets_of(&store.submission(id).await?)
                .await?
                .iter()
                .filter(|it| it.outcome.is_none())
            {
                store.close_ticket(ticket, outcome, None).await?;
            }
            // Or the same head, pushed again, would be taken for this unfinished one.
            submit::concluded(self.app, id).await?;
        }
        let comment = known.as_ref().and_then(|it| it.comment);
        if let Some(mut old) = known.filter(|it| it.status == Some(Status::Pending)) {
            if !pull.is_open {
                old.pull.is_open = false;
                followed.pulls.insert(number, old);
            } else if self.require_audience(None).await.is_ok() {
                // It is tried only once, since the pull request no longer shows that head.
                let words = in_words(SubmissionOutcome::Superseded);
                self.api.set_status(&old.pull, Status::Undecided, words, None).await.ok();
            }
        }
        let fresh =
            Tracked { pull, comment, intake: None, status: None, posted: None, failures: 0 };
        followed.pulls.extend(fresh.pull.is_open.then_some((number, fresh)));
        Ok(())
    }

    async fn advance(&self, tracked: &mut Tracked, salt: u64) -> Result<()> {
        if tracked.intake.is_none() {
            tracked.intake = Some(self.submit(&tracked.pull).await?);
        }
        let (mut submission, mut link) = (None, None);
        let (status, words, text) = match &tracked.intake {
            Some(Intake::Submitted(id)) => {
                let own = submission.insert(submit::concluded(self.app, *id).await?);
                let (status, words) = status_of(own);
                if tracked.posted == Some(status) {
                    return Ok(());
                }
                link = link_to(self.app, own);
                (status, words, markdown(&submit::submission_json(self.app, own).await?))
            }
            Some(Intake::Refused(why)) => {
                let text = Document::new(&format!("slowhound: {why}")).written_as(Format::Markdown);
                (Status::Undecided, why.clone(), text)
            }
            None => return Ok(()),
        };
        self.require_audience(submission.as_ref().map(|it| &it.base.commit)).await?;
        let (pull, comment) = (&tracked.pull, &mut tracked.comment);
        if tracked.status != Some(status) {
            self.api.set_status(pull, status, &words, link.as_deref()).await?;
            tracked.status = Some(status);
        }
        let mark = format!("<!-- slowhound {} -->", digest::of_value(&(salt, pull.number)));
        if comment.is_none() {
            *comment = self.api.find_comment(pull.number, &mark).await?;
        }
        // A subject must mention nobody, and a first-level heading is too loud for a comment.
        let text = format!("##{}", text.replace('@', "@\u{200b}"));
        let more = link.map(|it| format!("\n[The whole answer](<{it}>)\n")).unwrap_or_default();
        *comment = Some(
            self.api.write_comment(pull.number, *comment, &format!("{mark}\n{text}{more}")).await?,
        );
        tracked.posted = Some(status);
        Ok(())
    }

    async fn submit(&self, pull: &PullRequest) -> Result<Intake> {
        let (Forge { name, repository, jobs, machines, each, .. }, mirror) =
            (self.settings, &self.app.mirror);
        self.require_audience(None).await?;
        let (url, header) = self.api.remote();
        let fetch = async |name: &str| mirror.fetch_with(&url, name, Some(&header)).await;
        let target = fetch(&format!("refs/heads/{}", pull.target)).await?;
        let head = fetch(&self.api.ref_of(pull.number)).await?;
        if head != pull.head {
            hear_of(&self.app.store, name, pull.number).await?;
            return Err(Error::input("its head has moved since the API named it"));
        }
        self.require_audience(mirror.merge_base(&target, &head).await?.as_ref()).await?;
        let source = Source::Pull { name: format!("{repository}#{}", pull.number), target, head };
        let offer = Offer::of(source, SubmittedVia::Forge { name: name.clone() });
        let (title, jobs, machines) = (Some(pull.title.clone()), jobs.clone(), machines.clone());
        take_in(self.app, Offer { title, jobs, machines, each: *each, ..offer }).await
    }

    /// It is asked before each post, since a repository can be made public at any time.
    async fn require_audience(&self, base: Option<&CommitId>) -> Result<()> {
        let (Forge { is_public, .. }, lab) = (self.settings, &self.app.lab);
        let holders = self.app.mirror.heads_with(base.cloned().as_slice()).await?;
        let secret = holders.first().filter(|_| holders.iter().all(|it| !lab.is_open(&it.tree)));
        if *is_public && secret.is_none() || self.api.is_private().await? {
            return Ok(());
        }
        let error = refusal_for(self.settings);
        Err(match secret.filter(|_| *is_public) {
            Some(head) => {
                error.hint(format_args!("only the private tree {} has its base", head.tree))
            }
            None => error,
        })
    }
}

fn status_of(submission: &Submission) -> (Status, String) {
    use SubmissionOutcome::{Broken, Improvement, Regression, Unchanged};
    let Some(conclusion) = &submission.conclusion else {
        return (Status::Pending, "waiting for its benchmarks".to_owned());
    };
    let status = match conclusion.outcome {
        Unchanged | Improvement => Status::Success,
        Regression | Broken => Status::Failure,
        _ => Status::Undecided,
    };
    let mut verdicts = PatchVerdict::all_in(&conclusion.json).into_iter();
    let culprit = verdicts.find(|it| status == Status::Failure && it.outcome == conclusion.outcome);
    let named = culprit
        .map(|it| format!("commit {} ({}): {}", it.patch, short_hash(&it.commit), it.summary));
    (status, named.unwrap_or_else(|| in_words(conclusion.outcome).to_owned()))
}
