//! `slowhound compare`

use super::measuring::{self, Judging, What};
use super::running::Running;
use super::{Output, Session, answer};
use crate::error::Result;
use crate::plan::{Ends, Question};

#[derive(clap::Args)]
pub struct Args {
    /// The kernel to compare against
    base: String,
    /// The kernel under test
    head: String,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    running: Running,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let site = session.site().await?;
    let draft = args.what.draft(site, &args.running, &args.judging).await?;
    let [base, head] = args.what.kernels(site, &draft, [&args.base, &args.head]).await?;
    let heading = format!("base     {} ({base})\nhead     {} ({head})\n", args.base, args.head);
    let request =
        site.complete(&draft, Question::Compare { ends: Ends { base, head } }, None).await?;
    let title = format!("compare {} {}", args.base, args.head);
    let (id, answer) = measuring::answer(session, site, &request, &title).await?;
    Ok(Output {
        text: heading
            + &answer::machine_lines(&request)
            + &answer::comparison_text(&request, &answer),
        json: answer::common_json(id, &request, &answer),
        status: args.judging.status(&answer),
    })
}
