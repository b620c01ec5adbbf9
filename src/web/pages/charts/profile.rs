//! The difference between two profiles, and between two kernels' counters.

use maud::{Markup, html};
use slowhound_model::finding::{CounterChange, ProfileChange};
use slowhound_model::text::format;

use crate::web::pages::parts::{meter, table};

pub fn profile(ProfileChange { source, samples, gained, lost }: &ProfileChange) -> Markup {
    let all = || gained.iter().chain(lost.iter().rev());
    let widest = all().map(|it| it.points().abs()).fold(0.0, f64::max);
    let rows = html! {
        @for it in all() { tr {
            td.long {
                code { (it.function) } @if it.changed { " " span.badge { "changed" } }
                @if !it.callers.is_empty() { small { "← " (it.callers.join(" ← ")) } }
            }
            td.number { (format!("{:.1}%", it.base_pct)) }
            td.number { (format!("{:.1}%", it.head_pct)) }
            td.gauge { (format!("{:+.1}", it.points())) (meter(if it.points() > 0.0 { "regression" } else { "improvement" }, it.points().abs() / widest)) }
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
