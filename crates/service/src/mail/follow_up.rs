//! Tells those who got a report what has become of it, and frees the reports that were kept back.

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_model::finding::{Lifecycle, News, State, StoredFinding};
use slowhound_model::id::MailId;
use slowhound_model::message::Person;
use slowhound_model::submission::Addressee;
use slowhound_report::letter::Letter;
use slowhound_store::{Hold, KvValue, MailState, Purpose, StoredMail, Topic};

use super::Mailer;
use super::report::{confirmation_of, obstacle_to};
use super::write::{Clearance, lock, tell};

/// The events and the sent mails that there were at the last look.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct FollowedUp(i64, i64);

impl KvValue for FollowedUp {
    const KIND: &str = "followed-up";
}

pub async fn follow_up(mailer: Mailer<'_>) -> Result<()> {
    let stamp =
        FollowedUp(mailer.store.count_events().await?, mailer.store.count_sent(0..i64::MAX).await?);
    if mailer.store.kv_get::<FollowedUp>("").await? == stamp {
        return Ok(());
    }
    let _one_at_a_time = mailer.leases.take("follow-up").await?;
    for stored in mailer.store.followed_findings().await? {
        let mut reports = mailer.store.mails_about(stored.id).await?;
        for it in &reports {
            if matches!(it.state, MailState::Held | MailState::Queued)
                && has_been_overtaken(&stored, it)
            {
                withdraw(mailer, &stored, it.id).await?;
            }
        }
        reports.retain(|it| matches!(it.mail.purpose, Purpose::Report { .. }));
        for report in &mut reports {
            free_if_due(mailer, &stored, report).await?;
        }
        reports.retain(|it| it.delivery.sent_at.is_some());
        // One tree's readers need not learn who reads another's.
        reports.sort_by_key(|it| it.tree.clone());
        for of_tree in reports.chunk_by(|one, other| one.tree == other.tree) {
            tell_news(mailer, &stored, of_tree).await?;
        }
    }
    mailer.store.kv_update("", |it: &mut FollowedUp| *it = stamp).await
}

/// Whether it is a follow-up that nobody has had, and that the finding has since belied.
pub async fn is_overtaken(mailer: Mailer<'_>, it: &StoredMail) -> Result<bool> {
    let Some(id) = it.finding else { return Ok(false) };
    Ok(has_been_overtaken(&mailer.store.finding(id).await?, it))
}

fn has_been_overtaken(stored: &StoredFinding, it: &StoredMail) -> bool {
    let is_unsent = it.delivery.sent_at.is_none() && !it.delivery.may_have_left;
    let news = News::in_key(&it.key).filter(|_| is_unsent && it.mail.purpose == Purpose::Notice);
    news.is_some_and(|news| !stored.is_still_true(&stored.lifecycle_in(it.tree.as_deref()), news))
}

async fn withdraw(mailer: Mailer<'_>, stored: &StoredFinding, id: MailId) -> Result<()> {
    let _lock = lock(mailer, id).await?;
    let mut it = mailer.store.mail(id).await?;
    if has_been_overtaken(stored, &it) {
        (it.state, it.delivery.hold) = (MailState::Dropped, Some(Hold::Overtaken));
        mailer.store.update_mail(&it).await?;
    }
    Ok(())
}

async fn revive(mailer: Mailer<'_>, id: MailId) -> Result<()> {
    let _lock = lock(mailer, id).await?;
    let mut it = mailer.store.mail(id).await?;
    if it.delivery.hold == Some(Hold::Overtaken) {
        (it.state, it.delivery.hold) = Clearance::Usual.state_for(mailer, &it.mail);
        mailer.store.update_mail(&it).await?;
    }
    Ok(())
}

