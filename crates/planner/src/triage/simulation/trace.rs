//! One year's pushes, requests and accounts on the standard error, for whoever looks into a fault.

use super::history::{Deed, hash};
use super::lab::Model;
use super::year::DAY;
use crate::triage::facts::AnsweredRequest;

impl Model {
    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.year.is_traced {
            eprintln!("day {}: {}", self.now / DAY, line());
        }
    }

    pub fn trace_commits_from(&self, first: usize) {
        for (place, commit) in self.history.commits.iter().enumerate().skip(first) {
            let deed = self.history.deeds[commit.patch];
            if deed != Deed::Nothing || commit.parents.len() > 1 {
                self.trace(|| format!("{} is patch {}, {deed:.4?}", hash(place), commit.patch));
            }
        }
        self.trace(|| format!("{:x?}", self.history.branches));
    }

    pub fn trace_answer(&self, ticket: usize, asked: &AnsweredRequest) {
        let AnsweredRequest { id, request, answer, .. } = asked;
        self.trace(|| {
            let results = answer.comparison.results.iter();
            let results = results.map(|it| (&it.case, it.judgement.change_pct, it.judgement.boots));
            let known = request.known.iter().map(|it| (&it.target.case, &it.commit, it.step));
            let title = &self.tickets[ticket].title;
            let ends = request.ends().map(|it| format!("{}..{}", it.base, it.head));
            format!(
                "request {id} for {title}: {ends:?} {:.2?}, knowing {:.3?}; {:?}",
                Vec::from_iter(results),
                Vec::from_iter(known),
                answer.obstacle
            )
        });
    }
}
