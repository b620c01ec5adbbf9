//! Keeps what a finding's bundle needs of the lab's files. Nothing in it names a path of the lab's.

use super::Site;
use crate::bundle::{Blueprint, Guest};
use crate::error::Result;
use crate::lab::SUITES;
use crate::machine::Kind;
use crate::plan::Request;
use crate::report::Finding;

impl Site {
    /// Settings change, so they are kept when the finding is made.
    pub(super) async fn keep_blueprint(&self, request: &Request, finding: &Finding) -> Result<()> {
        let machine = self.lab.machine(&request.machine.name)?;
        let tree = request.origin.as_ref().map(|origin| &*origin.tree);
        let build = self.build_plan(tree, &machine).await?;
        let qemu = if let Kind::Qemu(qemu) = &machine.kind { Some(qemu) } else { None };
        let hardware = &machine.hardware;
        let guest = Guest {
            nr_cpu: hardware.nr_cpu,
            nr_node: hardware.nr_node,
            memory: hardware.memory,
            disk_size: hardware.disk_size,
            icount_shift: qemu.and_then(|qemu| qemu.shift),
            cmdline: qemu.map(|qemu| qemu.cmdline.clone()).unwrap_or_default(),
        };
        let (root, suite) = (&self.lab.root, &finding.case.suite);
        let suite = SUITES.source(root, suite).ok().filter(|_| !SUITES.is_shipped(root, suite));
        self.store
            .add_blueprint(
                finding.request,
                &Blueprint { build, guest, suite: suite.map(|it| it.text) },
            )
            .await
    }
}
