//! Which commits can be tested, and which probably can.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Testability {
    Unbuilt,
    Built,
    /// It has given a sample.
    Works,
    Untestable,
}

/// The chance that a commit works when its nearest tried neighbours both did not.
const CHANCE_AMID_BROKEN: f64 = 0.15;

/// After this many untestable commits in a row, a stretch is no longer searched for a gap.
const MAX_UNTESTABLE: usize = 16;

/// By commit; None if all that were tried work. Breakage comes in stretches, so the chance runs
/// between those of the nearest tried commits.
pub fn chances_to_work(standings: &[Testability]) -> Option<Vec<f64>> {
    if !standings.contains(&Testability::Untestable) {
        return None;
    }
    let known = standings.iter().enumerate().filter_map(|(commit, standing)| match standing {
        Testability::Works => Some((commit, 1.0)),
        Testability::Untestable => Some((commit, CHANCE_AMID_BROKEN)),
        Testability::Unbuilt | Testability::Built => None,
    });
    let mut chances = vec![1.0; standings.len()];
    let mut previous = (0, 1.0);
    for next in known.chain([(standings.len(), 1.0)]) {
        let span = (next.0 - previous.0) as f64;
        for (step, chance) in chances[previous.0..next.0].iter_mut().enumerate() {
            *chance = previous.1 + (next.1 - previous.1) * step as f64 / span;
        }
        previous = next;
    }
    Some(chances)
}

/// Bounds what a long broken stretch can cost, at the price of a wider range. Between two commits
/// that do not fail alike, one fault may have ended before the next began, so that gets more tries.
pub fn presume_broken_stretches(
    standings: &mut [Testability],
    fail_alike: impl Fn(usize, usize) -> bool,
) {
    let mut start = 0;
    for stretch in standings.split_mut(|&standing| standing == Testability::Works) {
        let broken: Vec<usize> =
            (0..stretch.len()).filter(|&at| stretch[at] == Testability::Untestable).collect();
        for ends in broken.windows(2).filter(|_| broken.len() >= MAX_UNTESTABLE) {
            if broken.len() >= 2 * MAX_UNTESTABLE || fail_alike(start + ends[0], start + ends[1]) {
                stretch[ends[0]..ends[1]].fill(Testability::Untestable);
            }
        }
        start += stretch.len() + 1;
    }
}
