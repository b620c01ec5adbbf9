//! `slowhound backup` and `slowhound restore`

use std::path::PathBuf;

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::text::format;
use slowhound_model::text::prose::paragraph;
use slowhound_service::admin::Restored;
use slowhound_service::lab::DATABASE_FILE;

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// A directory that does not exist yet
    dir: PathBuf,
}

pub async fn run(session: &Session, Args { dir }: Args) -> Result<Output> {
    let directory = session.app().await?.admin().back_up(&dir).await?;
    let text = format!(
        "The lab is copied to {}. It can be read with --lab, and `slowhound restore` makes it the lab.\n",
        directory.display()
    );
    Ok(Output::new(text, json!({ "backup": directory, "database": directory.join(DATABASE_FILE) })))
}

pub async fn restore(session: &Session) -> Result<Output> {
    let Restored { backup, held_mails, revoked_tokens } =
        session.app().await?.admin().restore().await?;
    let sections = [
        format!(
            "This is the lab now, as {} was on {} UTC. Keep that one stopped. It is on SQLite and has no object store; `slowhound migrate` moves it into an empty PostgreSQL database.",
            backup.original.display(), format::time(backup.taken_at)
        ),
        format!(
            "Since then, the original may have sent what was in its outbox. So the mail that was queued is held ({}); see `slowhound outbox`. Later findings will be found and reported again, under the Message-IDs that they had.",
            format::count(held_mails.len(), "mail")
        ),
        format!(
            "It may have revoked tokens. So all are revoked ({}), and every browser is signed out; `slowhound tokens add` makes new ones.",
            format::count(revoked_tokens.len(), "token")
        ),
        "It may have taken submissions, reserved machines, and had rulings and replies, such as a request for no more mail. Those are lost. To have replies read again, move them from the Maildir's cur/ to new/ before you start `serve`.".to_owned(),
    ];
    let json = json!({ "original": backup.original, "taken_at": backup.taken_at, "held_mails": held_mails, "revoked_tokens": revoked_tokens });
    Ok(Output::new(sections.map(|it| paragraph(&it)).join("\n"), json))
}
