//! `slowhound worker`

use tracing::info;

use super::{Output, Session};
use crate::error::Result;
use crate::lab::MACHINES;
use crate::work::{Crew, Post};

/// With no option, it takes every post.
#[derive(clap::Args)]
pub struct Args {
    /// Build kernels
    #[arg(long)]
    builder: bool,
    /// Drive this machine; may be repeated
    #[arg(long = "machine", value_name = "NAME")]
    machines: Vec<String>,
}

pub async fn run(session: &Session, Args { mut builder, mut machines }: Args) -> Result<Output> {
    let site = session.site().await?;
    if !builder && machines.is_empty() {
        (builder, machines) = (true, MACHINES.names(&site.lab.root).into_iter().collect());
    }
    for name in &machines {
        site.lab.machine(name)?;
    }
    let posts: Vec<Post> = (0..site.lab.settings.builders)
        .filter(|_| builder)
        .map(Post::Builder)
        .chain(machines.into_iter().map(Post::Machine))
        .collect();
    info!("waiting for tasks on {}", posts.iter().map(Post::queue).collect::<Vec<_>>().join(", "));
    let mut crew = Crew::default();
    crew.staff(site, posts);
    std::future::pending().await
}
