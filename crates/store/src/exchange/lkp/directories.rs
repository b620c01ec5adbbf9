//! Finding LKP's results on disk: a directory for each kernel, and in that one for each run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use slowhound_model::error::{Context, Result};
use slowhound_model::results::check_number;
use slowhound_model::text::one_line;

use crate::exchange::input::{bytes_of, decoded, quoted, refusal};

pub const MATRIX: &str = "matrix.json";
pub const STATS: &str = "stats.json";

const DEEPEST: usize = 12;
const MAX_DIRECTORIES: usize = 200_000;

/// By metric.
pub type Run = BTreeMap<String, f64>;

pub struct KernelRuns {
    pub directory: PathBuf,
    /// Where LKP wrote the first run, if the files say so. They may have been copied since.
    pub first_root: Option<PathBuf>,
    pub runs: Vec<Run>,
}

/// At or below the path, by their names.
pub fn kernels_at(path: &Path) -> Result<Vec<KernelRuns>> {
    let whole = path.canonicalize().or_input_at("read", path)?;
    let directory = if whole.is_dir() { &whole } else { whole.parent().unwrap_or(&whole) };
    if whole.ends_with(MATRIX) {
        return Ok(vec![from_matrix(directory)?]);
    } else if directory.join(STATS).exists() {
        let kernel = directory.parent().filter(|_| number_of(directory).is_some());
        return Ok(vec![from_runs(kernel.unwrap_or(directory), &[directory.to_owned()])?]);
    }
    let (mut kernels, mut waiting, mut seen) = (Vec::new(), vec![(whole, 0)], 0);
    while let Some((directory, depth)) = waiting.pop() {
        seen += 1;
        if seen > MAX_DIRECTORIES {
            let flaw = format!("it holds more directories than the limit of {MAX_DIRECTORIES}");
            return Err(refusal(path, flaw));
        }
        // A link may lead out, or back to the same runs.
        let entries = fs::read_dir(&directory).or_input_at("read", &directory)?.flatten();
        let mut inside: Vec<PathBuf> = entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .map(|it| it.path())
            .collect();
        inside.sort_by_key(|it| (number_of(it), it.clone()));
        let runs: Vec<PathBuf> = inside
            .extract_if(.., |it| number_of(it).is_some() && it.join(STATS).exists())
            .collect();
        let of_runs = (!runs.is_empty()).then(|| from_runs(&directory, &runs)).transpose()?;
        let of_matrix =
            directory.join(MATRIX).exists().then(|| from_matrix(&directory)).transpose()?;
        let is_run = directory.join(STATS).exists();
        let alone = is_run.then(|| from_runs(&directory, std::slice::from_ref(&directory)));
        // Either may have been pruned, or not yet brought up to date.
        let found = [alone.transpose()?, of_matrix, of_runs].into_iter().flatten();
        match found.max_by_key(|it| it.runs.len()) {
            Some(kernel) => kernels.push(kernel),
            None if depth < DEEPEST => {
                waiting.extend(inside.into_iter().rev().map(|it| (it, depth + 1)))
            }
            None => {}
        }
    }
    Ok(kernels)
}

fn number_of(run: &Path) -> Option<u32> {
    run.file_name()?.to_str()?.parse().ok()
}

fn object_in(file: &Path) -> Result<BTreeMap<String, Value>> {
    let text = decoded(&bytes_of(file)?).map_err(|flaw| refusal(file, flaw))?;
    serde_json::from_str(&text)
        .map_err(|cause| refusal(file, format!("it is no JSON object of numbers: {cause}")))
}

/// What is no number is no metric.
fn run_of<'a>(file: &Path, values: impl Iterator<Item = (&'a String, &'a Value)>) -> Result<Run> {
    let checked = |(name, value): (&String, f64)| match check_number(value) {
        Ok(()) => Ok((one_line(name), value)),
        Err(why) => Err(refusal(file, format!("in {}, {why}", quoted(name)))),
    };
    values.filter_map(|(name, value)| Some((name, value.as_f64()?))).map(checked).collect()
}

fn from_matrix(directory: &Path) -> Result<KernelRuns> {
    let file = directory.join(MATRIX);
    let matrix = object_in(&file)?;
    let mut runs: Vec<Vec<(&String, &Value)>> = Vec::new();
    for (name, values) in &matrix {
        let Some(values) = values.as_array() else { continue };
        runs.resize(runs.len().max(values.len()), Vec::new());
        runs.iter_mut().zip(values).for_each(|(run, value)| run.push((name, value)));
    }
    let source = matrix.get("stats_source").and_then(|it| it[0].as_str());
    Ok(KernelRuns {
        directory: directory.to_owned(),
        first_root: source.and_then(|it| Path::new(it).parent()).map(Path::to_owned),
        runs: runs.into_iter().map(|run| run_of(&file, run.into_iter())).collect::<Result<_>>()?,
    })
}

fn from_runs(directory: &Path, runs: &[PathBuf]) -> Result<KernelRuns> {
    let job = bytes_of(&runs[0].join("job.yaml")).unwrap_or_default();
    let job = String::from_utf8_lossy(&job);
    let root = job.lines().find_map(|line| line.strip_prefix("result_root:"));
    let run = |run: &PathBuf| run_of(&run.join(STATS), object_in(&run.join(STATS))?.iter());
    Ok(KernelRuns {
        directory: directory.to_owned(),
        first_root: root.map(|it| it.trim().trim_matches(['"', '\'']).into()),
        runs: runs.iter().map(run).collect::<Result<_>>()?,
    })
}
