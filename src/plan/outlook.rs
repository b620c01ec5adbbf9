//! What a request is doing, and about how much is left.

use super::pairs::Standing;
use super::{Decision, Facts, Purpose, Question, Request, Work, evidence};
use crate::stats::{Standard, fewest_pairs};
use crate::text::{format::count, short_hash};

#[derive(Debug, PartialEq)]
pub struct Outlook {
    pub activity: String,
    /// Without the build that is under way, if one is: the builder knows better.
    pub seconds_left: f64,
}

pub fn outlook(request: &Request, facts: &Facts) -> Outlook {
    let costs = facts.costs();
    let alone = Standard { min_effect_pct: request.limits.min_effect_pct, family: 1 };
    let confirmation = 2.0 * fewest_pairs(alone.threshold()) as f64 * costs.boot;
    let search_of = |bits: f64| bits * (costs.build + costs.boot) + confirmation;

    let (activity, mut seconds_left) = match (facts.latest_decision(), &request.question) {
        (_, Question::Measure { boots, .. }) => {
            let done = facts.boots().count();
            (
                format!("boot {} of {boots}", done + 1),
                boots.saturating_sub(done) as f64 * costs.boot,
            )
        }
        (Some((phase, Decision::Compare { ends, target })), question) => {
            let standing = Standing::of(request, facts, phase, ends, target.as_ref());
            let (done, most) = (standing.pairs, request.limits.max_boots / 2);
            let fewest = fewest_pairs(standing.standard.threshold()).min(most);
            // What is still undecided by now tends to stay so.
            let pairs = if done < fewest { fewest } else { most };
            let mut seconds = 2.0 * pairs.saturating_sub(done) as f64 * costs.boot;
            if let (None, Question::Bisect { graph, .. }) = (target, question) {
                seconds += search_of((graph.candidates().len() as f64).log2().max(0.0));
            }
            let verb = if target.is_some() { "confirming" } else { "comparing" };
            let cases = count(standing.open_cases.len(), "case");
            (format!("{verb}: pair {}, {cases} undecided", done + 1), seconds)
        }
        (Some((_, Decision::Search { target })), Question::Bisect { graph, ends, .. }) => {
            let posterior = evidence::posterior(facts, graph, ends, target);
            let left = count(posterior.likeliest(0.95).len(), "likely commit");
            (format!("bisecting: {left}"), search_of(posterior.bits_left()))
        }
        _ => ("planning".to_owned(), 0.0),
    };
    let Some(Work::Build { commit, purpose }) = facts.open_task().map(|task| &task.work) else {
        return Outlook { activity, seconds_left };
    };
    let is_end = *purpose == Purpose::End;
    let head = request.ends().and_then(|ends| ends.head.commit());
    if is_end && head.is_some_and(|head| head != commit && !facts.built.contains_key(head)) {
        seconds_left += costs.build;
    }
    let building = format!("building {}", short_hash(commit));
    let activity = if is_end { building } else { format!("{activity}; {building}") };
    Outlook { activity, seconds_left }
}
