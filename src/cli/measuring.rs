//! What `compare`, `bisect` and `run` share: their options, and getting an answer.

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::job::Override;
use slowhound_model::request::{Answer, Kernel, Limits, Profiling, Request};
use slowhound_model::suite::Program;
use slowhound_model::text::{self, units};
use slowhound_model::ticket::Class;
use slowhound_os::sync::locked;
use slowhound_runner::git::UserRepository;
use slowhound_service::app::App;
use slowhound_service::lab::DEFAULT_MACHINE;
use slowhound_service::queue::Executor;
use slowhound_service::scheduling::{Draft, DraftOptions};
use slowhound_service::workers::WorkerPool;
use slowhound_stats::CommitId;
use tokio::sync::OnceCell;
use tracing::{info, warn};

use super::arguments::{expecting, resolve};
use super::program::OwnProgram;
use super::running::Running;
use super::session::Session;

const PROFILINGS: [(&str, Profiling); 4] = [
    ("exact", Profiling::Exact),
    ("perf", Profiling::Perf),
    ("ticks", Profiling::Ticks),
    ("off", Profiling::Off),
];

#[derive(clap::Args)]
pub struct What {
    /// A job's name or file; may be repeated
    #[arg(long = "job", value_name = "JOB")]
    pub jobs: Vec<String>,
    /// Only this case of the job; may be repeated
    #[arg(long = "case", value_name = "NAME")]
    cases: Vec<String>,
    /// Change a key of the job, wherever it stands; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Show where the kernel spends its time; `exact` becomes `perf` on a machine that cannot count.
    /// A counted machine does so by itself, and `bisect` on any
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "exact")]
    #[arg(value_parser = PossibleValuesParser::new(PROFILINGS.map(|it| it.0)))]
    profile: Option<String>,
    /// The machine to run on; repeat it, or name a pool, for like machines that share the work
    #[arg(long = "machine", value_name = "NAME", default_value = DEFAULT_MACHINE)]
    machines: Vec<String>,
    /// The git repository in which revisions are looked up; it is only read
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub repo: PathBuf,
    #[command(flatten)]
    own: OwnProgram,
    #[arg(skip)]
    program: OnceCell<Option<Program>>,
}

#[derive(clap::Args, Default)]
pub struct Judging {
    /// Judge this metric, instead of each suite's headline ones
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// The smallest change worth reporting [default: the lab's, 1%]
    #[arg(long, value_name = "PERCENT", value_parser = expecting(units::percent))]
    pub min_effect: Option<f64>,
    /// The most boots for one comparison [default: the lab's, 60]
    #[arg(long, value_name = "N", value_parser = expecting(Limits::parse_max_boots))]
    max_boots: Option<usize>,
    /// Exit with 1 for a regression, and 4 if a case is inconclusive or not covered
    #[arg(long)]
    check: bool,
}

impl Judging {
    pub fn status(&self, answer: &Answer) -> u8 {
        match self.check {
            true if answer.shows_regression() => 1,
            true if !answer.is_complete() => 4,
            _ => 0,
        }
    }

    /// Of several answers. A regression outranks a gap.
    pub fn status_of_all<'a>(&self, answers: impl IntoIterator<Item = &'a Answer>) -> u8 {
        answers.into_iter().map(|it| self.status(it)).filter(|&it| it > 0).min().unwrap_or(0)
    }

    pub fn limits(&self, app: &App) -> Limits {
        let lab = app.lab.settings.limits();
        Limits {
            min_effect_pct: self.min_effect.unwrap_or(lab.min_effect_pct),
            max_boots: self.max_boots.unwrap_or(lab.max_boots),
        }
    }
}

impl What {
    pub async fn draft(&self, app: &App, running: &Running, judging: &Judging) -> Result<Draft> {
        match running.command(self.own.better) {
            Some(command) => {
                Ok(Draft::of_command(command, judging.metric.as_deref(), judging.limits(app)))
            }
            None if running.has_options() => {
                Err(Error::input("--build, --build-cost and --no-checkout are only for --run"))
            }
            None => {
                app.drafter().draft(self.options(app, judging, &self.overrides()?).await?).await
            }
        }
    }

    pub fn overrides(&self) -> Result<Vec<Override>> {
        self.overrides.iter().map(|text| Override::parse(text)).collect()
    }

