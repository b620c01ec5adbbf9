//! What one machine made of a submission.

use std::collections::BTreeMap;

use slowhound_model::request::{Answer, Breakage, Comparison, Failure, Kernel, Question, Request};
use slowhound_model::submission::{Submission, SubmissionOutcome};
use slowhound_model::text::prose::{UNCONFIRMED, field, first_lines, paragraph};
use slowhound_model::text::{format, short_hash};
use slowhound_stats::CommitId;

pub struct Tested {
    /// Its first request, which says where and how.
    pub request: Request,
    /// Of the requests that were finished, oldest first.
    pub answers: Vec<(Request, Answer)>,
    /// By commit: whether the config compiles none of its files, and which it does not.
    pub uncompiled: BTreeMap<CommitId, (bool, Vec<String>)>,
    /// Whether the head has the very code of the base.
    pub is_same_code: bool,
    /// Why it did not come to its end.
    pub stop: Option<(SubmissionOutcome, String)>,
}

impl Tested {
    pub fn bisection(&self) -> Option<&Answer> {
        let mut own = self.answers.iter().rev();
        own.find(|it| matches!(it.0.question, Question::Bisect { .. })).map(|it| &it.1)
    }

    pub fn breakages(&self) -> impl Iterator<Item = &Breakage> {
        self.answers.iter().filter_map(|it| it.1.breakage.as_ref())
    }

    pub fn comparison(&self, base: &CommitId, head: &CommitId) -> Option<&Comparison> {
        let is_of = |request: &Request| {
            request
                .ends()
                .is_some_and(|it| (it.base.commit(), it.head.commit()) == (Some(base), Some(head)))
                && !matches!(request.question, Question::Breakage { .. })
        };
        self.answers.iter().rev().find(|it| is_of(&it.0)).map(|it| &it.1.comparison)
    }

    /// Not a stray crash, after which the retries gave their results.
    pub fn failure_of(&self, commit: &CommitId) -> Option<&Failure> {
        self.answers.iter().map(|it| &it.1.comparison).find_map(|comparison| {
            let is_stray = |failure: &Failure| {
                comparison
                    .results
                    .iter()
                    .any(|it| failure.case.as_ref().is_none_or(|case| *case == it.case))
            };
            comparison
                .failures
                .iter()
                .find(|it| it.kernel == Kernel::of(commit, 0) && !is_stray(it))
        })
    }

    pub fn is_uncovered(&self, commit: &CommitId) -> bool {
        self.is_same_code || self.uncompiled.get(commit).is_some_and(|it| it.0)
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
    field("from", source)
        + &field("base", &format!("{}, {guess}{}", short_hash(&base.commit), base.reason))
        + &field(
            "head",
            &format!(
                "{}, the base and {}",
                short_hash(head),
                format::count(commits.len(), "commit")
            ),
        )
}
