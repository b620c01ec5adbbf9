//! A ticket's turn: from what is stored to its next request, or to its end.
//!
//! Like the planner, it keeps nothing in memory, and whatever else it does is safe to repeat.

mod base;
mod breakage;
mod change_point;
mod check;
mod patch;
mod recheck;
mod release;
mod scouting;
mod screening;
mod submission;
mod suspects;

use crate::digest;
use crate::error::{Code, Error, Result};
use crate::lab::Tree;
use crate::plan::{Answer, Decision, Ends, Facts, Kernel, Origin, Question, Request, TaskEnd};
use crate::screen::{Health, Record};
use crate::store::{RequestRow, RequestState};
use crate::text;
use crate::ticket::{Class, Duty, Outcome, Stage, Ticket};
use crate::work::{Asking, Site};

/// A stage that the lab has abandoned this often, on a machine that passes its checks, is given up.
const MOST_ABANDONED: usize = 3;

pub enum Next {
    Ask {
        request: Box<Request>,
        class: Class,
        stage: String,
        title: String,
    },
    /// Its notes have changed, and it starts over.
    Again,
    Close(Outcome),
    /// It is done, and this ticket takes over what it has left.
    HandOver(Box<Ticket>),
    /// It can never be done.
    Fail(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Full,
    /// As for screening.
    Short,
}

/// A ticket's next step, in the `Err` if it was settled on the way.
type Settled<T> = std::result::Result<T, Stop>;

enum Stop {
    With(Next),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Turn<'a> {
    site: &'a Site,
    ticket: &'a mut Ticket,
    /// The ticket's own, or one that stands in for it.
    machine: String,
    /// The ticket's requests so far. None is unfinished.
    rows: Vec<RequestRow>,
    /// Earlier boots were taken on the machine as it no longer is.
    first_boot: i64,
}

pub fn is_watched(site: &Site, ticket: &Ticket) -> bool {
    let tree = ticket.tree.as_ref().and_then(|name| site.lab.tree(name).ok());
    let uses_machine = tree.is_some_and(|tree| tree.machines.contains(&ticket.machine));
    match &ticket.duty {
        Duty::Head { branch, .. } | Duty::ChangePoint { branch, .. } => {
            uses_machine && tree.is_some_and(|tree| tree.watches(branch))
        }
        Duty::Release { .. } => uses_machine,
        Duty::Patch { .. } | Duty::Finding { .. } | Duty::Submission { .. } | Duty::Health => true,
    }
}

/// Whether the request was abandoned because the lab's files changed under it.
pub fn is_outdated(facts: &Facts) -> bool {
    let mut ends = facts.tasks.iter().filter_map(|task| task.end.as_ref());
    ends.any(|end| matches!(end, TaskEnd::Refused { error } if error.code == Code::LabFault))
}

pub async fn next(
    site: &Site,
    ticket: &mut Ticket,
    machine: String,
    rows: Vec<RequestRow>,
) -> Result<Next> {
    let duty = ticket.duty.clone();
    let first_boot = site.store.mark::<Health>(&machine).await?.first_boot;
    let mut turn = Turn { site, ticket, machine, rows, first_boot };
    if let Some(commit) = duty.commit() {
        site.mirror.pin(commit).await?;
    }
    let settled = match &duty {
        Duty::Head { branch, commit, afresh } => turn.screen(branch, commit, *afresh).await,
        Duty::Release { tag, commit, bisects } => turn.measure_release(tag, commit, *bisects).await,
        Duty::ChangePoint { branch, good, bad, target, step } => {
            turn.bisect_change_point(branch, (good, bad), target, *step).await
        }
        Duty::Patch { finding, patch, commit, tip } => {
            turn.measure_patch(*finding, patch, commit, tip).await
        }
        Duty::Finding { finding, .. } => turn.measure_again(*finding).await,
        Duty::Submission { submission, .. } => turn.test_submission(*submission).await,
        Duty::Health => turn.check_machine().await,
    };
    match settled {
        Ok(next) | Err(Stop::With(next)) => Ok(next),
        Err(Stop::Error(error)) => Err(error),
    }
}

/// A request for all of the tree's cases, which lacks only its question.
pub async fn template(site: &Site, tree: &Tree, machine: &str, length: Length) -> Result<Request> {
    let origin =
        Origin { tree: tree.name.clone(), branch: String::new(), base_release: String::new() };
    let question = Question::Measure { kernel: Kernel::of("", 0), boots: 0 };
    let machines = [machine.to_owned()];
    let most_runtime =
        (length == Length::Short).then_some(site.lab.settings.serving.screening_runtime);
    let draft =
        site.draft(Asking { most_runtime, ..Asking::plainly(site, &tree.jobs, &machines) }).await?;
    site.complete(&draft, question, Some(origin)).await
}

fn ends_of(base: &str, head: &str) -> Ends {
    Ends { base: Kernel::of(base, 0), head: Kernel::of(head, 0) }
}

fn names_of(request: &Request) -> Vec<String> {
    request.cases.iter().map(|case| case.name.clone()).collect()
}

/// One of a ticket's requests. The same stage with other settings or kernels is another, and so
/// is one after a quarantine.
struct Step<'a> {
    stage: Stage,
    template: &'a Request,
    about: &'a str,
}

