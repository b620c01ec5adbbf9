//! `slowhound reproduce`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::{Value, json};
use slowhound_model::bundle::{Bundle, MAX_BUNDLE_BYTES};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::{Answer, Ends, Kernel, Question, Request};
use slowhound_model::text::{self, format, short_hash};
use slowhound_os::file;
use slowhound_os::process::Lock;
use slowhound_runner::git::UserRepository;
use slowhound_service::lab::{self, replica};
use slowhound_service::scheduling::DraftOptions;
use slowhound_stats::CommitId;
use tracing::{info, warn};

use super::answer;
use super::arguments::resolve;
use super::measuring::{self, Judging};
use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// A report that was saved with its headers, or a bundle
    bundle: PathBuf,
    /// Your checkout of Linux; it is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Your copy of the culprit, if it has another hash
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// A machine of your own lab, with that lab's build settings [default: a guest like the lab's machine]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Show what would run, and stop
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before it runs
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    judging: Judging,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let path = &args.bundle;
    let bytes = file::read(path, MAX_BUNDLE_BYTES)?;
    let bundle = Bundle::read(&bytes)
        .map_err(|error| Error::input(format!("{}: {error}", path.display())))?;
    let [parent, culprit] = commits_in(&bundle, &args).await?;

    // Even to plan with a suite, the lab copies the files that it names.
    let risks = if args.machine.is_some() { Vec::new() } else { bundle.risks() };
    let line = |risk: &String| format!("on host  {}\n", text::printable(risk).trim_end());
    let on_host: String = risks.iter().map(line).collect();
    if !on_host.is_empty() && !args.yes {
        if args.dry_run {
            let text = format!("{on_host}With --yes, --dry-run shows the rest.\n");
            let json = json!({ "title": bundle.title, "plan": on_host, "warnings": [] });
            return Ok(Output::new(text, json));
        }
        on_host.lines().for_each(|line| info!("{line}"));
        confirm("the bundle has settings that act on this host")?;
    }

    let (app, machine, _only_one_here) = match &args.machine {
        Some(name) => (session.app().await?, name.clone(), None),
        None => {
            let cache = || lab::user_directory("XDG_CACHE_HOME", ".cache");
            let root = session.lab_option.clone().map_or_else(cache, Ok)?.join("reproduce");
            let lock = Lock::try_exclusive(&root.join("lock"))?;
            let lock = lock.ok_or_else(|| {
                Error::input(format!("another `reproduce` is running in {}", root.display()))
            })?;
            replica::set_up(&root, &bundle)?;
            (session.app_at(&root).await?, replica::GUEST.to_owned(), Some(lock))
        }
    };
    let machines = [machine];
    let options = DraftOptions {
        metric: args.judging.metric.as_deref().or(bundle.metric.as_deref()),
        limits: args.judging.limits(app),
        follows_smp: true,
        ..DraftOptions::plainly(&app.lab, &[], &machines)
    };
    let draft = app.drafter().draft_case(bundle.case.clone(), options).await?;
    let mut bases = vec![parent];
    for base in bundle.merged_with_parent.iter().filter(|_| args.commit.is_none()) {
        bases.push(resolve(&args.repo, base, "not a commit of the checkout").await?);
    }
    let repository = UserRepository::open(&args.repo).await?;
    let parent = match &bases[..] {
        [parent] => parent.clone(),
        [first, ..] if args.dry_run => first.clone(),
        _ => {
            app.mirror.copy_from(&repository, &[&culprit]).await?;
            let conflict = "the commits that the bundle's range starts from conflict";
            app.mirror.merge(&bases).await?.ok_or_else(|| Error::input(conflict))?
        }
    };
    let mut ends = [parent.clone(), culprit.clone()];
    let mut how = String::new();
    if let Some(onto) = bundle.picked_onto.as_ref().filter(|_| args.commit.is_none()) {
        let onto = resolve(&args.repo, onto, "not a commit of the checkout").await?;
        how = format!("pick     its patch onto {}, as the lab did\n", short_hash(&onto));
        if !args.dry_run {
            app.mirror.copy_from(&repository, &[&onto, &parent, &culprit]).await?;
            let pick = app.mirror.pick_onto(&onto, &parent, &culprit).await?;
            let hint = "--commit REV compares a commit with its parent instead";
            ends = [onto.clone(), pick.map_err(|why| Error::input(why).hint(hint))?];
            bases = vec![onto];
        }
    }
    let [base, head] = ends.map(|it| Kernel::of(&it, 0));
    let ends = Ends { base, head };
    let request = app.drafter().complete(&draft, Question::Compare { ends }, None).await?;

    let (plan, warnings) = (
        plan_of(&bundle, &request, &bases) + &how + &on_host,
        differences(&bundle, &request, &args),
    );
    let mut json = json!({ "title": bundle.title, "parent": parent, "commit": culprit, "plan": plan, "warnings": warnings, "reported_change_pct": bundle.change_pct });
    if args.dry_run {
        let warnings: String = warnings.iter().map(|it| format!("warning: {it}\n")).collect();
        return Ok(Output::new(plan + &warnings, json));
    }
    plan.lines().for_each(|line| info!("{line}"));
    warnings.iter().for_each(|warning| warn!("warning: {warning}"));
    if !args.yes && (io::stdin().is_terminal() || !app.lab.machine(&machines[0])?.is_guest()) {
        confirm("the bundle's commands would run outside a guest")?;
    }
    app.mirror.copy_from(&repository, &[&bases[0], &culprit]).await?;
    let title = format!("reproduce {}", short_hash(&culprit));
    let (id, answer) = measuring::answer(session, app, &request, &title).await?;
    let (is_reproduced, verdict) = judged(&bundle, &culprit, &answer);
    json["reproduced"] = json!(is_reproduced);
    if let Value::Object(common) = answer::common_json(id, &request, &answer) {
        common.into_iter().for_each(|(key, value)| json[key] = value);
    }
    let text = format!("{}\n{verdict}\n", answer::whole_text(&request, &answer));
    Ok(Output { text, json, status: args.judging.status(&answer) })
}

