//! A cache line that bounces: its bytes to scale, with the members that CPUs write and read.

use maud::{Markup, html};
use slowhound_model::costs::{CacheLineChange, FieldChange};
use slowhound_report::letter::sharing_text;

use super::across;
use crate::web::pages::parts::{fact, table};

const LINE_BYTES: i64 = 64;

fn use_of(field: &FieldChange) -> &'static str {
    if field.is_written { "written" } else { "read" }
}

fn place_of(byte: i64) -> String {
    across(100.0 * byte as f64 / LINE_BYTES as f64)
}

/// Members go by their numbers in the table, since no name fits into a few bytes' width.
fn drawing(line: &CacheLineChange) -> Markup {
    let span = |(number, it): (usize, &FieldChange)| {
        let start = it.byte?.clamp(0, LINE_BYTES);
        let end = it.byte?.saturating_add_unsigned(it.size).clamp(start, LINE_BYTES);
        Some(html! { svg x=(place_of(start)) width=(place_of(end - start)) height="34" {
            title { (it.field) ", " (use_of(it)) }
            rect class=(use_of(it)) width="100%" height="100%" {}
            text x="50%" y="22" text-anchor="middle" { (number) }
        } })
    };
    html! { svg width="100%" height="52" role="img" aria-label={ "The cache line in " (line.name) } {
        @for word in (0..LINE_BYTES).step_by(8) {
            rect x=(place_of(word)) width=(place_of(8)) height="34" {}
            text.faint x=(place_of(word)) y="48" { (word) }
        }
        @for it in (1..).zip(&line.offsets).filter_map(span) { (it) }
    } }
}

pub fn cache_lines(lines: &[CacheLineChange]) -> Markup {
    html! { @for line in lines { figure.cache-line {
        p { (sharing_text(line)) }
        (drawing(line))
        (table("", &["", "Member", "Use", ">Offset before", ">After", ">Bytes"], html! {
            @for (number, it) in (1..).zip(&line.offsets) { tr {
                td { (number) }
                td.long { code { (it.field) } }
                td { span class=(use_of(it)) { "■ " } (use_of(it)) }
                td.number { @if let Some(offset) = it.base_offset { (offset) } @else { "-" } }
                td.number { (it.head_offset) }
                td.number { (it.size) }
            } }
        }))
        dl.facts { @for (label, all) in [("Written by", &line.writers), ("Read by", &line.readers)] {
            @if !all.is_empty() { (fact(label, html! { @for it in all { div { code { (it) } } } })) }
        } }
    } } }
}
