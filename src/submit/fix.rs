//! `#slowhound test`: a patch or a branch that is meant to fix a finding.

use super::base::{self, Ground};
use super::filing;
use crate::error::{Error, Result};
use crate::message::{Message, PatchSet};
use crate::store::StoredFinding;
use crate::submission::{Addressee, Aim, Base, Channel, Sandboxing, Submission};
use crate::work::Site;
use crate::{digest, text};

const MOST_TIPS: usize = 5;

pub async fn submit_fix(
    site: &Site,
    stored: &StoredFinding,
    message: &Message,
    branch: Option<(String, String)>,
    answer_to: Addressee,
) -> Result<Submission> {
    let (finding, mirror, channel) = (&stored.finding, &site.mirror, Channel::Reply);
    let suspect = finding.shown.suspect();
    let (Some(good), None) = (suspect.bases.first(), &finding.command) else {
        return Err(Error::input("this finding has no kernel that a fix could be tested in"));
    };
    let machines = vec![finding.machine.name.clone()];
    filing::require_place_for(site, &machines, false).await?;
    // A culprit from a watched tree stays trusted after a rebase has left it behind.
    let own = Vec::from_iter(finding.origin.as_ref().map(|_| suspect.head.clone()));
    let ground = Ground::of(site, &channel, own, false).await?;

    let set = PatchSet::of_reply(message);
    let patches = if branch.is_some() { Vec::new() } else { set.patches()? };
    let (source, base, head) = match branch {
        Some((url, branch)) => {
            let url = site.lab.settings.submissions.allowed_url(&url)?;
            let head = mirror.fetch_foreign(&url, &branch).await?;
            let fork = ground.trusted_near(site, &head).await?;
            // The branch may be a watched one.
            let fork = match fork.filter(|fork| *fork != head) {
                Some(fork) => Some(fork),
                None => mirror.merge_base(&suspect.head, &head).await?,
            };
            let commit = fork.ok_or_else(|| {
                Error::input("the branch has no commit in common with the culprit")
            })?;
            let reason = "where it forks from what the lab has".to_owned();
            (format!("{url} {branch}"), Base { commit, reason, is_guessed: false }, head)
        }
        None if patches.is_empty() => {
            return Err(Error::input("the mail has no patch")
                .hint("put one in the text or attach it, or give a URL and a branch"));
        }
        None => {
            let (base, head) =
                base::apply(site, &set, &patches, candidates(site, stored, &set).await?).await?;
            (message.id.clone(), base, head)
        }
    };
    // Without the culprit in its base, it is a new version of the culprit.
    let has_culprit = mirror.first_in(&stored.life.culprits(), &base.commit).await?.is_some();
    let bad = if has_culprit { &base.commit } else { &suspect.head }.clone();
    let submission = Submission {
        id: 0,
        title: format!("a fix for finding {}", stored.id),
        line: digest::of_value(&(&channel, &message.id)),
        version: 1,
        channel,
        source,
        commits: filing::commits_of(site, &base, &head, &patches).await?,
        sandbox: Some(Sandboxing { seed: ground.trusted_near(site, &base.commit).await? }),
        base,
        head,
        aim: Aim::Fix { finding: stored.id, good: good.clone(), bad },
        machines,
        answer_to: Some(answer_to),
        conclusion: None,
    };
    filing::file(site, submission, finding.origin.as_ref().map(|origin| &*origin.tree)).await
}

/// Its own word, the culprit, the branches that have the culprit, and then the culprit's parent.
async fn candidates(site: &Site, stored: &StoredFinding, set: &PatchSet) -> Result<Vec<Base>> {
    let base = |commit: &str, reason: &str| Base {
        commit: commit.to_owned(),
        reason: text::one_line(reason),
        is_guessed: false,
    };
    let written = set.notes("base-commit").into_iter().next().unwrap_or_default();
    if let Some(commit) = site.mirror.find(&written).await? {
        return Ok(vec![base(&commit, "from its base-commit line")]);
    }
    let suspect = stored.finding.shown.suspect();
    let mut candidates = vec![base(&suspect.head, "the culprit")];
    let mut heads = site.mirror.heads_with(&stored.life.culprits()).await?;
    let is_known = |tree: &str| {
        site.lab.tree(tree).is_ok_and(|it| {
            it.upstream || it.is_public || stored.origin().is_some_and(|own| own.tree == tree)
        })
    };
    heads.retain(|head| head.commit != suspect.head && is_known(&head.tree));
    candidates.extend(
        heads
            .iter()
            .take(MOST_TIPS)
            .map(|it| base(&it.commit, &format!("the tip of {}:{}", it.tree, it.branch))),
    );
    candidates.extend(suspect.bases.first().map(|parent| base(parent, "the culprit's parent")));
    Ok(candidates)
}
