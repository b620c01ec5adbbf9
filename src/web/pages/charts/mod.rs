//! The pages' own charts. Places across are percentages, so they fit any width and their text keeps its size.

mod boots;
mod cache_lines;
mod flames;
mod history;
mod profile;
mod search;

use slowhound_report::document::Scale;

pub use boots::boots;
pub use cache_lines::cache_lines;
pub use flames::flames;
pub use history::history;
pub use profile::{counters, profile};
pub use search::search;

fn across(percent: f64) -> String {
    format!("{percent:.2}%")
}

fn down(pixels: f64) -> String {
    format!("{pixels:.1}")
}

/// It holds all values, with a margin. Equal ones lie in its middle.
fn scale_of(values: impl Iterator<Item = f64>, places: [f64; 2]) -> Scale {
    let [low, high] =
        values.fold([f64::MAX, f64::MIN], |[low, high], it| [low.min(it), high.max(it)]);
    let margin = (0.08 * (high - low)).max(0.002 * high.abs());
    Scale::new([low - margin, high + margin], places)
}
