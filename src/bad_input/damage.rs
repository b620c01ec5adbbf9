//! Edits of a file: those of a careless hand, of a broken line, and of somebody who means harm.

use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::{Index, select};

const NUMBERS: [&str; 24] = [
    "0",
    "-1",
    "-0",
    "0.0",
    "255",
    "8192",
    "65536",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "1e19",
    "1e100",
    "1e308",
    "1e999",
    "1e-100",
    "1e-320",
    "NaN",
    "inf",
    "1,5",
    "٣",
    "",
];

/// Separated by `|`.
const MARKS: &str = "\n|\r|\0|\t| |\n\n|\n |\u{feff}|\u{a0}|\u{2028}|é|İ|遅|\x1b[|\x1b[1m|%|%00|%zz|\"|'|\\|\
    :|: |,|;|.|..|/|-|+|=|*|?|#|@|$|(|)|[|]|{|}|<|>|&|&amp;|&#0;|&#10;|<script>|{{|}}|{%|[]|{}|\
    null|~|&a |*a|<<: |\n---\n|\n- |G|T|s|h|t|%G|=0A|=?utf-8?q?=0A?=|\nFrom |\n--|\n@@ ";

#[derive(Clone, Debug)]
pub enum Edit {
    Byte(Index, u8),
    Insert(Index, &'static str),
    Remove(Index, usize),
    Truncate(Index),
    Number(Index, &'static str),
    ReplaceWord(Index, &'static str),
    CopyWord(Index, Index),
    RepeatWord(Index, usize),
    RemoveLine(Index),
    CopyLine(Index, Index),
}

pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let (at, mark) = (any::<Index>, || select(MARKS.split('|').collect::<Vec<_>>()));
    let edit = prop_oneof![
        1 => (at(), any::<u8>()).prop_map(|(at, byte)| Edit::Byte(at, byte)),
        3 => (at(), mark()).prop_map(|(at, mark)| Edit::Insert(at, mark)),
        1 => (at(), 1..20usize).prop_map(|(at, length)| Edit::Remove(at, length)),
        1 => at().prop_map(Edit::Truncate),
        8 => (at(), select(&NUMBERS[..])).prop_map(|(at, number)| Edit::Number(at, number)),
        2 => (at(), mark()).prop_map(|(at, mark)| Edit::ReplaceWord(at, mark)),
        3 => (at(), at()).prop_map(|(from, to)| Edit::CopyWord(from, to)),
        1 => (at(), 2..300usize).prop_map(|(at, times)| Edit::RepeatWord(at, times)),
        2 => at().prop_map(Edit::RemoveLine),
        2 => (at(), at()).prop_map(|(from, to)| Edit::CopyLine(from, to)),
    ];
    prop::collection::vec(edit, 1..6)
}

/// One of the longest stretches of such bytes, or an empty one if there is none.
fn stretch(bytes: &[u8], which: Index, belongs: fn(u8) -> bool) -> Range<usize> {
    let (mut all, mut start) = (Vec::new(), 0);
    for chunk in bytes.chunk_by(|&one, &other| belongs(one) == belongs(other)) {
        all.extend(belongs(chunk[0]).then_some(start..start + chunk.len()));
        start += chunk.len();
    }
    if all.is_empty() { 0..0 } else { which.get(&all).clone() }
}

pub fn applied(sample: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for edit in edits {
        let span = |at: Index, length: usize| {
            let start = at.index(bytes.len() + 1);
            start..bytes.len().min(start + length)
        };
        let number = |at| stretch(&bytes, at, |it| it.is_ascii_digit() || it == b'.');
        let word = |at| stretch(&bytes, at, |it| it.is_ascii_alphanumeric() || it == b'_');
        let line = |at| {
            let own = stretch(&bytes, at, |it| it != b'\n');
            own.start..bytes.len().min(own.end + 1)
        };
        let (place, new): (Range<usize>, Vec<u8>) = match *edit {
            Edit::Byte(at, byte) => (span(at, 1), vec![byte]),
            Edit::Insert(at, mark) => (span(at, 0), mark.into()),
            Edit::Remove(at, length) => (span(at, length), Vec::new()),
            Edit::Truncate(at) => (span(at, bytes.len()), Vec::new()),
            Edit::Number(at, new) => (number(at), new.into()),
            Edit::ReplaceWord(at, mark) => (word(at), mark.into()),
            Edit::CopyWord(from, to) => (word(to), bytes[word(from)].into()),
            Edit::RepeatWord(at, times) => {
                (word(at), bytes[word(at)].repeat(times).into_iter().take(1 << 16).collect())
            }
            Edit::RemoveLine(at) => (line(at), Vec::new()),
            Edit::CopyLine(from, to) => (line(to).start..line(to).start, bytes[line(from)].into()),
        };
        bytes.splice(place, new);
    }
    bytes
}
