//! Gives tickets their turns. A machine has one lane for each class, and a lane one request at a
//! time. So a regression is bisected once, and the tickets behind it find it known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::{Instrument, info, info_span, warn};

use super::follow;
use super::trouble::{self, MOST_FAILURES, Setback};
use super::turn::{self, Next};
use crate::clock::{self, HOUR, MINUTE};
use crate::error::{Error, Result};
use crate::mail;
use crate::plan::Answer;
use crate::screen::Health;
use crate::store::{RequestRow, RequestState};
use crate::ticket::{Class, Duty, Outcome, Ticket};
use crate::work::{Crew, Post, Progress, Site};

/// How soon a ticket from another process is seen, and a budget that is spent.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub type Show = Arc<dyn Fn(Progress) + Send + Sync>;

/// What the work has come to.
#[derive(Default)]
pub struct Round {
    pub answers: Vec<(RequestRow, Answer)>,
    pub closed: Vec<Ticket>,
    pub errors: Vec<Error>,
    /// The lab's files have changed under a request.
    pub(super) is_outdated: bool,
}

pub struct Dispatcher {
    /// None if the workers are other processes.
    crew: Option<Crew>,
    show: Show,
    planners: JoinSet<Result<Answer>>,
    running: Vec<Running>,
    /// By ticket.
    retries: BTreeMap<i64, Retry>,
    /// Of the findings and the polls, when the findings were last followed.
    followed: Option<String>,
    round: Round,
}

struct Running {
    ticket: Ticket,
    request: i64,
    planner: AbortHandle,
}

#[derive(Default)]
struct Retry {
    failures: u32,
    at: i64,
}

/// What keeps tickets from their turn.
#[derive(Default)]
struct Holds {
    spent_trees: BTreeSet<String>,
    quarantined: BTreeSet<String>,
}

impl Holds {
    async fn on(site: &Site, tickets: &[Ticket]) -> Result<Self> {
        if tickets.is_empty() {
            return Ok(Self::default());
        }
        let sick =
            site.store.marks::<Health>().await?.into_iter().filter(|it| it.1.quarantine.is_some());
        Ok(Self {
            spent_trees: site.spent_trees().await?,
            quarantined: sick.map(|it| it.0).collect(),
        })
    }

    fn hold(&self, ticket: &Ticket) -> bool {
        let is_spent = ticket.tree.as_ref().is_some_and(|tree| self.spent_trees.contains(tree));
        ticket.duty != Duty::Health && (is_spent || self.quarantined.contains(&ticket.machine))
    }
}

fn lane_of(ticket: &Ticket) -> (&str, Class, bool) {
    // A check cannot wait for the bisection whose machine it doubts.
    (&ticket.machine, ticket.class, ticket.duty == Duty::Health)
}

