//! `slowhound summary`

use slowhound_model::error::Result;
use slowhound_service::queries::Audience;

use super::output::Output;
use super::remote::segment;
use super::session::Session;
use super::writing::Writing;

#[derive(clap::Args)]
pub struct Args {
    /// A release, a candidate or a point release, such as v6.13; the next release need not be
    /// tagged yet. Or the `uname -r` of imported results
    release: String,
    /// The release to hold it against [default: the one before it]
    #[arg(long, value_name = "RELEASE")]
    base: Option<String>,
    /// Leave out what only private trees and submitters have
    #[arg(long)]
    public: bool,
    #[command(flatten)]
    writing: Writing,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    if let Some(lab) = &session.remote {
        let base = segment(args.base.as_deref().unwrap_or_default());
        let path =
            format!("releases/{}?base={base}&public={}", segment(&args.release), args.public);
        return args.writing.fetch(session, lab, &path).await;
    }
    let audience = if args.public { Audience::PUBLIC } else { Audience::Lab };
    let app = session.app().await?;
    let (queries, release, base) = (app.queries(), &args.release, args.base.as_deref());
    let written = match queries.summary(release, base, &audience).await {
        Ok(summary) => summary.write(),
        Err(error) => queries.summary_of_imports(release, base, &audience, error).await?,
    };
    args.writing.output(&written.document, written.json)
}
