//! A counted machine with several CPUs: on a distribution's kernel, and with plants in real builds.

use serde_json::{Value, json};

use crate::support::linux::{ANCHOR, on_real_linux, watched};
use crate::support::{Lab, assert_has, assert_near, cache, kernel, list};

const TRANSFERS: &str = "counted.line_transfers_per_op";

fn add_smp(lab: &Lab) {
    let qemu = cache().join("test-qemu/qemu-system-x86_64");
    assert!(qemu.exists(), "QEMU 10 is missing; run scripts/fetch-test-qemu");
    let file = format!("kind: qemu\nclock: counted\nnr_cpu: 2\nqemu: {}\n", qemu.display());
    lab.write("machines/smp.yaml", &file);
}

fn result<'a>(answer: &'a Value, case: &str, metric: &str) -> &'a Value {
    let is_it =
        |it: &&Value| it["case"].as_str().unwrap().ends_with(case) && it["metric"] == metric;
    list(&answer["results"]).iter().find(is_it).unwrap_or_else(|| panic!("{answer}"))
}

#[test]
fn tasks_that_use_one_file_move_its_lines_and_those_with_their_own_do_not() {
    let lab = Lab::bare();
    add_smp(&lab);
    lab.write("jobs/j.yaml", "nr_task: 2\nruntime: 200ms\nmicro: {test: [pread, pread_common]}\n");
    let answer = lab.json(&format!("run {} --job j --machine smp", kernel("stock")));
    let value = |case, metric| result(&answer, case, metric)["value"].as_f64().unwrap();
    assert!(value("pread", TRANSFERS) < 0.5 && value("pread_common", TRANSFERS) > 2.0, "{answer}");
    // Both take and drop a reference to the page.
    assert!(value("pread", "counted.atomics_per_op") >= 2.0, "{answer}");
    // An instruction of any CPU takes 16 ns.
    let each = value("pread", "counted.instructions_per_op");
    let share = each * 16e-9 * value("pread", "micro.pread.ops_per_sec");
    assert!((0.75..1.0).contains(&share), "{share}");
}

#[test]
fn an_old_qemu_is_refused_before_it_can_hang() {
    let lab = Lab::bare();
    lab.script("old-qemu", "echo 'QEMU emulator version 7.2.22'");
    lab.write("machines/qemu-smp.yaml", "kind: qemu\nclock: counted\nnr_cpu: 2\nqemu: old-qemu\n");
    let ran = lab.run(&format!("run {} --job sharing --machine qemu-smp", kernel("stock")));
    assert_eq!(ran.status, 2);
    assert_has(&ran.stderr, "takes QEMU 10 or later with plugins, and this is 7.2.22");
    assert_has(&lab.run("doctor").stdout, "bookworm-backports");
}

#[test]
#[ignore = "builds Linux"]
fn a_planted_counter_is_named_with_its_kind_of_sharing_unless_each_cpu_has_a_line() {
    let lab = on_real_linux();
    add_smp(&lab);
    lab.write("jobs/pipes.yaml", "nr_task: 2\nruntime: 200ms\nmicro: {test: pipe}\n");
    let (base, source) = (lab.repository.head(), lab.repository.read("fs/pipe.c"));
    for (slot, sharing) in [("0", Some("true")), ("cpu", Some("false")), ("8 * cpu", None)] {
        let plant = format!(
            "\t{{ static volatile long planted[64] __aligned(64); int cpu = raw_smp_processor_id(); \
             planted[{slot}] += cpu | 1; }}\n{ANCHOR}"
        );
        lab.repository.commit_file(slot, "fs/pipe.c", &source.replacen(ANCHOR, &plant, 1));
        let answer = watched(&lab, &format!("compare {base} HEAD --job pipes --machine smp"));
        let verdict = &result(&answer, "pipe", TRANSFERS)["verdict"];
        assert_eq!(verdict, if sharing.is_some() { "regression" } else { "unchanged" }, "{answer}");
        assert_eq!(result(&answer, "pipe", "counted.atomics_per_op")["verdict"], "unchanged");
        let Some(sharing) = sharing else { continue };
        let [line] = list(&answer["explanations"][0]["profile"]["lines"]) else {
            panic!("{answer}")
        };
        assert_eq!((&line["name"], &line["sharing"]), (&json!("planted"), &json!(sharing)));
        assert_has(&line["writers"].to_string(), "pipe_read");
        // The load fetches the line, and the store takes it from the other CPU.
        assert_near(&line["head_per_op"], 2.0, 0.6);
    }
}
