//! Carries out the command of a reply. Safe to repeat.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::finding::{Event, Glance, State, StoredFinding, is_name_of};
use slowhound_model::message::{Command, Message, NamedCommit, PatchSet, Person, bare_address};
use slowhound_model::submission::{Addressee, Submission};
use slowhound_model::text::{self, short_hash};
use slowhound_os::clock::{self, HOUR};
use slowhound_report::letter::Letter;
use slowhound_runner::machine::Machine;
use slowhound_store::{Purpose, Reply, ReplyState, Topic};
use tracing::info;

use crate::app::App;
use crate::lab::Tree;
use crate::mail::compose::sender_of;
use crate::mail::recipients::{OptedOut, is_spared};
use crate::mail::write::{mails_about, remark, tell_owner};
use crate::submit::{self, Asker, Fix};

enum Done {
    /// The sender is told this.
    Remark(String),
    /// Another mail will tell the sender.
    Quietly(String),
    Waits(String),
    /// More of its patches are on their way.
    Later,
}

pub fn act_on(app: &App, mut reply: Reply) -> BoxFuture<'_, Result<Reply>> {
    Box::pin(async move {
        app.store.record_reply(&mut reply).await?;
        let (message, is_trusted) = (&reply.message, reply.proof.is_some() || reply.is_approved);
        let command = Command::in_text(&message.text);
        // An answer to a forged sender would be spam. And a plain reply must not read its finding's
        // history, which grows with each.
        let addressee = match is_trusted && command.is_some() {
            true => Some(addressee_of(app, &reply).await?),
            false => None,
        };
        let done = match (command, &addressee) {
            (None, _) => Ok(Done::Quietly("it has no command".to_owned())),
            (Some(Err(problem)), _) => Err(Error::input(problem)),
            (Some(Ok(_)), None) => {
                Ok(Done::Waits("its sender is not allowed, or not proven".to_owned()))
            }
            (Some(Ok(command)), Some(addressee)) => {
                carry_out(app, &reply, command, addressee).await
            }
        };

        let own = bare_address(sender_of(&app.lab.settings.mail)?.email.as_ref());
        let is_addressed = message.recipients.iter().any(|it| bare_address(it) == own);
        let note_of = |error: &Error| text::one_line(&error.message.replace("\nhint:", ";"));
        let remark_of = |words: &str| Some(Letter::of_remark(&message.subject, words));
        let (state, letter, note) = match done {
            Ok(Done::Remark(words)) => (ReplyState::Done, remark_of(&words), words),
            Ok(Done::Later) => return Ok(reply),
            Ok(Done::Quietly(note)) => (ReplyState::Done, None, note),
            Ok(Done::Waits(reason)) => {
                let words = format!("This waits for the approval of the lab's owner: {reason}.");
                (ReplyState::Held, remark_of(&words), reason)
            }
            Err(error) if error.code == Code::BadInput => {
                let is_ours = is_addressed
                    || reply.is_approved
                    || reply.proof.as_deref().is_some_and(|it| it != DKIM);
                let refusal = is_ours.then(|| Letter::of_refusal(&message.subject, &error));
                (ReplyState::Done, refusal, note_of(&error))
            }
            // A fault of the lab's is the owner's to hear of.
            Err(error) => (ReplyState::Held, None, note_of(&error)),
        };
        if let Some((letter, addressee)) = letter.zip(addressee) {
            let key = format!("reply {} {}", reply.id, state.word());
            let topic = Topic::new(key, reply.finding, None);
            remark(app.mailer(), &topic, &addressee, letter).await?;
        }
        // The trees' addresses may be lists, which a stranger must not be able to make us write to.
        if state == ReplyState::Held
            && !reply.is_approved
            && !app.lab.settings.mail.owner.is_empty()
        {
            let key = format!("held replies {}", clock::now() / HOUR);
            let letter = Letter::of_held_reply(reply.id, &message.from.address, &note);
            tell_owner(app.mailer(), &Topic::new(key, None, None), letter).await?;
        }
        info!("reply {} from {} is {}: {note}", reply.id, message.from.address, state.word());
        (reply.state, reply.note) = (state, note);
        app.store.put_reply(&reply).await.map(|()| reply)
    })
}

