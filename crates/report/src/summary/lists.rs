//! The findings that the cycle merged or fixed, and those that were caught before the merge.

use serde_json::{Value, json};
use slowhound_model::finding::{Lifecycle, State};
use slowhound_model::text::format;

use super::entry::Entry;
use super::facts::Summary;
use crate::document::{Document, Grid, Layout};

pub struct Lists<'a> {
    summary: &'a Summary,
    merged: Vec<&'a Entry>,
    /// Older regressions, which the base has.
    fixed: Vec<&'a Entry>,
    caught: Vec<&'a Entry>,
}

impl<'a> Lists<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let cycle = &summary.cycle;
        let mut all: Vec<&Entry> =
            summary.entries.iter().filter(|it| !it.stored.finding.is_without_culprit()).collect();
        all.sort_by(|one, other| {
            one.is_gain().cmp(&other.is_gain()).then(other.size().total_cmp(&one.size()))
        });
        let is_merged = |it: &&Entry| it.arrival(cycle).is_some_and(|stage| stage > 0);
        let is_caught = |it: &&Entry| {
            let Some(then) = it.mainline.as_ref().filter(|then| !then.has_culprit) else {
                return false;
            };
            let is_of_cycle = then.newest_tag.as_ref().is_some_and(|tag| cycle.went_on_after(tag));
            !cycle.is_stable && it.arrival(cycle) != Some(0) && (is_of_cycle || is_merged(it))
        };
        let is_fixed = |it: &&Entry| {
            let has_new_fix = it.fixes().any(|fix| cycle.arrival(fix).is_some_and(|own| own.0 > 0));
            let [before, after] =
                [0, cycle.tip_stage()].map(|stage| summary.left_at(stage, &it.stored));
            !it.is_gain() && it.arrival(cycle) == Some(0) && (has_new_fix || after < before)
        };
        Self {
            summary,
            fixed: all.iter().copied().filter(is_fixed).collect(),
            merged: all.iter().copied().filter(is_merged).collect(),
            caught: all.into_iter().filter(is_caught).collect(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.merged.iter().chain(&self.fixed).chain(&self.caught).copied()
    }

    pub fn write(&self, document: &mut Document, json: &mut Value) {
        let cycle = &self.summary.cycle;
        let listed = |all: &[&Entry]| all.iter().map(|it| it.json(cycle)).collect::<Value>();
        (json["merged"], json["shift_left"]) = (listed(&self.merged), listed(&self.caught));
        document.heading(format!("Merged since {}", cycle.base.name));
        self.add_tables(document, &self.merged, "No commit that the lab has named was merged.");
        json["fixed"] = listed(&self.fixed);
        if !self.fixed.is_empty() {
            document.heading(format!("Older regressions with a fix since {}", cycle.base.name));
            self.add_tables(document, &self.fixed, "");
        }

        let losses: Vec<&&Entry> = self.caught.iter().filter(|it| !it.is_gain()).collect();
        let kept_out = losses
            .iter()
            .filter(|it| !it.stored.lifecycle.is_merged && it.arrival(cycle).is_none());
        let fate = |it: &Lifecycle| match it.state {
            State::Fixed if it.may_have_moved() => State::Open,
            state => state,
        };
        let fates: Vec<State> = kept_out.map(|it| fate(&it.stored.lifecycle)).collect();
        let count = |states: &[State]| fates.iter().filter(|it| states.contains(it)).count();
        let (dropped, fixed) = (count(&[State::Dropped]), count(&[State::Fixed]));
        let pending = fates.len() - dropped - fixed;
        json["caught"] = json!({
            "regressions": losses.len(),
            "not_merged": fates.len(),
            "dropped": dropped,
            "fixed": fixed,
            "pending": pending,
        });
        if cycle.is_stable {
            return;
        }
        document.heading("Caught before the merge");
        if !losses.is_empty() {
            let parts = [(dropped, "dropped"), (fixed, "fixed"), (pending, "still pending")];
            let parts: Vec<String> = parts
                .iter()
                .filter(|it| it.0 > 0)
                .map(|(count, fate)| format!("{count} {fate}"))
                .collect();
            let fates_told =
                if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) };
            document.paragraph(format!(
                "Of {} caught in other trees or in submissions, {} never reached mainline{fates_told}.",
                format::count(losses.len(), "regression"),
                fates.len(),
            ));
        }
        self.add_tables(document, &self.caught, "Nothing was found before it reached mainline.");
    }

    fn add_tables(&self, document: &mut Document, all: &[&Entry], if_none: &str) {
        if all.is_empty() {
            document.paragraph(if_none);
        }
        let headings = [
            "", ">change", "metric", "commit", "case", "machine", "base", "branch", "status",
            "report",
        ];
        for own in all.chunk_by(|one, other| one.is_gain() == other.is_gain()) {
            let kind = if own[0].is_gain() { "improvement" } else { "regression" };
            document.subheading(format::count(own.len(), kind));
            let mut grid = Grid::new(Layout::Records(3), &headings);
            for entry in own {
                grid.row(entry.row(&[
                    &entry.commit(&self.summary.cycle),
                    entry.case(),
                    &entry.machine(),
                    entry.found_against.as_deref().unwrap_or_default(),
                    &entry.found_in,
                    &entry.status(&self.summary.cycle),
                ]));
            }
            document.table(grid);
        }
    }
}
