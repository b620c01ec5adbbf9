//! One mail, decoded.

use serde::{Deserialize, Serialize};

use super::person::{Person, bare_address, people};
use crate::digest;

pub const MAX_MESSAGE_BYTES: usize = 10 << 20;

const MADE_UP_ID: &str = "@slowhound.invalid>";

/// Decoded, and without the tokens that it carried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// With its angle brackets. One that has none that is usable gets its digest.
    pub id: String,
    pub from: Person,
    /// Unless it is the list's own address.
    pub reply_to: Option<Person>,
    /// To and Cc, in lower case.
    pub recipients: Vec<String>,
    pub subject: String,
    /// Oldest first, so the last is what it replies to.
    pub references: Vec<String>,
    pub date: i64,
    pub text: String,
    /// Those that hold a diff.
    pub attachments: Vec<String>,
    /// The diff in `text` as it was sent, if its charset or its line ends make that differ.
    pub raw_diff: Option<Vec<u8>>,
    /// The same for all of `attachments`.
    pub raw_attachments: Option<Vec<Vec<u8>>>,
    /// A bounce, or what a program wrote.
    pub is_automatic: bool,
}

impl Message {
    pub fn with_attachments(&self) -> String {
        self.attachments.iter().fold(self.text.clone(), |text, attached| text + "\n" + attached)
    }

    /// Who gets an answer. A relay names its user in `Reply-To`.
    pub fn correspondent(&self) -> &Person {
        self.reply_to.as_ref().unwrap_or(&self.from)
    }

    pub fn sender(&self) -> String {
        self.from.address.to_lowercase()
    }

    pub fn has_own_id(&self) -> bool {
        !self.id.ends_with(MADE_UP_ID)
    }

    pub fn parent(&self) -> Option<&String> {
        self.references.last()
    }

    /// The references of an answer to it.
    pub fn thread(&self) -> Vec<String> {
        self.references.iter().chain([&self.id]).cloned().collect()
    }
}

pub(super) fn made_up_id(mail: &[u8]) -> String {
    format!("<{}{MADE_UP_ID}", digest::of_bytes(mail))
}

/// A list's `Precedence: bulk` says nothing: people's mail gets it too.
pub(super) fn is_automatic(mail: &mail_parser::Message) -> bool {
    let is_sign = |(name, value): (&str, &str)| {
        let value = value.trim().to_lowercase();
        match &*name.to_lowercase() {
            "auto-submitted" => value.split([';', ' ', '(']).next() != Some("no"),
            "return-path" => value == "<>",
            "content-type" => value.starts_with("multipart/report"),
            "precedence" => value == "auto_reply",
            "x-autoreply" | "x-autorespond" | "x-failed-recipients" => true,
            _ => false,
        }
    };
    let is_daemon = |it: &Person| {
        let address = bare_address(&it.address);
        address.starts_with("mailer-daemon@") || address.starts_with("postmaster@")
    };
    mail.headers_raw().any(is_sign) || people(mail.from()).iter().any(is_daemon)
}

/// In seconds: the mails of one posting are this close.
pub(super) const ONE_POSTING: u64 = 3600;
