//! The state that a benchmark starts in, in real guests.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Lab, assert_near, assert_says, files, kernel, list, stdout_of};

/// Prints how many mappings it has, the number that its first descriptor gets, and the setting of ASLR.
const LOOK: &str = r#"
#include <stdio.h>
__thread int lines = 1;
char room[1 << 22];
int main(int count, char **words) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    int aslr = getc(fopen("/proc/sys/kernel/randomize_va_space", "r"));
    printf("mappings %d descriptor %d aslr %c\n", lines + room[count << 20], fileno(maps), aslr);
}"#;

fn lab_that_looks() -> Lab {
    let lab = Lab::bare();
    lab.write("look.c", LOOK);
    for (name, option) in [("alone", "-static"), ("linked", "-pie"), ("below", "-static-pie")] {
        stdout_of(Command::new("cc").args([option, "-o", name, "look.c"]).current_dir(&lab.root));
        let run = if name == "below" { "sh -c below\nprograms: [below, sh]" } else { name };
        let suite = format!(
            "about: look.\nrun: {run}\n\
             metrics: [{{name: mappings, pattern: 'mappings (\\d+)', unit: n, better: lower}}]\n"
        );
        lab.write(&format!("suites/{name}.yaml"), &suite);
    }
    let build = format!("cat {} cost/* > $SLOWHOUND_IMAGE", kernel("stock"));
    let settings = json!({
        "programs": {"alone": "./alone", "linked": "./linked", "below": "./below"},
        "build": {"command": build},
    });
    lab.write("slowhound.yaml", &settings.to_string());
    lab.repository.commit("head", 1);
    lab
}

#[test]
fn a_counted_guest_has_random_addresses_in_other_states() {
    let lab = lab_that_looks();
    lab.write("jobs/j.yaml", "alone:\n");
    lab.json("compare HEAD~ HEAD --job j --max-boots 4");
    let boots = lab.json("boots 1")["boots"].take();
    for (boot, aslr) in [(0, "aslr 0"), (1, "aslr 0"), (2, "aslr 2"), (3, "aslr 2")] {
        assert_says(&boots[boot]["runs"][0]["output"], aslr);
    }

    // Single boots all have the usual state, and must not outweigh the other states.
    lab.json("run HEAD --job j --boots 2");
    let results = lab.json("analyze --request 1 --request 2")["results"].take();
    let runs = |is_usual: bool| {
        let all = results.as_array().unwrap().iter();
        let own = all.filter(|it| it["benchmark"].to_string().contains("usual state") == is_usual);
        Vec::from_iter(own.map(|it| it["n"].as_u64()))
    };
    assert_eq!(runs(false), [Some(2), Some(2)]);
    assert_eq!(runs(true), [None, Some(2)]);
}

#[test]
fn each_pair_draws_one_state_for_both_its_sides_however_the_program_starts() {
    let lab = lab_that_looks();
    lab.write("jobs/j.yaml", "alone:\nbelow:\nlinked:\n");
    // On a real clock, the cases share their boots.
    lab.write("machines/guest.yaml", "kind: qemu\naccelerator: tcg\n");
    lab.json("compare HEAD~ HEAD --job j --machine guest --max-boots 4");
    let boots = lab.json("boots 1")["boots"].take();
    for case in 0..3 {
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
        let mut results = list(&answer["results"]).iter();
        results.find(|it| it["metric"] == "micro.pipe.ops_per_sec").unwrap()["value"].clone()
    };
    let alone: Value = pipe_in("last");
    assert_near(&pipe_in("all"), alone.as_f64().unwrap(), 0.01 * alone.as_f64().unwrap());
    // A benchmark that is not ours has a start of the kernel to itself.
    assert_eq!(BTreeSet::from_iter(files(&lab.root, "state/boots/2/**/console.log")).len(), 2);
}

#[test]
fn the_later_pairs_of_a_comparison_run_all_cases_in_one_boot() {
    let lab = lab_that_looks();
    lab.write("jobs/j.yaml", "alone:\nlinked:\n");
    let answer = lab.json("compare HEAD~ HEAD --job j --max-boots 4 --profile=off");
    assert_eq!(Vec::from_iter(list(&answer["results"]).iter().map(|it| &it["boots"])), [4, 4]);
    // Two starts of each kernel for the first pair, and one for the second.
    assert_eq!(BTreeSet::from_iter(files(&lab.root, "state/boots/1/**/console.log")).len(), 6);
}

#[test]
fn a_case_starts_with_low_process_ids_however_many_an_earlier_one_has_used() {
    let lab = Lab::bare();
    let suite = |run: &str| {
        format!(
            "about: ids.\nrun: sh -c '{run}; echo pid $$'\nprograms: [sh, cat]\n\
             metrics: [{{name: pid, pattern: 'pid (\\d+)', unit: n, better: lower}}]\n"
        )
    };
    lab.write("suites/forks.yaml", &suite("echo 5000 > /proc/sys/kernel/ns_last_pid || exit 1"));
    lab.write("suites/later.yaml", &suite("cat /proc/sys/kernel/pid_max"));
    lab.write("jobs/j.yaml", "forks:\nlater:\n");
    lab.write("machines/guest.yaml", "kind: qemu\naccelerator: tcg\n");
    lab.json(&format!("run {} --job j --machine guest --boots 1", kernel("stock")));
    let later = lab.json("boots 1")["boots"][0]["runs"][1].take();
    assert_near(&later["metrics"][0]["value"], 305.0, 5.0);
    assert_says(&later["output"], "\n32768\n");
}
