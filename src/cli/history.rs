//! `slowhound history`

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::refs::Version;
use slowhound_model::results::{Series, System, series_in};
use slowhound_model::suite;
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format, short_hash, units};
use slowhound_report::letter::what_to_run;
use slowhound_runner::git::UserRepository;
use slowhound_service::app::App;
use slowhound_service::view::{History, SeriesView, Window};
use slowhound_stats::{Better, ChangePoint, CommitId, Floor, MIN_POINTS, Shape, change_points};
use slowhound_store::Timeline;

use super::arguments::{self, expecting};
use super::output::Output;
use super::remote::{self, RemoteLab};
use super::session::Session;

const HEADINGS: [&str; 5] = ["machine", "case", "metric", ">commits", "changes"];

#[derive(clap::Args)]
pub struct Args {
    /// A revision, or TREE:BRANCH of a watched tree; its first parents are the history
    revision: String,
    /// The git repository in which a revision is looked up; it is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Only this machine's samples
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// This metric, instead of each suite's headline ones
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// The smallest change worth reporting [default: the lab's, 1%]
    #[arg(long, value_name = "PERCENT", value_parser = expecting(units::percent))]
    min_effect: Option<f64>,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    if let Some(lab) = &session.remote {
        return run_remotely(lab, args).await;
    }
    let app = session.app().await?;
    let (repo, tip) = locate(app, &args).await?;
    let commits = UserRepository::open(&repo).await?.first_parents(&tip).await?;
    let min_effect = args.min_effect.unwrap_or(app.lab.settings.min_effect_pct);
    let mut timelines = app.store.timelines(&commits, args.metric.as_deref(), min_effect).await?;
    let mut imported = imported_along(app, &repo, &commits).await?;
    imported.retain(|it| args.metric.as_ref().is_none_or(|name| it.benchmark.ends_with(name)));
    if let Some(name) = &args.machine {
        timelines.retain(|timeline| timeline.request.machine.name == *name);
        imported.retain(|series| series.machine == *name);
        if timelines.is_empty() && imported.is_empty() {
            app.lab.machine(name)?;
        }
    }

    let mut table = Table::new(&HEADINGS);
    let (mut details, mut series) = (String::new(), Vec::new());
    for timeline in &timelines {
        let Timeline { request, case, metric, points, changes, .. } = timeline;
        let found = count_of(changes, points.len());
        let command = request.command.as_ref().map(|command| &command.run);
        let what = command.map_or(case.clone(), |run| text::short_line(run, 50));
        table.row(&[&request.machine.name, &what, metric, &points.len().to_string(), &found]);
        let described = changes.iter().map(|change| describe(timeline, change, &repo));
        let (texts, changes): (String, Vec<Value>) = described.unzip();
        details += &texts;
        let points =
            points.iter().map(|(commit, value)| json!({ "commit": commit, "value": value }));
        series.push(json!({
            "machine": request.machine.name,
            "case": case,
            "metric": metric,
            "run": command,
            "points": points.collect::<Vec<Value>>(),
            "change_points": changes,
        }));
    }
    let mut imports = Vec::new();
    for own in &imported {
        let values: Vec<f64> = own.points.iter().map(|point| point.1).collect();
        let is_positive = values.iter().all(|&it| it > 0.0);
        let changes =
            if is_positive { change_points(&values, min_effect, Floor::NONE) } else { Vec::new() };
        let machine = format!("{} (imported)", own.machine);
        let (count, found) = (values.len().to_string(), count_of(&changes, values.len()));
        table.row(&[machine.trim_start(), &own.benchmark, &own.unit, &count, &found]);
        let ends = |change: &ChangePoint| {
            [change.before, change.after].map(|it| &*commits[own.points[it].0])
        };
        let described = changes
            .iter()
            .map(|it| told(&own.benchmark, it.shape, it.change_pct, own.better, ends(it)));
        let (texts, changes): (String, Vec<Value>) = described.unzip();
        details += &texts;
        let point = |&(at, value): &(usize, f64)| json!({ "commit": commits[at], "value": value });
        imports.push(json!({
            "machine": own.machine,
            "benchmark": own.benchmark,
            "unit": own.unit,
            "points": Value::from_iter(own.points.iter().map(point)),
            "change_points": changes,
        }));
    }
    let text = text_of(&table, details);
    Ok(Output::new(text, json!({ "paired": false, "series": series, "imported": imports })))
}

