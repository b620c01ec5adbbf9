//! Which mail each notification makes.

use futures::future::BoxFuture;
use slowhound_model::error::Result;
use slowhound_report::letter::Letter;
use slowhound_store::Topic;

use super::Mailer;
use super::follow_up::follow_up;
use super::report::report_to_tree;
use super::submission::answer_submission;
use super::write::{tell_of_tested_head, tell_owner, tell_these};
use crate::notify::{Channel, Notification, Notifier};

pub struct MailChannel;

impl Channel for MailChannel {
    fn deliver<'a>(
        &self,
        notifier: Notifier<'a>,
        notification: &'a Notification<'a>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(write(notifier, notification))
    }
}

async fn write(mailer: Mailer<'_>, notification: &Notification<'_>) -> Result<()> {
    match *notification {
        Notification::Finding { id, request, tree, version } => {
            let topic =
                Topic::within(id, format!("{} {version}", tree.name), Some(tree.name.clone()));
            report_to_tree(mailer, tree, &topic, request).await.map(drop)
        }
        Notification::FindingsChanged => follow_up(mailer).await,
        Notification::HeadTested(ticket) => tell_of_tested_head(mailer, ticket).await,
        Notification::Submission { submission, conclusion, tested } => {
            answer_submission(mailer, submission, conclusion, tested).await
        }
        Notification::Summary { tree, topic, letter } => {
            tell_these(mailer, tree.summary_to(), topic, letter.clone()).await
        }
        Notification::Notice { topic, notice, is_for_owner } => {
            let letter = Letter::of_notice(notice);
            match mailer.lab.tree_if_any(topic.tree.as_deref()) {
                _ if is_for_owner => tell_owner(mailer, topic, letter).await,
                Some(tree) => tell_these(mailer, &tree.mail_to, topic, letter).await,
                None => Ok(()),
            }
        }
    }
}
