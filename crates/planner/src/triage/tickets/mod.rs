//! Plans one ticket: from what is stored to its next request, or to its end.

mod architecture;
mod audit;
mod balance;
mod base;
mod booking;
mod breakage;
mod change_point;
mod check;
mod follow_ups;
mod owed;
mod pairs;
mod patch;
mod probes;
mod recheck;
mod refutation;
mod release;
mod replay;
mod scouting;
mod screening;
mod searches;
mod subject;
mod submission;
mod tie;
mod tip;
mod tip_evidence;
mod undoer;

use std::ops::ControlFlow::{self, Break, Continue};

use slowhound_model::error::{Code, Error};
use slowhound_model::finding::Event;
use slowhound_model::id::{BootId, FindingId, RequestId};
use slowhound_model::notice::Notice;
use slowhound_model::request::{Decision, Ends, Kernel, Request, Target};
use slowhound_model::ticket::{Class, Stage, Ticket, TicketOutcome, Trigger};
use slowhound_model::{digest, text};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use super::facts::{AnsweredRequest, DraftSpec, Length, Lookup};
use super::known::Effect;
use super::{Action, Lab, Settings, Tree};
use crate::screen::Record;

/// A stage that the lab has abandoned this often, on a machine that passes its checks, is given up.
const MAX_ABANDONED: usize = 3;

pub enum Next {
    /// Nothing else of the plan counts.
    Lookup(Lookup),
    Ask {
        request: Box<Request>,
        class: Class,
        stage: String,
        title: String,
    },
    /// Its notes have changed, and it starts over.
    Again,
    /// Until the findings have been followed, which may explain what it sees.
    Wait,
    Close(TicketOutcome),
    /// It is done, and this ticket takes over what it has left.
    HandOver(Box<Ticket>),
    /// It can never be done.
    Fail(Error),
    /// It cannot be done until somebody mends the lab.
    Stall(Error),
}

impl From<Lookup> for Next {
    fn from(look: Lookup) -> Self {
        Self::Lookup(look)
    }
}

/// A ticket whose turn it is. None of its requests is unfinished.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub ticket: &'a Ticket,
    /// The ticket's own, or one that stands in for it.
    pub machine: &'a str,
    /// Each with its stage, oldest first.
    pub requests: &'a [(RequestId, String)],
    /// Whether the findings are up to date with the trees and with their own events.
    pub is_followed: bool,
}

pub struct Plan {
    /// With its new notes.
    pub ticket: Ticket,
    /// To be done first.
    pub actions: Vec<Action>,
    pub next: Next,
}

/// A value, or the step that has to come first.
type Flow<T> = ControlFlow<Next, T>;

struct TicketPlanner<'a> {
    lab: Lab<'a>,
    ticket: Ticket,
    machine: &'a str,
    requests: &'a [(RequestId, String)],
    is_followed: bool,
    /// Earlier boots were taken on the machine as it no longer is.
    first_boot: BootId,
    actions: Vec<Action>,
}

pub fn is_watched(settings: &dyn Settings, ticket: &Ticket) -> bool {
    let tree = ticket.tree.as_ref().and_then(|name| settings.tree(name));
    let tree = tree.filter(|tree| tree.machines.contains(&ticket.machine));
    match &ticket.trigger {
        Trigger::Head { branch, .. } | Trigger::ChangePoint { branch, .. } => {
            tree.is_some_and(|tree| settings.watches(tree.name, branch))
        }
        Trigger::Release { .. } | Trigger::Owed { .. } => tree.is_some(),
        _ => true,
    }
}

pub fn plan(lab: Lab, Due { ticket, machine, requests, is_followed }: Due) -> Plan {
    let (own, actions) = (ticket.clone(), Vec::new());
    let first_boot = BootId::default();
    let mut planner =
        TicketPlanner { lab, ticket: own, machine, requests, is_followed, first_boot, actions };
    let next =
        planner.take(&ticket.trigger).break_value().unwrap_or(Next::Close(TicketOutcome::Done));
    Plan { ticket: planner.ticket, actions: planner.actions, next }
}

fn ends_of(base: &CommitId, head: &CommitId) -> Ends {
    Ends { base: Kernel::of(base, 0), head: Kernel::of(head, 0) }
}

fn names_of(request: &Request) -> Vec<String> {
    request.cases.iter().map(|case| case.name.clone()).collect()
}

fn first_line(error: &Error) -> String {
    error.message.lines().next().unwrap_or_default().to_owned()
}

/// One of a ticket's requests. The same stage with other settings or kernels is another, and so
/// is one after a quarantine.
struct TicketStep<'a> {
    stage: Stage,
    template: &'a Request,
    about: &'a str,
}

enum Reply<'a> {
    /// It has yet to be asked, or to be asked again.
    Unasked,
    Answered(&'a AnsweredRequest),
    /// To ask again would be of no use.
    Hopeless(&'a AnsweredRequest, &'a Error),
}

