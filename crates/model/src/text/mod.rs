//! Reading and writing the small pieces of text that people see.

pub mod format;
pub mod pattern;
pub mod prose;
pub mod table;
pub mod units;

use std::borrow::Cow;

/// "did you mean `x`?" where one valid name is close, else the valid names.
pub fn suggest<S: AsRef<str>>(name: &str, valid: impl IntoIterator<Item = S>) -> String {
    const MAX_LISTED: usize = 24;
    let valid: Vec<S> = valid.into_iter().collect();
    let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
    match nearest(name, valid.iter().copied()) {
        Some(known) => format!("did you mean `{known}`?"),
        None if valid.is_empty() => "there are none to choose from".to_owned(),
        None if valid.len() > MAX_LISTED => {
            format!("expected one of: {}, ...", valid[..MAX_LISTED].join(", "))
        }
        None => format!("expected one of: {}", valid.join(", ")),
    }
}

/// None if none is like it.
pub fn nearest<'a>(name: &str, valid: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = valid.map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known));
    scored.filter(|it| it.0 >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

/// The one place where a user's bytes become text, as a browser would read them.
pub fn decode(bytes: &[u8]) -> String {
    let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // A few accents in a short file are best read as Western Europe's.
    detector.guess(Some(b"de"), chardetng::Utf8Detection::Allow).decode(bytes).0.into_owned()
}

/// Without a byte order mark, and with every kind of line end as a line feed.
pub fn unix_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Outside text made safe for a header or a table cell: no line breaks, no terminal codes.
pub fn one_line(text: &str) -> String {
    let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    if !text.contains(is_break) {
        return text.trim().to_owned();
    }
    let words: Vec<&str> = text.split(is_break).filter(|w| !w.is_empty()).collect();
    words.join(" ").trim().to_owned()
}

/// Outside text with its lines kept and every other control character dropped.
pub fn printable(text: &str) -> String {
    text.chars().filter(|&c| is_printable(c)).collect()
}

fn is_printable(c: char) -> bool {
    !c.is_control() || c == '\n' || c == '\t'
}

/// Outside text for HTML or XML, in an element or a quoted attribute.
pub fn markup_escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars().filter(|&c| is_printable(c)) {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Without the codes by which a terminal is told to colour text.
pub fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().into_iter();
    let is_inside = |c: char| c.is_ascii_digit() || c == ';';
    let rest = parts.map(|it| it.trim_start_matches(is_inside).strip_prefix('m').unwrap_or(it));
    first.chain(rest).collect()
}

/// The last `count` lines that are not blank.
pub fn tail(text: &str, count: usize) -> String {
    let text = printable(text);
    let lines: Vec<&str> = text.lines().filter(|l| !l.trim().is_empty()).collect();
    let kept = lines[lines.len().saturating_sub(count)..].iter();
    kept.map(|line| shorten(line, 240)).collect::<Vec<_>>().join("\n")
}

pub fn short_line(text: &str, max: usize) -> String {
    shorten(&one_line(text), max)
}

pub fn shorten(text: &str, max: usize) -> String {
    if text.chars().count() <= max {
        return text.to_owned();
    }
    let kept: String = text.chars().take(max.saturating_sub(3)).collect();
    format!("{kept}...")
}

/// Hides the password of an address such as `smtp://user:password@host`.
pub fn without_password(text: &str) -> String {
    let hidden = text.split_once("://").and_then(|(scheme, rest)| {
        let (credentials, host) = rest.rsplit_once('@')?;
        Some(format!("{scheme}://{}:***@{host}", credentials.split_once(':')?.0))
    });
    hidden.unwrap_or_else(|| text.to_owned())
}

pub fn indent(text: &str) -> String {
    textwrap::indent(text, "    ")
}

/// The twelve digits by which kernel developers name a commit.
pub fn short_hash(hash: &(impl AsRef<str> + ?Sized)) -> &str {
    let hash = hash.as_ref();
    hash.get(..12).unwrap_or(hash)
}

/// Whole, or shortened as far as git does.
pub fn is_hash(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// Words as one line that a POSIX shell reads back as the same words.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: &str| -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=%.,:/+@".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.to_owned();
        }
        shlex::try_quote(&word.replace('\0', "")).map_or_else(|_| String::new(), Cow::into_owned)
    };
    let quoted: Vec<String> = words.into_iter().map(|w| quote(w.as_ref())).collect();
    quoted.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_suggested_and_a_far_one_lists_the_choices() {
        let valid = ["nr_cpu", "memory"];
        assert_eq!(suggest("memroy", valid), "did you mean `memory`?");
        assert_eq!(suggest("xyz", valid), "expected one of: nr_cpu, memory");
    }

    #[test]
    fn one_line_removes_header_and_terminal_injection() {
        assert_eq!(one_line("a\r\nBcc: x\x1b[2J"), "a Bcc: x [2J");
    }

    #[test]
    fn a_shell_line_reads_back_as_its_words() {
        let words = ["fio", "--rw=read", "a b", "$(reboot)", "it's", ""];
        let line = shell_line(words);
        assert!(line.starts_with("fio --rw=read 'a b' '$(reboot)'"));
        assert_eq!(shlex::split(&line).unwrap(), words);
    }
}
