//! Keeps `state/` under its limit, by dropping what can be made again or is only a log.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use slowhound_model::account::{Accounts, Entry};
use slowhound_model::error::{Context, Result};
use slowhound_model::finding::{Event, State};
use slowhound_model::health::Health;
use slowhound_model::request::Work;
use slowhound_model::ticket::Trigger;
use slowhound_os::clock::{self, DAY, MINUTE};
use slowhound_os::process::{Lock, remove_whole, size_of};
use slowhound_runner::build::Workspace;
use slowhound_store::KvValue;
use tokio::time::sleep;
use tracing::warn;

use super::Admin;
use crate::artifacts::{
    Artifacts, Needs, commit_of, directories_in, kernels_in, kernels_of, name_of,
};

pub const GC_EVERY: i64 = 15 * MINUTE;

#[derive(Default, Serialize)]
pub struct Collected {
    pub limit_bytes: u64,
    /// Afterwards.
    pub used_bytes: u64,
    pub freed_bytes: u64,
    /// Relative to the lab's state.
    pub dropped: Vec<PathBuf>,
    /// None without an object store, and for a worker.
    pub objects: Option<CollectedObjects>,
}

#[derive(Serialize)]
pub struct CollectedObjects {
    pub used_bytes: u64,
    pub dropped: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Tidied(i64);

impl KvValue for Tidied {
    const KIND: &str = "tidied";
}

/// Of making it again. The cheapest go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    LogOrKernel,
    BuildDir,
    Ccache,
}

/// A directory that may go.
struct Spare {
    cost: Cost,
    used_at: Option<SystemTime>,
    path: PathBuf,
}

impl Admin<'_> {
    /// The object store has the same limit as each host.
    pub fn collect(&self, limit_bytes: u64, is_dry_run: bool) -> BoxFuture<'_, Result<Collected>> {
        Box::pin(async move {
            let mut collected = self.collect_here(limit_bytes, is_dry_run).await?;
            if self.lab.shares() {
                let needs = self.needs().await?;
                let (dropped, used_bytes) =
                    self.artifacts.collect_artifacts(&needs, limit_bytes, is_dry_run).await?;
                let dropped = dropped.into_iter().map(|artifact| artifact.name).collect();
                collected.objects = Some(CollectedObjects { used_bytes, dropped });
            }
            Ok(collected)
        })
    }

    /// For a worker, on whose host no `serve` may be running.
    pub async fn keep_host_tidy(&self) -> Infallible {
        for round in 1_u64.. {
            sleep(Duration::from_secs(GC_EVERY as u64)).await;
            let tidying = async {
                self.collect_here(self.lab.settings.disk_limit, false).await?;
                let is_due = round.is_multiple_of((DAY / GC_EVERY) as u64);
                if is_due { self.tidy_mirror().await } else { Ok(()) }
            };
            if self.lab.shares() {
                tidying.await.unwrap_or_else(|error| warn!("{error}"));
            }
        }
        std::future::pending().await
    }

    async fn collect_here(&self, limit_bytes: u64, is_dry_run: bool) -> Result<Collected> {
        let _host = self.lab.share_host().await?;
        let _one_at_a_time = Lock::exclusive(&self.lab.lock_path("gc")).await?;
        let (state, needs) = (self.lab.state(), self.needs().await?);
        let sweeping = tokio::task::spawn_blocking(move || {
            sweep(&state, &needs, limit_bytes, is_dry_run).map(|collected| (collected, needs))
        });
        let (collected, mut needs) = sweeping.await.or_lab("cannot collect garbage")??;
        if !is_dry_run {
            needs.kernels.extend(kernels_in(&self.lab.state()).iter().map(|it| commit_of(it)));
            self.mirror.unpin_all_but(&needs.kernels).await?;
        }
        Ok(collected)
    }

    pub async fn tidy_daily(&self) -> Result<()> {
        let Tidied(last) = self.store.kv_get("").await?;
        if last.abs_diff(clock::now()) < DAY as u64 {
            return Ok(());
        }
        self.tidy().await?;
        self.store.kv_update("", |it: &mut Tidied| it.0 = clock::now()).await
    }

    pub async fn tidy(&self) -> Result<()> {
        self.tidy_mirror().await?;
        self.artifacts.delete_strays().await
    }

    async fn tidy_mirror(&self) -> Result<()> {
        let _host = self.lab.share_host().await?;
        let trees: Vec<&str> = self.lab.settings.trees.iter().map(|tree| &*tree.name).collect();
        self.mirror.keep_trees(&trees).await?;
        self.mirror.tidy().await
    }

    async fn needs(&self) -> Result<Needs> {
        let unfinished = self.store.unfinished_requests().await?;
        let mut needs = Needs { is_idle: unfinished.is_empty(), ..Needs::default() };
        for row in unfinished {
            needs.requests.insert(row.id.to_string());
            let request = self.store.request(row.id).await?;
            kernels_of(&request.question).into_iter().for_each(|kernel| needs.add(kernel));
            needs.kernels.extend(request.tip.map(|tip| tip.commit));
            for task in self.store.facts(row.id).await?.tasks {
                task.kernels().iter().for_each(|kernel| needs.add(kernel));
                if let Work::Build { commit, .. } = task.work {
                    needs.kernels.insert(commit);
                }
            }
        }
        for ticket in self.store.open_tickets().await? {
            needs.kernels.extend(ticket.trigger.commit().cloned());
            needs.kernels.extend(ticket.notes.base.map(|base| base.1));
            if let Trigger::Patch { tip, .. } = ticket.trigger {
                needs.kernels.insert(tip);
            }
        }
        let findings = self.store.followed_findings().await?;
        for stored in findings.iter().filter(|it| it.lifecycle.state == State::Open) {
            for seen in stored.sightings() {
                let suspect = seen.shown.suspect();
                needs.kernels.extend(suspect.bases.iter().chain([&suspect.head]).cloned());
                needs.kernels.extend(seen.base().into_iter().chain([seen.built()]).cloned());
            }
            for (_, event) in &stored.history {
                if let Event::Found { request, .. } | Event::Measured { request, .. } = event {
                    needs.requests.insert(request.to_string());
                }
            }
        }
        let accounts: Accounts = self.store.kv_get("").await?;
        for entry in accounts.entries.into_iter().filter(Entry::is_owed) {
            needs.kernels.extend([entry.place.base, entry.head]);
        }
        let references =
            self.store.kv_all::<Health>().await?.into_values().filter_map(|it| it.reference);
        needs.kernels.extend(references.map(|reference| reference.commit));
        Ok(needs)
    }
}

