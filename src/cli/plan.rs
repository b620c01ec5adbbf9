//! `slowhound plan`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::text::table::Table;
use slowhound_model::text::{format, prose};
use slowhound_service::queries::{Basis, Demand, Plan, Total};

use super::output::Output;
use super::session::Session;

const UNKNOWN: &str = "not known";

pub async fn run(session: &Session) -> Result<Output> {
    let plan = session.app().await?.queries().plan().await?;
    let Plan { work, machines, trees, builds, problems } = &plan;
    let mut table = Table::new(&["tree", "machine", "work", ">a day", "", ">each", "", ">in all"]);
    for it @ Demand { tree, machine, kind, per_day, seconds } in work {
        let (each, basis) = seconds
            .map_or((UNKNOWN.to_owned(), ""), |it| (format::seconds(it.value), it.basis.word()));
        let (count, hours) =
            (format!("{:.2}", per_day.value), it.hours().map_or(UNKNOWN.to_owned(), format::hours));
        table.row(&[
            tree.as_deref().unwrap_or("-"),
            machine,
            kind,
            &count,
            per_day.basis.word(),
            &each,
            basis,
            &hours,
        ]);
    }
    let mut text =
        table.or("The lab watches no tree. `slowhound init --preset` writes one that does.");
    if !work.is_empty() {
        text += &totals("machine", "has", machines.iter().chain([builds]));
        text += &totals("tree", "budget", trees);
    }
    let is_unsure = |it: &Demand| it.per_day.basis != Basis::Measured && it.kind == "heads";
    if work.iter().any(is_unsure) {
        text += "\n";
        text += &prose::wrapped(
            "Bisections and submissions are not in this. They count once the lab has served for a day.",
            "",
            "",
        );
    }
    if work.iter().any(|it| it.hours().is_none()) {
        text += "\n";
        text += &prose::wrapped(
            "A time that is not known is measured by one boot: `slowhound run KERNEL --job JOB --machine MACHINE`, with all of the tree's jobs.",
            "",
            "",
        );
    }
    text.extend(problems.iter().map(|problem| format!("\nLeft out: {problem}\n")));
    let mut json = json!(plan);
    json["fits"] = json!(fits(&plan));
    Ok(Output::new(text, json))
}

/// None if the work whose time is not known could decide it.
fn fits(Plan { machines, trees, builds, .. }: &Plan) -> Option<bool> {
    let all = || machines.iter().chain(trees).chain([builds]);
    if all().any(Total::is_over) {
        Some(false)
    } else {
        all().all(|it| it.is_complete).then_some(true)
    }
}

fn totals<'a>(what: &str, limit: &str, all: impl IntoIterator<Item = &'a Total>) -> String {
    let mut table = Table::new(&[what, ">wanted in a day", &format!(">{limit}"), ""]);
    for it in all {
        let wanted = match (it.is_complete, it.wanted_hours > 0.0) {
            (true, _) => format::hours(it.wanted_hours),
            (false, true) => format!("over {}", format::hours(it.wanted_hours)),
            (false, false) => UNKNOWN.to_owned(),
        };
        let verdict = if it.is_over() { "too little: heads will be skipped" } else { "" };
        table.row(&[
            &it.name,
            &wanted,
            &it.available_hours.map_or("-".to_owned(), format::hours),
            verdict,
        ]);
    }
    format!("\n{table}")
}
