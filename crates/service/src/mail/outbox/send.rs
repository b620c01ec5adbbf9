//! Hands the queued mail to the lab's SMTP server.

use futures::future::BoxFuture;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Event, State};
use slowhound_model::text;
use slowhound_os::clock::{self, DAY, HOUR, MINUTE};
use slowhound_store::{Hold, LEAD, MailState, Purpose, StoredMail};
use tracing::{info, warn};

use super::smtp::{Server, SmtpError};
use super::{catch_up, refresh};
use crate::app::App;
use crate::mail::follow_up::is_overtaken;
use crate::mail::recipients::{is_spared, may_know};
use crate::mail::write::{file_of, lock};

/// One process sends at a time, which keeps the daily cap and the order of the mails.
const SENDER: &str = "outbox";

const LONGEST_BACKOFF: i64 = 4 * HOUR;

/// For the last recipients of a mail that the others have had.
const GIVE_UP_AFTER: i64 = 5 * DAY;

/// Each may have delivered a copy.
const MAX_UNKNOWN_OUTCOMES: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    BackOff,
    TryNow,
}

/// Whether another process is sending, or will within a minute.
pub async fn has_sender(app: &App) -> Result<bool> {
    Ok(app.leases.holder(LEAD).await?.is_some() || app.leases.holder(SENDER).await?.is_some())
}

/// One that fails stays in the outbox, and its error is returned.
pub fn send_queued(app: &App, patience: Patience) -> BoxFuture<'_, Result<()>> {
    Box::pin(async move {
        let Some(server) = Server::of(&app.lab.settings.mail) else {
            return Ok(());
        };
        let (_sender, mut outcome) = (app.leases.take(SENDER).await?, Ok(()));
        let mut outage = None;
        for it in app.store.queued_mails().await? {
            let waits = (1..=LONGEST_BACKOFF).contains(&(it.delivery.retry_at - clock::now()));
            if patience == Patience::BackOff && waits {
                continue;
            }
            if let Err(error) = catch_up(app, &it).await {
                outcome = Err(error);
                continue;
            }
            // Else a restart between the server's answer and the store's write would send it twice.
            let _sending = app.delay_drain().await;
            let _lock = lock(app.mailer(), it.id).await?;
            let mut it = app.store.mail(it.id).await?;
            if it.state != MailState::Queued {
                continue;
            }
            let sent = match is_free_to_leave(app, &mut it).await {
                Ok(true) => deliver(app, &server, &mut it, &mut outage).await,
                other => other.map(drop),
            };
            app.store.update_mail(&it).await?;
            outcome = sent.and(file_of(&app.lab, &it).map(drop)).and(outcome);
        }
        outcome
    })
}

async fn is_free_to_leave(app: &App, it: &mut StoredMail) -> Result<bool> {
    let is_counted = it.delivery.sent_at.is_none()
        && !it.delivery.is_approved
        && it.mail.purpose != Purpose::Owner;
    let cap = app.lab.settings.mail.daily_cap;
    let mut hold = match is_counted && app.store.count_sent(clock::last_day()).await? as u64 >= cap
    {
        true => Some(Hold::DailyCap),
        false => refresh(app, it).await?,
    };
    if hold.is_none() && is_overtaken(app.mailer(), it).await? {
        hold = Some(Hold::Overtaken);
    }
    if hold.is_none() {
        hold = doubt_about(app, it).await?;
    }
    if hold.is_none() && it.delivery.sent_at.is_none() && waiting_for(app, it).await?.is_empty() {
        hold = Some(Hold::OptedOut);
    }
    // The processes that tried have died before they could say so.
    if hold.is_none() && it.delivery.unknown_outcomes >= MAX_UNKNOWN_OUTCOMES {
        hold = Some(Hold::UnknownOutcome);
    }
    if let Some(hold) = hold.filter(|hold| it.delivery.hold != Some(*hold)) {
        info!("mail {} is not sent: {}", it.id, hold.reason());
    }
    it.delivery.hold = hold;
    it.state = match hold {
        None | Some(Hold::DailyCap | Hold::Outdated) => it.state,
        Some(Hold::UnknownOutcome) => MailState::Held,
        Some(_) => MailState::Dropped,
    };
    Ok(hold.is_none())
}

