//! The lab in Prometheus's terms. All is read from the store, so a restart resets no counter.

use std::sync::atomic::AtomicU64;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use slowhound_model::error::{Context, Result};
use slowhound_model::finding::State;
use slowhound_os::clock::HOUR;
use slowhound_service::view::View;

use super::refusal::Answer;
use super::visitor::Visitor;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Their values are names that the lab has checked, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub async fn scrape(visitor: Visitor) -> Answer<Response> {
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text_of(&visitor.view).await?).into_response())
}

/// Values with the same labels add up.
fn gauge(values: impl Iterator<Item = (Labels, f64)>) -> Family<Labels, Gauge<f64, AtomicU64>> {
    let family = Family::<_, Gauge<_, _>>::default();
    values.for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
    family
}

fn counter(values: impl Iterator<Item = (Labels, f64)>) -> Family<Labels, Counter<f64, AtomicU64>> {
    let family = Family::<_, Counter<_, _>>::default();
    values.for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
    family
}

fn by(label: &'static str, name: &str, value: f64) -> (Labels, f64) {
    (vec![(label, name.to_owned())], value)
}

async fn text_of(view: &View) -> Result<String> {
    let (workload, findings) = (view.workload().await?, view.finding_rows().await?);
    let usage = view.usage().await?;
    let mut all = Registry::with_prefix("slowhound");

    let boots = usage.iter().map(|it| by("machine", &it.machine, it.boots as f64));
    all.register("boots", "Boots that were stored", counter(boots));
    let seconds = usage.iter().map(|it| by("machine", &it.machine, it.seconds));
    all.register("machine_seconds", "The time that they took", counter(seconds));

    let settings = Gauge::<i64>::default();
    settings.set(view.has_sound_settings().into());
    all.register("settings_ok", "0 while a bad file keeps the old settings in force", settings);

    let queued = workload.queue.iter().map(|it| {
        let labels =
            [("machine", &*it.machine), ("class", it.class.word()), ("state", it.state.word())];
        (labels.map(|(label, value)| (label, value.to_owned())).into(), 1.0)
    });
    all.register("queue_length", "Tickets and requests in the queue", gauge(queued));
    let machines = || workload.machines.iter();
    let wanted = machines().map(|it| by("machine", &it.name, it.wanted_hours * HOUR as f64));
    let help = "Machine time that was asked for in the last day";
    all.register("machine_wanted_seconds", help, gauge(wanted));
    let quarantined = machines().map(|it| by("machine", &it.name, it.quarantined.into()));
    all.register("machine_quarantined", "1 in quarantine", gauge(quarantined));

    let trees = || workload.trees.iter();
    let up = trees().map(|it| by("tree", &it.name, it.error.is_none().into()));
    all.register("tree_up", "0 if the last poll met an error", gauge(up));
    let fetched = trees().filter_map(|it| Some(by("tree", &it.name, it.fetched_at? as f64)));
    all.register("tree_fetched_timestamp_seconds", "When a fetch last worked", gauge(fetched));

    let zeros = State::ALL.map(|state| by("state", state.word(), 0.0));
    let findings = findings.iter().map(|it| by("state", it.state.word(), 1.0));
    all.register("findings", "Findings by state", gauge(findings.chain(zeros)));
    if let Some((builds, mails)) = view.totals().await? {
        let built = Counter::<u64>::default();
        built.inc_by(builds as u64);
        all.register("builds", "Kernels that were built", built);
        let zeros = ["held", "queued"].map(|state| by("state", state, 0.0));
        let mails = mails.iter().map(|it| by("state", &it.0, it.1 as f64));
        all.register("mails", "Mail by state", gauge(mails.chain(zeros)));
    }

    let mut text = String::new();
    encode(&mut text, &all).or_lab("cannot write the metrics").map(|()| text)
}
