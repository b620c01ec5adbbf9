//! An analysis as JSON.

use serde_json::{Map, Value, json};
use slowhound_model::results::NoResult;

use super::figures::{Row, Status};
use super::scores::Tally;
use super::{Analysis, Group};

impl Analysis {
    pub fn json(&self) -> Value {
        let systems = || {
            self.groups.iter().flat_map(|group| (0..group.systems.len()).map(move |it| (group, it)))
        };
        let by_system = |of: fn(&Group, usize) -> Option<f64>| -> Map<String, Value> {
            let entry = |(group, it): (&Group, usize)| {
                Some((group.systems[it].name.clone(), json!(of(group, it)?)))
            };
            systems().filter_map(entry).collect()
        };
        let (mut results, mut suites, mut rates) = (Vec::new(), Vec::new(), Vec::new());
        for group in &self.groups {
            let names = || group.systems.iter().map(|it| &it.name).enumerate();
            for row in &group.rows {
                results.extend(names().map(|(system, _)| result(group, row, system)));
            }
            for (suite, standings) in &group.scores.by_suite {
                for (system, own) in group.systems.iter().zip(standings) {
                    suites.push(standing(own, json!({ "suite": suite, "system": system.name })));
                }
            }
            for (unit, (count, means)) in &group.scores.rates {
                rates.extend(names().map(|(it, name)| {
                    json!({ "unit": unit, "system": name, "results": count, "harmonic_mean": means[it] })
                }));
            }
        }
        let warnings = self.groups.iter().filter_map(|group| group.warning());
        let (paired, all) = self.count_paired();
        json!({
            "paired": paired == all && all > 0,
            "systems": systems().map(|(group, it)| system(group, it)).collect::<Vec<Value>>(),
            "results": results,
            "geomean": by_system(|group, it| Some(group.scores.overall[it].score?.geometric)),
            "harmonic_mean": by_system(|group, it| Some(group.scores.overall[it].score?.harmonic)),
            "phoronix_geomean": by_system(|group, it| group.scores.of_phoronix[it]),
            "suites": suites,
            "rates": rates,
            "warnings": warnings.collect::<Vec<String>>(),
            "notes": self.all_notes(),
        })
    }
}

fn standing(Tally { score, wins, losses }: &Tally, mut object: Value) -> Value {
    object["geomean"] = json!(score.map(|it| it.geometric));
    object["geomean_interval"] = json!(score.and_then(|it| it.interval));
    object["harmonic_mean"] = json!(score.map(|it| it.harmonic));
    object["measurements"] = json!(score.map_or(0, |it| it.measurements));
    (object["wins"], object["losses"]) = (json!(wins), json!(losses));
    object
}

fn system(group: &Group, place: usize) -> Value {
    let (system, facts) = (&group.systems[place], group.differences.facts.iter());
    let differences: Map<String, Value> =
        facts.map(|(name, values)| (name.clone(), json!(values[place]))).collect();
    let own = json!({
        "name": system.name,
        "machine": group.machine,
        "base": group.systems[0].name,
        "commit": system.commit,
        "differences": differences,
        "cost": system.cost,
        "per_cost": group.scores.per_cost[place],
    });
    standing(&group.scores.overall[place], own)
}

fn result(group: &Group, row: &Row, system: usize) -> Value {
    let figure = &row.figures[system];
    let (estimate, change) = (figure.estimate, figure.change.as_ref());
    let (status, remark) = match &figure.status {
        Status::Measured => ("measured", None),
        Status::Missing => ("missing", None),
        Status::Failed(NoResult::Failed(reason) | NoResult::Skipped(reason)) => {
            ("failed", Some(reason))
        }
        Status::Check(word) => ("check", Some(word)),
    };
    let of_base = estimate.filter(|_| system == 0).map(|_| 0.0);
    let costs = group.systems[0].cost.zip(group.systems[system].cost);
    json!({
        "benchmark": row.benchmark.name,
        "unit": row.benchmark.unit,
        "better": row.benchmark.better,
        "suite": row.benchmark.suite,
        "system": group.systems[system].name,
        "base": group.systems[0].name,
        "status": status,
        "remark": remark,
        "mean": estimate.map(|it| it.mean),
        "se": estimate.and_then(|it| it.se),
        "n": estimate.and_then(|it| it.n),
        "outliers": figure.outliers,
        "change_pct": change.and_then(|it| it.pct).or(of_base),
        "interval_pct": change.and_then(|it| it.interval_pct),
        "normalised": row.normalised(system),
        "per_cost": row.normalised(system).zip(costs).map(|(it, (base, own))| it * base / own),
        "p": change.and_then(|it| it.p),
        "adjusted_p": change.and_then(|it| it.adjusted_p),
        "verdict": figure.verdict(),
        "paired": change.is_some_and(|it| it.is_paired),
    })
}
