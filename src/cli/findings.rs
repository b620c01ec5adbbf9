//! `slowhound findings`

use clap::builder::PossibleValuesParser;
use serde_json::json;

use super::{Output, Session, measuring};
use crate::error::{Error, Result};
use crate::life::{Event, FixClaim, State};
use crate::report::Today;
use crate::store::StoredFinding;
use crate::text::table::Table;
use crate::text::{self, format, short_hash};
use crate::work::{rule, rule_duplicate};
use crate::{mail, report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the findings
    List {
        /// Only those in this state
        #[arg(long, value_parser = PossibleValuesParser::new(State::ALL.map(State::word)))]
        state: Option<String>,
    },
    /// Show a finding's report and its history
    Show { id: i64 },
    /// Print the file that `reproduce` takes
    Bundle { id: i64 },
    /// Take a change for the new baseline
    Accept {
        id: i64,
        /// Why it is worth its price
        #[arg(long)]
        reason: String,
    },
    /// Mark a finding as wrong
    Invalid {
        id: i64,
        #[arg(long, default_value = "no reason was given")]
        reason: String,
    },
    /// Mark a finding as the same as another
    Duplicate { id: i64, of: i64 },
    /// Open a finding again, and leave its state to slowhound
    Reopen {
        id: i64,
        #[arg(long, default_value = "no reason was given")]
        reason: String,
    },
    /// Have `serve` measure a commit of a watched branch as the finding's fix
    Fix { id: i64, commit: String },
}

pub async fn run(session: &Session, command: Command) -> Result<Output> {
    let (_, store) = session.store().await?;
    let id = match command {
        Command::List { state } => {
            let mut findings = store.findings().await?;
            findings
                .retain(|stored| state.as_ref().is_none_or(|it| it == stored.life.state.word()));
            return Ok(list(&findings));
        }
        Command::Show { id } => {
            let stored = store.finding(id).await?;
            return Ok(show(
                &stored,
                &mail::today_of(session.site().await?, &stored, &stored.finding).await?,
            ));
        }
        Command::Bundle { id } => {
            let stored = store.finding(id).await?;
            let bundle = session.site().await?.bundle_of(&stored, &stored.finding).await?;
            let json = json!(bundle.ok_or_else(|| {
                Error::input(format!("finding {id} has no bundle"))
                    .hint("`findings show` has the command that measures it again")
            })?);
            return Ok(Output::new(format!("{json:#}\n"), json));
        }
        Command::Accept { id, reason } => {
            rule(&store, id, State::Accepted, &reason, None).await.map(|()| id)?
        }
        Command::Invalid { id, reason } => {
            rule(&store, id, State::Invalid, &reason, None).await.map(|()| id)?
        }
        Command::Reopen { id, reason } => {
            rule(&store, id, State::Open, &reason, None).await.map(|()| id)?
        }
        Command::Duplicate { id, of } => rule_duplicate(&store, id, of, None).await.map(|()| id)?,
        Command::Fix { id, commit } => name_fix(session, store.finding(id).await?, &commit).await?,
    };
    Ok(list(&[store.finding(id).await?]))
}

async fn name_fix(session: &Session, stored: StoredFinding, revision: &str) -> Result<i64> {
    let (site, id) = (session.site().await?, stored.id);
    if stored.finding.shown.result().is_none() || stored.finding.command.is_some() {
        let error =
            Error::input(format!("finding {id} has no case in which a fix could be measured"));
        return Err(error.hint("a breakage is fixed when its branch works again"));
    }
    let commit = measuring::resolve(site.mirror.path(), revision, "not a commit").await;
    let commit =
        commit.map_err(|error| error.hint("give its hash, once `serve` has fetched it"))?;
    let holders = site.mirror.heads_with(&stored.life.culprits()).await?;
    if stored.life.culprits().contains(&commit) {
        return Err(Error::input(format!("{} is the culprit itself", short_hash(&commit))));
    }
    if !site
        .mirror
        .heads_with(std::slice::from_ref(&commit))
        .await?
        .iter()
        .any(|it| holders.contains(it))
    {
        return Err(Error::input(format!(
            "no watched branch has both the culprit and {}",
            short_hash(&commit)
        )));
    }
    let print = site.mirror.fingerprint(&commit).await?.0;
    let named =
        Event::FixSeen { commit, patch: print.patch, subject: print.subject, by: FixClaim::Owner };
    site.store.add_event(id, &named).await.map(|()| id)
}

fn state_of(StoredFinding { life, .. }: &StoredFinding) -> String {
    match life.is_partly_fixed() {
        true => format!("open, partial ({}% recovered)", life.recovered_pct),
        false => life.state.word().to_owned(),
    }
}

fn show(stored: &StoredFinding, today: &Today) -> Output {
    let (subject, body) =
        (report::subject(&stored.finding, today), report::body(&stored.finding, today));
    let mut text = format!(
        "Finding {} ({}): {subject}\n\n{body}\nHistory (UTC):\n\n",
        stored.id,
        state_of(stored)
    );
    text.extend(
        stored.history.iter().map(|(time, event)| format!("  {}  {event}\n", format::time(*time))),
    );
    Output::new(text, json!({ "findings": [stored.json()], "report": body }))
}

fn list(findings: &[StoredFinding]) -> Output {
    let mut table = Table::new(&[
        ">id",
        "state",
        "kind",
        ">change",
        "metric",
        "machine",
        "merged in",
        "commit",
    ]);
    for stored @ StoredFinding { id, finding, life, .. } in findings {
        let mut commit = match finding.commit() {
            Some(commit) => {
                format!("{} {}", short_hash(&commit.hash), text::shorten(&commit.subject, 50))
            }
            None if finding.is_without_culprit() => "no single culprit".to_owned(),
            None => format!("one of {}", finding.shown.suspect().candidates.len()),
        };
        commit += if finding.is_layout_dependent() { " (layout-dependent)" } else { "" };
        let result = finding.shown.result();
        let change = result.map_or("-".to_owned(), |it| format::change(it.judgement.change_pct));
        let merged =
            life.merged_in.as_deref().unwrap_or(if life.is_merged { "upstream" } else { "-" });
        let (kind, metric) = (finding.kind().word(), result.map_or("-", |it| &it.metric));
        table.row(&[
            &id.to_string(),
            &state_of(stored),
            kind,
            &change,
            metric,
            &finding.machine.name,
            merged,
            &commit,
        ]);
    }
    let json = json!({ "findings": findings.iter().map(StoredFinding::json).collect::<Vec<_>>() });
    Output::new(table.or("No findings."), json)
}
