//! `slowhound serve`

use serde_json::json;
use tracing::warn;

use super::{Output, Session, culprits};
use crate::error::{Code, Error, Result};
use crate::lab::SETTINGS_FILE;
use crate::watch::{Round, Watcher};
use crate::work::Site;

#[derive(clap::Args)]
pub struct Args {
    /// Poll every tree now, and end when nothing is left to do
    #[arg(long)]
    pub once: bool,
    /// Also measure the heads that have been measured before
    #[arg(long, requires = "once")]
    again: bool,
    /// Only plan; `slowhound worker` processes build and boot
    #[arg(long)]
    no_workers: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site().await?;
    if site.lab.settings.trees.is_empty() {
        warn!(
            "there is nothing to watch: {} lists no `trees`",
            site.lab.root.join(SETTINGS_FILE).display()
        );
    }
    let mut watcher = Watcher::new(site.clone(), !args.no_workers);
    let show = |progress| session.terminal.show(progress);
    if !args.once {
        match watcher.run(&show).await {}
    }
    output_of(site, &watcher.round(|_| true, args.again, &show).await?).await
}

pub async fn output_of(site: &Site, round: &Round) -> Result<Output> {
    let (mut sections, mut requests) = (Vec::new(), Vec::new());
    for (row, answer) in &round.answers {
        let (text, mut json) = culprits::bisection(site, row.id, answer).await?;
        sections.push(format!("request  {}\n{text}", row.title));
        json["title"] = json!(row.title);
        requests.push(json);
    }
    if sections.is_empty() && round.errors.is_empty() {
        sections.push("Nothing new.\n".to_owned());
    }
    let output = Output::new(sections.join("\n"), json!({ "requests": requests }));
    if round.errors.is_empty() {
        return Ok(output);
    }
    let is_labs = round.errors.iter().any(|error| error.code == Code::LabFault);
    let messages: Vec<&str> = round.errors.iter().map(|error| &*error.message).collect();
    let code = if is_labs { Code::LabFault } else { Code::BadInput };
    Ok(output.failing_with(&Error::new(code, messages.join("\n"))))
}
