//! The form of a document, and where it goes.

use std::fs;
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::Value;
use slowhound_model::error::{Context, Result};
use slowhound_report::document::{Document, Format};

use super::output::Output;
use super::remote::RemoteLab;
use super::session::Session;

#[derive(Clone, Copy, ValueEnum)]
pub enum Form {
    Text,
    #[value(alias = "md")]
    Markdown,
    /// One page with charts, which needs no other file
    Html,
}

#[derive(clap::Args)]
pub struct Writing {
    /// [default: by the ending of --output, else text]
    #[arg(long)]
    format: Option<Form>,
    #[command(flatten)]
    pub destination: Destination,
}

#[derive(clap::Args)]
pub struct Destination {
    /// Write it to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl From<Form> for Format {
    fn from(form: Form) -> Self {
        match form {
            Form::Text => Self::Text,
            Form::Markdown => Self::Markdown,
            Form::Html => Self::Html,
        }
    }
}

impl Writing {
    /// None for JSON.
    fn form(&self) -> Option<Form> {
        match (self.format, &*self.destination.ending()) {
            (Some(form), _) => Some(form),
            (None, "html" | "htm") => Some(Form::Html),
            (None, "md" | "markdown") => Some(Form::Markdown),
            (None, "json") => None,
            (None, _) => Some(Form::Text),
        }
    }

    pub fn output(&self, document: &Document, json: Value) -> Result<Output> {
        let text =
            self.form().map_or_else(|| format!("{json:#}\n"), |it| document.written_as(it.into()));
        self.destination.output(text, json)
    }

    /// `path` has parameters already. The lab writes the document anew for each form, so only those
    /// that are shown are asked for.
    pub async fn fetch(&self, session: &Session, lab: &RemoteLab, path: &str) -> Result<Output> {
        let form = self.form().filter(|_| !session.wants_json || self.destination.output.is_some());
        let json =
            if session.wants_json || form.is_none() { lab.get(path).await? } else { Value::Null };
        let text = match form.and_then(|it| it.to_possible_value()) {
            Some(form) => lab.text(&format!("{path}&format={}", form.get_name())).await?,
            None => format!("{json:#}\n"),
        };
        self.destination.output(text, json)
    }
}

impl Destination {
    /// In lower case. Empty if there is none.
    pub fn ending(&self) -> String {
        let ending = self.output.as_ref().and_then(|path| path.extension());
        ending.unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn is_one_of(&self, files: &[PathBuf]) -> bool {
        let own = self.output.as_ref().and_then(|path| path.canonicalize().ok());
        own.is_some() && files.iter().any(|file| file.canonicalize().ok() == own)
    }

    pub fn output(&self, text: String, json: Value) -> Result<Output> {
        match self.output.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                fs::write(path, text).or_input_at("write", path).map(|()| Output::new("", json))
            }
            None => Ok(Output::new(text, json)),
        }
    }
}
