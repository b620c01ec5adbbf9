//! Mail from outside: replies and patches. All of it is data, and none of it is believed.

mod body;
mod command;
mod label;
mod mbox;
mod parsed;
mod patch;
mod patch_set;
mod person;
mod proof;
mod threading;

use mail_parser::{HeaderValue, MessageParser};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

pub use command::{Command, NamedCommit};
pub use mbox::{MAX_MBOX_BYTES, messages_in};
pub use parsed::{MAX_MESSAGE_BYTES, Message};
pub use patch::Patch;
pub use patch_set::PatchSet;
pub use person::{Person, bare_address, person_in};
pub use proof::{Credentials, new_token};

use crate::text;
use parsed::{ONE_POSTING, is_automatic, made_up_id};
use person::{LONGEST_ID, is_lists_address, people};

/// What is escaped of a Message-ID in its address on a public-inbox server.
pub const IN_ARCHIVE_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');
const MAX_ATTACHMENTS: usize = 30;
const MAX_REFERENCES: usize = 20;

impl Message {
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
            attachments.filter(|it| body::diff_in(it.0.as_bytes()).is_some()).unzip();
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
            date: mail.date().filter(|it| it.is_valid()).map_or(0, |it| it.to_timestamp().max(0)),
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

    /// `git format-patch --thread` dates each as its commit, and ends all their ids alike.
    fn was_sent_with(&self, other: &Self) -> bool {
        let ends = self.id.split_once(".git").zip(other.id.split_once(".git"));
        self.date.abs_diff(other.date) < ONE_POSTING || ends.is_some_and(|it| it.0.1 == it.1.1)
    }
}

/// In angle brackets, if it can stand in a header as it is.
pub fn message_id(written: &str) -> Option<String> {
    let id = written.trim().trim_start_matches('<').trim_end_matches('>');
    let is_plain = id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c));
    (is_plain && (1..=LONGEST_ID).contains(&id.len())).then(|| format!("<{id}>"))
}

#[cfg(test)]
mod tests;
