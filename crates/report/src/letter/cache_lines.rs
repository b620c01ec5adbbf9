//! The cache lines that gained, in the terms of the kernel's `Documentation/kernel-hacking/false-sharing.rst`.

use slowhound_model::costs::{CacheLineChange, FieldChange, LockChange};
use slowhound_model::text::{self, format};

/// Of each kind, for a line.
const MAX_FUNCTIONS: usize = 3;

/// What it is, in whole sentences.
pub fn sharing_text(line: &CacheLineChange) -> String {
    let CacheLineChange { name, base_per_op, head_per_op, .. } = line;
    let (kind, cause) = match &*line.sharing {
        _ if line.layout_dependent => (
            "False sharing by layout",
            "The linker has put these global variables in one line. Any commit may move them, so \
             this is in no metric, and no commit is blamed for it.",
        ),
        _ if line.were_apart => (
            "False sharing",
            "Its busiest members lay in different lines, and the earlier figure is that of the busiest of those.",
        ),
        "false" => ("False sharing", "CPUs use different bytes of it, and at least one writes."),
        _ => ("True sharing", "Several CPUs use the same hot data, and at least one writes it."),
    };
    let (before, after) = (line.base_atomics, line.head_atomics);
    let atomics = (after - before >= 0.1)
        .then(|| format!(" Atomic instructions on it went from {before:.2} to {after:.2}."));
    let more = String::from_iter(atomics.into_iter().chain(line.lock.as_ref().map(lock_text)));
    format!(
        "{kind} in {name}: the cache line bounces between CPUs {head_per_op:.2} times an operation, \
         and did {base_per_op:.2} times before. {cause}{more}"
    )
}

fn lock_text(
    LockChange { name, base_per_op, head_per_op, base_held, head_held }: &LockChange,
) -> String {
    let before = base_held.map_or(String::new(), |held| {
        format!(" Before, it was {base_per_op:.2} times and {held:.0} instructions.")
    });
    format!(
        " An operation takes {name} {head_per_op:.2} times, and holds it for {} each time.{before}",
        format::count(*head_held as usize, "instruction")
    )
}

/// Within 75 columns. Only the first line has all its lists, since a mail must stay short.
pub(super) fn cache_lines_text(lines: &[CacheLineChange], of_layout: bool, max: usize) -> String {
    let entry = |(place, it): (usize, &CacheLineChange)| {
        let mut text = textwrap::fill(&sharing_text(it), 75) + "\n\n";
        let (fields, functions) =
            if place == 0 { (usize::MAX, MAX_FUNCTIONS.min(max)) } else { (3, 1) };
        text += "   offset before  after  use      member\n";
        for FieldChange { field, base_offset, head_offset, is_written, .. } in
            it.offsets.iter().take(fields)
        {
            let base = base_offset.map_or("-".to_owned(), |it| it.to_string());
            let (kind, field) =
                (if *is_written { "written" } else { "read" }, text::shorten(field, 41));
            text += &format!("  {base:>14} {head_offset:>6}  {kind:7}  {field}\n");
        }
        for (label, all) in [("written by", &it.writers), ("read by", &it.readers)] {
            for (place, function) in all.iter().take(functions).enumerate() {
                let label = if place == 0 { label } else { "" };
                text += &format!("   {label:11} {}\n", text::shorten(function, 60));
            }
        }
        text + "\n"
    };
    lines
        .iter()
        .filter(|it| it.layout_dependent == of_layout)
        .take(max)
        .enumerate()
        .map(entry)
        .collect()
}
