//! The plugin's counts, which lie with their boot's logs, and the source lines of a kernel.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use slowhound_model::costs::Costs;
use slowhound_model::error::{Context, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{Kernel, Request};
use slowhound_os::process::blocking;
use slowhound_runner::build::Lines;

use super::Artifacts;

/// It is no log, so the lists of logs pass over it.
const FILE: &str = ".costs";

/// By case.
pub type BootCosts = BTreeMap<String, Costs>;

impl Artifacts<'_> {
    /// `directory` is the boot's, relative to the lab's state.
    pub(crate) fn keep_costs(&self, directory: &str, costs: &BootCosts) -> Result<()> {
        let path = self.lab.state().join(directory).join(FILE);
        let write = || -> io::Result<()> {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            packer.write_all(&serde_json::to_vec(costs)?)?;
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(&path, packer.finish()?)
        };
        blocking(write).or_lab_at("write", &path)
    }

    /// Of each task that has booted just these kernels and counted them, in the kernels' order.
    pub async fn costs_of<const N: usize>(
        &self,
        id: RequestId,
        kernels: [&Kernel; N],
    ) -> Result<Vec<[BootCosts; N]>> {
        self.receive_logs(id).await?;
        let boots = Vec::from_iter(self.store.kernels_booted_by(id).await?);
        let read = |directory: &str| {
            let (packed, mut json) =
                (fs::read(self.lab.state().join(directory).join(FILE)).ok()?, Vec::new());
            GzDecoder::new(&packed[..]).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        };
        let of_task = |task: &[(String, Kernel)]| {
            let mut left = Vec::from_iter(task.iter().filter(|_| task.len() == N));
            let own = kernels.into_iter().map(|kernel| {
                let place = left.iter().position(|boot| boot.1 == *kernel)?;
                read(&left.remove(place).0)
            });
            own.collect::<Option<Vec<BootCosts>>>()?.try_into().ok()
        };
        let tasks =
            boots.chunk_by(|one, other| one.0.split('-').next() == other.0.split('-').next());
        Ok(blocking(|| tasks.filter_map(of_task).collect()))
    }

    /// Empty unless kbuild has made the kernel for this lab.
    pub async fn lines_of(&self, request: &Request, kernel: &Kernel) -> Result<Lines> {
        let Some((workspace, commit)) = self.workspace(request, 0).zip(kernel.commit()) else {
            return Ok(Lines::default());
        };
        self.receive_kernel(request, kernel).await?;
        Ok(blocking(|| workspace.lines_of(commit)))
    }
}
