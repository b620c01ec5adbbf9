//! Boots of their own that show where a kernel spends its time. They explain, and never decide.

use slowhound_model::request::{Culprit, Kernel, Profiling, Question, Work};

use super::dispatch::Dispatch;

/// Each adds some seconds to two boots.
const MAX_CASES: usize = 8;

/// What has been decided, and is yet to be profiled. Each is tried once.
pub fn next(Dispatch { request, facts }: Dispatch) -> Option<Work> {
    let of = |kernels: Vec<Kernel>, mut cases: Vec<String>, state: Option<u32>| {
        cases.dedup();
        cases.truncate(MAX_CASES);
        (!cases.is_empty()).then_some(Work::Profile { kernels, cases, state })
    };
    let wanted: Vec<Work> = match &request.question {
        _ if request.profiling == Profiling::Off => Vec::new(),
        Question::Measure { kernel, .. } => {
            let has_run = |name: &String| {
                facts.boots().any(|it| it.reading(name).is_some() && it.trouble(name).is_none())
            };
            let cases = request.cases.iter().map(|case| case.name.clone()).filter(has_run);
            Vec::from_iter(of(vec![kernel.clone()], cases.collect(), None))
        }
        Question::Compare { ends } => {
            let results = facts.ends_compared().into_iter().flat_map(|it| &it.results);
            let changed =
                results.filter(|it| it.judgement.verdict.is_change()).map(|it| it.case.clone());
            Vec::from_iter(of(vec![ends.base.clone(), ends.head.clone()], changed.collect(), None))
        }
        Question::Breakage { .. } => Vec::new(),
        Question::Bisect { .. } => {
            let culprits = facts.standing_culprits().into_iter();
            let profile = |it: Culprit| {
                of(it.kernels().into(), vec![it.result.case.clone()], facts.state_of(&it))
            };
            culprits.filter_map(profile).collect()
        }
    };
    wanted.into_iter().find(|work| facts.tasks.iter().all(|task| task.work != *work))
}
