//! A summary or an analysis, laid out once and written as text, Markdown or HTML.
//!
//! Every string in it is plain text. Each writer escapes it for its own format.

mod blocks;
mod chart;
mod html;
mod markdown;
mod plain;

use slowhound_stats::Verdict;

pub use blocks::{Cell, Document, Grid, Layout};
pub use chart::{Chart, Point, Scale, Shape};
pub use html::{STYLE, html_body};

/// In the order of legends and columns.
pub(crate) const VERDICTS: [Verdict; 4] =
    [Verdict::Regression, Verdict::Improvement, Verdict::Unchanged, Verdict::Inconclusive];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Markdown,
    Html,
}

impl Document {
    pub fn written_as(&self, format: Format) -> String {
        match format {
            Format::Text => plain::write(self),
            Format::Markdown => markdown::write(self),
            Format::Html => html::write(self),
        }
    }
}

#[cfg(test)]
mod tests;
