//! A finding's report. It may wait for days, so it is written anew when it leaves.

use lettre::message::Mailbox;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Finding, Kind, State, StoredFinding};
use slowhound_model::health::Health;
use slowhound_model::id::RequestId;
use slowhound_model::message::Person;
use slowhound_model::submission::Addressee;
use slowhound_report::letter::{self, BundlePlace, Letter, ReportContext, Tip, tells_regzbot};
use slowhound_store::{Heading, Hold, Mail, Purpose, StoredMail, Topic};

use super::Mailer;
use super::bundle::bundle_of;
use super::compose::{compose, person_of, sender_of};
use super::recipients::{concerned_by, heading};
use super::write::{Clearance, enqueue, thread_of};
use crate::lab::Tree;

fn sighting(stored: &StoredFinding, request: RequestId) -> Result<&Finding> {
    let seen = stored.sightings().find(|seen| seen.request == request);
    seen.ok_or_else(|| Error::lab(format!("request {request} did not show finding {}", stored.id)))
}

fn tree_of<'a>(mailer: Mailer<'a>, finding: &Finding) -> Option<&'a Tree> {
    mailer.lab.tree(&finding.origin.as_ref()?.tree).ok()
}

/// The same patch in the same tree, under KVM or on hardware.
pub(super) fn confirmation_of<'a>(
    stored: &'a StoredFinding,
    finding: &Finding,
) -> Option<&'a Finding> {
    let place =
        |it: &Finding| (it.origin.as_ref().map(|origin| origin.tree.clone()), it.submission);
    stored.sightings().rfind(|seen| !seen.machine.is_emulated() && place(seen) == place(finding))
}

fn is_doubtful(stored: &StoredFinding, finding: &Finding) -> bool {
    finding.shown.result().is_some() && confirmation_of(stored, finding).is_none()
}

/// Of what the request has shown. Does nothing new if the topic has had its mail.
pub async fn report_to_tree(
    mailer: Mailer<'_>,
    tree: &Tree,
    topic: &Topic,
    request: RequestId,
) -> Result<StoredMail> {
    let stored = mailer.store.finding(topic.finding.unwrap_or_default()).await?;
    let (finding, settings) = (sighting(&stored, request)?, &mailer.lab.settings.mail);
    let owner = settings.owner.iter().filter(|_| finding.is_without_culprit());
    let lab: Vec<Person> = tree.mail_to.iter().chain(owner).map(person_of).collect();
    let mut outsiders = outsiders_for(mailer, tree, finding).await?;
    let thread = thread_of(mailer, topic).await?;
    let inside = Addressee { to: lab.clone(), thread, ..Addressee::default() };
    if outsiders.is_empty() {
        return write(mailer, topic, (&stored, finding), &inside, Clearance::Usual).await;
    }
    let to = vec![outsiders.remove(0)];
    let is_held = is_doubtful(&stored, finding);
    let clearance = if is_held { Clearance::Held(Hold::Counted) } else { Clearance::Usual };
    if !is_held || !settings.automatic || lab.is_empty() {
        let all = Addressee { to, cc: [outsiders, lab].concat(), is_unasked: true, ..inside };
        return write(mailer, topic, (&stored, finding), &all, clearance).await;
    }
    // The lab need not wait with those outside it.
    let first = write(mailer, topic, (&stored, finding), &inside, Clearance::Usual).await?;
    let thread = first.mail.heading.thread();
    let later = Addressee { to, cc: outsiders, thread, subject: None, is_unasked: true };
    let topic = topic.with_suffix("outside");
    write(mailer, &topic, (&stored, finding), &later, clearance).await.map(|_| first)
}

/// Under the patch that it is about.
pub async fn report_to_submitter(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    finding: &Finding,
    addressee: &Addressee,
) -> Result<()> {
    let key = format!("submission {}", finding.submission.unwrap_or_default());
    let is_held = addressee.is_unasked && is_doubtful(stored, finding);
    let clearance = if is_held { Clearance::Held(Hold::Counted) } else { Clearance::Usual };
    let topic = Topic::within(stored.id, key, None);
    write(mailer, &topic, (stored, finding), addressee, clearance).await.map(drop)
}

