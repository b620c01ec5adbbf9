//! From values to places along an axis.

use super::figure::Point;

pub struct Scale {
    values: [f64; 2],
    places: [f64; 2],
}

impl Scale {
    pub fn new([low, high]: [f64; 2], places: [f64; 2]) -> Self {
        Self { values: [low, if high > low { high } else { low + 1.0 }], places }
    }

    /// It holds 100 and every value. An interval far wider than their span is cut off, so that one
    /// noisy result does not flatten the others.
    pub fn around_100(points: &[Point], places: [f64; 2]) -> Self {
        let span_of = |values: &mut dyn Iterator<Item = f64>| {
            values.fold([99.0_f64, 101.0], |[low, high], it| [low.min(it), high.max(it)])
        };
        let [low, high] = span_of(&mut points.iter().map(|point| point.value));
        let reach = (0.4 * (high - low)).max(4.0);
        let bounds = points.iter().flat_map(|point| point.interval).flatten().flatten();
        let bounds = bounds.map(|bound| bound.clamp(low - reach, high + reach));
        let [low, high] = span_of(&mut bounds.chain([low, high]));
        let margin = 0.05 * (high - low);
        Self::new([(low - margin).max(0.0), high + margin], places)
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.values[0]..=self.values[1]).contains(&value)
    }

    /// At the nearer end for a value that it does not hold.
    pub fn place(&self, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.values, self.places);
        start + (end - start) * ((value - low) / (high - low)).clamp(0.0, 1.0)
    }

    /// Round values, each with its place and its label.
    pub fn ticks(&self, max: usize) -> Vec<(f64, String)> {
        let [low, high] = self.values;
        let rough = (high - low) / max as f64;
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|&it| it >= rough);
        let step = step.unwrap_or(10.0 * power);
        let (unit, suffix) = match high.max(-low) {
            1e15.. | ..1e-4 => (0.0, ""),
            1e12.. => (1e12, "T"),
            1e9.. => (1e9, "G"),
            1e6.. => (1e6, "M"),
            1e4.. => (1e3, "k"),
            _ => (1.0, ""),
        };
        let label = |value: f64| match (value, unit) {
            (0.0, _) => "0".to_owned(),
            (_, 0.0) => format!("{value:.1e}"),
            _ => {
                let decimals = (-(step / unit).log10() - 1e-9).ceil().max(0.0) as usize;
                format!("{:.decimals$}{suffix}", value / unit)
            }
        };
        let values = (0..=max).map(|number| ((low / step).ceil() + number as f64) * step);
        values.filter(|&it| self.holds(it)).map(|it| (self.place(it), label(it))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_at_any_size() {
        let labels = |values| -> Vec<String> {
            Scale::new(values, [0.0, 1.0]).ticks(4).into_iter().map(|tick| tick.1).collect()
        };
        assert_eq!(labels([91.0, 104.0]), ["95", "100"]);
        assert_eq!(labels([0.0, 1.7e6]), ["0", "0.5M", "1.0M", "1.5M"]);
        assert_eq!(labels([0.0, 0.35]), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([0.0, 3.5e99])[1], "1.0e99");
    }
}
