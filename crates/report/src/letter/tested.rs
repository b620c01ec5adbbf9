//! What one machine made of a submission.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::costs::{CostChange, CoveredFunction};
use slowhound_model::request::{
    Answer, Breakage, Comparison, Culprit, Failure, Kernel, MetricResult, Question, Request,
};
use slowhound_model::submission::{Submission, SubmissionOutcome, Submitted};
use slowhound_model::text::prose::{UNCONFIRMED, field, first_lines, paragraph};
use slowhound_model::text::{format, short_hash};
use slowhound_stats::{CommitId, Verdict};

pub struct Tested {
    /// Its first request, which says where and how.
    pub request: Request,
    /// Of the requests that were finished, oldest first.
    pub answers: Vec<(Request, Answer)>,
    /// By commit: whether the config compiles none of its files, and which it does not.
    pub uncompiled: BTreeMap<CommitId, (bool, Vec<String>)>,
    /// Whether the head has the very code of the base.
    pub is_same_code: bool,
    /// The commits whose compiled code no case has run.
    pub unrun: BTreeSet<CommitId>,
    /// Why it did not come to its end.
    pub stop: Option<(SubmissionOutcome, String)>,
}

impl Tested {
    pub fn bisection(&self) -> Option<&Answer> {
        let mut own = self.answers.iter().rev();
        let is_whole = |it: &Request| it.ends() == self.request.ends();
        own.find(|it| matches!(it.0.question, Question::Bisect { .. }) && is_whole(&it.0))
            .map(|it| &it.1)
    }

    pub(super) fn results(&self) -> &[MetricResult] {
        self.bisection().map_or(&[], |answer| &answer.comparison.results)
    }

    /// None unless the plugin has counted kernels with source lines.
    pub(super) fn changed_functions(&self) -> Option<&[CoveredFunction]> {
        self.bisection()?.attribution.coverage.as_deref()
    }

    /// Of the cases that have changed, or in which a function has grown.
    pub(super) fn cost_changes(&self) -> Vec<&CostChange> {
        self.bisection()
            .map(|it| it.cost_changes(self.request.limits.min_effect_pct))
            .unwrap_or_default()
    }

    /// Those of the whole series, and then those of single patches.
    pub(super) fn culprits(&self) -> Vec<&Culprit> {
        let of_patches = self.answers.iter().filter(|it| it.0.ends() != self.request.ends());
        self.bisection()
            .into_iter()
            .chain(of_patches.map(|it| &it.1))
            .flat_map(|it| &it.culprits)
            .collect()
    }

    /// The smallest change that none of the results could have hidden. None if one has no bound.
    pub(super) fn resolution_pct(&self) -> Option<f64> {
        let still = self.results().iter().filter(|it| !it.judgement.verdict.is_change());
        // A percentage says nothing of a count near zero, which has its floor for a bound.
        let is_open = |it: &MetricResult| it.judgement.verdict == Verdict::Inconclusive;
        still.clone().all(|it| !it.judgement.floor.is_absolute() || !is_open(it)).then_some(())?;
        let still = still.filter(|it| !it.judgement.floor.is_absolute());
        let floors = still.clone().map(|it| it.judgement.floor.pct);
        let least = floors.fold(self.request.limits.min_effect_pct, f64::max);
        let mut bounds = still.flat_map(|it| it.judgement.interval_pct);
        let widest = bounds.try_fold(least, |widest, bound| Some(widest.max(bound?.abs())));
        widest.filter(|_| !self.results().is_empty())
    }

    pub(super) fn own_comparison(&self, commit: &Submitted) -> Option<&Comparison> {
        self.comparison(&commit.parent, &commit.hash).filter(|_| !self.is_uncovered(&commit.hash))
    }

    pub fn breakages(&self) -> impl Iterator<Item = &Breakage> {
        self.answers.iter().filter_map(|it| it.1.breakage.as_ref())
    }

    pub fn comparison(&self, base: &CommitId, head: &CommitId) -> Option<&Comparison> {
        let is_of = |request: &Request| {
            request
                .ends()
                .is_some_and(|it| (it.base.commit(), it.head.commit()) == (Some(base), Some(head)))
                && match request.question {
                    Question::Bisect { .. } => request.ends() == self.request.ends(),
                    Question::Breakage { .. } => false,
                    _ => true,
                }
        };
        self.answers.iter().rev().find(|it| is_of(&it.0)).map(|it| &it.1.comparison)
    }

    /// Not a stray crash, after which the retries gave their results.
    pub fn failure_of(&self, commit: &CommitId) -> Option<&Failure> {
        let mut comparisons = self.answers.iter().map(|it| &it.1.comparison);
        comparisons.find_map(|Comparison { results, failures, .. }| {
            let is_stray = |failure: &Failure| {
                results.iter().any(|it| failure.case.as_ref().is_none_or(|case| *case == it.case))
            };
            failures.iter().find(|it| it.kernel == Kernel::of(commit, 0) && !is_stray(it))
        })
    }

    pub fn is_uncovered(&self, commit: &CommitId) -> bool {
        self.is_same_code
            || self.unrun.contains(commit)
            || self.uncompiled.get(commit).is_some_and(|it| it.0)
    }

    /// Some of it was compiled, but not all of its kernel code.
    pub fn is_partly_covered(&self, commit: &CommitId) -> bool {
        let is_code = |file: &String| {
            [".c", ".S", ".rs"].iter().any(|it| file.ends_with(it)) && !file.starts_with("tools/")
        };
        !self.is_uncovered(commit)
            && self.uncompiled.get(commit).is_some_and(|it| it.1.iter().any(is_code))
    }

    pub fn has_unconfirmed_kernel(&self) -> bool {
        self.answers.iter().any(|it| it.1.has_unconfirmed_kernel)
    }

    pub fn is_emulated(&self) -> bool {
        self.request.machine.is_emulated() || self.answers.iter().any(|it| it.1.has_emulated_cpu)
    }

    pub fn setting(&self) -> String {
        let Request { machine, build, .. } = &self.request;
        let mut text = field("machine", &format!("{}: {}", machine.name, machine.description));
        text.extend(self.has_unconfirmed_kernel().then(|| field("kernel", UNCONFIRMED)));
        text.extend(build.iter().map(|build| field("config", &build.config_name())));
        text.extend(build.iter().flat_map(|build| &build.compiler).map(|it| field("compiler", it)));
        text + "\n"
    }
}

pub fn failure_text(whose: &str, failure: &Failure) -> String {
    paragraph(&format!("{whose} fails to {}:", failure.kind.word()))
        + &first_lines(&failure.excerpt, 12)
        + "\n"
}

/// Exactly what was built.
pub fn what_was_built(submission: &Submission) -> String {
    let Submission { source, base, head, commits, .. } = submission;
    let guess = if base.is_guessed { "GUESSED: " } else { "" };
    let commits = format::count(commits.len(), "commit");
    field("from", source)
        + &field("base", &format!("{}, {guess}{}", short_hash(&base.commit), base.reason))
        + &field("head", &format!("{}, the base and {commits}", short_hash(head)))
}
