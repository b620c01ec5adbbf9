//! The profiles in an answer of `run --profile`.

use serde_json::Value;

use super::list;

pub fn function<'a>(profile: &'a Value, name: &str) -> &'a Value {
    let own = list(&profile["functions"]).iter().find(|it| it["name"] == name);
    own.unwrap_or_else(|| panic!("no {name} in {}", profile["case"]))
}

/// Of the first case. An instruction takes 16 ns, and the tick takes a few percent.
#[track_caller]
pub fn assert_adds_up_to_the_clock(answer: &Value) {
    let (profile, number) = (&answer["profiles"][0], |value: &Value| value.as_f64().unwrap());
    let per_op = number(&profile["samples"]) / number(&profile["counters"]["operations"]);
    let share = per_op * 16e-9 * number(&answer["results"][0]["value"]);
    assert!((0.9..0.999).contains(&share), "{share}");
}
