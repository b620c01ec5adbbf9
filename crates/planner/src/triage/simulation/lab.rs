//! The model's store and dispatcher. They hold no policy: the planners decide.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::StdRng;
use slowhound_model::account::Accounts;
use slowhound_model::finding::{
    CommitInfo, Event, Finding, Kind, Lifecycle, Shown, State, StoredFinding,
};
use slowhound_model::health::Health;
use slowhound_model::id::{FindingId, RequestId, TicketId};
use slowhound_model::refs::Named;
use slowhound_model::request::{self, Built, Decision, Kernel, Question, Request, Work};
use slowhound_model::suite::Metric;
use slowhound_model::ticket::{Class, Ticket, TicketOutcome, Trigger};
use slowhound_stats::CommitId;

use super::history::{History, MASTER, hash, place};
use super::machine::Machine;
use super::tally::{Score, Told};
use super::year::{DAY, HOUR, MACHINE, Year};
use crate::plan::answer_of;
use crate::plan::simulation::simulate;
use crate::triage::Action;
use crate::triage::facts::{AnsweredRequest, DraftSpec, Facts, Length, Lookup};
use crate::triage::filing::{self, Filing};
use crate::triage::follow::{self, News, Watchlist};
use crate::triage::tickets::{self, Due, Next, Plan};

/// Then the owner accepts a loss that nobody mends.
const PATIENCE: i64 = 70 * DAY;

/// A ticket that takes more turns goes round in circles.
const MAX_ADVANCES: usize = 1000;

/// As the dispatcher has it.
const MAX_HALTS: usize = 5;

#[derive(Default)]
pub struct Progress {
    pub requests: Vec<(RequestId, String)>,
    /// The last of them, if the lab has halted it.
    halted: Option<(Request, request::Facts)>,
    retry_at: i64,
    advances: usize,
    pub builds: usize,
    pub boots: usize,
}

pub struct Model {
    pub year: Year,
    pub history: History,
    pub now: i64,
    pub outage_ends: i64,
    rng: StdRng,
    pub tickets: Vec<Ticket>,
    pub progress: Vec<Progress>,
    requests: i64,
    /// The requests of open tickets, and those that found something.
    pub ended: BTreeMap<RequestId, Arc<AnsweredRequest>>,
    built: BTreeMap<CommitId, BTreeMap<u32, Built>>,
    /// By series, each with the number of its boot and its commit.
    pub samples: BTreeMap<String, Vec<(i64, usize, Kernel, Metric)>>,
    pub boots: i64,
    pub health: Health,
    pub findings: Arc<Vec<StoredFinding>>,
    pub accounts: Accounts,
    /// The commits, and by finding the events, that have been followed.
    scanned: BTreeSet<usize>,
    followed: BTreeMap<FindingId, usize>,
    has_news: bool,
    has_tags: bool,
    pub told: Told,
    pub score: Score,
}

impl Model {
    pub fn new(year: Year, history: History) -> Self {
        Self {
            year,
            history,
            now: 0,
            outage_ends: 0,
            rng: StdRng::seed_from_u64(!year.seed),
            tickets: Vec::new(),
            progress: Vec::new(),
            requests: 0,
            ended: BTreeMap::new(),
            built: BTreeMap::new(),
            samples: BTreeMap::new(),
            boots: 0,
            health: Health::default(),
            findings: Arc::default(),
            accounts: Accounts::default(),
            scanned: BTreeSet::new(),
            followed: BTreeMap::new(),
            has_news: false,
            has_tags: false,
            told: Told::default(),
            score: Score::default(),
        }
    }

    pub fn finding(&self, id: FindingId) -> &StoredFinding {
        &self.findings[id.0 as usize - 1]
    }

