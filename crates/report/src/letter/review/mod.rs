//! The answer to a submission. It always comes, and says what it could not see.

mod json;
mod patches;
mod table;

use std::collections::BTreeSet;

use slowhound_model::costs::{ATOMICS_FLOOR, TRANSFERS_FLOOR};
use slowhound_model::request::{Answer, MetricResult, Suspect};
use slowhound_model::submission::{Conclusion, Submission, SubmissionOutcome, Submitted};
use slowhound_model::text::prose::{item, joined, paragraph, some_of};
use slowhound_model::text::{self, format, short_hash};
use slowhound_stats::{CommitId, Verdict};

pub use table::{junit, markdown};

use super::evidence::{and_more, change_with_interval, changes};
use super::explanation::exact_text;
use super::tested::{Tested, failure_text, what_was_built};

const MAX_ROWS: usize = 8;

/// So many cases get their functions listed, and so many functions each.
const MAX_PROFILES: usize = 3;

pub fn review(submission: &Submission, all: &[Tested]) -> Conclusion {
    let verdicts = patches::verdicts(submission, all);
    // A gain elsewhere in the series does not excuse a patch.
    let of_patches = verdicts.iter().map(|it| it.outcome).filter(|_| submission.has_each());
    let of_patches = of_patches.filter(|it| *it <= SubmissionOutcome::Inconclusive);
    let outcomes = all.iter().map(|it| outcome_of(submission, it)).chain(of_patches);
    let outcome = outcomes.min().unwrap_or(SubmissionOutcome::Failed);
    let (title, words) = (&submission.title, in_words(outcome));
    let opening = paragraph(&format!("slowhound's answer for \"{title}\": {words}."));
    let mut sections = vec![opening + &what_was_built(submission)];
    for tested in all {
        sections.extend([
            tested.setting() + &findings(submission, tested),
            coverage(submission, tested),
        ]);
    }
    sections.extend(submission.has_each().then(|| table::text(&verdicts)));
    let has_changed =
        |it: &Tested| it.results().iter().any(|result| result.judgement.verdict.is_change());
    let caveats =
        all.iter().filter(|it| has_changed(it)).filter_map(|it| it.request.machine.caveat());
    let (caveats, mut json) = (BTreeSet::from_iter(caveats), json::json_of(submission, all));
    sections.extend(caveats.iter().copied().map(paragraph));
    (json["by_patch"], json["caveats"]) = (serde_json::json!(verdicts), serde_json::json!(caveats));
    Conclusion { outcome, text: joined(&sections), json }
}

pub fn in_words(outcome: SubmissionOutcome) -> &'static str {
    match outcome {
        SubmissionOutcome::Superseded => "a newer version took its place",
        SubmissionOutcome::Cancelled => "the test was cancelled",
        SubmissionOutcome::Broken => "it breaks the build, the boot or a case",
        SubmissionOutcome::Regression => "it has a regression",
        SubmissionOutcome::Failed => "the test could not be finished",
        SubmissionOutcome::Inconclusive => {
            "no regression was shown, but the noise leaves room for one"
        }
        SubmissionOutcome::NotCovered => "no regression was shown, but not all of it was covered",
        SubmissionOutcome::Improvement => "it has an improvement, and no regression",
        SubmissionOutcome::Unchanged => "nothing changed",
    }
}

