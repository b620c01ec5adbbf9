//! The lab at a glance: what waits for each machine, and how much is asked of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slowhound_model::account::{Accounts, Owed};
use slowhound_model::error::Result;
use slowhound_model::health::Health;
use slowhound_model::id::{RequestId, TicketId};
use slowhound_model::ticket::{self, Class, Ticket, Trigger};
use slowhound_os::clock::{self, DAY, HOUR};
use slowhound_planner::plan::Planner;
use slowhound_store::{LEAD, Poll, RequestRow, Usage};
use utoipa::ToSchema;

use super::Queries;
use super::disclosure::Audience;
use crate::lab::Tree;
use crate::scheduling::{facts_of, right_to_plan};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Workload {
    /// By machine, in the order in which it is likely to be done.
    pub queue: Vec<Entry>,
    pub machines: Vec<MachineLoad>,
    pub trees: Vec<TreeLoad>,
    /// What no finding explains: losses first, and the largest first.
    #[serde(default)]
    pub owed: Vec<Owed>,
    /// Whether a `serve` plans for the lab. Without one, nothing is polled and no ticket moves.
    #[serde(default)]
    pub serving: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    pub machine: String,
    pub position: usize,
    pub ticket: Option<TicketId>,
    pub request: Option<RequestId>,
    pub class: Class,
    pub title: String,
    pub state: QueueState,
    /// What a running one is doing.
    pub activity: Option<String>,
    pub since: i64,
    /// Why a stalled one failed, and when a daemon tries it again.
    pub error: Option<String>,
    pub retry_at: Option<i64>,
    /// None if it is held up, or if the lab has measured nothing like it or like what is before it.
    pub starts_in_seconds: Option<f64>,
    pub ends_in_seconds: Option<f64>,
    #[serde(skip)]
    seconds: f64,
    #[serde(skip)]
    is_measured: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = Standing)]
pub enum QueueState {
    Running,
    Waiting,
    Stalled,
    OverBudget,
    Quarantined,
    Reserved,
}

impl QueueState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Stalled => "stalled",
            Self::OverBudget => "over-budget",
            Self::Quarantined => "quarantined",
            Self::Reserved => "reserved",
        }
    }
}

/// Over the last day.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct MachineLoad {
    pub name: String,
    pub quarantined: bool,
    pub reserved_for: Option<String>,
    pub used_hours: f64,
    /// With what waits, and what was skipped for want of time.
    pub wanted_hours: f64,
    pub available_hours: f64,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct TreeLoad {
    pub name: String,
    pub used_hours: f64,
    pub budget_hours: Option<f64>,
    pub fetched_at: Option<i64>,
    pub next_poll_at: Option<i64>,
    /// When the poll began that is under way.
    pub fetching_since: Option<i64>,
    pub error: Option<String>,
}

pub fn right_to_poll(tree: &str) -> String {
    format!("poll-{tree}")
}

fn hours(seconds: f64) -> f64 {
    seconds / HOUR as f64
}

fn seconds_of(usage: &[Usage], is_own: impl Fn(&Usage) -> bool) -> f64 {
    usage.iter().filter(|it| is_own(it)).fold(0.0, |sum, own| sum + own.seconds)
}

