//! `slowhound boots`

use serde_json::json;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{BootId, RequestId};
use slowhound_model::suite::Status;
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format};
use slowhound_service::view::View;
use slowhound_store::StoredBoot;

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// As `slowhound status` lists it
    request: RequestId,
    /// Show all of this boot
    boot: Option<BootId>,
}

pub async fn run(session: &Session, Args { request, boot }: Args) -> Result<Output> {
    let mut boots: Vec<StoredBoot> = match &session.remote {
        Some(lab) => lab.list(&format!("requests/{request}/boots"), "boots").await?,
        None => View::of(session.app_without_trees().await?).boots(request).await?,
    };
    boots.retain(|it| boot.is_none_or(|id| id == it.id));
    let text = match (boot, boots.first()) {
        (Some(id), None) => {
            return Err(Error::input(format!("request {request} has no boot {id}")));
        }
        (Some(_), Some(only)) => details(only),
        (None, _) => {
            let mut table = Table::new(&[">boot", "kernel", ">cases", ">measured"]);
            for StoredBoot { id, kernel, runs, .. } in &boots {
                let measured = runs.iter().filter(|run| run.reading.status == Status::Ok).count();
                let [cases, measured] = [runs.len(), measured].map(|count| count.to_string());
                table.row(&[&id.to_string(), &kernel.to_string(), &cases, &measured]);
            }
            table.or("No boots yet.")
        }
    };
    Ok(Output::new(text, json!({ "request": request, "boots": boots })))
}

fn details(boot: &StoredBoot) -> String {
    let line = |name: &str, value: &str| format!("  {name}: {value}\n");
    let mut text = format!("Boot {} of {}\n", boot.id, boot.kernel);
    text.extend(boot.snapshot.iter().map(|(name, value)| line(name, value)));
    for run in &boot.runs {
        let (reading, evidence) = (&run.reading, &run.evidence);
        let reason = reading.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        text += &format!("\n{}: {}{reason}\n", run.case, reading.status.word());
        for metric in &reading.metrics {
            text +=
                &line(&metric.name, &format!("{} {}", format::value(metric.value), metric.unit));
        }
        text.extend(evidence.programs.iter().map(|(name, version)| line(name, version)));
        text.extend(evidence.setup.iter().map(|(place, shown)| line(place, shown)));
        for (name, value) in &evidence.monitors {
            text += &line(name, &((value * 100.0).round() / 100.0).to_string());
        }
        text += &text::indent(&run.output);
    }
    text
}
