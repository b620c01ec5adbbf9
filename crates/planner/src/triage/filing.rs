//! How a new finding relates to those that the lab has, and whether anybody is told of it yet.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use slowhound_model::finding::{
    Event, Finding, Fingerprint, FixSource, Kind, Lifecycle, MUCH_WORSE, Shown, State,
    StoredFinding, TipCheck, share_of,
};
use slowhound_model::id::FindingId;
use slowhound_model::request::{CheckKind, Culprit, MetricResult, Target};
use slowhound_stats::{CommitId, Shift, Verdict, percent_of};

use super::share::{MIN_LEFT, Share, at_least_as_noisy};
use super::ties::result_against;
use super::{Lab, Looking, tree_of};

#[derive(Default)]
pub struct Filing {
    /// For a gain that is a known fix: the finding that it mends, and what it adds to that.
    pub of_fix: Option<(FindingId, Event)>,
    /// Else it is no finding at all.
    pub is_stored: bool,
    /// The finding that it adds evidence to.
    pub same: Option<FindingId>,
    /// For `Finding::sequel_of`.
    pub sequel_of: Option<FindingId>,
    pub events: Vec<Event>,
    /// The tree that gets its report now, and the version of the culprit that this is about.
    pub report: Option<(String, String)>,
}

/// `undone_by` is the commit that the gate has shown to take its effect back.
pub fn file(lab: Lab, new: &Finding, undone_by: Option<&CommitId>) -> Looking<Filing> {
    // Submitted code has no say in what was found in a watched tree.
    let all = lab.facts.findings()?.iter();
    let mut known: Vec<&StoredFinding> =
        all.filter(|it| new.submission.is_none() || it.is_only_submitted()).collect();
    let mut filing = Filing { is_stored: true, ..Filing::default() };
    if let Some(mended) = known.iter().find(|stored| is_fix_of(stored, new)) {
        filing.of_fix = measurement_of_fix(mended, new).map(|event| (mended.id, event));
        // The accounts need whatever else it does.
        let mut changes = results_of(new).filter(|it| it.judgement.verdict.is_change());
        let is_new =
            |it: &MetricResult| Target::of(it).among(results_of(&mended.finding)).is_none();
        filing.is_stored = new.origin.is_some() && (filing.of_fix.is_none() || changes.any(is_new));
        filing.same = same_among(lab, &known, new)?.map(|it| it.id);
        let reason = format!("it is a fix for finding {}", mended.id);
        filing.events.push(Event::move_to(State::Duplicate, reason, None));
        return Continue(filing);
    }
    let mut same = same_among(lab, &known, new)?;
    // Another commit of a range may slow another case, and outlast the first.
    while let Some(fixed) =
        same.filter(|it| it.lifecycle.state == State::Fixed && it.is_apart_from(new))
    {
        filing.sequel_of = Some(fixed.id);
        known.retain(|it| it.id != fixed.id);
        same = same_among(lab, &known, new)?;
    }
    filing.same = same.map(|it| it.id);
    let is_explained = |it: &StoredFinding| {
        let Lifecycle { state, is_owners_word, .. } = it.lifecycle;
        state == State::Duplicate
            && !is_owners_word
            && new.kind() == Kind::Regression
            && new.culprit().is_some()
    };
    if same.is_none_or(is_explained)
        && let Some(event) = lab.explanation_of(new)?
    {
        filing.events.push(event);
        return Continue(filing);
    }
    let has_returned = |it: &StoredFinding| match it.lifecycle.state {
        // Another branch may merely lack the fix.
        State::Fixed => {
            new.shown.result().is_none()
                && new.origin.as_ref().is_none_or(|place| lab.is_home_of(it, place))
        }
        State::Dropped => new.submission.is_some(),
        _ => is_explained(it),
    };
    if same.is_some_and(has_returned) {
        let reason = format!("request {} found it again", new.request);
        filing.events.push(Event::move_to(State::Open, reason, None));
    }

    let is_worse = same.is_some_and(|stored| is_reworked_for_the_worse(stored, new));
    let is_settled = same
        .is_some_and(|it| it.lifecycle.is_owners_word || it.lifecycle.state == State::Duplicate)
        && !same.is_some_and(is_explained)
        && !is_worse;
    let is_withheld = |it: &(i64, Event)| match it.1 {
        Event::Withheld { request, .. } | Event::Covered { request, .. } => request == new.request,
        _ => false,
    };
    // Only its own case is measured at the tip, so no report could be released for another.
    let is_aside = same.is_some_and(|it| it.is_apart_from(new));
    let is_told = known.iter().any(|it| Some(it.id) != filing.same && is_told_by(it, new));
    // A tree that is no longer in the settings has nobody to tell.
    let tree = tree_of(new).and_then(|it| lab.settings.tree(it));
    let Some(tree) = tree.filter(|_| {
        !is_settled && !is_aside && !same.is_some_and(|it| it.history.iter().any(is_withheld))
    }) else {
        return Continue(filing);
    };
    let version = if is_worse { new.fingerprint.patch.clone() } else { String::new() };
    match doubt_about(lab, &known, new)? {
        _ if is_told && new.kind() == Kind::Improvement => {}
        _ if is_told => filing.events.push(Event::Covered { request: new.request, version }),
        Some(reason) => filing.events.push(Event::Withheld {
            request: new.request,
            version,
            reason: reason.to_owned(),
        }),
        None => filing.report = Some((tree.name.to_owned(), version)),
    }
    filing.events.extend(at_the_tip(lab, same, new, undone_by)?);
    filing.events.retain(|event| {
        matches!(event, Event::Moved { .. }) || !same.is_some_and(|it| it.has(event))
    });
    Continue(filing)
}

