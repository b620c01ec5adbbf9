//! `slowhound logs`

use serde_json::json;

use super::{Output, Session};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// As `slowhound status` lists it
    request: i64,
}

pub async fn run(session: &Session, Args { request }: Args) -> Result<Output> {
    let site = session.site_without_trees().await?;
    site.store.request_row(request).await?;
    site.receive_logs(request).await?;
    let directory = site.lab.state().join(format!("boots/{request}"));
    let pattern = format!("{}/**/[!.]*", glob::Pattern::escape(&directory.to_string_lossy()));
    let found = glob::glob(&pattern).into_iter().flatten().flatten();
    let files: Vec<_> = found.filter(|path| path.is_file()).collect();
    let text = match files.is_empty() {
        true => "It has no logs, or `gc` has dropped them.\n".to_owned(),
        false => files.iter().map(|path| format!("{}\n", path.display())).collect(),
    };
    Ok(Output::new(text, json!({ "request": request, "files": files })))
}
