//! The difference between two profiles, and between two kernels' counters.

use maud::{Markup, html};
use slowhound_model::finding::{CounterChange, OperationChange, ProfileChange};
use slowhound_model::text::format;
use slowhound_report::letter::operation_text;

use crate::web::pages::parts::{meter, table};

/// In each direction.
const MAX_ROWS: usize = 8;

fn exact(
    ProfileChange { gained, lost, .. }: &ProfileChange,
    operation: &OperationChange,
) -> Markup {
    let all = || gained.iter().take(MAX_ROWS).chain(lost.iter().take(MAX_ROWS).rev());
    let widest = all().map(|it| it.growth().abs()).fold(0.0, f64::max);
    let costs = |base: f64, head: f64| html! { td.number { (format::instructions(base)) } td.number { (format::instructions(head)) } };
    let rows = html! {
        @for it in all() {
            tr {
                td.long {
                    code { (it.function) } @if let Some(label) = operation.label_of(it) { " " span.badge { (label) } }
                    @if !it.callers.is_empty() { small { "← " (it.callers.join(" ← ")) } }
                    @for line in &it.source_lines { small { code { (line.place_in(&it.function)) } " " (format::instructions_change(line.head_per_op - line.base_per_op)) } }
                }
                (costs(it.base_per_op.unwrap_or(0.0), it.head_per_op.unwrap_or(0.0)))
                td.gauge { (format::instructions_change(it.growth())) (meter(if it.growth() > 0.0 { "regression" } else { "improvement" }, it.growth().abs() / widest)) }
            }
        }
    };
    html! { figure {
        @if widest > 0.0 { (table("", &["Function", ">Before", ">After", "Change"], rows)) }
        figcaption { (operation_text(operation)) @if widest == 0.0 { " No function has moved." } }
    } }
}

pub fn profile(
    whole @ ProfileChange { source, samples, gained, lost, operation, .. }: &ProfileChange,
) -> Markup {
    if let Some(operation) = operation {
        return exact(whole, operation);
    }
    let all = || gained.iter().chain(lost.iter().rev());
    let widest = all().map(|it| it.growth().abs()).fold(0.0, f64::max);
    let rows = html! {
        @for it in all() { tr {
            td.long {
                code { (it.function) } @if it.changed { " " span.badge { "changed" } }
                @if !it.callers.is_empty() { small { "← " (it.callers.join(" ← ")) } }
            }
            td.number { (format!("{:.1}%", it.base_pct)) }
            td.number { (format!("{:.1}%", it.head_pct)) }
            td.gauge { (format!("{:+.1}", it.growth())) (meter(if it.growth() > 0.0 { "regression" } else { "improvement" }, it.growth().abs() / widest)) }
        } }
    };
    html! {
        @if *samples == 0 { p.faint { "There is no profile: " (source) "." } }
        @else if widest == 0.0 { p.faint { "In a profile (" (source) "; " (samples) " samples), no function clearly moved." } }
        @else { figure {
            (table("", &["Function", ">Before", ">After", "Points"], rows))
            figcaption { "Shares of " (samples) " samples (" (source) ")." }
        } }
    }
}

pub fn counters(counters: &[CounterChange]) -> Markup {
    let rows = html! {
        @for it in counters { tr {
            td.long { code { (it.name) } }
            td.number { (format::value(it.base)) }
            td.number { (format::value(it.head)) }
            td.number { @if it.base > 0.0 { (format::change(it.change_pct())) } @else { "new" } }
        } }
    };
    table("", &["Counter", ">Before", ">After", ">Change"], rows)
}
