//! Gathers from a request's boots what may explain the difference between two kernels.

use slowhound_model::error::Result;
use slowhound_model::finding::{Explanation, Monitored};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Culprit, Kernel};
use slowhound_model::suite::Status;

use crate::Store;
use crate::evidence::StoredBoot;

impl Store {
    pub async fn explain_culprit(&self, id: RequestId, culprit: &Culprit) -> Result<Explanation> {
        let changed: Vec<String> =
            culprit.checks.iter().flat_map(|it| it.functions.clone()).collect();
        let (kernels, case) = (culprit.kernels(), &*culprit.result.case);
        Ok(self.explain(id, kernels.each_ref(), &[case], &changed).await?.remove(0))
    }

    /// One for each case. `kernels` has the base first, and `changed` names the functions whose
    /// code differs.
    pub async fn explain(
        &self,
        id: RequestId,
        kernels: [&Kernel; 2],
        cases: &[&str],
        changed: &[String],
    ) -> Result<Vec<Explanation>> {
        let (facts, boots) = (self.facts(id).await?, self.boots_of(id).await?);
        let explain = |case: &&str| {
            let monitored = |task: &[StoredBoot], kernel: &Kernel| -> Option<Monitored> {
                let boot = task.iter().find(|boot| boot.kernel.has_code_of(kernel))?;
                let mut good = boot.runs.iter().filter(|run| run.reading.status == Status::Ok);
                Some(good.find(|run| run.case == *case)?.evidence.monitors.clone())
            };
            let tasks = boots.chunk_by(|one, other| one.task == other.task);
            let pairs = tasks.filter_map(|task| {
                Some([monitored(task, kernels[0])?, monitored(task, kernels[1])?])
            });
            let sampled = Explanation::of(
                &pairs.collect::<Vec<_>>(),
                facts.profiles_of(kernels, case),
                changed,
            );
            let exact = facts.cost_change(kernels, case).map(|it| it.profile.clone());
            Explanation { profile: exact.or(sampled.profile), ..sampled }
        };
        Ok(cases.iter().map(explain).collect())
    }
}