/// The sender, and of those whom the sender told, the ones who have had the finding's mail.
async fn addressee_of(app: &App, Reply { message, finding, .. }: &Reply) -> Result<Addressee> {
    let mails = mails_about(app.mailer(), *finding).await?;
    let readers = mails.iter().flat_map(|it| &it.delivery.reached);
    let mut cc = Vec::new();
    for address in readers.filter(|it| message.recipients.contains(&it.to_lowercase())) {
        if !is_spared(app.mailer(), address, &Purpose::Notice).await? {
            cc.push(Person { name: String::new(), address: address.clone() });
        }
    }
    // No signature need cover `Reply-To`.
    let is_public = match finding {
        Some(id) => app.queries().is_public(&app.store.finding(*id).await?.finding).await?,
        None => true,
    };
    let to = if is_public { message.correspondent() } else { &message.from };
    let (to, subject) = (vec![to.clone()], Some(message.subject.clone()));
    Ok(Addressee { to, cc, subject, thread: message.thread(), is_unasked: false })
}

/// Those in the mail, or those of the series that it is part of. None while more may come.
async fn patches_of(app: &App, reply: &Reply) -> Result<Option<PatchSet>> {
    let mut others = app.store.replies(None).await?;
    let is_as_good = |it: &Reply| {
        it.message.from == reply.message.from && (it.proof.is_some() || reply.is_approved)
    };
    others.retain(|it| it.finding == reply.finding && is_as_good(it));
    let messages: Vec<Message> = others.into_iter().map(|it| it.message).collect();
    let series = PatchSet::all_in(&messages).into_iter().find(|set| set.has(&reply.message.id));
    let set = series.unwrap_or_else(|| PatchSet::of_reply(&reply.message));
    match set.patches() {
        Err(_) if reply.received_at + HOUR > clock::now() => Ok(None),
        Err(error) => Err(error),
        Ok(patches) if patches.is_empty() => Err(Error::input("the mail has no patch")
            .hint("put one in the text or attach it, or give a URL and a branch")),
        Ok(_) => Ok(Some(set)),
    }
}

async fn carry_out(
    app: &App,
    reply: &Reply,
    command: Command,
    addressee: &Addressee,
) -> Result<Done> {
    let (store, sender) = (&app.store, reply.message.from.address.clone());
    let id = reply.finding.ok_or_else(|| {
        Error::input("this mail replies to no report of this lab")
            .hint("for a series, reply to the report under the patch")
    });
    Ok(match command {
        Command::MuteSender => {
            store.kv_update(&sender.to_lowercase(), |it: &mut OptedOut| it.0 = true).await?;
            Done::Remark(format!(
                "{sender} gets no more mail from this lab, but for answers to its own."
            ))
        }
        Command::MuteFinding => {
            let id = id?;
            app.store.add_event_once(id, &Event::Muted { sender }).await?;
            Done::Remark(format!(
                "Nobody gets more mail about finding {id}, unless it proves wrong."
            ))
        }
        Command::Accept(reason) => {
            let id = id?;
            app.admin().rule(id, State::Accepted, &reason, Some(&sender)).await?;
            Done::Remark(format!("Finding {id} is accepted, and is the baseline from now on."))
        }
        Command::Invalid(reason) => {
            app.admin().rule(id?, State::Invalid, &reason, Some(&sender)).await?;
            Done::Quietly("the finding is invalid, and its report is retracted".to_owned())
        }
        Command::Duplicate(of) => {
            let id = id?;
            app.admin().rule_duplicate(id, of, Some(&sender)).await?;
            Done::Remark(format!("Finding {id} is a duplicate of finding {of}."))
        }
        Command::Fix(named) => {
            Done::Remark(name_fix(app, &store.finding(id?).await?, &named, reply).await?)
        }
        Command::Test(branch) => {
            let stored = store.finding(id?).await?;
            let machine = app.lab.machine(&stored.finding.machine.name)?;
            machine.require_fit_for_untrusted()?;
            let source = match branch {
                Some((url, branch)) => {
                    Fix::Branch { url: app.lab.settings.submissions.allowed_url(&url)?, branch }
                }
                None => match patches_of(app, reply).await? {
                    Some(set) => Fix::Patches(set),
                    None => return Ok(Done::Later),
                },
            };
            if let Some(reason) = hold_on(app, &stored, reply, &machine).await? {
                return Ok(Done::Waits(reason));
            }
            let (mail, answer_to) = (&reply.message.id, addressee.clone());
            taken_up(app, &submit::submit_fix(app, &stored, mail, source, answer_to).await?).await?
        }
        Command::Rerun(variation) => {
            let stored = store.finding(id?).await?;
            let machine = machine_for(app, &stored, variation.machine.as_ref())?;
            machine.require_fit_for_untrusted()?;
            if let Some(reason) = hold_on(app, &stored, reply, &machine).await? {
                return Ok(Done::Waits(reason));
            }
            let asker = Asker::Sender(reply.message.id.clone(), addressee.clone());
            taken_up(app, &submit::submit_rerun(app, &stored, variation, asker).await?).await?
        }
    })
}

