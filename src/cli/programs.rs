//! `slowhound programs`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::suite::Program;
use slowhound_model::text::short_hash;
use slowhound_model::text::table::Table;
use slowhound_runner::machine::KitCopy;
use slowhound_service::lab::Lab;
use tracing::{info, warn};

use super::output::Output;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the copies that benchmarks run from (the default)
    List,
    /// Copy each program again from the host; one that has changed starts a new series
    Refresh,
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let lab = session.lab()?;
    let app = match lab.settings.objects {
        Some(_) => Some(session.app_without_trees().await?),
        None => None,
    };
    if let Some(app) = app {
        app.artifacts().receive_programs().await?;
    }
    if let Some(Command::Refresh) = command {
        let changed = refresh(&lab)?;
        if let Some(app) = app {
            app.artifacts().share_programs(&changed).await?;
        }
    }
    let (mut table, mut entries) = (Table::new(&["program", "digest", "copied from"]), Vec::new());
    for program in lab.programs().all() {
        lab.warning_about(&program).inspect(|it| warn!("{it}"));
        let KitCopy { kit, digest, source, package, .. } = program;
        table.row(&[&kit.name, short_hash(&digest), &source.to_string_lossy()]);
        entries.push(
            json!({ "name": kit.name, "package": package, "digest": digest, "source": source }),
        );
    }
    let text = table.or("No copies yet. A program is copied when it is first used.");
    Ok(Output::new(text, json!({ "programs": entries })))
}

/// Returns the names of those that have changed.
fn refresh(lab: &Lab) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for old in lab.programs().all().into_iter().filter(|it| !Program::is_kit(&it.kit)) {
        let Ok(originals) = lab.originals_of(&old.kit) else {
            warn!("{} is no longer on this host; the lab keeps its copy", old.kit.name);
            continue;
        };
        if lab.programs().take(&old.kit, &originals)?.digest != old.digest {
            info!("{} has changed, and starts a new series", old.kit.name);
            changed.push(old.kit.name);
        }
    }
    Ok(changed)
}