/// Of each series, the latest stretch that its page shows.
async fn run_remotely(lab: &RemoteLab, args: Args) -> Result<Output> {
    let Some((tree, _)) = args.revision.split_once(':').filter(|_| args.min_effect.is_none())
    else {
        return Err(Error::input("a remote lab takes only TREE:BRANCH, and no --min-effect"));
    };
    let mut all: Vec<SeriesView> = lab.list("series", "series").await?;
    all.retain(|it| {
        it.trees.iter().any(|own| own == tree)
            && args.machine.as_ref().is_none_or(|name| *name == it.machine)
    });
    let (mut table, mut details, mut entries) = (Table::new(&HEADINGS), String::new(), Vec::new());
    for SeriesView { key, machine, case, headlines, .. } in &all {
        let ask = async |metric: &str| {
            let (metric, branch) = (metric.to_owned(), args.revision.clone());
            let query = remote::query(&Window { metric, branch, ..Window::default() })?;
            lab.get::<History>(&format!("series/{}?{query}", remote::segment(key))).await
        };
        let is_wanted = |name: &&String| match &args.metric {
            Some(wanted) => {
                *name == wanted || name.split_once('.').is_some_and(|it| it.1 == wanted)
            }
            None => suite::is_headline(headlines, name),
        };
        for metric in ask("").await?.metrics.iter().filter(is_wanted) {
            let History { points, change_points, better, .. } = ask(metric).await?;
            if points.is_empty() {
                continue;
            }
            let (what, found) =
                (format!("{metric} in {case}"), count_of(&change_points, points.len()));
            table.row(&[machine, case, metric, &points.len().to_string(), &found]);
            for it in &change_points {
                details +=
                    &told(&what, it.shape, it.change_pct, Some(better), [&it.good, &it.bad]).0;
            }
            entries.push(json!({ "machine": machine, "case": case, "metric": metric, "points": points, "change_points": change_points }));
        }
    }
    Ok(Output::new(text_of(&table, details), json!({ "paired": false, "series": entries })))
}

fn text_of(table: &Table, mut details: String) -> String {
    if !details.is_empty() {
        details +=
            "\nHistory is not paired, so these blame nobody until a bisection confirms them.\n";
    }
    table.or("The lab has no such samples of this history.") + &details
}

fn count_of<T>(changes: &[T], points: usize) -> String {
    match changes.len() {
        _ if points < MIN_POINTS => format!("needs {MIN_POINTS} commits"),
        0 => "none".to_owned(),
        number => number.to_string(),
    }
}

/// Of the systems whose kernel is one of `commits`, by its hash or its tag.
async fn imported_along(app: &App, repo: &Path, commits: &[CommitId]) -> Result<Vec<Series>> {
    let mut imports = Vec::new();
    for import in app.store.imports().await? {
        imports.push(app.store.imported(import.id).await?);
    }
    let names: HashSet<&str> =
        imports.iter().flat_map(|it| &it.systems).map(System::revision).collect();
    let (tags, mut places) = (app.queries().tags_of_all_trees().await?, HashMap::new());
    for name in names.into_iter().filter(|name| text::is_hash(name) || Version::of(name).is_some())
    {
        let commit = match tags.iter().find(|tag| tag.name == name) {
            Some(tag) => Some(tag.commit.clone()),
            None => arguments::resolve(repo, name, "").await.ok(),
        };
        places.insert(name, commit.and_then(|commit| commits.iter().rposition(|it| *it == commit)));
    }
    Ok(series_in(&imports, |name| *places.get(name)?))
}

/// The repository that has the revision, and its commit.
async fn locate(app: &App, args: &Args) -> Result<(PathBuf, CommitId)> {
    let watched = args.revision.split_once(':').filter(|(tree, _)| app.lab.tree(tree).is_ok());
    let Some((tree, branch)) = watched else {
        let tip = arguments::resolve(&args.repo, &args.revision, "not a revision").await?;
        return Ok((args.repo.clone(), tip));
    };
    let branches = app.mirror.branches_of(tree).await?;
    let head = branches.iter().find(|head| head.name == branch).ok_or_else(|| {
        let advice = text::suggest(branch, branches.iter().map(|head| &head.name));
        let branch = text::one_line(branch);
        Error::input(format!("no branch `{branch}` of {tree} was fetched; {advice}"))
    })?;
    Ok((app.mirror.path().to_owned(), head.commit.clone()))
}

fn describe(timeline: &Timeline, change: &ChangePoint, repo: &Path) -> (String, Value) {
    let Timeline { request, case, metric, better, points, .. } = timeline;
    let (good, bad) = (&points[change.before].0, &points[change.after].0);
    let repo = repo.to_string_lossy();
    let start = ["slowhound", "bisect", short_hash(good), short_hash(bad), "--repo", &repo];
    let mut words = start.map(str::to_owned).to_vec();
    let facts = request.case_facts.get(case).cloned().unwrap_or_default();
    words.extend(what_to_run(request.command.as_ref(), &request.machine.name, &facts, case));
    words.extend(["--metric".to_owned(), metric.clone()]);
    // A creep is many small steps, so its size says nothing of any one of them.
    words.push(match change.shape {
        Shape::Step => format!("--expect={:.2}%", change.change_pct),
        Shape::Creep => "--min-effect=0.1%".to_owned(),
    });
    let command = text::shell_line(words);
    let what = format!("{metric} in {case}");
    let (text, mut json) = told(&what, change.shape, change.change_pct, Some(*better), [good, bad]);
    json["command"] = json!(command);
    (format!("{text}  {command}\n"), json)
}

fn told(
    what: &str,
    shape: Shape,
    change_pct: f64,
    better: Option<Better>,
    [good, bad]: [&str; 2],
) -> (String, Value) {
    let is_worse = better.map(|better| change_pct * better.sign() < 0.0);
    let text = format!(
        "\n{}: a {} of {}{} from {} to {}\n",
        text::one_line(what),
        if shape == Shape::Step { "step" } else { "creep" },
        format::change(change_pct),
        is_worse.map_or("", |it| if it { " (worse)" } else { " (better)" }),
        short_hash(good),
        short_hash(bad)
    );
    let json = json!({
        "shape": shape,
        "good": good,
        "bad": bad,
        "change_pct": change_pct,
        "worse": is_worse,
    });
    (text, json)
}
