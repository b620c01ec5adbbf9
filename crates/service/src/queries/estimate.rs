//! How long a boot takes. Where that cannot be told within a factor of two, there is no estimate.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use slowhound_model::error::Result;
use slowhound_model::job::{Case, Procedure};
use slowhound_model::suite::MICRO;
use slowhound_runner::machine::{Machine, Qemu};
use slowhound_stats::median;

use super::Queries;

/// What QEMU emulates in a second of a server's core: counting instructions, and following cache lines too.
const INSTRUCTIONS_PER_SECOND: f64 = 100e6;
const SHARING_INSTRUCTIONS_PER_SECOND: f64 = 20e6;

/// From its start to its first case, in seconds.
const COUNTED_START: f64 = 1.5;
const GUEST_START: f64 = 10.0;
const HARDWARE_START: f64 = 180.0;

/// The surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Measured,
    Estimated,
    Assumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub basis: Basis,
}

impl Basis {
    pub fn word(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Estimated => "estimated",
            Self::Assumed => "assumed",
        }
    }

    pub(super) fn of(self, value: f64) -> Estimate {
        Estimate { value, basis: self }
    }
}

/// Whether it is told how long to run, and not how much to do.
pub fn is_time_bound(case: &Case) -> bool {
    case.suite == MICRO || case.params.text("runtime").is_some()
}

impl Queries<'_> {
    /// In seconds, for one boot of these cases.
    pub async fn boot_time(
        &self,
        machine: &Machine,
        cases: &[(Case, Procedure)],
    ) -> Result<Option<Estimate>> {
        let wanted =
            BTreeMap::from_iter(cases.iter().map(|it| (&it.0.name, it.1.script.command_lines())));
        let (mut times, mut requests) =
            (BTreeMap::<BTreeSet<String>, Vec<f64>>::new(), BTreeMap::new());
        for boot in self.store.timed_boots(&machine.name).await? {
            if !boot.cases.iter().all(|case| wanted.contains_key(case)) {
                continue;
            } else if let Entry::Vacant(place) = requests.entry(boot.request) {
                place.insert(self.store.request(boot.request).await?.case_facts);
            }
            // Screening runs a shorter case under the same name.
            let is_same = |case| {
                requests[&boot.request].get(case).is_some_and(|it| it.commands == wanted[case])
            };
            if boot.cases.iter().all(is_same) {
                times.entry(boot.cases).or_default().push(boot.seconds);
            }
        }
        let mut parts = Vec::from_iter(times);
        parts.sort_by_key(|it| std::cmp::Reverse(it.0.len()));
        let (mut covered, mut seconds, mut boots) = (BTreeSet::new(), 0.0, 0);
        for (own, times) in parts {
            if own.is_disjoint(&covered) {
                (seconds, boots) = (seconds + median(times), boots + 1);
                covered.extend(own);
            }
        }
        // Each of several boots has its own start in it.
        let is_measured = covered.len() == wanted.len() && (1..=2).contains(&boots);
        Ok(is_measured.then_some(Basis::Measured.of(seconds)).or_else(|| foreseen(machine, cases)))
    }
}

fn foreseen(machine: &Machine, cases: &[(Case, Procedure)]) -> Option<Estimate> {
    let runtime: f64 = cases.iter().map(|it| it.1.estimate().as_secs_f64()).sum();
    let start = match machine.driver::<Qemu>().map(|qemu| qemu.shift) {
        _ if cases.is_empty() || !cases.iter().all(|it| is_time_bound(&it.0)) => return None,
        // Another benchmark may idle, and then the counted clock leaps ahead.
        Some(Some(shift)) => {
            cases.iter().all(|it| it.0.suite == MICRO).then_some(())?;
            let rate = if machine.counts_sharing() {
                SHARING_INSTRUCTIONS_PER_SECOND
            } else {
                INSTRUCTIONS_PER_SECOND
            };
            let instructions = runtime * 1e9 / f64::from(shift).exp2();
            return Some(Basis::Estimated.of(COUNTED_START + instructions / rate));
        }
        Some(None) => GUEST_START,
        None if machine.is_local() => 0.0,
        None => HARDWARE_START,
    };
    // The start is only a guess, so it must be the smaller part.
    (runtime >= 2.0 * start).then_some(Basis::Estimated.of(runtime + start))
}
