//! Where a kernel spends its time: from the plugin's counts in the request's own boots, or else from
//! boots of their own. Both explain, and never decide.

use slowhound_model::request::{Culprit, Kernel, Profiling, Question, Task, Work};

use super::dispatch::Dispatch;

/// Each adds some seconds to two boots.
const MAX_CASES: usize = 8;

pub fn is_own(work: &Work) -> bool {
    matches!(work, Work::Profile { .. } | Work::Attribute { .. })
}

/// Reads the counts of the ends, once they have been compared. It is tried once.
pub fn of_ends(Dispatch { request, facts }: Dispatch) -> Option<Work> {
    let ends = request.ends().filter(|_| request.profiling == Profiling::Exact)?;
    let mut cases = Vec::from_iter(facts.ends_compared()?.results.iter().map(|it| it.case.clone()));
    cases.dedup();
    let own = [ends.base.clone(), ends.head.clone()];
    let is_it =
        |task: &Task| matches!(&task.work, Work::Attribute { kernels, .. } if *kernels == own);
    (!cases.is_empty() && !facts.tasks.iter().any(is_it))
        .then_some(Work::Attribute { kernels: own, cases })
}

/// What has been decided, and is yet to be profiled. Each is tried once.
pub fn next(dispatch: Dispatch) -> Option<Work> {
    let Dispatch { request, facts } = dispatch;
    let is_exact = request.profiling == Profiling::Exact;
    let of = |kernels: Vec<Kernel>, mut cases: Vec<String>, state: Option<u32>| {
        cases.dedup();
        cases.truncate(MAX_CASES);
        (!cases.is_empty()).then_some(Work::Profile { kernels, cases, state })
    };
    let wanted: Vec<Work> = match &request.question {
        _ if request.profiling == Profiling::Off => Vec::new(),
        Question::Bisect { .. } => {
            let profile = |it: Culprit| {
                let (kernels, case) = (it.kernels(), it.result.case.clone());
                match is_exact {
                    true if facts.cost_change(kernels.each_ref(), &case).is_some() => None,
                    true => Some(Work::Attribute { kernels, cases: vec![case] }),
                    false => of(kernels.into(), vec![case], facts.state_of(&it)),
                }
            };
            facts.standing_culprits().into_iter().filter_map(profile).collect()
        }
        Question::Breakage { .. } => Vec::new(),
        _ if is_exact => Vec::from_iter(of_ends(dispatch)),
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
    };
    wanted.into_iter().find(|work| facts.tasks.iter().all(|task| task.work != *work))
}
