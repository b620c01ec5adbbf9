//! A release for its manager: what needs a decision, what changed, and what was covered.

mod comparison;
mod coverage;
mod cycle;
mod decisions;
mod entry;
mod facts;
mod imported;
mod lists;
mod steps;
mod trend;

use serde_json::{Value, json};

pub use cycle::{Cycle, Tag};
pub use entry::{Entry, WaitingFix};
pub use facts::{Coverage, Summary};
pub use imported::Imported;
pub use steps::Measured;

use crate::document::Document;
use comparison::Comparison;
use decisions::Decisions;
use lists::Lists;
use steps::Steps;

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
        self.imported.write(&mut document, &mut json);
        let listed = decisions.entries().chain(lists.entries()).map(|it| it.stored.id).collect();
        coverage::write(self, &listed, &comparisons, &mut document, &mut json);
        Written { document, json, headline: decisions.headline() }
    }
}
