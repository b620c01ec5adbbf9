//! Mails the summary of each new release, once the release has been measured.

use slowhound_model::error::{Code, Result};
use slowhound_model::ticket::{Class, Ticket, Trigger};
use slowhound_os::clock::{self, DAY};
use slowhound_report::document::Format;
use slowhound_report::letter::Letter;
use slowhound_stats::CommitId;
use slowhound_store::Topic;
use tracing::warn;

use super::due::Due;
use super::follow;
use crate::app::App;
use crate::lab::Tree;
use crate::notify::Notification;
use crate::queries::Audience;

/// Then it is sent with what there is, and says what is missing.
const LONGEST_WAIT: i64 = 3 * DAY;

pub async fn write_due_summaries(app: &App) -> Result<()> {
    for (name, Due(tags)) in app.store.kv_all::<Due>().await? {
        let Ok(tree) = app.lab.tree(&name) else { continue };
        for (tag, (commit, since)) in tags {
            // Its open findings are measured again, and what it owes is searched, after its own pairs.
            let bears = |it: &Ticket| match &it.trigger {
                Trigger::Tip { commit: tip, .. } => *tip == commit,
                Trigger::Owed { .. } => {
                    it.tree.as_ref() == Some(&name) && it.class != Class::Background
                }
                _ => false,
            };
            let tickets = app.queries().release_tickets(&name, &tag).await?;
            let is_measured = tickets.iter().all(|it| it.outcome.is_some())
                && !app.store.open_tickets().await?.iter().any(bears);
            if !is_measured && clock::now().abs_diff(since) < LONGEST_WAIT as u64 {
                continue;
            }
            match write(app, tree, &tag, &commit).await {
                // Such as a tag that has been deleted since.
                Err(error) if error.code == Code::BadInput => warn!("no summary of {tag}: {error}"),
                other => other?,
            }
            app.store.kv_update(&name, |due: &mut Due| due.0.remove(&tag)).await?;
        }
    }
    Ok(())
}

async fn write(app: &App, tree: &Tree, tag: &str, commit: &CommitId) -> Result<()> {
    follow::follow(app).await?;
    let _host = app.lab.share_host().await?;
    // They know a private tree if they all get its reports.
    let is_known = |other: &&Tree| {
        let gets_reports = |email| other.mail_to.iter().any(|it| it.email == email);
        other.name == tree.name || tree.summary_to().iter().all(|it| gets_reports(it.email.clone()))
    };
    let trees = app.lab.settings.trees.iter().filter(is_known).map(|it| it.name.clone());
    let written =
        app.queries().summary(tag, None, &Audience::Readers(trees.collect())).await?.write();
    let letter = Letter {
        subject: format!("[{}] Performance of {tag}: {}", tree.name, written.headline),
        body: written.document.written_as(Format::Text),
    };
    let key = format!("summary {tag} {commit}");
    let topic = Topic::new(key, None, Some(tree.name.clone()));
    app.notifier().notify(Notification::Summary { tree, topic: &topic, letter: &letter }).await
}
