//! `slowhound jobs cover`

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::json;
use slowhound_model::costs::{CoveredFunction, LineCost, Location};
use slowhound_model::error::{Error, Result};
use slowhound_model::request::{Answer, Ends, Gap, Limits, Profiling, Question};
use slowhound_model::text::format::count;
use slowhound_model::text::prose::some_of;
use slowhound_model::text::table::Table;
use slowhound_runner::git;
use slowhound_service::app::App;
use slowhound_service::scheduling::{Draft, DraftOptions};

use super::measuring::{self, Judging, What};
use super::output::Output;
use super::session::Session;

const DEFAULT_JOBS: [&str; 2] = ["smoke", "paths"];

/// `--json` has them all.
const MAX_ROWS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories of the kernel's tree, or one range BASE..HEAD
    #[arg(required = true, value_name = "PATH|BASE..HEAD")]
    code: Vec<String>,
    /// The revision whose files the paths name
    #[arg(long, value_name = "REVISION", default_value = "HEAD")]
    kernel: String,
    #[command(flatten)]
    what: What,
}

pub async fn run(session: &Session, mut args: Args) -> Result<Output> {
    let app = session.app().await?;
    if args.what.jobs.is_empty() {
        args.what.jobs = DEFAULT_JOBS.map(str::to_owned).into();
    }
    let (judging, overrides) = (Judging::default(), args.what.overrides()?);
    let options = args.what.options(app, &judging, &overrides).await?;
    let options = DraftOptions {
        profiling: Some(Profiling::Exact),
        limits: Limits { max_boots: 2, ..options.limits },
        max_runtime: Some(app.lab.settings.screening.runtime),
        ..options
    };
    let draft = app.drafter().draft(options).await?;
    draft.require_plugin().await?;
    let range =
        args.code[0].split_once("..").filter(|it| !it.0.is_empty() && !it.1.starts_with('/'));
    let (functions, answer) = match (range, args.code.len()) {
        (Some((base, head)), 1) => {
            of_range(
                session,
                app,
                &args,
                &draft,
                [base, if head.is_empty() { "HEAD" } else { head }],
            )
            .await?
        }
        (Some(_), _) => return Err(Error::input("give either one range or some paths")),
        (None, _) => of_paths(session, app, &args, &draft).await?,
    };
    let lost = |case: String| Gap { case, reason: "its counts were lost".to_owned() };
    let mut gaps = answer.comparison.gaps;
    gaps.extend(answer.attribution.uncounted.into_iter().map(lost));
    let mut text = match (range, functions.is_empty()) {
        (Some(_), true) => "It changes no function that the config compiles.\n".to_owned(),
        (None, true) => "The config compiles no function there.\n".to_owned(),
        (Some(_), false) => by_function(&functions) + &share(&functions),
        (None, false) => by_case(&functions) + &left_alone(&functions) + &share(&functions),
    };
    text.extend(gaps.iter().map(|gap| format!("Not counted: {}: {}\n", gap.case, gap.reason)));
    Ok(Output::new(text, json!({ "coverage": functions, "not_covered": gaps })))
}

fn nothing_counted(answer: &Answer) -> Error {
    match answer.comparison.failures.first() {
        Some(it) => Error::input(format!("{} {}; its log is {}", it.kernel, it.told(), it.log)),
        None => Error::input("nothing was counted on a kernel with source lines")
            .hint("coverage needs a revision, which slowhound builds with kbuild"),
    }
}

async fn of_range(
    session: &Session,
    app: &App,
    args: &Args,
    draft: &Draft,
    names: [&str; 2],
) -> Result<(Vec<CoveredFunction>, Answer)> {
    let kernels = args.what.kernels(app, draft, &names.map(str::to_owned)).await?;
    let [base, head] = [0, 1].map(|place| kernels[place].clone());
    let question = Question::Compare { ends: Ends { base, head } };
    let request = app.drafter().complete(draft, question, None).await?;
    let title = format!("cover {}", names.join(".."));
    let (_, mut answer) = measuring::answer(session, app, &request, &title).await?;
    let functions = answer.attribution.coverage.take().ok_or_else(|| nothing_counted(&answer))?;
    Ok((functions, answer))
}

