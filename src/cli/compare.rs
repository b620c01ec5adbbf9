//! `slowhound compare`

use std::time::{Duration, Instant};

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Answer, Ends, Gap, Profiling, Question, Request};
use slowhound_model::text::{format, units};
use slowhound_os::sync::locked;
use slowhound_service::app::App;
use slowhound_service::scheduling::answer_so_far;
use slowhound_service::workers::attribute;
use tokio::time::timeout;

use super::arguments::expecting;
use super::measuring::{self, Judging, What};
use super::output::Output;
use super::running::Running;
use super::session::Session;
use super::writing::Form;
use super::{answer, vary};

#[derive(clap::Args)]
pub struct Args {
    /// The kernel to compare against
    base: String,
    /// The kernel under test
    #[arg(required_unless_present = "vary")]
    head: Option<String>,
    /// Compare one kernel with itself under these values of a job's key, or of `machine`; the
    /// first is the base, and a lone one is held against the default
    #[arg(long, value_name = "KEY=A,B,...", conflicts_with_all = ["head", "measured"])]
    vary: Option<String>,
    /// With --vary: show the answer as `analyze` does
    #[arg(long, requires = "vary", conflicts_with = "head")]
    format: Option<Form>,
    /// Stop after this long, builds included, and show what there is; the same command carries on
    #[arg(long, value_name = "TIME", value_parser = expecting(units::duration), conflicts_with = "vary")]
    time: Option<Duration>,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    running: Running,
}

impl Args {
    /// Of the two kernels. None with `--vary`.
    pub fn names(&self) -> Option<[String; 2]> {
        Some([self.base.clone(), self.head.clone()?])
    }
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (started, app) = (Instant::now(), session.app().await?);
    let Some(names) = args.names() else {
        let (vary, format) =
            (args.vary.as_deref().unwrap_or_default(), args.format.map(Into::into));
        return vary::run(session, &args.base, vary, &args.what, &args.judging, format).await;
    };
    let draft = args.what.draft(app, &args.running, &args.judging).await?;
    let [base, head] = args.what.kernels(app, &draft, [&names[0], &names[1]]).await?;
    let question = Question::Compare { ends: Ends { base, head } };
    let request = app.drafter().complete(&draft, question, None).await?;
    let title = format!("compare {}", names.join(" "));
    let left = args.time.map_or(Duration::MAX, |time| time.saturating_sub(started.elapsed()));
    let (output, answer) =
        match timeout(left, measuring::answer(session, app, &request, &title)).await {
            Ok(answered) => {
                let (id, answer) = answered?;
                (output_of(app, &names, (id, &request), &answer).await?, answer)
            }
            Err(_) => {
                app.scheduler().withdraw_tasks().await?;
                let too_soon = || Error::input("--time was over before the comparison had begun");
                so_far(session, &names).await?.ok_or_else(too_soon)?
            }
        };
    Ok(Output { status: args.judging.status(&answer), ..output })
}

/// What the pairs that have ended show. None if there is no request yet.
pub async fn so_far(session: &Session, names: &[String; 2]) -> Result<Option<(Output, Answer)>> {
    let Some((app, id)) = session.opened.get().zip(*locked(&session.request)) else {
        return Ok(None);
    };
    let request = app.store.request(id).await?;
    let mut answer = answer_so_far(&request, &app.store.facts(id).await?);
    let results = &answer.comparison.results;
    let pairs =
        format::count(results.iter().map(|it| it.judgement.boots / 2).max().unwrap_or(0), "pair");
    if let Some(Ends { base, head }) = request.ends().cloned()
        && request.profiling == Profiling::Exact
        && !results.is_empty()
    {
        let cases = Vec::from_iter(request.cases.iter().map(|it| it.name.clone()));
        answer.attribution =
            attribute(app.artifacts(), (id, &request), &[base, head], &cases, Some("stopped"))
                .await?;
    }
    // Cases that have had no pair yet are in no result, and must not pass for unchanged.
    for case in request.cases.iter().filter(|case| results.iter().all(|it| it.case != case.name)) {
        if answer.comparison.gaps.iter().all(|it| it.case != case.name) {
            let reason = "not measured yet".to_owned();
            answer.comparison.gaps.push(Gap { case: case.name.clone(), reason });
        }
    }
    let mut output = output_of(app, names, (id, &request), &answer).await?;
    output.text += &format!("\nStopped after {pairs}. The same command carries on from here.\n");
    output.json["finished"] = false.into();
    Ok(Some((output, answer)))
}

async fn output_of(
    app: &App,
    names: &[String; 2],
    (id, request): (RequestId, &Request),
    answer: &Answer,
) -> Result<Output> {
    let heading = request.ends().map(|Ends { base, head }| {
        format!("base     {} ({base})\nhead     {} ({head})\n", names[0], names[1])
    });
    let (why, mut json) = answer::explained(app, id, request, answer).await?;
    json["finished"] = true.into();
    Ok(Output::new(heading.unwrap_or_default() + &answer::whole_text(request, answer) + &why, json))
}
