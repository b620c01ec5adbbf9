//! Each system's figure for each benchmark, and the verdict on it against the base's.

use slowhound_model::costs::floor_of;
use slowhound_model::results::{Benchmark, Measurement, NoResult, System};
use slowhound_model::text::format;
use slowhound_stats::{
    Difference, Estimate, Judgement, Term, Verdict, adjusted_for_many, log_of, ratio_interval,
};

use super::options::Options;

/// Fewer runs say too little of the noise.
const MIN_FOR_NOISE: u64 = 3;

pub struct Row {
    /// Without its entries.
    pub benchmark: Benchmark,
    pub measurement: usize,
    /// In the order of the systems.
    pub figures: Vec<Figure>,
}

#[derive(Default)]
pub struct Figure {
    pub status: Status,
    pub estimate: Option<Estimate>,
    /// As the source printed it.
    pub reported: Option<f64>,
    pub outliers: usize,
    /// None for the base, and unless both have a number.
    pub change: Option<Change>,
}

#[derive(Default, PartialEq)]
pub enum Status {
    #[default]
    Missing,
    Measured,
    Failed(NoResult),
    Check(String),
}

pub struct Change {
    /// None for a base of zero.
    pub pct: Option<f64>,
    pub interval_pct: Option<[Option<f64>; 2]>,
    pub p: Option<f64>,
    pub adjusted_p: Option<f64>,
    pub verdict: Option<Verdict>,
    pub is_paired: bool,
    /// Of the ratio's logarithm, with its degrees of freedom.
    error: Option<(f64, f64)>,
}

impl Row {
    /// None if none of these systems has tried it.
    pub fn of(
        benchmark: &Benchmark,
        measurement: usize,
        systems: &[System],
        options: &Options,
    ) -> Option<Self> {
        let mut figures: Vec<Figure> = Vec::new();
        for system in systems {
            let Some(entry) = benchmark.entries.get(&system.name) else {
                figures.push(Figure::default());
                continue;
            };
            let estimate = entry.outcome.estimate(options.drops_outliers);
            let kept = estimate.and_then(|it| it.n).unwrap_or(0) as usize;
            let outliers = entry.outcome.runs().len().saturating_sub(kept);
            let paired = entry.paired.as_ref().filter(|it| it.0 == systems[0].name);
            let of_base = benchmark.entries.get(&systems[0].name).and_then(|it| it.paired.as_ref());
            let reversed = || Some(of_base.filter(|it| it.0 == system.name)?.1.reversed());
            let paired = paired.map(|it| it.1.clone()).or_else(reversed);
            let ends = figures.first().and_then(|base| base.estimate).zip(estimate);
            figures.push(Figure {
                status: match &entry.outcome {
                    Measurement::Failed { reason } => Status::Failed(reason.clone()),
                    Measurement::Check { word } => Status::Check(word.clone()),
                    Measurement::Runs { .. } | Measurement::Mean { .. } => Status::Measured,
                },
                change: ends.map(|(base, own)| Change::of(base, own, paired.as_ref())),
                reported: entry.reported.filter(|_| outliers == 0),
                estimate,
                outliers,
            });
        }
        let Benchmark { ref name, ref unit, better, ref suite, derived, .. } = *benchmark;
        let (name, unit, suite) = (name.clone(), unit.clone(), suite.clone());
        let benchmark = Benchmark { name, unit, better, suite, derived, ..Default::default() };
        let is_tried = figures.iter().any(|figure| figure.status != Status::Missing);
        is_tried.then_some(Self { benchmark, measurement, figures })
    }

    /// Against a base of 1, and higher where it is better. None unless both are above zero.
    pub fn term(&self, system: usize) -> Option<Term> {
        let mean = |system: usize| self.figures[system].estimate.filter(|it| it.mean > 0.0);
        let (base, own, better) = (mean(0)?, mean(system)?, self.benchmark.better?);
        let change = self.figures[system].change.as_ref();
        let paired = change.filter(|it| it.is_paired).and_then(|it| it.pct);
        let log = paired.map_or(own.mean.ln() - base.mean.ln(), log_of);
        let (measurement, error) = (self.measurement, change.and_then(|it| it.error));
        Some(Term { measurement, log: better.sign() * log, error })
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.figures.iter().flat_map(|it| &it.change)
    }

    pub fn normalised(&self, system: usize) -> Option<f64> {
        self.term(system).map(|term| term.log.exp())
    }

    /// A failure, or a check that one system passes and another does not, is no small change.
    pub fn stays_within(&self, least_pct: f64) -> bool {
        let tried: Vec<&Figure> =
            self.figures.iter().filter(|it| it.status != Status::Missing).collect();
        let means = || tried.iter().filter_map(|it| it.estimate).map(|it| it.mean);
        let span = means().reduce(f64::min).zip(means().reduce(f64::max));
        tried.iter().all(|it| it.status == tried[0].status)
            && !matches!(tried[0].status, Status::Failed(_))
            && span.is_none_or(|(low, high)| {
                high == low || 100.0 * (high - low) < least_pct * low.abs()
            })
    }

