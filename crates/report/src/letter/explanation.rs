//! The functions and the counters that moved, as text.

use slowhound_model::finding::{
    Explanation, FunctionChange, LineChange, MAX_FUNCTIONS, OperationChange, ProfileChange,
};
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format, prose};

use super::cache_lines::cache_lines_text;

/// Within 75 columns. It lists the functions that gained, or for `is_faster` those that lost.
/// Unlike a mail, it also has the cache lines that depend on the layout.
pub fn explanation_text(why: &Explanation, is_faster: bool) -> String {
    let of_layout = why.profile.iter().map(|it| cache_lines_text(&it.lines, true, MAX_FUNCTIONS));
    let sections = [
        String::from_iter(of_layout) + &profile_text(why, is_faster, MAX_FUNCTIONS),
        counters_text(why, usize::MAX),
    ];
    sections.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn profile_text(why: &Explanation, is_faster: bool, max: usize) -> String {
    match &why.profile {
        Some(profile) if profile.operation.is_some() => exact_text(profile, max),
        Some(profile) => functions_text(profile, is_faster, max),
        None => String::new(),
    }
}

pub fn counters_text(why: &Explanation, max: usize) -> String {
    if why.counters.is_empty() || max == 0 {
        return String::new();
    }
    let mut table = Table::new(&[">before", ">after", ">change", "counter"]);
    for counter in why.counters.iter().take(max) {
        let change = if counter.base > 0.0 {
            format::change(counter.change_pct())
        } else {
            "new".to_owned()
        };
        let [base, head] = [counter.base, counter.head]
            .map(|it| if it.fract() == 0.0 { it.to_string() } else { format::value(it) });
        table.row(&[&base, &head, &change, &counter.name]);
    }
    format!("Counters that moved with it:\n\n{}", prose::table(&table))
}

fn functions_text(profile: &ProfileChange, is_faster: bool, max: usize) -> String {
    let ProfileChange { source, samples, .. } = profile;
    let (verb, functions) =
        if is_faster { ("lost", &profile.lost) } else { ("gained", &profile.gained) };
    let opening = match functions[..] {
        _ if *samples == 0 => format!("There is no profile: {source}."),
        [] => {
            format!("In a profile ({source}; {samples} samples), no function clearly {verb} time.")
        }
        _ => {
            format!("The functions that {verb} most of the time ({source}; {samples} samples):")
        }
    };
    let mut text = textwrap::fill(&opening, 75) + "\n";
    if !functions.is_empty() {
        text += "\n  before   after\n";
    }
    for FunctionChange { function, base_pct, head_pct, changed, callers, .. } in
        functions.iter().take(max)
    {
        let mark = if *changed { " (changed)" } else { "" };
        text += &format!("  {base_pct:5.1}%  {head_pct:5.1}%  {function}{mark}\n");
        if !callers.is_empty() {
            text += &format!("{:20}{}\n", "", chain(callers, 55));
        }
    }
    text
}

/// The functions that moved most in either direction, each with its lines and its callers.
pub fn exact_text(profile: &ProfileChange, max: usize) -> String {
    let Some(operation) = &profile.operation else { return String::new() };
    let mut moved = Vec::from_iter(profile.gained.iter().chain(&profile.lost));
    moved.sort_by(|a, b| b.growth().abs().total_cmp(&a.growth().abs()));
    let outcome =
        if moved.is_empty() { "No function has moved." } else { "These functions moved:" };
    let mut text = textwrap::fill(&format!("{} {outcome}", operation_text(operation)), 75) + "\n";
    if !moved.is_empty() {
        text += "\n   before    after   change\n";
    }
    let row = |base: f64, head: f64, what: &str| {
        let ([base, head], change) =
            ([base, head].map(format::instructions), format::instructions_change(head - base));
        format!("  {base:>7}  {head:>7}  {change:>7}  {}\n", text::shorten(what, 46))
    };
    for (place, it) in moved.iter().take(max).enumerate() {
        let mark = operation.label_of(it).map(|it| format!(" ({it})")).unwrap_or_default();
        let name = text::shorten(&it.function, 46 - mark.len()) + &mark;
        text += &row(it.base_per_op.unwrap_or(0.0), it.head_per_op.unwrap_or(0.0), &name);
        // The mail must stay short, and the first function says most.
        let max_lines = if place == 0 { max.min(3) } else { usize::from(it.changed) };
        for line in it.source_lines.iter().take(max_lines) {
            let LineChange { base_per_op, head_per_op, .. } = *line;
            text += &row(base_per_op, head_per_op, &format!("  {}", line.place_in(&it.function)));
        }
        if !it.callers.is_empty() {
            text += &format!("{:31}{}\n", "", chain(&it.callers, 44));
        }
    }
    cache_lines_text(&profile.lines, false, max) + &text
}

/// The nearest callers that fit.
fn chain(callers: &[String], width: usize) -> String {
    let of = |count: usize| format!("< {}", callers[..count].join(" < "));
    let fitting = (1..=callers.len()).rfind(|&count| of(count).len() <= width);
    text::shorten(&of(fitting.unwrap_or(1)), width)
}

pub fn operation_text(it: &OperationChange) -> String {
    let costs = [it.base_per_op, it.head_per_op, it.base_timer_per_op, it.head_timer_per_op];
    let ([base, head, base_timer, head_timer], pairs) =
        (costs.map(format::instructions), format::count(it.pairs, "pair"));
    format!(
        "By an exact count in {pairs}, an operation takes {base} instructions before and {head} after. \
         Timers and RCU add {base_timer} and {head_timer}."
    )
}
