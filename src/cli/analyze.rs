//! `slowhound analyze`

use slowhound_model::error::{Error, Result};
use slowhound_model::text::units;
use slowhound_report::analysis::{Analysis, Options};
use slowhound_service::view;

use super::arguments::expecting;
use super::output::Output;
use super::remote;
use super::session::Session;
use super::sources::Sources;
use super::writing::Writing;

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
    #[arg(long = "cost", value_name = "SYSTEM=PRICE", value_parser = expecting(Options::parse_cost))]
    costs: Vec<(String, f64)>,
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = expecting(units::percent))]
    min_effect: f64,
    /// The share of regressions and improvements that may be false
    #[arg(long = "false-share", value_name = "PERCENT", default_value = "5%", value_parser = expecting(Options::parse_share))]
    false_share_pct: f64,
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

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    if !args.sources.names_any() {
        return Err(Error::input("there is nothing to analyse")
            .hint("name files, or stored results with --request, --import or --kernel"));
    }
    let filters = view::Filters {
        base: args.base.unwrap_or_default(),
        across: args.across,
        under_test: args.under_test,
        cost: args.costs.iter().map(|(system, price)| format!("{system}={price}")).collect(),
        min_effect: Some(args.min_effect),
        false_share: Some(args.false_share_pct),
        system: args.filters.systems,
        only: args.filters.only,
        except: args.filters.except,
        hide_noisy: args.filters.hide_noisy,
        hide_incomplete: args.filters.hide_incomplete,
        hide_little_changed: args.filters.hide_little_changed,
        drop_outliers: args.filters.drop_outliers,
    };
    if let Some(lab) = &session.remote {
        let path = format!("comparison?{}&{}", args.sources.query()?, remote::query(&filters)?);
        return args.writing.fetch(session, lab, &path).await;
    }
    let (results, names) = args.sources.read(session, &args.writing.destination).await?;
    let analysis = Analysis::of(results, filters.options()?)?;
    args.writing.output(&analysis.document(&format!("From {names}.")), analysis.json())
}