impl<'a> Turn<'a> {
    fn tree(&self) -> Result<&'a Tree> {
        self.site.lab.tree(self.ticket.tree.as_deref().unwrap_or_default())
    }

    fn min_effect_pct(&self) -> f64 {
        self.site.lab.settings.limits.min_effect_pct
    }

    /// For the branch, or the tag, and the ticket's base.
    async fn template(&self, branch: &str, length: Length) -> Result<Request> {
        let mut template = template(self.site, self.tree()?, &self.machine, length).await?;
        if let Some(origin) = &mut template.origin {
            origin.branch = text::one_line(branch);
            origin.base_release = self.ticket.notes.base.clone().unwrap_or_default().0;
        }
        Ok(template)
    }

    fn key_of(&self, step: &Step) -> String {
        digest::of_value(&(step.stage, step.template.key(), step.about, self.first_boot))
    }

    /// Newest first.
    fn rows_of(&self, step: &Step) -> Vec<&RequestRow> {
        let key = self.key_of(step);
        self.rows.iter().rev().filter(|row| row.stage.as_ref() == Some(&key)).collect()
    }

    /// With its request's id. None if it has yet to be asked, or to be asked again.
    async fn answer(&self, step: &Step<'_>) -> Settled<Option<(i64, Answer)>> {
        let (rows, store) = (self.rows_of(step), &self.site.store);
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        let facts = store.facts(row.id).await?;
        if row.state == RequestState::Finished {
            return Ok(Some((row.id, Answer::of(&store.request(row.id).await?, &facts))));
        }
        let error = match facts.decisions.last() {
            Some(Decision::Abandon { error }) => error,
            // The dispatcher has given it up. The owner's `cancel` closes the ticket as well.
            Some(Decision::Halt { error, .. }) => {
                return Err(Stop::With(Next::Fail(error.clone())));
            }
            _ => return Err(Stop::With(Next::Close(Outcome::Cancelled))),
        };
        let is_checked = store.mark::<Health>(&self.machine).await?.reference.is_some();
        let is_hopeless = (is_checked || self.ticket.duty.submission().is_some())
            && rows.len() >= MOST_ABANDONED
            && !is_outdated(&facts);
        match error.code == Code::BadInput || is_hopeless {
            true => Err(Stop::With(Next::Fail(error.clone()))),
            false => Ok(None),
        }
    }

    fn ask(&self, step: &Step, request: Request, class: Class) -> Stop {
        let base = self.ticket.notes.base.as_ref().map_or("its base", |base| &base.0);
        let (own, machine) = (&self.ticket.title, &request.machine.name);
        let what = match step.stage {
            Stage::Head => format!("screen {own}"),
            Stage::HeadAgain | Stage::HeadRetried | Stage::HeadInDoubt => {
                format!("screen {own} again")
            }
            Stage::Base | Stage::BaseAgain | Stage::BaseInDoubt => {
                format!("screen {base} for {own}")
            }
            Stage::Compare if self.ticket.notes.base.is_none() => format!("measure {own}"),
            Stage::Compare => format!("compare {own} with {base}"),
            Stage::Scout => format!("scout {own} for {}", self.machine),
            Stage::Bisect if self.ticket.duty.submission().is_some() => format!("test {own}"),
            Stage::Bisect => format!("bisect {own}"),
            Stage::Breakage => format!("bisect the failure of {own}"),
            Stage::Check | Stage::CheckAgain => format!("run {own}"),
        };
        let title = format!("{what} on {machine}");
        Stop::With(Next::Ask { request: Box::new(request), class, stage: self.key_of(step), title })
    }

    /// The class for work that only confirms, which is no more urgent than a backfill that led to it.
    fn confirming(&self) -> Class {
        let is_backfill = matches!(self.ticket.duty, Duty::Release { .. })
            && self.ticket.class == Class::Background;
        if is_backfill { Class::Background } else { Class::Confirming }
    }

    /// The judged metrics of these cases, with all samples of the two commits and the latest of others.
    async fn records(
        &self,
        template: &Request,
        cases: &[String],
        commits: [&str; 2],
    ) -> Result<Vec<Record>> {
        let (kernels, mut records) =
            (commits.map(|commit| Kernel::of(commit, 0)), Vec::<Record>::new());
        for case in cases.iter().filter_map(|name| template.case(name)) {
            let series = template.series_of(case, &template.machine);
            let (start, own) = (records.len(), (&*series, template.states_of(&case.name)));
            for (kernel, metric) in
                self.site.store.recent_samples(own, kernels.each_ref(), self.first_boot).await?
            {
                let (Kernel::Commit(commit), true) = (kernel, template.judges(case, &metric.name))
                else {
                    continue;
                };
                match records[start..].iter_mut().find(|record| record.target.metric == metric.name)
                {
                    Some(record) => record.samples.push((commit, metric.value)),
                    None => records.push(Record {
                        target: crate::plan::Target {
                            case: case.name.clone(),
                            metric: metric.name,
                        },
                        series: series.clone(),
                        samples: vec![(commit, metric.value)],
                    }),
                }
            }
        }
        Ok(records)
    }
}
