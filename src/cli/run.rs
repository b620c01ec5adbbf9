//! `slowhound run`

use serde_json::json;
use slowhound_model::costs::EXACT;
use slowhound_model::error::Result;
use slowhound_model::request::{Kernel, Level, Profile, Profiling, Question};
use slowhound_model::text::format;
use slowhound_model::text::table::Table;

use super::answer;
use super::measuring::{self, Judging, What};
use super::output::Output;
use super::running::Running;
use super::session::Session;

const MAX_FUNCTIONS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A git revision, an image or a package; none for the machine `local`
    kernel: Option<String>,
    #[command(flatten)]
    what: What,
    /// How many boots to take the median of
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    boots: u16,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app().await?;
    let draft = args.what.draft(app, &Running::default(), &Judging::default()).await?;
    let kernel = match &args.kernel {
        Some(name) => args.what.kernels(app, &draft, std::slice::from_ref(name)).await?.remove(0),
        None => Kernel::Running,
    };
    let title = format!("run on {}", args.kernel.unwrap_or_else(|| kernel.to_string()));
    let question = Question::Measure { kernel: kernel.clone(), boots: args.boots.into() };
    let request = app.drafter().complete(&draft, question, None).await?;
    let (id, answer) = measuring::answer(session, app, &request, &title).await?;

    let mut text = answer::machine_lines(&request, &answer);
    if !answer.levels.is_empty() {
        let mut table = Table::new(&["case", "metric", ">value", "unit"]);
        for Level { case, metric, value, unit, .. } in &answer.levels {
            table.row(&[case, metric, &format::value(*value), unit]);
        }
        text += &format!("\n{table}");
    }
    let mut json = answer::common_json(id, &request, &answer);
    json["results"] = json!(answer.levels);
    let facts = app.store.facts(id).await?;
    let mut profiles: Vec<Profile> = facts.profiles().flatten().cloned().collect();
    if request.profiling == Profiling::Exact
        && let Some([boot]) = app.artifacts().costs_of(id, [&kernel]).await?.first()
    {
        let counted = request.cases.iter().filter_map(|it| boot.get_key_value(&it.name));
        profiles.extend(counted.map(|(case, costs)| costs.profile(&kernel, case)));
    }
    text.extend(profiles.iter().map(busiest_functions));
    json["profiles"] = json!(profiles);
    Ok(Output::new(text + &answer::shortfalls_text(&request, &answer.comparison), json))
}

fn busiest_functions(profile: &Profile) -> String {
    let Profile { case, source, samples, functions, counters, .. } = profile;
    let operations = counters.get("operations").filter(|&&it| source == EXACT && it > 0);
    let (unit, amount): (_, &dyn Fn(u64) -> String) = match operations {
        Some(&all) => ("instructions", &move |it| format::instructions(it as f64 / all as f64)),
        None => ("samples", &|it| it.to_string()),
    };
    let mut table = Table::new(&[">share", &format!(">{unit}"), "function", "called from"]);
    for function in functions.iter().take(MAX_FUNCTIONS) {
        let share = format!("{:.1}%", 100.0 * function.samples as f64 / *samples as f64);
        let callers = function.callers.join(" < ");
        table.row(&[&share, &amount(function.samples), &function.name, &callers]);
    }
    let table = table.or("No sample fell in the kernel.");
    let each = if operations.is_some() { " for each operation" } else { "" };
    format!("\n{case} ({source}; {} {unit}{each}):\n{table}", amount(*samples))
}

#[cfg(test)]
mod tests {
    use slowhound_model::request::Function;

    use super::*;

    #[test]
    fn exact_costs_are_divided_by_the_operations() {
        let function = Function { name: "vfs_read".into(), samples: 2500, callers: Vec::new() };
        let text = busiest_functions(&Profile {
            kernel: Kernel::Running,
            case: "pipe".into(),
            source: EXACT.into(),
            samples: 10_000,
            functions: vec![function],
            counters: [("operations".to_owned(), 100)].into(),
        });
        assert!(text.contains("(exact; 100.0 instructions for each operation)"), "{text}");
        assert!(text.split_whitespace().skip_while(|it| *it != "25.0%").nth(1) == Some("25.0"));
    }
}
