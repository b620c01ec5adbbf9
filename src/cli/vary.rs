//! `slowhound compare KERNEL --vary`: one request for each value beside the first.

use serde_json::json;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::job::Override;
use slowhound_model::request::{Ends, Kernel, Question};
use slowhound_model::text;
use slowhound_report::analysis::{Analysis, Options};
use slowhound_report::document::{Document, Format};
use slowhound_service::app::App;
use slowhound_service::queries::Stored;
use slowhound_service::scheduling::DraftOptions;

use super::answer;
use super::measuring::{self, Judging, What};
use super::output::Output;
use super::session::Session;

/// Stand for the key as the job has it, and for its absence.
const DEFAULT: &str = "default";
const ABSENT: &str = "";

pub async fn run(
    session: &Session,
    name: &str,
    vary: &str,
    what: &What,
    judging: &Judging,
    format: Option<Format>,
) -> Result<Output> {
    let app = session.app().await?;
    let (key, mut values) = parse(vary)?;
    let common = what.overrides()?;
    let options = what.options(app, judging, &common).await?;
    let [machine] = options.machines else {
        return Err(Error::input("--vary takes one --machine"));
    };
    if values.len() == 1 {
        values.insert(0, DEFAULT.to_owned());
    }
    let mut sides = Vec::new();
    for value in &values {
        let (mut overrides, mut machines) = (common.clone(), vec![machine.clone()]);
        match (key, &**value) {
            (_, DEFAULT) | ("machine", ABSENT) => {}
            ("machine", _) => machines[0].clone_from(value),
            (_, ABSENT) => overrides.push(Override::parse(&format!("{key}="))?),
            _ => overrides.push(Override::parse(&format!("{key}={}", json!(value)))?),
        }
        sides.push((overrides, machines));
    }
    let mut sides =
        sides.iter().map(|(overrides, machines)| DraftOptions { overrides, machines, ..options });
    // Every mistake shows before the first boot.
    let (base, mut drafts) = (sides.next().unwrap_or(options), Vec::new());
    for (other, value) in sides.zip(&values[1..]) {
        drafts.push(app.drafter().draft_varied(base, other, key, [&values[0], value]).await?);
    }

    let (mut output, mut requests, mut answers) =
        (Output::new(format!("kernel   {name}\n"), json!({})), Vec::new(), Vec::new());
    for (draft, value) in drafts.iter().zip(&values[1..]) {
        let kernel = what.kernels(app, draft, &[name.to_owned()]).await?.remove(0);
        let ends = Ends { head: Kernel::Varied(Box::new(kernel.clone())), base: kernel };
        let request = app.drafter().complete(draft, Question::Compare { ends }, None).await?;
        let title = format!("{key}={value} against {key}={}", values[0]);
        let (id, answer) =
            measuring::answer(session, app, &request, &format!("{title} on {name}")).await?;
        let (why, own, _) = answer::explained(app, id, &request, &answer).await?;
        if requests.is_empty() {
            output.text += &answer::machine_lines(&request, &answer);
        }
        output.text += &format!("\n{title}:\n{}{why}", answer::comparison_text(&request, &answer));
        if own["paired"] == false {
            output.text += "\nBoots of two machines are no pairs: what disturbs one alone counts as a difference.\n";
        }
        answer::gather(&mut output.json, own, &[("variant", value)]);
        requests.push(id);
        answers.push(answer);
    }
    output.status = judging.status_of_all(&answers);
    (output.json["key"], output.json["base_variant"]) = (json!(key), json!(values[0]));
    output.json["requests"] = json!(requests);
    add_views(app, &mut output, requests, judging, format).await?;
    Ok(output)
}

/// What `analyze` makes of the same boots.
async fn add_views(
    app: &App,
    output: &mut Output,
    requests: Vec<RequestId>,
    judging: &Judging,
    format: Option<Format>,
) -> Result<()> {
    let command: String = requests.iter().map(|id| format!(" --request {id}")).collect();
    let stored = Stored { requests, tags: app.queries().tag_names().await?, ..Stored::default() };
    let parts = app.queries().stored_results(&stored).await?;
    let Some((_, results)) = parts.into_iter().next() else { return Ok(()) };
    let min_effect_pct = judging.min_effect.unwrap_or(app.lab.settings.min_effect_pct);
    let analysis = Analysis::of(results, Options { min_effect_pct, ..Options::default() })?;
    output.json["analysis"] = analysis.json();
    match format {
        Some(format) => output.text = analysis.document("From the lab.").written_as(format),
        None => {
            let mut overview = Document::new("");
            analysis.add_overview(&mut overview);
            let overview = overview.written_as(Format::Text);
            output.text += &format!("\n{}\n", overview.trim_start());
            output.text += &format!("`slowhound analyze{command}` has more views.\n");
        }
    }
    Ok(())
}

/// A comma inside double quotes is part of its value.
fn parse(vary: &str) -> Result<(&str, Vec<String>)> {
    let wrong = |why: &str| Error::input(format!("--vary {}: {why}", text::one_line(vary)));
    let (key, list) = vary.split_once('=').ok_or_else(|| wrong("expected KEY=A,B,..."))?;
    let mut is_quoted = false;
    let separates = |c: char| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    let values = list.split(separates).map(|value| value.trim().trim_matches('"'));
    let values: Vec<String> = values.map(str::to_owned).collect();
    let repeats = (1..values.len()).any(|place| values[..place].contains(&values[place]));
    if repeats || values == [DEFAULT] {
        return Err(wrong("the values must differ"));
    }
    Ok((key.trim(), values))
}
