//! From a branch or some patches to a submission with its tickets, and from those to its answer.

mod answer;
mod archive;
mod base;
mod filing;
mod fix;
mod lists;
mod posted;
mod prerequisites;
mod rerun;

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::SubmissionId;
use slowhound_model::message::PatchSet;
use slowhound_model::submission::{Addressee, Aim, Base, Sandboxing, Submission, SubmittedVia};
use slowhound_model::suite::Program;
use slowhound_model::text::{self, short_hash};
use slowhound_os::clock;
use slowhound_stats::CommitId;

pub use answer::{answer_finished, concluded, requests_of, submission_behind, submission_json};
pub use archive::Archive;
pub use fix::{Fix, submit_fix};
pub use lists::read_list;
pub use posted::Posted;
pub use rerun::{Asker, submit_rerun};

pub(crate) use filing::require_place_for;

use crate::app::App;
use crate::lab::{JOBS, is_name};
use base::Ground;

/// Each is a comparison of its own.
const MAX_FOR_EACH: usize = 50;

pub enum Source {
    Branch {
        url: String,
        branch: String,
    },
    /// The user's own commits, which the mirror has. They need no sandbox.
    Own {
        title: String,
        base: Base,
        head: CommitId,
    },
    Patches(PatchSet),
    /// A pull request, whose commits the mirror has. `target` is the branch that it is to be merged into.
    Pull {
        name: String,
        target: CommitId,
        head: CommitId,
    },
}

pub struct Offer {
    pub source: Source,
    /// In place of the source's own.
    pub title: Option<String>,
    pub channel: SubmittedVia,
    /// A hash, a tag or `TREE:BRANCH`, in place of the one that would be found.
    pub base: Option<String>,
    /// Commits of the user's own checkout, which the mirror has.
    pub own_commits: Vec<CommitId>,
    /// Both empty for the lab's defaults.
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    pub each: bool,
    /// In place of the lab's default jobs.
    pub program: Option<Program>,
    pub answer_to: Option<Addressee>,
}

impl Offer {
    /// With the lab's defaults, and no mail for an answer.
    pub fn of(source: Source, channel: SubmittedVia) -> Self {
        let (title, base, own_commits, jobs, machines, program, answer_to) = Default::default();
        Self {
            source,
            title,
            channel,
            base,
            own_commits,
            jobs,
            machines,
            each: false,
            program,
            answer_to,
        }
    }
}

impl Source {
    /// An answer without its recipients: under the first mail, if it came by mail.
    pub fn thread(&self) -> Addressee {
        match self {
            Self::Patches(set) if set.first().has_own_id() => Addressee {
                subject: Some(set.first().subject),
                thread: set.first().thread(),
                ..Addressee::default()
            },
            _ => Addressee::default(),
        }
    }
}

