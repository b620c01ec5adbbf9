//! Follows a finding through the watched trees: to its new hashes, its fixes, and its end.

mod architectures;
mod backports;
mod fate;
mod measuring;
mod remainders;
mod scan;

use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{Event, Finding, Lifecycle, Patch, State, StoredFinding};
use slowhound_model::refs::Head;
use slowhound_stats::CommitId;

pub use architectures::unmeasured_architectures;
pub use fate::{News, settle};
pub use remainders::{finding_without_culprit, review_accounts};
pub use scan::{Watchlist, scan};

use super::{Action, Lab, Looking};

/// One finding, with what is to be done about it so far.
struct Follower<'a> {
    lab: Lab<'a>,
    stored: &'a StoredFinding,
    finding: &'a Finding,
    /// With the events among the actions.
    lifecycle: Lifecycle,
    actions: Vec<Action>,
}

/// Each of a finding's patches, with the watched branches that have it.
struct Spread(Vec<(Patch, Vec<Head>)>);

pub fn is_followed(stored: &StoredFinding) -> bool {
    stored.finding.command.is_none() && stored.lifecycle.state.is_believed()
}

impl<'a> Follower<'a> {
    fn new(lab: Lab<'a>, stored: &'a StoredFinding) -> Self {
        Self {
            lab,
            stored,
            finding: &stored.finding,
            lifecycle: stored.lifecycle.clone(),
            actions: Vec::new(),
        }
    }

    fn record(&mut self, event: Event) {
        self.lifecycle.take(&event);
        self.actions.push(Action::Record(self.stored.id, event));
    }

    fn move_to(&mut self, state: State, reason: String, tree: Option<&str>) {
        if !self.lifecycle.is_owners_word && self.lifecycle.state != state {
            self.record(Event::move_to(state, reason, tree));
        }
    }

    fn is_recovered(&self, left: f64) -> bool {
        self.finding.is_recovered(left, self.lab.settings.min_effect_pct())
    }

    fn is_origin(&self, head: &Head) -> bool {
        let origin = self.finding.origin.as_ref();
        origin.is_some_and(|it| (&it.tree, &it.branch) == (&head.tree, &head.branch))
    }

    /// In the order of their names.
    fn holders_of(&self, commits: &[CommitId]) -> Looking<Vec<Head>> {
        let mut heads = Vec::new();
        for commit in commits {
            heads.extend_from_slice(self.lab.facts.holders(commit)?);
        }
        heads.sort_by(|a: &Head, b: &Head| (&a.tree, &a.branch).cmp(&(&b.tree, &b.branch)));
        heads.dedup();
        Continue(heads)
    }

    /// The first of the commits that the branch has.
    fn first_in(&self, commits: &[CommitId], head: &Head) -> Looking<Option<CommitId>> {
        for commit in commits {
            if self.lab.facts.holders(commit)?.contains(head) {
                return Continue(Some(commit.clone()));
            }
        }
        Continue(None)
    }

    fn spread(&self) -> Looking<Spread> {
        let mut spread = Spread(Vec::new());
        for patch in &self.lifecycle.patches {
            spread.0.push((patch.clone(), self.holders_of(&patch.commits)?));
        }
        Continue(spread)
    }
}

impl Spread {
    fn in_head(&self, head: &Head) -> impl Iterator<Item = &Patch> {
        self.0.iter().filter(move |it| it.1.contains(head)).map(|it| &it.0)
    }

    fn holders(&self) -> Vec<&Head> {
        self.0.iter().filter(|it| !it.0.is_fix).flat_map(|it| &it.1).collect()
    }

    /// The share of the culprit's effect that a branch still has, by the patches in it.
    fn left_in(&self, head: &Head) -> f64 {
        Patch::share_left(self.in_head(head))
    }
}
