//! `history`, and the bisections that it suggests.

use serde_json::json;

use crate::support::{Lab, SCRIPTED, assert_has, assert_near, list};

/// Commits these costs in turn, and measures each.
fn measured(lab: &Lab, costs: &[i32]) -> Vec<String> {
    let commit = |(number, &cost): (usize, &i32)| {
        let hash = lab.repository.commit(&format!("c{number}"), cost);
        lab.json(&format!("run {hash} {SCRIPTED}"));
        hash
    };
    costs.iter().enumerate().map(commit).collect()
}

#[test]
fn a_loss_that_a_later_gain_hides_is_nominated_and_then_confirmed_but_a_spike_is_not() {
    let lab = Lab::scripted();
    let commits = measured(&lab, &[0, 0, 0, 0, 53, 0, 0, 0, -53, 0, 0, 0, 500, -500, 0, 0]);
    let series = lab.json("history master")["series"][0].take();
    let [loss, gain] = list(&series["change_points"]) else { panic!("{series}") };
    assert_eq!(loss["good"], commits[3]);
    assert_eq!(loss["bad"], commits[4]);
    assert_eq!(loss["worse"], true);
    assert_eq!((&gain["bad"], &gain["worse"]), (&json!(commits[8]), &json!(false)));
    assert_near(&loss["change_pct"], -5.03, 0.01);

    let suggested = loss["command"].as_str().unwrap().strip_prefix("slowhound ").unwrap();
    let answer = lab.answer(1, &format!("{suggested} --check"));
    assert_eq!(answer["culprits"][0]["commit"], commits[4]);
}

#[test]
fn a_creep_that_no_two_neighbours_show_is_nominated() {
    let lab = Lab::scripted();
    assert_has(&lab.run("history master").stdout, "no such samples");
    measured(&lab, &[4; 12]);
    let text = lab.run("history master").stdout;
    assert_has(&text, "a creep of -4.2% (worse)");
    assert_has(&text, "blame nobody");
    assert_has(&lab.error(2, "history nowhere"), "not a revision");
}

#[test]
fn an_expected_change_that_is_not_there_is_dismissed_without_a_probe() {
    let lab = Lab::scripted();
    lab.repository.harmless("c", 8);
    lab.json(&format!("run v1.0 {SCRIPTED} --boots 10"));
    let answer = lab.json(&format!("bisect v1.0 master {SCRIPTED} --expect -5%"));
    assert_eq!((&answer["outcome"], &answer["builds"]), (&json!("not-reproduced"), &json!(2)));
    assert!(answer["boots"].as_u64().unwrap() < 16, "{answer}");
}
