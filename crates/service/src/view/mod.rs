//! What commands, pages and the API show of a lab, and only as much as their reader may know.

mod actions;
mod auth;
mod cache;
mod comparison;
mod evidence;
mod finding_filter;
mod finding_index;
mod findings;
mod history;
mod index;
mod machines;
mod mails;
mod paging;
mod refs;
mod releases;
mod requests;
mod searches;
mod series;
mod submissions;

use std::sync::Arc;
use std::time::Duration;

use slowhound_model::account::Owed;
use slowhound_model::error::Result;
use slowhound_model::results::Results;
use slowhound_report::summary::Written;
use slowhound_store::{Role, Token, Usage};
use tokio::sync::{Mutex, Semaphore};

pub use actions::Actions;
pub use comparison::{Filters, Sources};
pub use evidence::{Dot, Evidence};
pub use finding_filter::FindingFilter;
pub use findings::{Report, Reproducer};
pub use history::{History, Point, Step, Window};
pub use index::{FindingRow, SeriesView};
pub use machines::{Condition, MachineView};
pub use mails::{MailView, ReplyView, Whole};
pub use paging::{MAX_IN_A_PAGE, Paging};
pub use releases::Release;
pub use requests::{Overview, RequestView};
pub use searches::Search;
pub use series::SeriesFilter;
pub use submissions::SubmissionView;

use crate::app::App;
use crate::lab::{Lab, Settings};
use crate::mail::maintainers::Maintainers;
use crate::queries::{Audience, Workload};
use auth::Auth;
use cache::Cache;
use index::{Descriptions, FindingIndex, Line, Refs, SeriesIndex};

#[derive(Clone)]
pub struct View {
    app: App,
    audience: Audience,
    reads_mail: bool,
    memory: Arc<Memory>,
    /// A page would rather have what is slow to make a little old than wait for it.
    is_hurried: bool,
}

/// What a server keeps between requests. All of it can be made again from the store.
pub struct Memory {
    findings: Mutex<FindingIndex>,
    series: Mutex<SeriesIndex>,
    workloads: Cache<Workload>,
    descriptions: Cache<Descriptions>,
    refs: Cache<Refs>,
    lines: Cache<Line>,
    maintainers: Cache<Maintainers>,
    summaries: Cache<Written>,
    results: Cache<Results>,
    /// What reads much takes turns, which bounds its memory. Long ones have queues of their own.
    heavy_reads: Semaphore,
    summary_reads: Semaphore,
    comparison_reads: Semaphore,
}

impl Default for Memory {
    fn default() -> Self {
        let (moment, a_while) = (Duration::from_secs(15), Duration::from_secs(600));
        Self {
            findings: Mutex::default(),
            series: Mutex::default(),
            workloads: Cache::lasting(moment),
            descriptions: Cache::lasting(a_while),
            refs: Cache::lasting(a_while),
            lines: Cache::lasting(Duration::MAX),
            maintainers: Cache::lasting(Duration::MAX),
            summaries: Cache::lasting(a_while),
            results: Cache::lasting(a_while),
            heavy_reads: Semaphore::new(1),
            summary_reads: Semaphore::new(1),
            comparison_reads: Semaphore::new(2),
        }
    }
}

impl View {
    /// For a command, which sees all.
    pub fn of(app: &App) -> Self {
        Self { reads_mail: true, ..Self::new(app.clone(), Audience::Lab, Arc::default(), false) }
    }

    pub fn new(app: App, audience: Audience, memory: Arc<Memory>, is_hurried: bool) -> Self {
        Self { app, audience, reads_mail: false, memory, is_hurried }
    }

    /// For the bearer of a token that the store knows.
    pub fn admit(&mut self, token: &Token) {
        (self.audience, self.reads_mail) = (Audience::Lab, token.role == Role::Owner);
    }

    /// The outbox and the inbox are the owner's affair.
    pub fn reads_mail(&self) -> bool {
        self.reads_mail
    }

    pub fn for_the_public(&self) -> Self {
        Self { audience: Audience::PUBLIC, ..self.clone() }
    }

    pub fn settings(&self) -> &Settings {
        &self.app.lab.settings
    }

    pub fn auth(&self) -> Auth<'_> {
        Auth(&self.app.store)
    }

    /// False while the settings are bad, or a file that they use.
    pub fn has_sound_settings(&self) -> bool {
        Lab::read(self.app.lab.root.clone()).is_ok_and(|lab| lab.problems().is_empty())
    }

    pub async fn owed(&self) -> Result<Vec<Owed>> {
        self.app.queries().owed(&self.audience).await
    }

    /// Over all time.
    pub async fn usage(&self) -> Result<Vec<Usage>> {
        let mut usage = self.app.store.usage_in(0..i64::MAX).await?;
        usage.retain(|it| self.sees_work_of(it.tree.as_deref()));
        Ok(usage)
    }

    /// The builds, and the mails by state. They are not told apart by tree, so the public gets none.
    pub async fn totals(&self) -> Result<Option<(i64, Vec<(String, i64)>)>> {
        let store = &self.app.store;
        match self.sees_all() {
            true => Ok(Some((store.count_builds().await?, store.mails_by_state().await?))),
            false => Ok(None),
        }
    }

    pub fn sees_all(&self) -> bool {
        self.audience == Audience::Lab
    }

    pub fn sees_work_of(&self, tree: Option<&str>) -> bool {
        self.app.queries().may_see_work_of(&self.audience, tree)
    }

    /// Whoever has changed something expects the next page to show it.
    pub fn forget(&self) {
        self.memory.workloads.forget();
    }

    /// Reads what the first visitor of a large lab would have to wait seconds for.
    pub async fn prepare(&self) -> Result<()> {
        let all = Self { audience: Audience::Lab, ..self.clone() };
        all.finding_rows().await?;
        all.series().await?;
        all.refs().await.map(drop)
    }

    /// It changes with the settings that say who may see what, so nothing kept outlives them.
    fn scope(&self) -> String {
        let trees: Vec<_> = self.trees().into_iter().map(|it| (&it.name, &it.machines)).collect();
        format!("{} {trees:?}", self.sees_all())
    }

    async fn cached<V: Send + Sync + 'static>(
        &self,
        cache: &Cache<V>,
        key: &str,
        making: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Result<Arc<V>> {
        match self.is_hurried {
            true => cache.get(format!("{} {key}", self.scope()), making).await,
            false => making.await.map(Arc::new),
        }
    }
}
