//! What a command prints, and its exit status.

use std::io::Write;

use clap::CommandFactory;
use serde_json::{Value, json};
use slowhound_model::error::Context;

/// What a command has to say, in both forms.
pub(super) struct Output {
    text: String,
    json: Value,
    status: u8,
}

impl Output {
    fn new(text: impl ToString, json: Value) -> Self {
        Self { text: text.to_string(), json, status: 0 }
    }
}
