//! `slowhound compare`

use std::time::{Duration, Instant};

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Answer, Ends, Gap, Profiling, Request};
use slowhound_model::text::{format, prose, units};
use slowhound_os::sync::locked;
use slowhound_service::app::App;
use slowhound_service::scheduling::{answer_so_far, next_rung};
use slowhound_service::workers::attribute;
use slowhound_stats::Verdict;
use tokio::time::timeout;

use super::arguments::expecting;
use super::ladder::{Ladder, Measured, comparisons_in};
use super::measuring::{self, Judging, What};
use super::output::Output;
use super::running::Running;
use super::session::Session;
use super::writing::Form;
use super::{answer, vary};

const UNCOMMITTED: &str = "uncommitted";

#[derive(clap::Args)]
pub struct Args {
    /// Revisions, images, .deb or .rpm packages, or unpacked packages. Each is compared with the one
    /// before it
    #[arg(value_name = "KERNEL", required_unless_present = "uncommitted")]
    kernels: Vec<String>,
    /// Add the checkout with its uncommitted changes as the last kernel [default for the first: HEAD]
    #[arg(long, conflicts_with_all = ["vary", "no_checkout"])]
    uncommitted: bool,
    /// Compare one kernel with itself under these values of a job's key, or of `machine`; the
    /// first is the base, and a lone one is held against the default
    #[arg(long, value_name = "KEY=A,B,...", conflicts_with = "measured")]
    vary: Option<String>,
    /// With --vary: show the answer as `analyze` does
    #[arg(long, requires = "vary")]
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

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (started, app, mut names) = (Instant::now(), session.app().await?, args.kernels);
    match (&args.vary, &names[..]) {
        (Some(vary), [name]) => {
            let format = args.format.map(Into::into);
            return vary::run(session, name, vary, &args.what, &args.judging, format).await;
        }
        (Some(_), _) => return Err(Error::input("--vary takes one kernel")),
        (None, [_]) if !args.uncommitted => {
            return Err(Error::input("a second kernel is required")
                .hint("or give --uncommitted, or --vary KEY=VALUE"));
        }
        (None, []) => names.push("@".to_owned()),
        _ => {}
    }
    let draft = args.what.draft(app, &args.running, &args.judging).await?;
    if args.uncommitted {
        // As `resolve` would warn that `HEAD` lacks them.
        names.iter_mut().filter(|it| *it == "HEAD").for_each(|it| *it = "@".to_owned());
    }
    let mut kernels = args.what.kernels(app, &draft, &names).await?;
    if args.uncommitted {
        kernels.push(args.what.uncommitted(app, &draft).await?);
        names.iter_mut().filter(|it| *it == "@").for_each(|it| *it = "HEAD".to_owned());
        names.push(UNCOMMITTED.to_owned());
    }
    let ladder = Ladder::of(&names, kernels);
    let left = args.time.map_or(Duration::MAX, |time| time.saturating_sub(started.elapsed()));
    let least = args.judging.limits(app).min_effect_pct;
    let climbing = ladder.climb(session, &draft, |done| {
        next_rung(names.len(), &comparisons_in(done), |place| ladder.works(place, done), least)
    });
    let (output, all) = match timeout(left, climbing).await {
        Ok(all) => {
            let all = all?;
            (output_of(app, &ladder, &all).await?, all)
        }
        Err(_) => {
            app.scheduler().withdraw_tasks().await?;
            let too_soon = || Error::input("--time was over before the comparison had begun");
            so_far(session).await?.ok_or_else(too_soon)?
        }
    };
    // A kernel that was not reached has no answer, and that is never complete.
    let unreached = (all.len() + 1 < names.len()).then(Answer::default);
    let status = args.judging.status_of_all(all.iter().map(|it| &it.answer).chain(&unreached));
    Ok(Output { status, ..output })
}

