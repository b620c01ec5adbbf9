//! `#slowhound test`: a patch or a branch that is meant to fix a finding.

use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::StoredFinding;
use slowhound_model::id::SubmissionId;
use slowhound_model::message::PatchSet;
use slowhound_model::request::Culprit;
use slowhound_model::submission::{Addressee, Aim, Base, Sandboxing, Submission, SubmittedVia};
use slowhound_os::clock;
use slowhound_stats::CommitId;

use super::base::{Ground, apply, base};
use super::{filing, prerequisites};
use crate::app::App;

const MAX_TIPS: usize = 5;

pub enum Fix {
    /// The URL has passed the lab's list.
    Branch {
        url: String,
        branch: String,
    },
    Patches(PatchSet),
}

pub async fn submit_fix(
    app: &App,
    stored: &StoredFinding,
    message_id: &str,
    fix: Fix,
    answer_to: Addressee,
) -> Result<Submission> {
    let (finding, mirror, channel) = (&stored.finding, &app.mirror, SubmittedVia::Reply);
    let suspect = finding.shown.suspect();
    let (Some(parent), None) = (suspect.bases.first(), &finding.command) else {
        return Err(Error::input("this finding has no kernel that a fix could be tested in"));
    };
    let machines = vec![finding.machine.name.clone()];
    filing::require_place_for(app, &machines, false).await?;
    // A culprit from a watched tree stays trusted after a rebase has left it behind.
    let own = Vec::from_iter(finding.origin.as_ref().map(|_| suspect.head.clone()));
    let tree = finding.origin.as_ref().map(|it| &*it.tree);
    let ground = Ground::of(app, &channel, own, tree).await?;
    let fetched = match &fix {
        Fix::Branch { url, branch } => mirror.fetch_foreign(url, branch).await?,
        _ => CommitId::default(),
    };
    let host = app.lab.share_host().await?;

    // A merge of the lab's own is made again, since the mirror may have dropped it.
    let merged = match finding.culprit().is_some_and(Culprit::has_merged_bases) {
        true => mirror.merge(&suspect.bases).await?,
        false => None,
    };
    let good = merged.unwrap_or_else(|| parent.clone());

    let mut patches = Vec::new();
    let (source, base, head) = match fix {
        Fix::Branch { url, branch } => {
            let head = fetched;
            // The branch may be a watched one.
            let fork = match ground.trusted_near(app, &head).await?.filter(|fork| *fork != head) {
                Some(fork) => Some(fork),
                None => mirror.merge_base(&suspect.head, &head).await?,
            };
            let unrelated = || Error::input("the branch has no commit in common with the culprit");
            let base =
                base(&fork.ok_or_else(unrelated)?, "where it forks from what the lab has", false);
            (format!("{url} {branch}"), base, head)
        }
        Fix::Patches(set) => {
            patches = set.patches()?;
            let candidates = candidates(app, stored, &ground, &set).await?;
            let laid = prerequisites::laid_on(app, &ground, &set, candidates).await?;
            let (base, head) = apply(app, &patches, laid.map_err(Error::input)?).await?;
            (message_id.to_owned(), base, head)
        }
    };
    // Without the culprit in its base, it is a new version of the culprit.
    let has_culprit = mirror.first_in(&stored.lifecycle.culprits(), &base.commit).await?.is_some();
    let bad = if has_culprit { &base.commit } else { &suspect.head }.clone();
    let submission = Submission {
        id: SubmissionId::default(),
        title: format!("a fix for finding {}", stored.id),
        line: digest::of_value(&(&channel, message_id)).to_string(),
        version: 1,
        channel,
        source,
        commits: filing::commits_of(app, &base, &head, &patches).await?,
        sandbox: Some(Sandboxing { seed: ground.trusted_near(app, &base.commit).await? }),
        base,
        head,
        aim: Aim::Fix { finding: stored.id, good, bad },
        machines,
        answer_to: Some(answer_to),
        link_key: None,
        filed_at: clock::now(),
        conclusion: None,
    };
    drop(host);
    filing::file(app, submission, tree).await
}

/// Its own word, the culprit, the branches that have the culprit, and then the culprit's parent.
async fn candidates(
    app: &App,
    stored: &StoredFinding,
    ground: &Ground,
    set: &PatchSet,
) -> Result<Vec<Base>> {
    if let Some(written) = ground.written_base(app, set).await? {
        return Ok(vec![written]);
    }
    let suspect = stored.finding.shown.suspect();
    let mut heads = app.mirror.heads_with(&stored.lifecycle.culprits()).await?;
    heads.retain(|head| head.commit != suspect.head && ground.has(head));
    heads.truncate(MAX_TIPS);
    let tips = heads
        .iter()
        .map(|it| base(&it.commit, format!("the tip of {}:{}", it.tree, it.branch), false));
    let parent = suspect.bases.first().map(|parent| base(parent, "the culprit's parent", false));
    Ok([base(&suspect.head, "the culprit", false)].into_iter().chain(tips).chain(parent).collect())
}
