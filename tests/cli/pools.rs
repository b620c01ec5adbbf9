//! Like machines that do each other's work, and machines that a person has.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use crate::support::watching::column;
use crate::support::{Lab, assert_has, is_running, wait_for};

const NOTE_MACHINE: &str = "echo \"$SLOWHOUND_MACHINE $6\" >> used\n";

/// Its tree has the pool of `a`, `b` and `odd`, which is not like them.
fn pooled() -> Lab {
    let lab = Lab::watching("");
    for (name, cpus) in [("a", 8), ("b", 8), ("odd", 2)] {
        lab.add_machine(name, &format!("nr_cpu: {cpus}"));
    }
    lab.settings(
        "pools: {rack: [a, b, odd]}\n\
         trees:\n- {name: main, url: ../repo, jobs: [three], machines: [rack], mail_to: [perf@example.org]}\n",
    );
    lab.write("on-run", NOTE_MACHINE);
    lab
}

/// Since the last call: those that ran a case at its full length, and those that screened.
fn used(lab: &Lab) -> [String; 2] {
    let lines = lab.lines_of("used");
    lab.write("used", "");
    [true, false].map(|is_full| {
        let own = lines.iter().filter(|line| line.ends_with(" 300000") == is_full);
        let names: BTreeSet<&str> = own.filter_map(|line| line.split(' ').next()).collect();
        Vec::from_iter(names).join(" ")
    })
}

#[test]
fn a_trees_bisection_spreads_over_the_like_machines_of_its_pool() {
    let lab = pooled();
    lab.repository.harmless("early", 3);
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    assert_has(&lab.run("serve --once").stderr, "odd shares no bisection with a");
    assert_eq!(used(&lab), ["a b", "a"]);
    assert_eq!(json!([lab.finding()["commit"], lab.machine("b")["pool"]]), json!([slow, "rack"]));

    // The others are checked from now on. What one has found is known to the one that stands in.
    lab.json("machines quarantine a");
    assert_eq!(lab.push_harmless("late").0["waiting"], 0);
    assert_eq!(used(&lab), ["", "b odd"]);
    assert_eq!(lab.machine("odd")["state"], "healthy");
}

#[test]
fn work_moves_off_a_machine_that_is_quarantined_half_way() {
    for stage in ["[ $6 != 300000 ]", "[ $6 = 300000 ]"] {
        let lab = pooled();
        let slow = lab.repository.slow_down("slow", "pipe", 100);
        lab.hold("on-run", &format!("{stage} && [ $SLOWHOUND_MACHINE = a ]"));
        let serve = lab.start("serve --once --json");
        lab.await_hold();
        lab.json("machines quarantine a");
        lab.write("on-run", NOTE_MACHINE);
        lab.remove("hold");
        assert_eq!(serve.finish().json_with_status(0)["waiting"], 0);
        assert_eq!(lab.finding()["commit"], slow);
        // All but the rest of the task that it was running.
        let on_a = lab.lines_of("used").iter().filter(|line| line.starts_with("a ")).count();
        assert!(on_a <= 2, "{:?}", lab.lines_of("used"));
    }
}

#[test]
fn a_bisection_goes_on_without_a_machine_whose_worker_has_gone() {
    let lab = pooled();
    let slow = lab.repository.slow_down("slow", "pipe", 100);
    lab.hold("on-run", "[ $SLOWHOUND_MACHINE = b ]");
    let (_lasting, mortal) = (lab.worker("--builder --machine a"), lab.worker("--machine b"));
    lab.await_worker_of("b");
    let serve = lab.start("serve --once --no-workers --json");
    lab.await_hold();
    drop(mortal);
    assert_has(&serve.finish().stderr, "b has no worker");
    assert_eq!(lab.finding()["commit"], slow);
}

#[test]
fn a_reserved_machine_ends_its_task_and_then_boots_nothing_until_it_is_released() {
    let lab = Lab::watching("");
    lab.repository.harmless("a", 1);
    lab.hold("on-run", "true");
    let serve = lab.daemon("");
    let script = lab.await_hold();
    let mut reserve = lab.start("machines reserve scripted --for ann");
    wait_for("the reservation", || (lab.machine("scripted")["state"] == "reserved").then_some(()));
    assert!(is_running(&script) && reserve.0.as_mut().unwrap().try_wait().unwrap().is_none());
    lab.remove("hold");
    assert_has(&reserve.finish().stdout, "scripted is reserved for ann since");
    let runs = lab.lines_of("runs").len();
    assert_eq!(runs, 3, "its task was cut short");
    serve.end_with(Signal::TERM);

    assert_eq!(lab.serve().0["waiting"], 1);
    assert_has(&lab.error(3, "run v1.0 --job three --machine scripted"), "reserved for ann");
    assert_has(&lab.error(2, "machines reserve scripted --for bob"), "reserved for ann");
    let status = lab.json("status");
    assert_eq!(column(&status["queue"], "state"), ["reserved"]);
    assert_eq!(status["machines"][0]["reserved_for"], "ann");
    assert_has(&lab.run("status").stdout, "reserved for ann");
    assert_eq!(lab.lines_of("runs").len(), runs);

    lab.json("machines release scripted");
    assert_eq!(lab.serve().0["waiting"], 0);
}

#[test]
fn mistakes_in_pools_and_posts_are_named() {
    let lab = pooled();
    assert_has(&lab.error(2, "worker --builder=1"), "no builder 1");
    assert_has(&lab.error(2, "compare v1.0 v1.0 --job three --machine rack"), "odd");
    for (setting, problem) in [
        ("pools: {rack: [a, c]}", "unknown machine `c`"),
        ("pools: {rack: [a], row: [b, a]}", "a is in a pool already"),
        ("pools: {a: [b]}", "that no machine or other pool has"),
        ("pools: {rack: []}", "has no machine"),
        ("lease: 1s", "from 6s to 1h"),
    ] {
        lab.settings(setting);
        assert_has(&lab.error(2, "status"), problem);
    }
}