/// An unfinished one that asks the same is taken up again.
pub fn submit(app: &App, offer: Offer) -> BoxFuture<'_, Result<Submission>> {
    Box::pin(async move {
        let Offer { source, channel, jobs, machines, each, program, answer_to, .. } = offer;
        let (settings, by_coverage) =
            (&app.lab.settings.submissions, jobs.is_empty() && program.is_none());
        let usual_jobs = if program.is_some() { &[][..] } else { &settings.jobs };
        let or_default = |own: Vec<String>, default: &[String]| {
            let mut names = if own.is_empty() { default.to_vec() } else { own };
            names.sort();
            names.dedup();
            names
        };
        let jobs = or_default(jobs, usual_jobs).into_iter();
        let jobs: Vec<String> =
            jobs.map(|job| job_for_later(app, job, &channel)).collect::<Result<_>>()?;
        let fitting = |name: &String| Ok(app.lab.machine_for_jobs(name, &jobs)?.name.clone());
        let machines = or_default(machines, &settings.machines)
            .iter()
            .map(fitting)
            .collect::<Result<BTreeSet<_>>>()?;
        let machines = Vec::from_iter(machines);
        let is_own = matches!(source, Source::Own { .. });
        filing::require_place_for(app, &machines, is_own).await?;

        let ground = Ground::of(app, &channel, offer.own_commits, None).await?;
        let fetched = match &source {
            Source::Branch { url, branch } => {
                app.mirror.fetch_foreign(&settings.allowed_url(url)?, branch).await?
            }
            _ => CommitId::default(),
        };
        let host = app.lab.share_host().await?;
        let named = match offer.base {
            Some(name) => Some(ground.named(app, &name).await?),
            None => None,
        };
        let (mut version, mut patches, mut obstacle) = (1, Vec::new(), None);
        let (title, from, line, base, head) = match source {
            Source::Own { title, mut base, head } => {
                if let Some(named) = &named {
                    base = base::fork_from(app, named, &head).await?;
                }
                (title.clone(), title, head.to_string(), base, head)
            }
            Source::Branch { url, branch } => {
                let (url, head) = (settings.allowed_url(&url)?, fetched);
                let from = format!("{url} {branch}");
                let base = match &named {
                    Some(named) => base::fork_from(app, named, &head).await?,
                    None => ground.fork_of(app, &url, &head).await?,
                };
                (branch, from.clone(), from, base, head)
            }
            Source::Pull { name, target, head } => {
                let target = base::base(&target, "", false);
                let reason = "where it forks from the branch that it is for".to_owned();
                let base = Base { reason, ..base::fork_from(app, &target, &head).await? };
                (name.clone(), name.clone(), name, base, head)
            }
            Source::Patches(set) => {
                (version, patches) = (set.version, set.patches()?);
                let (base, head) = match named {
                    Some(mut named) => {
                        // A maintainer may have edited them, which changes their ids.
                        if !set.prerequisites().is_empty() {
                            named.reason += ", and taken to have the prerequisites";
                        }
                        base::apply(app, &patches, vec![named]).await?
                    }
                    None => {
                        let candidates = ground.candidates_for(app, &set).await?;
                        let likeliest = candidates[0].clone();
                        match prerequisites::laid_on(app, &ground, &set, candidates).await? {
                            Ok(candidates) => base::apply(app, &patches, candidates).await?,
                            Err(why) => {
                                obstacle = Some(why);
                                (likeliest.clone(), likeliest.commit)
                            }
                        }
                    }
                };
                (set.title(), filing::source_of(&set), set.line(), base, head)
            }
        };
        let commits = match obstacle {
            Some(_) => Vec::new(),
            None => filing::commits_of(app, &base, &head, &patches).await?,
        };
        // Nobody is there to ask again without it.
        let each = each && (commits.len() <= MAX_FOR_EACH || !channel.has_link());
        if each && commits.len() > MAX_FOR_EACH {
            return Err(Error::input(format!(
                "--each takes at most {MAX_FOR_EACH} commits, and {} has {}",
                short_hash(&head),
                commits.len()
            )));
        }
        let sandbox = match is_own {
            true => None,
            false => Some(Sandboxing { seed: ground.trusted_near(app, &base.commit).await? }),
        };
        drop(host);
        let submission = Submission {
            id: SubmissionId::default(),
            title: text::short_line(&offer.title.unwrap_or(title), 200),
            line: digest::of_value(&(&channel, line)).to_string(),
            version,
            link_key: channel.has_link().then(|| format!("{:032x}", rand::random::<u128>())),
            channel,
            source: from,
            base,
            head,
            commits,
            sandbox,
            aim: Aim::Review { jobs, each, by_coverage, program },
            machines,
            answer_to,
            filed_at: clock::now(),
            conclusion: None,
        };
        match obstacle {
            Some(why) => answer::leave_uncovered(app, submission, &why).await,
            None => filing::file(app, submission, None).await,
        }
    })
}

/// Another process may advance its ticket. Only the lab's own user may name a file.
fn job_for_later(app: &App, job: String, channel: &SubmittedVia) -> Result<String> {
    match std::fs::canonicalize(&job) {
        _ if is_name(&job) => JOBS.source(&app.lab.root, &job).map(|_| job),
        _ if JOBS.names(&app.lab.root).contains(&job) => Ok(job),
        _ if *channel != SubmittedVia::CommandLine => {
            Err(Error::input(format!("`{}` is not the name of a job", text::one_line(&job))))
        }
        Ok(path) => Ok(path.to_string_lossy().into_owned()),
        Err(_) => Ok(job),
    }
}