    fn is_noisy(&self, max_pct: f64) -> bool {
        let estimates = self.figures.iter().filter_map(|figure| figure.estimate);
        let telling = estimates.filter(|it| it.n.is_some_and(|n| n >= MIN_FOR_NOISE));
        telling.filter_map(Estimate::deviation_pct).any(|own| own > max_pct)
    }
}

impl Figure {
    fn has_result(&self) -> bool {
        matches!(self.status, Status::Measured | Status::Check(_))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.change.as_ref()?.verdict
    }
}

impl Change {
    fn of(base: Estimate, own: Estimate, paired: Option<&Judgement>) -> Self {
        let relative = |it: Estimate| it.error().map(|(se, freedom)| (se / it.mean.abs(), freedom));
        let errors = relative(base).zip(relative(own));
        let unpaired = Self {
            pct: Some(100.0 * (own.mean / base.mean - 1.0)).filter(|it| it.is_finite()),
            interval_pct: None,
            p: Difference::between(base, own).map(Difference::p),
            adjusted_p: None,
            verdict: None,
            is_paired: false,
            error: errors
                .and_then(|(one, other)| Difference::with_errors(0.0, &[one, other]))
                .map(Difference::error),
        };
        let Some(paired) = paired else { return unpaired };
        Self {
            pct: Some(paired.change_pct),
            interval_pct: Some(paired.interval_pct),
            verdict: Some(paired.verdict),
            is_paired: true,
            error: paired.error(),
            ..unpaired
        }
    }
}

/// Leaves out the noisy and the incomplete rows, as asked. Returns what to tell the reader.
pub fn filter(tables: &mut [Vec<Row>], options: &Options) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(max) = options.max_deviation_pct {
        let drop = |rows: &mut Vec<Row>| rows.extract_if(.., |row| row.is_noisy(max)).count();
        let count = format::count(tables.iter_mut().map(drop).sum(), "result");
        notes.push(format!("Left out: {count} with a standard deviation above {max}%."));
    }
    if options.hides_incomplete {
        let drop = |rows: &mut Vec<Row>| {
            let working = working_systems(rows);
            let lacks = |row: &mut Row| working.iter().any(|&it| !row.figures[it].has_result());
            rows.extract_if(.., lacks).count()
        };
        let count = format::count(tables.iter_mut().map(drop).sum(), "result");
        notes.push(format!("Left out: {count} that some system lacks or failed in."));
    }
    if options.drops_outliers {
        let figures = tables.iter().flatten().flat_map(|row| &row.figures);
        let count = format::count(figures.map(|it| it.outliers).sum(), "run");
        notes.push(format!("Left out as outliers: {count}."));
    }
    notes
}

/// A system without any number would otherwise make every result incomplete.
pub fn working_systems(rows: &[Row]) -> Vec<usize> {
    let count = rows.first().map_or(0, |row| row.figures.len());
    (0..count).filter(|&it| rows.iter().any(|row| row.figures[it].estimate.is_some())).collect()
}

/// Gives the verdicts that pairs have not, all in one family.
pub fn judge(tables: &mut [Vec<Row>], options: &Options) {
    let mut family: Vec<(&Benchmark, [Estimate; 2], &mut Change)> = Vec::new();
    for Row { benchmark, figures, .. } in tables.iter_mut().flatten() {
        let Some(base) = figures[0].estimate else { continue };
        for Figure { estimate, change, .. } in figures {
            let open = change.as_mut().filter(|it| it.p.is_some() && !it.is_paired);
            family.extend(estimate.zip(open).map(|it| (&*benchmark, [base, it.0], it.1)));
        }
    }
    let adjusted = adjusted_for_many(&family.iter().filter_map(|it| it.2.p).collect::<Vec<f64>>());
    let share = options.false_share;
    // Benjamini and Yekutieli's level: an interval excludes zero just where its result is found.
    let found = adjusted.iter().filter(|&&it| it <= share).count();
    let strict = share * found.max(1) as f64 / adjusted.len() as f64;
    for ((Benchmark { name, better, .. }, [base, own], change), adjusted) in
        family.into_iter().zip(adjusted)
    {
        // A lab's results are named by their case and then their metric.
        let floor = name.rsplit(' ').next().map(floor_of).unwrap_or_default();
        let least = floor.least_pct(options.min_effect_pct, base.mean);
        let interval = |chance: f64| {
            ratio_interval(base, own, chance).map(|it| it.map(|ratio| 100.0 * (ratio - 1.0)))
        };
        let is_within = |bounds: &[Option<f64>; 2]| {
            bounds.iter().all(|bound| bound.is_some_and(|it| it.abs() <= least))
        };
        let is_change = adjusted <= share && change.pct.is_none_or(|it| it.abs() >= least);
        // "Unchanged" accuses nobody, so it need not share its error rate with the others.
        let narrow = (!is_change).then(|| interval(share)).filter(is_within);
        change.verdict = better.map(|better| match better.sign() * (own.mean - base.mean) {
            ..0.0 if is_change => Verdict::Regression,
            _ if is_change => Verdict::Improvement,
            _ if narrow.is_some() => Verdict::Unchanged,
            _ => Verdict::Inconclusive,
        });
        change.interval_pct = Some(narrow.unwrap_or_else(|| interval(strict)));
        change.adjusted_p = Some(adjusted);
    }
}
