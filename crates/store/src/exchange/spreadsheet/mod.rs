//! CSV, as a script writes it and as a spreadsheet saves it.

mod header;
mod numbers;
pub mod read;
mod write;

use slowhound_model::text::one_line;

pub use read::read;
pub use write::write;

/// What the column `better` holds for a result that has no better direction.
const NEITHER: &str = "neither";

/// What `status` holds for a result that failed, before its reason.
const FAILED: &str = "failed";

/// Whether a spreadsheet would take the text for a formula, a number, a date or a truth value.
fn is_taken_for_more(text: &str) -> bool {
    let text = text.trim_start_matches('\'').trim_start();
    let is_numeric = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || " .,:/+-%$()eE".contains(c));
    text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || is_numeric
        || ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// After an apostrophe, it stays text.
fn guarded(text: &str) -> String {
    let text = one_line(text);
    if is_taken_for_more(&text) { format!("'{text}") } else { text }
}

fn unguarded(cell: &str) -> String {
    let text = one_line(&cell.replace('\u{a0}', " "));
    text.strip_prefix('\'').filter(|_| is_taken_for_more(&text)).map_or(text.clone(), str::to_owned)
}
