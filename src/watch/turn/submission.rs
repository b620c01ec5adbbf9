//! A submission on one machine: its head against its base, and then whatever names the patch.

use super::{Next, Settled, Step, Stop, Turn, ends_of, names_of};
use crate::error::Code;
use crate::plan::{Answer, CONFIRMING_PAIRS, Kernel, Profiling, Question, Request, Scope};
use crate::submission::{Aim, Submission};
use crate::ticket::{Outcome, Stage};
use crate::work::{Asking, Site};

impl Turn<'_> {
    pub(super) async fn test_submission(&mut self, id: i64) -> Settled<Next> {
        let submission = self.site.store.submission(id).await?;
        self.ticket.notes.base = Some(("its base".to_owned(), submission.base.commit.clone()));
        let tested = match &submission.aim {
            Aim::Review { jobs, each } => self.review(&submission, jobs, *each).await,
            Aim::Fix { finding, good, bad } => {
                self.test_fix(&submission, *finding, [bad, good]).await
            }
        };
        match tested {
            Ok(()) => Ok(Next::Close(Outcome::Done)),
            Err(Stop::Error(error)) if error.code == Code::BadInput => Ok(Next::Fail(error)),
            Err(stop) => Err(stop),
        }
    }

    async fn answered(&self, stage: Stage, request: Request) -> Settled<Answer> {
        let step = Step { stage, template: &request, about: "" };
        match self.answer(&step).await? {
            Some((_, answer)) => Ok(answer),
            None => Err(self.ask(&step, request.clone(), self.ticket.class)),
        }
    }

    async fn review(&self, submission: &Submission, jobs: &[String], each: bool) -> Settled<()> {
        let (site, machines) = (self.site, [self.machine.clone()]);
        let (base, head) = (&submission.base.commit, &submission.head);
        let (ends, graph) = (ends_of(base, head), site.mirror.graph(base, head).await?);
        let question = Question::Bisect {
            ends: ends.clone(),
            graph: graph.clone(),
            scope: Scope::Regressions,
            alert: None,
        };
        let draft = site.draft(Asking::plainly(site, jobs, &machines)).await?;
        let whole = Site::on_behalf_of(submission, site.complete(&draft, question, None).await?);
        let comparison = self.answered(Stage::Bisect, whole.clone()).await?.comparison;

        let another = |question| Request {
            profiling: Profiling::Off,
            ..whole.narrowed(question, &names_of(&whole))
        };
        match &comparison.failures[..] {
            [] => {}
            [failure] if failure.kernel == ends.head => {
                let question = Question::Breakage { ends, graph, failure: failure.clone() };
                return self.answered(Stage::Breakage, another(question)).await.map(drop);
            }
            _ => return Ok(()),
        }
        if each && submission.commits.len() > 1 {
            let uncompiled = site.uncompiled(&whole).await?;
            for commit in submission
                .commits
                .iter()
                .filter(|it| !uncompiled.get(&it.hash).is_some_and(|it| it.0))
            {
                let ends = ends_of(&commit.parent, &commit.hash);
                self.answered(Stage::Compare, another(Question::Compare { ends })).await?;
            }
        }
        Ok(())
    }

    /// Both `others` are booted anew, so that the three stand side by side.
    async fn test_fix(
        &self,
        submission: &Submission,
        finding: i64,
        others: [&String; 2],
    ) -> Settled<()> {
        let (stored, fixed) = (self.site.store.finding(finding).await?, &submission.head);
        let questions = match stored.finding.shown.result() {
            Some(_) => {
                others.map(|other| Question::Compare { ends: ends_of(other, fixed) }).to_vec()
            }
            None => {
                vec![Question::Measure { kernel: Kernel::of(fixed, 0), boots: CONFIRMING_PAIRS }]
            }
        };
        for question in questions {
            let request = Site::on_behalf_of(
                submission,
                self.request_for(&stored, question, stored.finding.origin.clone()).await?,
            );
            if self.answered(Stage::Compare, request).await?.comparison.results.is_empty() {
                break;
            }
        }
        Ok(())
    }
}
