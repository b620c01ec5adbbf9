//! Takes replies out of the lab's Maildir, and settles who wrote them.

mod commands;

use std::fs::{self, DirEntry};
use std::path::Path;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::{FindingId, ReplyId};
use slowhound_model::message::{
    Command, Credentials, MAX_MESSAGE_BYTES, Message, Person, bare_address,
};
use slowhound_model::submission::Addressee;
use slowhound_os::clock;
use slowhound_report::letter::Letter;
use slowhound_store::{Lease, Reply, ReplyState, Role, Topic};
use tracing::{info, warn};

use super::compose::sender_of;
use super::write::remark;
use crate::app::App;
use commands::DKIM;

async fn lock(app: &App) -> Result<Lease> {
    app.leases.take("inbox").await
}

/// A mail moves to `cur/` once it is stored, and is acted on after that.
pub async fn read_inbox(app: &App) -> Result<()> {
    let Some(maildir) = &app.lab.settings.mail.inbox else {
        return Ok(());
    };
    let (_lock, new, seen) = (lock(app).await?, maildir.join("new"), maildir.join("cur"));
    // A mail server makes the Maildir with its first mail.
    let entries = new.exists().then(|| fs::read_dir(&new)).transpose().or_lab_at("read", &new)?;
    let is_mail =
        |it: &DirEntry| it.path().is_file() && !it.file_name().as_encoded_bytes().starts_with(b".");
    let dated = |it: DirEntry| (it.metadata().and_then(|it| it.modified()).ok(), it.file_name());
    let mut files: Vec<_> =
        entries.into_iter().flatten().flatten().filter(is_mail).map(dated).collect();
    files.sort();
    let mut outcome = Ok(());
    for (_, mut name) in files {
        let path = new.join(&name);
        name.push(":2,S");
        let taken = take_in(app, &path).await.and_then(|()| {
            fs::create_dir_all(&seen)
                .and_then(|()| fs::rename(&path, seen.join(name)))
                .or_lab_at("move", &path)
        });
        outcome = outcome.and(taken);
    }
    for reply in app.store.replies(Some(ReplyState::New)).await? {
        outcome = outcome.and(commands::act_on(app, reply).await.map(drop));
    }
    outcome
}

async fn take_in(app: &App, path: &Path) -> Result<()> {
    if fs::metadata(path).or_lab_at("read", path)?.len() > MAX_MESSAGE_BYTES as u64 {
        warn!("{} is larger than {} MiB, and is not read", path.display(), MAX_MESSAGE_BYTES >> 20);
        return Ok(());
    }
    let parsed = Message::parse(&fs::read(path).or_lab_at("read", path)?);
    let Some((message, credentials)) = parsed.filter(|it| !it.0.from.address.is_empty()) else {
        warn!("{} is not a mail with a sender", path.display());
        return Ok(());
    };
    let own = bare_address(sender_of(&app.lab.settings.mail)?.email.as_ref());
    for secret in credentials.exposed(&own) {
        revoke_exposed(app, secret, &message).await?;
    }
    if message.is_automatic
        || bare_address(&message.from.address) == own
        || app.store.mail_with_id(&message.id).await?.is_some()
    {
        info!("{} is the lab's own mail, a program's or a bounce", message.id);
        return Ok(());
    }
    let (finding, proof) =
        (finding_of(app, &message).await?, proof_of(app, &message, &credentials).await?);
    let (id, is_unrecorded) = match app.store.reply_with_id(&message.id).await? {
        None if finding.is_some() || Command::in_text(&message.text).is_some() => {
            (ReplyId::default(), true)
        }
        // A list may have broken the signature of the copy that came first.
        Some(first)
            if first.proof.is_none()
                && proof.is_some()
                && matches!(first.state, ReplyState::New | ReplyState::Held) =>
        {
            (first.id, first.is_unrecorded || first.finding != finding)
        }
        _ => return Ok(()),
    };
    let reply = Reply {
        id,
        state: ReplyState::New,
        finding,
        message,
        proof,
        is_approved: false,
        is_unrecorded,
        received_at: clock::now(),
        note: String::new(),
    };
    app.store.put_reply(&reply).await
}

async fn revoke_exposed(app: &App, secret: &str, message: &Message) -> Result<()> {
    let Some(token) = app.store.valid_token(secret).await? else { return Ok(()) };
    app.store.revoke_token(&token.name).await?;
    warn!("the token {} is revoked: {} has shown it to other recipients", token.name, message.id);
    let Some(address) = token.address else { return Ok(()) };
    let addressee =
        Addressee { to: vec![Person { name: String::new(), address }], ..Addressee::default() };
    let key = format!("exposed {} {}", token.name, token.created_at);
    let letter = Letter::of_exposed_token(&token.name, &message.id);
    remark(app.mailer(), &Topic::new(key, None, None), &addressee, letter).await
}

async fn finding_of(app: &App, message: &Message) -> Result<Option<FindingId>> {
    for id in message.references.iter().rev() {
        let ours = app.store.mail_with_id(id).await?.and_then(|mail| mail.finding);
        let finding = ours.or(app.store.reply_with_id(id).await?.and_then(|reply| reply.finding));
        if finding.is_some() {
            return Ok(finding);
        }
    }
    Ok(None)
}

async fn proof_of(
    app: &App,
    message: &Message,
    credentials: &Credentials,
) -> Result<Option<String>> {
    let (settings, sender) = (&app.lab.settings.mail, &message.from.address);
    for secret in &credentials.tokens {
        // Whoever replies to all sends the token of the mail before.
        if let Some(token) = app.store.valid_token(secret).await?
            && token.role == Role::Mail
            && token.address.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(sender))
        {
            return Ok(Some(format!("the token {}", token.name)));
        }
    }
    let is_signed =
        settings.authserv_id.as_ref().is_some_and(|server| credentials.is_signed(server));
    Ok((is_signed && settings.allows(sender, credentials.is_relayed)).then(|| DKIM.to_owned()))
}

/// The owner's word on a command that is held.
pub async fn decide_on_reply(app: &App, id: ReplyId, is_approved: bool) -> Result<Reply> {
    let _lock = lock(app).await?;
    let mut reply = app.store.reply(id).await?;
    if reply.state == ReplyState::Done {
        return Err(Error::input(format!("reply {id} is done already: {}", reply.note)));
    }
    (reply.is_approved, reply.state) =
        (is_approved, if is_approved { ReplyState::New } else { ReplyState::Dropped });
    app.store.put_reply(&reply).await?;
    if is_approved { commands::act_on(app, reply).await } else { Ok(reply) }
}
