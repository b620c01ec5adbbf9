//! Unpaired boots of one kernel. They give levels, and no verdict.

use rand::Rng;
use slowhound_model::error::Error;
use slowhound_model::request::{Decision, Failure, Gap, Kernel, Level, Purpose};
use slowhound_model::suite::Status;
use slowhound_stats::median;

use super::crashes::{CRASHES, Crashes};
use super::dispatch::Dispatch;
use super::step::{Planned, wait};

pub fn measure(
    dispatch: Dispatch,
    kernel: &Kernel,
    wanted_boots: usize,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let Dispatch { request, facts } = dispatch;
    let unbuilt = dispatch.obtain(kernel, Purpose::End)?;
    let twin = facts.twin_among(kernel, request.measured.iter());
    if let (None, Some(twin)) = (&unbuilt, twin) {
        return Ok(Decision::Spare { twin });
    }
    if facts.open_tasks().next().is_some() {
        return wait();
    }
    // A crash costs another boot. A case in which they go on is left out, and the others are measured.
    let crashes = Crashes::of(kernel, facts.tasks.iter(), CRASHES);
    let survived = || facts.boots().filter(|boot| boot.failure.is_none());
    let names = request.cases.iter().map(|case| &case.name);
    let cases: Vec<String> =
        names.filter(|it| crashes.lasting_in(Some(it)).is_none()).cloned().collect();
    let is_broken = unbuilt.is_some() || crashes.lasting_in(None).is_some() || cases.is_empty();
    if !is_broken && survived().count() < wanted_boots {
        return dispatch.boot(0, vec![kernel.clone()], cases, None, rng);
    }

    let (mut levels, mut gaps) = (Vec::new(), Vec::new());
    for case in request.cases.iter().map(|case| &case.name) {
        if let Some(Failure { summary, .. }) = crashes.lasting_in(Some(case)) {
            gaps.push(Gap { case: case.clone(), reason: format!("crashed: {summary}") });
            continue;
        }
        let readings = survived().filter_map(|boot| boot.reading(case));
        let Some(fullest) = readings.max_by_key(|reading| reading.metrics.len()) else {
            continue;
        };
        if fullest.metrics.is_empty() {
            let why = fullest.reason.as_deref().unwrap_or_default();
            let reason = format!("{}: {why}", fullest.status.word());
            gaps.push(Gap { case: case.clone(), reason });
        }
        for metric in &fullest.metrics {
            let values: Vec<f64> =
                facts.boots().filter_map(|b| b.value(case, &metric.name)).collect();
            levels.push(Level {
                case: case.clone(),
                metric: metric.name.clone(),
                unit: metric.unit.clone(),
                better: metric.better,
                boots: values.len(),
                value: median(values),
            });
        }
    }
    let failures: Vec<Failure> = unbuilt.into_iter().chain(crashes.to_list()).collect();
    let mut runs = facts.boots().flat_map(|boot| &boot.runs);
    if let ([], Some(Gap { case, reason })) = (&failures[..], gaps.first())
        && runs.all(|run| run.reading.status == Status::Failed)
    {
        let error = Error::lab(format!("nothing could be measured; {case}: {reason}"));
        return Ok(Decision::Abandon { error });
    }
    Ok(Decision::Measure { levels, gaps, failures })
}
