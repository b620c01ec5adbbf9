//! `slowhound bisect` over a list of kernels, in which no commit can be built between two neighbours.

use serde_json::{Value, json};
use slowhound_model::error::Result;
use slowhound_model::request::{BisectOutcome, MetricResult, Target};
use slowhound_model::text::format;
use slowhound_service::scheduling::{Draft, Located, search_ladder};

use super::answer;
use super::ladder::{Ladder, Measured, comparisons_in};
use super::measuring::Judging;
use super::output::Output;
use super::session::Session;

pub async fn run(
    session: &Session,
    ladder: &Ladder,
    draft: &Draft,
    judging: &Judging,
) -> Result<Output> {
    let app = session.app().await?;
    let min_effect_pct = judging.limits(app).min_effect_pct;
    let search = |done: &[Measured]| {
        search_ladder(ladder.rungs.len(), &comparisons_in(done), min_effect_pct)
    };
    let all = ladder.climb(session, draft, |done| search(done).next).await?;
    let (found, ends, (reasons, mut json)) =
        (search(&all), &all[0], ladder.explained(app, &all).await?);

    let mut text =
        ladder.heading(["good", "bad"]) + &answer::whole_text(&ends.request, &ends.answer);
    let (mut culprits, mut ranges, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
    for (place, (Measured { step, request, answer, .. }, why)) in
        all.iter().zip(reasons).enumerate()
    {
        text.extend((place > 0).then(|| answer::shortfalls_text(request, &answer.comparison)));
        let own = Vec::from_iter(found.located.iter().filter(|it| it.step == place));
        if own.is_empty() {
            continue;
        }
        let [base, head] = ladder.names_of(step);
        let suspects =
            Vec::from_iter(ladder.rungs[step.base + 1..=step.head].iter().map(|it| &*it.name));
        text += &match suspects[..] {
            [_] => format!("\nCulprit: {head}, against {base}\n"),
            _ => format!(
                "\nRange: untestable kernels hide which of {} it is, against {base}\n",
                suspects.join(", ")
            ),
        };
        for Located { result: result @ MetricResult { case, metric, judgement, .. }, .. } in own {
            let (change, interval) =
                (format::change(judgement.change_pct), format::interval(judgement.interval_pct));
            let (verdict, boots) = (judgement.verdict.word(), judgement.boots);
            text += &format!(
                "  {verdict} of {metric} in {case}: {change} ({interval}), from {boots} boots\n"
            );
            let mut entry = json!(result);
            (entry["kernel"], entry["base_kernel"]) = (json!(head), json!(base));
            entry["candidates"] = json!(suspects);
            if suspects.len() == 1 { &mut culprits } else { &mut ranges }.push(entry);
        }
        text += &why;
        text.extend(
            ladder
                .bisection_of(step)
                .map(|it| format!("\n`{it}`, with the same options, finds the commit.\n")),
        );
        candidates.extend(suspects.iter().copied().filter(|_| suspects.len() > 1));
    }
    let mut unexplained = Vec::new();
    for (Target { case, metric }, left) in &found.unexplained {
        text += &format!(
            "\nUnexplained: {} of {metric} in {case}. No two neighbours show it.\n",
            format::change(*left)
        );
        unexplained.push(json!({ "case": case, "metric": metric, "change_pct": left }));
    }
    let outcome = match (culprits.is_empty(), ranges.is_empty()) {
        (false, _) => BisectOutcome::Culprit,
        (_, false) => BisectOutcome::Range,
        _ => ends.answer.outcome(),
    };
    if outcome == BisectOutcome::NotReproduced {
        text += "\nThe first and the last kernel show no change. `compare` holds each against the one before.\n";
    }
    text += &format!(
        "\nIt took {} and {} boots.\n",
        format::count(all.len(), "comparison"),
        json["boots"]
    );

    let [base, head] = ladder.names_of(&ends.step);
    let is_of_ends = |it: &Value| it["base_kernel"] == base && it["kernel"] == head;
    json["results"].as_array_mut().into_iter().for_each(|it| it.retain(is_of_ends));
    (json["request"], json["outcome"], json["reason"]) =
        (json!(ends.id), json!(outcome), Value::Null);
    (json["culprits"], json["ranges"]) = (culprits.into(), ranges.into());
    (json["candidates"], json["unexplained"]) = (json!(candidates), unexplained.into());
    Ok(Output { text, json, status: judging.status(&ends.answer) })
}
