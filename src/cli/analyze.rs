//! `slowhound analyze`

use super::measuring::expecting;
use super::sources::Sources;
use super::writing::Writing;
use super::{Output, Session};
use crate::analysis::{Analysis, Options};
use crate::error::{Error, Result};
use crate::suite::Metric;
use crate::text::units::{self, Parsed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The system that the others are held against, or the variant on each machine [default: the
    /// first]
    #[arg(long, value_name = "SYSTEM")]
    base: Option<String>,
    /// Hold all systems against one base, though they are named MACHINE: VARIANT
    #[arg(long)]
    across: bool,
    /// What is meant to differ, such as kernel; anything else that differs gets a warning
    #[arg(long, value_name = "WHAT")]
    under_test: Vec<String>,
    /// What a system or a machine costs, in any one unit; may be repeated
    #[arg(long = "cost", value_name = "SYSTEM=PRICE", value_parser = expecting(cost))]
    costs: Vec<(String, f64)>,
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = expecting(units::percent))]
    min_effect: f64,
    /// The share of regressions and improvements that may be false
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = expecting(share))]
    false_share: f64,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// Only systems with this in their name; may be repeated
    #[arg(long = "system", value_name = "TEXT")]
    systems: Vec<String>,
    /// Only benchmarks with this in their name or suite; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// No benchmarks with this in their name or suite; may be repeated
    #[arg(long, value_name = "TEXT")]
    except: Vec<String>,
    /// Leave out results whose runs have a standard deviation above this [default: 6%]
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "6%", value_parser = expecting(units::percent))]
    hide_noisy: Option<f64>,
    /// Leave out results that some system lacks or failed in
    #[arg(long)]
    hide_incomplete: bool,
    /// Hide results in which all systems are within this; they stay in the means [default: 3%]
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "3%", value_parser = expecting(units::percent))]
    hide_little_changed: Option<f64>,
    /// Leave out runs that lie far from the median of five or more
    #[arg(long)]
    drop_outliers: bool,
}

fn cost(text: &str) -> Parsed<(String, f64)> {
    let read = |(system, price): (&str, &str)| {
        Some((
            system.trim().to_owned(),
            price.trim().parse().ok().filter(|it| Metric::RANGE.contains(it))?,
        ))
    };
    text.rsplit_once('=').and_then(read).ok_or("SYSTEM=PRICE, with a number above zero")
}

/// The sign is needed, since 0.05 could mean either.
fn share(text: &str) -> Parsed<f64> {
    let percent = units::percent(text).ok().filter(|it| (1e-6..=50.0).contains(it));
    percent
        .filter(|_| text.ends_with('%'))
        .map(|it| it / 100.0)
        .ok_or("a share up to 50%, such as 5%")
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    if !args.sources.names_any() {
        let error = Error::input("there is nothing to analyse");
        return Err(
            error.hint("name files, or stored results with --request, --import or --kernel")
        );
    }
    let (results, names) = args.sources.read(session, &args.writing.destination).await?;
    let options = Options {
        base: args.base,
        systems: args.filters.systems,
        only: args.filters.only,
        except: args.filters.except,
        min_effect_pct: args.min_effect,
        false_share: args.false_share,
        most_deviation_pct: args.filters.hide_noisy,
        hides_incomplete: args.filters.hide_incomplete,
        least_change_pct: args.filters.hide_little_changed,
        drops_outliers: args.filters.drop_outliers,
        costs: args.costs,
        under_test: args.under_test,
        is_across_machines: args.across,
    };
    let analysis = Analysis::of(results, options)?;
    args.writing.output(&analysis.document(&format!("From {names}.")), analysis.json())
}
