//! `slowhound bisect`

use super::measuring::{self, Judging, What};
use super::{Output, Session, answer};
use crate::error::{Error, Result};
use crate::plan::{Ends, Kernel, Question, Scope};

#[derive(clap::Args)]
pub struct Args {
    /// A revision from before the change
    good: String,
    /// A revision that has it
    bad: String,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    judging: Judging,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site().await?;
    let draft = args.what.draft(site, &args.judging).await?;
    draft.require_booting()?;
    let good = args.what.resolve(&args.good, "not a revision").await?;
    let bad = args.what.resolve(&args.bad, "not a revision").await?;
    args.what.copy(site, &[&good, &bad]).await?;
    let graph = site.mirror.graph(&good, &bad).await?;
    if graph.candidates().is_empty() {
        let error = Error::input(format!("{} has no commit that {} lacks", args.bad, args.good));
        return Err(error.hint("give the older revision first, for an improvement too"));
    }
    let ends = Ends { base: Kernel::Commit(good), head: Kernel::Commit(bad) };
    let heading =
        format!("good     {} ({})\nbad      {} ({})\n", args.good, ends.base, args.bad, ends.head);
    let request =
        site.complete(&draft, Question::Bisect { ends, graph, scope: Scope::Worst }, None).await?;
    let title = format!("bisect {} {}", args.good, args.bad);
    let (id, answer) = measuring::answer(session, site, &request, &title).await?;
    let (text, json) = answer::bisection(site, id, &answer).await?;
    Ok(Output { text: heading + &text, json, status: args.judging.status(&answer) })
}
