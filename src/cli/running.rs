//! The options with which `compare` and `bisect` measure a command in place of a job.

use slowhound_model::request::CommandFacts;
use slowhound_model::text::units::Parsed;
use slowhound_stats::Better;

use super::arguments::expecting;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Measuring a command instead of a job")]
pub struct Running {
    /// A shell command whose last line is a number. It runs in a checkout of $SLOWHOUND_COMMIT, and
    /// exits with 125 if that cannot be tested
    #[arg(value_name = "CMD", id = "measured", long = "run", group = "own")]
    #[arg(conflicts_with_all = ["jobs", "cases", "machines", "overrides", "profile"], value_parser = expecting(command_line))]
    run: Option<String>,
    /// A shell command that runs once for each commit, before its first run
    #[arg(long, value_name = "CMD", requires = "measured", value_parser = expecting(command_line))]
    build: Option<String>,
    /// What a commit's first run costs beyond a later one, in runs [default: as measured]
    #[arg(long, value_name = "RUNS", requires = "measured", value_parser = expecting(runs))]
    build_cost: Option<f64>,
    /// Check nothing out, and run the commands in this directory
    #[arg(long, requires = "measured")]
    no_checkout: bool,
}

fn command_line(text: &str) -> Parsed<String> {
    if text.trim().is_empty() { Err("a command") } else { Ok(text.to_owned()) }
}

fn runs(text: &str) -> Parsed<f64> {
    let runs = text.parse().ok().filter(|runs| (0.0..=1e6).contains(runs));
    runs.ok_or("a number of runs from 0 to 1000000")
}

impl Running {
    /// clap lets those pass without `--run` if an option is there that excludes it.
    pub fn has_options(&self) -> bool {
        self.build.is_some() || self.build_cost.is_some() || self.no_checkout
    }

    pub fn command(&self, better: Option<Better>) -> Option<CommandFacts> {
        Some(CommandFacts {
            run: self.run.clone()?,
            build: self.build.clone(),
            better: better?,
            build_cost: self.build_cost,
            checkout: !self.no_checkout,
        })
    }
}