async fn free_if_due(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    it: &mut StoredMail,
) -> Result<()> {
    let Purpose::Report { request, .. } = it.mail.purpose else {
        return Ok(());
    };
    if !matches!(
        (it.state, it.delivery.hold),
        (MailState::Held, Some(Hold::Counted))
            | (MailState::Dropped, Some(Hold::CulpritLeft | Hold::Withdrawn))
    ) {
        return Ok(());
    }
    let _lock = lock(mailer, it.id).await?;
    *it = mailer.store.mail(it.id).await?;
    let mut own = stored.sightings().filter(|seen| seen.request == request);
    let is_confirmed = own.any(|seen| confirmation_of(stored, seen).is_some());
    (it.state, it.delivery.hold) = match (it.state, it.delivery.hold) {
        (MailState::Held, Some(Hold::Counted))
            if stored.lifecycle.state == State::Open && is_confirmed =>
        {
            Clearance::Usual.state_for(mailer, &it.mail)
        }
        // It was free to leave when it was dropped.
        (MailState::Dropped, Some(hold @ (Hold::CulpritLeft | Hold::Withdrawn)))
            if (it.tree.is_some() || hold == Hold::Withdrawn)
                && obstacle_to(mailer, stored, request).await?.is_none() =>
        {
            (MailState::Queued, None)
        }
        _ => return Ok(()),
    };
    mailer.store.update_mail(it).await
}

async fn tell_news(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    reports: &[StoredMail],
) -> Result<()> {
    let (first, mut shown) = (&reports[0], stored.clone());
    // It may go to a list, and a reply may have been meant for the lab alone.
    if mailer.lab.tree_if_any(first.tree.as_deref()).is_some_and(|it| it.is_public) {
        shown.withhold_replies();
    }
    let lifecycle = &shown.lifecycle_in(first.tree.as_deref());
    let knows_of_merge = reports
        .iter()
        .any(|it| matches!(it.mail.purpose, Purpose::Report { tells_of_merge: true, .. }));
    let topic_of = |news: News| {
        let tree = first.tree.as_deref().unwrap_or_default();
        Topic::within(stored.id, format!("{tree} {}", news.key()), first.tree.clone())
    };
    let written = mailer.store.mails_about(stored.id).await?;
    let has_had = |news: News| {
        let key = topic_of(news).whole_key();
        written.iter().any(|it| it.key == key && it.state != MailState::Dropped)
    };
    let has_regzbot = matches!(first.mail.purpose, Purpose::Report { has_regzbot: true, .. });
    let news = stored.news(lifecycle, knows_of_merge, has_had);
    let Some(news) = news.filter(|it| has_regzbot || !matches!(it, News::Closed(_))) else {
        return Ok(());
    };
    let topic = topic_of(news);
    if let Some(earlier) = written.iter().find(|it| it.key == topic.whole_key()) {
        return revive(mailer, earlier.id).await;
    }
    let mut addressee = Addressee { thread: first.mail.heading.thread(), ..Addressee::default() };
    for StoredMail { mail, delivery, .. } in reports {
        let is_reached = |it: &&Person| delivery.reached.contains(&it.address);
        addressee.to.extend(mail.heading.to.iter().filter(is_reached).cloned());
        addressee.cc.extend(mail.heading.cc.iter().filter(is_reached).cloned());
    }
    let original = report_of_original(mailer, lifecycle).await?;
    let regzbot = has_regzbot.then_some(original.as_deref());
    let letter =
        Letter::of_follow_up(&first.mail.subject, &stored.finding, lifecycle, news, regzbot);
    tell(mailer, &topic, &addressee, (Purpose::Notice, Clearance::Usual), letter).await
}

/// For a duplicate: where regzbot has the finding that it repeats.
async fn report_of_original(mailer: Mailer<'_>, lifecycle: &Lifecycle) -> Result<Option<String>> {
    let Some(id) = lifecycle.duplicate_of else { return Ok(None) };
    let is_tracked = |it: &StoredMail| {
        let tree = mailer.lab.tree_if_any(it.tree.as_deref());
        it.delivery.sent_at.is_some()
            && matches!(it.mail.purpose, Purpose::Report { has_regzbot: true, .. })
            && tree.is_some_and(|tree| tree.is_public)
    };
    let report = mailer.store.mails_about(id).await?.into_iter().find(is_tracked);
    Ok(report.and_then(|it| mailer.lab.settings.mail.archived(&it.mail.heading.message_id)))
}