async fn of_paths(
    session: &Session,
    app: &App,
    args: &Args,
    draft: &Draft,
) -> Result<(Vec<CoveredFunction>, Answer)> {
    let mut files = BTreeSet::new();
    for path in &args.code {
        files.extend(git::files_at(&args.what.repo, Some(&args.kernel), path).await?);
    }
    let kernel = args.what.kernels(app, draft, std::slice::from_ref(&args.kernel)).await?.remove(0);
    let question = Question::Measure { kernel: kernel.clone(), boots: 1 };
    let request = app.drafter().complete(draft, question, None).await?;
    let title = format!("cover {}", args.code.join(" "));
    let (id, mut answer) = measuring::answer(session, app, &request, &title).await?;
    let mut lines = app.artifacts().lines_of(&request, &kernel).await?;
    let boots = app.artifacts().costs_of(id, [&kernel]).await?;
    let Some([boot]) = boots.first().filter(|_| !lines.is_empty()) else {
        return Err(nothing_counted(&answer));
    };

    let measured = BTreeSet::from_iter(answer.levels.iter().map(|it| &it.case));
    answer.attribution.uncounted =
        measured.into_iter().filter(|it| !boot.contains_key(*it)).cloned().collect();

    let mut functions = BTreeMap::<(String, String), BTreeSet<String>>::new();
    for (symbol, file) in lines.symbols().filter(|it| files.contains(it.1)) {
        functions.entry((file.to_owned(), symbol.function().to_owned())).or_default();
    }
    let is_header =
        |file: &String| files.contains(file) && Path::new(file).extension() == Some("h".as_ref());
    let has_headers = args.code.iter().any(|it| it.ends_with(".h") || it.contains("include"));
    // A header has no functions of its own, but for those that were inlined somewhere.
    for symbol in Vec::from_iter(lines.symbols().map(|it| it.0).filter(|_| has_headers)) {
        let inlined = lines.rows_of(&symbol).into_iter().flat_map(|it| it.1);
        for Location { file, function, .. } in inlined.filter(|it| is_header(&it.file)) {
            functions.entry((file, function)).or_default();
        }
    }
    for (case, costs) in boot {
        let mut add = |file: &str, function: &str| {
            functions.entry((file.into(), function.into())).or_default().insert(case.clone());
        };
        for symbol in costs.symbols_that_ran() {
            lines
                .file_of(symbol)
                .filter(|it| files.contains(*it))
                .inspect(|it| add(it, symbol.function()));
        }

        if has_headers {
            let ran = LineCost::all_in([costs].into_iter(), |it| lines.rows_of(it));
            let inlined = ran.values().flatten().flat_map(|it| &it.locations);
            inlined.filter(|it| is_header(&it.file)).for_each(|it| add(&it.file, &it.function));
        }
    }
    let entry = |((file, function), cases): (_, BTreeSet<String>)| CoveredFunction {
        function,
        file,
        cases: cases.into_iter().collect(),
    };
    Ok((functions.into_iter().map(entry).collect(), answer))
}

fn shortened(table: &Table, rows: usize) -> String {
    let more = rows.checked_sub(MAX_ROWS).filter(|&it| it > 0);
    format!("{table}{}\n", more.map(|it| format!("and {it} more\n")).unwrap_or_default())
}

fn by_function(functions: &[CoveredFunction]) -> String {
    let mut table = Table::new(&["changed function", "file", "run by"]);
    for CoveredFunction { function, file, cases } in functions.iter().take(MAX_ROWS) {
        let cases = if cases.is_empty() { "nothing".into() } else { some_of(cases, 3, "case") };
        table.row(&[function, file, &cases]);
    }
    shortened(&table, functions.len())
}

fn by_case(functions: &[CoveredFunction]) -> String {
    let mut cases = BTreeMap::<&String, usize>::new();
    functions.iter().flat_map(|it| &it.cases).for_each(|it| *cases.entry(it).or_default() += 1);
    let (mut cases, mut table) = (Vec::from_iter(cases), Table::new(&["case", ">functions run"]));
    cases.sort_by_key(|it| std::cmp::Reverse(it.1));
    for (case, functions) in cases.iter().take(MAX_ROWS) {
        table.row(&[case, &functions.to_string()]);
    }
    if cases.is_empty() { String::new() } else { shortened(&table, cases.len()) }
}

fn left_alone(functions: &[CoveredFunction]) -> String {
    let mut files = BTreeMap::<&String, Vec<&String>>::new();
    for it in functions.iter().filter(|it| it.cases.is_empty()) {
        files.entry(&it.file).or_default().push(&it.function);
    }
    let mut table = Table::new(&["file", "run by nothing"]);
    for (file, names) in files.iter().take(MAX_ROWS) {
        table
            .row(&[file, &some_of(names, if files.len() == 1 { MAX_ROWS } else { 3 }, "function")]);
    }
    if files.is_empty() { String::new() } else { shortened(&table, files.len()) }
}

fn share(functions: &[CoveredFunction]) -> String {
    let (ran, all) = (functions.iter().filter(|it| !it.cases.is_empty()).count(), functions.len());
    format!("{ran} of {} ran ({:.0}%).\n", count(all, "function"), 100.0 * ran as f64 / all as f64)
}
