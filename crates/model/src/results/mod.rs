//! Benchmarks by systems, from any source: what `analyze` reads and `export` writes.
//!
//! These types are the format of a JSON export and of a stored import.

mod gathering;
mod merge;
mod naming;
mod no_result;
mod order;
mod release;
mod series;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use slowhound_stats::{Better, Digest, Estimate, Judgement, without_outliers};
use utoipa::ToSchema;

pub use gathering::{Gathering, RequestResults};
pub use merge::merged;
pub use naming::{measurements_of, suite_in};
pub use no_result::NoResult;
pub use release::Release;
pub use series::{Series, series_in};

use crate::request::Origin;
use crate::suite::Metric;
use crate::{digest, text};

const MAX_RUNS: u64 = 1_000_000_000;
const LONGEST_NAME: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Results {
    pub systems: Vec<System>,
    pub benchmarks: Vec<Benchmark>,
    /// What the reader should know of how they were read.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Nothing says which of its kernels is the oldest, so the first system is no base.
    #[serde(skip)]
    pub lacks_order: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct System {
    pub name: String,
    /// The kernel's hash or tag.
    pub commit: Option<String>,
    pub cost: Option<f64>,
    #[serde(default)]
    pub facts: BTreeMap<String, String>,
    /// None unless the lab has measured it itself.
    #[serde(skip)]
    pub checkout: Option<Checkout>,
}

/// When a kernel was first asked for, and from where.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub started_at: i64,
    /// None for a kernel from the command line or from a submitter.
    pub origin: Option<Origin>,
    pub url: Option<String>,
}

/// One number that each system gives. Its name and its unit tell it from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Benchmark {
    pub name: String,
    pub unit: String,
    pub better: Option<Better>,
    pub suite: String,
    /// Equal for numbers that say the same thing, where the source knows which do.
    pub measurement: Option<String>,
    /// Two that differ in this are not the same benchmark, whatever their names.
    pub procedure: Option<String>,
    /// A sensor's reading, or a figure made from other results. It enters no mean.
    #[serde(default)]
    pub derived: bool,
    /// The elements by which Phoronix knows the result.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub phoronix: BTreeMap<String, String>,
    /// By the system's name.
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ResultEntry)]
pub struct Entry {
    #[serde(flatten)]
    pub outcome: Measurement,
    /// The figure that the source gives beside the runs, such as a rounded mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported: Option<f64>,
    /// What the lab's own pairs against the named system showed. A file cannot claim this.
    #[serde(skip)]
    pub paired: Option<Box<(String, Judgement)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Measurement {
    Runs {
        runs: Vec<f64>,
    },
    Mean {
        mean: f64,
        se: Option<f64>,
        n: Option<u64>,
    },
    Failed {
        #[schema(value_type = String)]
        reason: NoResult,
    },
    /// Of a test that passes or fails, in the source's word.
    Check {
        word: String,
    },
}

/// Finds systems and benchmarks by their names while results are being read.
#[derive(Default)]
pub struct Builder {
    pub results: Results,
    systems: HashMap<String, usize>,
    benchmarks: HashMap<(String, String), usize>,
}

impl From<Measurement> for Entry {
    fn from(outcome: Measurement) -> Self {
        Self { outcome, reported: None, paired: None }
    }
}

impl Measurement {
    pub fn estimate(&self, drops_outliers: bool) -> Option<Estimate> {
        match *self {
            Self::Runs { ref runs } if drops_outliers => {
                Some(Estimate::of(&without_outliers(runs)))
            }
            Self::Runs { ref runs } => Some(Estimate::of(runs)),
            Self::Mean { mean, se, n } => Some(Estimate { mean, se, n }),
            Self::Failed { .. } | Self::Check { .. } => None,
        }
    }

    pub fn runs(&self) -> &[f64] {
        if let Self::Runs { runs } = self { runs } else { &[] }
    }

    /// Sorting a sheet's rows changes no result.
    pub fn sorted(&self) -> Self {
        let mut sorted = self.clone();
        if let Self::Runs { runs } = &mut sorted {
            runs.sort_by(f64::total_cmp);
        }
        sorted
    }

    /// The error says what is wrong with it.
    pub fn check(&self) -> Result<(), String> {
        match *self {
            Self::Runs { ref runs } if runs.is_empty() => Err("it has no runs".to_owned()),
            Self::Runs { ref runs } => runs.iter().try_for_each(|&run| check_number(run)),
            Self::Mean { se: Some(..0.0), .. } => Err("its standard error is negative".to_owned()),
            Self::Mean { n: Some(n), .. } if !(1..=MAX_RUNS).contains(&n) => {
                Err(format!("its number of runs must be from 1 to {MAX_RUNS}"))
            }
            Self::Mean { mean, se, .. } => [mean].into_iter().chain(se).try_for_each(check_number),
            Self::Failed { .. } | Self::Check { .. } => Ok(()),
        }
    }
}

pub fn check_number(number: f64) -> Result<(), String> {
    match number == 0.0 || Metric::RANGE.contains(&number.abs()) {
        true => Ok(()),
        false if number.is_finite() => Err(format!("{number:e} is not between 1e-100 and 1e100")),
        false => Err(format!("{number} is not a finite number")),
    }
}

impl Benchmark {
    pub fn title(&self) -> String {
        let Self { name, unit, .. } = self;
        match (&**unit, self.better.map(Better::word)) {
            ("", None) => name.clone(),
            (_, None) => format!("{name} ({unit})"),
            ("", Some(better)) => format!("{name} ({better} is better)"),
            (_, Some(better)) => format!("{name} ({unit}, {better} is better)"),
        }
    }

