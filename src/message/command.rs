//! The one command that a reply may hold.

use crate::text;

const PREFIX: &str = "#slowhound";
const VERBS: [&str; 6] = ["test", "fix", "accept", "invalid", "dup", "mute"];

const LONGEST_ARGUMENT: usize = 500;
const NARROWEST_WRAP: usize = 70;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// A URL and a branch. None: the patch in the mail.
    Test(Option<(String, String)>),
    /// A hash or a subject.
    Fix(String),
    Accept(String),
    Invalid(String),
    Duplicate(i64),
    MuteFinding,
    MuteSender,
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
            ("fix", []) => Err("`fix` takes the hash or the subject of a commit".to_owned()),
            ("fix", [hash, ..]) if text::is_hash(hash) => Ok(Self::Fix(hash.to_lowercase())),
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
                Ok(Self::Fix(text::shorten(
                    text::one_line(&subject.join(" ")).trim_matches('"'),
                    LONGEST_ARGUMENT,
                )))
            }
            ("accept", []) => Err("`accept` takes the reason why it is worth its price".to_owned()),
            ("accept", _) => Ok(Self::Accept(rest)),
            ("invalid", []) => Ok(Self::Invalid("no reason was given".to_owned())),
            ("invalid", _) => Ok(Self::Invalid(rest)),
            ("dup", _) => {
                let number = words.first().and_then(|it| it.trim_start_matches('#').parse().ok());
                number
                    .map(Self::Duplicate)
                    .ok_or_else(|| "`dup` takes a finding's number".to_owned())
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
