//! Follows an agent through its plan, wherever it runs, and holds it to its deadlines.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use slowhound_agent::wire::{self, Action, Launch, Message, Plan};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::job::Procedure;
use slowhound_model::text::{self, format};
use slowhound_os::process::Group;
use tokio::process::Command;

use super::console;
use super::driver::BootSpec;
use super::outcome::Observed;
use super::programs::KitCopy;

/// In the boot's directory: the agent's messages.
pub const RESULTS: &str = "results";

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A kernel that prints without end must not fill the disk.
pub const MAX_CONSOLE_BYTES: u64 = 32 << 20;

/// A boot whose console still prints may take this many times the machine's timeout. No longer,
/// since a kernel that is stuck often says so every minute.
const SLOWEST_BOOT: u32 = 10;

/// A guest that the host slows down more than this many times is given up, as the lab's fault.
const SLOWEST_HOST: u32 = 20;

pub fn is_flooded(log: &Path) -> bool {
    fs::metadata(log).is_ok_and(|file| file.len() > MAX_CONSOLE_BYTES)
}

pub struct Watched {
    pub ending: Ending,
    pub observed: Observed,
    pub is_done: bool,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(ExitStatus),
    /// Hardware crashed or reset, or its connection ended.
    Stopped,
    Silent(Duration),
    Flooded,
}

/// What fills [`RESULTS`].
pub trait Source {
    /// None if it goes on after `patience`.
    fn ending(&mut self, patience: Duration)
    -> impl Future<Output = Result<Option<Ending>>> + Send;

    /// How long the host has kept it waiting for a CPU so far.
    fn run_delay(&self) -> Duration {
        Duration::ZERO
    }
}

impl Source for Group {
    async fn ending(&mut self, patience: Duration) -> Result<Option<Ending>> {
        Ok(self.wait(patience).await?.map(Ending::Exited))
    }

    fn run_delay(&self) -> Duration {
        Group::run_delay(self)
    }
}

/// `place_of` says where the agent will find a kit's directory. `modules_of` gives the files to
/// load for a module, in order.
pub fn plan_of(
    spec: &BootSpec,
    place_of: impl Fn(&KitCopy) -> PathBuf,
    mut modules_of: impl FnMut(&str) -> Result<Vec<String>>,
) -> Result<Plan> {
    let locate = |launch: &mut Launch| {
        if let Some(name) = &launch.kit {
            let program = spec.programs.iter().find(|program| program.kit.name == *name);
            let program = program.ok_or_else(|| Error::lab(format!("no copy of {name}")))?;
            (launch.kit, launch.loader) =
                (Some(place_of(program).display().to_string()), program.loader.clone());
        }
        Ok::<(), Error>(())
    };
    let mut cases = Vec::new();
    for mut case in spec.cases.iter().map(|procedure| procedure.plan()) {
        for mut action in std::mem::take(&mut case.setup) {
            match &mut action {
                Action::Load { module } => {
                    let files = modules_of(module)?.into_iter();
                    case.setup.extend(files.map(|module| Action::Load { module }));
                    continue;
                }
                Action::Run { launch, undo } => {
                    [launch].into_iter().chain(undo).try_for_each(locate)?
                }
                _ => {}
            }
            case.setup.push(action);
        }
        case.steps.iter_mut().try_for_each(|step| locate(&mut step.launch))?;
        cases.push(case);
    }
    Ok(Plan { seed: spec.seed.into(), profiler: spec.profiler, cases })
}

/// The longest that the agent may work on the case without a word.
fn longest_silence(case: &Procedure) -> Duration {
    let steps = case.script.invocations.iter().map(|invocation| invocation.step.deadline);
    let actions = case.preparation.actions();
    let tools = actions.iter().filter(|action| matches!(action, Action::Run { .. })).count() as u32;
    // One more for the rest, such as writing back what the benchmark left in the cache.
    let set_up = wire::TOOL_DEADLINE * (tools + u32::from(!actions.is_empty()));
    steps.max().unwrap_or_default() + set_up
}

/// Runs `host`, which writes the agent's messages to [`RESULTS`].
pub async fn watch(
    host: &mut Command,
    spec: &BootSpec<'_>,
    timeout: Duration,
    slack: u32,
) -> Result<Watched> {
    let mut group = Group::new()?;
    group.start(host)?;
    follow(group, spec, timeout, slack).await
}

