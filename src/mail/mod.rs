//! Writing mail into the outbox, and sending what may leave.

mod compose;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use tracing::{info, warn};
use url::Url;

pub use compose::sender_of;

use crate::error::{Context, Error, Result};
use crate::lab::{Lab, Tree};
use crate::process::Lock;
use crate::report::{self, Finding, Letter};
use crate::store::{Mail, MailState, Store, StoredMail, Topic};
use crate::text;

const SMTP_DEADLINE: Duration = Duration::from_secs(120);

/// A finding's report. Does nothing new if the topic has had its mail.
pub async fn write(
    lab: &Lab,
    store: &Store,
    tree: &Tree,
    topic: &Topic,
    finding: &Finding,
) -> Result<StoredMail> {
    let settings = &lab.settings.mail;
    let (from, author) =
        (sender_of(settings)?, compose::author_of(finding).filter(|_| tree.mail_authors));
    // A change in path length alone is not put to people outside the lab unasked.
    let is_doubtful = author.is_some() && finding.machine.counted && finding.culprit().is_some();
    let owner = settings.owner.iter().filter(|_| finding.is_without_culprit());
    let to: Vec<Mailbox> = tree.mail_to.iter().chain(owner).cloned().collect();
    let letter = Letter {
        subject: report::subject(finding),
        body: report::body(finding, &from.to_string()),
    };
    let mail = compose::compose(letter, from, &to, author)?;
    post(lab, store, topic, &mail, settings.automatic && !is_doubtful).await
}

/// To the tree's addresses.
pub async fn tell_tree(
    lab: &Lab,
    store: &Store,
    tree: &Tree,
    topic: &Topic,
    letter: Letter,
) -> Result<()> {
    let mail = compose::compose(letter, sender_of(&lab.settings.mail)?, &tree.mail_to, None)?;
    post(lab, store, topic, &mail, lab.settings.mail.automatic).await.map(drop)
}

/// The owner need not approve mail to the owner. If none is named, the trees' addresses stand in.
pub async fn tell_owner(lab: &Lab, store: &Store, topic: &Topic, letter: Letter) -> Result<()> {
    let settings = &lab.settings.mail;
    let to = match settings.owner.is_empty() {
        true => lab.settings.trees.iter().flat_map(|tree| tree.mail_to.clone()).collect(),
        false => settings.owner.clone(),
    };
    let mail = compose::compose(letter, sender_of(settings)?, &to, None)?;
    post(lab, store, topic, &mail, settings.automatic || !settings.owner.is_empty()).await.map(drop)
}

async fn post(
    lab: &Lab,
    store: &Store,
    topic: &Topic,
    mail: &Mail,
    may_leave: bool,
) -> Result<StoredMail> {
    let state =
        if may_leave && !mail.recipients.is_empty() { MailState::Queued } else { MailState::Held };
    let stored = store.add_mail(topic, state, mail).await?;
    let path = file_of(lab, &stored)?;
    if stored.mail == *mail {
        info!("mail {} is {} in the outbox: {}", stored.id, state.word(), path.display());
    }
    Ok(stored)
}

/// The mail as a file, written now if it is not there.
pub fn file_of(lab: &Lab, stored: &StoredMail) -> Result<PathBuf> {
    let outbox = lab.state().join("outbox");
    let path = outbox.join(format!("{}.eml", stored.id));
    let text = stored.mail.message.replace("\r\n", "\n");
    if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
        fs::create_dir_all(&outbox).or_lab_at("create", &outbox)?;
        fs::write(&path, text).or_lab_at("write", &path)?;
    }
    Ok(path)
}

/// Held while a mail's state is changed, so that none is sent twice or after it was dropped.
pub async fn lock(lab: &Lab) -> Result<Lock> {
    Lock::exclusive(&lab.lock_path("outbox")).await
}

/// Tries every queued mail. One that fails stays in the outbox, and its error is returned.
pub async fn send_queued(lab: &Lab, store: &Store) -> Result<()> {
    let Some(server) = &lab.settings.mail.smtp else {
        return Ok(());
    };
    let _lock = lock(lab).await?;
    let mut outcome = Ok(());
    for StoredMail { id, mail, .. } in store.queued_mails().await? {
        let (state, reason, next) = match send(server, &mail).await {
            Ok(Delivery::Accepted) => {
                store.set_mail_state(id, MailState::Sent, None).await?;
                info!("mail {id} was sent to {}", mail.recipients.join(", "));
                continue;
            }
            Ok(Delivery::Refused(reason)) => {
                (MailState::Held, reason, "it is held until you approve or drop it")
            }
            Err(error) => (MailState::Queued, error.message, "`serve` tries again"),
        };
        let reason = text::one_line(&reason);
        warn!("mail {id} was not sent");
        store.set_mail_state(id, state, Some(reason.clone())).await?;
        outcome = Err(Error::lab(reason).hint(format_args!("mail {id} is in the outbox; {next}")));
    }
    outcome
}

enum Delivery {
    Accepted,
    /// For good: trying again would get the same answer.
    Refused(String),
}

async fn send(server: &Url, mail: &Mail) -> Result<Delivery> {
    let doing = format!("cannot send mail through {}", server.host_str().unwrap_or_default());
    let address = |text: &String| text.parse::<Address>().or_lab(&doing);
    let recipients = mail.recipients.iter().map(address).collect::<Result<_>>()?;
    let envelope = Envelope::new(Some(address(&mail.sender)?), recipients).or_lab(&doing)?;
    let transport =
        AsyncSmtpTransport::<Tokio1Executor>::from_url(server.as_str()).or_lab(&doing)?;
    let transport = transport.build::<Tokio1Executor>();
    // The transport ends the last line itself.
    let message = mail.message.strip_suffix("\r\n").unwrap_or(&mail.message);
    let sending = transport.send_raw(&envelope, message.as_bytes());
    match tokio::time::timeout(SMTP_DEADLINE, sending).await.or_lab(&doing)? {
        Err(cause) if cause.is_permanent() => Ok(Delivery::Refused(format!("{doing}: {cause}"))),
        sent => sent.or_lab(&doing).map(|_| Delivery::Accepted),
    }
}
