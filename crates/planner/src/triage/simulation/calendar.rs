//! What happens in a year: pushes, merges, rebases and releases, and what their patches do.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use slowhound_model::refs::Named;
use slowhound_model::request::FailureKind;

use super::history::{Deed, History, MASTER, TOPIC, Way, hash, place};
use super::year::{CASES, DAY, Year};

type Branch = (&'static str, &'static str);

/// The chances that a day has a push, and that a push has each of these.
const PUSH: [(Branch, f64); 2] = [(MASTER, 0.4), (TOPIC, 0.2)];
const LOSS: f64 = 0.12;
const GAIN: f64 = 0.05;

/// The first push after a release has this many more commits, losses and gains.
const MERGE_WINDOW: [usize; 3] = [120, 3, 3];

/// The chance that a loss comes with a gain of its size.
const HIDDEN: f64 = 0.15;

/// Those that a harsh year raises.
struct Chances {
    /// For a push.
    breakage: f64,
    /// For a loss.
    reworked: f64,
    mended: f64,
    /// For a mend: that it is partial, and that it comes with another loss of the same size.
    partial: f64,
    same_again: f64,
    /// For a rework.
    tangled: f64,
}

const USUAL: Chances = Chances {
    breakage: 0.04,
    reworked: 0.25,
    mended: 0.5,
    partial: 0.15,
    same_again: 0.1,
    tangled: 0.2,
};
const HARSH: Chances = Chances {
    breakage: 0.1,
    reworked: 0.5,
    mended: 0.9,
    partial: 0.25,
    same_again: 0.25,
    tangled: 0.4,
};

/// For a day.
const OUTAGE: f64 = 0.015;
const MERGE: f64 = 0.05;

const DAYS_BETWEEN_RELEASES: i64 = 14;
const RELEASES_IN_A_CYCLE: i64 = 4;

pub struct Calendar {
    rng: StdRng,
    chances: Chances,
    /// Each with the day from which it may be pushed, to a branch that has what it is about.
    waiting: Vec<(i64, Deed)>,
    pub outage_ends: i64,
}

impl Calendar {
    pub fn new(year: Year) -> Self {
        let chances = if year.is_harsh { HARSH } else { USUAL };
        Self { rng: StdRng::seed_from_u64(year.seed), chances, waiting: Vec::new(), outage_ends: 0 }
    }

    pub fn start(&self) -> History {
        let mut history = History::default();
        let root = history.add_idle_commit(Vec::new());
        history.branches.extend([(MASTER, root), (TOPIC, root)]);
        history.tags.push(Named { name: "v6.0".into(), commit: hash(root) });
        history
    }

    /// Returns the day's release.
    pub fn live_through(&mut self, day: i64, history: &mut History) -> Option<Named> {
        if self.rng.random_bool(OUTAGE) {
            self.outage_ends = (day + self.rng.random_range(1..=3)) * DAY;
        }
        let is_release = (day + 1) % DAYS_BETWEEN_RELEASES == 0;
        for (branch, chance) in PUSH {
            let is_window =
                branch == MASTER && day % (DAYS_BETWEEN_RELEASES * RELEASES_IN_A_CYCLE) == 1;
            if self.rng.random_bool(chance) || (is_release && branch == MASTER) || is_window {
                self.push(day, branch, is_window, history);
            }
        }
        let [master, topic] = [MASTER, TOPIC].map(|it| history.branches[&it]);
        if !history.has(master, topic) && self.rng.random_bool(MERGE) {
            let merge = history.add_idle_commit(vec![master, topic]);
            history.branches.extend([(MASTER, merge), (TOPIC, merge)]);
        } else if day % DAYS_BETWEEN_RELEASES == 0 {
            self.rebase(history);
        }
        let number = day / DAYS_BETWEEN_RELEASES;
        let name = match (number / RELEASES_IN_A_CYCLE + 1, number % RELEASES_IN_A_CYCLE + 1) {
            (minor, RELEASES_IN_A_CYCLE) => format!("v6.{minor}"),
            (minor, candidate) => format!("v6.{minor}-rc{candidate}"),
        };
        let release = is_release.then(|| Named { name, commit: hash(history.branches[&MASTER]) });
        history.tags.extend(release.clone());
        release
    }

    /// Onto the newest release. Now and then a loss is dropped, with what is about it.
    fn rebase(&mut self, history: &mut History) {
        let mut tip = place(&history.tags.last().unwrap().commit);
        if history.has(history.branches[&TOPIC], tip) {
            return;
        }
        for commit in
            Vec::from_iter(history.between(history.branches[&MASTER], history.branches[&TOPIC]))
        {
            let is_kept = match history.deed_of(commit) {
                Deed::Step { .. } => self.rng.random_bool(0.8),
                Deed::Mend { of, .. } | Deed::Rework { of, .. } => history.has_patch(tip, of),
                _ => true,
            };
            if is_kept {
                tip = history.add_commit(vec![tip], history.commits[commit].patch);
            }
        }
        history.branches.insert(TOPIC, tip);
    }

