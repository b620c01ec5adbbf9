//! The one command that a reply may hold.

use super::label::Label;
use crate::id::FindingId;
use crate::text;
use crate::variation::Variation;

const PREFIX: &str = "#slowhound";
const VERBS: [&str; 7] = ["test", "rerun", "fix", "accept", "invalid", "dup", "mute"];

/// What people write before a hash.
const FILLERS: [&str; 7] = ["commit", "fixes", "fixed", "is", "in", "by", "upstream"];
const NO_COMMIT: &str = "`fix` takes the hash or the subject of a commit";
const LONGEST_ARGUMENT: usize = 500;
const NARROWEST_WRAP: usize = 70;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// A URL and a branch. None: the patch in the mail.
    Test(Option<(String, String)>),
    Rerun(Variation),
    Fix(NamedCommit),
    Accept(String),
    Invalid(String),
    Duplicate(FindingId),
    MuteFinding,
    MuteSender,
}

/// It has at least one of the two.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedCommit {
    /// In lower case, and it may be shortened.
    pub hash: Option<String>,
    pub subject: Option<String>,
}

impl NamedCommit {
    fn read(written: &str) -> Self {
        let words: Vec<&str> = written.split_whitespace().collect();
        let is_filler =
            |word: &&&str| FILLERS.contains(&&*word.trim_end_matches(':').to_lowercase());
        let fillers = words.iter().take_while(is_filler).count();
        let hash = words.get(fillers).and_then(|word| hash_in(word));
        let start = if hash.is_some() { fillers + 1 } else { 0 };
        let rest = words[start..].join(" ").replace(['“', '”'], "\"");
        let has_filler = hash.is_none() && rest.starts_with("commit ") && rest.contains('"');
        let rest = if has_filler { &rest["commit".len()..] } else { &rest };
        let opened = rest.trim().trim_start_matches('(').strip_prefix('"');
        let quoted = opened.and_then(|it| it.rsplit_once('"'));
        // What follows a hash without quotes may be any remark.
        let subject = quoted.map(|it| it.0).or(hash.is_none().then_some(rest));
        let untagged = |it: &str| match it.to_lowercase().starts_with("[patch") {
            true => Label::of(it).title,
            false => it.to_owned(),
        };
        let subject = subject.map(|it| text::shorten(&untagged(it), LONGEST_ARGUMENT));
        Self { hash, subject: subject.filter(|it| it.contains(char::is_alphanumeric)) }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.hash.iter().chain(&self.subject)
    }
}

/// Alone, at the end of what `git describe` prints, or in a link to cgit, gitweb or a forge.
fn hash_in(word: &str) -> Option<String> {
    let word = word.trim_matches(|c: char| !c.is_alphanumeric() && c != ':');
    let hash = match word.rsplit_once("-g") {
        _ if word.contains("://") => {
            word.rsplit(['/', '=', '?', '&', ';', '#', '.']).find(|it| text::is_hash(it))?
        }
        Some((_, hash)) => hash,
        // `facade:` may start a subject.
        None if word.contains(|c: char| c.is_ascii_digit()) => word.trim_end_matches(':'),
        None => word,
    };
    text::is_hash(hash).then(|| hash.to_lowercase())
}

impl Command {
    /// The error is for the sender to read.
    pub fn in_text(text: &str) -> Option<Result<Self, String>> {
        let lines: Vec<&str> = text.lines().take_while(|line| !starts_old_mail(line)).collect();
        // One that is indented is an example, or a line of a diff.
        let mut commands = lines
            .iter()
            .enumerate()
            .filter_map(|(place, line)| Some(Self::read(after_prefix(line)?, &lines[place + 1..])));
        let first = commands.next()?;
        Some(match commands.all(|other| other == first) {
            true => first,
            false => Err("the mail has several commands; send one in each".to_owned()),
        })
    }

