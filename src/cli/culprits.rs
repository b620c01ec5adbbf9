//! A bisection's answer for the terminal, and as JSON.

use serde_json::{Value, json};
use slowhound_model::costs::step_text;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::{Answer, BisectOutcome, Breakage, MetricResult, Request, Target};
use slowhound_model::text::{format, short_hash};
use slowhound_report::letter::explanation_text;
use slowhound_service::app::App;
use slowhound_service::scheduling::of_check;
use slowhound_stats::{CommitId, Verdict};

use super::answer::{common_json, comparison_text, dissent, machine_lines, shortfalls_text};

const MAX_CANDIDATES_SHOWN: usize = 20;

/// The ends' comparison, and what the search found.
pub async fn bisection(app: &App, id: RequestId, answer: &Answer) -> Result<(String, Value)> {
    let request = app.store.request(id).await?;
    let ends = match request.alert() {
        Some(alert) if answer.has_dropped_alert => {
            let expected = format::change(alert.change_pct);
            comparison_text(&request, answer)
                + &format!("\nThere is no step of the expected {expected}.\n")
        }
        None if !answer.is_brief && answer.twin.is_none() => comparison_text(&request, answer),
        _ => shortfalls_text(&request, &answer.comparison),
    };
    let mut text = machine_lines(&request, answer) + &ends + "\n";
    for known in request.known.iter().filter(|it| request.case(&it.target.case).is_some()) {
        let (commit, change) =
            (short_hash(&known.commit), step_text(&known.target.metric, known.step));
        text += &format!("Known: {commit} changes {} by {change}.\n", known.target.metric);
    }
    let (mut culprits, mut ranges) = (Vec::new(), Vec::new());
    for culprit in &answer.culprits {
        let MetricResult { case, metric, judgement, .. } = &culprit.result;
        let mut entry = json!(culprit.result);
        entry["checks"] = json!(culprit.checks);
        entry["layout_dependent"] = json!(culprit.is_layout_dependent());
        entry["state_dependent"] = json!(culprit.is_state_dependent());
        let explanation = app.store.explain_culprit(id, culprit).await?;
        (entry["profile"], entry["counters"]) =
            (json!(explanation.profile), json!(explanation.counters));
        let moved = || culprit.others.iter().filter(|other| other.judgement.verdict.is_change());
        entry["also_moved"] = json!(moved().collect::<Vec<_>>());
        if let Some(hash) = culprit.suspect.commit() {
            let subject = app.mirror.describe(hash).await?.subject;
            let what = if request.scouts_for.is_some() { "Lead" } else { "Culprit" };
            text += &format!("{what}: {} (\"{subject}\")\n", short_hash(hash));
            (entry["commit"], entry["subject"]) = (json!(hash), json!(subject));
            culprits.push(entry);
        } else {
            text += "Range: untestable commits hide which of these it is.\n";
            text += &commit_list(app, &culprit.suspect.candidates).await?;
            entry["candidates"] = json!(culprit.suspect.candidates);
            ranges.push(entry);
        }
        text += &format!(
            "  {} of {metric} in {case}\n  {} ({}), from {} fresh boots\n",
            judgement.verdict.word(),
            format::change(judgement.change_pct),
            format::interval(judgement.interval_pct),
            judgement.boots
        );
        for MetricResult { case, metric, judgement, .. } in moved() {
            text +=
                &format!("  also {} of {metric} in {case}\n", format::change(judgement.change_pct));
        }
        text.extend(dissent(&culprit.result).map(|line| format!("  {line}\n")));
        text.extend(culprit.checks.iter().map(|check| format!("    {}\n", of_check(check))));
        let why = explanation_text(&explanation, judgement.verdict == Verdict::Improvement);
        text += &textwrap::indent(&why, "  ");
        text.extend(culprit.caveat().map(|caveat| format!("  {caveat}\n")));
    }
    let least = request.limits.min_effect_pct;
    let mut unexplained = Vec::new();
    for (Target { case, metric }, left) in
        answer.unexplained.iter().filter(|it| it.1.abs() >= least)
    {
        text += &format!("Unexplained: {} of {metric} in {case}.\n", format::change(*left));
        unexplained.push(json!({ "case": case, "metric": metric, "change_pct": left }));
    }
    text += &conclusion(app, &request, answer).await?;
    text += &format!(
        "It took {} and {}; `slowhound status {id}` has the log.\n",
        format::count(answer.builds, "build"),
        format::count(answer.boots, "boot")
    );

    let mut json = common_json(id, &request, answer);
    json["outcome"] = json!(answer.outcome());
    json["scouts_for"] = json!(request.scouts_for);
    json["reason"] = json!(answer.obstacle);
    json["unexplained"] = json!(unexplained);
    json["culprits"] = json!(culprits);
    json["ranges"] = json!(ranges);
    json["candidates"] = json!(answer.candidates);
    Ok((text, json))
}

