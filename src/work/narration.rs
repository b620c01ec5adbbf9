//! A request's facts, as lines that a person can follow.

use crate::plan::{Comparison, Decision, Facts, Request, Suspect, Target, Task, TaskEnd, Work};
use crate::stats::Verdict;
use crate::text::format::{self, change, count};
use crate::text::short_hash;

/// None for what the command reports by itself.
pub fn of_decision(request: &Request, decision: &Decision) -> Option<String> {
    Some(match decision {
        Decision::Compare { ends, target: None } => {
            let cases = count(request.cases.len(), "case");
            format!(
                "comparing {} with {}: {cases} on {}",
                ends.head, ends.base, request.machine.name
            )
        }
        Decision::Compare { ends, target: Some(_) } => {
            format!("booting fresh pairs of {} and {}", ends.head, ends.base)
        }
        Decision::Judge { comparison } => format!("verdicts: {}", tally(comparison)),
        Decision::Search { target } => format!("bisecting {} of {}", target.metric, target.case),
        Decision::Nominate { suspect, undoes: Some(culprit), .. } => {
            format!("{} seems to revert {}", name_of(suspect), short_hash(culprit))
        }
        Decision::Undo { commit, by } => {
            format!("{} is not blamed: {} undoes it", short_hash(commit), short_hash(by))
        }
        Decision::Nominate { suspect, .. } => format!("the search points to {}", name_of(suspect)),
        Decision::GiveUp { reason, .. } => format!("the search ends without a suspect: {reason}"),
        Decision::Clear { suspect, reason, .. } => {
            format!("{} is not blamed: {reason}", name_of(suspect))
        }
        Decision::Blame { culprit } => {
            let size = change(culprit.result.judgement.change_pct);
            format!(
                "confirmed: {} changes {} by {size}",
                name_of(&culprit.suspect),
                culprit.result.metric
            )
        }
        Decision::Measure { .. }
        | Decision::Halt { .. }
        | Decision::Abandon { .. }
        | Decision::Finish => {
            return None;
        }
    })
}

/// Every decision, and under each search its boots.
pub fn log_of(request: &Request, facts: &Facts) -> Vec<String> {
    let mut lines = Vec::new();
    for (phase, decision) in facts.decisions.iter().enumerate() {
        lines.extend(of_decision(request, decision));
        match decision {
            Decision::Search { target } => {
                let probes = facts.tasks.iter().filter(|task| task.is_in(phase));
                lines.extend(probes.filter_map(|task| of_probe(task, target)));
            }
            Decision::Halt { error, .. } => lines.push(format!("halted: {error}")),
            Decision::Abandon { error } => lines.push(format!("abandoned: {error}")),
            _ => {}
        }
    }
    let failures = facts.tasks.iter().filter_map(|task| match (&task.work, &task.end) {
        (Work::Build { commit, .. }, Some(TaskEnd::DidNotBuild { failure })) => {
            Some(format!("{} did not build: {}", short_hash(commit), failure.summary))
        }
        _ => None,
    });
    lines.into_iter().chain(failures).collect()
}

fn of_probe(task: &Task, target: &Target) -> Option<String> {
    let outcome = match (task.boots.first(), task.lab_fault()) {
        (Some(boot), _) => match boot.value(&target.case, &target.metric) {
            Some(value) => format::value(value),
            None => boot.trouble(&target.case)?.to_owned(),
        },
        (None, fault) => format!("lab fault: {}", fault?.message.lines().next()?),
    };
    Some(format!("  {}  {outcome}", task.kernels().first()?))
}

fn tally(comparison: &Comparison) -> String {
    let verdicts =
        [Verdict::Regression, Verdict::Improvement, Verdict::Unchanged, Verdict::Inconclusive];
    let with = |verdict: Verdict| {
        comparison.results.iter().filter(|r| r.judgement.verdict == verdict).count()
    };
    let numbers = verdicts.map(|verdict| (verdict.word(), with(verdict))).into_iter();
    let numbers = numbers.chain([
        ("not covered", comparison.gaps.len()),
        ("failed kernels", comparison.failures.len()),
    ]);
    let parts: Vec<String> = numbers
        .filter(|part| part.1 > 0)
        .map(|(what, number)| format!("{what} {number}"))
        .collect();
    parts.join(", ")
}

fn name_of(suspect: &Suspect) -> String {
    let head = short_hash(&suspect.head);
    match suspect.commit() {
        Some(_) => head.to_owned(),
        None => format!("a range of {} commits up to {head}", suspect.candidates.len()),
    }
}