/// The author comes first. Nobody for a range, which has no one author, and for an effect of
/// layout or state, which is not the author's doing.
async fn outsiders_for(mailer: Mailer<'_>, tree: &Tree, finding: &Finding) -> Result<Vec<Person>> {
    let Some(commit) = finding.commit().filter(|_| tree.mail_authors && !finding.is_incidental())
    else {
        return Ok(Vec::new());
    };
    // People move, so the newest word on them counts.
    let mut rules = finding.head.clone().unwrap_or_else(|| commit.hash.clone());
    if let Some(upstream) = mailer.lab.settings.trees.iter().find(|it| it.upstream) {
        let heads = mailer.mirror.branches_of(&upstream.name).await?;
        let main = heads.iter().find(|it| matches!(&*it.name, "master" | "main")).or(heads.first());
        rules = main.map_or(rules, |head| head.commit.clone());
    }
    let contacts = concerned_by(mailer, &rules, &commit.hash).await?;
    // Of a private tree, only the author knows already.
    let max = if tree.is_public { usize::MAX } else { 1 };
    Ok(contacts.into_iter().take(max).map(|it| it.person).collect())
}

fn purpose_of(
    stored: &StoredFinding,
    finding: &Finding,
    goes_outside: bool,
    has_regzbot: bool,
) -> Purpose {
    let is_asked = finding.submission.is_some() && !goes_outside;
    Purpose::Report {
        request: finding.request,
        goes_outside,
        is_asked,
        tells_of_merge: stored.lifecycle.is_merged,
        has_regzbot,
    }
}

async fn write(
    mailer: Mailer<'_>,
    topic: &Topic,
    (stored, finding): (&StoredFinding, &Finding),
    addressee: &Addressee,
    clearance: Clearance,
) -> Result<StoredMail> {
    let purpose = purpose_of(stored, finding, addressee.is_unasked, false);
    let heading = heading(mailer, addressee, &purpose, &topic.lasting_key(stored)).await?;
    let in_reply = |subject: &str| Letter::in_reply_to(subject, String::new()).subject;
    let subject = addressee.subject.as_deref().map(in_reply);
    let mail = render(mailer, (stored, finding), heading, subject, addressee.is_unasked).await?;
    enqueue(mailer, topic, &mail, clearance).await
}

async fn render(
    mailer: Mailer<'_>,
    (stored, finding): (&StoredFinding, &Finding),
    heading: Heading,
    subject: Option<String>,
    goes_outside: bool,
) -> Result<Mail> {
    let (settings, mut context) =
        (&mailer.lab.settings.mail, report_context(mailer, stored, finding).await?);
    // To somebody without a token, a private finding's page would be a dead link.
    let is_public = tree_of(mailer, finding).is_some_and(|tree| tree.is_public);
    context.page.take_if(|_| goes_outside && !is_public);
    // The archive has the copy that went to the tree's own addresses.
    let has_it = |own: &Mailbox| {
        heading.to.iter().chain(&heading.cc).any(|it| it.address == own.email.to_string())
    };
    let is_copy = tree_of(mailer, finding).is_some_and(|tree| !tree.mail_to.iter().any(has_it));
    let id = heading.references.last().filter(|_| is_copy).unwrap_or(&heading.message_id);
    context.archived = settings.archived(id).filter(|_| is_public);
    let bundle = bundle_of(mailer, stored, finding).await?.and_then(|bundle| bundle.to_header());
    context.bundle = match context.bundle {
        _ if bundle.is_some() => BundlePlace::InThisMail,
        BundlePlace::InLab(_) if is_public && context.page.is_some() => BundlePlace::OnPage,
        BundlePlace::InLab(_) if context.page.is_some() => BundlePlace::OnPrivatePage,
        other => other,
    };
    let letter = Letter {
        subject: subject.unwrap_or_else(|| letter::subject(finding, &context)),
        body: letter::body(finding, &context),
    };
    let purpose = purpose_of(stored, finding, goes_outside, tells_regzbot(finding, &context));
    compose(&sender_of(settings)?, heading, purpose, letter, bundle)
}

