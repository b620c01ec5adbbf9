//! Many results against a base, each with its interval.

use slowhound_stats::Verdict;

use super::canvas::{Canvas, Ink, LINE_HEIGHT, lines_of};
use super::figure::Chart;
use super::scale::Scale;
use crate::document::VERDICTS;

const WIDTH: f64 = 980.0;
const LABELS: f64 = 370.0;
const PLOT: [f64; 2] = [385.0, 755.0];

pub fn draw(chart: &Chart) -> String {
    let (mut canvas, top) = Canvas::titled(chart, WIDTH);
    let (scale, top) = (Scale::around_100(&chart.points, PLOT), top + LINE_HEIGHT);
    let labels: Vec<Vec<String>> =
        chart.points.iter().map(|point| lines_of(&point.label, LABELS, 4)).collect();
    let height_of = |lines: &Vec<String>| lines.len() as f64 * LINE_HEIGHT + 7.0;
    let bottom = top + labels.iter().map(height_of).sum::<f64>();
    for (x, label) in scale.ticks(7) {
        canvas.line((x, top), (x, bottom), Ink::Faint);
        canvas.text((x, top - 4.0), "middle", Ink::Faint, &label);
        canvas.text((x, bottom + 14.0), "middle", Ink::Faint, &label);
    }
    canvas.line((scale.place(100.0), top), (scale.place(100.0), bottom), Ink::Plain);

    let mut y = top;
    for (point, lines) in chart.points.iter().zip(&labels) {
        let (middle, ink) =
            (y + height_of(lines) / 2.0, if point.is_prominent { Ink::Bold } else { Ink::Plain });
        canvas.line((0.0, y), (WIDTH, y), Ink::Faint);
        for (line, number) in lines.iter().zip(1..) {
            canvas.text((0.0, y + f64::from(number) * LINE_HEIGHT), "start", ink, line);
        }
        canvas.error_bar(point, &scale, |along, aside| (along, middle + aside));
        canvas.marker((scale.place(point.value), middle), point.verdict);
        canvas.text((PLOT[1] + 55.0, middle + 4.0), "end", ink, &format!("{:.1}", point.value));
        canvas.text((PLOT[1] + 65.0, middle + 4.0), "start", Ink::Plain, &point.remark);
        y += height_of(lines);
    }
    canvas.line((0.0, bottom), (WIDTH, bottom), Ink::Faint);

    if chart.points.iter().all(|point| point.verdict.is_none()) {
        return canvas.finish(chart, bottom + 22.0);
    }
    let y = bottom + 34.0;
    let verdicts = VERDICTS.into_iter().map(Some).chain([None]);
    let shown = verdicts.filter(|it| chart.points.iter().any(|own| own.verdict == *it));
    for (verdict, number) in shown.zip(0..) {
        let x = PLOT[0] + 115.0 * f64::from(number);
        canvas.marker((x + 5.0, y - 4.0), verdict);
        let word = verdict.map_or("no verdict", Verdict::word);
        canvas.text((x + 15.0, y), "start", Ink::Faint, word);
    }
    canvas.finish(chart, y + 8.0)
}
