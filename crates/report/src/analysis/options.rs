//! What an analysis is asked for.

use slowhound_model::suite::Metric;
use slowhound_model::text::units::{self, Parsed};

#[derive(Clone)]
pub struct Options {
    pub base: Option<String>,
    /// Patterns of systems, and of benchmarks to keep and to leave out.
    pub systems: Vec<String>,
    pub only: Vec<String>,
    pub except: Vec<String>,
    pub min_effect_pct: f64,
    /// The share of regressions and improvements that may be expected to be false.
    pub false_share: f64,
    pub max_deviation_pct: Option<f64>,
    pub hides_incomplete: bool,
    pub least_change_pct: Option<f64>,
    pub drops_outliers: bool,
    pub costs: Vec<(String, f64)>,
    /// What is meant to differ between the systems.
    pub under_test: Vec<String>,
    /// Even systems that are named `MACHINE: VARIANT` are all held against one base.
    pub is_across_machines: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            base: None,
            systems: Vec::new(),
            only: Vec::new(),
            except: Vec::new(),
            min_effect_pct: 1.0,
            false_share: 0.05,
            max_deviation_pct: None,
            hides_incomplete: false,
            least_change_pct: None,
            drops_outliers: false,
            costs: Vec::new(),
            under_test: Vec::new(),
            is_across_machines: false,
        }
    }
}

impl Options {
    pub fn parse_cost(text: &str) -> Parsed<(String, f64)> {
        let read = |(system, price): (&str, &str)| {
            let price = price.trim().parse().ok().filter(|it| Metric::RANGE.contains(it))?;
            Some((system.trim().to_owned(), price))
        };
        text.rsplit_once('=').and_then(read).ok_or("SYSTEM=PRICE, with a number above zero")
    }

    /// In percent. The sign is needed, since 0.05 could mean either.
    pub fn parse_share(text: &str) -> Parsed<f64> {
        let percent = units::percent(text).ok().filter(|it| (1e-6..=50.0).contains(it));
        percent.filter(|_| text.ends_with('%')).ok_or("a share up to 50%, such as 5%")
    }
}
