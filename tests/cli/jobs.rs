//! Jobs as files on disk: includes, host files, schemas, and varying a key.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Lab, assert_generated, assert_has, assert_near, assert_says, list, stdout_of, write,
};

#[test]
fn includes_are_found_as_in_lkps_tree_and_a_loop_is_named() {
    let lab = Lab::bare();
    let tree = lab.scratch.path().join("lkp/jobs");
    write(&tree.join("a/job.yaml"), "\u{feff}<<: limits.yaml\r\n<<: hackbench.yaml \r\n");
    write(&tree.join("b/limits.yaml"), "cgroup2:\n  pids.max: \"100\"\n");
    write(&tree.join("a/hackbench.yaml"), "hackbench: {datasize: 4KiB}\n");
    let expand = format!("jobs expand {}/a/job.yaml", tree.display());
    assert_eq!(
        lab.json(&expand)["cases"][0]["params"],
        json!({"cgroup2": null, "datasize": "4KiB", "pids.max": 100})
    );
    write(&tree.join("b/limits.yaml"), "<<: ../a/job.yaml\n");
    assert_has(&lab.error(2, &expand), "the includes form a loop");
}

#[test]
fn a_host_file_says_what_a_machine_could_run_and_for_how_long() {
    let lab = Lab::bare();
    lab.write(
        "machines/rack-a1",
        "model: Some Lake\nnr_cpu: 8\nmemory: 28G\nnr_hdd_partitions: 4\nhdd_partitions: /dev/disk/by-id/a-part*\n\
         ssd_partitions:\n /dev/disk/by-id/b\n /dev/disk/by-id/c\nswap_partitions:\nucode: \"0x1\"\nneed_kconfig_hw:\n- E1000E: y\n- SATA_AHCI\n",
    );
    lab.write("jobs/j.yaml", "disk: [4HDD, 2SSD, 3SSD]\nfs: xfs\nnr_task: 50%\nvmstat:\nfio-setup-basic: {test_size: 1T, runtime: 5m}\n");
    let expansion = lab.json("jobs expand j --machine rack-a1");
    let column =
        |key: &str| Value::from_iter(list(&expansion["cases"]).iter().map(|it| it[key].clone()));
    assert_eq!(column("runnable"), json!([true, true, false]));
    assert_eq!(column("reasons")[2], json!(["it needs 3 SSDs, and the machine has 2"]));
    // With three minutes for the boot.
    assert_near(&expansion["seconds"], 780.0, 10.0);
    assert_says(&expansion["notes"][0], "`vmstat` is passed over");
    assert_has(&lab.error(2, "run v1.0 --job j --machine rack-a1"), "has no `kind`");

    lab.write(
        "machines/vm",
        "model: qemu-system-x86_64 -enable-kvm\nnr_cpu: 2\nmemory: 4G\nssh_base_port: 2\n",
    );
    assert_eq!(lab.machine("vm")["kind"], "qemu");
}

/// By an independent validator.
#[test]
fn the_published_schemas_are_current_accept_the_shipped_files_and_catch_a_typo() {
    let (lab, root) = (Lab::bare(), env!("CARGO_MANIFEST_DIR"));
    let check = "import sys, glob, json, yaml, jsonschema
schema = json.load(open(sys.argv[1]))
documents = [it for path in glob.glob(sys.argv[2]) for it in yaml.safe_load_all(open(path))]
for document in documents: jsonschema.validate(document, schema)
if 'job' in sys.argv[1]: jsonschema.validate({'fs': {'fs': ['xfs'], 'mount_option': 'dax'}}, schema)
assert not jsonschema.Draft7Validator(schema).is_valid({**documents[0], 'no_such_key': 1})";
    for kind in ["job", "machine", "suite"] {
        let path = format!("{root}/schemas/{kind}.json");
        assert_generated(&path, &lab.run(&format!("schema {kind}")).stdout);
        let shipped = format!("{root}/{kind}s/*.yaml");
        stdout_of(Command::new("/usr/bin/python3").args(["-c", check, &path, &shipped]));
    }
}

/// On this machine a run takes a second, and 0.8 without mitigations; a group more adds 0.1.
fn lab_that_feels_its_options() -> Lab {
    let lab = Lab::scripted();
    lab.script(
        "lab-run",
        "echo 'Running in process mode with 1 groups using 40 file descriptors each (== 40 tasks)'
         echo 'Each sender will pass 256 messages of 100 bytes'
         case $SLOWHOUND_CMDLINE in *mitigations=off*) time=8;; *) time=10;; esac
         [ $SLOWHOUND_MACHINE = slow ] && time=20
         echo $SLOWHOUND_COMMAND | awk -v time=$time '{ printf \"Time: %.3f\\n\", (time + $3 - 4) / 10 }'",
    );
    lab
}

#[test]
fn one_kernel_is_compared_under_each_value_of_a_key() {
    let lab = lab_that_feels_its_options();
    let vary = |what: &str| {
        lab.json(&format!("compare v1.0 --job quick --machine scripted --vary {what}"))
    };
    let answer = vary("mitigations=off");
    let result = &answer["results"][0];
    assert_eq!((&result["variant"], &result["verdict"]), (&json!("off"), &json!("improvement")));
    assert_near(&result["change_pct"], 25.0, 0.01);
    assert_eq!(answer["base_variant"], "default");
    assert_eq!(answer["paired"], true);
    assert_eq!(answer["builds"], 1);

    let results = vary("nr_task=4,9,25%")["results"].take();
    assert_near(&results[0]["change_pct"], -33.33, 0.01);
    assert_eq!(results[1]["variant"], "25%");
    assert_eq!(results[1]["verdict"], "improvement");
}

#[test]
fn two_machines_are_compared_but_not_in_pairs() {
    let lab = lab_that_feels_its_options();
    lab.add_machine("slow", "nr_cpu: 8");
    let command = "compare v1.0 --job quick --machine scripted --vary";
    let answer = lab.answer(1, &format!("{command} machine=slow --check"));
    assert_near(&answer["results"][0]["change_pct"], -50.0, 0.01);
    assert_eq!(answer["paired"], false);
    for (wrong, expected) in [
        ("mitigatons=off", "did you mean `mitigations`?"),
        ("ipc=pipe,pipe", "must differ"),
        ("fs=tmpfs", "only a guest or an `ssh` machine can be set up"),
        ("runtime=1s,2s", "it is the same with both values"),
    ] {
        assert_has(&lab.error(2, &format!("{command} {wrong}")), expected);
    }
}

#[test]
fn a_case_that_the_machine_cannot_run_is_not_covered() {
    let lab = Lab::scripted();
    lab.write("jobs/j.yaml", "iterations: 1\nhackbench:\n---\nnumactl:\n");
    let answer = lab.answer(4, "compare v1.0 v1.0 --job j --machine scripted --check");
    assert_eq!(answer["results"][0]["verdict"], "unchanged");
    assert_eq!(
        answer["not_covered"][0]["reason"],
        "not run: j.yaml:4: slowhound cannot honour `numactl`"
    );
}
