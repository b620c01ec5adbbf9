//! What a task needs from other hosts, and what it leaves for them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Kernel, KernelFailure, Request, Reversal, TaskEnd, Work};
use slowhound_stats::Digest;
use slowhound_store::TaskResult;
use tracing::warn;

use super::{Artifacts, STAMP, kernels_of};

impl Artifacts<'_> {
    fn artifact_at(&self, directory: &Path) -> Option<String> {
        Some(directory.strip_prefix(self.lab.state()).ok()?.to_str()?.to_owned())
    }

    /// With the image, it has the modules, the config, the symbols, the code, the sources and the log.
    pub(crate) fn artifact_of(&self, request: &Request, kernel: &Kernel) -> Option<String> {
        self.artifact_at(self.image_path(request, kernel)?.parent()?)
    }

    /// The names of the artifacts that may hold its kernels. None if only this host's disk counts.
    pub(crate) async fn shared_kernels(&self, recipe: &Digest) -> Result<Option<BTreeSet<String>>> {
        match self.lab.shares() {
            true => self.store.names_on(&format!("kernels/{recipe}")).await.map(Some),
            false => Ok(None),
        }
    }

    /// Before it has any task.
    pub(crate) async fn share_request(&self, request: &Request) -> Result<()> {
        if !self.lab.shares() || request.command.is_some() {
            return Ok(());
        }
        let kernels = kernels_of(&request.question);
        for image in kernels.iter().filter(|it| it.commit().is_none()) {
            if let Some(name) = self.artifact_of(request, image) {
                self.share_once(&name).await?;
            }
        }
        self.share_programs(&[]).await?;
        self.share_commits(kernels.iter().filter_map(|it| it.commit()).map(Into::into).collect())
            .await
    }

    pub(crate) async fn receive_kernel(&self, request: &Request, kernel: &Kernel) -> Result<()> {
        match self.artifact_of(request, kernel).filter(|_| self.lab.shares()) {
            Some(name) => self.fetch(&name).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn receive_for(&self, request: &Request, work: &Work) -> Result<()> {
        match work {
            _ if !self.lab.shares() => Ok(()),
            Work::Boot { kernels, .. } | Work::Profile { kernels, .. } => {
                for kernel in kernels {
                    self.receive_kernel(request, kernel).await?;
                }
                self.receive_programs().await
            }
            Work::Attribute { .. } if work.machine().is_some() => Ok(()),
            Work::Build { .. }
            | Work::Survey
            | Work::Inspect { .. }
            | Work::Pick { .. }
            | Work::Attribute { .. } => self.receive_commits().await,
        }
    }

    /// A build is about to change the directory, and may never be stored.
    pub(crate) fn disown(image: &Path) {
        let _ = fs::remove_file(image.with_file_name(STAMP));
    }

    /// The artifacts are stored with the result, and so not at all by a worker that has lost its executor.
    pub(crate) async fn share_result(
        &self,
        request: &Request,
        directory: &str,
        result: &mut TaskResult,
    ) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        if let Some(name) =
            result.kernel.as_ref().and_then(|it| self.artifact_of(request, &it.kernel))
        {
            result.artifacts.push(self.upload(&name).await?);
        }
        match &mut result.end {
            TaskEnd::Inspected { inspection } => {
                let mut made = Vec::from_iter(inspection.merged_bases.clone());
                if let Reversal::AtTip { commit } = &inspection.reversal {
                    made.push(commit.clone());
                }
                self.share_commits(made).await?;
            }
            TaskEnd::Picked { revert, pick } => {
                let made = revert.iter().chain(pick.as_ref().map(|it| &it.head));
                self.share_commits(made.cloned().collect()).await?;
            }
            TaskEnd::DidNotBuild { failure } => {
                let log = self.lab.state().join(format!("{directory}-build/build.log"));
                fs::create_dir_all(log.parent().unwrap_or(&log))
                    .and_then(|()| fs::copy(&failure.log, &log))
                    .or_lab_at("write", &log)?;
                failure.log = log.display().to_string();
                self.name_for_any_host(failure);
            }
            _ => {}
        }
        let failures = result.boots.iter_mut().filter_map(|boot| boot.failure.as_mut());
        failures.for_each(|failure| self.name_for_any_host(failure));
        Ok(())
    }

    fn name_for_any_host(&self, failure: &mut KernelFailure) {
        if let Ok(within) = Path::new(&failure.log).strip_prefix(&self.lab.root) {
            failure.log = within.display().to_string();
        }
    }

    /// Whatever the task came to. A result is worth more than its logs, so trouble only gets a warning.
    pub(crate) async fn share_logs(&self, directory: &str, result: &mut TaskResult) {
        if !self.lab.shares() {
            return;
        }
        let start = glob::Pattern::escape(&self.lab.state().join(directory).to_string_lossy());
        let found = glob::glob(&format!("{start}-*")).into_iter().flatten().flatten();
        for name in found.filter_map(|path| self.artifact_at(&path)).collect::<Vec<_>>() {
            match self.upload(&name).await {
                Ok(artifact) => result.artifacts.push(artifact),
                Err(error) => warn!("{name} stays on this host: {error}"),
            }
        }
    }

    /// Into this host's `state/boots/`.
    pub async fn receive_logs(&self, request: RequestId) -> Result<()> {
        for name in self.store.names_on(&format!("boots/{request}")).await? {
            self.fetch(&name).await?;
        }
        Ok(())
    }

    /// Names the likeliest cause of a worker's fault in a lab that has spread without `objects`.
    pub(crate) async fn with_advice(&self, error: Error) -> Error {
        match self.leases.other_host().await {
            Ok(Some(host)) if !self.lab.shares() => error.hint(format_args!(
                "{host} works for this lab too, and hosts share commits and kernels only through `objects`"
            )),
            _ => error,
        }
    }
}