async fn doubt_about(app: &App, it: &StoredMail) -> Result<Option<Hold>> {
    let (Some(id), Purpose::Report { .. } | Purpose::Notice) = (it.finding, &it.mail.purpose)
    else {
        return Ok(None);
    };
    let stored = app.store.finding(id).await?;
    let is_withdrawal = |event: &Event| matches!(event, Event::Moved { state: State::Invalid, .. });
    let withdrawn_at = stored.history.iter().rfind(|entry| is_withdrawal(&entry.1)).map(|it| it.0);
    Ok(match stored.lifecycle.state {
        _ if !stored.is_outdated() => None,
        // What was written since is the retraction.
        State::Invalid => (withdrawn_at > Some(it.created_at)).then_some(Hold::Withdrawn),
        _ if it.delivery.is_vouched_for => None,
        _ => Some(Hold::Outdated),
    })
}

/// Somebody may have opted out since it was written.
async fn waiting_for(app: &App, it: &StoredMail) -> Result<Vec<String>> {
    let mut waiting = Vec::new();
    for address in &it.mail.recipients {
        let is_settled =
            it.delivery.reached.contains(address) || it.delivery.refused.contains(address);
        if !is_settled
            && may_know(app.mailer(), it, address)
            && !is_spared(app.mailer(), address, &it.mail.purpose).await?
        {
            waiting.push(address.clone());
        }
    }
    Ok(waiting)
}

/// After an `outage`, the other mails do not each wait for the server again.
async fn deliver(
    app: &App,
    server: &Server,
    it: &mut StoredMail,
    outage: &mut Option<SmtpError>,
) -> Result<()> {
    let (waiting, was_unknown) = (waiting_for(app, it).await?, it.delivery.may_have_left);
    // First, so that its text stays as it is even if this process dies.
    it.delivery.may_have_left = true;
    it.delivery.unknown_outcomes += 1;
    app.store.update_mail(it).await?;
    let (mut groups, mut setbacks) =
        (Vec::from_iter((!waiting.is_empty()).then_some(waiting)), Vec::new());
    while let Some(group) = groups.pop() {
        let sent = match outage.clone() {
            Some(failure) => Err(failure),
            None => server.send(&it.mail, &group).await,
        };
        *outage = sent.clone().err().filter(|it| matches!(it, SmtpError::Down(_)));
        match sent {
            // One bad address fails the whole, and the answer does not say which.
            Err(SmtpError::Refused(_) | SmtpError::Deferred(_)) if group.len() > 1 => {
                groups.extend(group.into_iter().rev().map(|address| vec![address]));
            }
            Err(failure) => {
                if let SmtpError::Refused(_) = failure {
                    it.delivery.refused.extend(group);
                }
                setbacks.push(failure);
            }
            Ok(()) => {
                info!("mail {} was sent to {}", it.id, group.join(", "));
                it.delivery.sent_at.get_or_insert(clock::now());
                it.delivery.reached.extend(group);
                app.store.update_mail(it).await?;
            }
        }
    }
    let is_unknown = setbacks.iter().any(|it| matches!(it, SmtpError::Unknown(_)));
    it.delivery.may_have_left = was_unknown || is_unknown;
    it.delivery.unknown_outcomes -= u32::from(!is_unknown);
    settle(it, &setbacks)
}

fn settle(it: &mut StoredMail, setbacks: &[SmtpError]) -> Result<()> {
    let (id, delivery, now) = (it.id, &mut it.delivery, clock::now());
    let passing = setbacks.iter().find(|it| !matches!(it, SmtpError::Refused(_)));
    delivery.last_error = passing.or(setbacks.first()).map(|failure| {
        let (SmtpError::Down(reason)
        | SmtpError::Unknown(reason)
        | SmtpError::Deferred(reason)
        | SmtpError::Refused(reason)) = failure;
        text::one_line(reason)
    });
    let reason = delivery.last_error.clone().unwrap_or_default();
    let is_hopeless = delivery.sent_at.is_some_and(|time| time + GIVE_UP_AFTER < now);
    let next = match (passing, delivery.sent_at) {
        _ if delivery.unknown_outcomes >= MAX_UNKNOWN_OUTCOMES => {
            (it.state, delivery.hold) = (MailState::Held, Some(Hold::UnknownOutcome));
            "it may have arrived, so it is held until you approve or drop it"
        }
        (Some(_), _) if !is_hopeless => {
            delivery.retry_at = now + (MINUTE << delivery.tries.min(10)).min(LONGEST_BACKOFF);
            delivery.tries += 1;
            "`serve` tries again"
        }
        (_, Some(_)) => {
            if !setbacks.is_empty() {
                warn!("mail {id} did not reach everybody: {reason}");
            }
            it.state = MailState::Sent;
            return Ok(());
        }
        (_, None) => {
            (it.state, delivery.refused) = (MailState::Held, Vec::new());
            "it is held until you approve or drop it"
        }
    };
    warn!("mail {id} was not sent");
    Err(Error::lab(reason).hint(format_args!("mail {id} is in the outbox; {next}")))
}
