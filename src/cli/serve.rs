//! `slowhound serve`

use serde_json::{Value, json};
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::request::Question;
use slowhound_model::text::format;
use slowhound_model::ticket::{Ticket, TicketOutcome, Trigger};
use slowhound_runner::build::Sandbox;
use slowhound_service::app::App;
use slowhound_service::lab::{Listen, SETTINGS_FILE};
use slowhound_service::serve::{Daemon, Nudge, Watcher};
use slowhound_service::watch::Round;
use tracing::warn;

use super::arguments::expecting;
use super::output::Output;
use super::session::Session;
use super::{answer, culprits};
use crate::web;

#[derive(clap::Args)]
pub struct Args {
    /// Poll every tree now, and end when nothing is left to do
    #[arg(long)]
    pub once: bool,
    /// Measure every head anew, and bisect even what is known
    #[arg(long, requires = "once")]
    again: bool,
    /// Where to offer the pages and the API, or none [default: the lab's `listen`, else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = expecting(Listen::parse))]
    listen: Option<Listen>,
    /// Only plan; `slowhound worker` processes build and boot
    #[arg(long)]
    no_workers: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app().await?;
    if app.lab.settings.trees.is_empty() {
        let file = app.lab.root.join(SETTINGS_FILE);
        warn!("there is nothing to watch: {} lists no `trees`", file.display());
    }
    if !args.no_workers {
        Sandbox::warning().await.inspect(|it| warn!("{it}"));
    }
    let show = session.terminal.shared();
    if args.once {
        if args.listen.is_some() {
            warn!("--listen has no effect with --once");
        }
        let round = Watcher::new(app, !args.no_workers, show).await?.round(args.again).await?;
        return output_of(app, &round).await;
    }
    let (daemon, handle) = Daemon::start(app, !args.no_workers, show).await?;
    let reloading = async {
        loop {
            session.hangups.notified().await;
            let _ = handle.nudges.send(Nudge::Reload).await;
        }
    };
    let listening = web::serve(args.listen.unwrap_or(app.lab.settings.listen), handle.clone());
    tokio::select! {
        never = daemon.run() => match never {},
        never = reloading => never,
        failed = listening => failed.map(|never| match never {}),
    }
}

pub async fn output_of(app: &App, round: &Round) -> Result<Output> {
    let (mut sections, mut requests) = (Vec::new(), Vec::new());
    for (row, answer) in &round.answers {
        let request = app.store.request(row.id).await?;
        let (text, mut json) = match request.question {
            Question::Measure { .. } => continue,
            Question::Bisect { .. } => culprits::bisection(app, row.id, answer).await?,
            Question::Breakage { .. } => culprits::breakage(app, row.id, &request, answer).await?,
            Question::Compare { .. } => (
                answer::whole_text(&request, answer),
                answer::common_json(row.id, &request, answer),
            ),
        };
        sections.push(format!("request  {}\n{text}", row.title));
        json["title"] = json!(row.title);
        requests.push(json);
    }
    let (lines, tickets): (String, Vec<Value>) = round.closed.iter().map(describe).unzip();
    sections.extend(Some(lines).filter(|lines| !lines.is_empty()));
    let waiting = app.store.count_open_tickets().await? as usize;
    if waiting > 0 {
        let tickets = format::count(waiting, "ticket");
        sections.push(format!("{tickets} left waiting; see `slowhound status`.\n"));
    } else if sections.is_empty() && round.errors.is_empty() {
        sections.push("Nothing new.\n".to_owned());
    }
    let json = json!({ "requests": requests, "tickets": tickets, "waiting": waiting });
    let output = Output::new(sections.join("\n"), json);
    if round.errors.is_empty() {
        return Ok(output);
    }
    let is_labs = round.errors.iter().any(|error| error.code == Code::LabFault);
    let messages: Vec<&str> = round.errors.iter().map(|error| &*error.message).collect();
    let code = if is_labs { Code::LabFault } else { Code::BadInput };
    Ok(output.failing_with(&Error::new(code, messages.join("\n"))))
}

fn describe(ticket: &Ticket) -> (String, Value) {
    let Ticket { id, title, machine, trigger, notes, outcome, .. } = ticket;
    let base = notes.base.as_ref().filter(|_| !matches!(trigger, Trigger::ChangePoint { .. }));
    let base = base.map(|base| &base.0);
    let against = base.map_or_else(String::new, |base| format!(" against {base}"));
    let outcome = outcome.map(TicketOutcome::word);
    let json = json!({
        "ticket": id,
        "title": title,
        "kind": json!(trigger)["kind"],
        "machine": machine,
        "commit": trigger.commit(),
        "base": base,
        "cases": notes.cases,
        "outcome": outcome,
    });
    (format!("{}: {title}{against} on {machine}\n", outcome.unwrap_or_default()), json)
}
