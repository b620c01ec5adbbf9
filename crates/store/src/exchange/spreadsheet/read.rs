//! From the rows of a CSV to results.

use csv::StringRecord;
use slowhound_model::results::{Benchmark, Builder, Measurement, NoResult, Results, suite_in};
use slowhound_model::text::format;
use slowhound_stats::Better;

use super::header::{Header, line_of, reader_of};
use super::numbers::{Clues, Number, number};
use super::{FAILED, NEITHER, unguarded};
use crate::exchange::input::{Flaw, MAX_NAMES, quoted};

#[derive(Default)]
struct Sheet {
    header: Header,
    mark: char,
    all: Builder,
    /// Standard errors that were printed as zero.
    zero_errors: usize,
    failed_runs: usize,
}

pub fn read(text: &str) -> Result<Results, Flaw> {
    let (header, mut clues) = (Header::find(text)?, Clues::default());
    each_row(text, &header, |line, row| {
        ["value", "mean", "se", "n", "cost"]
            .iter()
            .for_each(|name| clues.take(line, header.cell(row, name)));
        header.check_width(row)
    })?;
    let mark = clues.decimal_mark(header.separator)?;
    let mut sheet = Sheet { header: header.clone(), mark, ..Sheet::default() };
    each_row(text, &header, |_, row| sheet.take(row))?;
    let mut results = sheet.all.results;
    if sheet.zero_errors > 0 {
        let count = format::count(sheet.zero_errors, "result");
        let note =
            "A standard error that is printed as zero is taken as half of the last printed digit";
        results.notes.push(format!("{note} ({count})."));
    }
    if sheet.failed_runs > 0 {
        let count = format::count(sheet.failed_runs, "run");
        let note = "Failed runs beside others that worked are left out";
        results.notes.push(format!("{note} ({count})."));
    }
    Ok(results)
}

fn each_row(
    text: &str,
    header: &Header,
    mut take: impl FnMut(u64, &StringRecord) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let (mut reader, mut row) = (reader_of(text, header.separator), StringRecord::new());
    while reader.read_record(&mut row).map_err(|cause| cause.to_string())? {
        let line = line_of(text, &row);
        let is_empty = row.iter().all(|cell| cell.trim().is_empty());
        if line > header.line && !is_empty && !header.is_repeated_in(&row) {
            take(line, &row).map_err(|flaw| format!("line {line}: {flaw}"))?;
        }
    }
    Ok(())
}

fn direction(text: &str) -> Result<Option<Better>, Flaw> {
    match text.to_lowercase().trim_end_matches(" is better") {
        "higher" | "high" | "more" | "hib" => Ok(Some(Better::Higher)),
        "lower" | "low" | "less" | "fewer" | "lib" => Ok(Some(Better::Lower)),
        NEITHER | "" => Ok(None),
        _ => Err(format!("`better` is {}; expected higher, lower or {NEITHER}", quoted(text))),
    }
}

/// What a word in place of a number stands for.
fn outcome_in(word: &str, has_direction: bool) -> Option<Measurement> {
    let (first, reason) = word.split_once(':').unwrap_or((word, ""));
    match &*first.to_lowercase() {
        "fail" if !has_direction => Some(Measurement::Check { word: word.to_owned() }),
        "fail" | FAILED | "error" => {
            Some(Measurement::Failed { reason: reason.trim().to_owned().into() })
        }
        "pass" | "passed" => Some(Measurement::Check { word: word.to_owned() }),
        "skip" | "skipped" => {
            Some(Measurement::Failed { reason: NoResult::Skipped(word.to_lowercase()) })
        }
        _ => None,
    }
}

impl Sheet {
    fn number(&self, row: &StringRecord, column: &str) -> Result<Option<Number>, Flaw> {
        let text = Some(self.header.cell(row, column)).filter(|it| !it.is_empty());
        text.map(|it| number(it, self.mark).map_err(|why| format!("in `{column}`, {why}")))
            .transpose()
    }

