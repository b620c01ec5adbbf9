//! The releases, and their summaries.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use slowhound_model::digest;
use slowhound_model::error::{Code, Error, Result};
use slowhound_model::id::FindingId;
use slowhound_model::refs::Version;
use slowhound_report::summary::Written;
use slowhound_stats::CommitId;
use slowhound_store::Revision;
use tokio::task::block_in_place;
use utoipa::ToSchema;

use super::View;

#[derive(Serialize, ToSchema)]
pub struct Release {
    pub tag: String,
    pub tree: String,
    /// Null while it has only candidates.
    pub commit: Option<CommitId>,
    pub candidates: Vec<String>,
}

impl View {
    /// Mainline's come first, and each tree's newest first. The oldest has nothing to be held against.
    pub async fn releases(&self) -> Result<Vec<Release>> {
        let (refs, mut seen) = (self.refs().await?, BTreeSet::new());
        let mainline = self.app.lab.mainline().map(|it| &it.name);
        let tags =
            refs.tags.iter().filter_map(|(tree, tag)| Some((Version::of(&tag.name)?, tree, tag)));
        let mut tags: Vec<_> = tags.collect();
        tags.retain(|it| it.0.is_point_release() || Some(it.1) == mainline);
        tags.retain(|it| seen.insert(it.0));
        let oldest =
            tags.iter().position(|it| !it.0.is_candidate()).map_or(tags.len(), |it| it + 1);
        let mut releases = Vec::new();
        for own in tags[oldest..].chunk_by(|one, other| one.0.release() == other.0.release()).rev()
        {
            let Some((version, tree, tag)) = own.last() else { continue };
            let candidates =
                own.iter().filter(|it| it.0.is_candidate()).map(|it| it.2.name.clone());
            let release = Release {
                tag: tag.name.split("-rc").next().unwrap_or_default().to_owned(),
                tree: (*tree).clone(),
                commit: (!version.is_candidate()).then(|| tag.commit.clone()),
                candidates: candidates.collect(),
            };
            releases.push((version.is_point_release(), release));
        }
        releases.sort_by_key(|it| it.0);
        Ok(releases.into_iter().map(|it| it.1).collect())
    }

    /// On a page, its links lead to the lab's other pages.
    pub async fn summary(&self, release: &str, base: Option<&str>) -> Result<Arc<Written>> {
        let (view, name, own_base) = (self.clone(), release.to_owned(), base.map(str::to_owned));
        let writing = async move {
            let _permit = view.memory.summary_reads.acquire().await;
            let (queries, base) = (view.app.queries(), own_base.as_deref());
            let mut summary = match queries.summary(&name, base, &view.audience).await {
                Ok(summary) => summary,
                Err(error) => {
                    return queries.summary_of_imports(&name, base, &view.audience, error).await;
                }
            };
            if view.is_hurried {
                let visible: BTreeSet<FindingId> =
                    view.finding_rows().await?.iter().map(|it| it.id).collect();
                for entry in &mut summary.entries {
                    entry.link = visible.get(&entry.stored.id).map(|id| format!("findings/{id}"));
                }
            }
            Ok(block_in_place(|| summary.write()))
        };
        let Revision { event, ended_requests, imports, .. } = self.app.store.revision().await?;
        let (open, owed) = (self.app.store.open_tickets().await?.len(), self.owed().await?);
        let facts = (event, ended_requests, imports, open, owed, self.revision_of_refs().await?);
        let key = format!("{release:?} {base:?} {}", digest::of_value(&facts));
        match self.cached(&self.memory.summaries, &key, writing).await {
            // The cause would name the tags of a tree that may be private.
            Err(error) if error.code == Code::BadInput && !self.sees_all() => {
                Err(Error::missing("public summary of", release.escape_debug()))
            }
            written => written,
        }
    }
}
