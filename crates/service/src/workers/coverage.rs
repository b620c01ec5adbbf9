//! Remembers which files each case runs, so that screens and submissions can choose their cases.

use std::collections::BTreeMap;

use slowhound_model::costs::{Coverage, LineCost};
use slowhound_model::error::Result;
use slowhound_model::request::{Kernel, Request};
use slowhound_os::clock::{self, DAY};
use slowhound_os::process::blocking;

use super::runner::TaskRunner;
use crate::artifacts::BootCosts;

impl TaskRunner<'_> {
    /// Once a day for each case. What a stranger has submitted must not steer the lab.
    pub(super) async fn learn_coverage(
        &self,
        request: &Request,
        kernel: &Kernel,
        boot: &BootCosts,
    ) -> Result<()> {
        if self.artifacts.sandboxing_of(request).await?.is_some() {
            return Ok(());
        }
        let (counted_at, mut due) = (clock::now(), Vec::new());
        for (case, costs) in boot {
            let known = self.store.kv_get::<Option<Coverage>>(case).await?;
            let is_due = known.is_none_or(|it| it.counted_at.abs_diff(counted_at) > DAY as u64);
            due.extend(is_due.then_some((case, costs)));
        }
        if due.is_empty() {
            return Ok(());
        }
        let mut lines = self.artifacts.lines_of(request, kernel).await?;
        for (case, costs) in due {
            let functions =
                blocking(|| LineCost::all_in([costs].into_iter(), |it| lines.rows_of(it)));
            let (whole, mut files) = (costs.per_op(costs.total(false)), BTreeMap::new());
            for LineCost { mut locations, own, .. } in functions.into_values().flatten() {
                locations.dedup_by(|a, b| a.file == b.file);
                locations
                    .into_iter()
                    .for_each(|it| *files.entry(it.file).or_default() += own / whole);
            }
            // The tick's code slows every case.
            for file in costs.symbols_that_ran().filter_map(|it| lines.file_of(it)) {
                files.entry(file.to_owned()).or_insert(f64::EPSILON);
            }
            if !files.is_empty() {
                let coverage = Some(Coverage { counted_at, counted_on: request.platform(), files });
                self.store.kv_update(case, |it: &mut Option<Coverage>| *it = coverage).await?;
            }
        }
        Ok(())
    }
}
