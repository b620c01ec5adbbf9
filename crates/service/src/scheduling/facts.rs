//! What the planner goes by for one request.

use futures::future::BoxFuture;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::{Facts, Request};

use crate::artifacts::Artifacts;
use crate::inventory::Inventory;

/// The stored facts, and the kernels that the disk or the object store holds. A deleted one is not
/// built.
pub fn facts_of<'a>(
    artifacts: Artifacts<'a>,
    inventory: Inventory<'a>,
    id: RequestId,
    request: &'a Request,
) -> BoxFuture<'a, Result<Facts>> {
    Box::pin(async move {
        let mut facts = artifacts.store.facts(id).await?;
        if let Some(command) = &request.command {
            let is_on_disk = command.checkout && command.build.is_some();
            facts.built = artifacts.store.kernels(&Artifacts::command_recipe(id)).await?;
            facts
                .built
                .retain(|commit, _| !is_on_disk || artifacts.checkouts(id).join(commit).exists());
        } else if let Some(build) = &request.build {
            facts.built = artifacts.kernels_at_hand(request, &build.digest).await?;
            facts.has_ends_built_apart = artifacts.has_ends_built_apart(id, request, build).await?;
        }
        facts.absent = inventory.absent(request).await?;
        Ok(facts)
    })
}