/// The parent and the culprit, under whichever hashes the checkout has.
async fn commits_in(bundle: &Bundle, args: &Args) -> Result<[CommitId; 2]> {
    if let Some(name) = &args.commit {
        let culprit = resolve(&args.repo, name, "not a revision").await?;
        let parent = resolve(&args.repo, &format!("{culprit}^"), "").await;
        return Ok([parent.map_err(|_| Error::input(format!("{name} has no parent")))?, culprit]);
    }
    let repository = UserRepository::open(&args.repo)
        .await
        .map_err(|error| error.hint("name your checkout of Linux with --repo"))?;
    for (parent, culprit) in &bundle.commits {
        if let (Some(parent), Some(culprit)) =
            (repository.resolve(parent).await?, repository.resolve(culprit).await?)
        {
            return Ok([parent, culprit]);
        }
    }
    let (hash, subject) = (short_hash(&bundle.commits[0].1), text::one_line(&bundle.subject));
    let error = Error::input(format!("the checkout lacks {hash} (\"{subject}\")"));
    let fetch: String = (bundle.fetch.iter())
        .filter(|(url, branch)| url.starts_with(['h', 'g']) && !branch.starts_with('-'))
        .map(|(url, branch)| text::shell_line(["git", "fetch", url, branch]))
        .map(|line| format!("`{}` may bring it; ", text::one_line(&line)))
        .collect();
    Err(error.hint(format_args!("{fetch}--commit REV names your own copy of it")))
}