impl<'a> TicketPlanner<'a> {
    /// A ticket that gets through this is done.
    fn take(&mut self, trigger: &Trigger) -> Flow<()> {
        self.first_boot = self.lab.facts.health(self.machine)?.first_boot;
        match trigger {
            Trigger::Head { branch, commit, afresh } => self.screen(branch, commit, *afresh),
            Trigger::Release { tag, commit, bisects } => {
                self.measure_release(tag, commit, *bisects)
            }
            Trigger::ChangePoint { branch, good, bad, target, step } => {
                self.bisect_change_point(branch, (good, bad), target, *step)
            }
            Trigger::Owed { entry, searches, .. } => self.search_for_remainder(*entry, *searches),
            Trigger::Patch { finding, patch, commit, tip } => {
                self.measure_patch(*finding, patch, commit, tip)
            }
            Trigger::Tie { finding, gain, .. } => self.measure_tie(*finding, *gain),
            Trigger::Tip { finding, branch, commit } => self.measure_tip(*finding, branch, commit),
            Trigger::Finding { finding, .. } => self.measure_again(*finding),
            Trigger::Architecture { finding, request, .. } => {
                self.measure_architecture(*finding, *request)
            }
            Trigger::Submission { submission, .. } => self.test_submission(*submission),
            Trigger::Health => self.check_machine(),
        }
    }