/// Why a command that boots kernels waits for the owner.
async fn hold_on(
    app: &App,
    stored: &StoredFinding,
    reply: &Reply,
    machine: &Machine,
) -> Result<Option<String>> {
    Ok(if !may_be_told(app, stored, reply).await? {
        Some("the finding is private, and the lab has not named its sender".to_owned())
    } else if !machine.is_guest() && !reply.is_approved {
        Some(format!("it would boot submitted code on {}, which is hardware", machine.name))
    } else {
        None
    })
}

async fn taken_up(app: &App, submission: &Submission) -> Result<Done> {
    let request = submit::requests_of(app, submission).await?.first().copied();
    Ok(Done::Quietly(format!("request {} tests it", request.unwrap_or_default())))
}

/// A sender may know those of the finding's tree, of the public trees and of submissions. Of any other,
/// the answer must not tell that it exists.
fn machine_for(app: &App, stored: &StoredFinding, wanted: Option<&String>) -> Result<Arc<Machine>> {
    let (finding, settings) = (&stored.finding, &app.lab.settings);
    let is_own = |tree: &Tree| finding.origin.as_ref().is_some_and(|it| it.tree == tree.name);
    let of_trees =
        settings.trees.iter().filter(|it| it.is_public || is_own(it)).flat_map(|it| &it.machines);
    let known = BTreeSet::from_iter(
        of_trees.chain(&settings.submissions.machines).chain([&finding.machine.name]),
    );
    match wanted.unwrap_or(&finding.machine.name) {
        name if known.contains(name) => app.lab.machine(name),
        name => {
            let advice = text::suggest(name, known);
            Err(Error::input(format!(
                "`{}` is no machine that a reply may ask for; {advice}",
                text::short_line(name, 60)
            )))
        }
    }
}

/// An answer may have the finding's numbers or its tree's commits, and a wildcard in `mail.allow`
/// names nobody.
async fn may_be_told(app: &App, stored: &StoredFinding, reply: &Reply) -> Result<bool> {
    let sender = &reply.message.from.address;
    let mails = app.store.mails_about(stored.id).await?;
    let reports = mails.iter().filter(|it| matches!(it.mail.purpose, Purpose::Report { .. }));
    Ok(reply.is_approved
        || reply.proof.as_deref() != Some(DKIM)
        || app.lab.settings.mail.names(sender)
        || reports.flat_map(|it| &it.delivery.reached).any(|it| it.eq_ignore_ascii_case(sender))
        || app.queries().is_public(&stored.finding).await?)
}

/// Returns what the sender is told. Only the trees that the sender may know of are looked at now.
async fn name_fix(
    app: &App,
    stored: &StoredFinding,
    named: &NamedCommit,
    reply: &Reply,
) -> Result<String> {
    let (own_tree, culprits) =
        (stored.finding.origin.as_ref().map(|it| &it.tree), stored.lifecycle.culprits());
    let mut heads = app.mirror.heads_with(&culprits).await?;
    heads.retain(|head| own_tree == Some(&head.tree) || app.lab.is_open(&head.tree));
    let range = (heads.into_iter().map(|it| it.commit).collect(), culprits);
    let mut names: Vec<String> = named.names().cloned().collect();
    let wanted = names.clone();
    let is_named =
        move |it: &Glance| wanted.iter().any(|name| is_name_of(name, &it.hash, &it.subject));
    let found = app.mirror.glance(range, 0, Default::default(), is_named).await?;
    // The hash is the surer of the two.
    let matched = names.iter().find_map(|name| {
        Some((name.clone(), found.iter().find(|it| is_name_of(name, &it.hash, &it.subject))?))
    });
    let words = match matched {
        Some((name, Glance { hash, subject, .. })) => {
            names = vec![name];
            let commit = match may_be_told(app, stored, reply).await? {
                true => format!("{} (\"{subject}\")", short_hash(hash)),
                false => "That commit".to_owned(),
            };
            format!("{commit} is on a watched branch, and it is measured as the fix.")
        }
        None => format!(
            "No commit after the culprit on a watched branch matches \"{}\". If one comes, it is measured as the fix. If it should be there already, send its hash.",
            names.join("\" or \"")
        ),
    };
    for name in names {
        let sender = reply.message.from.address.clone();
        app.store.add_event_once(stored.id, &Event::FixNamed { name, sender }).await?;
    }
    Ok(words)
}

/// A reply's proof, if it is not a token.
pub(super) const DKIM: &str = "DKIM";
