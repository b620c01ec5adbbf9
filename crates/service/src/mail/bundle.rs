//! Makes the bundle that goes with a finding's report.

use slowhound_model::bundle::{Bundle, FORMAT};
use slowhound_model::error::Result;
use slowhound_model::finding::{Finding, StoredFinding};
use slowhound_model::request::Culprit;
use slowhound_report::letter::{self, ReportContext};

use super::Mailer;

const MAX_HASHES: usize = 4;

/// None for the finding of a `--run` command.
pub async fn bundle_of(
    mailer: Mailer<'_>,
    stored: &StoredFinding,
    finding: &Finding,
) -> Result<Option<Bundle>> {
    let Some(blueprint) = mailer.store.blueprint(finding.request).await? else {
        return Ok(None);
    };
    let suspect = finding.shown.suspect();
    let mut commits =
        Vec::from_iter(suspect.bases.first().map(|base| (base.clone(), suspect.head.clone())));
    let mut others = finding.commit().map_or_else(Vec::new, |_| stored.lifecycle.culprits());
    others.retain(|other| *other != suspect.head);
    for other in mailer.mirror.existing(others).await?.iter().rev().take(MAX_HASHES - 1) {
        let parent = mailer.mirror.first_parents(other, 2).await?.into_iter().nth(1);
        commits.extend(parent.map(|parent| (parent.0, other.clone())));
    }
    let origin = finding.origin.as_ref();
    let url = origin.and_then(|origin| mailer.lab.tree(&origin.tree).ok()?.open_url());
    let result = finding.shown.result();
    let is_merged = finding.culprit().is_some_and(Culprit::has_merged_bases);
    Ok(Some(Bundle {
        slowhound_bundle: FORMAT,
        title: letter::subject(finding, &ReportContext::default()),
        commits,
        merged_with_parent: if is_merged { suspect.bases[1..].to_vec() } else { Vec::new() },
        picked_onto: finding.culprit().and_then(|it| Some(it.pick.as_ref()?.fork.clone())),
        subject: finding.fingerprint.subject.clone(),
        fetch: url.zip(origin.map(|origin| origin.branch.clone())),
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
