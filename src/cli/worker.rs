//! `slowhound worker`

use slowhound_model::error::{Error, Result};
use slowhound_runner::build::Sandbox;
use slowhound_service::lab::MACHINES;
use slowhound_service::work::{Crew, Post};
use tracing::{info, warn};

use super::Output;
use super::session::Session;

/// With no option, it takes every post.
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
    let site = session.site_without_trees().await?;
    let settings = &site.lab.settings;
    if builder.is_none() && machines.is_empty() {
        (builder, machines) =
            (Some(Vec::new()), MACHINES.names(&site.lab.root).into_iter().collect());
    }
    let builders = match builder {
        Some(numbers) if numbers.is_empty() => (0..settings.builders).collect(),
        numbers => numbers.unwrap_or_default(),
    };
    if let Some(number) = builders.iter().find(|&&number| number >= settings.builders) {
        let error = Error::input(format!("the lab has no builder {number}"));
        return Err(
            error.hint(format_args!("they count from 0, and `builders` is {}", settings.builders))
        );
    }
    if !builders.is_empty() {
        Sandbox::warning().await.inspect(|it| warn!("{it}"));
    }
    let mut posts: Vec<Post> = builders.into_iter().map(Post::Builder).collect();
    for name in settings.pools.spelt_out(&machines) {
        posts.push(Post::Machine(site.lab.machine(name)?.name.clone()));
    }
    site.require_objects().await?;
    info!("waiting for tasks on {}", posts.iter().map(Post::queue).collect::<Vec<_>>().join(", "));
    let mut crew = Crew::default();
    crew.staff(site, posts);
    match site.keep_host_tidy().await {}
}
