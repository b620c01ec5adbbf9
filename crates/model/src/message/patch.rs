//! One patch in a mail.

use super::body::diff_in;
use super::label::Label;
use super::mbox::messages_in;
use super::parsed::Message;
use super::person::Person;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    pub author: Person,
    pub date: i64,
    pub title: String,
    pub description: String,
    /// From its first line to the end of the mail: git knows where it stops.
    pub diff: String,
    /// As it was sent, if its charset or its line ends make that differ.
    pub raw_diff: Option<Vec<u8>>,
    /// Of the mail that it came in.
    pub subject: String,
    pub thread: Vec<String>,
}

impl Patch {
    /// What `git am` would apply, and then what its sender may have meant.
    pub fn readings(&self) -> impl Iterator<Item = &[u8]> {
        self.raw_diff.as_deref().into_iter().chain([self.diff.as_bytes()])
    }
}

impl Message {
    /// The one that is inline, or else those that are attached.
    pub fn patches(&self) -> Vec<Patch> {
        if let Some(inline) = self.inline_patch() {
            return vec![inline];
        }
        let attached: Vec<&[u8]> = match &self.raw_attachments {
            Some(raw) => raw.iter().map(Vec::as_slice).collect(),
            None => self.attachments.iter().map(String::as_bytes).collect(),
        };
        let attached = attached.into_iter().flat_map(messages_in).flatten();
        let as_ours = |inner: Self| {
            let patch = match inner.from.address.is_empty() {
                true => Self { text: inner.text, raw_diff: inner.raw_diff, ..self.clone() }
                    .inline_patch()?,
                false => inner.inline_patch()?,
            };
            Some(Patch { subject: self.subject.clone(), thread: self.thread(), ..patch })
        };
        attached.filter_map(as_ours).collect()
    }

    fn inline_patch(&self) -> Option<Patch> {
        let (prose, diff) = self.text.split_at(diff_in(self.text.as_bytes())?);
        let label = Label::of(&self.subject);
        let mut patch = Patch {
            author: self.from.clone(),
            date: self.date,
            title: if label.is_reply {
                format!("the patch from {}", self.from.address)
            } else {
                label.title
            },
            description: String::new(),
            raw_diff: self.raw_diff.clone(),
            diff: format!("{}\n", diff.strip_suffix('\n').unwrap_or(diff)),
            subject: self.subject.clone(),
            thread: self.thread(),
        };
        // A patch that is pasted into a reply, or sent for its author, has headers of its own.
        let mut is_in_headers = false;
        for line in prose.lines().take_while(|line| line.trim_end() != "---") {
            let author = line
                .strip_prefix("From: ")
                .and_then(|it| it.trim_end().strip_suffix('>')?.rsplit_once('<'));
            if let Some((name, address)) = author {
                let name = text::one_line(name.trim().trim_matches('"'));
                (patch.author, is_in_headers) =
                    (Person { name, address: text::one_line(address) }, true);
                patch.description.clear();
            } else if let Some(subject) = line.strip_prefix("Subject: ") {
                (patch.title, is_in_headers) = (Label::of(&text::one_line(subject)).title, true);
                patch.description.clear();
            } else if is_in_headers && line.starts_with([' ', '\t']) {
                patch.title += &format!(" {}", text::one_line(line));
            } else if !is_in_headers {
                patch.description += &format!("{}\n", text::printable(line));
            }
            is_in_headers &= !line.is_empty();
        }
        Some(patch)
    }

    /// The values of the lines such as `base-commit: HASH`.
    pub fn notes(&self, name: &str) -> Vec<String> {
        let lines = [&self.text].into_iter().chain(&self.attachments).flat_map(|text| text.lines());
        let values = lines.filter_map(|line| {
            line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()
        });
        values.map(|value| text::short_line(value, 200)).collect()
    }
}
