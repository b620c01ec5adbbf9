//! One result in its own unit, with a bar for each system.

use slowhound_model::text::format;

use super::canvas::{Canvas, Ink, LINE_HEIGHT, lines_of};
use super::figure::Chart;
use super::scale::Scale;

const WIDTH: f64 = 370.0;
const BAR: f64 = 12.0;
const ROW: f64 = LINE_HEIGHT + BAR + 8.0;

pub fn draw(chart: &Chart) -> String {
    let (mut canvas, top) = Canvas::titled(chart, WIDTH);
    let bounds = chart.points.iter().flat_map(|point| point.interval).flatten().flatten();
    let values = bounds.chain(chart.points.iter().map(|point| point.value));
    let [low, high] = values.fold([0.0_f64; 2], |[low, high], it| [low.min(it), high.max(it)]);
    let scale = Scale::new([1.02 * low, 1.02 * high], [5.0, WIDTH - 18.0]);
    let bottom = top + ROW * chart.points.len() as f64;
    canvas.line((0.0, bottom), (WIDTH, bottom), Ink::Faint);
    for (x, label) in scale.ticks(5) {
        canvas.line((x, bottom), (x, bottom + 4.0), Ink::Bold);
        canvas.text((x, bottom + 16.0), "middle", Ink::Faint, &label);
    }
    for (point, number) in chart.points.iter().zip(0..) {
        let y = top + f64::from(number) * ROW + LINE_HEIGHT;
        let figure = format!("{} {}", format::value(point.value), point.remark);
        let room = (WIDTH - 7.0 * figure.len() as f64).max(100.0);
        canvas.text((5.0, y - 4.0), "start", Ink::Plain, &lines_of(&point.label, room, 1).concat());
        let ink =
            if point.verdict.is_some_and(|it| it.is_change()) { Ink::Bold } else { Ink::Plain };
        canvas.text((WIDTH, y - 4.0), "end", ink, figure.trim_end());
        canvas.bar([scale.place(0.0), scale.place(point.value)], (y, BAR), point.verdict);
        canvas.error_bar(point, &scale, |along, aside| (along, y + BAR / 2.0 + aside));
    }
    canvas.finish(chart, bottom + 22.0)
}