    pub fn open_tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter().filter(|it| it.outcome.is_none())
    }

    pub fn poll(&mut self, release: Option<&Named>) {
        for ((tree, branch), tip) in self.history.branches.clone() {
            let trigger = Trigger::Head { branch: branch.into(), commit: hash(tip), afresh: false };
            self.file(Ticket::new(Some(tree), MACHINE, trigger, Class::Screening, self.now));
            self.has_news |= !self.scanned.contains(&tip);
        }
        if let Some(Named { name, commit }) = release.cloned() {
            let trigger = Trigger::Release { tag: name, commit, bisects: true };
            self.file(Ticket::new(Some(MASTER.0), MACHINE, trigger, Class::Release, self.now));
            (self.has_news, self.has_tags) = (true, true);
        }
        // A rebase may have left no new commit.
        self.has_news |= self.now / DAY % 14 == 0;
        if self.health.quarantine.is_some() {
            self.file_check();
        }
    }

    fn file_check(&mut self) {
        self.file(Ticket::new(
            Some(MASTER.0),
            MACHINE,
            Trigger::Health,
            Class::Confirming,
            self.now,
        ));
    }

    /// As the store does it.
    fn file(&mut self, mut ticket: Ticket) {
        let latest = self.tickets.iter().rfind(|it| it.slot == ticket.slot);
        if latest.is_some_and(|it| it.key == ticket.key) {
            return;
        }
        for (earlier, progress) in self.tickets.iter_mut().zip(&self.progress) {
            let gives_way = progress.requests.is_empty()
                || earlier.class == Class::Background
                || earlier.trigger.commit() == ticket.trigger.commit();
            if earlier.outcome.is_none() && earlier.slot == ticket.slot && gives_way {
                earlier.outcome = Some(TicketOutcome::Superseded);
            }
        }
        ticket.id = TicketId(self.tickets.len() as i64 + 1);
        self.tickets.push(ticket);
        self.progress.push(Progress::default());
    }

    pub fn work_until(&mut self, end: i64) {
        while self.now < end {
            self.follow();
            self.check_invariants();
            let is_free =
                |it: &&Ticket| it.trigger == Trigger::Health || self.health.quarantine.is_none();
            let retry_at = |it: &Ticket| self.progress[it.id.0 as usize - 1].retry_at;
            let free = self.open_tickets().filter(is_free);
            let first = free.min_by_key(|it| (retry_at(it).max(self.now), it.rank()));
            match first.map(|it| (it.id.0 as usize - 1, retry_at(it))) {
                Some((_, time)) if time > self.now => self.now = time.min(end),
                Some((ticket, _)) => self.advance(ticket),
                None if end == i64::MAX && self.health.quarantine.is_some() => {
                    self.now += HOUR;
                    self.file_check();
                }
                None => return,
            }
        }
    }

    fn advance(&mut self, place: usize) {
        let (ticket, progress) = (self.tickets[place].clone(), &mut self.progress[place]);
        progress.advances += 1;
        assert!(progress.advances < MAX_ADVANCES, "{:?}: {ticket:?} does not end", self.year);
        if let Some((request, facts)) = progress.halted.take() {
            return self.answer(place, request, facts);
        }
        let (requests, mut facts) = (progress.requests.clone(), Facts::default());
        let due = Due { ticket: &ticket, machine: MACHINE, requests: &requests, is_followed: true };
        let mut looks = Vec::from_iter(requests.iter().map(|it| Lookup::Request(it.0)));
        let draft = |length| DraftSpec::tree(ticket.tree.as_ref().unwrap(), MACHINE, length);
        looks.extend([Length::Short, Length::Full].map(draft).map(Lookup::Draft));
        looks.push(Lookup::Slot(ticket.slot.clone()));
        let commit = ticket.trigger.commit().filter(|_| !requests.is_empty());
        looks.extend(commit.map(|it| Lookup::Line(it.into(), 5000)));
        looks.into_iter().for_each(|look| self.learn(&mut facts, look));
        let Plan { ticket, actions, next } =
            self.consult(&mut facts, |lab| match tickets::plan(lab, due) {
                Plan { next: Next::Lookup(look), .. } => Break(look),
                plan => Continue(plan),
            });
        self.tickets[place] = ticket;
        self.act(actions);
        let outcome = match next {
            Next::Ask { class, .. } if class != self.tickets[place].class => {
                return self.tickets[place].class = class;
            }
            Next::Ask { request, stage, .. } => {
                self.requests += 1;
                self.progress[place].requests.push((RequestId(self.requests), stage));
                return self.answer(place, *request, request::Facts::default());
            }
            Next::Again => return,
            Next::Close(outcome) => outcome,
            Next::Fail(_) => TicketOutcome::Failed,
            Next::Stall(error) => panic!("{:?}: {error}", self.year),
            Next::Lookup(_) | Next::Wait | Next::HandOver(_) => {
                unreachable!("all is followed, and all cases fit into a screening")
            }
        };
        self.tickets[place].outcome = Some(outcome);
        self.note_closed(place);
        for (id, _) in &self.progress[place].requests {
            if self.findings.iter().flat_map(|it| it.sightings()).all(|it| it.request != *id) {
                self.ended.remove(id);
            }
        }
    }

    /// Runs the ticket's last request to its end, or until the lab halts it.
    fn answer(&mut self, place: usize, request: Request, mut facts: request::Facts) {
        let id = self.progress[place].requests.last().unwrap().0;
        let (tasks, decisions) = (facts.tasks.len(), facts.decisions.len());
        let (noise, is_down) = (self.year.noise(), self.now < self.outage_ends);
        let mut coin = StdRng::from_rng(&mut self.rng);
        let (history, rng) = (&mut self.history, &mut self.rng);
        let mut machine = Machine { history, request: &request, rng, noise, is_down };
        // The planner looks through all of them at each step, so it gets only those since its range.
        let oldest = match &request.question {
            Question::Bisect { graph, .. } => graph.forks().map(|it| graph.hash(it)).min(),
            _ => None,
        };
        facts.built = match oldest {
            Some(commit) => self.built.split_off(commit),
            None => std::mem::take(&mut self.built),
        };
        self.now += simulate(&request, &mut facts, &mut machine, &mut coin)
            .map_or(60, |seconds| seconds as i64);
        if self.built.len() < facts.built.len() {
            std::mem::swap(&mut self.built, &mut facts.built);
        }
        self.built.extend(std::mem::take(&mut facts.built));
        for task in &facts.tasks[tasks..] {
            self.progress[place].builds += usize::from(matches!(task.work, Work::Build { .. }));
            self.progress[place].boots += task.boots.len();
            for boot in &task.boots {
                self.boots += 1;
                let commit = super::history::place(boot.kernel.commit().unwrap());
                for run in &boot.runs {
                    let series =
                        request.series_of(request.case(&run.case).unwrap(), &request.machine);
                    let sample =
                        |it: &Metric| (self.boots, commit, boot.kernel.clone(), it.clone());
                    let samples = run.reading.metrics.iter().map(sample);
                    self.samples.entry(series).or_default().extend(samples);
                }
            }
        }
        // A culprit is published before the next search, and again at the end.
        for end in decisions + 1..=facts.decisions.len() {
            let is_last = end == facts.decisions.len();
            if request.may_blame()
                && (is_last || matches!(facts.decisions[end - 1], Decision::Blame { .. }))
            {
                let decisions = facts.decisions[..end].to_vec();
                let is_finished = decisions.last() == Some(&Decision::Finish);
                let so_far = request::Facts { decisions, ..request::Facts::default() };
                let culprits = so_far.culprits_to_record(&request, is_finished).into_iter();
                let breakage = so_far.breakage().cloned().map(Shown::Breakage);
                for shown in culprits.map(Shown::Culprit).chain(breakage) {
                    self.publish(id, &request, &so_far, shown);
                }
            }
        }
        let latest_first = facts.decisions.iter().rev();
        let halts = latest_first.take_while(|it| matches!(it, Decision::Halt { .. })).count();
        if halts > 0
            && self.tickets[place].trigger != Trigger::Health
            && (is_down || halts < MAX_HALTS)
        {
            (self.progress[place].halted, self.progress[place].retry_at) =
                (Some((request, facts)), self.outage_ends.max(self.now + HOUR));
            return;
        }
        let asked = AnsweredRequest { id, answer: answer_of(&request, &facts), request, facts };
        self.trace_answer(place, &asked);
        self.ended.insert(id, Arc::new(asked));
    }

    fn publish(&mut self, id: RequestId, request: &Request, facts: &request::Facts, shown: Shown) {
        let head = shown.suspect().head.clone();
        let (fingerprint, _) = self.history.fingerprint(place(&head));
        let (subject, author_name, author_email) =
            (fingerprint.subject.clone(), String::new(), String::new());
        let commits = vec![CommitInfo { hash: head.clone(), subject, author_name, author_email }];
        let finding =
            Finding { request: id, fingerprint, ..Finding::new(request, shown, commits).unwrap() };
        let undone_by = finding.culprit().and_then(|it| facts.undoer_of(it));
        let Filing { of_fix, is_stored, same, sequel_of, events, report } =
            self.consult(&mut Facts::default(), |lab| filing::file(lab, &finding, undone_by));
        of_fix.into_iter().for_each(|(id, event)| self.record(id, event));
        if !is_stored {
            return;
        }
        let finding = Finding { sequel_of, ..finding };
        let by_key =
            self.findings.iter().find(|it| it.finding.key() == finding.key()).map(|it| it.id);
        let own = same.or(by_key).unwrap_or(FindingId(self.findings.len() as i64 + 1));
        let found = Event::Found {
            request: id,
            machine: MACHINE.into(),
            commit: head,
            patch: finding.fingerprint.patch.clone(),
        };
        let all = Arc::make_mut(&mut self.findings);
        match all.get_mut(own.0 as usize - 1) {
            Some(stored) if stored.sightings().any(|it| it.request == id) => {}
            Some(stored) => {
                stored.seen_again.push(finding);
                self.record(own, found);
            }
            None => {
                all.push(StoredFinding {
                    id: own,
                    request: id,
                    finding,
                    seen_again: Vec::new(),
                    history: Vec::new(),
                    lifecycle: Lifecycle::default(),
                });
                self.record(own, found);
                self.note_finding(own);
            }
        }
        events.into_iter().for_each(|event| self.record(own, event));
        report.into_iter().for_each(|(tree, version)| self.mail_report(own, id, tree, version));
    }

    fn record(&mut self, finding: FindingId, event: Event) {
        self.trace(|| format!("finding {finding}: {event}"));
        let stored = &mut Arc::make_mut(&mut self.findings)[finding.0 as usize - 1];
        if !matches!(event, Event::Moved { state, by_owner: false, .. } if stored.lifecycle.is_owners_word || stored.lifecycle.state == state)
        {
            stored.lifecycle.take(&event);
            stored.history.push((self.now, event));
            self.has_news = true;
        }
    }

    fn act(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::File(ticket) => self.file(*ticket),
                Action::Record(finding, event) => self.record(finding, event),
                Action::Book(entry) => {
                    self.trace(|| format!("{:?}: {:.2?}", entry.standing, entry.shown()));
                    self.accounts.book(*entry, self.now);
                }
                Action::Amend(entries) => {
                    let [seen, entry] = *entries;
                    self.trace(|| format!("{:?}: {:.2?}", entry.standing, entry.shown()));
                    self.accounts.amend(&seen, entry);
                }
                Action::Settle(entry) => self.accounts.close(entry),
                Action::Publish(id, loss) => {
                    let asked = Arc::clone(&self.ended[&id]);
                    self.publish(id, &asked.request, &asked.facts, Shown::Loss(*loss));
                }
                Action::Report { finding, request, tree, version } => {
                    self.mail_report(finding, request, tree, version)
                }
                Action::Tell { key, .. } => self.mail_notice(&key),
                Action::Change(_, change) => self.health.change(change, self.now),
                Action::Check(_) => self.file_check(),
                Action::Log(_) | Action::Warn(_) => {}
            }
        }
    }

    fn follow(&mut self) {
        let mut is_due = self.accounts.entries.iter().any(|it| it.is_due(self.now));
        for _ in 0..MAX_ADVANCES {
            if std::mem::take(&mut self.has_news) {
                self.scan();
                let (findings, has_tags) =
                    (Arc::clone(&self.findings), std::mem::take(&mut self.has_tags));
                let (mut facts, mut actions) = (Facts::default(), Vec::new());
                for stored in findings.iter().filter(|it| follow::is_followed(it)) {
                    let events = stored.history.len();
                    let has_events = self.followed.insert(stored.id, events) != Some(events);
                    let news = News { has_events, has_tags };
                    actions
                        .extend(self.consult(&mut facts, |lab| follow::settle(lab, stored, news)));
                }
                drop((findings, facts));
                self.act(actions);
                // The mail's own loop may come between any two rounds.
                self.mail_follow_ups();
            } else if !std::mem::take(&mut is_due) {
                return;
            }
            let actions = self.consult(&mut Facts::default(), follow::review_accounts);
            self.act(actions);
        }
        panic!("{:?}: following does not end", self.year);
    }

    fn scan(&mut self) {
        let (history, findings) = (&self.history, Arc::clone(&self.findings));
        let open = self.open_tickets().filter_map(|it| it.trigger.commit()).map(place);
        let tips: Vec<usize> = history.branches.values().copied().chain(open).collect();
        let is_reachable = |&commit: &usize| tips.iter().any(|&tip| history.has(tip, commit));
        let fresh: Vec<usize> = (self.scanned.last().map_or(0, |it| it + 1)..history.commits.len())
            .filter(is_reachable)
            .collect();
        let (mut wanted, mut facts, mut actions) = (Vec::new(), Facts::default(), Vec::new());
        for stored in findings.iter().filter(|it| follow::is_followed(it)) {
            let (is_new, watchlist) =
                (!self.followed.contains_key(&stored.id), Watchlist::of(&[stored]));
            let base = place(&stored.finding.shown.suspect().bases[0]);
            let since_base = (0..history.commits.len())
                .filter(is_reachable)
                .filter(|&it| !history.has(base, it));
            let commits = if is_new { since_base.collect() } else { fresh.clone() };
            let mut glances: Vec<_> = commits.into_iter().map(|it| history.glance(it)).collect();
            glances
                .iter_mut()
                .for_each(|it| it.changes.retain(|path| watchlist.paths.contains(path)));
            glances.retain(|it| watchlist.wants(it));
            wanted.extend((!glances.is_empty()).then_some((stored, glances, is_new)));
        }
        self.scanned.extend(fresh);
        for (stored, glances, is_new) in wanted {
            actions.extend(
                self.consult(&mut facts, |lab| follow::scan(lab, stored, &glances, is_new)),
            );
        }
        drop((findings, facts));
        self.act(actions);
    }

    pub fn accept_old_findings(&mut self) {
        let is_old = |it: &&StoredFinding| {
            (it.finding.kind(), it.lifecycle.state) == (Kind::Regression, State::Open)
                && it.history[0].0 + PATIENCE < self.now
        };
        for id in Vec::from_iter(self.findings.iter().filter(is_old).map(|it| it.id)) {
            let accepted = Event::Moved {
                state: State::Accepted,
                reason: "it is old".to_owned(),
                by_owner: true,
                sender: None,
                tree: None,
                duplicate_of: None,
            };
            self.record(id, accepted);
        }
    }
}