impl Dispatcher {
    pub fn new(with_workers: bool, show: Show) -> Self {
        Self {
            crew: with_workers.then(Crew::default),
            show,
            planners: JoinSet::new(),
            running: Vec::new(),
            retries: BTreeMap::new(),
            followed: None,
            round: Round::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn take_round(&mut self) -> Round {
        std::mem::take(&mut self.round)
    }

    pub fn forgive(&mut self) {
        self.retries.clear();
    }

    pub fn stop(&mut self) {
        self.running.drain(..).for_each(|running| running.planner.abort());
    }

    /// Fills the free lanes. Returns whether anything has happened that may have left a mail.
    pub async fn dispatch(
        &mut self,
        site: &Site,
        is_wanted: impl Fn(&Ticket) -> bool,
        retries: bool,
    ) -> Result<bool> {
        let mut has_news = false;
        loop {
            let mut tickets = site.store.open_tickets().await?;
            // After the tickets are read, so that what their heads hold has been recognised.
            if self.follow(site).await? {
                has_news = true;
                continue;
            }
            let holds = Holds::on(site, &tickets).await?;
            // A planner that is stopped only asks for no further task.
            let held = self.running.extract_if(.., |running| holds.hold(&running.ticket));
            held.for_each(|running| running.planner.abort());
            self.retries.retain(|id, _| tickets.iter().any(|ticket| ticket.id == *id));

            let checked: BTreeSet<String> = tickets
                .iter()
                .filter(|it| it.duty == Duty::Health && is_wanted(it))
                .map(|it| it.machine.clone())
                .collect();
            tickets.retain(|ticket| {
                let retry = self.retries.get(&ticket.id);
                is_wanted(ticket)
                    && !holds.hold(ticket)
                    && (ticket.duty == Duty::Health || !checked.contains(&ticket.machine))
                    && retry.is_none_or(|it| it.failures == 0 || (retries && it.at <= clock::now()))
                    && self.running.iter().all(|it| {
                        it.ticket.id != ticket.id && lane_of(&it.ticket) != lane_of(ticket)
                    })
            });
            let Some(ticket) = tickets.into_iter().next() else {
                return Ok(has_news);
            };
            has_news = true;
            let span = info_span!("ticket", ticket = ticket.id, machine = ticket.machine);
            if let Err(error) = self.give_turn(site, ticket.clone()).instrument(span).await {
                self.note_failure(site, &ticket, error).await?;
            }
        }
    }

    /// Returns whether there was anything new to follow.
    async fn follow(&mut self, site: &Site) -> Result<bool> {
        let stamp = follow::stamp(site).await?;
        if self.followed.as_ref() == Some(&stamp) {
            return Ok(false);
        }
        let _host = site.share_host().await?;
        // Trouble here costs only machine time, and must not stop the queue.
        self.round.errors.extend(follow::follow(site).await.unwrap_or_else(|error| vec![error]));
        self.followed = Some(stamp);
        Ok(true)
    }

    async fn give_turn(&mut self, site: &Site, mut ticket: Ticket) -> Result<()> {
        site.receive_commits().await?;
        let rows = site.store.requests_of(ticket.id).await?;
        let unfinished =
            rows.iter().find(|row| row.state == RequestState::Unfinished).map(|row| row.id);
        let next = match unfinished {
            _ if !turn::is_watched(site, &ticket) => Next::Close(Outcome::Gone),
            Some(id) => return self.start(site, ticket, id).await,
            None => {
                let _host = site.share_host().await?;
                turn::next(site, &mut ticket, rows).await?
            }
        };
        match next {
            Next::Ask { class, .. } if class != ticket.class => {
                site.store.advance_ticket(&Ticket { class, ..ticket }, None).await.map(drop)
            }
            Next::Ask { request, stage, title, .. } => {
                match site.store.advance_ticket(&ticket, Some((&request, &stage, &title))).await? {
                    Some(id) => self.start(site, ticket, id).await,
                    None => Ok(()),
                }
            }
            Next::Again => site.store.advance_ticket(&ticket, None).await.map(drop),
            Next::Close(outcome) => self.close(site, ticket, outcome, None).await,
            Next::HandOver(rest) => self.close(site, ticket, Outcome::Done, Some(*rest)).await,
            Next::Fail(error) if ticket.duty.submission().is_some() => {
                warn!("{}: {error}", ticket.title);
                ticket.notes.failure = Some(error);
                self.close(site, ticket, Outcome::Failed, None).await
            }
            Next::Fail(error) => {
                self.round
                    .errors
                    .push(Error::new(error.code, format!("{}: {error}", ticket.title)));
                self.close(site, ticket, Outcome::Failed, None).await
            }
        }
    }

    async fn close(
        &mut self,
        site: &Site,
        mut ticket: Ticket,
        outcome: Outcome,
        rest: Option<Ticket>,
    ) -> Result<()> {
        (ticket.seconds, ticket.outcome) = (site.store.seconds_of(ticket.id).await?, Some(outcome));
        if outcome == Outcome::Done {
            mail::tell_of_tested_head(site, &ticket).await?;
        }
        site.store.close_ticket(&ticket, outcome, rest).await?;
        info!("{} on {}: {}", ticket.title, ticket.machine, outcome.word());
        self.round.closed.push(ticket);
        Ok(())
    }

    async fn start(&mut self, site: &Site, ticket: Ticket, id: i64) -> Result<()> {
        info!("request {id}: {}", site.store.request_row(id).await?.title);
        if let Some(crew) = &mut self.crew {
            crew.staff(site, Post::needed_by(&site.store.request(id).await?));
        }
        let (site, show, class) = (site.clone(), Arc::clone(&self.show), ticket.class);
        let planning =
            async move { site.answer(id, class, None, &|progress| show(progress)).await };
        let planner = self
            .planners
            .spawn(planning.instrument(info_span!(parent: None, "request", request = id)));
        self.running.push(Running { ticket, request: id, planner });
        Ok(())
    }

    /// Until a request ends, or for a moment. Returns whether one has.
    pub async fn wait(&mut self, site: &Site) -> Result<bool> {
        let (id, outcome) = match timeout(LOOK_EVERY, self.planners.join_next_with_id()).await {
            Ok(Some(Ok(ended))) => ended,
            Ok(Some(Err(failure))) => {
                (failure.id(), Err(Error::lab(format!("a planner failed: {failure}"))))
            }
            Ok(None) => {
                sleep(LOOK_EVERY).await;
                return Ok(false);
            }
            Err(_) => return Ok(false),
        };
        let Some(Running { ticket, request, .. }) =
            self.running.extract_if(.., |it| it.planner.id() == id).next()
        else {
            return Ok(false);
        };
        let row = site.store.request_row(request).await?;
        let error = match outcome {
            Ok(answer) => {
                self.round.answers.push((row, answer));
                return trouble::clear(site, &ticket).await.map(|()| true);
            }
            Err(error) => error,
        };
        match trouble::take_stock(site, &ticket, &row, &error).await? {
            Setback::ForTheTicket => {}
            Setback::Outdated if !self.retries.contains_key(&ticket.id) => {
                info!("starting afresh: {}", error.message.lines().next().unwrap_or_default());
                self.retries.insert(ticket.id, Retry::default());
                self.round.is_outdated = true;
            }
            Setback::Outdated | Setback::Fault => self.note_failure(site, &ticket, error).await?,
        }
        Ok(true)
    }

    async fn note_failure(&mut self, site: &Site, ticket: &Ticket, error: Error) -> Result<()> {
        let retry = self.retries.entry(ticket.id).or_default();
        retry.at = clock::now() + (MINUTE << retry.failures.min(6)).min(HOUR);
        retry.failures += 1;
        let (is_hopeless, retry_at) = (retry.failures >= MOST_FAILURES, retry.at);
        self.round.errors.push(Error::new(error.code, format!("{}: {error}", ticket.title)));
        trouble::note(site, ticket.id, &error, retry_at).await?;
        let latest = site.store.tickets_in(&ticket.slot).await?.first().map(|latest| latest.id);
        if is_hopeless && latest != Some(ticket.id) {
            site.store.close_ticket(ticket, Outcome::Superseded, None).await?;
        }
        Ok(())
    }
}
