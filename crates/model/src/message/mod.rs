//! Mail from outside: replies and patches. All of it is data, and none of it is believed.

mod body;
mod command;
mod label;
mod mbox;
mod patch;
mod patch_set;
mod person;
mod proof;
mod threading;

use mail_parser::{Address, HeaderValue, MessageParser};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde::{Deserialize, Serialize};

pub use command::{Command, NamedCommit};
pub use mbox::{MAX_MBOX_BYTES, messages_in};
pub use patch::Patch;
pub use patch_set::PatchSet;
pub use person::{Person, person_in};
pub use proof::{Credentials, new_token};

use crate::{digest, text};

pub const MAX_MESSAGE_BYTES: usize = 10 << 20;

/// What is escaped of a Message-ID in its address on a public-inbox server.
pub const IN_ARCHIVE_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

const MADE_UP_ID: &str = "@slowhound.invalid>";
const LONGEST_ID: usize = 250;
const MAX_ATTACHMENTS: usize = 30;
const MAX_REFERENCES: usize = 20;

/// Decoded, and without the tokens that it carried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// With its angle brackets. One that has none that is usable gets its digest.
    pub id: String,
    pub from: Person,
    /// Unless it is the list's own address.
    #[serde(default)]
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
    #[serde(default)]
    pub raw_diff: Option<Vec<u8>>,
    /// The same for all of `attachments`.
    #[serde(default)]
    pub raw_attachments: Option<Vec<Vec<u8>>>,
    /// A bounce, or what a program wrote.
    pub is_automatic: bool,
}

impl Message {
    pub fn with_attachments(&self) -> String {
        [&self.text]
            .into_iter()
            .chain(&self.attachments)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn parse(bytes: &[u8]) -> Option<(Self, Credentials)> {
        let mail = MessageParser::default().parse(bytes)?;
        let ids = |value: &HeaderValue| -> Vec<String> {
            let written = value.as_text_list().unwrap_or_default();
            written.iter().filter_map(|id| message_id(id)).collect()
        };
        let (mut references, parent) = (ids(mail.references()), ids(mail.in_reply_to()).pop());
        references.retain(|id| Some(id) != parent.as_ref());
        references.extend(parent);
        // The first names the thread.
        if references.len() > MAX_REFERENCES {
            references.drain(1..=references.len() - MAX_REFERENCES);
        }

        let text = body::text_in(&mail);
        let attachments = mail
            .attachments()
            .take(MAX_ATTACHMENTS)
            .map(|part| (body::text_of(part), body::bytes_of(&mail, part)));
        let (attachments, raw_attachments): (Vec<String>, Vec<Vec<u8>>) =
            attachments.filter(|it| patch::diff_in(it.0.as_bytes()).is_some()).unzip();
        let is_altered = attachments.iter().zip(&raw_attachments).any(|it| it.0.as_bytes() != it.1);
        let recipients = people(mail.to()).into_iter().chain(people(mail.cc()));
        let credentials = Credentials::of(&mail, &text);
        let message = Self {
            id: mail.message_id().and_then(message_id).unwrap_or_else(|| made_up_id(bytes)),
            from: people(mail.from()).into_iter().next().unwrap_or_default(),
            recipients: recipients
                .map(|it| proof::without_tokens(&it.address.to_lowercase()))
                .collect(),
            subject: proof::without_tokens(&text::one_line(mail.subject().unwrap_or_default())),
            references,
            date: mail
                .date()
                .filter(|date| date.is_valid())
                .map_or(0, |date| date.to_timestamp().max(0)),
            text: proof::without_tokens(&text),
            attachments,
            raw_diff: body::raw_diff_in(&mail).map(|it| proof::bytes_without_tokens(&it)),
            raw_attachments: is_altered.then_some(raw_attachments),
            reply_to: people(mail.reply_to())
                .into_iter()
                .find(|it| !is_lists_address(&mail, &it.address))
                .map(|it| Person { address: proof::without_tokens(&it.address), ..it }),
            is_automatic: is_automatic(&mail),
        };
        Some((message, credentials))
    }

    /// Who gets an answer. A relay names its user in `Reply-To`.
    pub fn correspondent(&self) -> &Person {
        self.reply_to.as_ref().unwrap_or(&self.from)
    }

    fn sender(&self) -> String {
        self.from.address.to_lowercase()
    }

    /// `git format-patch --thread` dates each as its commit, and ends all their ids alike.
    fn was_sent_with(&self, other: &Self) -> bool {
        let ends = self.id.split_once(".git").zip(other.id.split_once(".git"));
        self.date.abs_diff(other.date) < threading::ONE_POSTING
            || ends.is_some_and(|it| it.0.1 == it.1.1)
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

/// In angle brackets, if it can stand in a header as it is.
pub fn message_id(written: &str) -> Option<String> {
    let id = written.trim().trim_start_matches('<').trim_end_matches('>');
    let is_plain = id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c));
    (is_plain && (1..=LONGEST_ID).contains(&id.len())).then(|| format!("<{id}>"))
}

fn made_up_id(mail: &[u8]) -> String {
    format!("<{}{MADE_UP_ID}", digest::of_bytes(mail))
}

/// In lower case, and without a `+suffix`.
pub fn bare_address(address: &str) -> String {
    let (local, domain) = address.rsplit_once('@').unwrap_or((address, ""));
    format!("{}@{domain}", local.split('+').next().unwrap_or(local)).to_lowercase()
}

fn people(addresses: Option<&Address>) -> Vec<Person> {
    let person = |it: &mail_parser::Addr| {
        let name = text::shorten(&text::one_line(it.name().unwrap_or_default()), 100);
        Some(Person { name, address: text::short_line(it.address()?, LONGEST_ID) })
    };
    addresses.into_iter().flat_map(Address::iter).filter_map(person).collect()
}

fn is_lists_address(mail: &mail_parser::Message, address: &str) -> bool {
    let link = format!("<mailto:{}>", address.to_lowercase());
    mail.header_raw("List-Post").is_some_and(|it| it.to_lowercase().contains(&link))
}

/// A list's `Precedence: bulk` says nothing: people's mail gets it too.
fn is_automatic(mail: &mail_parser::Message) -> bool {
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
        ["mailer-daemon@", "postmaster@"]
            .iter()
            .any(|name| bare_address(&it.address).starts_with(name))
    };
    mail.headers_raw().any(is_sign) || people(mail.from()).iter().any(is_daemon)
}

#[cfg(test)]
mod tests;
