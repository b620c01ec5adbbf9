//! `--program`, with which a command measures the user's own benchmark in place of a job.

use std::path::PathBuf;

use slowhound_model::arch;
use slowhound_model::error::{Error, Result};
use slowhound_model::suite::Program;
use slowhound_model::text::{self, units::Parsed};
use slowhound_service::app::App;
use slowhound_stats::Better;

use super::arguments::expecting;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Measuring a program of your own instead of a job")]
#[command(group = clap::ArgGroup::new("own").requires("better"))]
pub struct OwnProgram {
    /// A C file, an executable or a script whose last line is a number. It runs in the guest
    #[arg(long, value_name = "FILE", group = "own", conflicts_with = "jobs")]
    program: Option<String>,
    /// Which way that number is better
    #[arg(long, value_name = "higher|lower", requires = "own", conflicts_with = "jobs", value_parser = expecting(direction))]
    pub better: Option<Better>,
    /// The program's arguments. They may also follow FILE within quotes
    #[arg(last = true, requires = "program", conflicts_with = "jobs")]
    arguments: Vec<String>,
}

fn direction(text: &str) -> Parsed<Better> {
    let both = [Better::Higher, Better::Lower];
    both.into_iter().find(|it| it.word() == text).ok_or("higher or lower")
}

impl OwnProgram {
    pub fn is_given(&self) -> bool {
        self.program.is_some()
    }

    /// Gives the lab its copy.
    pub async fn keep(&self, app: &App, machines: &[String]) -> Result<Option<Program>> {
        let Some((written, better)) = self.program.as_ref().zip(self.better) else {
            return Ok(None);
        };
        let (mut path, mut arguments) = (PathBuf::from(written), Vec::new());
        if !path.exists() {
            let unreadable =
                || Error::input(format!("there is no file `{}`", text::one_line(written)));
            arguments = shlex::split(written).filter(|it| !it.is_empty()).ok_or_else(unreadable)?;
            path = arguments.remove(0).into();
        }
        arguments.extend(self.arguments.clone());
        let first = app.lab.settings.pools.spelt_out(machines).into_iter().next();
        let arch = first.map_or(Ok(arch::NATIVE), |it| app.lab.machine(it).map(|it| it.arch))?;
        let digest = app.lab.programs(arch).take_program(&path).await?.digest;
        app.artifacts().share_programs(&[]).await?;
        let file = text::one_line(&path.file_name().unwrap_or_default().to_string_lossy());
        Ok(Some(Program { file, arguments, better, digest }))
    }
}
