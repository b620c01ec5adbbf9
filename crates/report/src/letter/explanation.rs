//! The functions and the counters that moved, as text.

use slowhound_model::finding::{Explanation, FunctionChange, MAX_FUNCTIONS, ProfileChange};
use slowhound_model::text::table::Table;
use slowhound_model::text::{self, format, prose};

/// Within 75 columns. It lists the functions that gained, or for `is_faster` those that lost.
pub fn explanation_text(why: &Explanation, is_faster: bool) -> String {
    let sections = [profile_text(why, is_faster, MAX_FUNCTIONS), counters_text(why, usize::MAX)];
    sections.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn profile_text(why: &Explanation, is_faster: bool, max: usize) -> String {
    why.profile.as_ref().map(|profile| functions_text(profile, is_faster, max)).unwrap_or_default()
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
    for FunctionChange { function, base_pct, head_pct, changed, callers } in
        functions.iter().take(max)
    {
        let mark = if *changed { " (changed)" } else { "" };
        text += &format!("  {base_pct:5.1}%  {head_pct:5.1}%  {function}{mark}\n");
        if !callers.is_empty() {
            text +=
                &format!("{:20}{}\n", "", text::shorten(&format!("< {}", callers.join(" < ")), 55));
        }
    }
    text
}
