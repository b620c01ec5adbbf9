//! A document for a terminal or a mail.

use slowhound_model::text::prose::{joined, paragraph, wrapped};
use slowhound_model::text::table::Table;

use super::blocks::{Block, Cell, Document, Grid, Layout};

pub fn write(document: &Document) -> String {
    let block = |block: &Block| match block {
        Block::Heading(text) => format!("\n{}", underlined(text, "=")),
        Block::Subheading(text) => underlined(text, "-"),
        Block::Paragraph(text) => paragraph(text),
        Block::Warning(text) => paragraph(&format!("Warning: {text}")),
        Block::List(items) => items.iter().map(|item| wrapped(item, "  - ", "    ")).collect(),
        Block::Table(grid) => match grid.layout {
            Layout::Columns => textwrap::indent(&aligned(grid, 0), "  "),
            Layout::Grouped => grouped(grid),
            Layout::Records(lead) => grid.rows.iter().map(|row| record(grid, row, lead)).collect(),
        },
        Block::Charts(..) => String::new(),
    };
    let title = paragraph(&document.title);
    joined(&[title].into_iter().chain(document.blocks.iter().map(block)).collect::<Vec<String>>())
}

fn underlined(text: &str, mark: &str) -> String {
    format!("{text}\n{}", mark.repeat(text.chars().count()))
}

fn text_of(cell: &Cell) -> &str {
    cell.link.as_ref().unwrap_or(&cell.text)
}

fn aligned(grid: &Grid, first_column: usize) -> String {
    let mut table = Table::new(
        &grid.headings[first_column..].iter().map(String::as_str).collect::<Vec<&str>>(),
    );
    for row in &grid.rows {
        table.row(&row[first_column..].iter().map(text_of).collect::<Vec<&str>>());
    }
    table.to_string()
}

fn grouped(grid: &Grid) -> String {
    let (table, mut text) = (aligned(grid, 1), String::new());
    for (line, row) in table.lines().zip([None].into_iter().chain((0..).map(Some))) {
        if let Some(row) = row.filter(|&row| grid.opens_group(row)) {
            text += &wrapped(&grid.rows[row][0].text, "  ", "   ");
        }
        text += &format!("    {line}\n");
    }
    text
}

fn record(grid: &Grid, row: &[Cell], lead: usize) -> String {
    let first: Vec<&str> = row[..lead].iter().map(text_of).filter(|it| !it.is_empty()).collect();
    let names = grid.headings[lead..].iter().map(|heading| heading.trim_start_matches('>'));
    let width = names.clone().map(str::len).max().unwrap_or(0) + 2;
    let fields = names.zip(&row[lead..]).filter(|(_, cell)| !cell.text.is_empty());
    let field = |(name, cell): (&str, &Cell)| match format!("    {name:<width$}") {
        // A long address would otherwise start on the next line.
        name if cell.link.is_some() => format!("{name}{}\n", text_of(cell)),
        name => wrapped(&cell.text, &name, &" ".repeat(name.len())),
    };
    wrapped(&first.join("  "), "  ", "   ") + &fields.map(field).collect::<String>() + "\n"
}
