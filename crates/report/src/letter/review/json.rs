//! The answer to a submission, for programs.

use serde_json::{Value, json};
use slowhound_model::request::{Failure, Suspect};
use slowhound_model::submission::Submission;

use crate::letter::tested::Tested;

pub fn json_of(submission: &Submission, all: &[Tested]) -> Value {
    let (mut entries, mut blamed, mut gaps, mut failures, mut each) =
        (vec![], vec![], vec![], vec![], vec![]);
    let (mut explanations, mut coverage) = (Vec::new(), None::<Vec<Value>>);
    for tested in all {
        let on_machine = |mut entry: Value| {
            entry["machine"] = json!(tested.request.machine.name);
            entry
        };
        let of_suspect = |mut entry: Value, suspect: &Suspect| {
            (entry["commit"], entry["candidates"]) =
                (json!(suspect.commit()), json!(suspect.candidates));
            entry["patch"] = json!(suspect.commit().and_then(|hash| submission.place_of(hash)));
            on_machine(entry)
        };
        entries.extend(tested.results().iter().map(|it| on_machine(json!(it))));
        blamed.extend(tested.culprits().iter().map(|it| of_suspect(json!(it.result), &it.suspect)));
        let explained = tested
            .cost_changes()
            .into_iter()
            .map(|it| json!({ "case": it.case, "profile": it.profile }));
        explanations.extend(explained.map(on_machine));
        if let Some(functions) = tested.changed_functions() {
            coverage
                .get_or_insert_default()
                .extend(functions.iter().map(|it| on_machine(json!(it))));
        }
        let own_gaps = tested.bisection().into_iter().flat_map(|it| &it.comparison.gaps);
        gaps.extend(own_gaps.map(|gap| on_machine(json!(gap))));
        let of_side = |side: &str, it: &Failure| json!({ "side": side, "kind": it.kind, "summary": it.summary, "excerpt": it.excerpt });
        let [of_base, of_head] =
            [&submission.base.commit, &submission.head].map(|it| tested.failure_of(it));
        failures.extend(of_base.map(|it| on_machine(of_side("base", it))));
        failures.extend(
            tested.breakages().map(|it| of_suspect(of_side("head", &it.failure), &it.suspect)),
        );
        let unexplained = of_head.filter(|_| tested.breakages().next().is_none());
        failures.extend(unexplained.map(|it| on_machine(of_side("head", it))));
        for commit in &submission.commits {
            let mut entry =
                json!({ "patch": submission.place_of(&commit.hash), "commit": commit.hash });
            let is_partly = tested.is_partly_covered(&commit.hash);
            if is_partly || tested.is_uncovered(&commit.hash) {
                let mut gap = entry.clone();
                let part = if is_partly { "only some" } else { "none" };
                gap["reason"] = json!(match tested.unrun.contains(&commit.hash) {
                    true => "no case runs its code".to_owned(),
                    false => format!("the config compiles {part} of its changes"),
                });
                gaps.push(on_machine(gap));
            }
            entry["results"] =
                json!(tested.own_comparison(commit).map_or(&[][..], |it| &it.results));
            each.extend(submission.has_each().then(|| on_machine(entry)));
        }
    }
    let resolution = all
        .iter()
        .map(Tested::resolution_pct)
        .try_fold(0.0, |widest: f64, own| Some(widest.max(own?)));
    json!({ "results": entries, "culprits": blamed, "not_covered": gaps, "failures": failures, "each": each, "resolution_pct": resolution,
        "explanations": explanations, "coverage": coverage, "kernel_confirmed": !all.iter().any(Tested::has_unconfirmed_kernel) })
}