fn outcome_of(submission: &Submission, tested: &Tested) -> SubmissionOutcome {
    let mut outcomes = Vec::from_iter(tested.stop.as_ref().map(|stop| stop.0));
    let Some(answer) = tested.bisection() else {
        return outcomes.pop().unwrap_or(SubmissionOutcome::Failed);
    };
    let is_missed =
        |it: &Submitted| tested.is_uncovered(&it.hash) || tested.is_partly_covered(&it.hash);
    let has_gaps = !answer.comparison.gaps.is_empty() || submission.commits.iter().any(is_missed);
    // The base's failure is not the submitter's.
    let has_base = tested.failure_of(&submission.base.commit).is_none();
    let signs = [
        (has_base && tested.failure_of(&submission.head).is_some(), SubmissionOutcome::Broken),
        (tested.breakages().next().is_some(), SubmissionOutcome::Broken),
        (answer.shows_regression(), SubmissionOutcome::Regression),
        (!has_base, SubmissionOutcome::Failed),
        (answer.has(Verdict::Inconclusive), SubmissionOutcome::Inconclusive),
        (has_gaps || answer.comparison.results.is_empty(), SubmissionOutcome::NotCovered),
        (answer.has(Verdict::Improvement), SubmissionOutcome::Improvement),
    ];
    outcomes.extend(signs.into_iter().filter(|sign| sign.0).map(|sign| sign.1));
    outcomes.into_iter().min().unwrap_or(SubmissionOutcome::Unchanged)
}

fn name_of(submission: &Submission, suspect: &Suspect) -> String {
    let place =
        |hash: &CommitId| submission.place_of(hash).unwrap_or_else(|| short_hash(hash).to_owned());
    match (suspect.commit(), submission.commits.iter().find(|it| it.hash == suspect.head)) {
        (Some(_), Some(commit)) => format!("Patch {} (\"{}\")", place(&commit.hash), commit.title),
        (Some(merge), None) => format!("The merge {}", short_hash(merge)),
        (None, _) => format!(
            "One of {}",
            some_of(&Vec::from_iter(suspect.candidates.iter().map(place)), MAX_ROWS, "commit")
        ),
    }
}

fn findings(submission: &Submission, tested: &Tested) -> String {
    let mut text: String = tested.stop.iter().map(|stop| paragraph(&stop.1)).collect();
    let [of_base, of_head] =
        [&submission.base.commit, &submission.head].map(|it| tested.failure_of(it));
    text.extend(of_base.map(|failure| failure_text("The base itself", failure)));
    let mut named = BTreeSet::new();
    for it in tested.breakages().filter(|it| named.insert(&it.suspect.head)).take(MAX_ROWS) {
        text += &failure_text(&name_of(submission, &it.suspect), &it.failure);
    }
    let unexplained = of_head.filter(|_| of_base.is_none() && named.is_empty());
    text.extend(unexplained.map(|failure| failure_text("The head", failure)));
    for culprit in tested.culprits().iter().take(MAX_ROWS) {
        let MetricResult { case, metric, judgement, .. } = &culprit.result;
        let layout = if culprit.is_layout_dependent() {
            " That depends on code layout: it may only have moved other code."
        } else if culprit.is_state_dependent() {
            " That depends on the benchmark's state: it did not hold in others."
        } else {
            ""
        };
        text += &paragraph(&format!(
            "{} changes {metric} in {case} by {}, in {} fresh boots.{layout}",
            name_of(submission, &culprit.suspect),
            change_with_interval(judgement),
            judgement.boots
        ));
    }
    let obstacle = tested.bisection().filter(|it| it.culprits.is_empty() && it.shows_regression());
    if let Some(why) = obstacle.and_then(|it| it.obstacle.as_ref()) {
        text += &paragraph(&format!("No single patch is blamed: {why}."));
    }
    let moved: Vec<&MetricResult> =
        tested.results().iter().filter(|it| it.judgement.verdict.is_change()).collect();
    if !moved.is_empty() {
        text += &(paragraph("The head against the base:") + &changes(moved, MAX_ROWS));
    }
    for it in tested.cost_changes().into_iter().take(MAX_PROFILES) {
        text = joined(&[
            text,
            paragraph(&format!("In {}:", it.case)) + &exact_text(&it.profile, MAX_PROFILES),
        ]);
    }
    text
}

