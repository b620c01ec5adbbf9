//! The requests that the planner for watching starts from.

use futures::future::OptionFuture;
use slowhound_model::error::{Error, Result};
use slowhound_model::request::{Ends, Kernel, Origin, Profiling, Question, Request, Scope};
use slowhound_model::submission::{Aim, Submission};
use slowhound_planner::triage::{DraftSpec, Length};
use slowhound_stats::bisect::Graph;

use super::draft::{DraftOptions, Drafter};
use crate::artifacts::Artifacts;

impl Drafter<'_> {
    pub async fn template(&self, spec: DraftSpec) -> Result<Request> {
        let nowhere = || Kernel::of(Default::default(), 0);
        let measuring = Question::Measure { kernel: nowhere(), boots: 0 };
        let ends = Ends { base: nowhere(), head: nowhere() };
        let bisecting =
            Question::Bisect { ends, graph: Graph::new(&[]), scope: Scope::Every, alert: None };
        let origin =
            |tree: String| Origin { tree, branch: String::new(), base_release: String::new() };
        match spec {
            DraftSpec::Tree { tree, machine, length } => {
                let max_runtime =
                    (length == Length::Short).then_some(self.lab.settings.screening.runtime);
                let (jobs, machines) = (&self.lab.tree(&tree)?.jobs, [machine]);
                let options = DraftOptions::plainly(self.lab, jobs, &machines);
                let draft = self.draft(DraftOptions { max_runtime, ..options }).await?;
                self.complete(&draft, measuring, Some(origin(tree))).await
            }
            DraftSpec::Bisection { tree, machine, home } => {
                let machines = self.inventory.sharers(&machine, &home, &tree).await?;
                let jobs = &self.lab.tree(&tree)?.jobs;
                let draft = self.draft(DraftOptions::plainly(self.lab, jobs, &machines)).await?;
                self.complete(&draft, bisecting, Some(origin(tree))).await
            }
            DraftSpec::Finding { finding, request, machine, tree, submission } => {
                let (stored, machines) = (self.store.finding(finding).await?, [machine]);
                let seen = stored.sightings().find(|it| it.request == request);
                let finding = seen.unwrap_or(&stored.finding);
                let mut metric = finding.shown.result().map(|it| &*it.metric);
                let mut then = self.store.request(request).await?;
                then.cases.retain(|case| metric.is_none() || case.name == finding.case.name);
                let submission = OptionFuture::from(submission.map(|id| self.store.submission(id)));
                let submission = submission.await.transpose()?;
                let variation = submission.as_ref().and_then(Submission::variation);
                if let Some(variation) = variation {
                    let catalog = self.lab.catalog()?;
                    then.cases = vec![
                        variation.applied_to(&finding.case, catalog.find(&finding.case.suite)?)?,
                    ];
                    // Another machine or another test may not have that one.
                    metric = None;
                }
                let options = DraftOptions::plainly(self.lab, &[], &machines);
                let options = DraftOptions { metric, profiling: Some(Profiling::Off), ..options };
                let draft = self.draft_again(&then, options).await?;
                let mut request = self.complete(&draft, measuring, tree.map(origin)).await?;
                request.is_private =
                    variation.is_some() && !submission.iter().any(|it| it.channel.is_mail());
                Ok(match &submission {
                    Some(submission) => Artifacts::on_behalf_of(submission, request),
                    None => request,
                })
            }
            DraftSpec::Submission { submission, machine } => {
                let (submission, machines) = (self.store.submission(submission).await?, [machine]);
                let Aim::Review { jobs, program, .. } = &submission.aim else {
                    return Err(Error::lab(format!("submission {} names no job", submission.id)));
                };
                let options = DraftOptions::plainly(self.lab, jobs, &machines);
                let draft =
                    self.draft(DraftOptions { program: program.as_ref(), ..options }).await?;
                let request = self.complete(&draft, bisecting, None).await?;
                Ok(Artifacts::on_behalf_of(&submission, request))
            }
        }
    }
}
