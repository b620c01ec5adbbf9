//! What a head is compared with.

use super::Turn;
use crate::error::{Error, Result};
use crate::git::Named;
use crate::text;

impl Turn<'_> {
    /// The tree's own, and those of the upstream trees, which win.
    pub(super) async fn tags(&self) -> Result<Vec<Named>> {
        let (own, mut tags) = (self.tree()?, Vec::new());
        for tree in
            self.site.lab.settings.trees.iter().filter(|it| it.upstream && it.name != own.name)
        {
            tags.extend(self.site.mirror.tags_of(&tree.name).await?);
        }
        tags.extend(self.site.mirror.tags_of(&own.name).await?);
        Ok(tags)
    }

    /// Its commit, which stays the ticket's base whatever becomes of the tag. None if the head is
    /// itself a release, and there is none before it.
    pub(super) async fn base_of(&mut self, branch: &str, head: &str) -> Result<Option<String>> {
        if self.ticket.notes.base.is_none() {
            let base = self.look_for_base(branch, head).await?;
            self.set_base(base).await?;
        }
        Ok(self.ticket.notes.base.as_ref().map(|base| base.1.clone()))
    }

    pub(super) async fn set_base(&mut self, base: Option<Named>) -> Result<()> {
        if let Some(base) = &base {
            self.site.mirror.pin(&base.commit).await?;
        }
        self.ticket.notes.base = base.map(|Named { name, commit }| (name, commit));
        Ok(())
    }

    async fn look_for_base(&self, branch: &str, head: &str) -> Result<Option<Named>> {
        let (tree, tags, mirror) = (self.tree()?, self.tags().await?, &self.site.mirror);
        let Some(name) = &tree.base else {
            let base = mirror.base_of(head, &tags).await?;
            if base.is_none() && !tags.iter().any(|tag| tag.commit == head) {
                let error = Error::input("it descends from no release tag such as v6.12");
                return Err(
                    error.hint("add an `upstream` tree that has the tags, or name a `base`")
                );
            }
            return Ok(base);
        };
        let Some((other, other_branch)) = name.split_once(':') else {
            let named = tags.iter().find(|tag| tag.name == *name).cloned();
            return named.map(Some).ok_or_else(|| {
                let advice = text::suggest(name, tags.iter().map(|tag| &tag.name));
                Error::input(format!("its base, `{name}`, is not a tag; {advice}"))
                    .hint("name a branch as TREE:BRANCH")
            });
        };
        // The branch that the others are held against needs a base of its own.
        if (other, other_branch) == (&tree.name, branch) {
            return mirror.base_of(head, &tags).await;
        }
        let heads = mirror.branches_of(&self.site.lab.tree(other)?.name).await?;
        let missing = || Error::input(format!("its base, `{name}`, is not a watched branch"));
        let tip = heads.iter().find(|it| it.name == other_branch).ok_or_else(missing)?;
        let fork = mirror.merge_base(&tip.commit, head).await?;
        let fork =
            fork.ok_or_else(|| Error::input(format!("it has no commit in common with {name}")))?;
        Ok(Some(Named { name: format!("{name} at {}", text::short_hash(&fork)), commit: fork }))
    }
}
