//! The few marks that charts are made of.

use slowhound_model::text::{self, markup_escaped as escaped};
use slowhound_stats::Verdict;

use super::figure::{Chart, Point};
use super::scale::Scale;

pub const LINE_HEIGHT: f64 = 15.0;

/// Of a usual letter, with some room for wider fonts.
const LETTER_WIDTH: f64 = 7.0;

pub type Position = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
pub enum Ink {
    Plain,
    Bold,
    Faint,
}

pub struct Canvas {
    width: f64,
    marks: String,
}

pub fn lines_of(text: &str, width: f64, max: usize) -> Vec<String> {
    let letters = (width / LETTER_WIDTH) as usize;
    let mut lines: Vec<String> =
        textwrap::wrap(text, letters).into_iter().map(Into::into).collect();
    if lines.len() > max {
        let rest = lines.split_off(max - 1).join(" ");
        lines.push(text::shorten(&rest, letters));
    }
    lines
}

fn colour_of(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Regression) => "var(--worse, currentColor)",
        Some(Verdict::Improvement) => "var(--better, currentColor)",
        _ => "currentColor",
    }
}

impl Canvas {
    /// With the chart's title and its axis's. Returns the height that they take.
    pub fn titled(chart: &Chart, width: f64) -> (Self, f64) {
        let (mut canvas, mut y) = (Self { width, marks: String::new() }, 0.0);
        for (text, ink, room) in [(&chart.title, Ink::Bold, 0.9), (&chart.axis, Ink::Faint, 1.0)] {
            for line in lines_of(&text::one_line(text), room * width, 5) {
                y += LINE_HEIGHT;
                canvas.text((0.0, y), "start", ink, &line);
            }
        }
        (canvas, y + 8.0)
    }

    /// `anchor` is `start`, `middle` or `end`.
    pub fn text(&mut self, (x, y): Position, anchor: &str, ink: Ink, text: &str) {
        let style = match ink {
            Ink::Plain => "",
            Ink::Bold => r#" font-weight="bold""#,
            Ink::Faint => r#" opacity=".7""#,
        };
        self.marks += &format!(
            "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\"{style}>{}</text>\n",
            escaped(text)
        );
    }

    fn stroke(&mut self, path: &str, colour: &str, style: &str) {
        self.marks +=
            &format!("<path d=\"{path}\" fill=\"none\" style=\"stroke:{colour}\" {style}/>\n");
    }

    pub fn line(&mut self, from: Position, to: Position, ink: Ink) {
        let style = match ink {
            Ink::Plain => r#"opacity=".6" stroke-dasharray="4 3""#,
            Ink::Bold => r#"opacity=".6" stroke-width="1.5""#,
            Ink::Faint => r#"opacity=".15""#,
        };
        let path = format!("M{:.1} {:.1}L{:.1} {:.1}", from.0, from.1, to.0, to.1);
        self.stroke(&path, "currentColor", style);
    }

    pub fn bar(&mut self, [one, other]: [f64; 2], (y, height): Position, verdict: Option<Verdict>) {
        let (x, width, colour) = (one.min(other), (one - other).abs(), colour_of(verdict));
        self.marks += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" \
             style=\"fill:{colour}\" opacity=\".3\"/>\n"
        );
    }

    /// `at` gives the place that lies so far along the scale, and so far to its side. An end
    /// that the scale does not hold is an arrow.
    pub fn error_bar(&mut self, point: &Point, scale: &Scale, at: impl Fn(f64, f64) -> Position) {
        let Some([low, high]) = point.interval else { return };
        let bounds = [low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)];
        let ends = bounds.map(|bound| scale.place(bound));
        let through = |places: &[Position]| -> String {
            let steps = places.iter().zip(['M', 'L', 'L']);
            steps.map(|((x, y), step)| format!("{step}{x:.1} {y:.1}")).collect()
        };
        let mut path = through(&ends.map(|end| at(end, 0.0)));
        for side in 0..2 {
            let (end, inwards) = (ends[side], (ends[1 - side] - ends[side]).signum());
            let wings = if scale.holds(bounds[side]) { end } else { end + 5.0 * inwards };
            path += &through(&[at(wings, -4.0), at(end, 0.0), at(wings, 4.0)]);
        }
        self.stroke(&path, colour_of(point.verdict), r#"stroke-width="1.4""#);
    }

    pub fn marker(&mut self, (x, y): Position, verdict: Option<Verdict>) {
        const DISC: &str = "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z";
        let colour = colour_of(verdict);
        let (outline, fill) = match verdict {
            Some(Verdict::Regression) => ("m-5-4h10l-5 9z", colour),
            Some(Verdict::Improvement) => ("m-5 4h10l-5-9z", colour),
            Some(Verdict::Unchanged) => (DISC, colour),
            Some(Verdict::Inconclusive) => (DISC, "var(--paper, Canvas)"),
            None => ("m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z", "var(--paper, Canvas)"),
        };
        self.marks += &format!(
            "<path d=\"M{x:.1} {y:.1}{outline}\" style=\"fill:{fill};stroke:{colour}\" stroke-width=\"1.3\"/>\n"
        );
    }

    pub fn finish(self, chart: &Chart, height: f64) -> String {
        let Self { width, marks } = self;
        let class = if width > 600.0 { "chart wide" } else { "chart" };
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"{class}\" role=\"img\" width=\"{width}\" \
             height=\"{height:.0}\" viewBox=\"0 0 {width} {height:.0}\" font-size=\"12\" fill=\"currentColor\">\n\
             <title>{}. {}</title>\n{marks}</svg>\n",
            escaped(&chart.title),
            escaped(&chart.axis)
        )
    }
}