fn sweep(state: &Path, needs: &Needs, limit_bytes: u64, is_dry_run: bool) -> Result<Collected> {
    if !is_dry_run {
        clear_transit(state);
    }
    let mut collected =
        Collected { limit_bytes, used_bytes: size_of(state), ..Collected::default() };
    let mut spares = spares(state, needs);
    spares.sort_by_key(|spare| (spare.cost, spare.used_at));
    for Spare { path, cost, .. } in spares {
        if collected.used_bytes <= limit_bytes {
            break;
        }
        // A builder holds the lock of its build directory, and that of the kernel that it makes.
        let lock =
            if cost == Cost::BuildDir { Workspace::lock_of(&path) } else { path.join("lock") };
        let lock = lock.exists().then(|| Lock::try_exclusive(&lock)).transpose()?;
        if let Some(None) = lock {
            continue;
        }
        let bytes = size_of(&path);
        if !is_dry_run {
            // A kernel counts as built while its image is there.
            Artifacts::disown(&path.join("image"));
            let _ = fs::remove_file(path.join("image"));
            remove_whole(&path)?;
        }
        collected.used_bytes = collected.used_bytes.saturating_sub(bytes);
        collected.freed_bytes += bytes;
        collected.dropped.push(path.strip_prefix(state).unwrap_or(&path).to_owned());
    }
    Ok(collected)
}

/// Of what killed processes were sending or fetching.
fn clear_transit(state: &Path) {
    for entry in fs::read_dir(state.join("transit")).into_iter().flatten().flatten() {
        let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() > DAY as u64) {
            let _ = remove_whole(&entry.path());
        }
    }
}

fn spares(state: &Path, needs: &Needs) -> Vec<Spare> {
    let spare = |cost: Cost, stamp: &'static str| {
        move |path: PathBuf| {
            let time = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
            Spare { cost, used_at: time(&path.join(stamp)).or_else(|| time(&path)), path }
        }
    };
    let is_idle = |path: &PathBuf| !needs.requests.contains(&name_of(path));
    let logs = ["boots", "checkouts"].into_iter().flat_map(|it| directories_in(&state.join(it)));
    let kernels = kernels_in(state).into_iter().chain(directories_in(&state.join("images")));
    let kernels = kernels.filter(|path| !needs.kernels.contains(&commit_of(path)));
    let benches =
        directories_in(&state.join("build")).into_iter().map(spare(Cost::BuildDir, "build.log"));
    // A compiler may be writing to it.
    let ccache = Some(state.join("ccache")).filter(|it| it.exists() && needs.is_idle);
    let cheap = logs.filter(is_idle).chain(kernels).map(spare(Cost::LogOrKernel, "image"));
    cheap.chain(benches).chain(ccache.map(spare(Cost::Ccache, ""))).collect()
}