/// Why there is no culprit, or no further one. Empty if there is nothing to say.
async fn conclusion(app: &App, request: &Request, answer: &Answer) -> Result<String> {
    use BisectOutcome::{Inconclusive, NotReproduced};
    let least = request.limits.min_effect_pct;
    let line = match (answer.outcome(), &answer.obstacle) {
        _ if answer.twin.is_some() => "Not reproduced: both ends build the same image.",
        (NotReproduced, _) if request.alert().is_some() && !answer.has_dropped_alert => {
            "Not reproduced: there is no step of about that size. `compare` can rule out a smaller one."
        }
        (NotReproduced, _) => {
            &format!("Not reproduced: no change of {least}% or more was shown between the ends.")
        }
        (Inconclusive, None) if answer.comparison.results.is_empty() => {
            "Inconclusive: the ends could not be compared."
        }
        (Inconclusive, None) if !request.known.is_empty() => {
            "No change was shown beyond what is known."
        }
        (Inconclusive, None) => "Inconclusive: no change between the ends was shown.",
        (Inconclusive, Some(obstacle)) => {
            let left = commit_list(app, &answer.candidates).await?;
            let heading = if left.is_empty() { "" } else { "Still possible:\n" };
            return Ok(format!("Inconclusive: {obstacle}. Nobody is blamed.\n{heading}{left}"));
        }
        (_, Some(obstacle)) => &format!("A further search failed: {obstacle}."),
        (_, None) => return Ok(String::new()),
    };
    Ok(format!("{line}\n"))
}

/// What the search for a breakage found.
pub async fn breakage(
    app: &App,
    id: RequestId,
    request: &Request,
    answer: &Answer,
) -> Result<(String, Value)> {
    let mut json = common_json(id, request, answer);
    let Some(Breakage { suspect, failure }) = &answer.breakage else {
        json["outcome"] = json!(BisectOutcome::Inconclusive);
        let text = "Inconclusive: no commit fails every time while its parent works.\n";
        return Ok((text.into(), json));
    };
    let (outcome, which) = match suspect.commit() {
        Some(_) => (BisectOutcome::Culprit, "This commit"),
        None => (BisectOutcome::Range, "One of these"),
    };
    json["outcome"] = json!(outcome);
    json["breakage"] = json!({ "kind": failure.kind, "commit": suspect.commit(), "candidates": suspect.candidates });
    let commits = commit_list(app, &suspect.candidates).await?;
    let (kind, summary) = (failure.kind.word(), &failure.summary);
    Ok((format!("{which} breaks the {kind} ({summary}):\n{commits}"), json))
}

async fn commit_list(app: &App, hashes: &[CommitId]) -> Result<String> {
    let mut text = String::new();
    for hash in hashes.iter().take(MAX_CANDIDATES_SHOWN) {
        text += &format!("    {} {}\n", short_hash(hash), app.mirror.describe(hash).await?.subject);
    }
    if let more @ 1.. = hashes.len().saturating_sub(MAX_CANDIDATES_SHOWN) {
        text += &format!("    and {more} more; --json lists them all\n");
    }
    Ok(text)
}
