//! What the lab has to tell the outside, and what a way of telling it must do.

use futures::future::BoxFuture;
use slowhound_model::error::Result;
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::notice::Notice;
use slowhound_model::submission::{Conclusion, Submission};
use slowhound_model::ticket::Ticket;
use slowhound_report::letter::{Letter, Tested};
use slowhound_runner::git::Mirror;
use slowhound_store::{Leases, Store, Topic};

use crate::lab::{Lab, Tree};

pub enum Notification<'a> {
    /// A request has shown a finding in a watched tree. Each `version` of its culprit is told once.
    Finding { id: FindingId, request: RequestId, tree: &'a Tree, version: &'a str },
    /// Some findings may have changed their state since the last time.
    FindingsChanged,
    /// A head was screened, with or without news.
    HeadTested(&'a Ticket),
    /// A submission has its answer.
    Submission { submission: &'a Submission, conclusion: &'a Conclusion, tested: &'a [Tested] },
    /// The summary of a release, for the tree's `summary_to`.
    Summary { tree: &'a Tree, topic: &'a Topic, letter: &'a Letter },
    /// For the tree of its topic, or for the lab's owner.
    Notice { topic: &'a Topic, notice: &'a Notice, is_for_owner: bool },
}

/// All of an open lab that a channel is given. It can start no work, so any work may notify.
#[derive(Clone, Copy)]
pub struct Notifier<'a> {
    pub lab: &'a Lab,
    pub store: &'a Store,
    pub mirror: &'a Mirror,
    pub leases: &'a Leases,
}

/// A way to tell people, such as mail. It must tell a thing once, however often it is given it.
pub trait Channel: Sync {
    fn deliver<'a>(
        &self,
        notifier: Notifier<'a>,
        notification: &'a Notification<'a>,
    ) -> BoxFuture<'a, Result<()>>;
}
