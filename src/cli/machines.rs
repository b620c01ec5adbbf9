//! `slowhound machines`

use serde_json::json;

use super::{Output, Session, answer, enrol};
use crate::clock;
use crate::error::Result;
use crate::lab::MACHINES;
use crate::screen::{Health, Quarantine};
use crate::text::table::Table;
use crate::text::{self, format};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the machines (the default)
    List,
    /// Probe a machine through SSH, and write its file
    Add(enrol::AddArgs),
    /// Boot an `ssh` machine once, cycle its power, and say what stands in the way
    Check(enrol::CheckArgs),
    /// Keep a machine from `serve` and from bisections until it is released
    Quarantine {
        name: String,
        /// Shown wherever its state is
        #[arg(long, default_value = "the owner said so")]
        reason: String,
    },
    /// End a quarantine, and take the machine's present level and noise for the usual ones
    Release { name: String },
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (lab, store) = session.store().await?;
    let names = match args.command.unwrap_or(Command::List) {
        Command::Add(args) => return enrol::add(session, args).await,
        Command::Check(args) => return enrol::check(session, args).await,
        Command::List => MACHINES.names(&lab.root).into_iter().collect(),
        Command::Quarantine { name, reason } => {
            lab.machine(&name)?;
            let quarantine =
                Quarantine { since: clock::now(), reason: text::one_line(&reason), by_owner: true };
            store
                .change_mark(&name, |health: &mut Health| health.quarantine = Some(quarantine))
                .await?;
            vec![name]
        }
        Command::Release { name } => {
            lab.machine(&name)?;
            let first_boot = store.next_boot().await?;
            let release = |it: &mut Health| {
                *it = Health { reference: it.reference.take(), first_boot, ..Health::default() }
            };
            store.change_mark(&name, release).await?;
            vec![name]
        }
    };
    let mut table = Table::new(&["machine", "kind", "state", ">noise", "what it is"]);
    let (mut entries, mut reasons) = (Vec::new(), String::new());
    for name in names {
        let (machine, health) = (lab.machine(&name)?, store.mark::<Health>(&name).await?);
        let (about, mut entry) = match machine.facts().await {
            Ok(facts) => (facts.description.clone(), answer::machine_json(&facts)),
            Err(error) => {
                (format!("not usable: {error}"), json!({ "name": name, "problem": error.message }))
            }
        };
        let noise = health.usual_noise_pct();
        let state = match &health.quarantine {
            Some(Quarantine { since, reason, .. }) => {
                reasons += &format!(
                    "\n{name} is quarantined since {} UTC: {reason}\n",
                    format::time(*since)
                );
                "quarantined"
            }
            None if noise.is_some() => "healthy",
            None => "unchecked",
        };
        let shown = noise.map_or("-".to_owned(), |noise| format!("{noise:.2}%"));
        table.row(&[&name, machine.kind_name(), state, &shown, &about]);
        (entry["kind"], entry["nr_cpu"]) =
            (json!(machine.kind_name()), json!(machine.hardware.nr_cpu));
        (entry["state"], entry["noise_pct"]) = (json!(state), json!(noise));
        entry["reason"] = json!(health.quarantine.map(|quarantine| quarantine.reason));
        entry["reference"] = json!(health.reference.map(|reference| reference.release));
        entry["checked_at"] = json!(health.checked_at);
        entries.push(entry);
    }
    Ok(Output::new(table.to_string() + &reasons, json!({ "machines": entries })))
}
