//! Aligned columns of plain text.

use std::fmt::{self, Display};

use super::one_line;

pub struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` makes its column right-aligned.
    pub fn new(headings: &[&str]) -> Self {
        let titles = headings.iter().map(|h| h.trim_start_matches('>').into());
        Self {
            right_aligned: headings.iter().map(|h| h.starts_with('>')).collect(),
            rows: vec![titles.collect()],
        }
    }

    pub fn row(&mut self, cells: &[&str]) {
        self.rows.push(cells.iter().map(|c| one_line(c)).collect());
    }

    /// The table, or `instead` if it has no rows.
    pub fn or(&self, instead: &str) -> String {
        if self.rows.len() > 1 { self.to_string() } else { format!("{instead}\n") }
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width_of = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.right_aligned.len()).map(width_of).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, &width), &right) in row.iter().zip(&widths).zip(&self.right_aligned) {
                let padding = " ".repeat(width - cell.chars().count());
                let parts = if right { [&padding, cell] } else { [cell, &padding] };
                line.extend([parts[0], parts[1], "  "]);
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up() {
        let mut table = Table::new(&["name", ">n"]);
        table.row(&["é", "100"]);
        table.row(&["a\nlong", "2"]);
        assert_eq!(table.to_string(), "name      n\né       100\na long    2\n");
    }
}
