//! What a submission's answer says of each patch.

use slowhound_model::request::{Culprit, MetricResult, Target};
use slowhound_model::submission::SubmissionOutcome::{
    self, Broken, Failed, Improvement, Inconclusive, NotCovered, Regression, Unchanged,
};
use slowhound_model::submission::{PatchResult, PatchVerdict, Submission, Submitted};
use slowhound_model::text::{self, format};
use slowhound_stats::Verdict;

use crate::letter::tested::Tested;

pub fn verdicts(submission: &Submission, all: &[Tested]) -> Vec<PatchVerdict> {
    let verdict = |commit: &Submitted| {
        let judged = all.iter().map(|tested| {
            let (outcome, words) = judge(submission, tested, commit);
            let machine = (all.len() > 1).then(|| format!(" on {}", tested.request.machine.name));
            (outcome, words + &machine.unwrap_or_default())
        });
        let (outcome, summary) =
            judged.min_by_key(|it| it.0).unwrap_or((Failed, "not measured".to_owned()));
        let on_machine = |tested: &Tested| {
            let machine = tested.request.machine.name.clone();
            results_of(tested, commit)
                .into_iter()
                .map(move |result| PatchResult { machine: machine.clone(), result })
        };
        let blames =
            |tested: &&Tested| culprits_of(tested, commit).iter().any(|it| !it.is_incidental());
        PatchVerdict {
            patch: submission.place_of(&commit.hash).unwrap_or_default(),
            commit: commit.hash.clone(),
            subject: commit.title.clone(),
            outcome,
            summary: text::short_line(&summary, 250),
            blamed: all.iter().any(|it| blames(&it)),
            blamed_on_hardware: all.iter().filter(blames).any(|it| !it.is_emulated()),
            results: all.iter().flat_map(on_machine).collect(),
        }
    };
    submission.commits.iter().map(verdict).collect()
}

fn culprits_of<'a>(tested: &'a Tested, commit: &Submitted) -> Vec<&'a Culprit> {
    tested.culprits().into_iter().filter(|it| it.suspect.commit() == Some(&commit.hash)).collect()
}

/// A culprit's figures come from fresh pairs, and so take the place of others.
fn results_of(tested: &Tested, commit: &Submitted) -> Vec<MetricResult> {
    let culprits = culprits_of(tested, commit).into_iter();
    let mut results = Vec::from_iter(culprits.map(|it| it.result.clone()));
    for result in tested.own_comparison(commit).into_iter().flat_map(|it| &it.results) {
        results.extend(Target::of(result).among(&results).is_none().then(|| result.clone()));
    }
    results
}

/// The one that has changed most.
fn largest(results: &[MetricResult], verdict: Verdict) -> Option<String> {
    let own = Vec::from_iter(results.iter().filter(|it| it.judgement.verdict == verdict));
    let MetricResult { metric, judgement, .. } =
        own.iter().max_by(|a, b| a.judgement.size_pct().total_cmp(&b.judgement.size_pct()))?;
    let (change, interval) =
        (format::change(judgement.change_pct), format::interval(judgement.interval_pct));
    let more =
        (own.len() > 1).then(|| format!(", and {}", format::count(own.len() - 1, "other metric")));
    Some(format!("{metric} {change} ({interval}){}", more.unwrap_or_default()))
}

fn judge(
    submission: &Submission,
    tested: &Tested,
    commit: &Submitted,
) -> (SubmissionOutcome, String) {
    let said = |outcome, words: &str| (outcome, words.to_owned());
    let (hash, results) = (&commit.hash, results_of(tested, commit));
    if let Some(it) = tested.breakages().find(|it| it.suspect.candidates.contains(hash)) {
        return match it.suspect.commit() {
            Some(_) => (Broken, format!("it {}", it.failure.told())),
            None => (Inconclusive, format!("it or a patch next to it {}", it.failure.told())),
        };
    }
    let works = |hash| tested.failure_of(hash).is_none();
    if let Some(failure) = tested
        .failure_of(hash)
        .filter(|_| tested.own_comparison(commit).is_some() && works(&commit.parent))
    {
        return (Broken, format!("it {}", failure.told()));
    }
    if let Some(loss) = largest(&results, Verdict::Regression) {
        let culprits = culprits_of(tested, commit);
        let doubt = match culprits.iter().find(|it| !it.is_incidental()).or(culprits.first()) {
            Some(it) if it.is_layout_dependent() => "; it depends on code layout",
            Some(it) if it.is_state_dependent() => "; it depends on the benchmark's state",
            Some(_) if tested.is_emulated() => "; measured on an emulator",
            Some(_) => "",
            None => "; the checks before blame did not confirm it",
        };
        return (Regression, format!("worse: {loss}{doubt}"));
    }
    if tested.culprits().iter().any(|it| it.suspect.candidates.contains(hash)) {
        return said(Inconclusive, "it or a patch next to it has a regression");
    } else if let Some((outcome, why)) = &tested.stop {
        return (*outcome, why.clone());
    } else if tested.is_uncovered(hash) {
        let why = if tested.unrun.contains(hash) {
            "no case runs its code"
        } else {
            "it changes no code that is compiled"
        };
        return (NotCovered, format!("not covered: {why}"));
    }
    let whole = tested.bisection().filter(|it| !it.comparison.results.is_empty());
    let is_own = tested.own_comparison(commit).is_some();
    let shown = if is_own { &results[..] } else { tested.results() };
    let has = |verdict| shown.iter().any(|it| it.judgement.verdict == verdict);
    let has_gaps = whole.is_some_and(|it| !it.comparison.gaps.is_empty());
    match largest(&results, Verdict::Improvement) {
        _ if shown.is_empty() && !works(&submission.base.commit) => {
            said(Failed, "not measured: the base does not work")
        }
        _ if shown.is_empty() && (is_own || !works(&submission.head)) => {
            said(Inconclusive, "not measured: another patch is broken")
        }
        _ if shown.is_empty() => said(NotCovered, "not measured"),
        _ if !is_own && has(Verdict::Regression) && tested.culprits().is_empty() => {
            said(Inconclusive, "the series has a regression, and no single patch is blamed")
        }
        // The ends get few pairs once a search has a suspect.
        _ if !is_own && !tested.culprits().is_empty() => {
            said(Unchanged, "not blamed: the regression is in another patch")
        }
        _ if has(Verdict::Inconclusive) => {
            said(Inconclusive, "inconclusive: the noise leaves room for a regression")
        }
        _ if tested.is_partly_covered(hash) || has_gaps => {
            said(NotCovered, "covered only in part, and no regression there")
        }
        Some(gain) => (Improvement, format!("better: {gain}")),
        None if is_own => said(Unchanged, "no change"),
        None => said(Unchanged, "no regression in the series as a whole"),
    }
}