    pub async fn options<'a>(
        &'a self,
        app: &App,
        judging: &'a Judging,
        overrides: &'a [Override],
    ) -> Result<DraftOptions<'a>> {
        if self.jobs.is_empty() && !self.own.is_given() {
            let error = Error::input("there is nothing to measure");
            return Err(error.hint(
                "give --job <JOB>, or --program <FILE>; `slowhound jobs list` has the names",
            ));
        }
        let profiling = PROFILINGS.iter().find(|it| self.profile.as_deref() == Some(it.0));
        Ok(DraftOptions {
            jobs: &self.jobs,
            program: self
                .program
                .get_or_try_init(|| self.own.keep(app, &self.machines))
                .await?
                .as_ref(),
            cases: &self.cases,
            overrides,
            metric: judging.metric.as_deref(),
            profiling: profiling.map(|it| it.1),
            machines: &self.machines,
            follows_smp: true,
            limits: judging.limits(app),
            max_runtime: None,
        })
    }

    /// A name is an image or a package if there is such a file, else a revision, else an unpacked tree.
    pub async fn kernels(&self, app: &App, draft: &Draft, names: &[String]) -> Result<Vec<Kernel>> {
        draft.require_booting()?;
        let mut kernels = Vec::new();
        for name in names {
            kernels.push(match (draft.is_of_command(), self.is_path(name).await) {
                (true, _) => Kernel::Commit(self.resolve(name, "not a revision").await?),
                (_, true) => app.drafter().keep_kernel(Path::new(name), draft).await?,
                _ => Kernel::Commit(self.resolve(name, "neither a file nor a revision").await?),
            });
        }
        let commits: Vec<&CommitId> = kernels.iter().filter_map(Kernel::commit).collect();
        self.copy(app, draft, &commits).await?;
        Ok(kernels)
    }

    /// A checkout may have a branch and a directory of one name, such as `mm`.
    pub async fn is_path(&self, name: &str) -> bool {
        Path::new(name).is_file()
            || Path::new(name).is_dir() && self.resolve(name, "").await.is_err()
    }

    pub async fn uncommitted(&self, app: &App, draft: &Draft) -> Result<Kernel> {
        // By `@`, of which `resolve` does not warn that it lacks them.
        let head = self.resolve("@", "not a commit").await?;
        self.copy(app, draft, &[&head]).await?;
        app.mirror.commit_changes(&self.repo, &head).await.map(Kernel::Commit)
    }

    pub async fn resolve(&self, name: &str, what_it_is_not: &str) -> Result<CommitId> {
        resolve(&self.repo, name, what_it_is_not).await
    }

    pub async fn copy(&self, app: &App, draft: &Draft, commits: &[&CommitId]) -> Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        app.mirror.copy_from(&UserRepository::open(&self.repo).await?, commits).await?;
        if draft.is_of_command() {
            app.mirror.copy_submodules(&self.repo).await?;
        }
        Ok(())
    }
}

/// Stores the request, or takes up an unfinished one that asks the same, and works until it is
/// answered. If another process holds an executor, its worker does that part.
pub async fn answer(
    session: &Session,
    app: &App,
    request: &Request,
    title: &str,
) -> Result<(RequestId, Answer)> {
    let id = app.store.open_request(request, &text::one_line(title)).await?;
    *locked(&session.request) = Some(id);
    let done = app.store.facts(id).await?;
    if !done.tasks.is_empty() {
        let boots = text::format::count(done.boots().count(), "boot");
        info!("carrying on with request {id}, after {boots}");
    }
    if app.store.request(id).await?.profiling != request.profiling {
        warn!(
            "request {id} keeps the `--profile` that it began with; to change that, run `slowhound cancel {id}` first"
        );
    }
    let mut workers = WorkerPool::default();
    for executor in Executor::needed_by(request) {
        // It may be only restarting, and this host may lack its compiler or its way to the machine.
        match app.inventory().foreign_host_of(&executor).await? {
            None => workers.start(&app.worker(), [executor]),
            Some(host) if app.leases.holder(&executor.queue()).await?.is_none() => {
                info!("{} waits for its worker on {host}", executor.queue());
            }
            Some(_) => {}
        }
    }
    let show = |progress| session.terminal.show(progress);
    Ok((id, app.scheduler().answer(id, Class::Submitted, request.command.as_ref(), &show).await?))
}

/// Of a request that is finished.
pub async fn stored_answer(app: &App, id: RequestId) -> Result<Answer> {
    let command = app.store.request(id).await?.command;
    app.scheduler().answer(id, Class::Submitted, command.as_ref(), &|_| {}).await
}
