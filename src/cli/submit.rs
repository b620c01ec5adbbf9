//! `slowhound submit`

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lettre::message::Mailbox;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::message::{MAX_MBOX_BYTES, message_id};
use slowhound_model::submission::{Addressee, Base, SubmissionOutcome, SubmittedVia};
use slowhound_model::text;
use slowhound_model::ticket::{Ticket, Trigger};
use slowhound_os::file;
use slowhound_report::letter;
use slowhound_runner::git::UserRepository;
use slowhound_service::app::App;
use slowhound_service::lab::{parse_mailbox, parse_web_address};
use slowhound_service::mail::person_of;
use slowhound_service::scheduling::Progress;
use slowhound_service::serve::Watcher;
use slowhound_service::submit::{self, Archive, Offer, Posted, Source};
use slowhound_stats::CommitId;
use tokio::time::sleep;
use tracing::{info, warn};

use super::arguments::{expecting, resolve};
use super::output::Output;
use super::program::OwnProgram;
use super::remote::RemoteLab;
use super::session::Session;
use super::writing::Destination;

const ASK_EVERY: Duration = Duration::from_secs(2);

/// About ten minutes, which outlasts a restart of a remote lab.
const MAX_FAILURES: u32 = 40;

#[derive(clap::Args)]
pub struct Args {
    /// A git URL, a range BASE..HEAD of your checkout, a Message-ID, or a mail's address in an archive
    #[arg(required_unless_present = "mbox")]
    what: Option<String>,
    /// The branch or tag at that URL
    #[arg(conflicts_with = "mbox")]
    branch: Option<String>,
    /// A file of patches, as from `git format-patch --stdout`; - for standard input. A Message-ID picks one of its series
    #[arg(long, value_name = "FILE")]
    mbox: Option<PathBuf>,
    /// The public-inbox that has the Message-ID [default: the lab's archive and lists]
    #[arg(long, value_name = "URL", value_parser = expecting(parse_web_address))]
    archive: Option<String>,
    /// Compare with this, in place of its base-commit or its fork point
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// A job to run; may be repeated [default: the lab's `submissions.jobs`]
    #[arg(long = "job", value_name = "JOB")]
    jobs: Vec<String>,
    /// A machine to run on; may be repeated [default: the lab's `submissions.machines`]
    #[arg(long = "machine", value_name = "NAME")]
    machines: Vec<String>,
    /// Also measure each patch against the one before it
    #[arg(long)]
    each: bool,
    /// Wait for the answer; do the work here if no `serve` runs
    #[arg(long)]
    wait: bool,
    /// Exit with 1 for a regression or a breakage, and 4 unless all was covered and decided
    #[arg(long, requires = "wait")]
    check: bool,
    /// Mail the answer to this address; may be repeated
    #[arg(long, value_name = "ADDRESS", value_parser = expecting(parse_mailbox))]
    mail_to: Vec<Mailbox>,
    /// Your checkout; it is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// The form of the answer [default: by the ending of --output, else text]
    #[arg(long, requires = "wait")]
    format: Option<Form>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    own: OwnProgram,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    #[value(alias = "md")]
    Markdown,
    /// JUnit XML, with a test case for each patch
    Junit,
}

