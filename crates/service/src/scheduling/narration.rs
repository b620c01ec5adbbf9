//! A request's facts, as lines that a person can follow.

use slowhound_model::costs::step_text;
use slowhound_model::request::{
    Branch, Breakage, Check, CheckKind, Comparison, Culprit, Decision, Facts, Goal, Kernel,
    Obstacle, Odds, Request, Suspect, Target, Task, TaskEnd, Work,
};
use slowhound_model::text::format::{self, change, count};
use slowhound_model::text::short_hash;
use slowhound_stats::{MIN_BOOTS, Verdict};

/// None for what the command reports by itself.
pub fn of_decision(request: &Request, decision: &Decision) -> Option<String> {
    Some(match decision {
        Decision::Compare { ends, experiment: None } => {
            let cases = count(request.cases.len(), "case");
            let machines: Vec<&str> = request.machines().map(|machine| &*machine.name).collect();
            let (base, head) = (&ends.base, &ends.head);
            format!("comparing {head} with {base}: {cases} on {}", machines.join(", "))
        }
        Decision::Compare { ends, experiment: Some(experiment) } => {
            let (base, head) = (&ends.base, &ends.head);
            let layouts = if experiment.layouts { ", each in new layouts" } else { "" };
            match experiment.check {
                CheckKind::Revert if request.ends().is_some_and(|own| own.head == *base) => {
                    format!("booting pairs of the tip with and without it{layouts}")
                }
                CheckKind::Branch => {
                    format!("measuring what it merges, from {base} to {head}{layouts}")
                }
                CheckKind::Revert => {
                    format!("{head} seems to revert it; booting pairs with {base}{layouts}")
                }
                _ => format!("booting fresh pairs of {head} and {base}{layouts}"),
            }
        }
        Decision::Judge { conclusion: Some(_), .. } => return None,
        Decision::Spare { twin } => {
            format!("it has the same image as {}, and needs no boot", short_hash(twin))
        }
        Decision::Judge { comparison, .. } if let Some(look) = first_look(request, comparison) => {
            look
        }
        Decision::Judge { comparison, .. } => format!("verdicts: {}", tally(comparison)),
        Decision::Search { goal: Goal { target, step, within: Some(it), is_lead: true, .. } } => {
            let (commit, step) = (short_hash(&it.head), step_text(&target.metric, *step));
            format!("the counts point to {commit} for {step} in {}", target.case)
        }
        Decision::Search { goal: Goal { target, step, layouts, state, within, .. } } => {
            let (metric, case, step) =
                (&target.metric, &target.case, step_text(&target.metric, *step));
            let range = within.as_ref().map_or_else(String::new, |it| {
                format!(" in {}..{}", short_hash(&it.fork), short_hash(&it.head))
            });
            let layouts = if *layouts { ", with a new layout for each boot" } else { "" };
            let state = if state.is_some() { ", in another state" } else { "" };
            format!("bisecting {metric} of {case} for a step of {step}{range}{layouts}{state}")
        }
        Decision::Nominate { suspect, pick: Some(Branch { fork, head }), .. } => {
            let [fork, head] = [fork, head].map(short_hash);
            format!("{} is dear to build, so {head} has its patch on {fork}", name_of(suspect))
        }
        Decision::Nominate { suspect, chance, .. } => {
            format!("the search points to {} ({})", name_of(suspect), odds(*chance))
        }
        Decision::GiveUp { obstacle: it @ Obstacle::Lead, .. } => it.reason().to_owned(),
        Decision::GiveUp { obstacle, .. } => format!("the search ends: {}", obstacle.reason()),
        Decision::Undo { commit, by } => {
            format!("{} is not blamed: {} undoes it", short_hash(commit), short_hash(by))
        }
        Decision::Clear { suspect, checks, .. } => not_blamed(suspect, checks),
        Decision::Excuse { culprit, .. } => not_blamed(&culprit.suspect, &culprit.checks),
        Decision::Blame { culprit } if let Some(machine) = &request.scouts_for => {
            format!("{} is a lead for {machine}", name_of(&culprit.suspect))
        }
        Decision::Blame { culprit } => confirmed(culprit),
        Decision::Accuse { breakage } => {
            format!("the search points to {}; trying it afresh", name_of(&breakage.suspect))
        }
        Decision::Convict { breakage: Breakage { suspect, failure } } => {
            format!("confirmed: {} breaks the {}", name_of(suspect), failure.kind.word())
        }
        Decision::Measure { .. }
        | Decision::Halt { .. }
        | Decision::Abandon { .. }
        | Decision::Finish => return None,
    })
}

/// A search may start after fewer pairs than any verdict takes.
fn first_look(request: &Request, Comparison { results, .. }: &Comparison) -> Option<String> {
    let judgements = results.iter().map(|result| &result.judgement);
    let is_short =
        judgements.clone().all(|it| it.boots < request.limits.max_boots.min(MIN_BOOTS as usize));
    let largest = judgements.max_by(|a, b| a.change_pct.abs().total_cmp(&b.change_pct.abs()))?;
    let (size, pairs) = (change(largest.change_pct), count(largest.boots / 2, "pair"));
    (is_short && request.may_blame())
        .then(|| format!("a first look at the ends: {size} in {pairs}"))
}