fn results_of(finding: &Finding) -> impl Iterator<Item = &MetricResult> {
    finding.culprit().into_iter().flat_map(Culprit::results)
}

/// Why its report has to wait for more measurements.
fn doubt_about(lab: Lab, known: &[&StoredFinding], new: &Finding) -> Looking<Option<&'static str>> {
    let Some(culprit) = new.culprit().filter(|it| !it.is_incidental()) else {
        return Continue(None);
    };
    if culprit.is_excused() {
        return Continue(Some("its effect was not shown to last until the tip"));
    }
    if new.kind() == Kind::Improvement {
        if lab.known_within(new)?.is_some() {
            return Continue(Some("one of its commits is known by itself"));
        }
        for loss in known {
            if lab.may_tie((&loss.finding, &loss.lifecycle), new)? {
                return Continue(Some("it may be the fix of a known loss"));
            }
        }
    } else if !culprit.is_shown_at(new.tested_tip()) {
        return Continue(Some("it cannot be reverted, and a later commit may have undone it"));
    } else if left_by_revert(culprit).is_some_and(|it| !it.is_above(MIN_LEFT)) {
        return Continue(Some("its revert shows too little of the loss"));
    }
    Continue(None)
}

/// By the gate's revert, if that was its last check.
fn left_by_revert(culprit: &Culprit) -> Option<Share> {
    let pairs = culprit.checks.last().filter(|it| it.kind == CheckKind::Revert)?.pairs.as_ref()?;
    let original = &culprit.result.judgement;
    Some(Share::of(
        Shift::of(&at_least_as_noisy(&pairs.reversed(), original.spread_pct())),
        original,
    ))
}

/// What the gate's last pairs add to the lifecycle of a loss.
fn at_the_tip(
    lab: Lab,
    same: Option<&StoredFinding>,
    new: &Finding,
    undone_by: Option<&CommitId>,
) -> Looking<Vec<Event>> {
    let Some(culprit) = new.culprit().filter(|_| new.kind() == Kind::Regression) else {
        return Continue(Vec::new());
    };
    let (original, last) = (&culprit.result.judgement, culprit.checks.last());
    let (pairs, tree) =
        (last.and_then(|it| it.pairs.as_ref()), new.origin.as_ref().map(|it| it.tree.clone()));
    if let Some(commit) = undone_by
        && let Some((print, _)) = lab.facts.fingerprint(commit)?
    {
        let (seen, patch) = (fix_seen(commit, print, FixSource::Measured), print.patch.clone());
        let measured = pairs.and_then(|pairs| {
            let (commit, change_pct, share) =
                (commit.clone(), pairs.change_pct, share_of(pairs, original)?);
            let (request, has_floor) = (new.request, pairs.floor.is_absolute());
            Some(Event::Measured { request, commit, patch, change_pct, share, has_floor, tree })
        });
        let is_known = same.is_some_and(|it| it.lifecycle.patch_of(commit).is_some());
        return Continue([seen].into_iter().chain(measured).filter(|_| !is_known).collect());
    }
    let left = left_by_revert(culprit);
    let is_gone = match culprit.is_excused() {
        true => left
            .and_then(|it| it.is_gone(original, lab.settings.min_effect_pct(), false))
            .filter(|is_gone| *is_gone),
        // For a finding in doubt, it is news that the loss is there.
        false => {
            let is_in_doubt = |it: &StoredFinding| {
                let check = it.lifecycle.tip_checks.last();
                !it.lifecycle.withheld.is_empty()
                    || check.is_some_and(|it| it.is_gone && it.commit != new.tested_tip())
            };
            let rest = same.and_then(|it| lab.tolerated_rest(it)).unwrap_or(0.0);
            (culprit.is_shown_at(new.tested_tip())
                && left.is_none_or(|it| it.is_above(rest.max(MIN_LEFT)))
                && same.is_some_and(is_in_doubt))
            .then_some(false)
        }
    };
    let mut within = vec![(new.fingerprint.patch.clone(), culprit.suspect.head.clone())];
    for patch in same.iter().flat_map(|it| &it.lifecycle.patches) {
        let commit = lab.first_in(&patch.commits, new.tested_tip())?;
        within.extend(commit.map(|it| (patch.id.clone(), it.clone())));
    }
    let (patches, hashes) = within.into_iter().unzip();
    Continue(Vec::from_iter(is_gone.map(|is_gone| {
        let (request, commit, left) =
            (new.request, new.tested_tip().to_owned(), left.map_or(1.0, |it| it.value));
        Event::AtTip {
            check: TipCheck {
                request,
                commit,
                patches,
                hashes,
                left,
                is_gone,
                may_have_moved: is_gone,
                level: None,
            },
            tree,
        }
    })))
}

