//! What the planners may ask of git, the store and the lab's files, and the answers so far.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use slowhound_model::account::Accounts;
use slowhound_model::costs::{CostDigest, Coverage};
use slowhound_model::error::Result;
use slowhound_model::finding::{Backout, Fingerprint, Mentions, StoredFinding};
use slowhound_model::health::Health;
use slowhound_model::id::{BootId, FindingId, RequestId, SubmissionId};
use slowhound_model::refs::{Head, Named};
use slowhound_model::request::{Answer, Kernel, Request, States};
use slowhound_model::submission::Submission;
use slowhound_model::suite::Metric;
use slowhound_model::ticket::Ticket;
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
    Full,
    /// As for screening.
    Short,
}

/// For a request that lacks only its question.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DraftSpec {
    /// In all the tree's cases.
    Tree { tree: String, machine: String, length: Length },
    /// The same at full length, shared with the machine's pool. `home` is the ticket's own machine.
    Bisection { tree: String, machine: String, home: String },
    /// In the finding's own case, whether or not a job still has that. For a breakage, in all that ran.
    Finding {
        finding: FindingId,
        /// Of the sighting whose case it has.
        request: RequestId,
        machine: String,
        tree: Option<String>,
        submission: Option<SubmissionId>,
    },
    /// In the jobs that were asked for.
    Submission { submission: SubmissionId, machine: String },
}

impl DraftSpec {
    pub(super) fn tree(tree: &str, machine: &str, length: Length) -> Self {
        Self::Tree { tree: tree.to_owned(), machine: machine.to_owned(), length }
    }
}

/// A request that has ended.
pub struct AnsweredRequest {
    pub id: RequestId,
    pub request: Request,
    pub facts: slowhound_model::request::Facts,
    pub answer: Answer,
}

/// Each entry is a variant of `Lookup` with its keys, one of `Fact` with its value, and a method of
/// `Facts` that gives the value or asks for it.
macro_rules! looks {
    ($($(#[$about:meta])* $variant:ident $name:ident($($key:ident: $kind:ty),*) -> $value:ty;)*) => {
        #[derive(Clone, Debug)]
        pub enum Lookup {
            $($(#[$about])* $variant($($kind),*),)*
        }

        #[expect(clippy::large_enum_variant, reason = "there is one at a time")]
        pub enum Fact {
            $($variant($value),)*
        }

        #[derive(Default)]
        pub struct Facts {
            $($name: HashMap<($($kind,)*), $value>,)*
        }

        impl Facts {
            pub fn learn(&mut self, look: Lookup, seen: Fact) {
                match (look, seen) {
                    $((Lookup::$variant($($key),*), Fact::$variant(value)) => {
                        self.$name.insert(($($key,)*), value);
                    })*
                    (look, _) => unreachable!("{look:?} has got the answer of another"),
                }
            }

            $(pub(super) fn $name<B: From<Lookup>>(&self, $($key: impl Into<$kind>),*) -> ControlFlow<B, &$value> {
                let key = ($($key.into(),)*);
                match (self.$name.get(&key), key) {
                    (Some(value), _) => ControlFlow::Continue(value),
                    (None, ($($key,)*)) => ControlFlow::Break(Lookup::$variant($($key),*).into()),
                }
            })*
        }
    };
}

looks! {
    /// None while the mirror lacks what the tree's last poll saw.
    Branches branches(tree: String) -> Option<Vec<Named>>;
    Tags tags(tree: String) -> Vec<Named>;
    /// The newest of the releases that the head descends from.
    Base base(head: CommitId, releases: Vec<Named>) -> Option<Named>;
    Fork fork(one: CommitId, other: CommitId) -> Option<CommitId>;
    /// An error if it has too many commits.
    Graph graph(good: CommitId, bad: CommitId) -> Result<Graph>;
    /// False if the mirror has lost one of them.
    Descends descends(tip: CommitId, commit: CommitId) -> bool;
    /// The watched branches that have the commit.
    Holders holders(commit: CommitId) -> Vec<Head>;
    /// The commit and its first parents, newest first.
    Line line(commit: CommitId, max: usize) -> Vec<CommitId>;
    /// Those that differ. None if the mirror has lost one of the commits.
    Paths paths(from: CommitId, to: CommitId) -> Option<Vec<PathBuf>>;
    Fingerprint fingerprint(commit: CommitId) -> Option<(Fingerprint, Mentions)>;
    Backout backout(tip: CommitId, base: CommitId, head: CommitId) -> Backout;
    /// A commit on top of the tip with what `head` adds to `base`, or why there is none.
    Pick pick(tip: CommitId, base: CommitId, head: CommitId) -> std::result::Result<CommitId, &'static str>;
    /// The lab's own. None if they conflict.
    Merge merge(commits: Vec<CommitId>) -> Option<CommitId>;

    /// Those that are still followed.
    Findings findings() -> Arc<Vec<StoredFinding>>;
    Finding finding(id: FindingId) -> StoredFinding;
    /// How the address in a `Closes:` line may end.
    Addresses addresses(finding: FindingId) -> Vec<String>;
    Accounts accounts() -> Accounts;
    Request request(id: RequestId) -> Arc<AnsweredRequest>;
    /// Of the series' latest runs, and all of the two commits; oldest first, and none from before the boot.
    Samples samples(series: String, states: States, commits: [CommitId; 2], first_boot: BootId) -> Vec<(Kernel, Metric)>;
    /// For each series, those of the commit's latest boots.
    Costs costs(series: Vec<String>, commit: CommitId) -> Vec<Vec<CostDigest>>;
    /// By case, for those that have been counted on a kernel with source lines.
    Coverage coverage() -> BTreeMap<String, Coverage>;
    /// Its latest tickets, newest first.
    Slot slot(slot: String) -> Vec<Ticket>;
    OpenTickets open_tickets() -> Vec<Ticket>;
    Health health(machine: String) -> Health;
    NextBoot next_boot() -> BootId;
    Submission submission(id: SubmissionId) -> Submission;
    /// The commits of the request that change nothing compiled.
    Uncompiled uncompiled(request: RequestId) -> BTreeSet<CommitId>;

    Draft draft(spec: DraftSpec) -> Result<Request>;
}

impl Facts {
    /// For planning a ticket again: a request that has ended stays as it is, and so does what git says of hashes.
    pub fn lasting(self) -> Self {
        let Self { request, graph, descends, fingerprint, backout, pick, merge, .. } = self;
        Self { request, graph, descends, fingerprint, backout, pick, merge, ..Self::default() }
    }
}
