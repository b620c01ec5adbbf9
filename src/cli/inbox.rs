//! `slowhound inbox`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::ReplyId;
use slowhound_model::text;
use slowhound_model::text::table::Table;
use slowhound_service::mail::inbox;
use slowhound_service::mail::outbox::{self, Patience};
use slowhound_service::notify::Notification;
use slowhound_service::view::{ReplyView, Whole};

use super::output::Output;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the replies that `serve` has read (the default)
    List,
    /// Print a reply with its patches
    Show { id: ReplyId },
    /// Carry out a command that is held
    Approve { id: ReplyId },
    /// Leave a command undone
    Drop { id: ReplyId },
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let replies: Vec<ReplyView> = match (command.unwrap_or(Command::List), &session.remote) {
        (Command::List, Some(lab)) => {
            lab.list("inbox", "replies").await?.into_iter().rev().collect()
        }
        (Command::List, None) => {
            session.store().await?.1.replies(None).await?.iter().map(ReplyView::of).collect()
        }
        (Command::Show { id }, Some(lab)) => {
            return lab.get(&format!("inbox/{id}")).await.map(show);
        }
        (Command::Show { id }, None) => {
            return Ok(show(Whole::of(&session.store().await?.1.reply(id).await?)));
        }
        (Command::Approve { id }, Some(lab)) => {
            vec![lab.post(&format!("inbox/{id}/approve"), &()).await?]
        }
        (Command::Approve { id }, None) => {
            let app = session.app().await?;
            let reply = inbox::decide_on_reply(app, id, true).await?;
            app.notifier().notify(Notification::FindingsChanged).await?;
            outbox::send_queued(app, Patience::BackOff).await?;
            vec![ReplyView::of(&reply)]
        }
        (Command::Drop { id }, Some(lab)) => {
            vec![lab.post(&format!("inbox/{id}/drop"), &()).await?]
        }
        (Command::Drop { id }, None) => {
            vec![ReplyView::of(&inbox::decide_on_reply(session.app().await?, id, false).await?)]
        }
    };
    let mut table = Table::new(&[">id", "state", ">finding", "from", "note"]);
    for ReplyView { id, state, finding, from, note, .. } in &replies {
        let finding = finding.map_or_else(|| "-".to_owned(), |id| id.to_string());
        table.row(&[&id.to_string(), state.word(), &finding, from, &text::shorten(note, 200)]);
    }
    Ok(Output::new(table.or("No replies."), json!({ "replies": replies })))
}

fn show(Whole { about, message }: Whole<ReplyView>) -> Output {
    let proof = about.proof.as_deref().unwrap_or("nothing");
    let ReplyView { from, subject, .. } = &about;
    let text = format!("From: {from} (proven by {proof})\nSubject: {subject}\n\n{message}");
    Output::new(text, json!({ "replies": [about], "message": message }))
}
