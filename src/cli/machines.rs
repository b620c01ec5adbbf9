//! `slowhound machines`

use serde_json::json;
use tracing::info;

use super::{Output, Session, answer, enrol};
use crate::clock;
use crate::error::{Error, Result};
use crate::lab::MACHINES;
use crate::screen::{Health, Quarantine, Reservation};
use crate::text::table::Table;
use crate::text::{self, format};
use crate::work::{Post, Site};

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
    /// Let a machine's running task end, and then keep all work off it until it is released
    Reserve {
        name: String,
        /// Who has it [default: $USER]
        #[arg(long = "for", value_name = "PERSON")]
        person: Option<String>,
    },
    /// End a reservation; or a quarantine, and take the machine's present level and noise for the usual ones
    Release { name: String },
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site_without_trees().await?;
    let Site { lab, store, .. } = site;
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
        Command::Reserve { name, person } => {
            reserve(site, &name, person).await?;
            vec![name]
        }
        Command::Release { name } => {
            lab.machine(&name)?;
            let first_boot = store.next_boot().await?;
            let release = |it: &mut Health| match (it.reservation.take(), &it.quarantine) {
                // Its person may have changed it, so a check is due.
                (Some(_), None) => it.checked_at = None,
                _ => {
                    *it = Health { reference: it.reference.take(), first_boot, ..Health::default() }
                }
            };
            store.change_mark(&name, release).await?;
            vec![name]
        }
    };
    let mut table = Table::new(&["machine", "kind", "state", ">noise", "what it is"]);
    let (mut entries, mut reasons) = (Vec::new(), String::new());
    for name in names {
        let (machine, health) = (lab.machine(&name)?, store.mark::<Health>(&name).await?);
        let (about, mut entry) = match site.machine_facts(&machine).await {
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
        let state = health.reservation.as_ref().map_or(state, |Reservation { since, person }| {
            reasons +=
                &format!("\n{name} is reserved for {person} since {} UTC\n", format::time(*since));
            "reserved"
        });
        let worker = site.leases.holder(&Post::Machine(name.clone()).queue()).await?;
        (entry["pool"], entry["worker"]) =
            (json!(lab.settings.pools.name_for(&name)), json!(worker.map(|host| host.name)));
        entry["reserved_for"] = json!(health.reservation.map(|reservation| reservation.person));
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

async fn reserve(site: &Site, machine: &str, person: Option<String>) -> Result<()> {
    site.lab.machine(machine)?;
    let person = person.or_else(|| std::env::var("USER").ok()).map(|it| text::one_line(&it));
    let person = person.filter(|it| !it.trim().is_empty()).ok_or_else(|| {
        Error::input("the machine is reserved for nobody").hint("give --for PERSON")
    })?;
    let wanted = Reservation { since: clock::now(), person: person.clone() };
    let reserve = |health: &mut Health| health.reservation.get_or_insert(wanted).person.clone();
    let holder = site.store.change_mark(machine, reserve).await?;
    if holder != person {
        let error = Error::input(format!("{machine} is reserved for {holder}"));
        return Err(error.hint(format_args!("`slowhound machines release {machine}` ends that")));
    }
    info!("{machine} gets no further task; waiting for the one that it is running, if any");
    site.occupy(machine).await.map(drop)
}
