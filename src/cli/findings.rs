//! `slowhound findings`

use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::State;
use slowhound_model::id::FindingId;
use slowhound_model::submission::SubmittedVia;
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format, short_hash};
use slowhound_model::variation::Variation;
use slowhound_report::letter::{self, FindingView, label_of, view_of};
use slowhound_service::admin::NO_REASON;
use slowhound_service::app::App;
use slowhound_service::mail;
use slowhound_service::notify::Notification;
use slowhound_service::submit::{Asker, submission_json, submit_rerun};
use slowhound_service::view::{Report, View};

use super::output::Output;
use super::remote::RemoteLab;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the findings (the default)
    List {
        /// Only those in this state
        #[arg(long, value_parser = PossibleValuesParser::new(State::ALL.map(State::word)))]
        state: Option<String>,
    },
    /// Show a finding's report and its history
    Show { id: FindingId },
    /// Print the file that `reproduce` takes
    Bundle { id: FindingId },
    /// Print a C program that does what a finding's case of `micro` does
    Reproducer { id: FindingId },
    /// Have `serve` measure a finding's two kernels again
    Rerun {
        id: FindingId,
        /// What is to be different: machine=NAME, a parameter such as nr_task=8, or CONFIG_NAME=y
        #[arg(value_name = "KEY=VALUE")]
        changes: Vec<String>,
    },
    /// Take a change for the new baseline
    Accept {
        id: FindingId,
        /// Why it is worth its price
        #[arg(long)]
        reason: String,
    },
    /// Mark a finding as wrong
    Invalid {
        id: FindingId,
        #[arg(long, default_value = NO_REASON)]
        reason: String,
    },
    /// Mark a finding as the same as another
    Duplicate { id: FindingId, of: FindingId },
    /// Open a finding again, and leave its state to slowhound
    Reopen {
        id: FindingId,
        #[arg(long, default_value = NO_REASON)]
        reason: String,
    },
    /// Have `serve` measure a commit of a watched branch as the finding's fix
    Fix { id: FindingId, commit: String },
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let command = command.unwrap_or(Command::List { state: None });
    if let Some(lab) = &session.remote {
        return run_remotely(lab, command).await;
    }
    let (_, store) = session.store().await?;
    let admin = async || session.app().await.map(App::admin);
    let rule = async |id, state, reason: String| {
        admin().await?.rule(id, state, &reason, None).await.map(|()| id)
    };
    let id = match command {
        Command::List { state } => {
            let mut findings = store.findings().await?;
            findings.retain(|it| state.as_ref().is_none_or(|own| own == it.lifecycle.state.word()));
            return Ok(list(&findings.iter().map(view_of).collect::<Vec<_>>()));
        }
        Command::Show { id } => {
            let stored = store.finding(id).await?;
            let finding = &stored.finding;
            let context =
                mail::report_context(session.app().await?.mailer(), &stored, finding).await?;
            let (subject, body) =
                (letter::subject(finding, &context), letter::body(finding, &context));
            return Ok(show(&view_of(&stored), Report { subject, body }));
        }
        Command::Bundle { id } => {
            return Ok(bundle(json!(View::of(session.app().await?).bundle(id).await?)));
        }
        Command::Reproducer { id } => {
            return Ok(reproducer(json!(View::of(session.app().await?).reproducer(id).await?)));
        }
        Command::Rerun { id, changes } => {
            let (app, variation) = (session.app().await?, Variation::parse(&changes.join(" ")));
            let (stored, asker) =
                (store.finding(id).await?, Asker::Owner(SubmittedVia::CommandLine));
            let submission =
                submit_rerun(app, &stored, variation.map_err(Error::input)?, asker).await?;
            return Ok(rerun(submission_json(app, &submission).await?));
        }
        Command::Accept { id, reason } => rule(id, State::Accepted, reason).await?,
        Command::Invalid { id, reason } => rule(id, State::Invalid, reason).await?,
        Command::Reopen { id, reason } => rule(id, State::Open, reason).await?,
        Command::Duplicate { id, of } => {
            admin().await?.rule_duplicate(id, of, None).await.map(|()| id)?
        }
        Command::Fix { id, commit } => admin().await?.name_fix(id, &commit).await.map(|()| id)?,
    };
    // The outbox shows at once what follows from it.
    session.app().await?.notifier().notify(Notification::FindingsChanged).await?;
    Ok(list(&[view_of(&store.finding(id).await?)]))
}

