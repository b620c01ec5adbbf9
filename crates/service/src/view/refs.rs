//! The branches and tags of the trees that the reader may see.

use std::sync::Arc;

use slowhound_model::error::Result;
use slowhound_model::refs::{Named, Version};
use slowhound_model::request::Origin;
use slowhound_stats::CommitId;
use slowhound_store::Poll;

use super::View;
use super::index::{Line, Refs};
use crate::lab::Tree;

/// Mainline has about a thousand in a release.
const MAX_FIRST_PARENTS: usize = 20_000;

impl View {
    pub fn trees(&self) -> Vec<&Tree> {
        self.app.lab.settings.trees.iter().filter(|it| self.audience.may_see(it)).collect()
    }

    pub(super) async fn refs(&self) -> Result<Arc<Refs>> {
        let view = self.clone();
        let reading = async move {
            let (mut branches, mut tags, mirror) = (Vec::new(), Vec::new(), &view.app.mirror);
            for Tree { name: tree, .. } in view.trees() {
                let own = mirror.branches_of(tree).await?.into_iter();
                branches.extend(own.map(|it| Named { name: format!("{tree}:{}", it.name), ..it }));
                tags.extend(mirror.tags_of(tree).await?.into_iter().map(|it| (tree.clone(), it)));
            }
            tags.sort_by_cached_key(|it| Version::of(&it.1.name));
            Ok(Refs { branches, tags })
        };
        self.cached(&self.memory.refs, &self.revision_of_refs().await?, reading).await
    }

    /// It changes with each fetch.
    pub(super) async fn revision_of_refs(&self) -> Result<String> {
        let (store, mut times) = (&self.app.store, Vec::new());
        for tree in self.trees() {
            times.push(store.kv_get::<Poll>(&tree.name).await?.fetched_at);
        }
        Ok(format!("{times:?} {}", store.revision().await?.ticket))
    }

    /// As `TREE:BRANCH`, if it is still there.
    pub async fn branch_named(&self, origin: Option<&Origin>) -> Result<Option<String>> {
        let (refs, name) =
            (self.refs().await?, origin.map(|it| format!("{}:{}", it.tree, it.branch)));
        Ok(name.filter(|name| refs.branches.iter().any(|it| it.name == *name)))
    }

    pub(super) async fn line_to(&self, tip: &CommitId) -> Result<Arc<Line>> {
        let (mirror, commit) = (self.app.mirror.clone(), tip.to_owned());
        let reading = async move {
            Ok(mirror.line_to(&commit, MAX_FIRST_PARENTS).await?.into_iter().zip(0..).collect())
        };
        self.cached(&self.memory.lines, tip, reading).await
    }
}