/// The finding that this one is, at other hashes.
fn same_among<'a>(
    lab: Lab,
    known: &[&'a StoredFinding],
    new: &Finding,
) -> Looking<Option<&'a StoredFinding>> {
    let (head, sort) = (&new.shown.suspect().head, new.sort());
    let mentions = lab.facts.fingerprint(head)?.as_ref().map(|it| it.1.clone()).unwrap_or_default();
    for stored in
        known.iter().filter(|it| it.finding.kind() == new.kind() && it.finding.sort() == sort)
    {
        let (old, culprits) = (&stored.finding, stored.lifecycle.culprits());
        let is_same = if culprits.contains(head) {
            true
        } else if new.is_without_culprit() {
            let good_end = new.shown.suspect().bases.first().unwrap_or(head);
            stored.lifecycle.state == State::Open
                && is_same_loss(old, new)
                && lab.first_in(&culprits, good_end)?.is_none()
        } else {
            // A patch that is applied again on top of itself is a finding of its own.
            let is_copy = old.commit().is_some() == new.commit().is_some()
                && old.fingerprint.likeness(&new.fingerprint, &mentions).is_some();
            // A search knows the losses below its ends, but not the breakages.
            let is_open_breakage =
                old.shown.result().is_none() && stored.lifecycle.state == State::Open;
            let overlaps = overlaps(old, &culprits, new);
            (overlaps && is_open_breakage)
                || ((is_copy || overlaps) && lab.first_in(&culprits, head)?.is_none())
        };
        if is_same {
            return Continue(Some(stored));
        }
    }
    Continue(None)
}

/// A range ends wherever its search met a kernel that runs, so two may hold one culprit.
fn overlaps(old: &Finding, copies: &[CommitId], new: &Finding) -> bool {
    let candidates = BTreeSet::from_iter(old.shown.suspect().candidates.iter().chain(copies));
    let is_alike = match (old.shown.result(), new.shown.result()) {
        (Some(own), Some(other)) => {
            Target::of(own) == Target::of(other)
                && (0.5..2.0).contains(&(own.judgement.size_pct() / other.judgement.size_pct()))
        }
        _ => old.case.name == new.case.name,
    };
    is_alike && new.shown.suspect().candidates.iter().any(|it| candidates.contains(it))
}

/// Whether the new one only narrows down a range that has had its mail. That is news only for a loss
/// that now has a single commit, whose author has to hear of it.
fn is_told_by(range: &StoredFinding, new: &Finding) -> bool {
    let (old, lifecycle) = (&range.finding, &range.lifecycle);
    let [own, other] = [old, new].map(|it| it.shown.result().map(Target::of));
    let is_within = |commit: &CommitId| old.shown.suspect().candidates.contains(commit);
    let is_range = old.culprit().is_some() && old.commit().is_none();
    let suspect = new.shown.suspect();
    let size = |it: &Finding| it.shown.result().map_or(0.0, |it| it.judgement.change_pct.abs());
    (is_range, old.kind(), own) == (true, new.kind(), other)
        && old.sort() == new.sort()
        && old.origin.is_some()
        && match new.kind() {
            Kind::Improvement => is_within(&suspect.head),
            _ => {
                new.commit().is_none()
                    && tree_of(old) == tree_of(new)
                    && size(new) <= MUCH_WORSE * size(old)
                    && matches!(lifecycle.state, State::Open | State::Accepted)
                    && lifecycle
                        .withheld
                        .iter()
                        .chain(&lifecycle.covered)
                        .all(|it| it.0 != range.request)
                    && suspect.candidates.iter().all(is_within)
            }
        }
}

