//! What the lab's findings say of the commits between two ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Continue};

use slowhound_model::finding::{Event, Finding, Kind, MUCH_WORSE, Patch, State, StoredFinding};
use slowhound_model::id::FindingId;
use slowhound_model::request::{BuildFacts, Culprit, Known, MachineFacts, Request, Target};
use slowhound_stats::bisect::Graph;
use slowhound_stats::{CommitId, Shift};

use super::facts::Lookup;
use super::{Lab, Looking, tree_of};

/// What one finding's culprit or fix does to one metric.
#[derive(Clone)]
pub struct Effect {
    pub finding: FindingId,
    pub known: Known,
    /// By layout, by state or by the owner's word. It is not expected, but it needs no search either.
    pub is_disputed: bool,
    /// The commit at which it was measured to be gone, though no fix is known.
    pub gone_at: Option<CommitId>,
}

/// Those that the bad end is expected to show.
pub fn in_force(effects: &[Effect]) -> Vec<Known> {
    let lasting = effects.iter().filter(|it| !it.is_disputed && it.gone_at.is_none());
    lasting.map(|it| it.known.clone()).collect()
}

/// The step that those make in the metric, and its variance.
pub fn expected(effects: &[Effect], target: &Target) -> (f64, f64) {
    Known::sum(&in_force(effects), target)
}

type Steps = BTreeMap<Target, (f64, f64)>;

/// A later sighting counts for more.
fn steps_of<'a>(sightings: impl Iterator<Item = &'a Finding>) -> Steps {
    // What a range does to other cases may be the work of a commit that is known by itself.
    let results = sightings.filter_map(Finding::culprit).flat_map(|culprit| {
        culprit
            .results()
            .filter(|it| culprit.suspect.commit().is_some() || it.case == culprit.result.case)
    });
    let changes = results.filter(|result| result.judgement.verdict.is_change());
    changes.map(|result| (Target::of(result), result.judgement.step())).collect()
}

/// A range's pairs have measured all that is in it, so what is known by itself would count twice.
fn net_of_ranges(effects: &mut [Effect], findings: &[&StoredFinding], graph: &Graph) {
    let by_id = |id: FindingId| findings.iter().find(|it| it.id == id);
    let hashes_of = |it: &Effect| {
        let patch = by_id(it.finding).and_then(|own| own.lifecycle.patch_of(&it.known.commit));
        patch.map_or(&[][..], |it| &it.commits)
    };
    let ranges = findings.iter().flat_map(|it| it.sightings()).filter_map(Finding::culprit);
    let ranges = Vec::from_iter(ranges.filter(|it| it.suspect.commit().is_none()));
    if ranges.is_empty() {
        return;
    }
    // One range may lie within another.
    effects.sort_by_key(|it| graph.find(&it.known.commit));
    for place in 0..effects.len() {
        let (earlier, [own, ..]) = effects.split_at_mut(place) else { continue };
        let target = own.known.target.clone();
        let is_its = |it: &&&Culprit| {
            hashes_of(own).contains(&it.suspect.head) && target.among(it.results()).is_some()
        };
        let Some(range) = ranges.iter().rfind(is_its) else { continue };
        let is_within = |it: &&Effect| {
            it.known.commit != own.known.commit
                && !it.gone_at.as_ref().is_some_and(|gone| graph.has(&own.known.commit, gone))
                && hashes_of(it).iter().any(|hash| range.suspect.candidates.contains(hash))
        };
        let within = earlier.iter().filter(is_within).filter(|it| !it.is_disputed);
        let (step, variance) =
            Known::sum(&Vec::from_iter(within.map(|it| it.known.clone())), &target);
        own.known.step -= step;
        own.known.variance += variance;
    }
}

impl<'a> Lab<'a> {
    /// For the machine and the build settings of `like`. `graph` starts at `base`.
    ///
    /// A bisection from the command line told nobody, so its finding does not count.
    pub(super) fn effects_in<B: From<Lookup>>(
        self,
        graph: &Graph,
        base: &CommitId,
        like: &Request,
    ) -> ControlFlow<B, Vec<Effect>> {
        self.effects_on(graph, base, (&like.machine, &like.build))
    }

    /// What the findings in a range that could not be narrowed down do to its metric, as a log
    /// ratio with its variance, and one of them.
    pub(super) fn known_within(self, range: &Finding) -> Looking<Option<((f64, f64), FindingId)>> {
        let suspect = range.shown.suspect();
        let (Some(culprit), Some(base), None) =
            (range.culprit(), suspect.bases.first(), range.commit())
        else {
            return Continue(None);
        };
        let Ok(graph) = self.facts.graph(base, &suspect.head)? else { return Continue(None) };
        let target = Target::of(&culprit.result);
        let mut effects = self.effects_on(graph, base, (&range.machine, &range.build))?;
        effects.retain(|it| {
            it.known.commit != suspect.head
                && it.known.target == target
                && suspect.candidates.contains(&it.known.commit)
        });
        Continue(effects.first().map(|it| (expected(&effects, &target), it.finding)))
    }

    /// Makes the range a duplicate, if those findings leave nothing of its change.
    pub(super) fn explanation_of(self, range: &Finding) -> Looking<Option<Event>> {
        let (Some(result), Some((known, id))) = (range.shown.result(), self.known_within(range)?)
        else {
            return Continue(None);
        };
        let whole = Shift::of(&result.judgement);
        let left = whole.beyond(known);
        let least = left.least(self.settings.min_effect_pct());
        let is_explained = left.step * whole.step.signum() < least.max(2.0 * left.error);
        let own = self.facts.findings()?.iter().find(|it| it.id == id);
        let (reason, tree) =
            (format!("finding {id} explains it"), own.and_then(|it| tree_of(&it.finding)));
        Continue(is_explained.then(|| Event::move_to(State::Duplicate, reason, tree)))
    }