    pub fn add_runs(&mut self, system: &str, more: &[f64]) {
        let entry = self.entries.entry(system.to_owned());
        let entry = entry.or_insert(Measurement::Runs { runs: Vec::new() }.into());
        if let Measurement::Runs { runs } = &mut entry.outcome {
            runs.extend(more);
        }
    }
}

impl Builder {
    pub fn has_system(&self, name: &str) -> bool {
        self.systems.contains_key(name)
    }

    pub fn system(&mut self, name: &str) -> &mut System {
        let all = &mut self.results.systems;
        let place = *self.systems.entry(name.to_owned()).or_insert_with(|| {
            all.push(System { name: name.to_owned(), ..System::default() });
            all.len() - 1
        });
        &mut all[place]
    }

    pub fn find(&self, name: &str, unit: &str) -> Option<&Benchmark> {
        let place = self.benchmarks.get(&(name.to_owned(), unit.to_owned()))?;
        Some(&self.results.benchmarks[*place])
    }

    /// The known one of this name and unit, or else this one.
    pub fn benchmark(&mut self, new: Benchmark) -> &mut Benchmark {
        let all = &mut self.results.benchmarks;
        let place =
            *self.benchmarks.entry((new.name.clone(), new.unit.clone())).or_insert_with(|| {
                all.push(new);
                all.len() - 1
            });
        &mut all[place]
    }

    /// As `benchmark`, but one with another procedure or direction gets a name of its own.
    pub fn comparable(&mut self, mut new: Benchmark) -> &mut Benchmark {
        let differs = |known: &Benchmark| {
            let procedures = known.procedure.as_ref().zip(new.procedure.as_ref());
            let directions = known.better.zip(new.better);
            procedures.is_some_and(|it| it.0 != it.1) || directions.is_some_and(|it| it.0 != it.1)
        };
        if self.find(&new.name, &new.unit).is_some_and(differs) {
            let mark = format!(" [{}]", &digest::of_value(&(&new.procedure, new.better))[..6]);
            new.name += &mark;
            new.measurement.iter_mut().for_each(|it| *it += &mark);
            if self.find(&new.name, &new.unit).is_none() {
                self.results.notes.push(format!(
                    "{} is kept apart from its namesake: its version, options or direction differ.",
                    new.name
                ));
            }
        }
        let better = new.better;
        let known = self.benchmark(new);
        known.better = known.better.or(better);
        known
    }
}

impl Results {
    pub fn entries(&self) -> impl Iterator<Item = (&Benchmark, &System, &Entry)> {
        let places: HashMap<&str, usize> =
            self.systems.iter().map(|it| &*it.name).zip(0..).collect();
        self.benchmarks.iter().flat_map(move |benchmark| {
            let own = benchmark.entries.iter();
            let mut own: Vec<(usize, &Entry)> =
                own.filter_map(|(name, entry)| Some((*places.get(&**name)?, entry))).collect();
            own.sort_by_key(|it| it.0);
            own.into_iter().map(move |(place, entry)| (benchmark, &self.systems[place], entry))
        })
    }

    /// One for each entry. It does not depend on the format that the entry came in.
    pub fn digests(&self) -> HashSet<Digest> {
        let of = |(Benchmark { name, unit, .. }, system, entry): (&Benchmark, &System, &Entry)| {
            digest::of_value(&(name, unit, &system.name, entry.outcome.sorted()))
        };
        self.entries().map(of).collect()
    }

    /// What every other function takes for granted.
    pub fn check(&self) -> Result<(), String> {
        let shown = |name: &str| text::short_line(name, 80);
        let check_name = |name: &str| match name {
            "" => Err("a system or a benchmark has no name".to_owned()),
            _ if name.len() > LONGEST_NAME => {
                Err(format!("the name `{}` is longer than {LONGEST_NAME} bytes", shown(name)))
            }
            _ => Ok(()),
        };
        let (mut systems, mut benchmarks) = (HashSet::new(), HashSet::new());
        for System { name, cost, .. } in &self.systems {
            check_name(name)?;
            if !systems.insert(name) {
                return Err(format!("two systems are named `{}`", shown(name)));
            } else if cost.is_some_and(|cost| !Metric::RANGE.contains(&cost)) {
                return Err(format!("the cost of `{}` must be above zero", shown(name)));
            }
        }
        for Benchmark { name, unit, entries, .. } in &self.benchmarks {
            check_name(name)?;
            if !benchmarks.insert((name, unit)) {
                let name = shown(name);
                return Err(format!("two benchmarks are named `{name}` and have one unit"));
            }
            for (system, Entry { outcome, reported, .. }) in entries {
                let checked = match systems.contains(system) {
                    true => outcome.check().and(reported.map_or(Ok(()), check_number)),
                    false => Err("there is no such system".to_owned()),
                };
                checked
                    .map_err(|why| format!("`{}` on `{}`: {why}", shown(name), shown(system)))?;
            }
        }
        match self.benchmarks.iter().all(|benchmark| benchmark.entries.is_empty()) {
            true => Err("it holds no results".to_owned()),
            false => Ok(()),
        }
    }
}