    /// Mail programs wrap long lines, so the argument may go on in the `following` ones.
    fn read(line: &str, following: &[&str]) -> Result<Self, String> {
        let mut own = line.split_whitespace();
        let verb = own.next().unwrap_or_default().trim_end_matches(':').to_lowercase();
        let own: Vec<&str> = own.collect();
        let is_prose = |line: &&&str| {
            let line = line.trim();
            !line.is_empty()
                && !["> ", ">>", "#", "--", "diff "].iter().any(|it| line.starts_with(it))
        };
        let more = following.iter().take_while(is_prose).flat_map(|line| line.split_whitespace());
        let words: Vec<&str> = own.iter().copied().chain(more).take(LONGEST_ARGUMENT).collect();
        let rest = text::short_line(&words.join(" "), LONGEST_ARGUMENT);
        match (&*verb, &words[..]) {
            ("test", [url, branch, ..]) if url.contains("://") || !own.is_empty() => {
                Ok(Self::Test(Some((url.trim_matches(['<', '>']).into(), (*branch).into()))))
            }
            ("test", [url]) if url.contains("://") || !own.is_empty() => {
                Err("`test` takes a URL and a branch, or nothing for a patch in the mail"
                    .to_owned())
            }
            ("test", _) => Ok(Self::Test(None)),
            ("rerun", _) => {
                // A greeting may follow right below.
                let wrapped =
                    words[own.len().min(words.len())..].iter().take_while(|it| it.contains('='));
                Variation::parse(&Vec::from_iter(own.iter().chain(wrapped).copied()).join(" "))
                    .map(Self::Rerun)
            }
            ("fix", []) => Err(NO_COMMIT.to_owned()),
            ("fix", _) => {
                // A subject must be exact, so a sign-off right below it stays out.
                let (mut subject, mut width) = (own.clone(), PREFIX.len() + line.len());
                for next in following.iter().take_while(is_prose) {
                    let first = next.split_whitespace().next().unwrap_or_default();
                    if !subject.is_empty() && width + first.len() < NARROWEST_WRAP {
                        break;
                    }
                    subject.extend(next.split_whitespace());
                    width = next.len();
                }
                let named = NamedCommit::read(&text::one_line(&subject.join(" ")));
                let is_named = named.names().next().is_some();
                is_named.then_some(Self::Fix(named)).ok_or_else(|| NO_COMMIT.to_owned())
            }
            ("accept", []) => Err("`accept` takes the reason why it is worth its price".to_owned()),
            ("accept", _) => Ok(Self::Accept(rest)),
            ("invalid", []) => Ok(Self::Invalid("no reason was given".to_owned())),
            ("invalid", _) => Ok(Self::Invalid(rest)),
            ("dup", _) => {
                let number = words.first().and_then(|it| it.trim_start_matches('#').parse().ok());
                Ok(Self::Duplicate(number.ok_or("`dup` takes a finding's number")?))
            }
            ("mute", _) if own.is_empty() => Ok(Self::MuteFinding),
            ("mute", _) if own[0].eq_ignore_ascii_case("me") => Ok(Self::MuteSender),
            ("mute", _) => Err("`mute` takes nothing, or `me`".to_owned()),
            _ => {
                let shown = text::short_line(&verb, 30);
                Err(format!("`{shown}` is not a command; {}", text::suggest(&verb, VERBS)))
            }
        }
    }
}

fn after_prefix(line: &str) -> Option<&str> {
    let (start, rest) = line.split_at_checked(PREFIX.len())?;
    let rest = rest.strip_prefix(':').unwrap_or(rest);
    (start.eq_ignore_ascii_case(PREFIX) && !rest.starts_with(|c: char| !c.is_whitespace()))
        .then_some(rest)
}

/// Some mail programs quote without `>`.
fn starts_old_mail(line: &str) -> bool {
    let words = line.trim_matches(['-', ' ']).to_lowercase();
    line.starts_with("________________")
        || (line.starts_with("---") && ["original message", "forwarded message"].contains(&&*words))
}
