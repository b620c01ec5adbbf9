//! `slowhound backfill`

use serde_json::json;
use slowhound_model::error::{Error, Result};
use slowhound_model::ticket::{Ticket, Trigger};
use slowhound_service::serve::Watcher;
use slowhound_service::watch::{Backfill, file_backfill};

use super::output::Output;
use super::serve;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// The oldest release to measure against the one before it
    first: String,
    /// The newest [default: the tree's newest]
    last: Option<String>,
    /// The tree whose tags, jobs and machines to use [default: the upstream one, or the only one]
    #[arg(long, value_name = "NAME")]
    tree: Option<String>,
    /// Also the release candidates between them
    #[arg(long)]
    candidates: bool,
    /// Also bisect what changed, which makes findings and mail
    #[arg(long)]
    bisect: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app().await?;
    let tree = match (&args.tree, &app.lab.settings.trees[..]) {
        (Some(name), _) => app.lab.tree(name)?,
        (None, [only]) => only,
        (None, trees) => trees.iter().find(|tree| tree.upstream).ok_or_else(|| {
            Error::input("the lab has no upstream tree").hint("name one with --tree")
        })?,
    };
    let (first, last) = (&*args.first, args.last.as_deref());
    let asked = Backfill { first, last, with_candidates: args.candidates, bisects: args.bisect };
    let tags = file_backfill(app, tree, &asked).await?;
    let is_asked = |ticket: &Ticket| matches!(&ticket.trigger, Trigger::Release { tag, .. } if tags.contains(tag));
    let mut output = match Watcher::try_new(app, true, session.terminal.shared()).await? {
        Some(watcher) => serve::output_of(app, &watcher.work_off(&is_asked).await?).await?,
        None => {
            let tags = tags.join(", ");
            let text =
                format!("The running `serve` will measure {tags}; see `slowhound status`.\n");
            let waiting = app.store.count_open_tickets().await?;
            Output::new(text, json!({ "requests": [], "tickets": [], "waiting": waiting }))
        }
    };
    output.json["releases"] = json!(tags);
    Ok(output)
}
