//! A loss on hardware is searched for on a counted machine first.

use crate::support::watching::column;
use crate::support::{Lab, assert_has, list};

/// `counted` runs the same script in a directory of its own, and only another tree screens on it.
fn lab_with_scout() -> Lab {
    let lab = Lab::watching("");
    lab.write("counted/runs", "");
    lab.write(
        "machines/counted.yaml",
        "kind: command\nclock: counted\nrun: cd counted && ../lab-run\n",
    );
    lab.watch(
        "",
        "- {name: other, url: ../repo, branches: [none], jobs: [three], machines: [counted]}\n",
    );
    lab.repository.git(&["branch", "none"]);
    lab
}

fn push_slow_range(lab: &Lab) -> String {
    lab.repository.harmless("a", 21);
    let slow = lab.repository.slow_down("slow", "futex", 50);
    lab.repository.harmless("b", 42);
    slow
}

/// The commits that a request's search booted.
fn probes_of(lab: &Lab, request: &serde_json::Value) -> usize {
    lab.run(&format!("status {}", request["request"])).stdout.matches("(before: ").count()
}

#[test]
fn hardware_only_confirms_what_the_counted_machine_has_found() {
    let lab = lab_with_scout();
    let slow = push_slow_range(&lab);
    let (answer, ..) = lab.serve();
    let [scouting, confirming] = list(&answer["requests"]) else { panic!("{answer}") };
    assert_eq!(scouting["scouts_for"], "scripted");
    assert_eq!(scouting["machine"]["name"], "counted");
    assert_eq!(
        column(&confirming["culprits"][0]["checks"], "result"),
        ["passed", "passed", "skipped", "passed", "passed"]
    );
    assert!(probes_of(&lab, scouting) >= 5 && probes_of(&lab, confirming) <= 3, "{answer}");
    assert_eq!(lab.finding()["commit"], slow);
    assert_eq!(lab.finding()["machine"], "scripted");
    assert_eq!(list(&lab.mails()).len(), 1);
    assert!(lab.lines_of("counted/runs").iter().all(|run| run == "futex 30000"));
}

#[test]
fn hardware_searches_by_itself_if_the_counted_machine_is_blind_misled_or_down() {
    let hide = "grep -v futex \"$SLOWHOUND_IMAGE\" > image; SLOWHOUND_IMAGE=image\n";
    let mislead =
        "sed '/ futex/d; s/decoy/futex/' \"$SLOWHOUND_IMAGE\" > image; SLOWHOUND_IMAGE=image\n";
    for (name, text, leads) in [("on-run", hide, 0), ("on-run", mislead, 1), ("down", "", 0)] {
        let lab = lab_with_scout();
        lab.write(&format!("counted/{name}"), text);
        lab.repository.slow_down("decoy", "decoy", 50);
        let slow = push_slow_range(&lab);
        let (answer, ..) = lab.serve();
        assert_eq!(list(&answer["requests"][0]["culprits"]).len(), leads, "{answer}");
        assert_eq!(lab.finding()["commit"], slow);
    }
}

#[test]
fn a_counted_machine_of_another_architecture_is_no_scout() {
    let lab = lab_with_scout();
    let file = lab.lines_of("machines/counted.yaml").join("\n");
    lab.write("machines/counted.yaml", &format!("{file}\narch: arm64\n"));
    let slow = push_slow_range(&lab);
    let (answer, ..) = lab.serve();
    let [own] = list(&answer["requests"]) else { panic!("{answer}") };
    assert_eq!(own["culprits"][0]["commit"], slow);
    assert!(lab.lines_of("counted/runs").is_empty());
}

#[test]
fn hardware_does_not_wait_for_a_counted_machine_without_a_worker() {
    let lab = lab_with_scout();
    let slow = push_slow_range(&lab);
    let _worker = lab.worker("--builder --machine scripted");
    assert_has(&lab.run("serve --once --no-workers").stderr, "counted has no worker");
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn what_the_counted_machine_knows_is_not_searched_for_again() {
    let lab = lab_with_scout();
    let tree = "trees:\n- {name: main, url: ../repo, jobs: [three], machines: [counted";
    lab.settings(&format!("{tree}]}}\n"));
    let slow = push_slow_range(&lab);
    assert_eq!(lab.serve().0["requests"][0]["results"][0]["boots"], 4);
    lab.settings(&format!("{tree}, scripted]}}\n"));
    let (answer, ..) = lab.serve();
    let [confirming] = list(&answer["requests"]) else { panic!("{answer}") };
    assert_eq!(confirming["culprits"][0]["commit"], slow);
    assert!(probes_of(&lab, confirming) <= 3);
}

#[test]
fn bisect_takes_a_scout_that_is_counted() {
    let lab = lab_with_scout();
    let slow = push_slow_range(&lab);
    let bisect = "bisect v1.0 master --job three --machine scripted --scout";
    let answer = lab.json(&format!("{bisect}=counted"));
    assert_eq!(answer["culprits"][0]["commit"], slow);
    assert_eq!(lab.finding()["machine"], "scripted");
    assert!(probes_of(&lab, &answer) <= 3);
    assert_has(&lab.error(2, &format!("{bisect}=scripted")), "scripted cannot scout for scripted");

    lab.write("jobs/three.yaml", "need_cpu: 2\nmicro: {test: futex}\n");
    lab.add_machine("counted", "clock: counted\nnr_cpu: 1");
    let alone = lab.run(&format!("{bisect}=counted"));
    assert_has(&alone.stderr, "scripted searches by itself");
    assert_has(&alone.stdout, &slow[..12]);
}
