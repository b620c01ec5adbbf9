//! A release for its manager: what needs a decision, what changed, and what was covered.

mod comparison;
mod coverage;
mod cycle;
mod decisions;
mod entry;
mod lists;
mod steps;
mod trend;

use serde_json::{Value, json};
use slowhound_model::account::Owed;
use slowhound_model::text::format;

pub use coverage::Coverage;
pub use cycle::{Cycle, Tag};
pub use entry::{Entry, WaitingFix};
pub use steps::Measured;

use crate::document::Document;
use comparison::Comparison;
use decisions::Decisions;
use lists::Lists;
use steps::Steps;

pub struct Summary {
    pub cycle: Cycle,
    pub entries: Vec<Entry>,
    /// Between the cycle's tags and the earlier releases. Of two that measured the same, the
    /// later in this list counts.
    pub measured: Vec<Measured>,
    pub coverage: Coverage,
    /// The remainders that may lie in it.
    pub owed: Vec<Owed>,
    /// Whether what only private trees and submitters have is left out.
    pub is_restricted: bool,
    pub min_effect_pct: f64,
    pub now: i64,
}

pub struct Written {
    pub document: Document,
    pub json: Value,
    /// For a mail's subject.
    pub headline: String,
}

impl Summary {
    pub fn write(&self) -> Written {
        let steps = Steps::of(&self.measured, self.min_effect_pct);
        let comparisons: Vec<Comparison> =
            steps.machines().filter_map(|machine| Comparison::of(self, &steps, machine)).collect();
        let (decisions, lists) = (Decisions::of(self, &comparisons), Lists::of(self));

        let Cycle { release, tree, base, .. } = &self.cycle;
        let mut document = Document::new(&format!("Performance of {release}"));
        document.paragraph(self.lead());
        let mut json = json!({
            "release": release,
            "tree": tree,
            "base": base.name,
            "commit": self.cycle.tip,
            "tagged": self.cycle.is_tagged,
            "tags": self.cycle.tags.iter().map(|tag| &tag.name).collect::<Vec<_>>(),
            "at": self.now,
        });
        decisions.write(&mut document, &mut json);
        lists.write(&mut document, &mut json);
        comparison::write(self, &comparisons, &mut document, &mut json);
        let listed = decisions.entries().chain(lists.entries()).map(|it| it.stored.id).collect();
        coverage::write(self, &listed, &comparisons, &mut document, &mut json);
        Written { document, json, headline: decisions.headline() }
    }

    fn lead(&self) -> String {
        let Cycle { release, tree, base, tip, .. } = &self.cycle;
        let (base, tip) = (&base.name, slowhound_model::text::short_hash(tip));
        let span = match (self.cycle.is_tagged, self.cycle.tags.last()) {
            (true, _) => format!("This covers {tree} from {base} to {release}"),
            (false, newest) => format!(
                "{release} is not tagged yet. This covers {tree} from {base} to {tip}, {}",
                newest.map_or("before any candidate".to_owned(), |it| format!(
                    "whose newest candidate is {}",
                    it.name
                ))
            ),
        };
        let left_out = if self.is_restricted {
            " What only private trees or submitters have is left out."
        } else {
            ""
        };
        format!("{span}, as known on {} UTC.{left_out}", format::time(self.now))
    }
}
