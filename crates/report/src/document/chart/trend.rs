//! One score over releases.

use super::canvas::{Canvas, Ink, lines_of};
use super::figure::Chart;
use super::scale::Scale;

const WIDTH: f64 = 580.0;
const LEFT: f64 = 40.0;
const PLOT_HEIGHT: f64 = 140.0;

pub fn draw(chart: &Chart) -> String {
    let (mut canvas, top) = Canvas::titled(chart, WIDTH);
    let bottom = top + PLOT_HEIGHT;
    let scale = Scale::around_100(&chart.points, [bottom, top]);
    for (y, label) in scale.ticks(5) {
        canvas.line((LEFT, y), (WIDTH, y), Ink::Faint);
        canvas.text((LEFT - 6.0, y + 4.0), "end", Ink::Faint, &label);
    }
    canvas.line((LEFT, scale.place(100.0)), (WIDTH, scale.place(100.0)), Ink::Plain);
    let step = (WIDTH - LEFT) / chart.points.len() as f64;
    let place = |number: usize| {
        (LEFT + step * (number as f64 + 0.5), scale.place(chart.points[number].value))
    };
    (1..chart.points.len()).for_each(|it| canvas.line(place(it - 1), place(it), Ink::Bold));
    // Labels that would touch take turns on two lines.
    let is_crowded = chart.points.iter().any(|it| lines_of(&it.label, step.max(7.0), 2).len() > 1);
    for (number, point) in chart.points.iter().enumerate() {
        let (x, y) = place(number);
        canvas.error_bar(point, &scale, |along, aside| (x + aside, along));
        canvas.marker((x, y), point.verdict);
        let ink = if point.is_prominent { Ink::Bold } else { Ink::Plain };
        let below = if is_crowded && number % 2 == 1 { 31.0 } else { 17.0 };
        canvas.text((x, bottom + below), "middle", ink, &point.label);
    }
    canvas.finish(chart, bottom + 36.0)
}
