//! The commands of one build, which share a log, a deadline and a sandbox.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use slowhound_model::error::Error;
use slowhound_model::text::format;
use slowhound_os::process::{self, Group};
use tokio::process::Command;

use super::sandbox::Jail;
use super::workspace::{Attempt, BuildError};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Steps {
    pub log: PathBuf,
    pub timeout: Duration,
    pub started: Instant,
    pub jail: Option<Jail>,
}

impl Steps {
    pub(super) async fn run(&self, command: &mut Command) -> Attempt<()> {
        let mut confined = self.jail.as_ref().map(|it| it.around(command)).transpose()?;
        let command = confined.as_mut().unwrap_or(command);
        process::log_to(command, &self.log)?;
        let (mut group, mut watchdog) = (Group::new()?, self.jail.as_ref().map(Jail::watchdog));
        group.start(command)?;
        loop {
            match group.wait(LOOK_EVERY).await? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(BuildError::Failed(status)),
                None if self.started.elapsed() > self.timeout => {
                    let limit = format::duration(self.timeout);
                    let error = Error::lab(format!("the build did not end within {limit}"));
                    return Err(error.hint("raise `build.timeout` if it needs longer").into());
                }
                None => {}
            }
            let watched = watchdog.as_mut().zip(group.running_id());
            if let Some(what) = watched.and_then(|(it, id)| it.excess_of(id)) {
                return Err(BuildError::Excess(what));
            }
        }
    }
}
