//! The model's settings, and its answers to the planners' looks.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use slowhound_model::id::BootId;
use slowhound_model::refs::Named;
use slowhound_model::request::{Kernel, Origin, Question, Request};
use slowhound_model::samples::bisection;

use super::history::{MASTER, hash, place};
use super::lab::Model;
use super::year::{CASES, MACHINE};
use crate::triage::facts::{DraftSpec, Fact, Facts, Length, Lookup};
use crate::triage::{Lab, Looking};

/// The store gives more, which would only slow the year down.
const RECENT_RUNS: usize = 300;

impl Model {
    pub fn consult<T>(&mut self, facts: &mut Facts, planner: impl Fn(Lab) -> Looking<T>) -> T {
        // Nearly every planner wants these, and each look starts it over.
        for look in [Lookup::Findings(), Lookup::Accounts(), Lookup::Health(MACHINE.into())] {
            self.learn(facts, look);
        }
        loop {
            match planner(Lab { settings: &self.year, facts, now: self.now }) {
                Continue(plan) => return plan,
                Break(look) => self.learn(facts, look),
            }
        }
    }

    pub fn learn(&mut self, facts: &mut Facts, look: Lookup) {
        facts.learn(look.clone(), self.see(look));
    }

    fn see(&mut self, look: Lookup) -> Fact {
        let history = &mut self.history;
        match look {
            Lookup::Branches(tree) => {
                let own = history.branches.iter().filter(|it| it.0.0 == tree);
                Fact::Branches(Some(
                    own.map(|(it, &tip)| Named { name: it.1.into(), commit: hash(tip) }).collect(),
                ))
            }
            Lookup::Tags(tree) => {
                Fact::Tags(if tree == MASTER.0 { history.tags.clone() } else { Vec::new() })
            }
            Lookup::Base(head, releases) => Fact::Base(history.base_of(place(&head), &releases)),
            Lookup::Fork(one, other) => {
                Fact::Fork(Some(hash(history.fork(place(&one), place(&other)))))
            }
            Lookup::Graph(good, bad) => Fact::Graph(Ok(history.graph(place(&good), place(&bad)))),
            Lookup::Descends(tip, commit) => {
                Fact::Descends(history.has(place(&tip), place(&commit)))
            }
            Lookup::Holders(commit) => Fact::Holders(history.holders(place(&commit))),
            Lookup::Line(commit, max) => {
                let line = std::iter::successors(Some(place(&commit)), |&it| {
                    history.commits[it].parents.first().copied()
                });
                Fact::Line(line.take(max).map(hash).collect())
            }
            Lookup::Costs(..) => Fact::Costs(Vec::new()),
            Lookup::Coverage() => Fact::Coverage(Default::default()),
            Lookup::Paths(..) => Fact::Paths(Some(Vec::new())),
            Lookup::Fingerprint(commit) => {
                Fact::Fingerprint(Some(history.fingerprint(place(&commit))))
            }
            Lookup::Backout(tip, base, head) => {
                Fact::Backout(history.back_out(place(&tip), place(&base), place(&head)))
            }
            Lookup::Pick(tip, base, head) => {
                let picked = history.pick(place(&tip), place(&base), place(&head));
                Fact::Pick(picked.map(hash).ok_or("it conflicts"))
            }
            Lookup::Merge(commits) => {
                Fact::Merge(Some(hash(history.merge(commits.iter().map(place).collect()))))
            }
            Lookup::Findings() => Fact::Findings(Arc::clone(&self.findings)),
            Lookup::Finding(id) => Fact::Finding(self.finding(id).clone()),
            Lookup::Addresses(_) => Fact::Addresses(Vec::new()),
            Lookup::Accounts() => Fact::Accounts(self.accounts.clone()),
            Lookup::Request(id) => Fact::Request(Arc::clone(&self.ended[&id])),
            Lookup::Samples(series, _, commits, first_boot) => {
                let all = self.samples.get(&series).map_or(&[][..], |it| it);
                let commits = commits.map(|it| place(&it));
                let is_wanted = |run: usize, commit: &usize| {
                    run + RECENT_RUNS >= all.len() || commits.contains(commit)
                };
                let own = all
                    .iter()
                    .enumerate()
                    .filter(|(run, it)| it.0 >= first_boot.0 && is_wanted(*run, &it.1));
                Fact::Samples(own.map(|(_, it)| (it.2.clone(), it.3.clone())).collect())
            }
            Lookup::Slot(slot) => Fact::Slot(
                self.tickets.iter().rev().filter(|it| it.slot == slot).take(10).cloned().collect(),
            ),
            Lookup::OpenTickets() => Fact::OpenTickets(self.open_tickets().cloned().collect()),
            Lookup::Health(_) => Fact::Health(self.health.clone()),
            Lookup::NextBoot() => Fact::NextBoot(BootId(self.boots + 1)),
            Lookup::Draft(spec) => Fact::Draft(Ok(self.template(spec))),
            Lookup::Submission(_) | Lookup::Uncompiled(_) => {
                unreachable!("nobody submits anything")
            }
        }
    }

    /// On a real clock, screening's runs are shorter, and so a series of their own.
    fn template(&self, spec: DraftSpec) -> Request {
        let (tree, is_short, case) = match spec {
            DraftSpec::Tree { tree, length, .. } => {
                (tree, length == Length::Short && !self.year.is_counted, None)
            }
            DraftSpec::Bisection { tree, .. } => (tree, false, None),
            DraftSpec::Finding { finding, tree, .. } => {
                (tree.unwrap(), false, Some(&*self.finding(finding).finding.case.name))
            }
            DraftSpec::Submission { .. } => unreachable!("nobody submits anything"),
        };
        let mut request = bisection("1:0", &case.map_or(CASES.to_vec(), |it| vec![it]));
        for (name, facts) in &mut request.case_facts {
            (facts.digest, facts.seconds) = (format!("{name} {is_short}").into(), 30.0);
        }
        (request.machine.name, request.machine.counted) = (MACHINE.into(), self.year.is_counted);
        let origin = Some(Origin { tree, branch: String::new(), base_release: String::new() });
        Request {
            question: Question::Measure { kernel: Kernel::of(Default::default(), 0), boots: 0 },
            origin,
            ..request
        }
    }
}
