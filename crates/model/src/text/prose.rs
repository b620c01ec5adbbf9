//! Text for mail. Prose stays within 75 columns; what is to be pasted is whole.

use super::table::Table;
use super::{format, shorten};

const WIDTH: usize = 75;

pub const UNCONFIRMED: &str = "not confirmed: the machine could not show which one came up";

pub const COUNTED_CLOCK: &str = "The machine is an emulator whose clock counts instructions, so it sees only \
    the length of code paths: no caches, lock contention or I/O. The size on hardware will differ.";

pub const COUNTED_SHARING: &str = "The machine is an emulator that counts instructions, and what its CPUs have to \
    share. Counts are not times: on hardware, the cost of sharing grows with the number of CPUs.";

pub fn wrapped(prose: &str, first: &str, later: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(later)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(prose, options) + "\n"
}

pub fn paragraph(prose: &str) -> String {
    wrapped(prose, "", "") + "\n"
}

pub fn field(name: &str, value: &str) -> String {
    wrapped(value, &format!("  {name:<10}"), &" ".repeat(12))
}

pub fn item(prose: &str) -> String {
    wrapped(prose, "  ", "    ")
}

/// With an empty line between those that have anything.
pub fn joined(sections: &[String]) -> String {
    let sections = sections.iter().map(|section| section.trim_end());
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

pub fn table(rows: &Table) -> String {
    textwrap::indent(&rows.to_string(), "  ")
}

/// Of a log, indented.
pub fn first_lines(log: &str, max: usize) -> String {
    log.lines().take(max).map(|line| format!("    {line}\n")).collect()
}

/// Such as "a, b and 3 other cases".
pub fn some_of(names: &[impl AsRef<str>], max: usize, noun: &str) -> String {
    let shown: Vec<String> = names.iter().take(max).map(|it| shorten(it.as_ref(), 70)).collect();
    let rest = format::count(names.len() - shown.len(), &format!("other {noun}"));
    match (shown.len(), shown.join(", ")) {
        (0, _) => rest,
        (count, all) if count == names.len() => all,
        (_, some) => format!("{some} and {rest}"),
    }
}
