//! Tells those who got a report what has become of it, and frees the reports that were kept back.

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_model::finding::{Life, News, State, StoredFinding};
use slowhound_model::submission::Addressee;
use slowhound_report::letter::Letter;
use slowhound_store::{Hold, MailState, Mark, Purpose, StoredMail, Topic};

use super::report::{confirmation_of, obstacle_to};
use super::{Clearance, Desk, lock, tell};

/// The events and the sent mails that there were at the last look.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct FollowedUp(i64, i64);

impl Mark for FollowedUp {
    const KIND: &str = "followed-up";
}

pub async fn follow_up(desk: Desk<'_>) -> Result<()> {
    let stamp =
        FollowedUp(desk.store.count_events().await?, desk.store.count_sent(0..i64::MAX).await?);
    if desk.store.mark::<FollowedUp>("").await? == stamp {
        return Ok(());
    }
    let _one_at_a_time = desk.leases.take("follow-up").await?;
    for stored in desk.store.followed_findings().await? {
        let mut reports = desk.store.mails_about(stored.id).await?;
        for it in &reports {
            if matches!(it.state, MailState::Held | MailState::Queued)
                && has_been_overtaken(&stored, it)
            {
                withdraw(desk, &stored, it.id).await?;
            }
        }
        reports.retain(|it| matches!(it.mail.purpose, Purpose::Report { .. }));
        for report in &mut reports {
            free_if_due(desk, &stored, report).await?;
        }
        reports.retain(|it| it.delivery.sent_at.is_some());
        // One tree's readers need not learn who reads another's.
        reports.sort_by_key(|it| it.tree.clone());
        for of_tree in reports.chunk_by(|one, other| one.tree == other.tree) {
            tell_news(desk, &stored, of_tree).await?;
        }
    }
    desk.store.change_mark("", |it: &mut FollowedUp| *it = stamp).await
}

/// Whether it is a follow-up that nobody has had, and that the finding has since belied.
pub async fn is_overtaken(desk: Desk<'_>, it: &StoredMail) -> Result<bool> {
    match it.finding {
        Some(id) => Ok(has_been_overtaken(&desk.store.finding(id).await?, it)),
        None => Ok(false),
    }
}

fn has_been_overtaken(stored: &StoredFinding, it: &StoredMail) -> bool {
    let is_unsent = it.delivery.sent_at.is_none() && !it.delivery.may_have_left;
    let news = News::in_key(&it.key).filter(|_| is_unsent && it.mail.purpose == Purpose::Notice);
    news.is_some_and(|news| !stored.is_still_true(&stored.life_in(it.tree.as_deref()), news))
}

async fn withdraw(desk: Desk<'_>, stored: &StoredFinding, id: i64) -> Result<()> {
    let _lock = lock(desk, id).await?;
    let mut it = desk.store.mail(id).await?;
    if has_been_overtaken(stored, &it) {
        (it.state, it.delivery.hold) = (MailState::Dropped, Some(Hold::Overtaken));
        desk.store.update_mail(&it).await?;
    }
    Ok(())
}

async fn revive(desk: Desk<'_>, id: i64) -> Result<()> {
    let _lock = lock(desk, id).await?;
    let mut it = desk.store.mail(id).await?;
    if it.delivery.hold == Some(Hold::Overtaken) {
        (it.state, it.delivery.hold) = Clearance::Usual.state_for(desk, &it.mail);
        desk.store.update_mail(&it).await?;
    }
    Ok(())
}

async fn free_if_due(desk: Desk<'_>, stored: &StoredFinding, it: &mut StoredMail) -> Result<()> {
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
    let _lock = lock(desk, it.id).await?;
    *it = desk.store.mail(it.id).await?;
    let is_confirmed = || {
        stored
            .sightings()
            .any(|seen| seen.request == request && confirmation_of(stored, seen).is_some())
    };
    (it.state, it.delivery.hold) = match (it.state, it.delivery.hold) {
        (MailState::Held, Some(Hold::Counted))
            if stored.life.state == State::Open && is_confirmed() =>
        {
            Clearance::Usual.state_for(desk, &it.mail)
        }
        // It was free to leave when it was dropped.
        (MailState::Dropped, Some(hold @ (Hold::CulpritLeft | Hold::Withdrawn)))
            if (it.tree.is_some() || hold == Hold::Withdrawn)
                && obstacle_to(desk, stored, request).await?.is_none() =>
        {
            (MailState::Queued, None)
        }
        _ => return Ok(()),
    };
    desk.store.update_mail(it).await
}

async fn tell_news(desk: Desk<'_>, stored: &StoredFinding, reports: &[StoredMail]) -> Result<()> {
    let (first, mut shown) = (&reports[0], stored.clone());
    // It may go to a list, and a reply may have been meant for the lab alone.
    if first.tree.as_ref().is_some_and(|name| desk.lab.tree(name).is_ok_and(|it| it.is_public)) {
        shown.withhold_replies();
    }
    let life = &shown.life_in(first.tree.as_deref());
    let knows_of_merge = reports
        .iter()
        .any(|it| matches!(it.mail.purpose, Purpose::Report { tells_of_merge: true, .. }));
    let topic_of = |news: News| {
        let key = format!(
            "finding {} {} {}",
            stored.id,
            first.tree.as_deref().unwrap_or_default(),
            news.key()
        );
        Topic { key, finding: Some(stored.id), tree: first.tree.clone() }
    };
    let written = desk.store.mails_about(stored.id).await?;
    let has_had = |news: News| {
        written.iter().any(|it| it.key == topic_of(news).key && it.state != MailState::Dropped)
    };
    let has_regzbot = first.mail.message.contains("\n#regzbot introduced");
    let news = stored.news(life, knows_of_merge, has_had);
    let Some(news) = news.filter(|it| has_regzbot || !matches!(it, News::Closed(_))) else {
        return Ok(());
    };
    let topic = topic_of(news);
    if let Some(earlier) = written.iter().find(|it| it.key == topic.key) {
        return revive(desk, earlier.id).await;
    }
    let mut addressee = Addressee { thread: first.mail.heading.thread(), ..Addressee::default() };
    for StoredMail { mail, delivery, .. } in reports {
        addressee.to.extend(
            mail.heading.to.iter().filter(|it| delivery.reached.contains(&it.address)).cloned(),
        );
        addressee.cc.extend(
            mail.heading.cc.iter().filter(|it| delivery.reached.contains(&it.address)).cloned(),
        );
    }
    let original = report_of_original(desk, life).await?;
    let letter = Letter::of_follow_up(
        &first.mail.subject,
        &stored.finding,
        life,
        news,
        has_regzbot.then_some(original.as_deref()),
    );
    tell(desk, &topic, &addressee, (Purpose::Notice, Clearance::Usual), letter).await
}

/// For a duplicate: where regzbot has the finding that it repeats.
async fn report_of_original(desk: Desk<'_>, life: &Life) -> Result<Option<String>> {
    let Some(id) = life.duplicate_of() else { return Ok(None) };
    let is_tracked = |it: &StoredMail| {
        let tree = it.tree.as_ref().and_then(|name| desk.lab.tree(name).ok());
        it.delivery.sent_at.is_some()
            && it.mail.message.contains("\n#regzbot introduced")
            && tree.is_some_and(|tree| tree.is_public)
    };
    let report = desk.store.mails_about(id).await?.into_iter().find(is_tracked);
    Ok(report.and_then(|it| desk.lab.settings.mail.archived(&it.mail.heading.message_id)))
}
