//! `slowhound outbox`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::MailId;
use slowhound_model::text::table::Table;
use slowhound_service::mail;
use slowhound_service::mail::outbox::{self, Patience};
use slowhound_service::view::{MailView, View, Whole};
use slowhound_store::MailState;
use tracing::warn;

use super::output::Output;
use super::remote::RemoteLab;
use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every mail (the default)
    List,
    /// Print a mail as it is sent
    Show { id: MailId },
    /// Send mails that are held
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<MailId>,
    },
    /// Never send a mail
    Drop { id: MailId },
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let command = command.unwrap_or(Command::List);
    if let Some(lab) = &session.remote {
        return run_remotely(lab, command).await;
    }
    let app = session.app().await?;
    let (view, store, mut mails) = (View::of(app), &app.store, Vec::new());
    let is_shown = matches!(command, Command::Show { .. });
    match command {
        Command::List => mails = store.mails().await?,
        Command::Show { id } => {
            outbox::catch_up(app, &store.mail(id).await?).await?;
            let _lock = mail::lock(app.mailer(), id).await?;
            let mut stored = store.mail(id).await?;
            if stored.state != MailState::Dropped
                && let Some(hold) = outbox::refresh(app, &mut stored).await?
            {
                warn!("it would not be sent: {}", hold.reason());
            }
            mails.push(stored);
        }
        Command::Approve { ids } => {
            for &id in &ids {
                outbox::decide_on_mail(app, id, MailState::Queued).await?;
            }
            if app.lab.settings.mail.smtp.is_none() {
                warn!("`mail.smtp` is not set, so the mail stays in the outbox until it is");
            }
            // A `serve` sends it, and may have to wait for a benchmark or for the mail server.
            if !outbox::has_sender(app).await? {
                outbox::send_queued(app, Patience::BackOff).await?;
            }
            for id in ids {
                mails.push(store.mail(id).await?);
            }
        }
        Command::Drop { id } => {
            outbox::decide_on_mail(app, id, MailState::Dropped).await?;
            mails.push(store.mail(id).await?);
        }
    }
    let mut output = match &mails[..] {
        [stored] if is_shown => show(&view.mail_view(stored), &stored.mail.message),
        _ => list(&mails.iter().map(|it| view.mail_view(it)).collect::<Vec<_>>()),
    };
    for (place, stored) in mails.iter().enumerate() {
        output.json["mails"][place]["path"] = json!(mail::file_of(&app.lab, stored)?);
    }
    Ok(output)
}

async fn run_remotely(lab: &RemoteLab, command: Command) -> Result<Output> {
    let mut mails = Vec::new();
    match command {
        Command::List => mails.extend(lab.list("outbox", "mails").await?.into_iter().rev()),
        Command::Show { id } => {
            let whole: Whole<MailView> = lab.get(&format!("outbox/{id}")).await?;
            return Ok(show(&whole.about, &whole.message));
        }
        Command::Approve { ids } => {
            for id in ids {
                mails.push(lab.post(&format!("outbox/{id}/approve"), &()).await?);
            }
        }
        Command::Drop { id } => mails.push(lab.post(&format!("outbox/{id}/drop"), &()).await?),
    }
    Ok(list(&mails))
}

fn show(mail: &MailView, message: &str) -> Output {
    Output::new(message, json!({ "mails": [mail], "message": message }))
}

fn list(mails: &[MailView]) -> Output {
    let mut table = Table::new(&[">id", "state", "to", "subject"]);
    for mail in mails {
        table.row(&[&mail.id.to_string(), mail.state.word(), &mail.to.join(", "), &mail.subject]);
    }
    let mut text = table.or("The outbox is empty.");
    for mail in mails {
        text.extend(mail.notes().map(|note| format!("mail {}: {note}\n", mail.id)));
    }
    Output::new(text, json!({ "mails": mails }))
}
