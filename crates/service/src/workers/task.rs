//! One task, with the commands that the lab's files have for it now.

use slowhound_model::error::{Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Kernel, Request, TaskEnd, Work};
use slowhound_runner::build::Recipe;
use slowhound_store::TaskResult;

use super::attribute::attribute;
use super::runner::TaskRunner;

impl TaskRunner<'_> {
    /// Commands come from the lab's files as they are now, never from the queue.
    pub(super) async fn perform(
        &self,
        id: RequestId,
        request: &Request,
        work: &Work,
        directory: &str,
    ) -> Result<TaskResult> {
        if let Some(machine) = work.machine()
            && let Some(error) = self.inventory.absent(request).await?.remove(&machine)
        {
            return Err(error);
        }
        self.artifacts.receive_for(request, work).await?;
        if let Work::Boot { kernels, .. } | Work::Profile { kernels, .. } = work {
            self.artifacts.require_intact(request, kernels).await?;
        }
        let mut result = self.work_on(id, request, work, directory).await?;
        self.artifacts.share_result(request, directory, &mut result).await?;
        Ok(result)
    }

    async fn work_on(
        &self,
        id: RequestId,
        request: &Request,
        work: &Work,
        directory: &str,
    ) -> Result<TaskResult> {
        let as_fault = |error: Error| Error::lab(error.message);
        match work {
            _ if request.command.is_some() => Err(Error::input("a worker runs no `--run` command")),
            Work::Survey => Ok(self.artifacts.survey(request).await?.into()),
            Work::Inspect { suspect, pick } => {
                Ok(self.artifacts.inspect(request, suspect, pick.as_ref()).await?.into())
            }
            Work::Pick { lead } => Ok(self.artifacts.pick(request, lead).await?.into()),
            Work::Build { commit, layout, purpose, builder } => {
                let machine = self.lab.machine(&request.machine.name).map_err(as_fault)?;
                let tree = request.origin.as_ref().map(|origin| origin.tree.as_str());
                let mut recipe = Recipe::of(self.lab.build_settings(tree, &machine)?).await?;
                let untrusted =
                    self.artifacts.untrusted_for(request, &mut recipe, *builder).await?;
                if request.build.as_ref().is_none_or(|build| build.digest != recipe.facts.digest) {
                    self.inventory.declare_recipes(request).await?;
                    return Ok(outdated("the build settings or the compiler"));
                }
                let kernel = Kernel::of(commit, *layout);
                self.build((id, request), &recipe, kernel, *purpose, *builder, untrusted).await
            }
            Work::Boot { kernels, cases, seed, machine, counts, .. } => {
                let catalog = self.lab.catalog().map_err(as_fault)?;
                match self.testbeds(request, &catalog, kernels, *machine, cases).await? {
                    Ok(testbeds) => {
                        self.boot(
                            request,
                            &catalog,
                            &testbeds,
                            kernels,
                            (*seed, *counts),
                            directory,
                        )
                        .await
                    }
                    Err(what) => {
                        let own = request.machines().nth(*machine).unwrap_or(&request.machine);
                        self.inventory.declare_machine(&own.name).await?;
                        Ok(outdated(&what))
                    }
                }
            }
            // The request can do without it, so no trouble here may end that.
            Work::Attribute { kernels, cases } => {
                let own = format!("{}-costs", directory.rsplit('/').next().unwrap_or_default());
                let attribution =
                    attribute(self.artifacts, (id, request), kernels, cases, Some(&own));
                Ok(TaskEnd::Attributed { attribution: attribution.await.map_err(as_fault)? }.into())
            }
            // All is decided by now, so no trouble here may end the request.
            Work::Profile { kernels, cases, state } => {
                let catalog = self.lab.catalog().map_err(as_fault)?;
                let testbeds =
                    self.testbeds(request, &catalog, kernels, 0, cases).await.map_err(as_fault)?;
                let testbeds =
                    testbeds.map_err(|what| Error::lab(format!("{what} has changed")))?;
                let end =
                    self.profile(request, testbeds, kernels, state.unwrap_or(0), directory).await;
                Ok(end.map_err(as_fault)?.into())
            }
        }
    }
}

/// Samples from before and after such a change are not comparable.
fn outdated(what: &str) -> TaskResult {
    let error = Error::lab(format!("{what} changed while the request was under way"));
    TaskEnd::Refused { error: error.hint("ask again to start afresh") }.into()
}
