//! The width of the noise, from the gaps between successive values.
//!
//! Gaps hardly feel a drift or a step, and their square roots hardly feel an outlier.

/// The mean square root of a gap between two normal values of unit deviation.
const UNIT_ROOT: f64 = 0.9777;

#[derive(Clone, Copy, Default)]
pub struct Spread {
    last: Option<f64>,
    roots: f64,
    gaps: usize,
}

impl Spread {
    /// Gaps are taken only within a series.
    pub fn within<S: IntoIterator<Item = f64>>(series: impl IntoIterator<Item = S>) -> Self {
        let mut spread = Self::default();
        for values in series {
            spread.last = None;
            values.into_iter().for_each(|value| spread.add(value));
        }
        spread
    }

    pub fn add(&mut self, value: f64) {
        if let Some(last) = self.last.replace(value) {
            self.roots += (value - last).abs().sqrt();
            self.gaps += 1;
        }
    }

    pub fn gaps(self) -> usize {
        self.gaps
    }

    /// For normal noise, its standard deviation. None without a gap.
    pub fn width(self) -> Option<f64> {
        (self.gaps > 0).then(|| (self.roots / self.gaps as f64 / UNIT_ROOT).powi(2))
    }
}
