//! A confirmed change, with all that its report needs.

use serde::{Deserialize, Serialize};

use super::Explanation;
use crate::digest;
use crate::error::{Error, Result};
use crate::job::Case;
use crate::plan::{BuildFacts, CaseFacts, CommandFacts, Culprit, MachineFacts, Origin, Request};
use crate::stats::Verdict;

/// Of a range's commits, a report names this many.
pub const MOST_DESCRIBED: usize = 12;

/// Each field is a single line without control characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitInfo {
    pub hash: String,
    pub subject: String,
    pub author_name: String,
    pub author_email: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub culprit: Culprit,
    /// The culprit, or the first of the candidates.
    pub commits: Vec<CommitInfo>,
    pub case: Case,
    pub case_facts: CaseFacts,
    pub explanation: Explanation,
    pub machine: MachineFacts,
    /// The names of the like machines that shared the work.
    pub alike: Vec<String>,
    pub build: Option<BuildFacts>,
    pub command: Option<CommandFacts>,
    pub origin: Option<Origin>,
}

impl Finding {
    pub fn new(request: &Request, culprit: &Culprit, commits: Vec<CommitInfo>) -> Result<Self> {
        let name = &culprit.result.case;
        let case = request
            .case(name)
            .ok_or_else(|| Error::lab(format!("the request has no case {name}")))?;
        Ok(Self {
            culprit: culprit.clone(),
            commits,
            case: case.clone(),
            case_facts: request.case_facts.get(name).cloned().unwrap_or_default(),
            explanation: Explanation::default(),
            machine: request.machine.clone(),
            alike: request.alike.iter().map(|machine| machine.name.clone()).collect(),
            build: request.build.clone(),
            command: request.command.clone(),
            origin: request.origin.clone(),
        })
    }

    /// `Regression` or `Improvement`.
    pub fn kind(&self) -> Verdict {
        self.culprit.result.judgement.verdict
    }

    /// None for a range.
    pub fn commit(&self) -> Option<&CommitInfo> {
        self.culprit.suspect.commit().and(self.commits.first())
    }

    /// Equal for the same kind of change at the same commits, whichever metric showed it. Two
    /// `--run` commands are two benchmarks.
    pub fn key(&self) -> String {
        // What depends on layout must not stand in for a later finding that does not.
        let (culprit, command) = (&self.culprit, self.command.as_ref().map(|command| &command.run));
        digest::of_value(&(
            self.kind(),
            &culprit.suspect.candidates,
            culprit.is_layout_dependent(),
            command,
        ))
    }
}