    /// None for a result that is missing.
    fn outcome(
        &mut self,
        row: &StringRecord,
        has_direction: bool,
    ) -> Result<Option<Measurement>, Flaw> {
        let [value, mean, status] =
            ["value", "mean", "status"].map(|name| unguarded(self.header.cell(row, name)));
        let figure = if value.is_empty() { &mean } else { &value };
        // A run that passed and gave a number is that number.
        let stated = outcome_in(&status, true).filter(|it| {
            matches!(it, Measurement::Failed { .. }) && (has_direction || !figure.is_empty())
        });
        if let Some(outcome) = stated
            .or_else(|| outcome_in(if figure.is_empty() { &status } else { figure }, has_direction))
        {
            return Ok(Some(outcome));
        }
        let [value, mean, se, n] = ["value", "mean", "se", "n"].map(|name| self.number(row, name));
        let (value, mean, se, n) = (value?, mean?, se?, n?);
        let outcome = match (value, mean) {
            (Some(_), Some(_)) => return Err("it has both a `value` and a `mean`".to_owned()),
            (Some(value), None) => Measurement::Runs { runs: vec![value.value] },
            (None, Some(_)) if n.is_some_and(|n| n.value.fract() != 0.0) => {
                return Err("`n` must be a whole number".to_owned());
            }
            (None, Some(mean)) => {
                // A spreadsheet saves 0.000 as 0, and then only the mean shows the precision.
                let decimals = se.map_or(0, |se| se.decimals.max(mean.decimals)).min(99);
                let is_rounded = se.is_some_and(|se| se.value == 0.0) && decimals > 0;
                self.zero_errors += usize::from(is_rounded);
                let se =
                    se.map(|se| if is_rounded { 0.5 / 10_f64.powi(decimals) } else { se.value });
                Measurement::Mean { mean: mean.value, se, n: n.map(|n| n.value as u64) }
            }
            (None, None) if status.is_empty() || has_direction => return Ok(None),
            (None, None) => Measurement::Check { word: status },
        };
        outcome.check().map(|()| Some(outcome))
    }

    fn take(&mut self, row: &StringRecord) -> Result<(), Flaw> {
        let [system, name, unit, stated, suite, measurement] =
            ["system", "benchmark", "unit", "better", "suite", "measurement"]
                .map(|name| unguarded(self.header.cell(row, name)));
        if let Some(column) =
            [("system", &system), ("benchmark", &name)].into_iter().find(|it| it.1.is_empty())
        {
            return Err(format!("`{}` is empty; every row must name its own", column.0));
        } else if self.all.results.systems.len().max(self.all.results.benchmarks.len()) >= MAX_NAMES
        {
            return Err(format!(
                "there are more systems or benchmarks than the limit of {MAX_NAMES}"
            ));
        }
        let better = direction(&stated)?;
        let outcome = self.outcome(row, better.is_some())?;
        let is_number = outcome.as_ref().is_some_and(|it| it.estimate(false).is_some());
        if is_number && stated.is_empty() {
            return Err(format!("`better` is empty; expected higher, lower or {NEITHER}"));
        }
        let cost = self.number(row, "cost")?.map(|cost| cost.value);
        let known = &mut self.all.system(&system).cost;
        if cost.is_some_and(|cost| *known.get_or_insert(cost) != cost) {
            return Err(format!("an earlier row gives {} another cost", quoted(&system)));
        }
        let suite = if suite.is_empty() { suite_in(&name) } else { suite };
        let measurement = Some(measurement).filter(|it| !it.is_empty());
        let new = Benchmark { name, unit, better, suite, measurement, ..Benchmark::default() };
        let benchmark = self.all.benchmark(new);
        if better.is_some_and(|better| *benchmark.better.get_or_insert(better) != better) {
            let name = quoted(&benchmark.name);
            return Err(format!("an earlier row gives {name} the other direction"));
        }
        let Some(outcome) = outcome else { return Ok(()) };
        let Some(known) = benchmark.entries.get_mut(&system) else {
            benchmark.entries.insert(system, outcome.into());
            return Ok(());
        };
        match (&mut known.outcome, outcome) {
            (Measurement::Runs { runs }, Measurement::Runs { runs: more }) => runs.extend(more),
            (Measurement::Runs { .. }, Measurement::Failed { .. }) => self.failed_runs += 1,
            (old @ Measurement::Failed { .. }, new @ Measurement::Runs { .. }) => {
                self.failed_runs += 1;
                *old = new;
            }
            (Measurement::Failed { .. }, Measurement::Failed { .. }) => {}
            (Measurement::Check { word }, Measurement::Check { word: next })
                if word.eq_ignore_ascii_case(&next) => {}
            (Measurement::Check { word }, Measurement::Check { .. }) => {
                *word = "PASS,FAIL".to_owned()
            }
            _ => {
                return Err(format!(
                    "an earlier row has {} on {} already; only rows with a `value` may repeat",
                    quoted(&benchmark.name),
                    quoted(&system)
                ));
            }
        }
        Ok(())
    }
}
