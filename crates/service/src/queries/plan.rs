//! What the lab's trees want of its machines in a day, against what the machines and the budgets give.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::job::{Case, Procedure};
use slowhound_model::ticket::{Class, Ticket, TicketOutcome, Trigger};
use slowhound_os::clock::{self, DAY, HOUR};
use slowhound_runner::machine::Machine;
use slowhound_stats::MIN_BOOTS;

use super::Queries;
use super::estimate::{Basis, Estimate};
use crate::lab::Tree;
use crate::watch::is_own_release;

const DAYS: i64 = 28;

/// The commits between two releases that each batch of cases is booted on.
const PROBES: f64 = 16.0;

/// Of a branch's commits, so many are looked at for their dates.
const MAX_DATED: usize = 2000;

#[derive(Serialize)]
pub struct Plan {
    pub work: Vec<Demand>,
    pub machines: Vec<Total>,
    pub trees: Vec<Total>,
    pub builds: Total,
    /// Of the files that keep some work out of it.
    pub problems: Vec<Error>,
}

#[derive(Serialize)]
pub struct Demand {
    /// None for submissions.
    pub tree: Option<String>,
    pub machine: String,
    /// `heads`, `releases`, `follow-ups` or `submissions`.
    pub kind: &'static str,
    pub per_day: Estimate,
    /// For each. None if that is not known.
    pub seconds: Option<Estimate>,
}

/// For a day.
#[derive(Serialize)]
pub struct Total {
    pub name: String,
    /// Of the work whose time is known.
    pub wanted_hours: f64,
    pub is_complete: bool,
    /// None for a tree without a budget.
    pub available_hours: Option<f64>,
}

impl Demand {
    pub fn hours(&self) -> Option<f64> {
        let seconds =
            self.seconds.map(|it| it.value).or((self.per_day.value == 0.0).then_some(0.0))?;
        Some(self.per_day.value * seconds / HOUR as f64)
    }
}

impl Total {
    fn of<'a>(
        name: &str,
        work: impl Iterator<Item = &'a Demand>,
        available_hours: Option<f64>,
    ) -> Self {
        let hours = Vec::from_iter(work.map(Demand::hours));
        let wanted_hours = hours.iter().flatten().fold(0.0, |sum, own| sum + own);
        Self {
            name: name.to_owned(),
            wanted_hours,
            is_complete: !hours.contains(&None),
            available_hours,
        }
    }

    pub fn is_over(&self) -> bool {
        self.available_hours.is_some_and(|hours| self.wanted_hours > hours)
    }
}

fn kind_of(ticket: &Ticket) -> &'static str {
    match ticket.trigger {
        Trigger::Head { .. } if ticket.class != Class::Background => "heads",
        Trigger::Release { .. } if ticket.class != Class::Background => "releases",
        // `backfill` asks for those once.
        Trigger::Release { .. } => "backfill",
        Trigger::Submission { .. } => "submissions",
        _ => "follow-ups",
    }
}

/// The tickets of the last weeks.
struct Record {
    tickets: Vec<Ticket>,
    /// How long the lab has had any.
    days: f64,
}

impl Record {
    /// How many came in a day, once there has been one, and what each took on average.
    fn of(&self, tree: Option<&str>, machine: &str, kind: &str) -> [Option<Estimate>; 2] {
        let is_own = |it: &&Ticket| {
            it.machine == machine
                && kind_of(it) == kind
                && (tree.is_none() || it.tree.as_deref() == tree)
        };
        let own = Vec::from_iter(self.tickets.iter().filter(is_own));
        let done = Vec::from_iter(
            own.iter().filter(|it| it.outcome == Some(TicketOutcome::Done)).map(|it| it.seconds),
        );
        let seconds = (!done.is_empty()).then(|| done.iter().sum::<f64>() / done.len() as f64);
        [(self.days >= 1.0).then(|| own.len() as f64 / self.days), seconds]
            .map(|it| it.map(|value| Basis::Measured.of(value)))
    }
}

