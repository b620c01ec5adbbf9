//! Advances the tickets. A machine has one lane for each class, and a lane one request at a
//! time. So a regression is bisected once, and the tickets behind it find it known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::{RequestId, TicketId};
use slowhound_model::request::{Answer, Request};
use slowhound_model::ticket::{Ticket, TicketOutcome, Trigger};
use slowhound_os::clock::{self, HOUR, MINUTE};
use slowhound_planner::triage::Facts;
use slowhound_store::RequestRow;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::sleep;
use tracing::{Instrument, info, info_span};

use super::advance::{Advance, Setting, advance};
use super::follow;
use super::holds::Holds;
use super::trouble::{self, MAX_FAILURES, Stop};
use crate::app::App;
use crate::queue::Executor;
use crate::scheduling::Progress;
use crate::workers::WorkerPool;

/// How soon a ticket from another process is seen, and a budget that is spent.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A pass over a ticket mostly waits for the database and for git.
const ADVANCED_AT_ONCE: usize = 8;

pub type Show = Arc<dyn Fn(Progress) + Send + Sync>;

type Ended = std::result::Result<(Id, Result<Answer>), JoinError>;

/// What the work has come to.
#[derive(Default)]
pub struct Round {
    pub answers: Vec<(RequestRow, Answer)>,
    pub closed: Vec<Ticket>,
    pub errors: Vec<Error>,
    /// The lab's files have changed under a request.
    pub is_outdated: bool,
}

pub struct Dispatcher {
    /// None if the workers are other processes.
    workers: Option<WorkerPool>,
    show: Show,
    planners: JoinSet<Result<Answer>>,
    running: Vec<Running>,
    /// By ticket.
    retries: BTreeMap<TicketId, Retry>,
    /// Of the findings and the polls, when the findings were last followed.
    followed: Option<String>,
    /// It runs beside the passes, and gives its stamp with what went wrong.
    following: JoinSet<(String, Vec<Error>)>,
    /// The tickets that wait for it.
    waiting: BTreeSet<TicketId>,
    /// By ticket, what its passes have learnt that still holds.
    memories: BTreeMap<TicketId, Facts>,
    round: Round,
}

struct Running {
    ticket: Ticket,
    request: RequestId,
    machines: Vec<String>,
    planner: AbortHandle,
}

#[derive(Default)]
struct Retry {
    failures: u32,
    at: i64,
}

