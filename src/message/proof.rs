//! Who wrote a mail. `From:` alone proves nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::people;

const TOKEN_PREFIX: &str = "shtoken";

/// Where a mail server notes the address that it delivered to, which may end in `+TOKEN`.
const TOKEN_HEADERS: [&str; 6] =
    ["x-slowhound-token", "to", "cc", "delivered-to", "x-original-to", "envelope-to"];

static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"\+?({TOKEN_PREFIX}[0-9a-f]{{32}})")).ok());

/// What a mail offers as proof. It is never stored.
#[derive(Debug, Default)]
pub struct Credentials {
    pub tokens: Vec<String>,
    /// The topmost `Authentication-Results`. Anybody may have written those below it.
    results: Option<String>,
    /// None unless there is exactly one sender: a signature may cover another than the one shown.
    sender_domain: Option<String>,
}

/// Short and in lower case, so that it fits into an address.
pub fn new_token(random: u128) -> String {
    format!("{TOKEN_PREFIX}{random:032x}")
}

pub(super) fn without_tokens(text: &str) -> String {
    TOKEN.as_ref().map_or(text.into(), |token| token.replace_all(text, "")).into_owned()
}

impl Credentials {
    pub(super) fn of(mail: &mail_parser::Message, text: &str) -> Self {
        let named = |wanted: &'static str| {
            mail.headers_raw().filter(move |it| it.0.eq_ignore_ascii_case(wanted)).map(|it| it.1)
        };
        let own_lines = text.lines().filter(|line| !line.starts_with('>'));
        let places = TOKEN_HEADERS.into_iter().flat_map(named).chain(own_lines);
        let tokens = places.flat_map(|place| TOKEN.iter().filter_map(|it| it.captures(place)));
        let sender_domain = match (&people(mail.from())[..], named("from").count()) {
            ([only], 1) => only.address.rsplit_once('@').map(|parts| parts.1.to_lowercase()),
            _ => None,
        };
        Self {
            tokens: tokens.take(TOKEN_HEADERS.len()).map(|found| found[1].to_owned()).collect(),
            results: named("authentication-results").next().map(str::to_lowercase),
            sender_domain,
        }
    }

    /// Whether `server` says that the sender's domain, or one above it, has signed the mail.
    pub fn is_signed(&self, server: &str) -> bool {
        let (Some(results), Some(sender)) = (&self.results, &self.sender_domain) else {
            return false;
        };
        let results = without_remarks(results);
        let mut clauses = results.split(';').map(|it| it.split_whitespace().collect::<Vec<_>>());
        let is_aligned = |word: &&str| {
            let identity = word.strip_prefix("header.i=").and_then(|it| it.rsplit('@').next());
            word.strip_prefix("header.d=").or(identity).is_some_and(|signer| {
                signer.contains('.')
                    && (sender == signer || sender.ends_with(&format!(".{signer}")))
            })
        };
        clauses.next().is_some_and(|words| words.first() == Some(&&*server.to_lowercase()))
            && clauses
                .any(|words| words.first() == Some(&"dkim=pass") && words.iter().any(is_aligned))
    }
}

/// Comments and quoted strings repeat what the sender wrote.
fn without_remarks(results: &str) -> String {
    let (mut kept, mut depth, mut is_quoted) = (String::new(), 0_usize, false);
    let mut characters = results.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept
}
