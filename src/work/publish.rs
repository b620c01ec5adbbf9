//! From a request's confirmed culprits to findings and their mail. Safe to repeat.

use super::Site;
use crate::error::Result;
use crate::mail;
use crate::plan::{Culprit, Request};
use crate::report::{Finding, MOST_DESCRIBED};

impl Site {
    pub(super) async fn publish(
        &self,
        id: i64,
        request: &Request,
        culprits: &[Culprit],
    ) -> Result<()> {
        for culprit in culprits {
            let explanation = self.explain_culprit(id, culprit).await?;
            let finding = Finding { explanation, ..self.finding_of(request, culprit).await? };
            let finding_id = self.store.add_finding(id, &finding).await?;
            // A tree that is no longer in the settings has nobody to tell.
            if let Some(tree) =
                request.origin.as_ref().and_then(|origin| self.lab.tree(&origin.tree).ok())
            {
                mail::write(&self.lab, &self.store, tree, finding_id, &finding).await?;
            }
        }
        Ok(())
    }

    pub async fn finding_of(&self, request: &Request, culprit: &Culprit) -> Result<Finding> {
        let mut commits = Vec::new();
        for hash in culprit.suspect.candidates.iter().take(MOST_DESCRIBED) {
            commits.push(self.mirror.describe(hash).await?);
        }
        Finding::new(request, culprit, commits)
    }
}
