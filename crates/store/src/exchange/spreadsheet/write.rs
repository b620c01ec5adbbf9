//! From results to a CSV that reads back as the same.

use slowhound_model::results::{Benchmark, Measurement, Results, measurements_of, suite_in};

use super::{FAILED, NEITHER, guarded};

/// All text is in quotes, so that no separator in it can start a cell in any country.
fn text(text: &str) -> String {
    format!("\"{}\"", guarded(text).replace('"', "\"\""))
}

fn number(number: Option<impl ToString>) -> String {
    number.map(|it| it.to_string()).unwrap_or_default()
}

/// It has only the columns that these results need.
pub fn write(results: &Results) -> String {
    let any = |is: fn(&Measurement) -> bool| results.entries().any(|it| is(&it.2.outcome));
    let has_means = any(|it| matches!(it, Measurement::Mean { .. }));
    let bare = |it: &Benchmark| Benchmark {
        name: it.name.clone(),
        unit: it.unit.clone(),
        ..Benchmark::default()
    };
    let by_names: Vec<Benchmark> = results.benchmarks.iter().map(bare).collect();
    let columns = [
        ("system,benchmark,unit,better", true),
        ("value", !has_means || any(|it| matches!(it, Measurement::Runs { .. }))),
        ("mean,se,n", has_means),
        ("status", any(|it| matches!(it, Measurement::Failed { .. } | Measurement::Check { .. }))),
        ("suite", results.benchmarks.iter().any(|it| it.suite != suite_in(&it.name))),
        ("measurement", measurements_of(&results.benchmarks) != measurements_of(&by_names)),
        ("cost", results.systems.iter().any(|it| it.cost.is_some())),
    ];
    let line = |cells: [&str; 7]| {
        let kept = cells.into_iter().zip(columns).filter(|it| it.1.1).map(|it| it.0);
        kept.collect::<Vec<&str>>().join(",") + "\n"
    };
    let mut csv = line(columns.map(|column| column.0));
    for (benchmark, system, entry) in results.entries() {
        let better = benchmark.better.map_or(NEITHER, |better| better.word());
        let names = [&system.name, &benchmark.name, &benchmark.unit].map(|it| text(it)).join(",");
        let (mut mean, mut status) = (",,".to_owned(), String::new());
        match &entry.outcome {
            Measurement::Runs { .. } => {}
            Measurement::Mean { mean: own, se, n } => {
                mean = format!("{own},{},{}", number(*se), number(*n))
            }
            Measurement::Failed { reason } => {
                status = text(format!("{FAILED}: {}", reason.text()).trim_end_matches([':', ' ']))
            }
            Measurement::Check { word } => status = text(word),
        }
        let (names, suite) = (format!("{names},{better}"), text(&benchmark.suite));
        let (measurement, cost) =
            (number(benchmark.measurement.as_deref().map(text)), number(system.cost));
        let runs = entry.outcome.runs();
        for run in 0..runs.len().max(1) {
            let value = number(runs.get(run));
            csv += &line([&names, &value, &mean, &status, &suite, &measurement, &cost]);
        }
    }
    csv
}