/// For a reader who has the lab.
pub async fn report_context(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    finding: &Finding,
) -> Result<ReportContext> {
    let (settings, has_bundle) =
        (&mailer.lab.settings, mailer.store.blueprint(finding.request).await?.is_some());
    let is_tracked = finding.kind() != Kind::Improvement && !finding.is_incidental();
    let health: Health = mailer.store.kv_get(&finding.machine.name).await?;
    Ok(ReportContext {
        reporter: sender_of(&settings.mail)?.to_string(),
        lifecycle: stored.lifecycle_in(finding.origin.as_ref().map(|origin| &*origin.tree)),
        tip: tip_of(mailer, stored, finding).await?,
        tree_url: tree_of(mailer, finding).and_then(Tree::open_url),
        // The counts of sharing differ a hundredfold in their noise, so none is usual.
        usual_noise_pct: health.usual_noise_pct().filter(|_| !finding.machine.counts_sharing()),
        architectures: finding
            .origin
            .as_ref()
            .map(|it| stored.by_architecture(finding, &it.tree))
            .unwrap_or_default(),
        page: settings.page_of(stored.id),
        archived: None,
        bundle: if has_bundle { BundlePlace::InLab(stored.id) } else { BundlePlace::Nowhere },
        takes_replies: settings.mail.inbox.is_some() && finding.command.is_none(),
        has_regzbot: is_tracked && tree_of(mailer, finding).is_some_and(|tree| tree.regzbot),
    })
}

/// Its own branch, or else another of its tree, or else upstream.
async fn tip_of(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    finding: &Finding,
) -> Result<Option<Tip>> {
    let Some(origin) = &finding.origin else {
        return Ok(None);
    };
    let mut commits = stored.lifecycle.culprits();
    commits.push(finding.shown.suspect().head.clone());
    commits.reverse();
    let mut heads = mailer.mirror.heads_with(&commits).await?;
    heads.retain(|head| head.tree == origin.tree || mailer.lab.is_upstream(&head.tree));
    heads.sort_by_key(|head| (head.tree != origin.tree, head.branch != origin.branch));
    let Some(head) = heads.into_iter().next() else { return Ok(None) };
    let culprit = mailer.mirror.first_in(&commits, &head.commit).await?;
    Ok(culprit.map(|culprit| Tip {
        branch: format!("{}:{}", head.tree, head.branch),
        head: head.commit,
        culprit,
    }))
}

/// Why the report is no longer worth anybody's time.
pub(super) async fn obstacle_to(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    request: RequestId,
) -> Result<Option<Hold>> {
    let finding = sighting(stored, request)?;
    if !stored.lifecycle.state.is_believed() || stored.lifecycle.is_muted {
        return Ok(Some(Hold::Withdrawn));
    }
    let has_left = match tree_of(mailer, finding).zip(finding.origin.as_ref()) {
        // Only a single commit can be known again after a rebase, and a release is never rebased.
        Some((tree, origin)) if finding.commit().is_some() && tree.watches(&origin.branch) => {
            let tags = mailer.mirror.tags_of(&tree.name).await?;
            let is_release = tags.iter().any(|tag| tag.name == origin.branch);
            !is_release && tip_of(mailer, stored, finding).await?.is_none()
        }
        _ => stored.lifecycle.state == State::Dropped,
    };
    Ok(has_left.then_some(Hold::CulpritLeft))
}

/// For a report that has not been sent. It stays as it is if somebody may have it already. Returns
/// why it should not leave.
pub async fn rewrite_report(mailer: Mailer<'_>, it: &mut StoredMail) -> Result<Option<Hold>> {
    let (&Purpose::Report { request, goes_outside, .. }, Some(id), None) =
        (&it.mail.purpose, it.finding, it.delivery.sent_at)
    else {
        return Ok(None);
    };
    let stored = mailer.store.finding(id).await?;
    let mut finding = sighting(&stored, request)?;
    if goes_outside && finding.machine.is_emulated() {
        finding = confirmation_of(&stored, finding).unwrap_or(finding);
    }
    if !it.delivery.may_have_left {
        let subject = finding.submission.map(|_| it.mail.subject.clone());
        let heading = it.mail.heading.clone();
        it.mail = render(mailer, (&stored, finding), heading, subject, goes_outside).await?;
        mailer.store.update_mail(it).await?;
    }
    obstacle_to(mailer, &stored, request).await
}
