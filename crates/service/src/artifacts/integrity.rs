//! No kernel is booted that is not as it was kept.

use std::fs;

use slowhound_model::error::{Error, Result};
use slowhound_model::request::{Kernel, Request};
use slowhound_os::process::blocking;
use slowhound_runner::build::digest_of;

use super::Artifacts;

impl Artifacts<'_> {
    /// Drops all that are damaged, so that the planner has them built again.
    pub(crate) async fn require_intact(&self, request: &Request, kernels: &[Kernel]) -> Result<()> {
        let built = match &request.build {
            Some(build) => self.store.kernels(&build.digest).await?,
            None => Default::default(),
        };
        let mut outcome = Ok(());
        for kernel in kernels {
            let Some(image) = self.image_path(request, kernel).filter(|it| it.exists()) else {
                continue;
            };
            let expected = match kernel.commit() {
                Some(commit) => {
                    built.get(commit).and_then(|it| Some(it.get(&kernel.layout())?.image.clone()))
                }
                None => self.lab.stored_digest(&image),
            };
            let actual = blocking(|| digest_of(&image, &image.with_file_name("")).ok());
            if expected.is_none() || actual == expected {
                continue;
            }
            Self::disown(&image);
            let _ = fs::remove_file(&image);
            if let Some(name) = self.artifact_of(request, kernel)
                && let Some(artifact) = self.store.artifact(&name).await?
            {
                self.store.forget_artifact(&artifact).await?;
            }
            let error = format!("the lab's copy of {kernel} was damaged, and is dropped");
            outcome = Err(match kernel.commit() {
                Some(_) => Error::lab(error),
                None => Error::input(error).hint("ask again, which copies it anew"),
            });
        }
        outcome
    }
}
