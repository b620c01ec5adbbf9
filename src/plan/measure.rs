//! Unpaired boots of one kernel. They give levels, and no verdict.

use rand::Rng;

use super::dispatch::Dispatch;
use super::{Boot, Decision, FailureKind, Gap, Kernel, Level, Planned, Purpose, wait};
use crate::error::Error;
use crate::stats::median;
use crate::suite::Status;

pub fn measure(
    dispatch: Dispatch,
    kernel: &Kernel,
    wanted_boots: usize,
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let Dispatch { request, facts } = dispatch;
    let crash = |boot: &Boot| Some(boot.failure.as_ref()?.of(kernel, FailureKind::Boot));
    let failure = dispatch.obtain(kernel, Purpose::End)?.or_else(|| facts.boots().find_map(crash));
    let twin = facts.twin_among(kernel, request.measured.iter().map(String::as_str));
    if let (None, Some(twin)) = (&failure, twin) {
        return Ok(Decision::Spare { twin });
    }
    if failure.is_none() && facts.boots().count() < wanted_boots {
        if facts.open_tasks().next().is_some() {
            return wait();
        }
        let cases = request.cases.iter().map(|case| case.name.clone()).collect();
        return dispatch.boot(0, vec![kernel.clone()], cases, None, rng);
    }

    let (mut levels, mut gaps) = (Vec::new(), Vec::new());
    for case in request.cases.iter().map(|case| &case.name) {
        let readings = facts.boots().filter_map(|boot| boot.reading(case));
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
    let mut runs = facts.boots().flat_map(|boot| &boot.runs);
    if let (None, Some(Gap { case, reason })) = (&failure, gaps.first())
        && runs.all(|run| run.reading.status == Status::Failed)
    {
        let error = Error::lab(format!("nothing could be measured; {case}: {reason}"));
        return Ok(Decision::Abandon { error });
    }
    Ok(Decision::Measure { levels, gaps, failures: failure.into_iter().collect() })
}
