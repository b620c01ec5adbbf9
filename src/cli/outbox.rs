//! `slowhound outbox`

use futures::future::try_join_all;
use serde_json::{Value, json};
use tracing::warn;

use super::{Output, Session};
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::mail::{self, Patience};
use crate::store::{Hold, MailState, StoredMail};
use crate::text::table::Table;
use crate::work::Site;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List every mail (the default)
    List,
    /// Print a mail as it is sent
    Show { id: i64 },
    /// Send mails that are held
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
    },
    /// Never send a mail
    Drop { id: i64 },
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site().await?;
    let Site { lab, store, .. } = site;
    let mails = match args.command.unwrap_or(Command::List) {
        Command::List => store.mails().await?,
        Command::Show { id } => {
            let _lock = mail::lock(site).await?;
            let mut stored = store.mail(id).await?;
            if stored.state != MailState::Dropped
                && let Some(hold) = mail::refresh(site, &mut stored).await?
            {
                warn!("it would not be sent: {}", hold.reason());
            }
            let json = json!({ "mails": [json_of(lab, &stored)?], "message": stored.mail.message });
            return Ok(Output::new(&stored.mail.message, json));
        }
        Command::Approve { ids } => {
            for &id in &ids {
                change_state(site, id, MailState::Queued).await?;
            }
            if lab.settings.mail.smtp.is_none() {
                warn!("`mail.smtp` is not set, so the mail stays in the outbox until it is");
            }
            mail::send_queued(site, Patience::BackOff).await?;
            try_join_all(ids.iter().map(|&id| store.mail(id))).await?
        }
        Command::Drop { id } => {
            change_state(site, id, MailState::Dropped).await?;
            vec![store.mail(id).await?]
        }
    };
    let mut table = Table::new(&[">id", "state", "to", "subject"]);
    for StoredMail { id, state, mail, .. } in &mails {
        table.row(&[&id.to_string(), state.word(), &mail.recipients.join(", "), &mail.subject]);
    }
    let mut text = table.or("The outbox is empty.");
    for StoredMail { id, delivery, .. } in &mails {
        let notes =
            delivery.hold.map(Hold::reason).into_iter().chain(delivery.last_error.as_deref());
        text.extend(notes.map(|note| format!("mail {id}: {note}\n")));
    }
    let entries = mails.iter().map(|stored| json_of(lab, stored)).collect::<Result<Vec<_>>>()?;
    Ok(Output::new(text, json!({ "mails": entries })))
}

async fn change_state(site: &Site, id: i64, state: MailState) -> Result<()> {
    let (store, _lock) = (&site.store, mail::lock(site).await?);
    let mut stored = store.mail(id).await?;
    if stored.state == MailState::Sent {
        return Err(Error::input(format!("mail {id} has been sent already")));
    }
    if state == MailState::Queued && stored.mail.recipients.is_empty() {
        let error = Error::input(format!("mail {id} has no recipient"));
        let key =
            stored.tree.map_or("`mail.owner`".into(), |it| format!("`mail_to` for the tree {it}"));
        return Err(error.hint(format_args!("set {key}, for the mail to come")));
    }
    let delivery = &mut stored.delivery;
    (delivery.is_approved, delivery.retry_at) = (state == MailState::Queued, 0);
    (stored.state, delivery.hold, delivery.last_error) = (state, None, None);
    store.update_mail(&stored).await
}

fn json_of(lab: &Lab, stored: &StoredMail) -> Result<Value> {
    Ok(json!({
        "id": stored.id,
        "finding": stored.finding,
        "state": stored.state,
        "to": stored.mail.recipients,
        "subject": stored.mail.subject,
        "message_id": stored.mail.heading.message_id,
        "in_reply_to": stored.mail.heading.references.last(),
        "hold": stored.delivery.hold,
        "reached": stored.delivery.reached,
        "refused": stored.delivery.refused,
        "path": mail::file_of(lab, stored)?,
        "last_error": stored.delivery.last_error,
    }))
}
