//! Text for mail. Prose stays within 75 columns; what is to be pasted is whole.

const WIDTH: usize = 75;

fn wrapped(prose: &str, first: &str, later: &str) -> String {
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

/// With an empty line between those that have anything.
pub fn joined(sections: &[String]) -> String {
    let sections = sections.iter().map(|section| section.trim_end());
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}
