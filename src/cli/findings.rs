//! `slowhound findings`

use serde_json::{Value, json};

use super::{Output, Session};
use crate::error::Result;
use crate::report::Finding;
use crate::store::StoredFinding;
use crate::text::table::Table;
use crate::text::{self, format, short_hash};
use crate::{mail, report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every finding
    List,
    /// Show a finding's report
    Show { id: i64 },
}

pub async fn run(session: &Session, command: Command) -> Result<Output> {
    let (lab, store) = session.store().await?;
    match command {
        Command::List => Ok(list(&store.findings().await?)),
        Command::Show { id } => {
            let stored = store.finding(id).await?;
            let reporter = mail::sender_of(&lab.settings.mail)?.to_string();
            let (subject, body) =
                (report::subject(&stored.finding), report::body(&stored.finding, &reporter));
            let mut text = format!("Finding {id} ({}): {subject}\n\n{body}", stored.state);
            for again in &stored.seen_again {
                text +=
                    &format!("\nSeen again on {}: {}", again.machine.name, report::subject(again));
            }
            text = text.trim_end().to_owned() + "\n";
            Ok(Output::new(text, json!({ "findings": [json_of(&stored)], "report": body })))
        }
    }
}

fn list(findings: &[StoredFinding]) -> Output {
    let mut table = Table::new(&[">id", "state", "kind", ">change", "metric", "machine", "commit"]);
    for StoredFinding { id, state, finding, .. } in findings {
        let result = &finding.culprit.result;
        let commit = match finding.commit() {
            Some(commit) => {
                format!("{} {}", short_hash(&commit.hash), text::shorten(&commit.subject, 50))
            }
            None => format!("one of {}", finding.culprit.suspect.candidates.len()),
        };
        let commit = if finding.culprit.is_layout_dependent() {
            commit + " (layout-dependent)"
        } else {
            commit
        };
        let change = format::change(result.judgement.change_pct);
        let (kind, machine) = (finding.kind().word(), &finding.machine.name);
        table.row(&[&id.to_string(), state, kind, &change, &result.metric, machine, &commit]);
    }
    let json = json!({ "findings": findings.iter().map(json_of).collect::<Vec<_>>() });
    Output::new(table.or("No findings."), json)
}

fn json_of(StoredFinding { id, request, state, finding, seen_again }: &StoredFinding) -> Value {
    let sighting = |again: &Finding| {
        let result = &again.culprit.result;
        json!({
            "machine": again.machine.name,
            "metric": result.metric,
            "change_pct": result.judgement.change_pct,
        })
    };
    let (result, origin) = (&finding.culprit.result, finding.origin.as_ref());
    let is_range = finding.commit().is_none();
    json!({
        "id": id,
        "kind": finding.kind(),
        "state": state,
        "commit": finding.culprit.suspect.commit(),
        "subject": finding.commit().map(|commit| &commit.subject),
        "candidates": if is_range { &finding.culprit.suspect.candidates[..] } else { &[] },
        "case": result.case,
        "machine": finding.machine.name,
        "metric": result.metric,
        "change_pct": result.judgement.change_pct,
        "interval_pct": result.judgement.interval_pct,
        "layout_dependent": finding.culprit.is_layout_dependent(),
        "checks": finding.culprit.checks,
        "profile": finding.explanation.profile,
        "counters": finding.explanation.counters,
        "merged_in": null,
        "tree": origin.map(|origin| &origin.tree),
        "branch": origin.map(|origin| &origin.branch),
        "request": request,
        "seen_again": seen_again.iter().map(sighting).collect::<Vec<_>>(),
    })
}
