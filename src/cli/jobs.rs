//! `slowhound jobs`

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::job::{Case, Job, Override};
use slowhound_model::suite::Catalog;
use slowhound_model::text::format::{count, duration, seconds};
use slowhound_model::text::table::Table;
use slowhound_runner::machine::Machine;
use slowhound_service::lab::{DEFAULT_MACHINE, JOBS, Lab};
use slowhound_service::queries::{Estimate, is_time_bound};
use slowhound_stats::MIN_BOOTS;

use super::cover;
use super::output::Output;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the shipped jobs and the lab's own
    List,
    /// Show a job's cases, their commands and times, and which ones a machine cannot run
    Expand {
        /// A job's name or file
        job: String,
        /// The machine to hold it against
        #[arg(long, value_name = "NAME", default_value = DEFAULT_MACHINE)]
        machine: String,
        /// Change a key of the job, wherever it stands; may be repeated
        #[arg(long = "set", value_name = "KEY=VALUE")]
        overrides: Vec<String>,
    },
    /// Show which cases run some files of the kernel, or what a range of commits changes
    Cover(Box<cover::Args>),
    /// Check jobs for mistakes
    Check {
        /// Names or files [default: every job]
        jobs: Vec<String>,
    },
}

pub async fn run(session: &Session, command: Command) -> Result<Output> {
    let lab = session.lab()?;
    let catalog = lab.catalog()?;
    match command {
        Command::Expand { job, machine, overrides } => {
            let overrides =
                overrides.iter().map(|text| Override::parse(text)).collect::<Result<Vec<_>>>()?;
            let job = lab.job(&job, &catalog, &overrides)?;
            let machine = lab.machine_for(&machine, &job.cases)?;
            let mut output = expand(session, &job, &catalog, &machine).await?;
            let has_set_up = job.cases.iter().any(|case| !case.setup.0.is_empty());
            if has_set_up && lab.build_settings(None, &machine)?.is_default_config() {
                output.text += "Note: the default config, `small`, lacks what most set-up keys need. \
                                The machine qemu-server builds one that has it.\n";
            }
            Ok(output)
        }
        Command::Cover(args) => cover::run(session, *args).await,
        Command::Check { jobs } if !jobs.is_empty() => Ok(check(
            &lab,
            jobs.into_iter().map(|name| (name.clone(), lab.job(&name, &catalog, &[]))),
        )),
        Command::Check { .. } | Command::List => Ok(check(&lab, lab.all_jobs(&catalog))),
    }
}

async fn expand(
    session: &Session,
    job: &Job,
    catalog: &Catalog,
    machine: &Machine,
) -> Result<Output> {
    let (mut table, mut entries) = (Table::new(&["case", ">runtime", "command"]), Vec::new());
    let (mut reasons, mut runnable) = (Vec::<(String, usize)>::new(), Vec::new());
    for case in &job.cases {
        let procedure = case.procedure(catalog.find(&case.suite)?, &machine.hardware);
        let (commands, estimate, obstacles) =
            (procedure.script.command_lines(), procedure.estimate(), &procedure.obstacles);
        if obstacles.is_empty() {
            let runtime = if is_time_bound(case) { about(estimate) } else { "-".to_owned() };
            for (index, command) in commands.iter().enumerate() {
                let (name, time) = if index == 0 { (&*case.name, &*runtime) } else { ("", "") };
                table.row(&[name, time, command]);
            }
        } else {
            table.row(&[&case.name, "-", &format!("cannot run: {}", obstacles.join("; "))]);
        }
        for obstacle in obstacles {
            match reasons.iter_mut().find(|known| known.0 == *obstacle) {
                Some(known) => known.1 += 1,
                None => reasons.push((obstacle.clone(), 1)),
            }
        }
        let mut entry = json_of(case);
        (entry["commands"], entry["seconds"]) = (json!(commands), json!(estimate.as_secs_f64()));
        (entry["runnable"], entry["reasons"]) = (json!(obstacles.is_empty()), json!(obstacles));
        entries.push(entry);
        runnable.extend(obstacles.is_empty().then(|| case.clone()).zip(Some(procedure)));
    }
    let mut text = format!("{table}\n{} on {}", count(job.cases.len(), "case"), machine.name);
    if runnable.len() < job.cases.len() {
        text += &format!(", of which {} can run", runnable.len());
    }
    text += ".\n";
    for (reason, cases) in reasons {
        text += &format!("  {}: {reason}\n", count(cases, "case"));
    }
    let time = session.app_without_trees().await?.queries().boot_time(machine, &runnable).await?;
    text += &match time {
        Some(Estimate { value, basis }) => format!(
            "One boot takes about {} ({}), and a comparison at least {}.\n",
            seconds(value.ceil()),
            basis.word(),
            seconds(value * f64::from(MIN_BOOTS))
        ),
        None if runnable.is_empty() => String::new(),
        None => "How long a boot takes there is not known, until `slowhound run` has made one.\n"
            .to_owned(),
    };
    text.extend(job.notes.iter().map(|note| format!("Note: {note}.\n")));
    let json = json!({ "cases": entries, "seconds": time.map(|it| it.value), "basis": time.map(|it| it.basis), "notes": job.notes });
    Ok(Output::new(text, json))
}

fn about(time: Duration) -> String {
    if time.as_secs() == 0 { format!("{} ms", time.as_millis()) } else { duration(time) }
}

fn check(lab: &Lab, jobs: impl IntoIterator<Item = (String, Result<Arc<Job>>)>) -> Output {
    let mut table = Table::new(&["job", ">cases", "from"]);
    let (mut entries, mut cases, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
    let mut warnings = String::new();
    for (name, job) in jobs {
        match job {
            Ok(job) => {
                let expanded = &job.cases;
                let obstacles: BTreeSet<&String> =
                    expanded.iter().flat_map(|case| &case.obstacles).collect();
                warnings
                    .extend(obstacles.iter().map(|it| format!("{it}, so its cases do not run\n")));
                let is_shipped = JOBS.is_shipped(&lab.root, &name);
                let from = if is_shipped { "shipped" } else { "file" };
                table.row(&[&name, &expanded.len().to_string(), from]);
                entries
                    .push(json!({ "name": name, "cases": expanded.len(), "shipped": is_shipped, "obstacles": obstacles }));
                cases.extend(expanded.iter().map(json_of));
            }
            Err(error) => mistakes.push(error.message),
        }
    }
    let text = table.or("No job is valid.") + &warnings;
    let output = Output::new(text, json!({ "jobs": entries, "cases": cases }));
    match mistakes.is_empty() {
        true => output,
        false => output.failing_with(&Error::input(mistakes.join("\n"))),
    }
}

fn json_of(case: &Case) -> Value {
    let typed = |text: &String| {
        text.parse::<u64>()
            .map_or_else(|_| if text.is_empty() { Value::Null } else { json!(text) }, Value::from)
    };
    let params = case.setup.0.iter().chain(&case.params.0);
    let params = Map::from_iter(params.map(|(name, text)| (name.clone(), typed(text))));
    json!({ "name": case.name, "suite": case.suite, "params": params })
}
