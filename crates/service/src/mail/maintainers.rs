//! The kernel's `MAINTAINERS` file, read as `scripts/get_maintainer.pl` reads it.

use regex::Regex;
use regex::bytes::RegexBuilder;
use slowhound_model::message::{Person, person_in};
use slowhound_model::text::pattern;

/// He maintains "the rest", which every path matches, and the script leaves him out.
const CHIEF: &str = "torvalds@linux-foundation.org";

pub struct Maintainers {
    sections: Vec<Section>,
}

#[derive(Clone, Default)]
struct Section {
    title: String,
    /// By their letter, in the file's order.
    entries: Vec<(char, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub person: Person,
    pub is_list: bool,
}

impl Maintainers {
    pub fn parse(text: &str) -> Self {
        let mut sections = vec![Section::default()];
        let has_text = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#');
        for line in text.lines().filter(has_text) {
            match (line.as_bytes(), sections.last_mut()) {
                ([letter @ b'A'..=b'Z', b':', ..], Some(section)) => {
                    section.entries.push((char::from(*letter), line[2..].trim().to_owned()));
                }
                _ => sections.push(Section { title: line.to_owned(), entries: Vec::new() }),
            }
        }
        Self { sections }
    }

    /// The sections that have these words in their title, or whose list is named so, as `linux-mm` is for `mm`.
    pub fn named(&self, words: &str) -> Self {
        let is_its_list = |list: &str| {
            list.split('@')
                .next()
                .is_some_and(|it| [it, it.trim_start_matches("linux-")].contains(&words))
        };
        let is_named =
            |it: &&Section| pattern::has_words(&it.title, words) || it.values('L').any(is_its_list);
        // That one has every path.
        let named = self.sections.iter().filter(|it| it.title != "THE REST").filter(is_named);
        Self { sections: named.cloned().collect() }
    }

    pub fn covers(&self, path: &str) -> bool {
        self.sections.iter().any(|it| it.depth_for(path).is_some())
    }

    /// The most specific first. `patch` is searched for the `K:` patterns.
    pub fn contacts(&self, paths: &[String], patch: &str) -> Vec<Contact> {
        let depth_of = |section: &Section| {
            let by_path = paths.iter().filter_map(|path| section.depth_for(path)).max();
            let has_keyword =
                || section.values('K').any(|it| !patch.is_empty() && perl_matches(it, patch));
            by_path.or_else(|| has_keyword().then_some(-2))
        };
        let mut own: Vec<(i32, &Section)> =
            self.sections.iter().filter_map(|it| Some((depth_of(it)?, it))).collect();
        own.sort_by_key(|it| -it.0);
        let entries = own.iter().flat_map(|it| &it.1.entries);
        let contact = |(letter, value): &(char, String)| match letter {
            'M' | 'R' => Some(Contact { person: person_in(value)?, is_list: false }),
            'L' if !value.contains("subscribers-only") => Some(Contact {
                person: person_in(value.split_whitespace().next()?)?,
                is_list: true,
            }),
            _ => None,
        };
        entries.filter_map(contact).filter(|it| it.person.address != CHIEF).collect()
    }
}

impl Section {
    fn values(&self, letter: char) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(move |entry| entry.0 == letter).map(|entry| &*entry.1)
    }

    /// How many levels of the path its best pattern names. None if the path is not its own.
    fn depth_for(&self, path: &str) -> Option<i32> {
        let depth = |pattern: &str| match pattern.starts_with('*') {
            true => -1,
            false => pattern.trim_end_matches('/').split('/').count() as i32,
        };
        let by_file =
            self.values('F').filter(|pattern| file_matches(pattern, path)).map(depth).max();
        let depth =
            by_file.or_else(|| self.values('N').any(|it| perl_matches(it, path)).then_some(0));
        depth.filter(|_| !self.values('X').any(|pattern| file_matches(pattern, path)))
    }
}

/// Not a shell's glob: `*` crosses slashes, the end is open, and a pattern that names no directory
/// must have as many slashes as the path.
fn file_matches(pattern: &str, path: &str) -> bool {
    let literal = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    let Some(rest) = path.strip_prefix(literal) else {
        return false;
    };
    let is_level =
        pattern.ends_with('/') || pattern.matches('/').count() == path.matches('/').count();
    if literal == pattern {
        // The script looks for the directory only after it has escaped the dots.
        return is_level || (rest.starts_with('/') && !pattern.contains('.'));
    }
    let expression = pattern.replace('.', r"\.").replace('*', ".*").replace('?', ".");
    is_level && Regex::new(&format!("^{expression}")).is_ok_and(|it| it.is_match(path))
}

/// A pattern that only Perl can read matches nothing.
fn perl_matches(pattern: &str, text: &str) -> bool {
    if pattern.chars().all(|c| c.is_ascii_alphanumeric() || "_-/".contains(c)) {
        return text.contains(pattern);
    }
    let regex = RegexBuilder::new(pattern).ignore_whitespace(true).unicode(false).build();
    regex.is_ok_and(|it| it.is_match(text.as_bytes()))
}

/// Who had a hand in a commit. Whoever is only in `Cc:` or `Reported-by:` did not.
pub fn signers_in(message: &str) -> Vec<Person> {
    const TAGS: [&str; 4] = ["signed-off-by", "co-developed-by", "reviewed-by", "acked-by"];
    let tagged = message.lines().skip(1).filter_map(|line| line.split_once(':'));
    let signed = tagged.filter(|it| TAGS.contains(&&*it.0.to_lowercase()));
    signed.filter_map(|it| person_in(it.1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\
A preamble, with
\tM: *Mail* patches to: FullName <address@domain>

NET
M:\t\"Net, A.\" <net@example.org> (nights)
L:\tnetdev@example.org (moderated for non-subscribers)
L:\tclosed@example.org (subscribers-only)
F:\tdrivers/net/*
F:\tnet
X:\tnet/nfc/

CARD
R:\tCard <card@example.org>
F:\tdrivers/net/card.[ch]
N:\tcard[0-9]
K:\t\\bcard_(get|put)\\b

THE REST
M:\tLinus Torvalds <torvalds@linux-foundation.org>
L:\tall@example.org
F:\t*
F:\t*/
";

    fn names_for(path: &str, patch: &str) -> String {
        let contacts = Maintainers::parse(FILE).contacts(&[path.to_owned()], patch);
        let names = contacts.iter().map(|it| it.person.address.replace("@example.org", ""));
        names.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn patterns_mean_what_they_mean_to_the_kernels_script() {
        assert_eq!(names_for("drivers/net/card.conf", ""), "net netdev card all");
        assert_eq!(names_for("drivers/net/wifi/a.c", ""), "all");
        assert_eq!(names_for("net/core/dev.c", ""), "net netdev all");
        assert_eq!(names_for("net/nfc/card9.c", ""), "card all");
        assert_eq!(names_for("mm/a.c", "+\tcard_get(x);"), "all card");
        assert_eq!(names_for("mm/a.c", "+\tdiscard_get(x);"), "all");
    }

    #[test]
    fn only_those_who_signed_a_commit_count() {
        let message = "x\n\nCc: <stable@example.org> # 6.1\nReported-by: R <r@example.org>\n\
                       Acked-by: A <a@example.org> # mm\nSigned-off-by: s@example.org\n";
        let signers: Vec<String> = signers_in(message).into_iter().map(|it| it.address).collect();
        assert_eq!(signers, ["a@example.org", "s@example.org"]);
    }
}