    fn effects_on<B: From<Lookup>>(
        self,
        graph: &Graph,
        base: &CommitId,
        (machine, build): (&MachineFacts, &Option<BuildFacts>),
    ) -> ControlFlow<B, Vec<Effect>> {
        let is_inside =
            |hash: &CommitId| graph.find(hash).is_some_and(|it| !graph.forks().contains(&it));
        let is_like = |seen: &&Finding| {
            seen.origin.is_some()
                && seen.build == *build
                && !seen.is_outdated()
                && self.stands_for(machine, seen)
        };
        let bears = |stored: &&StoredFinding| {
            stored.lifecycle.patches.iter().flat_map(|it| &it.commits).any(is_inside)
                && stored.sightings().any(|seen| is_like(&seen))
        };
        let findings: Vec<&StoredFinding> = self.facts.findings()?.iter().filter(bears).collect();
        let is_fix = |it: &StoredFinding| {
            it.lifecycle.state == State::Duplicate && !it.lifecycle.is_owners_word
        };
        let (mut effects, mut of_fixes) = (Vec::new(), BTreeSet::new());
        for stored in findings.iter().filter(|it| !is_fix(it)) {
            let seen_in = |stored: &StoredFinding, patch: &str| {
                steps_of(
                    stored.sightings().filter(is_like).filter(|it| it.fingerprint.patch == patch),
                )
            };
            let patches = self.patches_in(stored, is_inside, base)?;
            let checks = &stored.lifecycle.tip_checks;
            let gone = checks
                .iter()
                .find(|it| it.is_unexplained(&stored.lifecycle) && is_inside(&it.commit));
            let is_still_gone = checks.last().is_some_and(|it| it.is_gone);
            let gone_at = gone.filter(|_| is_still_gone).map(|it| it.commit.clone());
            for (commit, patch) in patches {
                let (share, mut steps) =
                    (patch.presumed_share(), seen_in(stored, &stored.finding.fingerprint.patch));
                // A range's changes in other metrics may be those of other commits.
                let is_mended = |target: &Target| {
                    stored.finding.commit().is_some()
                        || stored.finding.shown.result().is_some_and(|it| it.case == target.case)
                };
                steps.retain(|it, _| {
                    share != 0.0 && share <= MUCH_WORSE && (!patch.is_fix || is_mended(it))
                });
                steps.values_mut().for_each(|it| *it = (share * it.0, share.abs() * it.1));
                steps.extend(seen_in(stored, &patch.id));
                // Once the range is fixed, those have to become findings of their own.
                steps.retain(|it, _| stored.lifecycle.state != State::Fixed || is_mended(it));
                // A fix may have been found by itself too, with all that it does.
                let others = findings
                    .iter()
                    .filter(|it| patch.is_fix && it.lifecycle.culprits().contains(commit));
                for other in others {
                    let own = seen_in(other, &other.finding.fingerprint.patch);
                    match is_fix(other) {
                        true if other.finding.kind() == Kind::Improvement => steps.extend(own),
                        false if other.lifecycle.state.is_believed() => {
                            steps.retain(|it, _| !own.contains_key(it))
                        }
                        _ => {}
                    }
                }
                // One commit may fix several findings, and each has measured all that it does.
                let counts = stored.lifecycle.state.is_believed() && gone_at.is_none();
                steps.retain(|it, _| {
                    !patch.is_fix || !counts || of_fixes.insert((commit, it.clone()))
                });
                effects.extend(steps.into_iter().map(|(target, (step, variance))| Effect {
                    finding: stored.id,
                    known: Known { commit: commit.clone(), target, step, variance },
                    is_disputed: stored.finding.is_incidental()
                        || !stored.lifecycle.state.is_believed(),
                    gone_at: gone_at.clone(),
                }));
            }
        }
        net_of_ranges(&mut effects, &findings, graph);
        Continue(effects)
    }

    /// The finding's culprit and fixes that are new since the base.
    fn patches_in<B: From<Lookup>>(
        self,
        stored: &'a StoredFinding,
        is_inside: impl Fn(&CommitId) -> bool,
        base: &CommitId,
    ) -> ControlFlow<B, Vec<(&'a CommitId, &'a Patch)>> {
        let base_has = |mut commits: Vec<CommitId>| {
            commits.retain(|it| !is_inside(it));
            ControlFlow::<B, bool>::Continue(self.first_in(&commits, base)?.is_some())
        };
        let (mut patches, mut has_culprit) = (Vec::new(), base_has(stored.lifecycle.culprits())?);
        let mut in_order: Vec<&Patch> = stored.lifecycle.patches.iter().collect();
        in_order.sort_by_key(|patch| patch.is_fix);
        for patch in in_order {
            let Some(commit) = patch.commits.iter().find(|it| is_inside(it)) else { continue };
            // One patch may come in through two trees, and a fix does nothing without its culprit.
            let counts = if patch.is_fix {
                has_culprit && !base_has(patch.commits.clone())?
            } else {
                !has_culprit
            };
            has_culprit |= counts;
            patches.extend(counts.then_some((commit, patch)));
        }
        Continue(patches)
    }
}
