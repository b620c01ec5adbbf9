//! Keeps the accounts and the findings in step, and has what is owed searched when it is due.

use std::ops::ControlFlow::Continue;

use slowhound_model::account::{AccountKey, Entry, Remainder, Standing};
use slowhound_model::finding::{Event, Shown, State, StoredFinding};
use slowhound_model::id::{RemainderId, RequestId, TicketId};
use slowhound_model::text::short_hash;
use slowhound_model::ticket::{Class, Ticket, Trigger};
use slowhound_stats::Shift;

use crate::triage::{Action, Lab, Looking};

pub fn review_accounts(lab: Lab) -> Looking<Vec<Action>> {
    let (accounts, findings, mut actions) =
        (lab.facts.accounts()?, lab.facts.findings()?, Vec::new());
    for entry in &accounts.entries {
        let reported = entry
            .reported_by
            .and_then(|request| finding_without_culprit(findings, request, &entry.place.case));
        match (entry.standing, reported) {
            (Standing::Owed, Some(stored)) if stored.lifecycle.is_owners_word => {
                let reason = stored.lifecycle.reason.clone().unwrap_or_default();
                let accepted = Entry { standing: Standing::Accepted, reason, ..entry.clone() };
                actions.push(Action::amend(entry, accepted));
            }
            (Standing::Owed, _) => actions.extend(search_if_due(lab, entry)?),
            (Standing::Accepted, Some(stored)) if was_reopened_since(stored, entry.since) => {
                let again = Entry {
                    id: RemainderId::default(),
                    standing: Standing::Owed,
                    retry_at: lab.now,
                    ..entry.clone()
                };
                actions.extend([Action::Settle(entry.id), Action::book(again)]);
            }
            _ => {}
        }
    }
    // One from before the lab kept accounts.
    for stored in
        findings.iter().filter(|it| it.lifecycle.state == State::Open && !it.is_outdated())
    {
        let is_booked =
            |it: &Entry| stored.sightings().any(|seen| Some(seen.request) == it.reported_by);
        if stored.finding.is_without_culprit() && !accounts.entries.iter().any(is_booked) {
            let entry = entry_for(lab, stored)?;
            actions.extend(entry.filter(|it| accounts.at(&it.place).is_none()).map(Action::book));
        }
    }
    Continue(actions)
}

fn was_reopened_since(stored: &StoredFinding, time: i64) -> bool {
    let is_reopening = |it: &(i64, Event)| {
        it.0 >= time && matches!(it.1, Event::Moved { state: State::Open, by_owner: true, .. })
    };
    stored.lifecycle.state == State::Open && stored.history.iter().any(is_reopening)
}

pub fn finding_without_culprit<'a>(
    findings: &'a [StoredFinding],
    request: RequestId,
    case: &str,
) -> Option<&'a StoredFinding> {
    let is_it =
        |it: &&StoredFinding| it.finding.is_without_culprit() && it.finding.case.name == case;
    findings.iter().filter(is_it).find(|it| it.sightings().any(|seen| seen.request == request))
}

/// Also as soon as a new finding may explain it.
fn search_if_due(lab: Lab, entry: &Entry) -> Looking<Vec<Action>> {
    let AccountKey { tree, branch, machine, case, .. } = &entry.place;
    let findings = lab.facts.findings()?;
    let mut newer = findings
        .iter()
        .filter(|it| it.id > entry.newest_finding && !it.finding.is_without_culprit());
    let has_news = newer.any(|it| {
        it.finding.case.name == *case && lab.settings.are_alike(&it.finding.machine.name, machine)
    });
    if !entry.is_due(lab.now) && !has_news {
        return Continue(Vec::new());
    }
    let is_at_it = |it: &Ticket| {
        it.id == entry.ticket
            || matches!(it.trigger, Trigger::Owed { entry: id, .. } if id == entry.id)
    };
    if lab.facts.open_tickets()?.iter().any(is_at_it) {
        return Continue(Vec::new());
    }
    let Some(own) = lab.settings.tree(tree) else {
        return Continue(vec![Action::Settle(entry.id)]);
    };
    // A machine that has left the tree hands its remainders to another of its architecture.
    let is_heir = |it: &&String| {
        *it == machine || lab.settings.arch_of(it).is_some_and(|it| it.0 == entry.arch)
    };
    let heir = own.machines.iter().filter(is_heir).min_by_key(|it| *it != machine);
    let Some(machine) = heir else { return Continue(Vec::new()) };
    let searches = entry.is_due(lab.now);
    let trigger =
        Trigger::Owed { entry: entry.id, branch: branch.clone(), case: case.clone(), searches };
    let class =
        if entry.may_be_loss() || !searches { Class::Confirming } else { Class::Background };
    let mut next = Entry { newest_finding: lab.newest_finding()?, ..entry.clone() };
    // Now, so that a ticket that fails or is cancelled is not filed again at once.
    if searches {
        next.searches += 1;
        next.retry_at = lab.now + next.wait();
    }
    let ticket = Ticket::new(Some(tree), machine, trigger, class, lab.now)
        .with_key(&(next.searches, next.newest_finding));
    Continue(vec![Action::file(ticket), Action::amend(entry, next)])
}

fn entry_for(lab: Lab, stored: &StoredFinding) -> Looking<Option<Entry>> {
    let finding = &stored.finding;
    let (Shown::Loss(loss), Some(origin)) = (&finding.shown, &finding.origin) else {
        return Continue(None);
    };
    let mut holders =
        lab.facts.holders(&loss.suspect.head)?.iter().filter(|it| it.tree == origin.tree);
    let head = holders.clone().find(|it| it.branch == origin.branch).or(holders.next());
    let (Some(head), Some(base)) = (head, loss.suspect.bases.first()) else {
        return Continue(None);
    };
    let (result, Shift { step, error, floor }) = (&loss.result, Shift::of(&loss.result.judgement));
    let (metric, better, left) = (result.metric.clone(), result.better, loss.left().step);
    let found = stored.history.iter().find(|it| matches!(it.1, Event::Found { .. }));
    Continue(Some(Entry {
        arch: finding.machine.arch,
        id: RemainderId::default(),
        place: AccountKey {
            tree: head.tree.clone(),
            branch: head.branch.clone(),
            machine: finding.machine.name.clone(),
            case: result.case.clone(),
            base: base.clone(),
        },
        base_name: short_hash(base).to_owned(),
        head: loss.suspect.head.clone(),
        remainders: vec![Remainder {
            metric,
            better,
            measured: step,
            left,
            error,
            floor,
            screened: None,
        }],
        standing: Standing::Owed,
        reason: loss.reason.clone(),
        since: found.map_or(lab.now, |it| it.0),
        searches: 1,
        retry_at: lab.now,
        ticket: TicketId::default(),
        newest_finding: stored.id,
        reported_by: Some(finding.request),
    }))
}
