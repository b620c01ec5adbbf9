//! What a subject such as `[RFC PATCH net-next v6,19/24] title` says of its mail.

/// A series gets a few patches late, as in `3/2`. A larger number is something else, such as a date.
const MAX_LATE: usize = 9;

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub version: Option<u32>,
    /// 0 for a cover letter, and above `total` for a patch that came late.
    pub number: usize,
    pub total: usize,
    pub is_reply: bool,
    /// The other words in its brackets, such as the tree that it is meant for.
    pub words: Vec<String>,
    pub title: String,
}

impl Label {
    pub fn of(subject: &str) -> Self {
        let (mut rest, mut is_reply, mut tags) = (subject.trim(), false, String::new());
        // A list may put its own tag before `Re:`, or behind it.
        loop {
            if let Some(after) = after_reply_prefix(rest) {
                (is_reply, rest) = (true, after);
            } else if let Some(end) = end_of_brackets(rest) {
                tags += &rest[..end].to_lowercase();
                rest = rest[end + 1..].trim_start();
            } else {
                break;
            }
        }
        let (words, title) = (Vec::new(), rest.to_owned());
        let mut label = Self { version: None, number: 1, total: 1, is_reply, words, title };
        let tags: Vec<&str> =
            tags.split(['[', ']', '(', ')', ',', ' ', '\t']).filter(|it| !it.is_empty()).collect();
        let mut tags = &tags[..];
        while !tags.is_empty() {
            let (word, used) = match tags {
                [number, "of" | "/", total, ..] => (format!("{number}/{total}"), 3),
                [word @ ("v" | "version" | "take" | "patchv"), number, ..]
                    if word.len() > 1 || !number.contains('/') =>
                {
                    (format!("v{number}"), 2)
                }
                _ => (tags[0].to_owned(), 1),
            };
            label.take(&word);
            tags = &tags[used..];
        }
        label
    }

    pub fn is_rfc(&self) -> bool {
        self.words.iter().any(|it| it == "rfc")
    }

    fn take(&mut self, mut word: &str) {
        while let Some((kind, rest)) =
            ["patch", "rfc"].iter().find_map(|it| Some((*it, word.strip_prefix(it)?)))
        {
            self.words.extend((kind == "rfc").then(|| kind.to_owned()));
            word = rest.trim_start_matches(['-', '_', '/']);
        }
        let place =
            word.split_once('/').and_then(|it| it.0.parse::<usize>().ok().zip(it.1.parse().ok()));
        let version = word.strip_prefix('v').map(|it| it.split_once('.').unwrap_or((it, "")));
        match (place, version.and_then(|it| Some((it.0.parse().ok()?, it.1)))) {
            (Some((number, total)), _) if total > 0 && number.saturating_sub(total) <= MAX_LATE => {
                (self.number, self.total) = (number, total);
            }
            (_, Some((version, ""))) => self.version = Some(version),
            // `v2.1` is a small change to `v2`, unless it is the kernel that the patch is for.
            (_, Some((version, minor))) if minor.parse::<u32>().is_ok() => {
                self.version = self.version.or(Some(version))
            }
            _ if word.is_empty() => {}
            _ => self.words.push(word.to_owned()),
        }
    }
}

/// `Re:`, `Aw:` and the like, but not `mm:`, which no tag of a patch follows.
fn after_reply_prefix(subject: &str) -> Option<&str> {
    let (word, after) = subject.split_once(':').map(|it| (it.0, it.1.trim_start()))?;
    let is_tagged = || {
        end_of_brackets(after).is_some_and(|end| {
            let tag = after[..end].to_lowercase();
            tag.contains("patch") || tag.contains("rfc")
        })
    };
    let is_short = word.len() <= 4 && word.chars().all(char::is_alphabetic);
    (is_short && (["re", "aw", "fwd"].contains(&&*word.to_lowercase()) || is_tagged()))
        .then_some(after)
}

fn end_of_brackets(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.starts_with('[').then_some(())?;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        depth == 0
    })
}
