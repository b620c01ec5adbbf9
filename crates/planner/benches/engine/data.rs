//! Other people's data, which the project does not ship.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use slowhound_model::error::{Context, Error, Result};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use crate::trials::quantile;

const GRAPHS: [&str; 2] = ["linux-v2.6.27-rc1..v2.6.27", "linux-v2.6.26..v2.6.27"];

/// A shorter series says too little of its own spread.
const MIN_BOOTS: usize = 100;

pub struct Data {
    /// The smaller first.
    pub graphs: Vec<Graph>,
    /// Logarithms of real results in the order of their boots, in noise widths from their median.
    pub series: Vec<Vec<f64>>,
    /// By magnitude, from 0.3 in steps of 0.1, and then by the number of samples.
    pub pinpoint: Vec<Vec<f64>>,
}

impl Data {
    pub fn read(directory: &Path) -> Result<Self> {
        let read = |name: &str| {
            let path = directory.join(name);
            fs::read_to_string(&path).or_input_at("read", &path)
        };
        let graph = |name: &str| graph_of(&read(&format!("graphs/{name}.csv"))?);
        let table: BTreeMap<String, Vec<f64>> =
            serde_json::from_str(&read("pinpoint_high_thresholds.json")?)
                .or_input_at("read Pinpoint's table in", directory)?;
        Ok(Self {
            graphs: GRAPHS.into_iter().map(graph).collect::<Result<_>>()?,
            series: series_of(&read("cloudlab_boots.csv")?)?,
            pinpoint: table.into_values().collect(),
        })
    }
}

fn rows(csv: &str) -> impl Iterator<Item = Vec<&str>> {
    csv.lines().skip(1).map(|line| line.split(',').collect())
}

fn malformed(row: &[&str]) -> Error {
    Error::input(format!("cannot read the row `{}`", row.join(",")))
}

/// The good end, -1 in the file, is named 0.
fn graph_of(csv: &str) -> Result<Graph> {
    let commit = |row: Vec<&str>| {
        let name = |index: &str| Some((index.parse::<i64>().ok()? + 1).to_string());
        let parents = row.get(2).and_then(|parents| parents.split(' ').map(name).collect());
        let (commit, mut parents): (String, Vec<String>) =
            name(row[0]).zip(parents).ok_or_else(|| malformed(&row))?;
        parents.dedup();
        Ok((commit.into(), parents.into_iter().map(CommitId::from).collect()))
    };
    Ok(Graph::new(&rows(csv).map(commit).collect::<Result<Vec<_>>>()?))
}

fn series_of(csv: &str) -> Result<Vec<Vec<f64>>> {
    let mut series: BTreeMap<Vec<&str>, Vec<f64>> = BTreeMap::new();
    for row in rows(csv) {
        let value: f64 =
            row.get(6).and_then(|value| value.parse().ok()).ok_or_else(|| malformed(&row))?;
        series.entry(row[..4].to_vec()).or_default().push(value.ln());
    }
    let standardised = |logs: Vec<f64>| {
        let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| quantile(logs.clone(), share));
        (high > low).then(|| logs.iter().map(|log| 1.349 * (log - middle) / (high - low)).collect())
    };
    Ok(series
        .into_values()
        .filter(|logs| logs.len() >= MIN_BOOTS)
        .filter_map(standardised)
        .collect())
}
