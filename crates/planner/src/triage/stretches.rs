//! Between two ends with many steps up and down, the commits that were measured anyway show losses
//! that the ends do not. A *stretch* runs from one such commit to the next.

use slowhound_model::request::{Known, Target};
use slowhound_stats::bisect::Graph;
use slowhound_stats::{Better, CommitId, Shift};

use super::known::Effect;
use crate::screen::Levels;

/// In standard errors. There are many stretches, and their boots are not paired. One that is only
/// odd is worth more boots.
pub const PLAIN: f64 = 4.0;
pub const ODD: f64 = 2.0;

/// With this many boots of both its ends, the full runs overrule the short ones.
const ENOUGH_BOOTS: usize = 2;

/// One whose step no finding explains.
#[derive(Clone)]
pub struct Stretch {
    pub good: CommitId,
    pub bad: CommitId,
    pub target: Target,
    pub better: Better,
    pub left: Shift,
}

impl Stretch {
    pub fn is_loss(&self) -> bool {
        self.left.step * self.better.sign() < 0.0
    }
}

/// A range of history, with what its findings do.
pub struct Range<'a> {
    pub graph: &'a Graph,
    pub base: usize,
    pub effects: &'a [Effect],
    pub min_effect_pct: f64,
}

impl Range<'_> {
    /// In one series. `better` are the same metric's levels in another, which count for more.
    pub fn stretches(&self, levels: &Levels, better: Option<&Levels>, errors: f64) -> Vec<Stretch> {
        let Self { graph, base, .. } = *self;
        let mut measured: Vec<usize> = levels.commits().filter_map(|it| graph.find(it)).collect();
        // A side branch from before the base differs by more than the range holds.
        measured.retain(|&commit| graph.contains(commit, base));
        measured.sort_unstable();
        let stretch = |(place, &bad): (usize, &usize)| {
            let good = *measured[..place].iter().rfind(|&&earlier| graph.contains(bad, earlier))?;
            let ends = [good, bad].map(|it| graph.hash(it));
            let overruling =
                better.filter(|it| ends.iter().all(|end| it.boots_of(end) >= ENOUGH_BOOTS));
            let shift = overruling.unwrap_or(levels).shift(ends[0], ends[1])?;
            let [known, disputed] = [false, true].map(|it| self.expected(ends, levels.target, it));
            let left = shift.beyond(known);
            let is_plain =
                |it: Shift| it.step.abs() > (errors * it.error).max(it.least(self.min_effect_pct));
            let [good, bad] = ends.map(CommitId::clone);
            let (target, better) = (levels.target.clone(), levels.better);
            (is_plain(left) && is_plain(left.beyond(disputed)) && levels.knows_its_noise())
                .then_some(Stretch { good, bad, target, better, left })
        };
        measured.iter().enumerate().filter_map(stretch).collect()
    }

    fn expected(&self, ends: [&CommitId; 2], target: &Target, is_disputed: bool) -> (f64, f64) {
        let [good, bad] = ends;
        let is_between = |it: &&Effect| {
            it.is_disputed == is_disputed
                && it.known.target == *target
                && self.graph.has(bad, &it.known.commit)
                && !self.graph.has(good, &it.known.commit)
                && !it.gone_at.as_ref().is_some_and(|commit| self.graph.has(bad, commit))
        };
        let own: Vec<Known> =
            self.effects.iter().filter(is_between).map(|it| it.known.clone()).collect();
        Known::sum(&own, target)
    }

    /// The first parent that halves the longest stretch, if that has more than `longest` commits.
    pub fn next_probe(
        &self,
        is_measured: impl Fn(&CommitId) -> bool,
        longest: usize,
    ) -> Option<usize> {
        let Self { graph, base, .. } = *self;
        let first_parent = |&commit: &usize| graph.parents_of(commit).first().copied();
        let line = std::iter::successors(graph.size().checked_sub(1), first_parent);
        let line: Vec<usize> = line.take_while(|&commit| graph.contains(commit, base)).collect();
        let depth = graph.contained_weights((0..graph.size()).map(|_| 1.0));
        let is_end = |&place: &usize| {
            place == 0 || place == line.len() - 1 || is_measured(graph.hash(line[place]))
        };
        let ends: Vec<usize> = (0..line.len()).filter(is_end).collect();
        let length = |ends: &[usize]| (depth[line[ends[0]]] - depth[line[ends[1]]]) as usize;
        let open = ends.windows(2).filter(|ends| ends[1] > ends[0] + 1 && length(ends) > longest);
        let ends = open.max_by_key(|ends| length(ends))?;
        let middle = depth[line[ends[0]]].midpoint(depth[line[ends[1]]]);
        line[ends[0] + 1..ends[1]]
            .iter()
            .copied()
            .min_by_key(|&it| (2.0 * (depth[it] - middle)).abs() as u64)
    }
}