/// The agent may stay silent for `timeout`, plus `slack` times the deadline of what it is executing.
/// The time in which a guest waits for a CPU does not count.
pub async fn follow(
    mut source: impl Source,
    spec: &BootSpec<'_>,
    timeout: Duration,
    slack: u32,
) -> Result<Watched> {
    let path = spec.directory.join(RESULTS);
    let results = File::options().append(true).create(true).read(true).open(&path);
    let mut results = BufReader::new(results.or_lab_at("create", &path)?);
    let (mut observed, mut is_done) = (Observed::before(spec.cases.len()), false);
    let (mut line, mut patience, mut printed) = (Vec::new(), timeout, 0);
    let (started, mut run_delay) = (Instant::now(), Duration::ZERO);
    // By the guest's share of the time, and by the host's clock.
    let mut heard = (Duration::ZERO, started);

    let ending = loop {
        let exited = source.ending(LOOK_EVERY).await?;
        run_delay = run_delay.max(source.run_delay());
        let now = (started.elapsed().saturating_sub(run_delay), Instant::now());
        while results.read_until(b'\n', &mut line).or_lab_at("read", &path)? > 0
            && line.ends_with(b"\n")
        {
            let text = String::from_utf8_lossy(&line);
            let message = wire::decode(text.trim_end_matches(['\r', '\n']));
            line.clear();
            if let Some(Message::Fault { reason }) = &message {
                return Err(Error::lab(format!("the agent failed: {}", text::one_line(reason))));
            }
            is_done |= message == Some(Message::Done);
            let case = message.and_then(|message| observed.take(message, &spec.cases));
            let case = case
                .ok_or_else(|| Error::lab(format!("a message in {} is damaged", path.display())))?;
            // More of this case, or the next one: allow for either.
            let silences = spec.cases.iter().skip(case).take(2).map(|case| longest_silence(case));
            (heard, patience) = (now, timeout + silences.max().unwrap_or_default() * slack);
        }
        let console = fs::metadata(spec.directory.join(console::FILE)).map_or(0, |it| it.len());
        let is_booting = observed.release.is_none() && now.0 < timeout * SLOWEST_BOOT;
        if std::mem::replace(&mut printed, console) != console && is_booting {
            heard = now;
        }
        match exited {
            Some(ending) => break ending,
            None if now.0.saturating_sub(heard.0) > patience => break Ending::Silent(patience),
            None if now.1 - heard.1 > patience * SLOWEST_HOST => {
                let waited = format::duration(now.1 - heard.1);
                return Err(Error::lab(format!(
                    "the host is too busy: the guest had almost no CPU time in {waited}"
                )));
            }
            None if console > MAX_CONSOLE_BYTES => break Ending::Flooded,
            None => {}
        }
    };
    Ok(Watched { ending, observed, is_done })
}

impl Watched {
    /// How the plan was cut short, if it was.
    pub fn unfinished(&self) -> Option<String> {
        let when =
            if self.observed.release.is_some() { "during a benchmark" } else { "while booting" };
        (!self.is_done).then(|| self.ending.told(when))
    }
}

impl Ending {
    pub fn told(self, when: &str) -> String {
        match self {
            Self::Exited(_) | Self::Stopped => format!("stopped {when}"),
            Self::Silent(patience) => {
                format!("hung {when}: no sign of life in {}", format::duration(patience))
            }
            Self::Flooded => format!("flooded its console {when}"),
        }
    }

    pub fn is_hang(self) -> bool {
        matches!(self, Self::Silent(_) | Self::Flooded)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Is silent for a second, of which it waits `run_delay` for a CPU. It stops at the next look.
    struct Slow {
        console: Option<File>,
        prints: &'static str,
        run_delay: Duration,
    }

    impl Source for Slow {
        async fn ending(&mut self, _: Duration) -> Result<Option<Ending>> {
            let Some(mut console) = self.console.take() else { return Ok(Some(Ending::Stopped)) };
            tokio::time::sleep(Duration::from_secs(1)).await;
            console.write_all(self.prints.as_bytes()).unwrap();
            Ok(None)
        }

        fn run_delay(&self) -> Duration {
            self.run_delay
        }
    }

    async fn is_hang(prints: &'static str, run_delay: Duration, timeout_ms: u64) -> Result<bool> {
        let directory = tempfile::tempdir().unwrap();
        let console = File::create(directory.path().join(console::FILE)).ok();
        let agent = KitCopy::default();
        let spec = BootSpec::bare(&agent, directory.path());
        let guest = Slow { console, prints, run_delay };
        Ok(follow(guest, &spec, Duration::from_millis(timeout_ms), 1).await?.ending.is_hang())
    }

    #[tokio::test]
    async fn a_boot_that_still_prints_is_not_hung_until_it_has_taken_far_too_long() {
        assert_eq!(is_hang("still booting\n", Duration::ZERO, 900).await, Ok(false));
        assert_eq!(is_hang("still booting\n", Duration::ZERO, 90).await, Ok(true));
    }

    #[tokio::test]
    async fn a_guest_that_waits_for_a_cpu_is_not_hung() {
        assert_eq!(is_hang("", Duration::ZERO, 900).await, Ok(true));
        assert_eq!(is_hang("", Duration::MAX, 900).await, Ok(false));
        let error = is_hang("", Duration::MAX, 40).await.unwrap_err();
        assert!(error.message.contains("the host is too busy"), "{error}");
    }

    #[tokio::test]
    async fn the_host_tells_how_long_a_process_has_waited_for_a_cpu() {
        // Two loops on one CPU keep each other waiting.
        let script = "cpu=$(taskset -pc $$ | grep -o '[0-9]*$'); taskset -pc $cpu $$ > /dev/null
                      while :; do :; done & while :; do :; done";
        let mut group = Group::new().unwrap();
        group.start(Command::new("sh").args(["-c", script])).unwrap();
        for _ in 0..600 {
            assert!(group.ending(LOOK_EVERY).await.unwrap().is_none());
            if Source::run_delay(&group) > Duration::from_millis(200) {
                return;
            }
        }
        panic!("it has not waited at all");
    }
}
