//! The lab's samples and imports, as results to be analysed or exported.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{ImportId, RequestId};
use slowhound_model::refs::{Named, Version};
use slowhound_model::request::Kernel;
use slowhound_model::results::{Checkout, Gathering, RequestResults, Results};
use slowhound_model::text;
use slowhound_runner::git::UserRepository;
use slowhound_stats::CommitId;

use super::Queries;

/// They are all held in memory.
const MAX_VALUES: usize = 5_000_000;

/// With nothing named, it stands for the whole lab.
#[derive(Default)]
pub struct Stored {
    pub requests: Vec<RequestId>,
    pub imports: Vec<ImportId>,
    /// Whole hashes. With requests, these choose among their kernels.
    pub commits: Vec<CommitId>,
    pub has_all_metrics: bool,
    /// The names that kernels go by, by commit.
    pub tags: HashMap<String, String>,
    /// Of samples, in place of the usual one.
    pub limit: Option<usize>,
    /// The user's, which may have commits that the lab lacks.
    pub checkout: Option<PathBuf>,
}

/// Of LKP's results, by the first of the repositories that has them all. `tags` are by commit.
pub async fn order_kernels(
    results: &mut Results,
    repositories: &[&Path],
    mut tags: HashMap<String, String>,
) -> Result<()> {
    let (kernels, mut ancestry) = (results.lkps_kernels(), None);
    for path in repositories.iter().filter(|_| kernels.iter().any(|it| text::is_hash(it))) {
        let Ok(repository) = UserRepository::open(path).await else { continue };
        tags.extend(repository.release_tags().await?);
        let mut commits = Vec::new();
        for kernel in &kernels {
            let tagged = tags.iter().find(|it| it.1 == kernel).map(|it| it.0);
            let Some(commit) = repository.resolve(tagged.unwrap_or(kernel)).await? else { break };
            commits.push(commit);
        }
        if commits.len() == kernels.len()
            && let Some(ordered) = repository.in_order(&commits).await?
        {
            let mut all = Vec::from_iter(kernels.iter().zip(&commits));
            all.sort_by_key(|own| ordered.iter().position(|it| it == own.1));
            ancestry = Some(Vec::from_iter(all.into_iter().map(|it| it.0.clone())));
            break;
        }
    }
    results.order(ancestry.as_deref(), &tags);
    Ok(())
}

impl Stored {
    /// `names` are those that the user gave for the commits.
    pub fn require_samples(&self, parts: &[(String, Results)], names: &[String]) -> Result<()> {
        let systems = || parts.iter().flat_map(|part| &part.1.systems);
        let lacks =
            |it: &(&String, &CommitId)| systems().all(|own| own.commit.as_deref() != Some(it.1));
        match names.iter().zip(&self.commits).find(lacks) {
            Some((name, _)) => Err(Error::missing("sample of", text::one_line(name))),
            None if parts.is_empty() => Err(Error::input("the lab has no such results")),
            None => Ok(()),
        }
    }
}

impl Queries<'_> {
    /// In the kernel's order.
    pub async fn tags_of_all_trees(&self) -> Result<Vec<Named>> {
        let mut tags = Vec::new();
        for tree in &self.lab.settings.trees {
            tags.extend(self.mirror.tags_of(&tree.name).await?);
        }
        tags.sort_by_cached_key(|tag| Version::of(&tag.name));
        Ok(tags)
    }

    /// By commit.
    pub async fn tag_names(&self) -> Result<HashMap<String, String>> {
        let tags = self.tags_of_all_trees().await?;
        Ok(tags.into_iter().map(|it| (it.commit.to_string(), it.name)).collect())
    }

    /// Each with the name of its source. The lab's own samples are one part, and come first.
    pub async fn stored_results(&self, wanted: &Stored) -> Result<Vec<(String, Results)>> {
        let (mut requests, mut imports) = (wanted.requests.clone(), wanted.imports.clone());
        let (commits, mut parts) = (&wanted.commits, Vec::new());
        if requests.is_empty() && imports.is_empty() && commits.is_empty() {
            imports = self.store.imports().await?.iter().map(|import| import.id).collect();
        }
        if requests.is_empty() && (wanted.imports.is_empty() || !commits.is_empty()) {
            requests = self.store.requests_that_booted(commits).await?;
        }
        let mut own = self.gathered(&requests, wanted).await?;
        own.systems
            .sort_by_key(|it| commits.iter().position(|own| Some(&**own) == it.commit.as_deref()));
        parts.extend((!own.benchmarks.is_empty()).then(|| ("the lab".to_owned(), own)));
        for id in imports {
            let mut imported = self.store.imported(id).await?;
            let repositories =
                Vec::from_iter([self.mirror.path()].into_iter().chain(wanted.checkout.as_deref()));
            order_kernels(&mut imported, &repositories, wanted.tags.clone()).await?;
            parts.push((format!("import {id}"), imported));
        }
        Ok(parts)
    }

    async fn gathered(&self, requests: &[RequestId], wanted: &Stored) -> Result<Results> {
        let mut gathering = Gathering::new(wanted.tags.clone(), wanted.has_all_metrics);
        let is_wanted = |kernel: &Kernel| {
            wanted.commits.is_empty() || wanted.commits.iter().any(|it| kernel.commit() == Some(it))
        };
        for &id in requests {
            gathering.expect(&self.store.request(id).await?);
        }
        // A request that is named twice has booted only once.
        let (mut seen, max) = (HashSet::new(), wanted.limit.unwrap_or(MAX_VALUES));
        let distinct: Vec<RequestId> =
            requests.iter().copied().filter(|&id| seen.insert(id)).collect();
        let store = &self.store;
        let read = |id: RequestId| async move {
            Result::Ok((
                store.request(id).await?,
                store.facts(id).await?,
                store.first_snapshots(id).await?,
                store.request_row(id).await?.created_at,
            ))
        };
        // The database finds the next one's rows meanwhile.
        let mut readings = stream::iter(distinct).map(read).buffered(2);
        while let Some((request, facts, snapshots, started_at)) = readings.try_next().await? {
            let origin = request.origin.clone();
            let url =
                origin.as_ref().and_then(|it| Some(self.lab.tree(&it.tree).ok()?.url.clone()));
            let checkout = Checkout { started_at, origin, url };
            let (request, facts, snapshots) = (&request, &facts, &snapshots);
            gathering.add(&RequestResults { request, facts, snapshots, checkout }, is_wanted);
            if gathering.values() > max {
                return Err(Error::input(format!("that is more than the limit of {max} samples"))
                    .hint("choose some with --request or --kernel"));
            }
        }
        Ok(gathering.finish())
    }
}
