//! What a request is doing, and about how much is left.

use slowhound_model::request::{CheckKind, Decision, Kernel, Purpose, Question, Work};
use slowhound_model::text::format::{change, count};
use slowhound_stats::{EVIDENCE, fewest_pairs};

use super::belief::Memory;
use super::dispatch::Dispatch;
use super::tally::{Phase, Tally};

#[derive(Debug, PartialEq)]
pub struct Outlook {
    pub activity: String,
    /// Without the build that is under way, if one is: the builder knows better.
    pub seconds_left: f64,
    /// Whether that rests on boots and builds that it has timed, and is no mere guess.
    pub is_measured: bool,
}

impl Outlook {
    pub(super) fn of(dispatch: Dispatch, memory: &mut Memory) -> Self {
        let Dispatch { request, facts } = dispatch;
        let (activity, mut seconds_left) = phase_of(dispatch, memory);
        let building = facts.open_tasks().find_map(|task| match &task.work {
            Work::Build { commit, layout, purpose, .. } => {
                Some((Kernel::of(commit, *layout), *purpose))
            }
            _ => None,
        });
        let activity = match (building, request.ends()) {
            (Some((kernel, Purpose::End)), ends) => {
                if ends.is_some_and(|ends| ends.head != kernel && facts.built(&ends.head).is_none())
                {
                    seconds_left += facts.costs(request).build;
                }
                format!("building {kernel}")
            }
            (Some((kernel, _)), _) => format!("{activity}; building {kernel}"),
            (None, _) => activity,
        };
        // Until the ends have been judged, nobody knows whether there will be a search.
        let is_searching = !matches!(
            facts.latest_decision(),
            None | Some((_, Decision::Compare { experiment: None, .. }))
        );
        let knows_builds = request.build.is_none() || facts.built.len() > 2;
        let is_measured = facts.boots().next().is_some()
            && (!request.may_blame() || is_searching && knows_builds);
        Self { activity, seconds_left, is_measured }
    }
}

fn phase_of(dispatch: Dispatch, memory: &mut Memory) -> (String, f64) {
    let Dispatch { request, facts } = dispatch;
    let costs = facts.costs(request);
    let relink = if request.varies_layouts() { costs.relink } else { 0.0 };
    let pair = 2.0 * costs.boot / request.machines().count() as f64;
    let revert = costs.build + 5.0 * (pair + 2.0 * relink);
    let checks = fewest_pairs(EVIDENCE) as f64 * (pair + 2.0 * relink) + revert;
    let search_of = |commits: f64| commits.max(1.0).log2() * (costs.build + costs.boot) + checks;

    match (facts.latest_decision(), &request.question) {
        _ if facts.open_tasks().any(|task| matches!(task.work, Work::Profile { .. })) => {
            ("profiling".to_owned(), 2.0 * costs.boot)
        }
        _ if facts.open_tasks().any(|task| matches!(task.work, Work::Attribute { .. })) => {
            ("reading the counts".to_owned(), 0.0)
        }
        (_, Question::Measure { boots, .. }) => {
            let done = facts.boots().count();
            (
                format!("boot {} of {boots}", done + 1),
                boots.saturating_sub(done) as f64 * costs.boot,
            )
        }
        (_, Question::Breakage { graph, .. }) => {
            let left = (graph.size() as f64).log2() - facts.tasks.len() as f64 / 2.0;
            ("bisecting a failure".to_owned(), left.max(1.0) * (costs.build + costs.boot))
        }
        (Some((number, Decision::Compare { ends, experiment })), question) => {
            let phase = Phase { number, ends, experiment: experiment.as_ref() };
            let tally = Tally::of(dispatch, phase);
            let remaining = phase.remaining(dispatch, &tally, memory);
            let (verb, after) =
                match (experiment.as_ref().map(|experiment| experiment.check), question) {
                    (None, Question::Bisect { graph, .. }) => {
                        ("comparing", search_of(graph.candidates().len() as f64))
                    }
                    (None, _) => ("comparing", 0.0),
                    (Some(CheckKind::Revert), _) => ("trying a revert", 0.0),
                    (Some(CheckKind::Tip), _) => ("trying later commits", 0.0),
                    (Some(CheckKind::Layouts), _) => ("trying other layouts", revert),
                    (Some(CheckKind::States), _) => ("trying other states", revert),
                    (Some(_), _) => ("confirming", revert),
                };
            let cases = count(remaining.cases.len(), "case");
            let estimates = if experiment.is_none() { estimates(&tally) } else { String::new() };
            let activity =
                format!("{verb}: pair {}, {cases} undecided{estimates}", tally.pairs + 1);
            (activity, remaining.pairs as f64 * pair + after)
        }
        (Some((_, Decision::Search { goal })), _) if goal.is_lead => {
            ("trying a lead".to_owned(), 2.0 * costs.build + checks)
        }
        (Some((_, Decision::Search { .. })), _) if let Some(belief) = memory.belief(dispatch) => {
            let left = belief.posterior.commits_left();
            let commits = count(left.round().max(1.0) as usize, "commit");
            (format!("bisecting: about {commits} left"), search_of(left))
        }
        (Some((_, Decision::Nominate { .. })), _) => ("comparing the code".to_owned(), checks),
        _ => ("planning".to_owned(), 0.0),
    }
}

/// The largest changes so far.
fn estimates(tally: &Tally) -> String {
    const SHOWN: usize = 3;
    let mut scores =
        Vec::from_iter(tally.scores.iter().map(|it| (it.name(), it.pairs.change_pct())));
    scores.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let shown = scores.iter().take(SHOWN).map(|(name, size)| format!("{name} {}", change(*size)));
    if scores.is_empty() {
        String::new()
    } else {
        format!("; so far {}", Vec::from_iter(shown).join(", "))
    }
}
