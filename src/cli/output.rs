//! What a command prints, and its exit status.

use serde_json::Value;

/// What a command has to say, in both forms.
pub(super) struct Output {
    pub text: String,
    pub json: Value,
    pub status: u8,
}

impl Output {
    pub fn new(text: impl ToString, json: Value) -> Self {
        Self { text: text.to_string(), json, status: 0 }
    }
}
