//! The state that a benchmark starts in, in real guests.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Lab, assert_near, kernel};

/// Prints how many mappings it has, and the number that its first descriptor gets.
const LOOK: &str = r#"
#include <stdio.h>
int main(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    printf("mappings %d descriptor %d\n", lines, fileno(maps));
}"#;

#[test]
fn each_pair_draws_one_state_for_both_its_sides_with_a_loader_and_without() {
    let lab = Lab::bare();
    lab.write("look.c", LOOK);
    for (name, options) in [("alone", "-static"), ("linked", "-pie")] {
        let mut cc = Command::new("cc");
        cc.args([options, "-o", name, "look.c"]).current_dir(&lab.root);
        assert!(cc.status().unwrap().success());
        let suite = format!(
            "about: look.\nrun: {name}\n\
             metrics: [{{name: mappings, pattern: 'mappings (\\d+)', unit: n, better: lower}}]\n"
        );
        lab.write(&format!("suites/{name}.yaml"), &suite);
    }
    let build = format!("cat {} cost/* > $SLOWHOUND_IMAGE", kernel("stock"));
    let settings = json!({
        "programs": {"alone": "./alone", "linked": "./linked"},
        "build": {"command": build},
    });
    lab.write("slowhound.yaml", &settings.to_string());
    lab.repository.commit("head", 1);
    lab.write("jobs/j.yaml", "alone:\nlinked:\n");
    // On a real clock, the two cases share their boots.
    lab.write("machines/guest.yaml", "kind: qemu\naccelerator: tcg\n");
    lab.json("compare HEAD~ HEAD --job j --machine guest --max-boots 4");
    let boots = lab.json("boots 1")["boots"].take();
    for case in 0..2 {
        let seen = |boot: usize| boots[boot]["runs"][case]["metrics"][0]["value"].as_f64().unwrap();
        let output = |boot: usize| {
            let output = boots[boot]["runs"][case]["output"].as_str().unwrap();
            output.lines().find(|line| line.starts_with("mappings")).unwrap()
        };
        assert_eq!((output(0), output(2)), (output(1), output(3)));
        assert!(seen(2) > seen(0), "{} and then {}", output(0), output(2));
    }

    // A history has only the usual state, in which all commits can be held against each other.
    let (token, (_daemon, visitor)) = (lab.token("owner"), lab.visited());
    let owner = visitor.bearing(&token);
    let series = owner.api("series?q=alone")["series"][0]["key"].take();
    let points = owner.api(&format!("series/{}", series.as_str().unwrap()))["points"].take();
    let usual = &boots[0]["runs"][0]["metrics"][0]["value"];
    assert_eq!([&points[0]["value"], &points[1]["value"]], [usual, usual]);
}

#[test]
fn a_counted_result_does_not_depend_on_the_cases_before_it() {
    let lab = Lab::bare();
    lab.write("jobs/last.yaml", "runtime: 200ms\nmicro: {test: pipe}\n");
    lab.write(
        "jobs/all.yaml",
        "runtime: 200ms\nmicro: {test: [fork, open, pipe]}\nloops: 1\niterations: 1\nhackbench:\n",
    );
    let pipe_in = |job: &str| {
        let answer = lab.json(&format!("run {} --job {job}", kernel("stock")));
        let mut results = answer["results"].as_array().unwrap().iter();
        results.find(|it| it["metric"] == "micro.pipe.ops_per_sec").unwrap()["value"].clone()
    };
    let alone: Value = pipe_in("last");
    assert_near(&pipe_in("all"), alone.as_f64().unwrap(), 0.01 * alone.as_f64().unwrap());
    // A benchmark that is not ours has a start of the kernel to itself.
    let consoles = glob::glob(&format!("{}/state/boots/2/**/console.log", lab.root.display()));
    assert_eq!(BTreeSet::from_iter(consoles.unwrap().flatten()).len(), 2);
}
