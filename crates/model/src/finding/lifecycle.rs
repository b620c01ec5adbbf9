//! What becomes of a finding. Its history is a list of events, and all else follows from those.

use slowhound_stats::{CommitId, Judgement, MIN_BOOTS, Shift, Verdict};

use super::event::{Event, FixSource, Recheck};
use super::fingerprint::Likeness;
use super::state::{MAX_LEFT, State};
use super::tip::TipCheck;
use crate::id::{FindingId, RequestId};
use crate::text::is_hash;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lifecycle {
    pub state: State,
    pub reason: Option<String>,
    pub duplicate_of: Option<FindingId>,
    /// Then slowhound leaves the state alone.
    pub is_owners_word: bool,
    pub is_merged: bool,
    pub merged_in: Option<String>,
    pub recovered_pct: u32,
    pub mended_by: Option<CommitId>,
    /// Whether any person has replied to its mail.
    pub has_response: bool,
    pub is_muted: bool,
    pub recheck: Option<Recheck>,
    pub named_fixes: Vec<String>,
    /// By these, a fix is known again after a rebase, whatever it names.
    pub fix_subjects: Vec<String>,
    /// Oldest first.
    pub tip_checks: Vec<TipCheck>,
    /// So many of them are from before the last doubt about it.
    pub checks_before_doubt: usize,
    /// The requests whose reports wait, each with the version of the culprit that it is about.
    pub withheld: Vec<(RequestId, String)>,
    /// Likewise those that a wider range's report stands for.
    pub covered: Vec<(RequestId, String)>,
    /// Those that wait for other architectures.
    pub deferred: Vec<RequestId>,
    /// The losses that it is no fix for, each with whether that was fixed by then.
    pub untied: Vec<(FindingId, bool)>,
    /// The culprit comes first.
    pub patches: Vec<Patch>,
}

/// One version of the culprit or of a fix, with the commits that carry it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    pub id: String,
    pub is_fix: bool,
    /// It counts among the fixes, though it brings the loss back.
    pub undoes_fix: bool,
    /// It is the last of some commits that could not be told apart.
    pub is_range: bool,
    /// Only measurements call it a fix.
    pub is_silent: bool,
    /// Oldest first.
    pub commits: Vec<CommitId>,
    /// Those in a stable branch.
    pub backports: Vec<CommitId>,
    /// Its log ratio, where that of the culprit is 1 and that of a whole fix -1. None until measured.
    pub share: Option<f64>,
}

/// A new version of a culprit is news if it has this many times the effect.
pub const MUCH_WORSE: f64 = 1.5;
/// Or it is at most this share, and below `min_effect`.
pub const MAX_LEFT_IF_SMALL: f64 = 0.5;

/// Of a share that rests on pairs without a verdict.
const MAX_ERROR: f64 = 0.1;

/// Whether a person who writes `name` means this commit.
pub fn is_name_of(name: &str, hash: &CommitId, subject: &str) -> bool {
    (is_hash(name) && hash.starts_with(name))
        || name.trim_end_matches('.').eq_ignore_ascii_case(subject.trim_end_matches('.'))
}

