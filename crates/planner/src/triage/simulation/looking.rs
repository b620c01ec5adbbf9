//! The model's settings, and its answers to the planners' looks.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use slowhound_model::refs::Named;
use slowhound_model::request::{Kernel, Origin, Question, Request};
use slowhound_model::samples::bisection;

use super::history::{MASTER, TOPIC, hash, place};
use super::lab::{MACHINE, Model};
use super::{CASES, MIN_EFFECT_PCT};
use crate::triage::facts::{Facts, Length, Look, Order, Seen};
use crate::triage::{Lab, Looking, Settings, Tree};

/// The store gives more, which would only slow the year down.
const RECENT_RUNS: usize = 300;

pub struct Setup {
    pub machines: [String; 1],
    pub is_counted: bool,
}

impl Settings for Setup {
    fn trees(&self) -> Vec<Tree<'_>> {
        let tree = |name| Tree {
            name,
            is_upstream: name == MASTER.0,
            is_public: true,
            machines: &self.machines,
            base: None,
        };
        vec![tree(MASTER.0), tree(TOPIC.0)]
    }

    fn tree(&self, name: &str) -> Option<Tree<'_>> {
        self.trees().into_iter().find(|it| it.name == name)
    }

    fn watches(&self, tree: &str, branch: &str) -> bool {
        [MASTER, TOPIC].contains(&(tree, branch))
    }

    fn are_alike(&self, machine: &str, other: &str) -> bool {
        machine == other
    }

    fn is_counted(&self, _: &str) -> Option<bool> {
        Some(self.is_counted)
    }

    fn min_effect_pct(&self) -> f64 {
        MIN_EFFECT_PCT
    }

    fn screening_seconds(&self) -> f64 {
        600.0
    }

    fn health_tolerance_pct(&self) -> f64 {
        5.0
    }
}

impl Model {
    pub fn consult<T>(&mut self, facts: &mut Facts, planner: impl Fn(Lab) -> Looking<T>) -> T {
        // Nearly every planner wants these, and each look starts it over.
        for look in [Look::Findings(), Look::Accounts(), Look::Health(MACHINE.into())] {
            let seen = self.see(look.clone());
            facts.learn(look, seen);
        }
        loop {
            let look = match planner(Lab { settings: &self.setup, facts, now: self.now }) {
                Continue(plan) => return plan,
                Break(look) => look,
            };
            let seen = self.see(look.clone());
            facts.learn(look, seen);
        }
    }

    pub fn see(&mut self, look: Look) -> Seen {
        let history = &mut self.history;
        match look {
            Look::Branches(tree) => {
                let own = history.branches.iter().filter(|it| it.0.0 == tree);
                Seen::Branches(Some(
                    own.map(|(it, &tip)| Named { name: it.1.into(), commit: hash(tip) }).collect(),
                ))
            }
            Look::Tags(tree) => {
                Seen::Tags(if tree == MASTER.0 { history.tags.clone() } else { Vec::new() })
            }
            Look::Base(head, releases) => Seen::Base(history.base_of(place(&head), &releases)),
            Look::Fork(one, other) => {
                Seen::Fork(Some(hash(history.fork(place(&one), place(&other)))))
            }
            Look::Graph(good, bad) => Seen::Graph(Ok(history.graph(place(&good), place(&bad)))),
            Look::Descends(tip, commit) => Seen::Descends(history.has(place(&tip), place(&commit))),
            Look::Holders(commit) => Seen::Holders(history.holders(place(&commit))),
            Look::Line(commit, most) => {
                let line = std::iter::successors(Some(place(&commit)), |&it| {
                    history.commits[it].parents.first().copied()
                });
                Seen::Line(line.take(most).map(hash).collect())
            }
            Look::Paths(..) => Seen::Paths(Some(Vec::new())),
            Look::Fingerprint(commit) => {
                Seen::Fingerprint(Some(history.fingerprint(place(&commit))))
            }
            Look::Backout(tip, base, head) => {
                Seen::Backout(history.back_out(place(&tip), place(&base), place(&head)))
            }
            Look::Pick(tip, base, head) => Seen::Pick(
                history
                    .pick(place(&tip), place(&base), place(&head))
                    .map(hash)
                    .ok_or("it conflicts"),
            ),
            Look::Merge(commits) => {
                Seen::Merge(Some(hash(history.merge(commits.iter().map(|it| place(it)).collect()))))
            }
            Look::Findings() => Seen::Findings(Arc::clone(&self.findings)),
            Look::Finding(id) => Seen::Finding(self.findings[id as usize - 1].clone()),
            Look::Addresses(_) => Seen::Addresses(Vec::new()),
            Look::Accounts() => Seen::Accounts(self.accounts.clone()),
            Look::Request(id) => Seen::Request(Arc::clone(&self.ended[&id])),
            Look::Samples(series, _, commits, first_boot) => {
                let all = self.samples.get(&series).map_or(&[][..], |it| it);
                let commits = commits.map(|it| place(&it));
                let is_wanted = |run: usize, commit: &usize| {
                    run + RECENT_RUNS >= all.len() || commits.contains(commit)
                };
                let own = all
                    .iter()
                    .enumerate()
                    .filter(|(run, it)| it.0 >= first_boot && is_wanted(*run, &it.1));
                Seen::Samples(own.map(|(_, it)| (it.2.clone(), it.3.clone())).collect())
            }
            Look::Slot(slot) => Seen::Slot(
                self.tickets.iter().rev().filter(|it| it.slot == slot).take(10).cloned().collect(),
            ),
            Look::OpenTickets() => Seen::OpenTickets(self.open_tickets().cloned().collect()),
            Look::Health(_) => Seen::Health(self.health.clone()),
            Look::NextBoot() => Seen::NextBoot(self.boots + 1),
            Look::Draft(order) => Seen::Draft(Ok(self.template(order))),
            Look::Submission(_) | Look::Uncompiled(_) => unreachable!("nobody submits anything"),
        }
    }

    /// On a real clock, screening's runs are shorter, and so a series of their own.
    fn template(&self, order: Order) -> Request {
        let (tree, is_short, case) = match order {
            Order::Tree { tree, length, .. } => {
                (tree, length == Length::Short && !self.year.is_counted, None)
            }
            Order::Bisection { tree, .. } => (tree, false, None),
            Order::Finding { finding, tree, .. } => (
                tree.unwrap(),
                false,
                Some(self.findings[finding as usize - 1].finding.case.name.clone()),
            ),
            Order::Submission { .. } => unreachable!("nobody submits anything"),
        };
        let mut request = bisection("1:0", &case.as_deref().map_or(CASES.to_vec(), |it| vec![it]));
        for (name, facts) in &mut request.case_facts {
            (facts.digest, facts.seconds) = (format!("{name} {is_short}"), 30.0);
        }
        (request.machine.name, request.machine.counted) = (MACHINE.into(), self.year.is_counted);
        let origin = Some(Origin { tree, branch: String::new(), base_release: String::new() });
        Request {
            question: Question::Measure { kernel: Kernel::of("", 0), boots: 0 },
            origin,
            ..request
        }
    }
}
