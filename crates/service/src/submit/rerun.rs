//! `#slowhound rerun`: a finding's two kernels on another machine, with other parameters or options.

use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::id::SubmissionId;
use slowhound_model::job::Case;
use slowhound_model::submission::{Addressee, Aim, Sandboxing, Submission, SubmittedVia};
use slowhound_model::text::format;
use slowhound_model::variation::Variation;
use slowhound_os::clock;

use super::base::base;
use super::filing;
use crate::app::App;

pub enum Asker {
    Owner(SubmittedVia),
    /// The Message-ID of a reply, and who gets the answer.
    Sender(String, Addressee),
}

pub async fn submit_rerun(
    app: &App,
    stored: &StoredFinding,
    variation: Variation,
    asker: Asker,
) -> Result<Submission> {
    let (finding, lab) = (&stored.finding, &app.lab);
    let (Some(before), Some(_), None) = (finding.base(), finding.shown.result(), &finding.command)
    else {
        return Err(Error::input("this finding has no two kernels that could be measured again"));
    };
    let (before, after) = (before.clone(), finding.built().clone());
    if app.mirror.existing(vec![before.clone(), after.clone()]).await?.len() < 2 {
        return Err(Error::input("the lab no longer has the commits that it measured"));
    }
    let machine = lab.machine(variation.machine.as_ref().unwrap_or(&finding.machine.name))?;
    let (catalog, tree) =
        (lab.catalog()?, lab.tree_if_any(finding.origin.as_ref().map(|it| &*it.tree)));
    let suite = catalog.find(&finding.case.suite)?;
    let time_of = |case: &Case| case.procedure(suite, &machine.hardware).estimate();
    let (time, longest) = (
        time_of(&variation.applied_to(&finding.case, suite)?),
        time_of(&finding.case).max(lab.settings.screening.time),
    );
    let is_owners = matches!(asker, Asker::Owner(_));
    if time > longest && !is_owners {
        let (time, longest) = (format::duration(time), format::duration(longest));
        return Err(Error::input(format!(
            "each boot would take {time}, and a reply may ask for {longest}"
        )));
    }
    if !variation.options.is_empty()
        && finding.build.as_ref().is_none_or(|it| it.compiler.is_none())
    {
        return Err(Error::input(
            "the lab builds with a command of its own, which takes no option",
        ));
    }
    // Kernels with other options must serve no other request.
    let mut sandbox = (!variation.options.is_empty()).then_some(Sandboxing { seed: None });
    if let Some(id) = finding.submission {
        sandbox = sandbox.or(app.store.submission(id).await?.sandbox);
    }
    let machines = vec![machine.name.clone()];
    filing::require_place_for(app, &machines, sandbox.is_none()).await?;
    let (channel, source, answer_to) = match asker {
        Asker::Owner(channel) => (channel, format!("finding {}", stored.id), None),
        Asker::Sender(mail, addressee) => (SubmittedVia::Reply, mail, Some(addressee)),
    };
    let submission = Submission {
        id: SubmissionId::default(),
        title: format!("a rerun of finding {} {variation}", stored.id).trim_end().to_owned(),
        line: digest::of_value(&(&channel, &source, &variation)).to_string(),
        version: 1,
        channel,
        source,
        base: base(&before, "the finding's", false),
        head: after,
        commits: Vec::new(),
        sandbox,
        aim: Aim::Rerun { finding: stored.id, variation },
        machines,
        answer_to,
        filed_at: clock::now(),
        link_key: None,
        conclusion: None,
    };
    filing::file(app, submission, tree.filter(|_| !is_owners).map(|it| &*it.name)).await
}