fn not_blamed(suspect: &Suspect, checks: &[Check]) -> String {
    let why = checks.last().map_or("it could not be checked", |check| &check.detail);
    format!("{} is not blamed: {why}", name_of(suspect))
}

fn confirmed(culprit: &Culprit) -> String {
    format!(
        "confirmed: {} changes {} by {}{}",
        name_of(&culprit.suspect),
        culprit.result.metric,
        change(culprit.result.judgement.change_pct),
        if culprit.is_layout_dependent() {
            ", but only in the layout that it was built in"
        } else if culprit.is_state_dependent() {
            ", but only in the state that the benchmark usually starts in"
        } else {
            ""
        }
    )
}

pub fn of_check(check: &Check) -> String {
    format!("{:<8} {:<8} {}", check.kind.word(), check.result.word(), check.detail)
}

/// Every decision, with the probes under each search and the checks under each ruling.
pub fn request_log(request: &Request, facts: &Facts) -> Vec<String> {
    let mut lines = Vec::new();
    let mut tasks = facts.tasks.iter().peekable();
    for (phase, decision) in facts.decisions.iter().enumerate() {
        lines.extend(of_decision(request, decision));
        let checks = match decision {
            Decision::Clear { checks, .. } => &checks[..],
            Decision::Blame { culprit } | Decision::Excuse { culprit, .. } => &culprit.checks,
            _ => &[],
        };
        lines.extend(checks.iter().map(|check| format!("  {}", of_check(check))));
        let target = match decision {
            Decision::Search { goal } => Some(&goal.target),
            Decision::Halt { error, .. } | Decision::Abandon { error } => {
                let is_halt = matches!(decision, Decision::Halt { .. });
                lines.push(format!("{}: {error}", if is_halt { "halted" } else { "abandoned" }));
                continue;
            }
            Decision::Compare { .. } => None,
            _ => continue,
        };
        // Other tasks name no phase, and are told with the boots that follow them.
        let is_due =
            |task: &&Task| !matches!(task.work, Work::Boot { phase: own, .. } if own > phase);
        while let Some(task) = tasks.next_if(is_due) {
            lines.extend(of_task(request, task, target).map(|line| format!("  {line}")));
        }
    }
    lines
}

fn of_task(request: &Request, task: &Task, target: Option<&Target>) -> Option<String> {
    match (&task.work, &task.end, task.kernels()) {
        (Work::Build { commit, layout, .. }, Some(TaskEnd::DidNotBuild { failure }), _) => {
            Some(format!("{} did not build: {}", Kernel::of(commit, *layout), failure.summary))
        }
        (_, Some(TaskEnd::Surveyed { idle, .. }), _) if !idle.is_empty() => Some(format!(
            "{} count for less: they touch nothing compiled",
            count(idle.len(), "commit")
        )),
        (_, Some(TaskEnd::LabFault { error } | TaskEnd::MachineLost { error }), kernels) => {
            let at = kernels.first().map_or_else(String::new, |kernel| format!("{kernel}  "));
            Some(format!("{at}lab fault: {}", error.message.lines().next()?))
        }
        (Work::Boot { machine, odds, .. }, _, [kernel]) => {
            let (boot, target) = (task.boots.first()?, target?);
            let outcome = match boot.value(&target.case, &target.metric) {
                Some(value) => format!("{:>10}", format::value(value)),
                None => boot.trouble(&target.case)?.to_owned(),
            };
            let machine = request.machines().nth(*machine).filter(|_| !request.alike.is_empty());
            let on = machine.map_or_else(String::new, |machine| format!(" on {}", machine.name));
            let odds = odds.as_ref().map_or_else(String::new, beforehand);
            Some(format!("{kernel}{on}  {outcome}{odds}"))
        }
        _ => None,
    }
}

fn beforehand(Odds { has_culprit, no_culprit, commits_left, .. }: &Odds) -> String {
    format!(
        "  (before: {} to have the culprit, {} none, about {} left)",
        odds(*has_culprit),
        odds(*no_culprit),
        count(commits_left.round() as usize, "commit")
    )
}

fn odds(chance: f64) -> String {
    format!("{:.0}%", 100.0 * chance.abs())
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
    let parts = numbers.filter(|part| part.1 > 0).map(|(what, number)| format!("{what} {number}"));
    parts.collect::<Vec<_>>().join(", ")
}

fn name_of(suspect: &Suspect) -> String {
    let head = short_hash(&suspect.head);
    match suspect.commit() {
        Some(_) => head.to_owned(),
        None => format!("a range of {} commits up to {head}", suspect.candidates.len()),
    }
}
