//! What a head is compared with.

use std::ops::ControlFlow::{Break, Continue};

use slowhound_model::error::Error;
use slowhound_model::refs::Named;
use slowhound_model::request::Failure;
use slowhound_model::text;
use slowhound_stats::CommitId;

use super::{Flow, Next, TicketPlanner};
use crate::triage::Action;

/// So many releases in a row may fail before a head is given up.
const MAX_BASES: usize = 3;

impl TicketPlanner<'_> {
    /// The tree's own, and those of the upstream trees.
    pub(super) fn tags(&self) -> Flow<Vec<Named>> {
        let (own, mut tags) = (self.tree()?, Vec::new());
        let trees = self.lab.settings.trees().into_iter();
        let upstream = trees.filter(|it| it.is_upstream && it.name != own.name);
        for tree in upstream.chain([own]) {
            tags.extend_from_slice(self.lab.facts.tags(tree.name)?);
        }
        Continue(tags)
    }

    /// Its commit, which stays the ticket's base whatever becomes of the tag. None if the head is
    /// itself a release, and there is none before it.
    pub(super) fn base_of(&mut self, branch: &str, head: &CommitId) -> Flow<Option<CommitId>> {
        if self.ticket.notes.base.is_none() {
            let base = self.look_for_base(branch, head)?;
            self.set_base(base);
        }
        Continue(self.ticket.notes.base.as_ref().map(|base| base.1.clone()))
    }

    pub(super) fn set_base(&mut self, base: Option<Named>) {
        self.ticket.notes.base = base.map(|Named { name, commit }| (name, commit));
    }

    /// The head works and its base does not, so the release before that takes its place.
    pub(super) fn fall_back(&mut self, tags: Vec<Named>, failure: &Failure) -> Flow<Next> {
        let (name, base) = self.ticket.notes.base.clone().unwrap_or_default();
        let problem = format!("its base, {name}, {}", failure.told());
        let earlier = self.lab.facts.base(base, tags)?;
        self.ticket.notes.failed_bases += 1;
        if earlier.is_none() || self.ticket.notes.failed_bases >= MAX_BASES {
            return Continue(Next::Fail(Error::lab(problem)));
        }
        self.actions.push(Action::Warn(format!("{}: {problem}", self.ticket.title)));
        self.set_base(earlier.clone());
        Continue(Next::Again)
    }

    fn look_for_base(&self, branch: &str, head: &CommitId) -> Flow<Option<Named>> {
        let (tree, tags, facts) = (self.tree()?, self.tags()?, self.lab.facts);
        let stall = |error: Error| Break(Next::Stall(error));
        let Some(name) = tree.base else {
            let (is_release, base) =
                (tags.iter().any(|tag| tag.commit == head), facts.base(head, tags)?.clone());
            let error = Error::input("it descends from no release tag such as v6.12")
                .hint("add an `upstream` tree that has the tags, or name a `base`");
            return if is_release || base.is_some() { Continue(base) } else { stall(error) };
        };
        let Some((other, other_branch)) = name.split_once(':') else {
            if let Some(tag) = tags.iter().find(|tag| tag.name == name) {
                return Continue(Some(tag.clone()));
            }
            let advice = text::suggest(name, tags.iter().map(|tag| &tag.name));
            let error = Error::input(format!("its base, `{name}`, is not a tag; {advice}"));
            return stall(error.hint("name a branch as TREE:BRANCH"));
        };
        // The branch that the others are held against needs a base of its own.
        if (other, other_branch) == (tree.name, branch) {
            return Continue(facts.base(head, tags)?.clone());
        }
        let Some(tip) = self.head_of(other, other_branch)? else {
            return stall(Error::input(format!("its base, `{name}`, is not a watched branch")));
        };
        let Some(commit) = facts.fork(tip, head)?.clone() else {
            return stall(Error::input(format!("it has no commit in common with {name}")));
        };
        Continue(Some(Named { name: format!("{name} at {}", text::short_hash(&commit)), commit }))
    }
}
