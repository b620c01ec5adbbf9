//! The files that boots and builds have left, fetched from whichever host made them.

use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::{Kernel, Request};

use super::Artifacts;

impl Artifacts<'_> {
    pub fn logs_directory(&self, request: RequestId) -> PathBuf {
        self.lab.state().join(format!("boots/{request}"))
    }

    /// Relative to their directory. No link is followed, so none lies outside it.
    pub async fn logs_of(&self, request: RequestId) -> Result<Vec<String>> {
        self.receive_logs(request).await?;
        let (top, mut files) = (self.logs_directory(request), Vec::new());
        let mut waiting = vec![String::new()];
        while let Some(directory) = waiting.pop() {
            for entry in fs::read_dir(top.join(&directory)).into_iter().flatten().flatten() {
                let name = entry.file_name().into_string().ok().filter(|it| !it.starts_with('.'));
                match name.map(|name| format!("{directory}{name}")).zip(entry.file_type().ok()) {
                    Some((path, kind)) if kind.is_dir() => waiting.push(path + "/"),
                    Some((path, kind)) if kind.is_file() => files.push(path),
                    _ => {}
                }
            }
        }
        files.sort_by_cached_key(|name| (name.split('-').next().map(str::len), name.clone()));
        Ok(files)
    }

    /// Without fetching the kernel from another host.
    pub async fn may_have_file(
        &self,
        request: &Request,
        kernel: &Kernel,
        name: &str,
    ) -> Result<bool> {
        match (self.image_path(request, kernel), self.artifact_of(request, kernel)) {
            (Some(image), _) if image.exists() || !self.lab.shares() => {
                Ok(is_plain_file(&image.with_file_name(name)))
            }
            (_, Some(artifact)) => Ok(self.store.artifact(&artifact).await?.is_some()),
            _ => Ok(false),
        }
    }

    /// Such as its `config`. None if `gc` has dropped it, or if the build left none.
    pub async fn file_of_kernel(
        &self,
        request: &Request,
        kernel: &Kernel,
        name: &'static str,
    ) -> Result<Option<PathBuf>> {
        self.receive_kernel(request, kernel).await?;
        let path = self.image_path(request, kernel).map(|image| image.with_file_name(name));
        Ok(path.filter(|path| is_plain_file(path)))
    }
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file())
}