fn plan_of(bundle: &Bundle, request: &Request, bases: &[CommitId]) -> String {
    let mut lines = vec![format!("report   {}", bundle.title)];
    let base = match &Vec::from_iter(bases.iter().map(short_hash))[..] {
        [parent] => format!("its parent {parent}"),
        several => format!("a merge of {}", several.join(" and ")),
    };
    let head = request.ends().map(|ends| &ends.head);
    lines.extend(head.map(|head| format!("build    {head} and {base}, outside your checkout")));
    lines.extend(request.build.iter().map(|it| format!("config   {}", it.config)));
    let (machine, max) = (&request.machine.description, request.limits.max_boots);
    lines.push(format!("boot     {machine}, up to {max} times"));
    lines.extend(bundle.case.setup.0.iter().map(|(key, value)| format!("set up   {key} {value}")));
    let commands = request.case_facts.values().flat_map(|it| &it.commands);
    lines.extend(commands.map(|line| format!("run      {line}")));
    lines.iter().map(|line| text::one_line(line) + "\n").collect()
}

fn differences(bundle: &Bundle, request: &Request, args: &Args) -> Vec<String> {
    let (own, compiler) =
        (&request.machine, request.build.as_ref().and_then(|build| build.compiler.clone()));
    let clock = match (bundle.is_counted, own.counted) {
        (true, false) => "; a change in path length may be lost in a real clock's noise",
        (false, true) => "; a counted clock sees no caches, lock contention or I/O",
        (false, false) => "; contention and cache effects may not show",
        (true, true) => "",
    };
    let (theirs, ours) =
        (bundle.compiler.as_deref().unwrap_or_default(), compiler.as_deref().unwrap_or_default());
    let mut all = Vec::new();
    if own.description != bundle.machine {
        all.push(format!("this machine is unlike the lab's ({}){clock}", bundle.machine));
    }
    if ours != theirs && !theirs.is_empty() && !ours.is_empty() {
        all.push(format!("the lab built with {theirs}, and here it is {ours}"));
    }
    let config = match (&args.machine, &bundle.blueprint.build) {
        (None, None) => Some("the lab builds with a command of its own, so its config is unknown"),
        (Some(_), Some(_)) => {
            Some("the kernels are built as your lab builds them, and not with the bundle's config")
        }
        _ => None,
    };
    all.extend(config.map(str::to_owned));
    if request.case_facts.values().any(|it| it.digest != bundle.case_digest) {
        all.push("the benchmark's programs or its commands differ from the lab's".to_owned());
    }
    all.iter().map(|it| text::one_line(it)).collect()
}

/// A script cannot be asked, so it gets only what stays inside a guest.
fn confirm(risk: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::input(risk).hint("read what is shown above, then give --yes"));
    }
    eprint!("Go on? [y/N] ");
    let mut word = String::new();
    io::stdin().read_line(&mut word).or_lab("cannot read the answer")?;
    let agrees = word.trim().to_lowercase().starts_with('y');
    if agrees { Ok(()) } else { Err(Error::input("nothing was run")) }
}

fn judged(bundle: &Bundle, culprit: &CommitId, answer: &Answer) -> (bool, String) {
    let Some(reported) = bundle.change_pct else {
        let mut failures = answer.comparison.failures.iter();
        return match failures.any(|it| it.kernel.commit() == Some(culprit)) {
            true => (true, "Reproduced: it fails here too.".to_owned()),
            false => (false, "Not reproduced: it works here.".to_owned()),
        };
    };
    let Some(judgement) = answer.comparison.results.first().map(|result| &result.judgement) else {
        return (false, "Not reproduced: nothing could be measured.".to_owned());
    };
    let is_alike = judgement.verdict.is_change() && judgement.change_pct * reported > 0.0;
    let (here, there) = (format::change(judgement.change_pct), format::change(reported));
    let word = if is_alike { "Reproduced" } else { "Not reproduced" };
    let verdict = judgement.verdict.word();
    (is_alike, format!("{word}: {here} here ({verdict}), and {there} in the report."))
}
