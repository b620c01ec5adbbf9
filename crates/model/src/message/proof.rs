//! Who wrote a mail. `From:` alone proves nothing.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::person::{bare_address, is_lists_address, people};

const TOKEN_PREFIX: &str = "shtoken";

/// Where the lab's mail server notes the address that it delivered to, which may end in `+TOKEN`.
/// No other recipient gets these.
const DELIVERY_HEADERS: [&str; 8] = [
    "delivered-to",
    "x-original-to",
    "envelope-to",
    "bcc",
    "x-delivered-to",
    "x-envelope-to",
    "x-resolved-to",
    "x-forwarded-to",
];

/// What filters write among their `Authentication-Results`. Any other header ends the run.
const FILTER_HEADERS: [&str; 4] =
    ["authentication-results", "dkim-filter", "dmarc-filter", "received-spf"];

const TOKEN_HEADERS: [&str; 3] = ["x-slowhound-token", "to", "cc"];
const MAX_TOKENS: usize = 100;

static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!(r"\+?({TOKEN_PREFIX}[0-9a-f]{{32}})")).ok());

/// What a mail offers as proof. It is never stored.
#[derive(Debug, Default)]
pub struct Credentials {
    pub tokens: Vec<String>,
    /// It came through a relay or a list that signs for anybody, under an address of its own.
    pub is_relayed: bool,
    /// The tokens that each of its recipients has, quoted ones too.
    shown: BTreeSet<String>,
    /// Bare, and without the sender and the addresses at which it reached the lab.
    readers: BTreeSet<String>,
    is_from_list: bool,
    /// The `Authentication-Results` that the last server wrote, the topmost first.
    results: Vec<String>,
    /// None unless there is exactly one sender: a signature may cover another than the one shown.
    sender_domain: Option<String>,
}

/// Short and in lower case, so that it fits into an address.
pub fn new_token(random: u128) -> String {
    format!("{TOKEN_PREFIX}{random:032x}")
}

pub(super) fn without_tokens(text: &str) -> String {
    String::from_utf8_lossy(&bytes_without_tokens(text.as_bytes())).into_owned()
}

pub(super) fn bytes_without_tokens(bytes: &[u8]) -> Vec<u8> {
    TOKEN.as_ref().map_or(bytes.into(), |token| token.replace_all(bytes, b"")).into_owned()
}

fn tokens_in(bytes: &[u8]) -> impl Iterator<Item = String> {
    let found = TOKEN.iter().flat_map(|token| token.captures_iter(bytes));
    found.map(|it| String::from_utf8_lossy(&it[1]).into_owned())
}

impl Credentials {
    pub(super) fn of(mail: &mail_parser::Message, text: &str) -> Self {
        let headers: Vec<(String, &str)> =
            mail.headers_raw().map(|it| (it.0.to_lowercase(), it.1)).collect();
        let named =
            |wanted: &'static str| headers.iter().filter(move |it| it.0 == wanted).map(|it| it.1);
        let own_lines = text.lines().filter(|line| !line.starts_with('>'));
        let offered =
            DELIVERY_HEADERS.into_iter().chain(TOKEN_HEADERS).flat_map(named).chain(own_lines);
        let shared =
            headers.iter().filter(|it| it.0 != "received" && !DELIVERY_HEADERS.contains(&&*it.0));
        let shown = shared.map(|it| it.1).chain(mail.subject()).map(str::as_bytes);
        let shown =
            shown.chain(mail.parts.iter().filter(|it| !it.is_multipart()).map(|it| it.contents()));

        let senders = people(mail.from());
        let sender = senders.first().map(|it| it.address.to_lowercase()).unwrap_or_default();
        let recipients = people(mail.to()).into_iter().chain(people(mail.cc()));
        let mut readers: BTreeSet<String> =
            recipients.map(|it| bare_address(&it.address)).collect();
        for known in DELIVERY_HEADERS.into_iter().flat_map(named).chain([&*sender]) {
            readers.remove(&bare_address(known.trim().trim_matches(['<', '>'])));
        }

        // A filter may put its header on either side of its server's `Received`.
        let leading = headers.iter().skip_while(|it| it.0 != "authentication-results");
        let leading = leading
            .take_while(|it| FILTER_HEADERS.contains(&&*it.0))
            .filter(|it| it.0 == "authentication-results");
        let is_single = senders.len() == 1 && named("from").count() == 1;
        Self {
            tokens: offered.flat_map(|it| tokens_in(it.as_bytes())).take(MAX_TOKENS).collect(),
            is_relayed: sender.starts_with("devnull")
                || named("x-original-from").next().is_some()
                || is_lists_address(mail, &sender),
            shown: shown.flat_map(tokens_in).take(MAX_TOKENS).collect(),
            readers,
            is_from_list: named("list-id").next().is_some(),
            results: leading.map(|it| it.1.to_lowercase()).collect(),
            sender_domain: sender.rsplit_once('@').filter(|_| is_single).map(|it| it.1.to_owned()),
        }
    }

    /// The tokens that others than the lab, whose bare address is `own`, have got with the mail.
    pub fn exposed(&self, own: &str) -> impl Iterator<Item = &String> {
        let has_others = self.is_from_list || self.readers.iter().any(|it| it != own);
        self.shown.iter().filter(move |_| has_others)
    }

    /// Whether `server` says that the sender's domain, or one above it, has signed the mail.
    ///
    /// Its filters each write a header. A forged one may follow them, so the first to speak of
    /// signatures decides, and none may say that DMARC failed.
    pub fn is_signed(&self, server: &str) -> bool {
        let Some(sender) = &self.sender_domain else { return false };
        let headers = self.results.iter().map(|it| clauses_in(it));
        let headers: Vec<Vec<Vec<String>>> =
            headers.take_while(|it| it[0].first() == Some(&server.to_lowercase())).collect();
        let says = |clause: &Vec<String>, start: &str| {
            clause.first().is_some_and(|it| it.starts_with(start))
        };
        let is_aligned = |word: &String| {
            let identity = word.strip_prefix("header.i=").and_then(|it| it.rsplit('@').next());
            word.strip_prefix("header.d=").or(identity).is_some_and(|signer| {
                signer.contains('.')
                    && (sender == signer || sender.ends_with(&format!(".{signer}")))
            })
        };
        let of_dkim = headers.iter().find(|header| header.iter().any(|it| says(it, "dkim=")));
        let passes = |clause: &Vec<String>| {
            clause.first().is_some_and(|it| it == "dkim=pass") && clause.iter().any(is_aligned)
        };
        of_dkim.is_some_and(|header| header.iter().any(passes))
            && !headers.iter().flatten().any(|it| says(it, "dmarc=fail"))
    }
}

/// Each as its words, without comments. A quoted string may repeat what the sender wrote, so it
/// parts nothing. There is at least one clause.
fn clauses_in(results: &str) -> Vec<Vec<String>> {
    let (mut clauses, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut characters, mut depth, mut is_quoted) = (results.chars().chain([';']), 0_usize, false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next().filter(|_| depth == 0)),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => word.push(character),
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            _ if character == ';' || character.is_whitespace() => {
                words.extend(Some(std::mem::take(&mut word)).filter(|it| !it.is_empty()));
                clauses.extend((character == ';').then(|| std::mem::take(&mut words)));
            }
            _ => word.push(character),
        }
    }
    clauses.push(Vec::new());
    clauses
}
