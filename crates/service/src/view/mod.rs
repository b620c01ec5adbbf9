//! What commands, pages and the API show of a lab, and only as much as their reader may know.

mod comparison;
mod evidence;
mod finding_index;
mod findings;
mod history;
mod kept;
mod machines;
mod mails;
mod paging;
mod refs;
mod releases;
mod requests;
mod searches;
mod series;

use std::sync::Arc;
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_model::results::Results;
use slowhound_report::summary::Written;
use tokio::sync::{Mutex, Semaphore};

pub use comparison::{Filters, Sources};
pub use evidence::{Dot, Evidence};
pub use finding_index::{FindingFilter, FindingRow};
pub use findings::Report;
pub use history::{History, Point, Window};
pub use machines::{Condition, MachineView};
pub use mails::{MailView, ReplyView, Whole};
pub use paging::{MOST_IN_A_PAGE, Paging};
pub use releases::Release;
pub use requests::{Overview, RequestView};
pub use searches::Search;
pub use series::{SeriesFilter, SeriesView};

use crate::work::{Audience, Site, Workload};
use finding_index::FindingIndex;
use kept::Kept;
use refs::{Line, Refs};
use series::SeriesIndex;

#[derive(Clone)]
pub struct View {
    pub site: Site,
    pub audience: Audience,
    /// The outbox and the inbox are the owner's affair.
    pub reads_mail: bool,
    memory: Arc<Memory>,
    /// A page would rather have what is slow to make a little old than wait for it.
    is_hurried: bool,
}

/// What a server keeps between requests. All of it can be made again from the store.
pub struct Memory {
    findings: Mutex<FindingIndex>,
    series: Mutex<SeriesIndex>,
    workloads: Kept<Workload>,
    descriptions: Kept<machines::Descriptions>,
    refs: Kept<Refs>,
    lines: Kept<Line>,
    summaries: Kept<Written>,
    results: Kept<Results>,
    /// What reads much takes turns, which bounds its memory. Long ones have queues of their own.
    turn: Semaphore,
    summary_turn: Semaphore,
    comparison_turn: Semaphore,
}

impl Default for Memory {
    fn default() -> Self {
        let (moment, a_while) = (Duration::from_secs(15), Duration::from_secs(600));
        Self {
            findings: Mutex::default(),
            series: Mutex::default(),
            workloads: Kept::lasting(moment),
            descriptions: Kept::lasting(a_while),
            refs: Kept::lasting(a_while),
            lines: Kept::lasting(Duration::MAX),
            summaries: Kept::lasting(a_while),
            results: Kept::lasting(a_while),
            turn: Semaphore::new(1),
            summary_turn: Semaphore::new(1),
            comparison_turn: Semaphore::new(2),
        }
    }
}

impl View {
    /// For a command, which sees all.
    pub fn of(site: &Site) -> Self {
        Self { reads_mail: true, ..Self::new(site.clone(), Audience::Lab, Arc::default(), false) }
    }

    pub fn new(site: Site, audience: Audience, memory: Arc<Memory>, is_hurried: bool) -> Self {
        Self { site, audience, reads_mail: false, memory, is_hurried }
    }

    pub fn sees_all(&self) -> bool {
        self.audience == Audience::Lab
    }

    pub fn sees_work_of(&self, tree: Option<&str>) -> bool {
        self.site.may_see_work_of(&self.audience, tree)
    }

    /// Whoever has changed something expects the next page to show it.
    pub fn forget(&self) {
        self.memory.workloads.forget();
        self.memory.summaries.forget();
    }

    /// Reads what the first visitor of a large lab would have to wait seconds for.
    pub async fn prepare(&self) -> Result<()> {
        self.finding_rows().await?;
        self.series().await?;
        self.refs().await.map(drop)
    }

    /// It changes with the settings that say who may see what, so nothing kept outlives them.
    fn scope(&self) -> String {
        let trees = self.site.lab.settings.trees.iter().filter(|it| self.audience.may_see(it));
        let trees: Vec<_> = trees.map(|it| (&it.name, &it.machines)).collect();
        format!("{} {trees:?}", self.sees_all())
    }

    async fn kept<V: Send + Sync + 'static>(
        &self,
        shelf: &Kept<V>,
        key: &str,
        making: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Result<Arc<V>> {
        match self.is_hurried {
            true => shelf.get(format!("{} {key}", self.scope()), making).await,
            false => making.await.map(Arc::new),
        }
    }
}