/// A part that outlasts its range is reported after all, once the tip is measured to have it.
pub(super) fn uncovered(stored: &StoredFinding, all: &[StoredFinding]) -> Vec<Event> {
    let is_told =
        |seen: &Finding| all.iter().any(|range| range.id != stored.id && is_told_by(range, seen));
    let mut events = Vec::new();
    for (request, version) in stored.lifecycle.covered.clone() {
        if stored.sightings().any(|seen| seen.request == request && !is_told(seen)) {
            let reason = "it may have gone with the range that it is part of".to_owned();
            events.push(Event::Withheld { request, version, reason });
        }
    }
    events
}

/// With no commit to go by, it is one of about the same size that has a place in common.
fn is_same_loss(old: &Finding, new: &Finding) -> bool {
    let (Shown::Loss(one), Shown::Loss(other), Some(here), Some(there)) =
        (&old.shown, &new.shown, &old.origin, &new.origin)
    else {
        return false;
    };
    let candidates = BTreeSet::from_iter(&one.suspect.candidates);
    let is_near = (&here.tree, &here.branch) == (&there.tree, &there.branch)
        || here.base_release == there.base_release
        || other.suspect.candidates.iter().any(|it| candidates.contains(it));
    is_near
        && (2.0 / 3.0..1.5).contains(&(percent_of(one.left().step) / percent_of(other.left().step)))
}

/// Whether a new version of the patch has a loss that the earlier ones on this machine lacked.
fn is_reworked_for_the_worse(stored: &StoredFinding, new: &Finding) -> bool {
    let mut losses = results_of(new).filter(|it| it.judgement.verdict == Verdict::Regression);
    let is_earlier = |seen: &&Finding| {
        seen.shares_machine_with(new) && seen.fingerprint.patch != new.fingerprint.patch
    };
    let earlier: Vec<_> =
        stored.sightings().filter(is_earlier).filter_map(Finding::culprit).collect();
    let is_news = |result: &MetricResult| {
        let mut sizes = earlier.iter().filter_map(|it| Target::of(result).among(it.results()));
        sizes.all(|it| {
            result.judgement.size_pct().abs() > MUCH_WORSE * it.judgement.size_pct().abs()
        })
    };
    let version = stored.lifecycle.patch_of(&new.shown.suspect().head).map(|patch| &patch.id);
    // A range that is found again may only be narrower.
    !earlier.is_empty()
        && stored.finding.commit().is_some()
        && version != Some(&stored.finding.fingerprint.patch)
        && losses.any(is_news)
}

/// The pairs of a bisection serve where the fix's own did not.
fn measurement_of_fix(stored: &StoredFinding, gain: &Finding) -> Option<Event> {
    let patch = stored.lifecycle.patch_of(&gain.shown.suspect().head)?;
    let is_wanted = patch.share.is_none() && gain.shares_machine_with(&stored.finding);
    measured_as_fix(&stored.finding, gain, &patch.id).filter(|_| is_wanted)
}

pub fn fix_seen(commit: &CommitId, print: &Fingerprint, by: FixSource) -> Event {
    let (patch, subject) = (print.patch.clone(), print.subject.clone());
    Event::FixSeen { commit: commit.clone(), patch, subject, by }
}

pub fn measured_as_fix(loss: &Finding, gain: &Finding, patch: &str) -> Option<Event> {
    let judgement = &result_against(gain, loss)?.judgement;
    Some(Event::Measured {
        request: gain.request,
        commit: gain.shown.suspect().head.clone(),
        patch: patch.to_owned(),
        change_pct: judgement.change_pct,
        has_floor: judgement.floor.is_absolute(),
        share: share_of(judgement, &loss.shown.result()?.judgement)?,
        tree: gain.origin.as_ref().map(|origin| origin.tree.clone()),
    })
}

fn is_fix_of(stored: &StoredFinding, new: &Finding) -> bool {
    let patch = stored.lifecycle.patch_of(&new.shown.suspect().head);
    new.kind() == Kind::Improvement
        && stored.finding.kind() == Kind::Regression
        && patch.is_some_and(|patch| patch.is_fix)
}
