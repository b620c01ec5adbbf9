//! The findings as an Atom feed, with the filters of their list.

use std::cmp::Reverse;

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, SecondsFormat};
use slowhound_model::text::{format, markup_escaped as escaped, short_hash};
use slowhound_service::view::{FindingFilter, FindingRow};

use super::parts::address;
use crate::web::input::Params;
use crate::web::refusal::Answer;
use crate::web::visitor::{Visitor, header_in};

const MAX_ENTRIES: usize = 50;

fn stamp(time: i64) -> String {
    DateTime::from_timestamp(time, 0).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn entry(row: &FindingRow, top: &str) -> String {
    let FindingRow { id, key, metric, subject, machine, .. } = row;
    let (kind, state) = (row.kind.word(), row.state.word());
    let what = row
        .change_pct
        .map_or(format!("{kind} failure"), |it| format!("{metric} {} {kind}", format::change(it)));
    let commit = row.commit.as_ref().map_or_else(String::new, |it| format!("{} ", short_hash(it)));
    format!(
        "<entry>\n<id>urn:slowhound:finding:{key}</id>\n<title>{}</title>\n<link href=\"{top}/findings/{id}\"/>\n\
         <published>{}</published>\n<updated>{}</updated>\n<category term=\"{kind}\"/>\n<category term=\"{state}\"/>\n\
         <summary>{}</summary>\n</entry>\n",
        escaped(&format!("{what}: {subject}")),
        stamp(row.found_at),
        stamp(row.changed_at),
        escaped(&format!("{what} on {machine}, with {commit}({subject}). State: {state}.")),
    )
}

pub async fn atom(
    visitor: Visitor,
    Params(filter): Params<FindingFilter>,
    headers: HeaderMap,
) -> Answer<Response> {
    let mut rows = visitor.view.findings_matching(&filter).await?;
    rows.sort_by_key(|row| Reverse(row.changed_at));
    let own = || format!("http://{}", header_in(&headers, "host").unwrap_or("localhost"));
    let top = escaped(&visitor.view.settings().public_url.clone().unwrap_or_else(own));
    let [feed, list] =
        ["findings.atom", "findings"].map(|path| escaped(&address(path, &filter.pairs())));
    let text = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<feed xmlns=\"http://www.w3.org/2005/Atom\">\n\
         <id>{top}/{feed}</id>\n<title>slowhound: findings</title>\n<author><name>slowhound</name></author>\n\
         <link rel=\"self\" href=\"{top}/{feed}\"/>\n<link href=\"{top}/{list}\"/>\n<updated>{}</updated>\n{}</feed>\n",
        stamp(rows.first().map_or(0, |row| row.changed_at)),
        rows.iter().take(MAX_ENTRIES).map(|row| entry(row, &top)).collect::<String>()
    );
    Ok(([(header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")], text).into_response())
}
