//! The one error type. It says whose fault a failure is, and what to do next.
//!
//! A kernel that does not build or boot is a result, not an error.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const HINT: &str = "hint: ";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    BadInput,
    LabFault,
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// Whether the input names what does not exist.
    #[serde(skip)]
    pub is_missing: bool,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message, is_missing: false }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Code::BadInput, message)
    }

    /// Also for what is private, so that the two cannot be told apart.
    pub fn missing(what: &str, name: impl Display) -> Self {
        Self { is_missing: true, ..Self::input(format!("there is no {what} {name}")) }
    }

    pub fn lab(message: impl Into<String>) -> Self {
        Self::new(Code::LabFault, message)
    }

    /// Adds what the user can do about it.
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.message = format!("{}\n{HINT}{hint}", self.message);
        self
    }

    /// What is wrong, and the hints. Errors are stored with their hints in the message.
    pub fn parts(&self) -> (String, Vec<&str>) {
        let problem = Vec::from_iter(self.message.lines().take_while(|it| !it.starts_with(HINT)));
        (problem.join("\n"), self.message.lines().filter_map(|it| it.strip_prefix(HINT)).collect())
    }
}

pub trait Context<T>: Sized {
    fn blame(self, code: Code, doing: impl Display) -> Result<T>;

    fn or_lab(self, doing: impl Display) -> Result<T> {
        self.blame(Code::LabFault, doing)
    }

    /// For an operation on one of the lab's own files: "cannot `verb` `path`".
    fn or_lab_at(self, verb: &str, path: &Path) -> Result<T> {
        self.or_lab(format_args!("cannot {verb} {}", path.display()))
    }

    /// For an operation on a file that the user named.
    fn or_input_at(self, verb: &str, path: &Path) -> Result<T> {
        let doing = format_args!("cannot {verb} {}", path.display());
        self.blame(Code::BadInput, doing)
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn blame(self, code: Code, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(code, format!("{doing}: {cause}")))
    }
}
