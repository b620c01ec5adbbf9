//! A bisection as it narrowed: a row for each boot, across the range of commits.

use maud::{Markup, html};
use slowhound_model::text::{self, format};
use slowhound_service::view::Search;

use super::across;
use crate::web::pages::parts::{hash, table};

pub fn search(Search { metric, commits, probes, culprit, culprit_place }: &Search) -> Markup {
    let at = |place: f64| 100.0 * place / (*commits as f64 + 1.0);
    let middle = |place: usize| across(at(place as f64 + 0.5));
    let strip = |marks: Markup| {
        html! {
            td.strip { svg width="100%" height="22" aria-hidden="true" {
                line.grid x1="0" x2="100%" y1="11" y2="11" {}
                @if let Some(place) = *culprit_place { line.blame x1=(middle(place)) x2=(middle(place)) y1="0" y2="22" {} }
                (marks)
            } }
        }
    };
    let rows = html! {
        @for probe in probes { tr {
            td { (hash(&probe.commit)) }
            td.number title=[&probe.trouble] {
                @match (probe.value, &probe.trouble) {
                    (Some(value), _) => (format::value(value)),
                    (None, Some(trouble)) => span.regression { (text::shorten(trouble, 16)) },
                    (None, None) => "works",
                }
            }
            (strip(html! {
                @if let Some(&[first, last]) = probe.span.as_deref() {
                    rect.span x=(across(at(first as f64))) width=(across(at((last + 1 - first) as f64).max(0.5))) y="5" height="12" rx="2" {}
                }
                circle.dot.hollow[probe.has_culprit != Some(true)].regression[probe.has_culprit == Some(true)] cx=(middle(probe.place)) cy="11" r="4" {}
            }))
            td.number.faint { @if let Some(left) = probe.commits_left { (format!("{left:.0}")) } }
        } }
        @if let Some((commit, place)) = culprit.as_ref().zip(*culprit_place) { tr.outcome {
            td { (hash(commit)) } td.number { "confirmed" }
            (strip(html! { circle.dot.regression cx=(middle(place)) cy="11" r="5" {} }))
            td {}
        } }
    };
    html! {
        figure.search {
            (table("narrowing", &["Commit", ">Result", &format::count(*commits, "commit"), if metric.is_some() { ">Left" } else { "" }], rows))
            figcaption {
                @if probes.is_empty() && culprit.is_some() {
                    "No search was needed: the commit was the first suspect."
                } @else if let Some(metric) = metric {
                    "Each row is one boot, for " (metric) ". The bar is where the culprit most likely lay before it, and “left” how many commits were still in doubt. "
                }
                @if culprit.is_some() && !probes.is_empty() { "● has the culprit, ○ does not." }
            }
        }
    }
}