    /// From 0.5% to 20%, as a log ratio.
    fn size(&mut self) -> f64 {
        0.005 * 40_f64.powf(self.rng.random())
    }

    /// In a random case.
    fn step(&mut self, sign: f64) -> Deed {
        Deed::Step { case: self.rng.random_range(0..CASES.len()), step: sign * self.size() }
    }

    fn push(&mut self, day: i64, branch: Branch, is_window: bool, history: &mut History) {
        let before = history.branches[&branch];
        let mut deeds = vec![Deed::Nothing; 40_f64.powf(self.rng.random()) as usize];
        let case = self.rng.random_range(0..CASES.len());
        if self.rng.random_bool(LOSS) {
            let size = self.size();
            deeds.push(Deed::Step { case, step: -size });
            let gain = size * 0.7 * 3_f64.powf(self.rng.random());
            deeds.extend(self.rng.random_bool(HIDDEN).then_some(Deed::Step { case, step: gain }));
        }
        if self.rng.random_bool(GAIN) {
            deeds.push(self.step(1.0));
        }
        if is_window {
            let [harmless, losses, gains] = MERGE_WINDOW;
            deeds.extend(vec![Deed::Nothing; harmless]);
            deeds.extend((0..losses).map(|_| self.step(-1.0)));
            deeds.extend((0..gains).map(|_| self.step(1.0)));
        }
        if self.rng.random_bool(self.chances.breakage) {
            let kind = [FailureKind::Build, FailureKind::Boot, FailureKind::Test]
                [self.rng.random_range(0..3)];
            deeds.push(Deed::Break { kind, case });
        }
        deeds.shuffle(&mut self.rng);
        let (mut tip, mut losses) = (before, Vec::new());
        loop {
            // What master has is mended there.
            let is_due = |&mut (from, deed): &mut (i64, Deed)| match deed {
                Deed::Mend { of, .. } | Deed::Rework { of, .. } => {
                    let has = |commit: usize| history.has_patch(commit, of);
                    from <= day && has(tip) && (branch == MASTER || !has(history.branches[&MASTER]))
                }
                _ => false,
            };
            for (_, deed) in Vec::from_iter(self.waiting.extract_if(.., is_due)) {
                let again = deed
                    .mends()
                    .map(|of| history.deeds[of])
                    .filter(|it| matches!(it, Deed::Step { .. }));
                let at = self.rng.random_range(0..=deeds.len());
                deeds.insert(at, deed);
                if let Some(again) = again.filter(|_| self.rng.random_bool(self.chances.same_again))
                {
                    deeds.insert(self.rng.random_range(0..=at), again);
                }
            }
            let Some(deed) = deeds.pop() else { break };
            let patch = history.add_patch(deed);
            tip = history.add_commit(vec![tip], patch);
            self.plan_sequels(day, patch, deed);
            losses.extend(matches!(deed, Deed::Step { step, .. } if step < 0.0).then_some(patch));
        }
        history.branches.insert(branch, tip);
        for &patch in &losses {
            let Deed::Step { case, step } = history.deeds[patch] else { continue };
            // The larger losses are found first, and then explain their part.
            let larger = losses.iter().map(|&it| match history.deeds[it] {
                Deed::Step { case: own, step: size } if own == case && size < step => size,
                _ => 0.0,
            });
            let net = history.level(tip, case) - history.level(before, case);
            if (net - larger.sum::<f64>()) / step < 0.5 {
                history.hidden.insert(patch, is_window);
            }
        }
    }

    fn plan_sequels(&mut self, day: i64, of: usize, deed: Deed) {
        let mut later = |max: i64| {
            if self.rng.random_bool(0.1) { day } else { day + self.rng.random_range(1..=max) }
        };
        let (soon, then) = (later(10), later(40));
        match deed {
            Deed::Break { .. } => {
                self.waiting.push((soon, Deed::Mend { of, share: 1.0, way: Way::SameLines(false) }))
            }
            Deed::Step { step, .. } if step < 0.0 => {
                let is_reworked = self.rng.random_bool(self.chances.reworked);
                let rework =
                    Deed::Rework { of, is_tangled: self.rng.random_bool(self.chances.tangled) };
                self.waiting.extend(is_reworked.then_some((soon, rework)));
                let has_tag = self.rng.random();
                let way = match self.rng.random_range(0..4) {
                    0 if !is_reworked => Way::Revert,
                    0..=2 => Way::SameLines(has_tag),
                    _ => Way::Elsewhere(has_tag),
                };
                let share = if way != Way::Revert && self.rng.random_bool(self.chances.partial) {
                    0.4
                } else {
                    1.0
                };
                self.waiting.extend(
                    self.rng
                        .random_bool(self.chances.mended)
                        .then_some((then, Deed::Mend { of, share, way })),
                );
            }
            _ => {}
        }
    }
}
