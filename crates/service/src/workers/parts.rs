//! Which cases of a task share a start of the kernel. A part lists their places in the testbeds.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use slowhound_agent::wire;
use slowhound_model::request::{Question, Request};

use super::testbed::{PreparedCase, Testbed};

/// In a pair that varies the state, what earlier cases leave is more state to vary. So they share a
/// start, in an order of the pair's own, unless the lab may hold single boots against that pair.
pub fn parts_for(request: &Request, testbeds: &[Testbed], seed: u32) -> Vec<Vec<usize>> {
    let stands_alone =
        matches!(request.question, Question::Compare { .. }) && request.origin.is_none();
    let is_felt = testbeds.iter().flat_map(|it| &it.cases).any(|it| it.feels_earlier_cases);
    if !(stands_alone && is_felt && wire::other_state(seed).is_some()) {
        return parts_of(testbeds);
    }
    let (mut parts, mut rng) = (group(testbeds, |_| false), StdRng::seed_from_u64(seed.into()));
    parts.iter_mut().for_each(|part| part.shuffle(&mut rng));
    parts
}

/// So that no case's result depends on which others were asked for.
pub fn parts_of(testbeds: &[Testbed]) -> Vec<Vec<usize>> {
    group(testbeds, |case| case.feels_earlier_cases)
}

fn group(testbeds: &[Testbed], runs_alone: impl Fn(&PreparedCase) -> bool) -> Vec<Vec<usize>> {
    let can_share = |testbed: &Testbed, places: [usize; 2]| {
        let cases = places.map(|place| &testbed.cases[place]);
        let [one, other] = cases.map(|it| &it.procedure.preparation.outfit);
        one == other && !one.is_exclusive && !cases.into_iter().any(&runs_alone)
    };
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for place in 0..testbeds.first().map_or(0, |testbed| testbed.cases.len()) {
        match parts
            .iter_mut()
            .find(|part| testbeds.iter().all(|it| can_share(it, [part[0], place])))
        {
            Some(part) => part.push(place),
            None => parts.push(vec![place]),
        }
    }
    parts
}
