//! Patchwork and forges. Each round takes in what is new there, and then posts whatever differs between
//! what the lab knows and what it has posted. So an outage on either side only delays it.

mod client;
mod forge;
mod forge_api;
mod patchwork;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::id::SubmissionId;
use slowhound_model::submission::Submission;
use slowhound_model::text;
use slowhound_os::clock::{DAY, MINUTE};
use slowhound_store::Store;

pub use forge::hear_of;

use crate::app::App;
use crate::lab::Lab;
use crate::submit::{self, Offer};

/// Of what was there before the lab's first look, so much is taken. Later looks overlap by as much.
const OVERLAP: i64 = 30 * MINUTE;

/// After a longer outage, what was posted before has had its review.
const FURTHEST_BACK: i64 = 30 * DAY;

/// In one round. What has failed least goes first, so that a few items cannot hold up the rest.
const MAX_FAULTS: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Integration {
    Patchwork(String),
    Forge(String),
}

/// What has become of a series, or of a pull request's head.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Intake {
    Submitted(SubmissionId),
    /// Why, for its author.
    Refused(String),
}

impl Integration {
    pub fn all_of(lab: &Lab) -> Vec<Self> {
        let settings = &lab.settings.submissions;
        let projects = settings.patchwork.iter().map(|it| Self::Patchwork(it.name.clone()));
        projects.chain(settings.forges.iter().map(|it| Self::Forge(it.name.clone()))).collect()
    }

    /// Unless it `polls`, it only heeds webhooks and posts answers. Returns what went wrong.
    pub fn sync<'a>(&'a self, app: &'a App, polls: bool) -> BoxFuture<'a, Vec<Error>> {
        Box::pin(async move {
            let (settings, mut errors) = (&app.lab.settings.submissions, Vec::new());
            let (Self::Patchwork(name) | Self::Forge(name)) = self;
            let syncing = async {
                let _only_one = app.leases.take(&format!("integration-{name}")).await?;
                let project = settings.patchwork.iter().find(|it| it.name == *name);
                match (self, project, settings.forges.iter().find(|it| it.name == *name)) {
                    (Self::Patchwork(_), Some(it), _) => {
                        patchwork::sync(app, it, polls, &mut errors).await
                    }
                    (Self::Forge(_), _, Some(it)) => forge::sync(app, it, polls, &mut errors).await,
                    _ => Ok(()),
                }
            };
            let outcome = syncing.await;
            errors.extend(outcome.err());
            errors.into_iter().map(|it| Error::lab(format!("{name}: {it}"))).collect()
        })
    }
}

/// What keeps any of them from working. If it `is_offline`, no server is asked.
pub async fn problems(lab: &Lab, store: &Store, is_offline: bool) -> Vec<Error> {
    let (settings, mut all) = (&lab.settings.submissions, Vec::new());
    for project in &settings.patchwork {
        all.push((&project.name, patchwork::check(store, project, is_offline).await));
    }
    for forge in &settings.forges {
        all.push((&forge.name, forge::check(store, forge, is_offline).await));
    }
    let errors = all.into_iter().filter_map(|(name, outcome)| Some((name, outcome.err()?)));
    errors.map(|(name, it)| Error::new(it.code, format!("{name}: {it}"))).collect()
}

/// Whether a round should end, since its server seems to be down.
fn is_outage(errors: &[Error]) -> bool {
    errors.iter().filter(|it| it.code == Code::LabFault).count() >= MAX_FAULTS
}

/// A mistake in the lab's own files is an error, which no author gets to see.
async fn take_in(app: &App, offer: Offer) -> Result<Intake> {
    submit::require_place_for(app, &offer.machines, false).await?;
    let catalog = app.lab.catalog()?;
    offer.jobs.iter().try_for_each(|job| app.lab.job(job, &catalog, &[]).map(drop))?;
    match submit::submit(app, offer).await {
        Ok(submission) => Ok(Intake::Submitted(submission.id)),
        Err(error) if error.code == Code::BadInput => {
            let problem = error.message.lines().next().unwrap_or_default().trim_end_matches(':');
            Ok(Intake::Refused(text::short_line(&format!("not tested: {problem}"), 250)))
        }
        Err(error) => Err(error),
    }
}

/// None in a lab without a `public_url`.
fn link_to(app: &App, submission: &Submission) -> Option<String> {
    let (url, key) = app.lab.settings.public_url.as_ref().zip(submission.link_key.as_ref())?;
    Some(format!("{url}/submissions/{}?key={key}", submission.id))
}

/// Patchwork leaves the zone out, and means UTC.
fn time_in(written: &str) -> Option<i64> {
    let read = |text: &str| chrono::DateTime::parse_from_rfc3339(text).ok();
    Some(read(written).or_else(|| read(&format!("{written}Z")))?.timestamp())
}
