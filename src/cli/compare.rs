//! `slowhound compare`

use slowhound_model::error::Result;
use slowhound_model::request::{Ends, Question};

use super::measuring::{self, Judging, What};
use super::output::Output;
use super::running::Running;
use super::session::Session;
use super::writing::Form;
use super::{answer, vary};

#[derive(clap::Args)]
pub struct Args {
    /// The kernel to compare against
    base: String,
    /// The kernel under test
    #[arg(required_unless_present = "vary")]
    head: Option<String>,
    /// Compare one kernel with itself under these values of a job's key, or of `machine`; the
    /// first is the base, and a lone one is held against the default
    #[arg(long, value_name = "KEY=A,B,...", conflicts_with_all = ["head", "measured"])]
    vary: Option<String>,
    /// With --vary: show the answer as `analyze` does
    #[arg(long, requires = "vary", conflicts_with = "head")]
    format: Option<Form>,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    running: Running,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app().await?;
    if let Some(vary) = &args.vary {
        let format = args.format.map(Into::into);
        return vary::run(session, &args.base, vary, &args.what, &args.judging, format).await;
    }
    let names = [&*args.base, args.head.as_deref().unwrap_or_default()];
    let draft = args.what.draft(app, &args.running, &args.judging).await?;
    let [base, head] = args.what.kernels(app, &draft, names).await?;
    let heading = format!("base     {} ({base})\nhead     {} ({head})\n", names[0], names[1]);
    let question = Question::Compare { ends: Ends { base, head } };
    let request = app.drafter().complete(&draft, question, None).await?;
    let title = format!("compare {}", names.join(" "));
    let (id, answer) = measuring::answer(session, app, &request, &title).await?;
    let (why, json) = answer::explained(app, id, &request, &answer).await?;
    let text = heading + &answer::whole_text(&request, &answer) + &why;
    Ok(Output { text, json, status: args.judging.status(&answer) })
}
