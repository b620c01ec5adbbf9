//! Ctrl-C, `kill -9`, and commands that run side by side.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Lab, SCRIPTED, assert_has, is_running, kernel, wait_for};

#[test]
fn no_grandchild_survives_and_the_same_command_carries_on() {
    for signal in [Signal::INT, Signal::KILL] {
        let lab = Lab::scripted();
        let slow = lab.repository.with_slow_side_branch();
        let command = format!("bisect v1.0 master {SCRIPTED} --json");
        lab.write("stall", "");
        let first = lab.start(&command);
        let sleeper = wait_for("the sixth boot", || lab.lines_of("stalled").pop());
        let ended = first.end_with(signal);
        if signal == Signal::INT {
            assert_eq!(ended.json_with_status(130)["error"]["code"], "interrupted");
        }
        wait_for("the script's child to end", || (!is_running(&sleeper)).then_some(()));

        lab.remove("stall");
        let second = lab.run(&command);
        assert_has(&second.stderr, "carrying on with request 1, after 4 boots");
        let answer = second.json_with_status(0);
        assert_eq!(answer["culprits"][0]["commit"], slow);
        // The pair that was cut short is not counted, and nothing else is done twice.
        assert_eq!(answer["boots"], lab.lines_of("runs").len() - 2);
        assert_eq!(answer["builds"], lab.lines_of("builds").len());
    }
}

#[test]
fn an_interrupted_request_is_not_run_by_the_next_command() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 100);
    lab.write("stall", "");
    let first = lab.start(&format!("compare v1.0 master {SCRIPTED}"));
    wait_for("the sixth boot", || lab.lines_of("stalled").pop());
    first.end_with(Signal::INT);
    lab.remove("stall");
    lab.json(&format!("run v1.0 {SCRIPTED}"));
    assert_eq!(lab.lines_of("runs").len(), 6 + 1);
}

#[test]
fn a_comparison_that_is_cut_short_shows_the_pairs_that_it_has() {
    for budget in ["", "--time 20s"] {
        let lab = Lab::scripted();
        lab.repository.commit("slow", 100);
        lab.write("stall", "");
        let line = format!("compare v1.0 master {SCRIPTED} --check");
        let first = lab.start(&format!("{line} --json {budget}"));
        wait_for("the sixth boot", || lab.lines_of("stalled").pop());
        let answer = match budget {
            "" => first.end_with(Signal::INT).json_with_status(130),
            _ => first.finish().json_with_status(4),
        };
        let result = &answer["results"][0];
        assert_eq!((&answer["finished"], &result["boots"]), (&json!(false), &json!(4)));
        assert_eq!(result["verdict"], "inconclusive");
        assert!(result["change_pct"].as_f64().unwrap() < -5.0, "{result}");
        lab.remove("stall");
        assert_eq!(lab.answer(1, &line)["request"], 1);
    }
}

#[test]
fn commands_side_by_side_take_turns_on_one_machine() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 250);
    lab.write("machines/scripted.yaml", "kind: command\nrun: ./alone\n");
    lab.script("alone", "flock --nonblock busy ./lab-run || touch overlapped");
    let compare = |ends: &str| lab.start(&format!("compare {ends} {SCRIPTED} --json"));
    let running = [compare("v1.0 master"), compare("master v1.0"), compare("v1.0 master")];
    let verdicts =
        running.map(|command| command.finish().json_with_status(0)["results"][0]["verdict"].take());
    assert_eq!(json!(verdicts), json!(["regression", "improvement", "regression"]));
    assert!(!lab.root.join("overlapped").exists());
    assert_eq!(lab.lines_of("builds").len(), 2);
}

fn qemu_child_of(parent: u32) -> Option<String> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (start, rest) = stat.rsplit_once(") ")?;
        let is_it = start.contains("(qemu-system") && rest.split(' ').nth(1)? == parent.to_string();
        is_it.then(|| entry.file_name().into_string().unwrap())
    })
}

#[test]
fn no_qemu_is_left() {
    let lab = Lab::bare();
    lab.write("jobs/endless.yaml", "runtime: 1h\nmicro: {test: futex}\n");
    for signal in [Signal::INT, Signal::KILL] {
        let command = lab.start(&format!("run {} --job endless", kernel("stock")));
        let qemu = wait_for("QEMU", || qemu_child_of(command.id()));
        command.end_with(signal);
        let may_run = signal == Signal::KILL;
        assert!(may_run || !is_running(&qemu), "Ctrl-C returned before QEMU had ended");
        wait_for("QEMU to end", || (!is_running(&qemu)).then_some(()));
    }
}