/// What the pairs that have ended show. None if there is no request yet.
pub async fn so_far(session: &Session) -> Result<Option<(Output, Vec<Measured>)>> {
    let (ladder, current) = (locked(&session.ladder).clone(), *locked(&session.request));
    let Some((app, ladder)) = session.opened.get().zip(ladder) else { return Ok(None) };
    let mut all = Vec::new();
    for (step, finished) in ladder.steps.clone() {
        let Some(id) = finished.or(current) else { break };
        let request = app.store.request(id).await?;
        let answer = match finished {
            Some(_) => measuring::stored_answer(app, id).await?,
            None => unfinished_answer(app, id, &request).await?,
        };
        all.push(Measured { step, id, request, answer });
    }
    let Some(last) = all.last() else { return Ok(None) };
    let pairs = last.answer.comparison.results.iter().map(|it| it.judgement.boots / 2).max();
    let pairs = format::count(pairs.unwrap_or(0), "pair");
    let mut output = output_of(app, &ladder, &all).await?;
    output.text += &format!("\nStopped after {pairs}. The same command carries on from here.\n");
    output.json["finished"] = false.into();
    Ok(Some((output, all)))
}

async fn unfinished_answer(app: &App, id: RequestId, request: &Request) -> Result<Answer> {
    let mut answer = answer_so_far(request, &app.store.facts(id).await?);
    let results = &answer.comparison.results;
    if let Some(Ends { base, head }) = request.ends().cloned()
        && request.profiling == Profiling::Exact
        && !results.is_empty()
    {
        let cases = Vec::from_iter(request.cases.iter().map(|it| it.name.clone()));
        answer.attribution =
            attribute(app.artifacts(), (id, request), &[base, head], &cases, Some("stopped"))
                .await?;
    }
    // Cases that have had no pair yet are in no result, and must not pass for unchanged.
    for case in request.cases.iter().filter(|case| results.iter().all(|it| it.case != case.name)) {
        if answer.comparison.gaps.iter().all(|it| it.case != case.name) {
            let reason = "not measured yet".to_owned();
            answer.comparison.gaps.push(Gap { case: case.name.clone(), reason });
        }
    }
    Ok(answer)
}

async fn output_of(app: &App, ladder: &Ladder, all: &[Measured]) -> Result<Output> {
    let (reasons, mut json) = ladder.explained(app, all).await?;
    let (mut text, is_list) = (ladder.heading(["base", "head"]), ladder.rungs.len() > 2);
    text.extend(all.first().map(|it| answer::machine_lines(&it.request, &it.answer)));
    for (Measured { step, request, answer, .. }, why) in all.iter().zip(reasons) {
        let [base, head] = ladder.names_of(step);
        text.extend(is_list.then(|| format!("\n{head} against {base}:\n")));
        text += &(answer::comparison_text(request, answer) + &why);
    }
    if is_list {
        text += "\nEach kernel against the one before it:\n\n";
        for (place, Measured { step, answer, .. }) in all.iter().enumerate() {
            let [base, head] = ladder.names_of(step);
            let against = (step.base != place).then(|| format!(", against {base}"));
            text += &prose::item(&format!(
                "{head}{}: {}",
                against.unwrap_or_default(),
                in_short(answer)
            ));
        }
        for rung in ladder.rungs.iter().skip(all.len() + 1) {
            text += &prose::item(&format!("{}: not measured yet", rung.name));
        }
    }
    json["finished"] = true.into();
    Ok(Output::new(text, json))
}

fn in_short(answer: &Answer) -> String {
    let results = &answer.comparison.results;
    let with =
        |verdict| Vec::from_iter(results.iter().filter(|it| it.judgement.verdict == verdict));
    let kinds = [
        (Verdict::Regression, "worse"),
        (Verdict::Improvement, "better"),
        (Verdict::Unchanged, "unchanged"),
        (Verdict::Inconclusive, "inconclusive"),
    ];
    let counts = kinds.map(|(verdict, word)| (with(verdict).len(), word)).into_iter();
    let counts =
        counts.chain([(answer.comparison.gaps.len(), "not covered")]).filter(|it| it.0 > 0);
    let mut text = Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}"))).join(", ");
    let losses = with(Verdict::Regression).into_iter();
    let worst = losses.max_by(|a, b| a.judgement.size_pct().total_cmp(&b.judgement.size_pct()));
    text.extend(worst.map(|it| {
        format!("; the worst is {} at {}", it.metric, format::change(it.judgement.change_pct))
    }));
    if results.is_empty() { "nothing was measured".to_owned() } else { text }
}
