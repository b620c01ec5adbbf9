//! Keeps what a finding's bundle needs of the lab's files. Nothing in it names a path of the lab's.

use slowhound_model::bundle::{Blueprint, Guest};
use slowhound_model::error::Result;
use slowhound_model::finding::Finding;
use slowhound_model::request::Request;
use slowhound_runner::machine::Qemu;

use super::Triager;
use crate::lab::SUITES;

impl Triager<'_> {
    /// Settings change, so they are kept when the finding is made.
    pub(crate) async fn keep_blueprint(&self, request: &Request, finding: &Finding) -> Result<()> {
        // A bundle brings no program.
        if finding.case_facts.program.is_some() {
            return Ok(());
        }
        let machine = self.lab.machine(&request.machine.name)?;
        let tree = request.origin.as_ref().map(|origin| &*origin.tree);
        let build = self.inventory.build_plan(tree, &machine).await?;
        let qemu = machine.driver::<Qemu>();
        let hardware = &machine.hardware;
        let guest = Guest {
            arch: machine.arch,
            nr_cpu: hardware.nr_cpu,
            nr_node: hardware.nr_node,
            memory: hardware.memory,
            disk_size: hardware.disk_size,
            icount_shift: qemu.and_then(|qemu| qemu.shift),
            cmdline: qemu.map(|qemu| qemu.cmdline.clone()).unwrap_or_default(),
        };
        let (root, suite) = (&self.lab.root, &finding.case.suite);
        let suite = SUITES.source(root, suite).ok().filter(|_| !SUITES.is_shipped(root, suite));
        let blueprint = Blueprint { build, guest, suite: suite.map(|it| it.text) };
        self.store.add_blueprint(finding.request, &blueprint).await
    }
}