impl Queries<'_> {
    pub async fn plan(&self) -> Result<Plan> {
        let (now, settings) = (clock::now(), &self.lab.settings);
        let tickets = self.store.tickets_closed_since(now - DAYS * DAY).await?;
        let days = tickets.iter().map(|it| (now - it.since).min(DAYS * DAY)).max().unwrap_or(0)
            as f64
            / DAY as f64;
        let (record, mut work, mut problems) = (Record { tickets, days }, Vec::new(), Vec::new());
        for tree in &settings.trees {
            for machine in &tree.machines {
                match self.demands_of(tree, machine, &record).await {
                    Ok(own) => work.extend(own),
                    Err(error) => problems
                        .push(Error::new(error.code, format!("the tree {}: {error}", tree.name))),
                }
            }
        }
        for machine in BTreeSet::from_iter(record.tickets.iter().map(|it| &it.machine)) {
            if let [Some(per_day), seconds @ Some(_)] = record.of(None, machine, "submissions") {
                work.push(Demand {
                    tree: None,
                    machine: machine.clone(),
                    kind: "submissions",
                    per_day,
                    seconds,
                });
            }
        }
        let machines = BTreeSet::from_iter(work.iter().map(|it| &it.machine));
        let machine = |name: &String| {
            Total::of(name, work.iter().filter(|it| it.machine == *name), Some(24.0))
        };
        let tree = |tree: &Tree| {
            let budget = tree.budget.map(|it| it.as_secs_f64() / HOUR as f64);
            let total = Total::of(
                &tree.name,
                work.iter().filter(|it| it.tree.as_ref() == Some(&tree.name)),
                budget,
            );
            let is_planned = |name: &String| {
                work.iter().any(|it| it.tree.as_ref() == Some(&tree.name) && it.machine == *name)
            };
            Total {
                is_complete: total.is_complete && tree.machines.iter().all(is_planned),
                ..total
            }
        };
        let (build, kernels) =
            (self.store.usual_build_seconds().await?, work.iter().map(builds_for));
        let builds = Total {
            name: "builders".to_owned(),
            wanted_hours: build * kernels.fold(0.0, |sum, own| sum + own) / HOUR as f64,
            is_complete: build > 0.0,
            available_hours: Some(24.0 * settings.builders as f64),
        };
        let (machines, trees) = (
            machines.into_iter().map(machine).collect(),
            settings.trees.iter().map(tree).collect(),
        );
        Ok(Plan { work, machines, trees, builds, problems })
    }

    async fn demands_of(&self, tree: &Tree, name: &str, record: &Record) -> Result<Vec<Demand>> {
        let (machine, screening) = (self.lab.machine(name)?, &self.lab.settings.screening);
        let demand = |kind, per_day, seconds| Demand {
            tree: Some(tree.name.clone()),
            machine: name.to_owned(),
            kind,
            per_day,
            seconds,
        };
        let (pushes, tags) = self.rates_in(tree).await?;

        let [per_day, seconds] = record.of(Some(&tree.name), name, "heads");
        let screen = self
            .boot_time(&machine, &self.cases_of(tree, &machine, Some(screening.runtime))?)
            .await?;
        // A first head also boots its base, so one alone says little of the next.
        let mut work =
            vec![demand("heads", per_day.unwrap_or(pushes), per_day.and(seconds).or(screen))];
        if tree.releases && tags.value > 0.0 {
            let whole = self.boot_time(&machine, &self.cases_of(tree, &machine, None)?).await?;
            let foreseen =
                whole.map(|it| Basis::Estimated.of((f64::from(MIN_BOOTS) + PROBES) * it.value));
            work.push(demand(
                "releases",
                tags,
                record.of(Some(&tree.name), name, "releases")[1].or(foreseen),
            ));
        }
        if let [Some(per_day), seconds @ Some(_)] = record.of(Some(&tree.name), name, "follow-ups")
        {
            work.push(demand("follow-ups", per_day, seconds));
        }
        Ok(work)
    }

    /// Those that the machine can run.
    fn cases_of(
        &self,
        tree: &Tree,
        machine: &Machine,
        runtime: Option<Duration>,
    ) -> Result<Vec<(Case, Procedure)>> {
        let (catalog, mut cases, mut seen) = (self.lab.catalog()?, Vec::new(), BTreeSet::new());
        for job in &tree.jobs {
            for case in self
                .lab
                .job(job, &catalog, &[])?
                .cases
                .iter()
                .filter(|it| seen.insert(it.name.clone()))
            {
                let suite = catalog.find(&case.suite)?;
                let case = runtime
                    .and_then(|it| case.shortened(suite, &machine.hardware, it))
                    .unwrap_or(case.clone());
                let procedure = case.procedure(suite, &machine.hardware);
                cases.extend(procedure.obstacles.is_empty().then_some((case, procedure)));
            }
        }
        Ok(cases)
    }

    /// Its pushes and its releases in a day. A day on which a branch has commits counts as one push.
    async fn rates_in(&self, tree: &Tree) -> Result<(Estimate, Estimate)> {
        let (heads, start) =
            (self.mirror.branches_of(&tree.name).await?, clock::now() - DAYS * DAY);
        if heads.is_empty() {
            let has_releases = tree.upstream
                || tree.branches.iter().any(|it| it.ends_with(".y"))
                || self.lab.settings.trees.iter().all(|it| !it.upstream);
            let releases = if has_releases { 1.0 / 7.0 } else { 0.0 };
            return Ok((
                Basis::Assumed.of(tree.branches.len() as f64),
                Basis::Assumed.of(releases),
            ));
        }
        let mut pushes = 0;
        for head in &heads {
            let times = self
                .mirror
                .first_parents(&head.commit, MAX_DATED)
                .await?
                .into_iter()
                .map(|it| it.1);
            pushes +=
                BTreeSet::from_iter(times.filter(|&time| time > start).map(|time| time / DAY))
                    .len();
        }
        let tags = self
            .mirror
            .tags_of(&tree.name)
            .await?
            .into_iter()
            .filter(|it| is_own_release(self.lab, tree, it));
        let dated = self.mirror.subjects(tags.map(|it| it.commit).collect()).await?;
        let per_day = |count: usize| Basis::Estimated.of(count as f64 / DAYS as f64);
        Ok((per_day(pushes), per_day(dated.iter().filter(|it| it.1 > start).count())))
    }
}

/// In a day, without those of bisections.
fn builds_for(demand: &Demand) -> f64 {
    demand.per_day.value * if demand.kind == "releases" { 1.0 + PROBES } else { 1.0 }
}
