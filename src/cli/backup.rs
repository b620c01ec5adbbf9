//! `slowhound backup`

use std::path::PathBuf;

use serde_json::json;

use super::{Output, Session};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// A directory that does not exist yet
    dir: PathBuf,
}

pub async fn run(session: &Session, Args { dir }: Args) -> Result<Output> {
    let (directory, database) = session.site().await?.back_up(&dir).await?;
    let text = format!(
        "The lab is copied to {}, with its database in {}.\n",
        directory.display(),
        database.display()
    );
    Ok(Output::new(text, json!({ "backup": directory, "database": directory.join(database) })))
}