/// Some commits of the user's checkout.
struct Range {
    repository: UserRepository,
    base: CommitId,
    head: CommitId,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    if session.remote.is_some() && !args.mail_to.is_empty() {
        return Err(Error::input("a remote lab takes no --mail-to")
            .hint("it answers to the address of your token"));
    }
    if session.remote.is_some() && args.own.is_given() {
        return Err(Error::input("a remote lab takes no --program")
            .hint("its owner can add your benchmark as a suite"));
    }
    let (mut posted, range) = read(&args).await?;
    let view = match &session.remote {
        Some(lab) => {
            if let Some(Range { repository, base, head }) = range {
                posted.mbox_base64 =
                    Some(BASE64_STANDARD.encode(repository.format_patches(&base, &head).await?));
                // On any other base, it would not be the user's code that is tested.
                (posted.title, posted.base) =
                    (args.what.clone(), posted.base.or(Some(base.to_string())));
            }
            let view = lab.post("requests", &posted).await?;
            if args.wait { await_remote_answer(session, lab, view).await? } else { view }
        }
        None => {
            let app = session.app().await?;
            let submission =
                submit::submit(app, offer_of(app, &args, posted, range).await?).await?;
            let view = submit::submission_json(app, &submission).await?;
            let waits = args.wait && view["state"] == "unfinished";
            if waits { await_answer(session, app, &view).await? } else { view }
        }
    };
    let mut text = view["text"].as_str().unwrap_or_default().to_owned();
    if view["state"] == "unfinished" && session.remote.is_none() {
        text += &format!(
            "\n`serve` tests it, and `slowhound status {}` shows the answer. With --wait, this command does both.\n",
            view["request"]
        );
    }
    let status = match serde_json::from_value(view["outcome"].clone()) {
        _ if !args.check => 0,
        Ok(SubmissionOutcome::Unchanged | SubmissionOutcome::Improvement) => 0,
        Ok(SubmissionOutcome::Regression | SubmissionOutcome::Broken) => 1,
        _ => 4,
    };
    let text = match (args.format, &*args.destination.ending()) {
        (Some(Form::Markdown), _) | (None, "md" | "markdown") => letter::markdown(&view),
        (Some(Form::Junit), _) | (None, "xml") => letter::junit(&view),
        (None, "json") => format!("{view:#}\n"),
        _ => text,
    };
    Ok(Output { status, ..args.destination.output(text, view)? })
}

/// What was given, as a remote lab would be told of it. A range comes apart.
async fn read(args: &Args) -> Result<(Posted, Option<Range>)> {
    let (jobs, machines, mut base) = (args.jobs.clone(), args.machines.clone(), args.base.clone());
    if let Some(name) = &base
        && let Ok(commit) = resolve(&args.repo, name, "").await
    {
        base = Some(commit.to_string());
    }
    let mut posted = Posted { jobs, machines, base, each: args.each, ..Posted::default() };
    let (what, mut archive) = (args.what.as_deref().unwrap_or_default(), args.archive.clone());
    if let Some(path) = &args.mbox {
        let mbox = file::read_or_stdin(path, MAX_MBOX_BYTES as u64)?;
        posted.mbox_base64 = Some(BASE64_STANDARD.encode(mbox));
        (posted.message_id, archive) = (args.what.clone(), None);
    } else if args.branch.is_some() {
        (posted.url, posted.branch) = (args.what.clone(), args.branch.clone());
    } else if let Some((server, id)) = address_in_archive(what) {
        (archive, posted.message_id) = (Some(server), Some(id));
    } else if what.contains("://") {
        return Err(Error::input("the branch is missing").hint("give it after the URL"));
    } else if Path::new(what).is_file() {
        return Err(Error::input(format!("{what} is a file")).hint("give it with --mbox"));
    } else if let Some(range) = range_in(what, &args.repo).await? {
        return Ok((posted, Some(range)));
    } else if what.contains('@') {
        posted.message_id = Some(what.to_owned());
    } else {
        let error =
            Error::input(format!("`{}` is neither a range nor a Message-ID", text::one_line(what)));
        return Err(error.hint("give URL BRANCH, BASE..HEAD, a Message-ID, or --mbox FILE"));
    }
    if let Some((archive, id)) = archive.zip(posted.message_id.as_deref().and_then(message_id)) {
        posted.mbox_base64 = Some(BASE64_STANDARD.encode(Archive::at(&archive).thread(&id).await?));
    }
    Ok((posted, None))
}

/// Such as `https://lore.kernel.org/all/ID/T/#u`.
fn address_in_archive(written: &str) -> Option<(String, String)> {
    let segments: Vec<&str> = written.split(['#', '?']).next()?.split('/').collect();
    let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    let place =
        segments.iter().rposition(|it| decoded(it).contains('@')).filter(|&place| place >= 3)?;
    Some((parse_web_address(&segments[..place].join("/")).ok()?, decoded(segments[place])))
}

/// Its base is where the head forks from what is written.
async fn range_in(written: &str, repo: &Path) -> Result<Option<Range>> {
    let is_message_id = written.starts_with('<');
    let Some((base, head)) =
        written.split_once("...").or(written.split_once("..")).filter(|_| !is_message_id)
    else {
        return Ok(None);
    };
    let find = async |name: &str| {
        resolve(repo, if name.is_empty() { "HEAD" } else { name }, "not a revision").await
    };
    let (base, head, repository) =
        (find(base).await?, find(head).await?, UserRepository::open(repo).await?);
    let base = repository.merge_base(&base, &head).await?.filter(|fork| *fork != head);
    let base = base.ok_or_else(|| {
        Error::input(format!("{written} has no commit, or its ends have none in common"))
    })?;
    Ok(Some(Range { repository, base, head }))
}

