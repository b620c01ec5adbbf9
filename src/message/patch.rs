//! One patch in a mail, and what its subject says of it.

use super::{Message, Person, messages_in};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub author: Person,
    pub date: i64,
    pub title: String,
    pub description: String,
    /// From its first line to the end of the mail: git knows where it stops.
    pub diff: String,
    /// Of the mail that it came in.
    pub subject: String,
    pub thread: Vec<String>,
}

/// A subject such as `[RFC PATCH net-next v6,19/24] title`.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub version: u32,
    /// 0 for a cover letter.
    pub number: usize,
    pub total: usize,
    pub is_reply: bool,
    /// The other words in its brackets, such as the tree that it is meant for.
    pub words: Vec<String>,
    pub title: String,
}

impl Label {
    pub fn of(subject: &str) -> Self {
        let (words, title) = (Vec::new(), String::new());
        let mut label = Self { version: 1, number: 1, total: 1, is_reply: false, words, title };
        let mut rest = subject.trim();
        // `Re:`, `Aw:` and the like, but not `mm:`, which no bracket follows.
        while let Some((word, after)) = rest.split_once(':')
            && word.len() <= 4
            && word.chars().all(char::is_alphabetic)
            && (after.trim_start().starts_with('[')
                || ["re", "aw", "fwd"].contains(&&*word.to_lowercase()))
        {
            (label.is_reply, rest) = (true, after.trim_start());
        }
        while let Some(end) = end_of_brackets(rest) {
            let words = rest[..end].split(['[', ']', ',', ' ', '\t']).filter(|it| !it.is_empty());
            words.for_each(|word| label.take(&word.to_lowercase()));
            rest = rest[end + 1..].trim_start();
        }
        label.title = rest.to_owned();
        label
    }

    fn take(&mut self, word: &str) {
        let word = word.strip_prefix("patch").map_or(word, |it| it.trim_start_matches(['-', '_']));
        let place = word.split_once('/').and_then(|it| it.0.parse().ok().zip(it.1.parse().ok()));
        match (place, word.strip_prefix('v').and_then(|number| number.parse().ok())) {
            (Some((number, total)), _) if number <= total && total > 0 => {
                (self.number, self.total) = (number, total);
            }
            (_, Some(version)) => self.version = version,
            _ if word.is_empty() => {}
            _ => self.words.push(word.to_owned()),
        }
    }
}

fn end_of_brackets(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.starts_with('[').then_some(())?;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        depth == 0
    })
}

/// Where the first diff starts. One that is quoted or indented is none.
pub(super) fn diff_in(text: &str) -> Option<usize> {
    let (mut start, mut lines) = (0, text.split_inclusive('\n').peekable());
    while let Some(line) = lines.next() {
        let has_sides =
            line.starts_with("--- ") && lines.peek().is_some_and(|it| it.starts_with("+++ "));
        if line.starts_with("diff --git ") || has_sides {
            return Some(start);
        }
        start += line.len();
    }
    None
}

impl Message {
    /// The one that is inline, or else those that are attached.
    pub fn patches(&self) -> Vec<Patch> {
        if let Some(inline) = self.inline_patch() {
            return vec![inline];
        }
        let attached = self.attachments.iter().flat_map(|it| messages_in(it.as_bytes())).flatten();
        let as_ours = |inner: Self| {
            let patch = match inner.from.address.is_empty() {
                true => Self { text: inner.text, ..self.clone() }.inline_patch()?,
                false => inner.inline_patch()?,
            };
            Some(Patch { subject: self.subject.clone(), thread: self.thread(), ..patch })
        };
        attached.filter_map(as_ours).collect()
    }

    fn inline_patch(&self) -> Option<Patch> {
        let (prose, diff) = self.text.split_at(diff_in(&self.text)?);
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
