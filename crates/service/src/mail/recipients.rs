//! Who gets a mail.

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Result};
use slowhound_model::message::{Person, bare_address, person_in};
use slowhound_model::submission::Addressee;
use slowhound_stats::CommitId;
use slowhound_store::{Heading, KvValue, Purpose, StoredMail};

use super::Mailer;
use super::compose::{mailbox_of, sender_of};
use super::maintainers::{Contact, Maintainers, signers_in};

/// Beside the author. Lists refuse mail that has many more.
const MAX_COPIES: usize = 20;

/// By the address, in lower case: it has said `mute me`.
#[derive(Default, Serialize, Deserialize)]
pub struct OptedOut(pub bool);

impl KvValue for OptedOut {
    const KIND: &str = "opted-out";
}

/// Whoever asks gets an answer, and the owner cannot stop hearing of the lab.
pub async fn is_spared(mailer: Mailer<'_>, address: &str, purpose: &Purpose) -> Result<bool> {
    let has_opted_out = mailer.lab.settings.mail.has_opted_out(address)
        || mailer.store.kv_get::<OptedOut>(&address.to_lowercase()).await?.0;
    Ok(has_opted_out
        && !matches!(
            purpose,
            Purpose::Answer | Purpose::Owner | Purpose::Report { is_asked: true, .. }
        ))
}

/// With each valid address once. The Message-ID follows from `identity`, so a repeat is the same mail.
pub async fn heading(
    mailer: Mailer<'_>,
    addressee: &Addressee,
    purpose: &Purpose,
    identity: &str,
) -> Result<Heading> {
    let from = sender_of(&mailer.lab.settings.mail)?.email;
    let message_id =
        format!("<{}@{}>", digest::of_value(&(from.to_string(), identity)), from.domain());
    let mut heading =
        Heading { message_id, references: addressee.thread.clone(), ..Heading::default() };
    for (people, is_copy) in [(&addressee.to, false), (&addressee.cc, true)] {
        let is_copy = is_copy && !heading.to.is_empty();
        for person in people {
            let mut named = heading.to.iter().chain(&heading.cc);
            let is_new = named.all(|it| !it.address.eq_ignore_ascii_case(&person.address));
            let is_ours = is_copy && bare_address(&person.address) == bare_address(from.as_ref());
            if is_new
                && !is_ours
                && mailbox_of(person).is_some()
                && !is_spared(mailer, &person.address, purpose).await?
            {
                if is_copy { &mut heading.cc } else { &mut heading.to }.push(person.clone());
            }
        }
    }
    Ok(heading)
}

/// For a mail that was written while its tree was public, or by a version that told more people.
pub fn may_know(mailer: Mailer<'_>, it: &StoredMail, address: &str) -> bool {
    let tree = mailer.lab.tree_if_any(it.tree.as_deref());
    let Some(tree) = tree.filter(|tree| !tree.is_public && !it.delivery.is_approved) else {
        return true;
    };
    let mut named =
        tree.mail_to.iter().chain(tree.summary_to()).chain(&mailer.lab.settings.mail.owner);
    let is_author = it.mail.purpose != Purpose::Owner
        && it.mail.heading.to.iter().any(|to| to.address == address);
    is_author || named.any(|own| address.eq_ignore_ascii_case(own.email.as_ref()))
}

/// From the `MAINTAINERS` and the `.mailmap` of the commit `rules`.
pub async fn contacts_for(
    mailer: Mailer<'_>,
    rules: &CommitId,
    paths: Vec<String>,
    patch: String,
) -> Result<Vec<Contact>> {
    let text = mailer.mirror.text_at(rules, "MAINTAINERS").await?;
    let matching =
        tokio::task::spawn_blocking(move || Maintainers::parse(&text).contacts(&paths, &patch));
    mailmapped(mailer, rules, matching.await.or_lab("cannot read MAINTAINERS")?).await
}

/// The author, those who signed it, and then the maintainers and their lists.
pub async fn concerned_by(
    mailer: Mailer<'_>,
    rules: &CommitId,
    commit: &CommitId,
) -> Result<Vec<Contact>> {
    let (info, change) =
        (mailer.mirror.describe(commit).await?, mailer.mirror.change_of(commit).await?);
    let ignored = mailer.mirror.text_at(rules, ".get_maintainer.ignore").await?;
    let ignored: Vec<Person> = ignored.lines().filter_map(person_in).collect();
    let mut signers = signers_in(&change.message);
    signers.retain(|signer| {
        ignored.iter().all(|it| !it.address.eq_ignore_ascii_case(&signer.address))
    });
    signers.truncate(MAX_COPIES / 2);
    let author = Person { name: info.author_name, address: info.author_email };
    let people =
        [author].into_iter().chain(signers).map(|person| Contact { person, is_list: false });
    let maintainers = contacts_for(mailer, rules, change.paths, change.lines).await?;
    let mut contacts = mailmapped(mailer, rules, people.chain(maintainers).collect()).await?;
    contacts.truncate(1 + MAX_COPIES);
    Ok(contacts)
}

/// Each address once.
async fn mailmapped(
    mailer: Mailer<'_>,
    rules: &CommitId,
    contacts: Vec<Contact>,
) -> Result<Vec<Contact>> {
    let people = contacts.iter().map(|contact| contact.person.clone()).collect();
    let mut mapped: Vec<Contact> = Vec::new();
    let people = mailer.mirror.mailmapped(rules, people).await?;
    for (person, Contact { is_list, .. }) in people.into_iter().zip(contacts) {
        if mapped.iter().all(|it| !it.person.address.eq_ignore_ascii_case(&person.address)) {
            mapped.push(Contact { person, is_list });
        }
    }
    Ok(mapped)
}
