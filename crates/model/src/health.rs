//! A machine's health: whether one reference kernel still behaves on it as it used to.

use serde::{Deserialize, Serialize};
use slowhound_stats::{CommitId, log_of, median, percent_of};
use statrs::statistics::Statistics;

use crate::costs::is_of_sharing;
use crate::id::BootId;
use crate::request::Target;
use crate::text::format;

/// The level has moved if it is off by the lab's tolerance, and by this many standard errors.
const ERRORS: f64 = 5.0;

/// The noise has grown if it is this many times the usual, and above the tolerance.
const NOISIER: f64 = 4.0;

/// Fewer boots can make the usual noise look far too small, so both must then be this many times as
/// large.
const ENOUGH_USUAL: usize = 16;

const WHILE_FEW: f64 = 3.0;

/// What is usual is settled by this many boots, so that a slow drift shows too.
const MAX_USUAL: usize = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub reference: Option<Reference>,
    pub usual: Vec<Values>,
    pub checked_at: Option<i64>,
    pub quarantine: Option<Quarantine>,
    pub reservation: Option<Reservation>,
    /// Earlier boots, by their id, say nothing of the machine as it is now.
    pub first_boot: BootId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// The tree whose jobs and build settings it has.
    pub tree: String,
    pub release: String,
    pub commit: CommitId,
    pub cases: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quarantine {
    pub since: i64,
    pub reason: String,
    /// Then no check ends it.
    pub by_owner: bool,
}

/// A person has the machine, and nothing boots it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub since: i64,
    pub person: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Boots of the reference kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Values {
    pub series: String,
    pub target: Target,
    pub values: Vec<f64>,
}

/// What a screening or a check has shown of a machine.
#[derive(Clone)]
pub enum HealthChange {
    Adopt(Reference, Vec<Values>),
    ForgetReference,
    /// Boots before `first_boot` no longer count.
    Pass {
        values: Vec<Values>,
        first_boot: BootId,
    },
    Quarantine(String),
}

impl Values {
    fn is_like(&self, other: &Self) -> bool {
        (&self.series, &self.target) == (&other.series, &other.target)
    }

    fn logs(&self) -> Vec<f64> {
        self.values.iter().map(|value| value.ln()).collect()
    }

    /// The standard deviation.
    fn noise(&self) -> f64 {
        self.logs().std_dev().max(0.0)
    }

    /// The least range of all but one, which for four boots is about a standard deviation. One wild
    /// boot is no sickness.
    fn least_noise(&self) -> f64 {
        let mut logs = self.logs();
        logs.sort_by(f64::total_cmp);
        let ranges = logs.windows(logs.len().max(2) - 1).map(|rest| rest[rest.len() - 1] - rest[0]);
        ranges.reduce(f64::min).unwrap_or(0.0)
    }
}

impl Health {
    /// What the machine is, if it is not at work.
    pub fn absence(&self) -> Option<String> {
        let reserved = self.reservation.as_ref().map(|it| format!("reserved for {}", it.person));
        reserved.or_else(|| Some(format!("quarantined: {}", self.quarantine.as_ref()?.reason)))
    }

    pub fn change(&mut self, change: HealthChange, now: i64) {
        match change {
            HealthChange::Adopt(reference, usual) => {
                (self.reference, self.usual) = (Some(reference), Vec::new());
                self.pass(usual, now);
            }
            HealthChange::ForgetReference => self.reference = None,
            HealthChange::Pass { values, first_boot } => {
                self.pass(values, now);
                self.first_boot = self.first_boot.max(first_boot);
                self.quarantine.take_if(|it| !it.by_owner);
            }
            HealthChange::Quarantine(reason) => {
                self.quarantine.get_or_insert(Quarantine { since: now, reason, by_owner: false });
            }
        }
    }

    /// A series that has ended is forgotten, and one that has begun starts with these.
    pub fn pass(&mut self, fresh: Vec<Values>, now: i64) {
        let with_usual = |mut fresh: Values| {
            let usual = self.usual.iter().filter(|usual| usual.is_like(&fresh));
            let earlier: Vec<f64> = usual.flat_map(|usual| usual.values.clone()).collect();
            fresh.values.splice(..0, earlier);
            fresh.values.truncate(MAX_USUAL);
            fresh
        };
        self.usual = fresh.into_iter().map(with_usual).collect();
        self.checked_at = Some(now);
    }

    /// The standard deviation between boots, for the middle one of the reference's metrics.
    pub fn usual_noise_pct(&self) -> Option<f64> {
        (!self.usual.is_empty()).then(|| percent_of(median(self.usual.iter().map(Values::noise))))
    }
}

/// What is wrong with the fresh boots, if anything is.
pub fn fault_in(usual: &[Values], fresh: &[Values], tolerance_pct: f64) -> Option<String> {
    let tolerance = log_of(tolerance_pct);
    fresh.iter().find_map(|fresh| {
        let usual = usual.iter().find(|usual| usual.is_like(fresh))?;
        let Target { case, metric } = &fresh.target;
        // Whether a counted machine is sound shows in its instructions.
        (!is_of_sharing(metric)).then_some(())?;
        let (before, now) = (usual.noise(), fresh.least_noise());
        let caution = if usual.values.len() < ENOUGH_USUAL { WHILE_FEW } else { 1.0 };
        if now > (caution * NOISIER * before).max(tolerance) {
            let (before, now) = (percent_of(before), percent_of(now));
            return Some(format!(
                "{metric} in {case} varies by {now:.1}%, and used to by {before:.1}%"
            ));
        }
        let step = (median(fresh.values.clone()) / median(usual.values.clone())).ln();
        let shares = 1.0 / fresh.values.len() as f64 + 1.0 / usual.values.len() as f64;
        let error = before.max(now) * shares.sqrt();
        (step.abs() > (caution * ERRORS * error).max(tolerance)).then(|| {
            format!("{metric} in {case} has moved by {}", format::change(percent_of(step)))
        })
    })
}
