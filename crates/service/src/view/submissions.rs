//! Submissions. They are private, except to whoever has the link that was posted with one's answer.

use serde_json::Value;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{FindingId, SubmissionId};

use super::View;
use crate::integrations;
use crate::lab::MACHINES;
use crate::submit::submission_json;

impl View {
    /// As `submit` gives it.
    pub async fn submission(&self, id: SubmissionId, key: Option<&str>) -> Result<Value> {
        let submission = self.app.store.submission(id).await?;
        // Digests, so that the time that the comparison takes tells nothing.
        let keys = key.zip(submission.link_key.as_deref());
        if !self.sees_all()
            && !keys.is_some_and(|it| digest::of_value(&it.0) == digest::of_value(&it.1))
        {
            return Err(Error::missing("submission", id));
        }
        submission_json(&self.app, &submission).await
    }

    /// The caller has checked the forge's secret.
    pub async fn hear_of_pull_request(&self, forge: &str, number: u64) -> Result<()> {
        integrations::hear_of(&self.app.store, forge, number).await
    }

    /// Oldest first.
    pub async fn reruns_of(&self, finding: FindingId) -> Result<Vec<Value>> {
        let mut reruns = Vec::new();
        if self.sees_all() {
            for it in self
                .app
                .store
                .submissions_about(finding)
                .await?
                .iter()
                .filter(|it| it.variation().is_some())
            {
                reruns.push(submission_json(&self.app, it).await?);
            }
        }
        Ok(reruns)
    }

    /// Those that can boot a kernel.
    pub fn machines_for_a_rerun(&self) -> Vec<String> {
        let boots = |name: &String| {
            self.sees_all() && self.app.lab.machine(name).is_ok_and(|it| !it.is_local())
        };
        MACHINES.names(&self.app.lab.root).into_iter().filter(boots).collect()
    }
}