fn coverage(submission: &Submission, tested: &Tested) -> String {
    let is_compared = |it: &&Answer| it.twin.is_some() || !it.comparison.results.is_empty();
    let Some(answer) = tested.bisection().filter(is_compared) else {
        return String::new();
    };
    let cases = Vec::from_iter(BTreeSet::from_iter(tested.results().iter().map(|it| &it.case)));
    let boots = tested.results().iter().map(|it| it.judgement.boots).max().unwrap_or(0);
    let functions = tested.changed_functions().unwrap_or_default();
    let has_run = !submission.commits.iter().all(|it| tested.unrun.contains(&it.hash));
    let floor = match tested.results().iter().any(|it| it.judgement.floor.is_absolute()) {
        true => format!(
            " in instructions, as would {} atomics an operation, or {} transfers that are also {}% of all",
            ATOMICS_FLOOR.absolute, TRANSFERS_FLOOR.absolute, TRANSFERS_FLOOR.pct
        ),
        false => String::new(),
    };
    let seen = match tested.resolution_pct() {
        _ if !has_run => "None of them runs its code, so they say nothing of it.".to_owned(),
        Some(percent) => format!(
            "A change of {:.1}% or more would have been seen{floor}.",
            (10.0 * percent).ceil() / 10.0
        ),
        None => "That was too few to bound a change.".to_owned(),
    };
    let mut text = paragraph(&match answer.twin {
        Some(_) => "It builds the same image as its base, so nothing was booted.".to_owned(),
        None => format!(
            "Covered: {} in {}, with up to {boots} boots in pairs. {seen} The cases are {}.",
            format::count(tested.results().len(), "metric"),
            format::count(cases.len(), "case"),
            some_of(&cases, MAX_ROWS, "case")
        ),
    });
    let (ran, idle): (Vec<_>, Vec<_>) = functions.iter().partition(|it| !it.cases.is_empty());
    if !ran.is_empty() {
        text += "Changed functions that ran:\n\n";
        for it in ran.iter().take(MAX_ROWS) {
            text += &item(&format!(
                "{} ({}) in {}",
                it.function,
                it.file,
                some_of(&it.cases, 2, "case")
            ));
        }
        text += &(and_more(ran.len(), MAX_ROWS) + "\n");
    }
    if !idle.is_empty() {
        let names = Vec::from_iter(idle.iter().map(|it| &it.function));
        text +=
            &paragraph(&format!("No case ran {}.", some_of(&names, MAX_ROWS, "changed function")));
    }
    let open = tested.results().iter().filter(|it| it.judgement.verdict == Verdict::Inconclusive);
    let open = open.map(|it| {
        format!("{} is inconclusive: {}", it.metric, format::interval(it.judgement.interval_pct))
    });
    let gaps = answer.comparison.gaps.iter();
    let gaps = gaps.map(|gap| format!("{}: {}", gap.case, text::one_line(&gap.reason)));
    let patches = submission.commits.iter().filter_map(|commit| {
        let (place, files) =
            (submission.place_of(&commit.hash)?, tested.uncompiled.get(&commit.hash));
        let lacking = |files| format!("the config does not compile {}", some_of(files, 2, "file"));
        match files.filter(|it| !it.1.is_empty()) {
            Some((true, files)) => Some(format!("patch {place}: {}", lacking(files))),
            _ if tested.is_same_code => {
                Some(format!("patch {place}: the kernel's code is the same as the base's"))
            }
            _ if tested.unrun.contains(&commit.hash) => {
                Some(format!("patch {place}: no case runs its code"))
            }
            Some((false, files)) => Some(format!("part of patch {place}: {}", lacking(files))),
            None => tested
                .is_uncovered(&commit.hash)
                .then(|| format!("patch {place}: it changes no file")),
        }
    });
    let lines: Vec<String> = patches.chain(gaps).chain(open).collect();
    if !lines.is_empty() {
        text += "Not covered:\n\n";
        text.extend(lines.iter().take(2 * MAX_ROWS).map(|line| item(&text::shorten(line, 200))));
        text += &and_more(lines.len(), 2 * MAX_ROWS);
    }
    text
}