async fn run_remotely(lab: &RemoteLab, command: Command) -> Result<Output> {
    let ruling = |state: State, reason: String| json!({ "state": state, "reason": reason });
    let (id, what, body) = match command {
        Command::List { state } => {
            let path = format!("findings?state={}", state.unwrap_or_default());
            let mut findings = lab.list(&path, "findings").await?;
            findings.reverse();
            return Ok(list(&findings));
        }
        Command::Show { id } => {
            let finding = lab.get(&format!("findings/{id}")).await?;
            return Ok(show(&finding, lab.get(&format!("findings/{id}/report")).await?));
        }
        Command::Bundle { id } => {
            return lab.get(&format!("findings/{id}/bundle")).await.map(bundle);
        }
        Command::Reproducer { id } => {
            return lab.get(&format!("findings/{id}/reproducer")).await.map(reproducer);
        }
        Command::Rerun { id, changes } => {
            let body = json!({ "changes": changes.join(" ") });
            return lab.post(&format!("findings/{id}/rerun"), &body).await.map(rerun);
        }
        Command::Accept { id, reason } => (id, "state", ruling(State::Accepted, reason)),
        Command::Invalid { id, reason } => (id, "state", ruling(State::Invalid, reason)),
        Command::Reopen { id, reason } => (id, "state", ruling(State::Open, reason)),
        Command::Duplicate { id, of } => {
            (id, "state", json!({ "state": State::Duplicate, "of": of }))
        }
        Command::Fix { id, commit } => (id, "fix", json!({ "commit": commit })),
    };
    Ok(list(&[lab.post(&format!("findings/{id}/{what}"), &body).await?]))
}

fn bundle(json: Value) -> Output {
    Output::new(format!("{json:#}\n"), json)
}

fn reproducer(json: Value) -> Output {
    Output::new(json["source"].as_str().unwrap_or_default().to_owned(), json)
}

fn rerun(json: Value) -> Output {
    let request = &json["request"];
    Output::new(
        format!("`serve` measures it, and `slowhound status {request}` shows the answer.\n"),
        json,
    )
}

fn show(finding: &FindingView, Report { subject, body }: Report) -> Output {
    let (id, state) = (finding.id, finding.state_in_words());
    let mut text = format!("Finding {id} ({state}): {subject}\n\n{body}\nHistory (UTC):\n\n");
    for event in &finding.history {
        text += &format!("  {}  {}\n", format::time(event.at), event.text);
    }
    Output::new(text, json!({ "findings": [finding], "report": body }))
}

fn list(findings: &[FindingView]) -> Output {
    let headings = [">id", "state", "kind", ">change", "metric", "machine", "merged in", "commit"];
    let mut table = Table::new(&headings);
    for it in findings {
        let mut commit = match it.commit.as_ref().zip(it.subject.as_ref()) {
            Some((hash, subject)) => format!("{} {}", short_hash(hash), text::shorten(subject, 50)),
            None => it.suspects(),
        };
        commit += label_of(it.layout_dependent, it.state_dependent);
        table.row(&[
            &it.id.to_string(),
            &it.state_in_words(),
            it.kind.word(),
            &it.change_pct.map_or("-".to_owned(), format::change),
            it.metric.as_deref().unwrap_or("-"),
            &it.machine,
            it.merged_in.as_deref().unwrap_or(if it.merged { "upstream" } else { "-" }),
            &commit,
        ]);
    }
    Output::new(table.or("No findings."), json!({ "findings": findings }))
}
