//! `slowhound status`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::text;
use slowhound_model::text::format::{self, hours};
use slowhound_model::text::table::Table;
use slowhound_service::queries::{Entry, Workload};
use slowhound_service::view::{Overview, RequestView, View};

use super::output::Output;
use super::session::Session;

const MAX_QUEUED: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// Show this request's log
    request: Option<RequestId>,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (lab, status): (String, Overview) = match (&session.remote, args.request) {
        (Some(lab), Some(id)) => return lab.get(&format!("requests/{id}")).await.map(log),
        (Some(lab), None) => (lab.url.clone(), lab.whole("status", "queue").await?),
        (None, request) => {
            let app = session.app_without_trees().await?;
            let view = View::of(app);
            if let Some(id) = request {
                return view.request(id).await.map(log);
            }
            (app.lab.root.display().to_string(), view.status().await?)
        }
    };
    let Overview { workload, requests } = &status;
    let mut table = Table::new(&[">request", "state", "asked (UTC)", "what"]);
    for row in requests {
        let asked = format::time(row.created_at);
        table.row(&[&row.id.to_string(), row.state.word(), &asked, &row.title]);
    }
    let sections = [
        format!("lab  {lab}\n"),
        idleness(workload),
        trees(workload),
        machines(workload),
        super::owed::table(&workload.owed).or(""),
        queue(workload),
        table.or("No requests yet."),
    ];
    let sections: Vec<String> = sections.into_iter().filter(|it| !it.trim().is_empty()).collect();
    let mut json = json!(status);
    json["lab"] = json!(lab);
    Ok(Output::new(sections.join("\n"), json))
}

fn idleness(workload: &Workload) -> String {
    let has_work =
        !workload.trees.is_empty() || workload.queue.iter().any(|it| it.ticket.is_some());
    let consequence = if has_work {
        ": no tree is polled and no ticket moves until `slowhound serve` runs"
    } else {
        ""
    };
    let is_idle = workload.serving == Some(false);
    if is_idle { format!("Nothing is serving this lab{consequence}.\n") } else { String::new() }
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}

fn trees(workload: &Workload) -> String {
    let mut table = Table::new(&["tree", "fetched (UTC)", "next poll", ">last day", ">budget"]);
    let mut errors = String::new();
    for tree in &workload.trees {
        let [fetched, next] =
            [tree.fetched_at, tree.next_poll_at].map(|time| or_dash(time, format::time));
        let budget = or_dash(tree.budget_hours, hours);
        table.row(&[&tree.name, &fetched, &next, &hours(tree.used_hours), &budget]);
        if let Some(since) = tree.fetching_since.map(format::time) {
            errors += &format!("The tree {} is being fetched, since {since} UTC.\n", tree.name);
        }
        errors.extend(tree.error.iter().map(|error| text::short_line(error, 200) + "\n"));
    }
    table.or("") + &errors
}

fn machines(workload: &Workload) -> String {
    let mut table = Table::new(&["machine", ">used in the last day", ">wanted", ">available"]);
    for it in &workload.machines {
        let available = match &it.reserved_for {
            Some(person) => format!("reserved for {person}"),
            None if it.quarantined => "quarantined".to_owned(),
            None => hours(it.available_hours),
        };
        table.row(&[&it.name, &hours(it.used_hours), &hours(it.wanted_hours), &available]);
    }
    table.or("")
}

fn queue(workload: &Workload) -> String {
    let headings =
        ["machine", ">place", ">ticket", ">request", "class", "state", ">done in", "what"];
    let mut table = Table::new(&headings);
    let (shown, others): (Vec<&Entry>, Vec<_>) =
        workload.queue.iter().partition(|it| it.position <= MAX_QUEUED);
    let mut errors = String::new();
    for it in shown {
        if let (Some(ticket), Some(error), Some(time)) = (it.ticket, &it.error, it.retry_at) {
            errors += &format!(
                "\nTicket {ticket} is due for another try at {}. It failed with:\n{}\n",
                format::time(time),
                text::indent(error).trim_end()
            );
        }
        let [ticket, request] = [it.ticket.map(|id| id.0), it.request.map(|id| id.0)]
            .map(|id| or_dash(id, |id| id.to_string()));
        let (place, done_in) =
            (it.position.to_string(), or_dash(it.ends_in_seconds, format::seconds));
        let (class, state) = (it.class.word(), it.state.word());
        table.row(&[&it.machine, &place, &ticket, &request, class, state, &done_in, &it.title]);
    }
    let more =
        (!others.is_empty()).then(|| format!("and {} more; --json lists them all\n", others.len()));
    table.or("Nothing is in the queue.") + &more.unwrap_or_default() + &errors
}

fn log(it: RequestView) -> Output {
    let heading =
        format!("{} ({}, {})", it.title, it.state.word(), format::count(it.boots, "boot"));
    let mut text: String =
        [&heading].into_iter().chain(&it.log).map(|line| format!("{line}\n")).collect();
    let submitted = it.submission.as_ref().map(|own| own["text"].as_str().unwrap_or_default());
    text.extend(submitted.map(|own| format!("\n{own}")));
    Output::new(text, json!(it))
}
