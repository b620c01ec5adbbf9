//! `slowhound machines`

use serde::Deserialize;
use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::text::format;
use slowhound_model::text::table::Table;
use slowhound_service::view::{MachineView, View};
use tracing::info;

use super::enrol::{self, AddArgs, CheckArgs};
use super::output::Output;
use super::remote::{RemoteLab, segment};
use super::session::{self, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the machines (the default)
    List,
    /// Probe a machine through SSH, and write its file
    Add(AddArgs),
    /// Boot an `ssh` machine once, cycle its power, and say what stands in the way
    Check(CheckArgs),
    /// Keep a machine from `serve` and from bisections until it is released
    Quarantine {
        name: String,
        /// Shown wherever its state is
        #[arg(long, default_value = "the owner said so")]
        reason: String,
    },
    /// Let a machine's running task end, and then keep all work off it until it is released
    Reserve {
        name: String,
        /// Who has it [default: $USER]
        #[arg(long = "for", value_name = "PERSON")]
        person: Option<String>,
        /// Shown wherever its state is
        #[arg(long)]
        reason: Option<String>,
    },
    /// End a reservation and a quarantine. After a quarantine, its present level and noise become the usual ones
    Release {
        name: String,
        /// End only the reservation
        #[arg(long, conflicts_with = "quarantine")]
        reservation: bool,
        /// End only the quarantine
        #[arg(long)]
        quarantine: bool,
    },
}

const DRAINING: &str = "gets no further task";

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let command = command.unwrap_or(Command::List);
    if let Some(lab) = &session.remote {
        return run_remotely(lab, command).await;
    }
    let app = session.app_without_trees().await?;
    let only = match command {
        Command::Add(args) => return enrol::add(session, args).await,
        Command::Check(args) => return enrol::check(session, args).await,
        Command::List => None,
        Command::Quarantine { name, reason } => {
            app.admin().quarantine_by_hand(&name, &reason).await.map(|()| Some(name))?
        }
        Command::Reserve { name, person, reason } => {
            app.admin()
                .reserve(
                    &name,
                    &person.or_else(user).unwrap_or_default(),
                    &reason.unwrap_or_default(),
                )
                .await?;
            info!("{name} {DRAINING}; waiting for the one that it is running, if any");
            app.inventory().occupy(&name).await.map(|_| Some(name))?
        }
        Command::Release { name, reservation: true, .. } => {
            app.admin().end_reservation(&name).await.map(|()| Some(name))?
        }
        Command::Release { name, quarantine: true, .. } => {
            app.admin().end_quarantine(&name).await.map(|()| Some(name))?
        }
        Command::Release { name, .. } => app.admin().release(&name).await.map(|()| Some(name))?,
    };
    Ok(list(&View::of(app).machines(only.as_deref()).await?))
}

fn user() -> Option<String> {
    std::env::var("USER").ok()
}

async fn run_remotely(lab: &RemoteLab, command: Command) -> Result<Output> {
    #[derive(Deserialize)]
    struct Changed {
        machines: Vec<MachineView>,
    }
    let (name, body) = match command {
        Command::Add(_) | Command::Check(_) => return Err(session::only_local()),
        Command::List => return Ok(list(&lab.list("machines", "machines").await?)),
        Command::Quarantine { name, reason } => {
            (name, json!({ "action": "quarantine", "reason": reason }))
        }
        Command::Reserve { name, person, reason } => {
            (name, json!({ "action": "reserve", "person": person.or_else(user), "reason": reason }))
        }
        Command::Release { name, reservation: true, .. } => {
            (name, json!({ "action": "end-reservation" }))
        }
        Command::Release { name, quarantine: true, .. } => {
            (name, json!({ "action": "end-quarantine" }))
        }
        Command::Release { name, .. } => (name, json!({ "action": "release" })),
    };
    let changed: Changed = lab.post(&format!("machines/{}/state", segment(&name)), &body).await?;
    if body["action"] == "reserve" {
        info!("{name} {DRAINING}, but may still be running one");
    }
    Ok(list(&changed.machines))
}

fn list(machines: &[MachineView]) -> Output {
    let (mut table, mut reasons) =
        (Table::new(&["machine", "kind", "state", ">noise", "what it is"]), String::new());
    for it @ MachineView { name, .. } in machines {
        if let Some((since, reason)) = it.quarantined_at.zip(it.reason.as_ref()) {
            reasons +=
                &format!("\n{name} is quarantined since {} UTC: {reason}\n", format::time(since));
        }
        if let Some((since, person)) = it.reserved_at.zip(it.reserved_for.as_ref()) {
            let why =
                it.reservation_reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            reasons += &format!(
                "\n{name} is reserved for {person} since {} UTC{why}\n",
                format::time(since)
            );
        }
        let problem = it.problem.as_ref().map(|problem| format!("not usable: {problem}"));
        let about = problem.or(it.description.clone());
        let noise = it.noise_pct.map_or("-".to_owned(), |noise| format!("{noise:.2}%"));
        table.row(&[name, &it.kind, it.state.word(), &noise, &about.unwrap_or_default()]);
    }
    Output::new(table.to_string() + &reasons, json!({ "machines": machines }))
}
