//! `slowhound jobs`

use serde_json::{Map, Value, json};

use super::{Output, Session};
use crate::error::{Error, Result};
use crate::job::Case;
use crate::lab::{DEFAULT_MACHINE, JOBS, Lab};
use crate::suite::Invocation;
use crate::text::format::count;
use crate::text::table::Table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the shipped jobs and the lab's own
    List,
    /// Show the cases of a job, and the commands that they run
    Expand {
        /// A job's name or file
        job: String,
        /// The machine whose CPUs a percentage refers to
        #[arg(long, value_name = "NAME", default_value = DEFAULT_MACHINE)]
        machine: String,
    },
    /// Check jobs for mistakes
    Check {
        /// Names or files [default: every job]
        jobs: Vec<String>,
    },
}

pub fn run(session: &Session, command: Command) -> Result<Output> {
    let lab = session.lab()?;
    match command {
        Command::Expand { job, machine } => expand(&lab, &job, &machine),
        Command::Check { jobs } if !jobs.is_empty() => Ok(check(&lab, jobs)),
        Command::Check { .. } | Command::List => Ok(check(&lab, JOBS.names(&lab.root))),
    }
}

fn expand(lab: &Lab, job: &str, machine: &str) -> Result<Output> {
    let nr_cpu = lab.machine(machine)?.nr_cpu;
    let cases = lab.job(job)?;
    let (mut table, mut entries) = (Table::new(&["case", "command"]), Vec::new());
    for case in &cases {
        let commands: Vec<String> =
            case.invocations(nr_cpu)?.iter().map(Invocation::command_line).collect();
        for (index, command) in commands.iter().enumerate() {
            table.row(&[if index == 0 { &case.name } else { "" }, command]);
        }
        let mut entry = json_of(case);
        entry["commands"] = json!(commands);
        entries.push(entry);
    }
    let text = format!("{table}\n{} on {machine}\n", count(cases.len(), "case"));
    Ok(Output::new(text, json!({ "cases": entries })))
}

fn check(lab: &Lab, jobs: impl IntoIterator<Item = String>) -> Output {
    let mut table = Table::new(&["job", ">cases", "from"]);
    let (mut entries, mut cases, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
    for name in jobs {
        match lab.job(&name) {
            Ok(expanded) => {
                let is_shipped = JOBS.is_shipped(&lab.root, &name);
                table.row(&[
                    &name,
                    &expanded.len().to_string(),
                    if is_shipped { "shipped" } else { "file" },
                ]);
                entries
                    .push(json!({ "name": name, "cases": expanded.len(), "shipped": is_shipped }));
                cases.extend(expanded.iter().map(json_of));
            }
            Err(error) => mistakes.push(error.message),
        }
    }
    let output =
        Output::new(table.or("No job is valid."), json!({ "jobs": entries, "cases": cases }));
    if mistakes.is_empty() {
        output
    } else {
        output.failing_with(&Error::input(mistakes.join("\n")))
    }
}

fn json_of(case: &Case) -> Value {
    let typed = |text: &String| text.parse::<u64>().map_or_else(|_| json!(text), Value::from);
    let params: Map<String, Value> =
        case.params.0.iter().map(|(name, text)| (name.clone(), typed(text))).collect();
    json!({ "name": case.name, "suite": case.suite, "params": params })
}
