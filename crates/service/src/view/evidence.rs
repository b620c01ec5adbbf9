//! What stands behind a finding: its boots, its search and its mail.

use serde::Serialize;
use slowhound_model::costs::CostChange;
use slowhound_model::error::Result;
use slowhound_model::finding::StoredFinding;
use slowhound_model::request::{Culprit, Decision, Facts, Kernel, Work};
use slowhound_stats::CommitId;
use slowhound_store::MailState;
use utoipa::ToSchema;

use super::View;
use super::mails::{MailView, ReplyView};
use super::searches::Search;

#[derive(Serialize, ToSchema)]
pub struct Evidence {
    /// Every boot of the commit before the change, and of the one that has it, in its request.
    pub base_boots: Vec<Dot>,
    pub head_boots: Vec<Dot>,
    pub searches: Vec<Search>,
    /// Where the plugin has counted the two.
    pub costs: Option<CostChange>,
    /// Who may not read the outbox sees only those that were sent, and no address.
    pub mails: Vec<MailView>,
    pub replies: Vec<ReplyView>,
    /// Whether `bundle`, `config` and `build.log` may be had under `/findings/{id}/`.
    pub has_bundle: bool,
    pub has_config: bool,
    pub has_build_log: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Dot {
    pub value: f64,
    /// Whether it is of a fresh pair of these two. The others only nominated.
    pub paired: bool,
}

fn dots_of(
    facts: &Facts,
    commit: &CommitId,
    other: &CommitId,
    (case, metric): (&str, &str),
) -> Vec<Dot> {
    let mut dots = Vec::new();
    for task in &facts.tasks {
        let is_verification =
            |phase: usize| matches!(facts.decisions.get(phase), Some(Decision::Compare { .. }));
        let paired = matches!(task.work, Work::Boot { phase, .. } if is_verification(phase))
            && task.kernels().iter().any(|it| it.commit() == Some(other));
        let own = task.boots.iter().filter(|boot| boot.kernel.commit() == Some(commit));
        dots.extend(own.filter_map(|boot| Some(Dot { value: boot.value(case, metric)?, paired })));
    }
    dots
}

impl View {
    pub async fn evidence(&self, stored: &StoredFinding) -> Result<Evidence> {
        let (finding, store) = (&stored.finding, &self.app.store);
        let (request, facts) =
            (store.request(finding.request).await?, store.facts(finding.request).await?);
        let (suspect, result) = (finding.shown.suspect(), finding.shown.result());
        let (base, head) = match request.ends().filter(|_| finding.is_without_culprit()) {
            Some(ends) => (ends.base.commit(), ends.head.commit()),
            None if let Some([base, head]) = finding.culprit().map(Culprit::commits) => {
                (Some(base), Some(head))
            }
            None => (finding.base(), Some(&suspect.head)),
        };
        let dots = |own: Option<&CommitId>, other: Option<&CommitId>| {
            let result = result?;
            Some(dots_of(&facts, own?, other?, (&result.case, &result.metric)))
        };
        let costs = finding
            .culprit()
            .and_then(|it| facts.cost_change(it.kernels().each_ref(), &it.result.case));
        let mut searches = Search::all_in(&request, &facts);
        if searches.iter().any(|it| it.culprit.as_ref() == Some(&suspect.head)) {
            searches.retain(|it| it.culprit.as_ref() == Some(&suspect.head));
        }
        let mut mails = store.mails_about(stored.id).await?;
        mails.retain(|it| {
            self.reads_mail
                || (it.state == MailState::Sent && self.sees_work_of(it.tree.as_deref()))
        });
        let replies =
            if self.reads_mail { store.replies_about(stored.id).await? } else { Vec::new() };
        let (artifacts, kernel) = (self.app.artifacts(), Kernel::of(finding.built(), 0));
        Ok(Evidence {
            has_bundle: store.blueprint(finding.request).await?.is_some(),
            has_config: artifacts.may_have_file(&request, &kernel, "config").await?,
            has_build_log: artifacts.may_have_file(&request, &kernel, "build.log").await?,
            base_boots: dots(base, head).unwrap_or_default(),
            head_boots: dots(head, base).unwrap_or_default(),
            costs: costs.cloned(),
            searches,
            mails: mails.iter().map(|it| self.mail_view(it)).collect(),
            replies: replies.iter().map(ReplyView::of).collect(),
        })
    }
}