    fn tree(&self) -> Flow<Tree<'a>> {
        let tree = self.ticket.tree.as_deref().and_then(|name| self.lab.settings.tree(name));
        tree.map_or(Break(Next::Close(TicketOutcome::Gone)), Continue)
    }

    fn min_effect_pct(&self) -> f64 {
        self.lab.settings.min_effect_pct()
    }

    fn record(&mut self, finding: FindingId, events: impl IntoIterator<Item = Event>) {
        self.actions.extend(events.into_iter().map(|event| Action::Record(finding, event)));
    }

    fn tell_owner(&mut self, key: String, notice: Notice) {
        let tree = self.ticket.tree.clone();
        self.actions.push(Action::Tell { key, finding: None, tree, is_for_owner: true, notice });
    }

    /// None if the tree's last poll saw no such branch.
    fn head_of(&self, tree: &str, branch: &str) -> Flow<Option<&'a CommitId>> {
        let mut branches = self.lab.facts.branches(tree)?.iter().flatten();
        Continue(branches.find(|it| it.name == branch).map(|it| &it.commit))
    }

    fn await_following(&self) -> Flow<()> {
        if self.is_followed { Continue(()) } else { Break(Next::Wait) }
    }

    /// For the branch, or the tag, and the ticket's base.
    fn draft(&self, spec: DraftSpec, branch: &str) -> Flow<Request> {
        let mut template = or_stall(self.lab.facts.draft(spec)?)?.clone();
        if let Some(origin) = &mut template.origin {
            origin.branch = text::one_line(branch);
            origin.base_release = self.ticket.notes.base.clone().unwrap_or_default().0;
        }
        Continue(template)
    }

    fn template(&self, branch: &str, length: Length) -> Flow<Request> {
        self.draft(DraftSpec::tree(self.tree()?.name, self.machine, length), branch)
    }

    fn graph(&self, good: &CommitId, bad: &CommitId) -> Flow<&'a Graph> {
        or_stall(self.lab.facts.graph(good, bad)?)
    }

    /// A ticket that starts afresh knows only what it has found itself.
    fn effects_in(&self, good: &CommitId, bad: &CommitId, like: &Request) -> Flow<Vec<Effect>> {
        let mut effects = self.lab.effects_in(self.graph(good, bad)?, good, like)?;
        if self.is_afresh() {
            let findings = self.lab.facts.findings()?;
            let is_ours = |request: RequestId| self.requests.iter().any(|it| it.0 == request);
            let own = findings.iter().filter(|it| it.sightings().any(|seen| is_ours(seen.request)));
            let own: Vec<FindingId> = own.map(|it| it.id).collect();
            effects.retain(|it| own.contains(&it.finding));
        }
        Continue(effects)
    }

    fn is_afresh(&self) -> bool {
        matches!(self.ticket.trigger, Trigger::Head { afresh: true, .. })
    }

    fn key_of(&self, step: &TicketStep) -> String {
        digest::of_value(&(step.stage, step.template.key(), step.about, self.first_boot))
            .to_string()
    }

    /// Oldest first.
    fn requests_of(&self, step: &TicketStep) -> Flow<Vec<&'a AnsweredRequest>> {
        let (key, mut all) = (self.key_of(step), Vec::new());
        for (id, _) in self.requests.iter().filter(|it| it.1 == key) {
            all.push(&**self.lab.facts.request(*id)?);
        }
        Continue(all)
    }

    /// By the last of these tries.
    fn reply_in(&self, tries: &[&'a AnsweredRequest]) -> Flow<Reply<'a>> {
        let Some(&asked) = tries.last() else {
            return Continue(Reply::Unasked);
        };
        let error = match asked.facts.decisions.last() {
            Some(Decision::Finish) => return Continue(Reply::Answered(asked)),
            Some(Decision::Abandon { error }) => error,
            // The dispatcher has given it up. The owner's `cancel` closes the ticket as well.
            Some(Decision::Halt { error, .. }) => return Continue(Reply::Hopeless(asked, error)),
            _ => return Break(Next::Close(TicketOutcome::Cancelled)),
        };
        let is_checked = self.lab.facts.health(self.machine)?.reference.is_some();
        let is_hopeless = (is_checked || self.ticket.trigger.submission().is_some())
            && tries.len() >= MAX_ABANDONED
            && !asked.facts.is_outdated();
        Continue(match error.code == Code::BadInput || is_hopeless {
            true => Reply::Hopeless(asked, error),
            false => Reply::Unasked,
        })
    }

    fn reply(&self, step: &TicketStep) -> Flow<Reply<'a>> {
        self.reply_in(&self.requests_of(step)?)
    }

    /// None if it has yet to be asked. If it is hopeless, so is the ticket.
    fn answer(&self, step: &TicketStep) -> Flow<Option<&'a AnsweredRequest>> {
        match self.reply(step)? {
            Reply::Unasked => Continue(None),
            Reply::Answered(asked) => Continue(Some(asked)),
            Reply::Hopeless(_, error) => Break(Next::Fail(error.clone())),
        }
    }

    fn ask<T>(&self, step: &TicketStep, request: Request, class: Class) -> Flow<T> {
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
            Stage::Probe | Stage::ProbeAgain => {
                format!("probe {} for {own}", text::short_hash(step.about))
            }
            Stage::Compare if self.ticket.notes.base.is_none() => format!("measure {own}"),
            Stage::Compare => format!("compare {own} with {base}"),
            Stage::Scout => format!("scout {own} for {}", self.machine),
            Stage::Bisect if self.ticket.trigger.submission().is_some() => format!("test {own}"),
            Stage::Bisect => format!("bisect {own}"),
            Stage::Breakage => format!("bisect the failure of {own}"),
            Stage::Check | Stage::CheckAgain => format!("run {own}"),
        };
        let title = format!("{what} on {machine}");
        Break(Next::Ask { request: Box::new(request), class, stage: self.key_of(step), title })
    }

    /// The class for work that only confirms, which is no more urgent than a backfill that led to it.
    fn confirming(&self) -> Class {
        let is_patient =
            matches!(self.ticket.trigger, Trigger::Release { .. } | Trigger::Owed { .. });
        if is_patient && self.ticket.class == Class::Background {
            Class::Background
        } else {
            Class::Confirming
        }
    }

    /// The slot's earlier tickets that were done, newest first.
    fn done_before(&self) -> Flow<impl Iterator<Item = &'a Ticket> + Clone + use<'a>> {
        let earlier = self.lab.facts.slot(&self.ticket.slot)?.iter();
        Continue(earlier.filter(|ticket| ticket.outcome == Some(TicketOutcome::Done)))
    }

    /// The judged metrics of these cases, with all samples of the two commits and the latest of others.
    fn records(
        &self,
        template: &Request,
        cases: &[String],
        commits: [&CommitId; 2],
    ) -> Flow<Vec<Record>> {
        // All samples come first, since each one that is lacking starts the planner over.
        let (mut stored, mut records) = (Vec::new(), Vec::<Record>::new());
        for case in cases.iter().filter_map(|name| template.case(name)) {
            let (series, states) =
                (template.series_of(case, &template.machine), template.states_of(&case.name));
            let commits = commits.map(CommitId::clone);
            let samples = self.lab.facts.samples(&series, states, commits, self.first_boot)?;
            stored.push((case, series, samples));
        }
        for (case, series, samples) in stored {
            let start = records.len();
            for (kernel, metric) in samples {
                let Kernel::Commit(commit) = kernel else { continue };
                let sample = (commit.clone(), metric.value);
                match records[start..].iter_mut().find(|record| record.target.metric == metric.name)
                {
                    Some(record) => record.samples.push(sample),
                    None if !template.judges(case, &metric.name) => {}
                    None => records.push(Record {
                        target: Target { case: case.name.clone(), metric: metric.name.clone() },
                        better: metric.better,
                        series: series.clone(),
                        samples: vec![sample],
                    }),
                }
            }
        }
        Continue(records)
    }
}

fn or_stall<T>(outcome: &Result<T, Error>) -> Flow<&T> {
    outcome.as_ref().map_or_else(|error| Break(Next::Stall(error.clone())), Continue)
}