async fn offer_of(app: &App, args: &Args, posted: Posted, range: Option<Range>) -> Result<Offer> {
    let source = match range {
        Some(Range { repository, base, head }) => {
            app.mirror.copy_from(&repository, &[&base, &head]).await?;
            let reason = "where the range starts".to_owned();
            let base = Base { commit: base, reason, is_guessed: false };
            Source::Own { title: args.what.clone().unwrap_or_default(), base, head }
        }
        None => posted.source(app).await?,
    };
    // The checkout may have a base that the lab lacks. One that only a mail names is not trusted for that.
    let (mut own_commits, mut named) = (Vec::new(), None);
    if let Ok(repository) = UserRepository::open(&args.repo).await {
        match (&source, &posted.base) {
            (_, Some(base)) => own_commits.extend(repository.resolve(base).await?),
            (Source::Patches(set), None) => {
                own_commits.extend(repository.resolve("HEAD").await?);
                if let Some(hash) = set.notes("base-commit").first().filter(|it| text::is_hash(it))
                {
                    named = repository.resolve(hash).await?;
                }
            }
            _ => {}
        }
        let commits: Vec<&CommitId> = own_commits.iter().chain(&named).collect();
        if !commits.is_empty() {
            app.mirror.copy_from(&repository, &commits).await?;
        }
    }
    let to: Vec<_> = args.mail_to.iter().map(person_of).collect();
    let answer_to = (!to.is_empty()).then(|| Addressee { to, ..source.thread() });
    let Posted { title, base, jobs, machines, each, .. } = posted;
    let own = if machines.is_empty() { &app.lab.settings.submissions.machines } else { &machines };
    let (channel, program) = (SubmittedVia::CommandLine, args.own.keep(app, own).await?);
    Ok(Offer {
        source,
        title,
        channel,
        base,
        own_commits,
        jobs,
        machines,
        each,
        program,
        answer_to,
    })
}

async fn await_answer(session: &Session, app: &App, view: &Value) -> Result<Value> {
    view["text"].as_str().unwrap_or_default().lines().for_each(|line| info!("{line}"));
    let (request, mut errors) = (view["request"].as_i64().unwrap_or_default(), Vec::<Error>::new());
    loop {
        let submission = submit::submission_behind(app, RequestId(request)).await?;
        let submission = submission.ok_or_else(|| Error::lab("the submission was not stored"))?;
        if submission.conclusion.is_some() {
            errors.iter().for_each(|error| warn!("{error}"));
            return submit::submission_json(app, &submission).await;
        }
        if let Some(error) = errors.drain(..).next() {
            return Err(error.hint("the same command carries on from here"));
        }
        if let Some(watcher) = Watcher::try_new(app, true, session.terminal.shared()).await? {
            let is_needed = |it: &Ticket| {
                it.trigger.submission() == Some(submission.id) || it.trigger == Trigger::Health
            };
            errors = watcher.work_off(&is_needed).await?.errors;
            let is_stuck =
                app.store.tickets_of(&submission).await?.iter().any(|it| it.outcome.is_none());
            errors.extend(is_stuck.then(|| {
                Error::lab("its machine is quarantined or reserved; see `slowhound machines`")
            }));
            continue;
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn await_remote_answer(session: &Session, lab: &RemoteLab, mut view: Value) -> Result<Value> {
    view["text"].as_str().unwrap_or_default().lines().for_each(|line| info!("{line}"));
    let (path, mut failures) = (format!("requests/{}", view["request"].as_i64().unwrap_or(0)), 0);
    while view["state"] == "unfinished" {
        let place = &view["queue"][0];
        let time_left =
            place["ends_in_seconds"].as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
        let activity = format!("place {} in the queue", place["position"]);
        session.terminal.show(Progress { activity, time_left });
        sleep(ASK_EVERY * (1 + failures.min(8))).await;
        match lab.get::<Value>(&path).await {
            Ok(latest) => (view, failures) = (latest["submission"].clone(), 0),
            Err(error) if error.code == Code::LabFault && failures < MAX_FAILURES => {
                warn!("{error}");
                failures += 1;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(view)
}
