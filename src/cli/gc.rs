//! `slowhound gc`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::text::format::{bytes, count};
use slowhound_service::lab::parse_disk_limit;

use super::arguments::expecting;
use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// What the lab's state may take [default: the lab's `disk_limit`]
    #[arg(long, value_name = "SIZE", value_parser = expecting(parse_disk_limit))]
    limit: Option<u64>,
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
    /// Take all that the object store held for lost, so that an empty one can take its place
    #[arg(long, conflicts_with = "dry_run")]
    forget_objects: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app_without_trees().await?;
    let limit = args.limit.unwrap_or(app.lab.settings.disk_limit);
    if args.forget_objects {
        app.store.forget_artifacts(None).await?;
        app.artifacts().share_state().await?;
    }
    if !args.dry_run {
        app.admin().tidy().await?;
    }
    let collected = app.admin().collect(limit, args.dry_run).await?;
    let listed = collected.dropped.iter().filter(|_| args.dry_run);
    let mut text: String = listed.map(|path| format!("{}\n", path.display())).collect();
    text += &format!(
        "{} {} in {}, which leaves {} of the {} allowed.\n",
        if args.dry_run { "It would free" } else { "Freed" },
        bytes(collected.freed_bytes),
        count(collected.dropped.len(), "place"),
        bytes(collected.used_bytes),
        bytes(limit)
    );
    if collected.used_bytes > limit {
        text += "The rest is the database, git, the programs, and what requests and open findings need.\n";
    }
    if let Some(objects) = &collected.objects {
        text += &format!(
            "The object store {} {}, which leaves {}.\n",
            if args.dry_run { "would lose" } else { "has lost" },
            count(objects.dropped.len(), "artifact"),
            bytes(objects.used_bytes)
        );
    }
    Ok(Output::new(text, json!(collected)))
}
