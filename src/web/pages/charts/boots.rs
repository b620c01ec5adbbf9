//! Every boot of two kernels as a dot.

use maud::{Markup, html};
use slowhound_model::request::MetricResult;
use slowhound_model::text::format;
use slowhound_service::view::Dot;

use super::{across, down, scale_of};

const ROW: f64 = 72.0;
const DOTS_HEIGHT: f64 = 34.0;

pub fn boots(
    names: [&str; 2],
    sides: [&[Dot]; 2],
    MetricResult { unit, better, judgement, .. }: &MetricResult,
) -> Markup {
    let medians = [judgement.base, judgement.head];
    let scale =
        scale_of(sides.into_iter().flatten().map(|dot| dot.value).chain(medians), [0.0, 100.0]);
    let told = |side: usize| format!("{} {unit}", format::value(medians[side]));
    html! {
        figure.boots {
            svg width="100%" height=(2.0 * ROW + 20.0) role="img" aria-label={ (names[0]) ": " (told(0)) ". " (names[1]) ": " (told(1)) } {
                @for (x, label) in scale.ticks(6).into_iter().filter(|it| (4.0..96.0).contains(&it.0)) {
                    @for side in [0.0, 1.0] { line.grid x1=(across(x)) x2=(across(x)) y1=(ROW * side + 22.0) y2=(ROW * side + 68.0) {} }
                    text.faint x=(across(x)) y=(2.0 * ROW + 12.0) text-anchor="middle" { (label) }
                }
                @for (side, dots) in sides.into_iter().enumerate() {
                    @let (top, median) = (ROW * side as f64, across(scale.place(medians[side])));
                    text x="0" y=(top + 15.0) { tspan.strong { (names[side]) } " " (told(side)) tspan.faint { " · " (format::count(dots.len(), "boot")) } }
                    g class=[(side == 1).then(|| judgement.verdict.word())] {
                        line.median x1=(median) x2=(median) y1=(top + 22.0) y2=(top + 68.0) {}
                        // In the order of their boots, so that equal values do not hide each other.
                        @for (number, dot) in dots.iter().enumerate() {
                            @let y = top + 28.0 + DOTS_HEIGHT * (number as f64 + 0.5) / dots.len() as f64;
                            circle.dot.hollow[!dot.paired] cx=(across(scale.place(dot.value))) cy=(down(y)) r="3.5" { title { (format::value(dot.value)) " " (unit) } }
                        }
                    }
                }
            }
            figcaption { "In " (unit) "; " (better.word()) " is better. ● in a fresh pair of the two, ○ any other boot, | the pairs' median." }
        }
    }
}
