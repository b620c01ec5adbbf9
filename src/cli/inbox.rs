//! `slowhound inbox`

use serde_json::{Value, json};

use super::{Output, Session};
use crate::error::Result;
use crate::mail::{self, Patience};
use crate::store::Reply;
use crate::text;
use crate::text::table::Table;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the replies that `serve` has read (the default)
    List,
    /// Print a reply with its patches
    Show { id: i64 },
    /// Carry out a command that is held
    Approve { id: i64 },
    /// Leave a command undone
    Drop { id: i64 },
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site().await?;
    let replies = match args.command.unwrap_or(Command::List) {
        Command::List => site.store.replies(None).await?,
        Command::Show { id } => {
            let reply = site.store.reply(id).await?;
            let (message, proof) = (&reply.message, reply.proof.as_deref().unwrap_or("nothing"));
            let heading = format!(
                "From: {} (proven by {proof})\nSubject: {}\n",
                message.from.address, message.subject
            );
            let parts: Vec<&str> = [&heading, &message.text]
                .into_iter()
                .chain(&message.attachments)
                .map(String::as_str)
                .collect();
            return Ok(Output::new(
                parts.join("\n"),
                json!({ "replies": [json_of(&reply)], "message": parts[1..].join("\n") }),
            ));
        }
        Command::Approve { id } => {
            let reply = mail::decide_on_reply(site, id, true).await?;
            mail::follow_up(site).await?;
            mail::send_queued(site, Patience::BackOff).await?;
            vec![reply]
        }
        Command::Drop { id } => vec![mail::decide_on_reply(site, id, false).await?],
    };
    let mut table = Table::new(&[">id", "state", ">finding", "from", "note"]);
    for Reply { id, state, finding, message, note, .. } in &replies {
        let finding = finding.map_or_else(|| "-".to_owned(), |id| id.to_string());
        table.row(&[
            &id.to_string(),
            state.word(),
            &finding,
            &message.from.address,
            &text::shorten(note, 200),
        ]);
    }
    Ok(Output::new(
        table.or("No replies."),
        json!({ "replies": replies.iter().map(json_of).collect::<Vec<_>>() }),
    ))
}

fn json_of(Reply { id, state, finding, message, proof, note, .. }: &Reply) -> Value {
    json!({
        "id": id,
        "state": state,
        "finding": finding,
        "from": message.from.address,
        "subject": message.subject,
        "message_id": message.id,
        "proof": proof,
        "note": note,
    })
}