impl Lifecycle {
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut lifecycle = Self::default();
        events.into_iter().for_each(|event| lifecycle.take(event));
        lifecycle
    }

    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Found { commit, patch, .. } => {
                self.add(patch, false, commit).share.get_or_insert(1.0);
            }
            Event::Recognised { commit, patch, by } => {
                let patch = self.add(patch, false, commit);
                patch.backports.extend((*by == Likeness::Backport).then(|| commit.clone()));
            }
            Event::FixSeen { commit, patch, by, subject } => {
                if !self.fix_subjects.contains(subject) {
                    self.fix_subjects.push(subject.clone());
                }
                // The owner may ask for it to be measured again.
                let patch = self.add(patch, true, commit);
                patch.share.take_if(|_| *by == FixSource::Owner);
                patch.undoes_fix |= *by == FixSource::RevertOfFix;
                patch.is_range |= *by == FixSource::MeasuredRange;
                patch.is_silent |= matches!(by, FixSource::Measured | FixSource::MeasuredRange);
            }
            Event::Recovered { percent, .. } => self.recovered_pct = *percent,
            Event::Mended { commit } => self.mended_by = Some(commit.clone()),
            Event::Measured { patch, share, .. } => {
                let own = self.patches.iter_mut().filter(|known| known.id == *patch);
                own.for_each(|patch| patch.share = Some(*share));
            }
            Event::Merged { tag, .. } => (self.is_merged, self.merged_in) = (true, tag.clone()),
            Event::Moved { state, reason, by_owner, duplicate_of, .. } => {
                self.duplicate_of = *duplicate_of;
                (self.state, self.reason) = (*state, Some(reason.clone()));
                self.is_owners_word = *by_owner && *state != State::Open;
            }
            Event::Replied { .. } => self.has_response = true,
            Event::FixNamed { name, .. } => self.named_fixes.push(name.clone()),
            Event::Muted { .. } => self.is_muted = true,
            Event::MeasuredAgain { outcome, .. } => self.recheck = Some(*outcome),
            Event::AtTip { check, .. } => self.tip_checks.push(check.clone()),
            Event::Withheld { request, version, .. } => {
                self.covered.retain(|it| it.0 != *request);
                self.withheld.push((*request, version.clone()));
                self.checks_before_doubt = self.tip_checks.len();
            }
            Event::Covered { request, version } => self.covered.push((*request, version.clone())),
            Event::Released { request } => self.withheld.retain(|it| it.0 != *request),
            Event::Untied { finding, was_fixed, .. } => self.untied.push((*finding, *was_fixed)),
            Event::Deferred { request, .. } => self.deferred.push(*request),
            Event::Resumed { request } => self.deferred.retain(|it| it != request),
            Event::OnArchitecture { .. } | Event::Unmeasured { .. } | Event::Backported { .. } => {}
        }
    }

    fn add(&mut self, id: &str, is_fix: bool, commit: &CommitId) -> &mut Patch {
        let place = self.patches.iter().position(|known| known.id == id).unwrap_or_else(|| {
            self.patches.push(Patch { id: id.to_owned(), is_fix, ..Patch::default() });
            self.patches.len() - 1
        });
        let patch = &mut self.patches[place];
        if !patch.commits.contains(commit) {
            patch.commits.push(commit.to_owned());
        }
        patch
    }

    /// The culprit under all its hashes.
    pub fn culprits(&self) -> Vec<CommitId> {
        let own = self.patches.iter().filter(|patch| !patch.is_fix);
        own.flat_map(|patch| patch.commits.clone()).collect()
    }

    /// By a whole hash, or by its start.
    pub fn patch_of(&self, hash: &str) -> Option<&Patch> {
        self.patches.iter().find(|patch| patch.commits.iter().any(|own| own.starts_with(hash)))
    }

    pub fn has_named_as_fix(&self, hash: &CommitId, subject: &str) -> bool {
        self.named_fixes.iter().any(|name| is_name_of(name, hash, subject))
    }

    pub fn may_be_fixed(&self) -> bool {
        let allows_it =
            |check: &TipCheck| check.is_gone || check.patches.len() < self.patches.len();
        self.recovered_pct >= 90 && self.tip_checks.last().is_none_or(allows_it)
    }

    /// Whether only a revert has shown its loss to be gone, and no fix has explained that since.
    pub fn may_have_moved(&self) -> bool {
        let mut since = self.tip_checks.iter().rev().take_while(|it| it.is_gone);
        since.any(|it| it.may_have_moved && it.is_unexplained(self))
    }

    pub fn is_partly_fixed(&self) -> bool {
        self.state == State::Open && self.recovered_pct > 0
    }
}

impl Patch {
    /// Until it is measured, a new version of the culprit is as slow, and a fix does nothing. A fix
    /// that costs something is a culprit of its own, and has to be found as one.
    pub fn presumed_share(&self) -> f64 {
        match self.share {
            None => f64::from(!self.is_fix),
            Some(share) if self.is_fix && !self.undoes_fix => share.min(0.0),
            Some(share) => share,
        }
    }

    /// Whether it was measured to take some of the loss back.
    pub fn helps(&self) -> bool {
        self.presumed_share() < 0.0
    }

    /// Whether a branch that takes it in may get the loss back.
    pub fn does_harm(&self) -> bool {
        !self.is_fix || self.presumed_share() > 0.0
    }

    /// The share of the culprit's effect in a kernel that has these patches.
    pub fn share_left<'a>(patches: impl Iterator<Item = &'a Self>) -> f64 {
        let (fixes, culprits): (Vec<&Self>, Vec<&Self>) = patches.partition(|it| it.is_fix);
        let worst = culprits.into_iter().map(Self::presumed_share).reduce(f64::max);
        worst.map_or(0.0, |share| share + fixes.into_iter().map(Self::presumed_share).sum::<f64>())
    }
}

/// A patch's share, from fresh pairs with and without it. None if they leave it open.
pub fn share_of(measured: &Judgement, culprit: &Judgement) -> Option<f64> {
    let (step, variance) = measured.step();
    let (share, error) = (step / culprit.step().0, variance.sqrt() / culprit.step().0.abs());
    match measured.verdict {
        // What is below `min_effect` may still be most of a small loss.
        Verdict::Unchanged if share.abs() < MAX_LEFT_IF_SMALL.max(3.0 * error) => Some(0.0),
        // Beside a large loss, pairs need not tell a change of `min_effect` from none.
        Verdict::Inconclusive if error > MAX_ERROR || measured.boots < MIN_BOOTS as usize => None,
        Verdict::Inconclusive if share.abs() < 3.0 * error => Some(0.0),
        _ => Some(share).filter(|share| share.is_finite()),
    }
}

/// Whether a kernel in which this share of the culprit's effect is left counts as fixed.
pub fn is_recovered(left: f64, culprit: &Judgement, min_effect_pct: f64) -> bool {
    let (step, variance) = culprit.step();
    let size = left * step.abs();
    (left <= MAX_LEFT_IF_SMALL && size < Shift::of(culprit).least(min_effect_pct))
        || (left <= MAX_LEFT && size < 2.0 * (2.0 * variance).sqrt())
}

impl TipCheck {
    /// Whether the loss is gone, and no known fix accounts for that.
    pub fn is_unexplained(&self, lifecycle: &Lifecycle) -> bool {
        let counts = |it: &&Patch| self.patches.contains(&it.id) || it.helps();
        self.is_gone && Patch::share_left(lifecycle.patches.iter().filter(counts)) > MAX_LEFT
    }
}
