//! The parts of a document.

use slowhound_model::text::one_line;
use slowhound_stats::Verdict;

use super::chart::Chart;

pub struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Heading(String),
    Subheading(String),
    Paragraph(String),
    Warning(String),
    List(Vec<String>),
    Table(Grid),
    /// With a heading of their own, or none. Only HTML has them, so a table must give their figures too.
    Charts(Option<&'static str>, Vec<Chart>),
}

pub struct Grid {
    pub layout: Layout,
    /// One that starts with `>` is of a column of numbers.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

/// How a table is kept narrow.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Columns,
    /// The first column becomes a line above the rows that share it.
    Grouped,
    /// In text, a row is a paragraph that starts with this many cells and lists the others.
    Records(usize),
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub link: Option<String>,
    pub verdict: Option<Verdict>,
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: one_line(text.as_ref()), ..Self::default() }
    }
}

impl Cell {
    /// `address` is the lab's own, from its settings.
    pub fn link(text: &str, address: Option<&str>) -> Self {
        Self { link: address.map(str::to_owned), ..address.map_or("", |_| text).into() }
    }

    pub fn judged(text: impl AsRef<str>, verdict: Option<Verdict>) -> Self {
        Self { verdict, ..text.into() }
    }
}

impl Grid {
    pub fn new(layout: Layout, headings: &[impl AsRef<str>]) -> Self {
        Self {
            layout,
            headings: headings.iter().map(|it| Cell::from(it).text).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let mut cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        cells.resize(self.headings.len(), Cell::default());
        self.rows.push(cells);
    }

    fn drop_empty_columns(&mut self) {
        let kept = if let Layout::Records(lead) = self.layout { lead } else { 1 };
        for column in (kept..self.headings.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.headings.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
    }

    /// Whether the row is the first of its group.
    pub fn opens_group(&self, row: usize) -> bool {
        row == 0 || self.rows[row - 1][0].text != self.rows[row][0].text
    }
}

impl Document {
    pub fn new(title: &str) -> Self {
        Self { title: one_line(title), blocks: Vec::new() }
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Heading(Cell::from(text).text));
    }

    pub fn subheading(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Subheading(Cell::from(text).text));
    }

    pub fn paragraph(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Paragraph(Cell::from(text).text));
    }

    pub fn warning(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Warning(Cell::from(text).text));
    }

    /// Like an empty table and no charts, an empty list leaves no trace.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) {
        let items: Vec<String> = items.into_iter().map(|item| Cell::from(item).text).collect();
        self.blocks.extend((!items.is_empty()).then_some(Block::List(items)));
    }

    pub fn list_or(&mut self, items: &[String], instead: &str) {
        if items.is_empty() { self.paragraph(instead) } else { self.list(items) }
    }

    pub fn table(&mut self, mut grid: Grid) {
        grid.drop_empty_columns();
        self.blocks.extend((!grid.rows.is_empty()).then_some(Block::Table(grid)));
    }

    pub fn table_or(&mut self, grid: Grid, instead: &str) {
        if grid.rows.is_empty() { self.paragraph(instead) } else { self.table(grid) }
    }

    pub fn charts(&mut self, charts: impl IntoIterator<Item = Chart>) {
        self.charts_under(None, charts.into_iter().collect());
    }

    pub fn charts_under(&mut self, heading: Option<&'static str>, mut charts: Vec<Chart>) {
        charts.retain(|chart| !chart.points.is_empty());
        // A change that rounds to -100% has no inverse. The tables still show it.
        charts.iter_mut().for_each(|chart| chart.points.retain(|point| point.value.is_finite()));
        self.blocks.extend((!charts.is_empty()).then_some(Block::Charts(heading, charts)));
    }
}
