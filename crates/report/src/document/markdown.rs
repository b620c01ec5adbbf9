//! A document in GitHub's Markdown.

use slowhound_model::text::prose::joined;

use super::blocks::{Block, Cell, Document, Grid, Layout};

pub fn write(document: &Document) -> String {
    let block = |block: &Block| match block {
        Block::Heading(text) => format!("## {}", escaped(text)),
        Block::Subheading(text) => format!("### {}", escaped(text)),
        Block::Paragraph(text) => as_line(text),
        Block::Warning(text) => format!("> **Warning:** {}", escaped(text)),
        Block::List(items) => items.iter().map(|item| format!("- {}\n", as_line(item))).collect(),
        Block::Table(grid) => table(grid),
        Block::Charts(..) => String::new(),
    };
    let title = format!("# {}", escaped(&document.title));
    joined(&[title].into_iter().chain(document.blocks.iter().map(block)).collect::<Vec<String>>())
}

fn escaped(text: &str) -> String {
    let (characters, mut safe): (Vec<char>, String) = (text.chars().collect(), String::new());
    let is_letter = |place: usize| characters.get(place).is_some_and(|c| c.is_alphanumeric());
    for (place, &character) in characters.iter().enumerate() {
        let is_markup = match character {
            '_' => !(is_letter(place.wrapping_sub(1)) && is_letter(place + 1)),
            // A bare address would become a link.
            ':' => characters.get(place + 1) == Some(&'/'),
            '.' => characters[..place].ends_with(&['w'; 3]),
            _ => "\\`*[]<>|&#~$".contains(character),
        };
        safe.extend(is_markup.then_some('\\').into_iter().chain([character]));
    }
    safe
}

/// At the start of a line, more would be read as a list or a rule.
fn as_line(text: &str) -> String {
    let mut safe = escaped(text);
    let rest = safe.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered = rest.len() < safe.len() && (rest.starts_with(". ") || rest.starts_with(") "));
    if is_numbered || safe.starts_with(['-', '+', '=']) {
        safe.insert(safe.len() - rest.len(), '\\');
    }
    safe
}

fn table(grid: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let cell = |cell: &Cell| match (escaped(&cell.text), &cell.link) {
        (text, Some(link)) => format!("[{text}](<{}>)", link.replace('|', "%7C")),
        (text, None) if cell.verdict.is_some_and(|it| it.is_change()) => format!("**{text}**"),
        (text, None) => text,
    };
    let rule = |heading: &String| if heading.starts_with('>') { "--:" } else { "---" }.to_owned();
    let mut text =
        line(grid.headings.iter().map(|it| escaped(it.trim_start_matches('>'))).collect());
    text += &line(grid.headings.iter().map(rule).collect());
    for (number, row) in grid.rows.iter().enumerate() {
        let mut cells: Vec<String> = row.iter().map(cell).collect();
        if grid.layout == Layout::Grouped && !grid.opens_group(number) {
            cells[0].clear();
        }
        text += &line(cells);
    }
    text
}
