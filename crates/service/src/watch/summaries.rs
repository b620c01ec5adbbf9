//! Mails the summary of each new release, once the release has been measured.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Code, Result};
use slowhound_model::refs::{Named, Version};
use slowhound_model::ticket::{Class, Duty, Ticket};
use slowhound_os::clock::{self, DAY};
use slowhound_report::document::Format;
use slowhound_report::letter::Letter;
use slowhound_store::{Mark, Topic};
use tracing::warn;

use super::follow;
use crate::lab::{Summaries, Tree};
use crate::mail;
use crate::work::{Audience, Site};

/// Then it is sent with what there is, and says what is missing.
const LONGEST_WAIT: i64 = 3 * DAY;

/// By tree: each tag with its commit and the time at which it appeared.
#[derive(Default, Serialize, Deserialize)]
struct Due(BTreeMap<String, (String, i64)>);

impl Mark for Due {
    const KIND: &str = "summaries";
}

pub async fn note_new_tag(site: &Site, tree: &Tree, tag: &Named) -> Result<()> {
    let is_wanted = match tree.mail_summary {
        Summaries::Never => false,
        Summaries::Releases => !Version::of(&tag.name).is_some_and(Version::is_candidate),
        Summaries::Candidates => true,
    };
    if is_wanted && !tree.summary_to.is_empty() {
        let add =
            |due: &mut Due| due.0.insert(tag.name.clone(), (tag.commit.clone(), clock::now()));
        site.store.change_mark(&tree.name, add).await?;
    }
    Ok(())
}

pub async fn write_due_summaries(site: &Site) -> Result<()> {
    for (name, Due(tags)) in site.store.marks::<Due>().await? {
        let Ok(tree) = site.lab.tree(&name) else { continue };
        for (tag, (commit, since)) in tags {
            // Its open findings are measured again, and what it owes is searched, after its own pairs.
            let bears = |it: &Ticket| match &it.duty {
                Duty::Tip { commit: tip, .. } => *tip == commit,
                Duty::Owed { .. } => {
                    it.tree.as_ref() == Some(&name) && it.class != Class::Background
                }
                _ => false,
            };
            let is_measured =
                site.release_tickets(&name, &tag).await?.iter().all(|it| it.outcome.is_some())
                    && !site.store.open_tickets().await?.iter().any(bears);
            if !is_measured && clock::now().abs_diff(since) < LONGEST_WAIT as u64 {
                continue;
            }
            match write(site, tree, &tag, &commit).await {
                // Such as a tag that has been deleted since.
                Err(error) if error.code == Code::BadInput => warn!("no summary of {tag}: {error}"),
                other => other?,
            }
            site.store.change_mark(&name, |due: &mut Due| due.0.remove(&tag)).await?;
        }
    }
    Ok(())
}

async fn write(site: &Site, tree: &Tree, tag: &str, commit: &str) -> Result<()> {
    follow::follow(site).await?;
    let _host = site.share_host().await?;
    // They know a private tree if they all get its reports.
    let is_known = |other: &&Tree| {
        let gets_reports = |email| other.mail_to.iter().any(|it| it.email == email);
        other.name == tree.name || tree.summary_to.iter().all(|it| gets_reports(it.email.clone()))
    };
    let trees = site.lab.settings.trees.iter().filter(is_known).map(|it| it.name.clone());
    let written = site.summary(tag, None, &Audience::Readers(trees.collect())).await?.write();
    let letter = Letter {
        subject: format!("[{}] Performance of {tag}: {}", tree.name, written.headline),
        body: written.document.written_as(Format::Text),
    };
    let topic = Topic {
        key: format!("summary {tag} {commit}"),
        finding: None,
        tree: Some(tree.name.clone()),
    };
    mail::tell_these(site.desk(), &tree.summary_to, &topic, letter).await
}
