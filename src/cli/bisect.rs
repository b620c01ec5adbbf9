//! `slowhound bisect`

use slowhound_model::error::{Error, Result};
use slowhound_model::request::{Alert, Answer, Ends, Kernel, Question, Request, Scope};
use slowhound_model::text;
use slowhound_model::text::units::Parsed;
use slowhound_runner::git;
use slowhound_service::app::App;
use slowhound_service::lab::DEFAULT_MACHINE;
use slowhound_service::scheduling::DraftOptions;
use tracing::warn;

use super::arguments::expecting;
use super::ladder::Ladder;
use super::measuring::{self, Judging, What};
use super::output::Output;
use super::running::Running;
use super::session::Session;
use super::{bisect_list, culprits};

#[derive(clap::Args)]
pub struct Args {
    /// A revision from before the change, and one that has it. Or a list of revisions, images or
    /// packages, oldest first
    #[arg(value_name = "KERNEL", required = true)]
    kernels: Vec<String>,
    /// The change that was seen elsewhere, such as -5%; the search starts without comparing the ends
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true, value_parser = expecting(change))]
    expect: Option<f64>,
    /// Search on this counted machine first, and start from what it blames
    #[arg(long, value_name = "MACHINE", num_args = 0..=1, require_equals = true, default_missing_value = DEFAULT_MACHINE)]
    #[arg(conflicts_with = "measured")]
    scout: Option<String>,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    running: Running,
}

fn change(text: &str) -> Parsed<f64> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    let is_possible = |percent: &f64| (-99.99..=1e6).contains(percent) && percent.abs() >= 0.01;
    percent.filter(is_possible).ok_or("a change of the metric itself, such as -5% or +12%")
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let [good_name, .., bad_name] = &args.kernels[..] else {
        return Err(Error::input("a second kernel is required, which has the change"));
    };
    let app = session.app().await?;
    let draft = args.what.draft(app, &args.running, &args.judging).await?;
    draft.require_booting()?;
    let is_prebuilt = async |name: &str| {
        !draft.is_of_command()
            && args.what.is_path(name).await
            && args.what.resolve(name, "").await.is_err()
    };
    if args.kernels.len() > 2 || is_prebuilt(good_name).await || is_prebuilt(bad_name).await {
        if args.expect.is_some() || args.scout.is_some() {
            return Err(Error::input("--expect and --scout take two revisions, and no list"));
        }
        let ladder =
            Ladder::of(&args.kernels, args.what.kernels(app, &draft, &args.kernels).await?);
        return bisect_list::run(session, &ladder, &draft, &args.judging).await;
    }
    let good = args.what.resolve(good_name, "not a revision").await?;
    let bad = args.what.resolve(bad_name, "not a revision").await?;
    args.what.copy(app, &draft, &[&good, &bad]).await?;
    let graph = app.mirror.graph(&good, &bad).await?;
    if graph.candidates().is_empty() {
        let error = Error::input(format!("{bad_name} has no commit that {good_name} lacks"));
        return Err(error.hint("give the older revision first, for an improvement too"));
    }
    if let Some(cut) = app.mirror.cut_in(&graph) {
        let cut = text::short_hash(&cut);
        let problem = format!("the history between {good_name} and {bad_name} is cut off at {cut}");
        return Err(Error::input(problem).hint(git::CUT_HISTORY));
    }
    let ends = Ends { base: Kernel::Commit(good), head: Kernel::Commit(bad) };
    let heading =
        format!("good     {good_name} ({})\nbad      {bad_name} ({})\n", ends.base, ends.head);
    let alert = args.expect.map(|change_pct| Alert { change_pct, earlier: Vec::new() });
    let question = Question::Bisect { ends, graph, scope: Scope::Worst, alert };
    let mut request = app.drafter().complete(&draft, question, None).await?;
    if let Some(scout) = &args.scout {
        let scouted = scouted(session, app, &args, &request, scout).await?;
        (request.leads, request.hints) =
            (scouted.leads().collect(), scouted.attribution.hints.clone());
    }
    let title = format!("bisect {good_name} {bad_name}");
    let (id, answer) = measuring::answer(session, app, &request, &title).await?;
    let (text, json) = culprits::bisection(app, id, &answer).await?;
    Ok(Output { text: heading + &text, json, status: args.judging.status(&answer) })
}

async fn scouted(
    session: &Session,
    app: &App,
    args: &Args,
    own: &Request,
    scout: &str,
) -> Result<Answer> {
    if own.machine.counted || !app.lab.machine(scout)?.is_counted() {
        return Err(Error::input(format!("{scout} cannot scout for {}", own.machine.name))
            .hint("--scout names a counted machine, and --machine one with a real clock"));
    }
    let (machines, overrides) = ([scout.to_owned()], args.what.overrides()?);
    let options = DraftOptions {
        machines: &machines,
        ..args.what.options(app, &args.judging, &overrides).await?
    };
    let scouting = match app.drafter().scouting(own, options).await {
        Ok(scouting) => scouting,
        Err(error) => {
            warn!("{} searches by itself: {}", own.machine.name, error.message);
            return Ok(Answer::default());
        }
    };
    let title = format!("scout {} for {}", args.kernels.join(" "), own.machine.name);
    Ok(measuring::answer(session, app, &scouting, &title).await?.1)
}