impl Dispatcher {
    pub fn new(with_workers: bool, show: Show) -> Self {
        Self {
            workers: with_workers.then(WorkerPool::default),
            show,
            planners: JoinSet::new(),
            running: Vec::new(),
            retries: BTreeMap::new(),
            followed: None,
            following: JoinSet::new(),
            waiting: BTreeSet::new(),
            memories: BTreeMap::new(),
            round: Round::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.following.is_empty()
    }

    pub fn take_round(&mut self) -> Round {
        std::mem::take(&mut self.round)
    }

    pub fn forgive(&mut self) {
        self.retries.clear();
    }

    pub fn stop(&mut self) {
        self.running.drain(..).for_each(|running| running.planner.abort());
        (self.following, self.waiting) = Default::default();
    }

    /// Fills the free lanes. Returns whether anything has happened that may have left a mail.
    pub async fn dispatch(
        &mut self,
        app: &App,
        is_wanted: &dyn Fn(&Ticket) -> bool,
        retries: bool,
    ) -> Result<bool> {
        let mut has_news = false;
        loop {
            let taken = self.running.iter().map(|it| it.ticket.lane()).collect();
            let mut tickets = app.store.open_tickets_outside(&taken).await?;
            // After the tickets are read, so that what their heads hold has been recognised by then.
            let is_followed = self.follow(app).await?;
            self.forget_closed(app, &tickets).await?;
            if tickets.is_empty() && self.running.is_empty() {
                return Ok(has_news);
            }
            let holds = Holds::on(app).await?;
            // A planner that is stopped only asks for no further task.
            let is_held = |it: &mut Running| {
                holds.machine_for(&it.ticket).is_none()
                    || holds.strand(&it.ticket, &it.machines).is_some()
            };
            if self.running.extract_if(.., is_held).map(|it| it.planner.abort()).count() > 0 {
                continue;
            }

            tickets.retain(is_wanted);
            let due = self.due_among(tickets, &holds, retries);
            if due.is_empty() {
                return Ok(has_news);
            }
            has_news = true;
            self.advance_all(app, due, &holds, is_followed).await?;
        }
    }

    /// One for each machine, since advancing one may change what that machine is to do next.
    fn due_among(
        &self,
        tickets: Vec<Ticket>,
        holds: &Holds,
        retries: bool,
    ) -> Vec<(Ticket, String)> {
        let all = tickets.iter().chain(self.running.iter().map(|it| &it.ticket));
        let checked: BTreeSet<String> =
            all.filter(|it| it.trigger == Trigger::Health).map(|it| it.machine.clone()).collect();
        let (mut served, now) = (BTreeSet::new(), clock::now());
        let if_due = |ticket: Ticket| {
            let (machine, retry) = (holds.machine_for(&ticket)?, self.retries.get(&ticket.id));
            let is_due = (ticket.trigger == Trigger::Health || !checked.contains(&machine))
                && retry.is_none_or(|it| {
                    it.failures == 0 || (retries && !(1..=HOUR).contains(&(it.at - now)))
                })
                && !served.contains(&ticket.machine)
                && !self.waiting.contains(&ticket.id)
                && self.running.iter().all(|it| it.ticket.id != ticket.id);
            (is_due && served.insert(ticket.machine.clone())).then_some((ticket, machine))
        };
        tickets.into_iter().filter_map(if_due).collect()
    }

    /// `open` lacks those whose lanes are taken.
    async fn forget_closed(&mut self, app: &App, open: &[Ticket]) -> Result<()> {
        let is_unseen = |id: &&TicketId| {
            open.iter().chain(self.running.iter().map(|it| &it.ticket)).all(|it| it.id != **id)
        };
        let unseen: Vec<TicketId> = self.retries.keys().filter(is_unseen).copied().collect();
        self.memories.retain(|id, _| !is_unseen(&id));
        for id in unseen {
            if app.store.ticket(id).await?.outcome.is_some() {
                self.retries.remove(&id);
            }
        }
        Ok(())
    }

    /// Returns whether the findings are up to date. If not, they are being followed.
    async fn follow(&mut self, app: &App) -> Result<bool> {
        let stamp = follow::stamp(app).await?;
        let is_followed = self.followed.as_ref() == Some(&stamp) && self.following.is_empty();
        if !is_followed && self.following.is_empty() {
            let app = app.clone();
            // Trouble here costs only machine time, and must not stop the queue.
            self.following.spawn(async move {
                (stamp, follow::follow(&app).await.unwrap_or_else(|error| vec![error]))
            });
        }
        Ok(is_followed)
    }

    async fn advance_all(
        &mut self,
        app: &App,
        due: Vec<(Ticket, String)>,
        holds: &Holds<'_>,
        is_followed: bool,
    ) -> Result<()> {
        app.artifacts().receive_commits().await?;
        let remembered = |(ticket, machine): (Ticket, String)| {
            (self.memories.remove(&ticket.id).unwrap_or_default(), ticket, machine)
        };
        let due: Vec<(Facts, Ticket, String)> = due.into_iter().map(remembered).collect();
        let give = |(mut facts, ticket, machine): (Facts, Ticket, String)| async move {
            let span = info_span!("ticket", ticket = ticket.id.0, machine);
            let mut advanced = ticket.clone();
            let setting = Setting { machine, is_followed, facts: &mut facts };
            match advance(app, &mut advanced, setting, holds).instrument(span).await {
                Ok(advance) => (advanced, facts.lasting(), Ok(advance)),
                Err(error) => (ticket, Facts::default(), Err(error)),
            }
        };
        let (mut given, mut failed) =
            (stream::iter(due).map(give).buffered(ADVANCED_AT_ONCE), Vec::new());
        // Nothing else is awaited meanwhile, since a future that is not polled may hold a lock.
        while let Some((ticket, facts, outcome)) = given.next().await {
            self.memories.insert(ticket.id, facts);
            match outcome {
                Ok(Advance::AnsweredRequest(id, request)) => self.start(app, ticket, id, &request),
                Ok(Advance::Closed(error)) => {
                    self.round.errors.extend(error);
                    self.round.closed.push(ticket);
                }
                Ok(Advance::Moved) => {}
                Ok(Advance::Waits) => _ = self.waiting.insert(ticket.id),
                Err(error) => failed.push((ticket, error)),
            }
        }
        for (ticket, error) in failed {
            self.note_failure(app, &ticket, error).await?;
        }
        Ok(())
    }

    fn start(&mut self, app: &App, ticket: Ticket, id: RequestId, request: &Request) {
        if let Some(workers) = &mut self.workers {
            workers.start(&app.worker(), Executor::needed_by(request));
        }
        let (app, show, class) = (app.clone(), Arc::clone(&self.show), ticket.class);
        let planning = async move {
            app.scheduler().answer(id, class, None, &|progress| show(progress)).await
        };
        let span = info_span!(parent: None, "request", request = id.0);
        let planner = self.planners.spawn(planning.instrument(span));
        let machines = request.machine_names();
        self.running.push(Running { ticket, request: id, machines, planner });
    }

    /// Until a request or the following ends, or for a moment. Returns whether one has.
    pub async fn wait(&mut self, app: &App) -> Result<bool> {
        tokio::select! {
            Some(ended) = self.planners.join_next_with_id() => Ok(self.take_in(app, ended).await? | self.gather(app).await?),
            Some(followed) = self.following.join_next() => {
                self.waiting.clear();
                let (stamp, errors) = followed.or_lab("cannot follow the findings")?;
                self.followed = Some(stamp);
                self.round.errors.extend(errors);
                Ok(true)
            }
            () = sleep(LOOK_EVERY) => Ok(false),
        }
    }

    /// Takes in the requests that have ended already. Returns whether there were any.
    async fn gather(&mut self, app: &App) -> Result<bool> {
        let mut has_any = false;
        while let Some(ended) = self.planners.try_join_next_with_id() {
            has_any |= self.take_in(app, ended).await?;
        }
        Ok(has_any)
    }

    async fn take_in(&mut self, app: &App, ended: Ended) -> Result<bool> {
        let (id, outcome) = ended.unwrap_or_else(|failure| {
            (failure.id(), Err(Error::lab(format!("a planner failed: {failure}"))))
        });
        let Some(Running { ticket, request, machines, .. }) =
            self.running.extract_if(.., |it| it.planner.id() == id).next()
        else {
            return Ok(false);
        };
        let row = app.store.request_row(request).await?;
        let error = match outcome {
            Ok(answer) => {
                self.round.answers.push((row, answer));
                return trouble::clear(app, &ticket).await.map(|()| true);
            }
            Err(error) => error,
        };
        let holds = Holds::on(app).await?;
        // The next dispatch moves the ticket to another machine.
        if holds.strand(&ticket, &machines).is_some() && holds.machine_for(&ticket).is_some() {
            return Ok(true);
        }
        match trouble::take_stock(app, &ticket, &row, &error).await? {
            Stop::ForTheTicket => {}
            Stop::Outdated if !self.retries.contains_key(&ticket.id) => {
                info!("starting afresh: {}", error.message.lines().next().unwrap_or_default());
                self.retries.insert(ticket.id, Retry::default());
                self.round.is_outdated = true;
            }
            Stop::Outdated | Stop::Fault => self.note_failure(app, &ticket, error).await?,
        }
        Ok(true)
    }

    async fn note_failure(&mut self, app: &App, ticket: &Ticket, error: Error) -> Result<()> {
        let retry = self.retries.entry(ticket.id).or_default();
        retry.at = clock::now() + (MINUTE << retry.failures.min(6)).min(HOUR);
        retry.failures += 1;
        let (is_hopeless, retry_at) = (retry.failures >= MAX_FAILURES, retry.at);
        self.round.errors.push(Error::new(error.code, format!("{}: {error}", ticket.title)));
        trouble::note(app, ticket.id, &error, retry_at).await?;
        let latest = app.store.tickets_in(&ticket.slot).await?.first().map(|latest| latest.id);
        if is_hopeless && latest != Some(ticket.id) {
            app.store.close_ticket(ticket, TicketOutcome::Superseded, None).await?;
        }
        Ok(())
    }
}
