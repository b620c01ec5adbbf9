//! Makes a finding's bundle. Nothing in it names a path of the lab's.

use url::Url;

use super::Site;
use crate::bundle::{Blueprint, Bundle, FORMAT, Guest};
use crate::error::Result;
use crate::lab::SUITES;
use crate::machine::Kind;
use crate::plan::Request;
use crate::report::{self, Finding, Today};
use crate::store::StoredFinding;

const MOST_HASHES: usize = 4;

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

    /// None for the finding of a `--run` command.
    pub async fn bundle_of(
        &self,
        stored: &StoredFinding,
        finding: &Finding,
    ) -> Result<Option<Bundle>> {
        let Some(blueprint) = self.store.blueprint(finding.request).await? else {
            return Ok(None);
        };
        let suspect = finding.shown.suspect();
        let mut commits =
            Vec::from_iter(suspect.bases.first().map(|base| (base.clone(), suspect.head.clone())));
        let mut others = finding.commit().map_or_else(Vec::new, |_| stored.life.culprits());
        others.retain(|other| *other != suspect.head);
        for other in self.mirror.existing(others).await?.iter().rev().take(MOST_HASHES - 1) {
            let parent = self.mirror.first_parents(other, 2).await?.into_iter().nth(1);
            commits.extend(parent.map(|parent| (parent.0, other.clone())));
        }
        let origin = finding.origin.as_ref();
        let url = origin.and_then(|origin| Url::parse(&self.lab.tree(&origin.tree).ok()?.url).ok());
        let is_open = |url: &Url| {
            matches!(url.scheme(), "https" | "http" | "git")
                && url.username().is_empty()
                && url.query().is_none()
        };
        let result = finding.shown.result();
        Ok(Some(Bundle {
            slowhound_bundle: FORMAT,
            title: report::subject(finding, &Today::default()),
            commits,
            subject: finding.fingerprint.subject.clone(),
            fetch: url
                .filter(is_open)
                .map(String::from)
                .zip(origin.map(|origin| origin.branch.clone())),
            case: finding.case.clone(),
            case_digest: finding.case_facts.digest.clone(),
            metric: result.map(|it| it.metric.clone()),
            change_pct: result.map(|it| it.judgement.change_pct),
            machine: finding.machine.description.clone(),
            is_counted: finding.machine.counted,
            compiler: finding.build.as_ref().and_then(|build| build.compiler.clone()),
            blueprint,
        }))
    }
}
