//! A metric along a branch, with its noise, releases, change points and findings.

use maud::{Markup, html};
use slowhound_model::text::{format, short_hash};
use slowhound_service::view::{History, Point, Step};
use slowhound_stats::CommitId;

use super::{across, down, scale_of};

const TOP: f64 = 66.0;
const BOTTOM: f64 = 320.0;
const STEP_ROWS: usize = 3;

/// The band reaches this many standard deviations to either side.
const DEVIATIONS: f64 = 2.0;

/// In percent of the width. Closer labels would touch.
const LABEL_ROOM: f64 = 9.0;

/// Those that have room, with the final releases served first.
fn labelled(points: &[Point], x: impl Fn(usize) -> f64) -> Vec<(usize, &str)> {
    let newest_first = points.iter().enumerate().rev();
    let named = newest_first.filter_map(|(place, it)| Some((place, &**it.releases.last()?)));
    let (mut named, mut kept) = (Vec::from_iter(named), Vec::<(usize, &str)>::new());
    named.sort_by_key(|it| it.1.contains("-rc"));
    for own in named {
        if kept.iter().all(|it| (x(it.0) - x(own.0)).abs() >= LABEL_ROOM) {
            kept.push(own);
        }
    }
    kept
}

/// Each step with the row of its label, which is that of the farthest label before it.
fn rows_of(history: &History, x: impl Fn(&Step) -> f64) -> Vec<(usize, &Step)> {
    let mut last = [f64::MIN; STEP_ROWS];
    let row_of = |step| {
        let row = (0..STEP_ROWS).min_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap_or(0);
        last[row] = x(step);
        (row, step)
    };
    history.steps.iter().map(row_of).collect()
}

/// `link` gives the address that a click on a point leads to.
pub fn history(history: &History, picked: &str, link: impl Fn(&Point) -> String) -> Markup {
    let History { points, unit, change_points, .. } = history;
    let reach = DEVIATIONS * history.noise_pct.unwrap_or(0.0) / 100.0;
    let edges = |it: &Point| [it.level * (1.0 + reach), it.level / (1.0 + reach)];
    let values = points.iter().flat_map(|it| edges(it).into_iter().chain([it.value]));
    let scale = scale_of(values, [BOTTOM, TOP]);
    let step = 100.0 / points.len() as f64;
    let x = |place: usize| step * (place as f64 + 0.5);
    let edge = |side: usize| {
        let corners = (0..points.len()).flat_map(|at| [at, at + 1].map(|own| (own, &points[at])));
        corners.map(move |(own, it)| (step * own as f64, edges(it)[side]))
    };
    let corner = |(x, value): (f64, f64)| format!("{x:.2},{:.1} ", scale.place(value));
    let band: String = edge(0).chain(edge(1).rev()).map(corner).collect();
    let place_of =
        |commit: &CommitId| points.iter().position(|it| it.commit == *commit).unwrap_or(0);
    let anchor = |place: usize| match x(place) {
        ..4.0 => "start",
        96.0.. => "end",
        _ => "middle",
    };
    html! {
        figure.history { div.plot {
            svg width="100%" height=(BOTTOM + 24.0) aria-label={ (history.metric) " over " (format::count(points.len(), "commit")) } {
                @for (y, label) in scale.ticks(6) {
                    line.grid x1="0" x2="100%" y1=(down(y)) y2=(down(y)) {}
                    text.faint x="-8" y=(down(y + 4.0)) text-anchor="end" { (label) }
                }
                svg viewBox={ "0 0 100 " (BOTTOM) } height=(BOTTOM) preserveAspectRatio="none" { polygon.band points=(band) {} }
                @for (place, _) in points.iter().enumerate().filter(|it| !it.1.releases.is_empty()) {
                    line.grid x1=(across(x(place))) x2=(across(x(place))) y1=(TOP) y2=(BOTTOM + 5.0) {}
                }
                @for (place, tag) in labelled(points, x) {
                    text.faint.release x=(across(x(place))) y=(BOTTOM + 19.0) text-anchor=(anchor(place)) { (tag) }
                }
                @for change in change_points {
                    @let [good, bad] = [&change.good, &change.bad].map(place_of);
                    @let middle = across((x(good) + x(bad)) / 2.0);
                    g.change.regression[change.worse].improvement[!change.worse] {
                        line.blame x1=(middle) x2=(middle) y1=(TOP - 6.0) y2=(BOTTOM) {}
                        text x=(middle) y=(TOP - 10.0) text-anchor=(anchor(bad)) { (format::change(change.change_pct)) }
                    }
                }
                @for (place, point) in points.iter().enumerate() {
                    a.point.picked[point.commit == picked] href=(link(point)) tabindex="-1" data-commit=(point.commit) {
                        title {
                            (format::value(point.value)) " " (unit) " · " (format::count(point.boots, "boot")) " · " (format::time(point.committed_at))
                            @for tag in &point.releases { " · " (tag) }
                            "\n" (short_hash(&point.commit)) " " (point.subject)
                        }
                        rect x=(across(step * place as f64)) width=(across(step)) y=(TOP) height=(BOTTOM - TOP) {}
                        circle.dot cx=(across(x(place))) cy=(down(scale.place(point.value))) r=(if points.len() > 80 { 2 } else { 4 }) {}
                    }
                }
                @for (row, step) in rows_of(history, |it| x(place_of(&it.commit))) {
                    @let (place, y) = (place_of(&step.commit), 12.0 + 14.0 * row as f64);
                    @let edge = across(100.0 * place as f64 / points.len() as f64);
                    g.change.regression[step.worse].improvement[!step.worse] {
                        line.blame.confirmed x1=(edge) x2=(edge) y1=(y + 4.0) y2=(BOTTOM) {}
                        a.flag href={ "findings/" (step.finding) } { text x=(edge) y=(y) text-anchor=(anchor(place)) {
                            @if step.fix { "fix " } "#" (step.finding) " " (format::change(step.change_pct))
                        } }
                    }
                }
            } }
            p.readout aria-live="polite" hidden {}
            figcaption {
                "In " (unit) "; " (history.better.word()) " is better. A dot is a commit's median, oldest first. "
                @if let Some(noise) = history.noise_pct { "The band is twice the noise of " (format!("{noise:.2}%")) " to either side. " }
                "Solid lines are findings and their fixes, with their confirmed sizes. Dashed ones are change points. Click two dots to compare them."
                span.scripted hidden { " Drag to zoom, or use the arrow keys and Enter." }
            }
        }
    }
}
