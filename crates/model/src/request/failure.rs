//! How a kernel fails: in its build, in a boot, or in a case.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::kernel::Kernel;

/// A kernel that did not build, did not survive a boot, or failed a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kernel: Kernel,
    pub kind: FailureKind,
    pub summary: String,
    pub excerpt: String,
    pub log: String,
    /// The one that was running.
    pub case: Option<String>,
}

impl Failure {
    pub fn of_case(kernel: &Kernel, case: &str, why: &str) -> Self {
        let (summary, excerpt) = (format!("{case} fails"), why.to_owned());
        let (kernel, case) = (kernel.clone(), Some(case.to_owned()));
        Self { kernel, kind: FailureKind::Test, summary, excerpt, log: String::new(), case }
    }

    /// What the kernel does, as in "it fails to build: ...".
    pub fn told(&self) -> String {
        match self.kind {
            FailureKind::Test => format!("fails a case: {}", self.excerpt),
            kind => format!("fails to {}: {}", kind.word(), self.summary),
        }
    }

    /// Whether they have a complaint in common. Which file a parallel make reaches first, line
    /// numbers and addresses all differ from one try to the next.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.complaints().any(|own| other.complaints().any(|it| it == own))
    }

    fn complaints(&self) -> impl Iterator<Item = Vec<&str>> {
        let is_error = |line: &&str| {
            self.kind == FailureKind::Build
                && line.contains("error:")
                && !line.contains("ld returned")
        };
        let is_number = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit())
                && word.chars().all(|c| c.is_ascii_hexdigit() || c == 'x')
        };
        self.excerpt.lines().filter(is_error).chain([&*self.summary]).map(move |line| {
            let complaint = line.split_once("error:").map_or(line, |parts| parts.1);
            let words = complaint.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter(|word| !word.is_empty() && !is_number(word)).collect()
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelFailure {
    pub summary: String,
    /// The lines that matter, from the build log or the console.
    pub excerpt: String,
    /// Where the whole of it is kept.
    pub log: String,
    /// The one that was running.
    pub case: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailureKind {
    Build,
    Boot,
    /// The kernel lives, but a case's program fails on it.
    Test,
}

impl FailureKind {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl KernelFailure {
    pub fn of(&self, kernel: &Kernel, kind: FailureKind) -> Failure {
        let Self { summary, excerpt, log, case } = self.clone();
        let kernel = kernel.clone();
        Failure { kernel, kind, summary, excerpt, log, case }
    }
}
