//! Writes mail into the outbox.

use std::fs;
use std::path::PathBuf;

use lettre::message::Mailbox;
use slowhound_model::error::{Context, Result};
use slowhound_model::id::{FindingId, MailId};
use slowhound_model::submission::Addressee;
use slowhound_model::ticket::{Ticket, Trigger};
use slowhound_os::clock;
use slowhound_report::letter::Letter;
use slowhound_store::{Hold, Lease, Mail, MailState, Purpose, StoredMail, Topic};
use tracing::info;

use super::Mailer;
use super::compose::{self, person_of, sender_of};
use super::recipients::heading;
use crate::lab::Lab;

/// In a day, about one finding. It ends a loop with a robot that does not own up to being one.
const MAX_ANSWERS: usize = 10;

#[derive(Clone, Copy)]
pub(super) enum Clearance {
    /// As `mail.send` has it.
    Usual,
    Unmoderated,
    Held(Hold),
}

/// In the finding's thread, if there is one.
pub async fn tell_these(
    mailer: Mailer<'_>,
    to: &[Mailbox],
    topic: &Topic,
    letter: Letter,
) -> Result<()> {
    let to = to.iter().map(person_of).collect();
    let addressee =
        Addressee { to, thread: thread_of(mailer, topic).await?, ..Addressee::default() };
    tell(mailer, topic, &addressee, (Purpose::Notice, Clearance::Usual), letter).await
}

/// The owner need not approve mail to the owner. If none is named, the addresses of the tree that
/// it is about stand in.
pub async fn tell_owner(mailer: Mailer<'_>, topic: &Topic, letter: Letter) -> Result<()> {
    let tree = mailer.lab.tree_if_any(topic.tree.as_deref());
    let (to, clearance) = match &mailer.lab.settings.mail.owner[..] {
        [] => (tree.map_or(&[][..], |tree| &tree.mail_to), Clearance::Usual),
        owner => (owner, Clearance::Unmoderated),
    };
    let addressee = Addressee { to: to.iter().map(person_of).collect(), ..Addressee::default() };
    tell(mailer, topic, &addressee, (Purpose::Owner, clearance), letter).await
}

/// `is_unconfirmed` says that it tells of a change that only an emulator has shown.
pub async fn answer(
    mailer: Mailer<'_>,
    topic: &Topic,
    addressee: &Addressee,
    letter: Letter,
    is_unconfirmed: bool,
) -> Result<()> {
    let how = match addressee.is_unasked {
        true if is_unconfirmed => (Purpose::Notice, Clearance::Held(Hold::Counted)),
        true => (Purpose::Notice, Clearance::Usual),
        false => (Purpose::Answer, Clearance::Usual),
    };
    tell(mailer, topic, addressee, how, letter).await
}

/// What answers a reply at once.
pub async fn remark(
    mailer: Mailer<'_>,
    topic: &Topic,
    addressee: &Addressee,
    letter: Letter,
) -> Result<()> {
    let earlier = mails_about(mailer, topic.finding).await?;
    let today = earlier.iter().filter(|it| {
        it.mail.purpose == Purpose::Answer && clock::last_day().contains(&it.created_at)
    });
    let is_busy = today.count() >= MAX_ANSWERS;
    let clearance = if is_busy { Clearance::Held(Hold::BusyThread) } else { Clearance::Usual };
    tell(mailer, topic, addressee, (Purpose::Answer, clearance), letter).await
}

/// For a head whose ticket is done, if its tree asks for that and it has no news.
pub async fn tell_of_tested_head(mailer: Mailer<'_>, ticket: &Ticket) -> Result<()> {
    let tree = mailer.lab.tree_if_any(ticket.tree.as_deref()).filter(|tree| tree.mail_tested);
    let (Some(tree), Trigger::Head { commit, .. }, Some((base, _))) =
        (tree, &ticket.trigger, &ticket.notes.base)
    else {
        return Ok(());
    };
    let findings = mailer.store.followed_findings().await?;
    let mut sightings = findings.iter().flat_map(|stored| stored.sightings());
    if ticket.notes.cases.is_empty()
        || ticket.notes.has_news
        || sightings.any(|seen| seen.head.as_ref() == Some(commit))
    {
        return Ok(());
    }
    let key = format!("tested {} {commit}", ticket.slot);
    let topic = Topic::new(key, None, Some(tree.name.clone()));
    let letter = Letter::of_tested_head(&ticket.title, base, &ticket.machine, &ticket.notes.cases);
    tell_these(mailer, &tree.mail_to, &topic, letter).await
}

pub(super) async fn tell(
    mailer: Mailer<'_>,
    topic: &Topic,
    addressee: &Addressee,
    (purpose, clearance): (Purpose, Clearance),
    letter: Letter,
) -> Result<()> {
    let identity = match topic.finding.filter(|_| topic.is_within_finding) {
        Some(id) => topic.lasting_key(&mailer.store.finding(id).await?),
        None => [&*topic.whole_key(), &addressee.thread.concat(), &letter.subject, &letter.body]
            .join("\n"),
    };
    let heading = heading(mailer, addressee, &purpose, &identity).await?;
    let mail =
        compose::compose(&sender_of(&mailer.lab.settings.mail)?, heading, purpose, letter, None)?;
    enqueue(mailer, topic, &mail, clearance).await.map(drop)
}

/// A finding has one thread, under its first mail.
pub(super) async fn thread_of(mailer: Mailer<'_>, topic: &Topic) -> Result<Vec<String>> {
    let mails = mails_about(mailer, topic.finding).await?;
    let first = mails.iter().find(|it| it.state != MailState::Dropped);
    Ok(first.map(|it| it.mail.heading.thread()).unwrap_or_default())
}

pub async fn mails_about(mailer: Mailer<'_>, id: Option<FindingId>) -> Result<Vec<StoredMail>> {
    let Some(id) = id else { return Ok(Vec::new()) };
    mailer.store.mails_about(id).await
}

impl Clearance {
    pub fn state_for(self, mailer: Mailer<'_>, mail: &Mail) -> (MailState, Option<Hold>) {
        match self {
            Self::Held(hold) => (MailState::Held, Some(hold)),
            _ if mail.recipients.is_empty() => (MailState::Held, None),
            Self::Usual if !mailer.lab.settings.mail.automatic => (MailState::Held, None),
            Self::Usual | Self::Unmoderated => (MailState::Queued, None),
        }
    }
}

/// Does nothing new if the topic has had its mail.
pub(super) async fn enqueue(
    mailer: Mailer<'_>,
    topic: &Topic,
    mail: &Mail,
    clearance: Clearance,
) -> Result<StoredMail> {
    let stored = mailer.store.add_mail(topic, clearance.state_for(mailer, mail), mail).await?;
    let path = file_of(mailer.lab, &stored)?;
    if stored.mail == *mail {
        info!("mail {} is {} in the outbox: {}", stored.id, stored.state.word(), path.display());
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

/// Held while the mail is changed or sent, so that it is not sent twice or after it was dropped.
pub async fn lock(mailer: Mailer<'_>, mail: MailId) -> Result<Lease> {
    mailer.leases.take(&format!("mail-{mail}")).await
}
