//! `slowhound worker`

use slowhound_model::error::{Error, Result};
use slowhound_runner::build::Sandbox;
use slowhound_service::lab::MACHINES;
use slowhound_service::queue::Executor;
use slowhound_service::workers::WorkerPool;
use tracing::{info, warn};

use super::output::Output;
use super::session::Session;

/// With no option, it takes every executor.
#[derive(clap::Args)]
pub struct Args {
    /// Build kernels, as all of the lab's `builders` or as those with these numbers, from 0
    #[arg(long, value_name = "N,...", num_args = 0.., require_equals = true, value_delimiter = ',')]
    builder: Option<Vec<usize>>,
    /// Drive this machine, or all of this pool; may be repeated
    #[arg(long = "machine", value_name = "NAME")]
    machines: Vec<String>,
}

pub async fn run(session: &Session, Args { mut builder, mut machines }: Args) -> Result<Output> {
    let app = session.app_without_trees().await?;
    let settings = &app.lab.settings;
    if builder.is_none() && machines.is_empty() {
        (builder, machines) =
            (Some(Vec::new()), MACHINES.names(&app.lab.root).into_iter().collect());
    }
    let builders = match builder {
        Some(numbers) if numbers.is_empty() => (0..settings.builders).collect(),
        numbers => numbers.unwrap_or_default(),
    };
    if let Some(number) = builders.iter().find(|&&number| number >= settings.builders) {
        let hint = format!("they count from 0, and `builders` is {}", settings.builders);
        return Err(Error::input(format!("the lab has no builder {number}")).hint(hint));
    }
    if !builders.is_empty() {
        Sandbox::warning().await.inspect(|it| warn!("{it}"));
    }
    let mut executors: Vec<Executor> = builders.into_iter().map(Executor::Builder).collect();
    for name in settings.pools.spelt_out(&machines) {
        executors.push(Executor::Machine(app.lab.machine(name)?.name.clone()));
    }
    app.artifacts().require_objects().await?;
    let queues = Vec::from_iter(executors.iter().map(Executor::queue));
    info!("waiting for tasks on {}", queues.join(", "));
    let mut workers = WorkerPool::default();
    workers.start(&app.worker(), executors);
    match app.admin().keep_host_tidy().await {}
}