impl Queries<'_> {
    /// The trees that have had their machine time for the last day.
    pub async fn spent_trees(&self) -> Result<BTreeSet<String>> {
        let trees = self.lab.settings.trees.iter();
        let budgets: Vec<_> = trees.filter_map(|tree| Some((&tree.name, tree.budget?))).collect();
        if budgets.is_empty() {
            return Ok(BTreeSet::new());
        }
        let usage = self.store.usage_in(clock::last_day()).await?;
        let spent = budgets.into_iter().filter(|(name, budget)| {
            seconds_of(&usage, |it| it.tree.as_ref() == Some(name)) >= budget.as_secs_f64()
        });
        Ok(spent.map(|tree| tree.0.clone()).collect())
    }

    pub async fn owed(&self, audience: &Audience) -> Result<Vec<Owed>> {
        let mut owed = self.store.kv_get::<Accounts>("").await?.owed();
        owed.retain(|it| self.may_see_tree(audience, &it.tree));
        for own in owed.iter_mut().filter(|_| *audience != Audience::Lab) {
            own.reason = Audience::WITHHELD.to_owned();
        }
        Ok(owed)
    }

    /// As if the lab had no work but what the audience may know of.
    pub async fn workload(&self, audience: &Audience) -> Result<Workload> {
        let now = clock::now();
        let mut usage = self.store.usage_in(clock::last_day()).await?;
        usage.retain(|it| self.may_see_work_of(audience, it.tree.as_deref()));
        let mut closed = self.store.tickets_closed_since(now - 7 * DAY).await?;
        closed.retain(|it| self.may_see_work_of(audience, it.tree.as_deref()));
        let mut entries = self.entries(&closed, audience).await?;
        let trees: Vec<&Tree> =
            self.lab.settings.trees.iter().filter(|it| audience.may_see(it)).collect();
        let names =
            trees.iter().flat_map(|tree| &tree.machines).chain(usage.iter().map(|it| &it.machine));
        let health = self.store.kv_all::<Health>().await?;
        let is_out = |name: &String| health.get(name).is_some_and(|it| it.absence().is_some());
        let out = health.keys().filter(|name| is_out(name) && self.may_see_machine(audience, name));
        let names: BTreeSet<String> =
            names.chain(entries.iter().map(|it| &it.machine)).chain(out).cloned().collect();

        let owed = self.owed(audience).await?;
        let serving = Some(self.leases.holder(LEAD).await?.is_some());
        let mut workload =
            Workload { queue: Vec::new(), machines: Vec::new(), trees: Vec::new(), owed, serving };
        let build = self.store.usual_build_seconds().await?;
        for name in names {
            let quarantined = health.get(&name).is_some_and(|it| it.quarantine.is_some());
            let reservation = health.get(&name).and_then(|it| it.reservation.as_ref());
            let has_stand_in = self.lab.settings.pools.mates_of(&name).any(|it| !is_out(it));
            let mut own: Vec<Entry> =
                entries.extract_if(.., |entry| entry.machine == name).collect();
            if is_out(&name) && !has_stand_in {
                let state = reservation.map_or(QueueState::Quarantined, |_| QueueState::Reserved);
                for entry in own.iter_mut().filter(|it| it.state != QueueState::Running) {
                    entry.state = state;
                }
            }
            let is_held =
                |entry: &Entry| !matches!(entry.state, QueueState::Running | QueueState::Waiting);
            own.sort_by_key(|entry| {
                (is_held(entry), entry.class, entry.state != QueueState::Running)
            });
            let used = seconds_of(&usage, |it| it.machine == name);
            let waiting: f64 = own.iter().map(|entry| entry.seconds).sum();
            let places = ticket::places(
                own.iter().map(|it| it.seconds + if it.request.is_some() { 0.0 } else { build }),
            );
            let mut is_known = true;
            for (mut entry, place) in own.into_iter().zip(places) {
                entry.position = place.position;
                let starts_in =
                    if entry.state == QueueState::Running { 0.0 } else { place.starts_in };
                if !is_held(&entry) {
                    entry.starts_in_seconds = Some(starts_in).filter(|&it| is_known || it == 0.0);
                    is_known &= entry.is_measured;
                    entry.ends_in_seconds = is_known.then_some(place.ends_in);
                }
                workload.queue.push(entry);
            }
            let skipped = ticket::skipped_seconds(&closed, &name, now - DAY);
            workload.machines.push(MachineLoad {
                used_hours: hours(used),
                wanted_hours: hours(used + waiting + skipped),
                available_hours: if is_out(&name) { 0.0 } else { 24.0 },
                reserved_for: reservation.map(|it| it.person.clone()),
                quarantined,
                name,
            });
        }
        for tree in trees {
            let Poll { tried_at, fetched_at, error, fetching_since, .. } =
                self.store.kv_get(&tree.name).await?;
            // A process that was killed has left its mark.
            let is_fetching = fetching_since.is_some()
                && self.leases.holder(&right_to_poll(&tree.name)).await?.is_some();
            workload.trees.push(TreeLoad {
                name: tree.name.clone(),
                fetching_since: fetching_since.filter(|_| is_fetching),
                used_hours: hours(seconds_of(&usage, |it| it.tree.as_ref() == Some(&tree.name))),
                budget_hours: tree.budget.map(|budget| hours(budget.as_secs_f64())),
                next_poll_at: tried_at.and_then(|time| tree.schedule.next_after(time)),
                fetched_at,
                error,
            });
        }
        if *audience != Audience::Lab {
            workload.hide_the_labs_affairs();
        }
        Ok(workload)
    }

    async fn entries(&self, closed: &[Ticket], audience: &Audience) -> Result<Vec<Entry>> {
        let (mut requests, spent) =
            (self.store.unfinished_requests().await?, self.spent_trees().await?);
        let (mut tickets, mut entries) = (self.store.open_tickets().await?, Vec::new());
        requests.retain(|it| self.may_see_work_of(audience, it.tree.as_deref()));
        tickets.retain(|it| self.may_see_work_of(audience, it.tree.as_deref()));
        for ticket in tickets {
            let is_spent = ticket.trigger != Trigger::Health
                && ticket.tree.as_ref().is_some_and(|it| spent.contains(it));
            let entry = match requests.extract_if(.., |row| row.ticket == Some(ticket.id)).next() {
                Some(row) => self.entry_of(row).await?,
                None => Entry {
                    state: if is_spent { QueueState::OverBudget } else { QueueState::Waiting },
                    is_measured: ticket.usual_seconds(closed).is_some(),
                    ..Entry::new(&ticket.machine, &ticket.title, ticket.expected_seconds(closed))
                },
            };
            // A request that has yet to boot knows less than its predecessors.
            let usual = ticket.usual_seconds(closed).filter(|_| !entry.is_measured);
            let entry = Entry {
                seconds: usual.unwrap_or(entry.seconds),
                is_measured: entry.is_measured || usual.is_some(),
                ..entry
            };
            let trouble = ticket.notes.trouble.filter(|_| entry.state != QueueState::Running);
            entries.push(Entry {
                state: if trouble.is_some() { QueueState::Stalled } else { entry.state },
                retry_at: trouble.as_ref().map(|it| it.retry_at),
                error: trouble.map(|it| it.error),
                ticket: Some(ticket.id),
                class: ticket.class,
                since: ticket.since,
                ..entry
            });
        }
        for row in requests {
            // One that its command has left is no load.
            let entry = self.entry_of(row).await?;
            entries.extend((entry.state == QueueState::Running).then_some(entry));
        }
        Ok(entries)
    }

    async fn entry_of(&self, row: RequestRow) -> Result<Entry> {
        let request = self.store.request(row.id).await?;
        let facts = facts_of(self.artifacts, self.inventory, row.id, &request).await?;
        let is_planned = self.leases.holder(&right_to_plan(row.id)).await?.is_some();
        let outlook = Planner::new(&request).outlook(&facts);
        Ok(Entry {
            request: Some(row.id),
            activity: is_planned.then_some(outlook.activity),
            state: match (is_planned, facts.tasks.is_empty()) {
                (true, _) => QueueState::Running,
                (false, true) => QueueState::Waiting,
                (false, false) => QueueState::Stalled,
            },
            since: row.created_at,
            is_measured: outlook.is_measured,
            ..Entry::new(&row.machine, &row.title, outlook.seconds_left)
        })
    }
}

impl Workload {
    /// An error may name the lab's files and hosts.
    fn hide_the_labs_affairs(&mut self) {
        let errors = self.queue.iter_mut().map(|it| &mut it.error);
        for error in errors.chain(self.trees.iter_mut().map(|it| &mut it.error)).flatten() {
            *error = Audience::WITHHELD.to_owned();
        }
        for person in self.machines.iter_mut().flat_map(|it| &mut it.reserved_for) {
            *person = Audience::SOMEBODY.to_owned();
        }
    }
}

impl Entry {
    fn new(machine: &str, title: &str, seconds: f64) -> Self {
        Self {
            machine: machine.to_owned(),
            position: 0,
            ticket: None,
            request: None,
            class: Class::Submitted,
            title: title.to_owned(),
            state: QueueState::Waiting,
            activity: None,
            since: 0,
            error: None,
            retry_at: None,
            starts_in_seconds: None,
            ends_in_seconds: None,
            seconds,
            is_measured: false,
        }
    }
}
