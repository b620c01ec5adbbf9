//! Charts as SVG. They take the page's ink, and a verdict has a shape as well as a colour.

mod bars;
mod canvas;
mod figure;
mod intervals;
mod scale;
mod trend;

pub use figure::{Chart, Point, Shape};
pub use scale::Scale;

impl Chart {
    /// Every point's value must be finite.
    pub(super) fn to_svg(&self) -> String {
        match self.shape {
            Shape::Intervals => intervals::draw(self),
            Shape::Bars => bars::draw(self),
            Shape::Trend => trend::draw(self),
        }
    }
}
