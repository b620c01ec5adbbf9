//! Finding the header, the separator and the columns.

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::exchange::input::{Flaw, quoted};

/// Rows with anything in them, such as a title.
const MAX_ROWS_ABOVE: usize = 50;

const NEEDED: [&str; 4] = ["system", "benchmark", "unit", "better"];
const OTHERS: [&str; 8] = ["value", "mean", "se", "n", "status", "suite", "measurement", "cost"];

const EXPECTED: &str = "a CSV has the columns system, benchmark, unit and better, and then either value, or mean, se and n";

#[derive(Clone, Default)]
pub struct Header {
    pub separator: u8,
    pub line: u64,
    names: Vec<String>,
}

pub fn reader_of(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes())
}

/// The reader's own count is that of the end of the row before, so it misses empty lines.
pub fn line_of(text: &str, row: &StringRecord) -> u64 {
    row.position().map_or(0, |start| {
        let skipped =
            text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n');
        start.line() + skipped.count() as u64
    })
}

fn names_in(row: &StringRecord) -> Vec<String> {
    row.iter().map(|name| name.trim().trim_matches(['"', '\u{feff}']).to_lowercase()).collect()
}

impl Header {
    /// The row with most of the known names, under any separator.
    pub fn find(text: &str) -> Result<Self, Flaw> {
        let mut best: Option<(usize, Self)> = None;
        for separator in *b",;\t|" {
            let rows = reader_of(text, separator).into_records().flatten();
            let rows = rows
                .take(100 * MAX_ROWS_ABOVE)
                .filter(|row| row.iter().any(|it| !it.trim().is_empty()));
            for row in rows.take(MAX_ROWS_ABOVE + 1).filter(|row| row.len() < 20_000) {
                let header = Self { separator, line: line_of(text, &row), names: names_in(&row) };
                let known = NEEDED.iter().chain(&OTHERS).filter(|name| header.has(name)).count();
                if known > best.as_ref().map_or(1, |best| best.0) {
                    best = Some((known, header));
                }
            }
        }
        let (_, header) = best.ok_or_else(|| {
            format!("no header was found in its first {MAX_ROWS_ABOVE} rows; {EXPECTED}")
        })?;
        header.check().map_err(|flaw| format!("line {}: {flaw}", header.line))?;
        Ok(header)
    }

    fn check(&self) -> Result<(), Flaw> {
        let is_repeated = |name: &&str| self.names.iter().filter(|it| it == name).count() > 1;
        if let Some(name) = NEEDED.into_iter().chain(OTHERS).find(is_repeated) {
            return Err(format!("the header has the column `{name}` twice"));
        }
        let figures: &[&str] = if self.has("mean") { &["se", "n"] } else { &["value"] };
        let Some(missing) = NEEDED.iter().chain(figures).find(|name| !self.has(name)) else {
            return Ok(());
        };
        let is_known = |name: &String| NEEDED.contains(&&**name) || OTHERS.contains(&&**name);
        let unknown = self.names.iter().filter(|it| !it.is_empty() && !is_known(it));
        let unknown = unknown.take(5).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
        let has = if unknown.is_empty() { unknown } else { format!(" (it has {unknown})") };
        Err(format!("the header has no column `{missing}`{has}; {EXPECTED}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// Empty where the file has no such column.
    pub fn cell<'a>(&self, row: &'a StringRecord, name: &str) -> &'a str {
        let place = self.names.iter().position(|own| own == name);
        place.and_then(|place| row.get(place)).unwrap_or_default().trim()
    }

    /// As happens when files are joined.
    pub fn is_repeated_in(&self, row: &StringRecord) -> bool {
        self.cell(row, "better").eq_ignore_ascii_case("better") && names_in(row) == self.names
    }

    /// A row that is cut short, or has spilled over, would put numbers under the wrong names.
    pub fn check_width(&self, row: &StringRecord) -> Result<(), Flaw> {
        let is_read = |name: &String| NEEDED.iter().chain(&OTHERS[..4]).any(|own| own == name);
        let least = self.names.iter().rposition(is_read).map_or(0, |place| place + 1);
        let max = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |place| place + 1);
        let filled = row.len() - row.iter().rev().take_while(|it| it.trim().is_empty()).count();
        match row.len() {
            _ if filled > max => Err(format!(
                "it has {filled} fields and the header {max}; a name or a number that holds {} must be in quotes",
                quoted(&char::from(self.separator).escape_default().to_string())
            )),
            length if length < least && row.iter().any(|it| it.contains('\n')) => {
                Err("a quote is opened and not closed".to_owned())
            }
            length if length < least => {
                Err(format!("it has only {length} of the header's {max} fields"))
            }
            _ => Ok(()),
        }
    }
}
