//! A sample comes from the kernel that it is said to come from.

use std::fs;

use serde_json::json;

use crate::support::stand_in::StandIn;
use crate::support::{Lab, SCRIPTED, assert_has, assert_says, files, kernel};

#[test]
fn a_damaged_image_is_built_again_and_gives_no_sample() {
    let lab = Lab::scripted();
    let head = lab.repository.commit("harmless", 0);
    let compare = || lab.json(&format!("compare v1.0 master {SCRIPTED}"));
    compare();
    fs::write(&files(&lab.root, &format!("state/kernels/*/{head}/image"))[0], "1200\n").unwrap();
    let answer = compare();
    assert_eq!(answer["results"][0]["verdict"], "unchanged");
    assert_eq!(answer["results"][0]["change_pct"], json!(0.0));
    assert_eq!(lab.lines_of("builds").iter().filter(|it| **it == head).count(), 2);
}

#[test]
fn a_scripted_machine_shows_which_kernel_came_up_or_the_result_says_that_it_could_not() {
    let lab = Lab::scripted_in("lab");
    let (guest, stock) = (StandIn::start(&lab, ""), kernel("stock"));
    let ssh = format!(
        "ssh -F /dev/null -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -p {} -i {} root@127.0.0.1",
        guest.port,
        guest.path("key")
    );
    let run_with = |shell: &str, image: &str| {
        lab.script("lab-run", &format!("case $SLOWHOUND_COMMAND in sh*) {shell} ;; *) echo 'Running in process mode with 1 groups using 40 file descriptors each (== 40 tasks)\nEach sender will pass 256 messages of 100 bytes\nTime: 1.000' ;; esac"));
        lab.run(&format!("run {image} {SCRIPTED} --json"))
    };
    let asking = format!("{ssh} \"$SLOWHOUND_COMMAND\"");
    assert_eq!(run_with(&asking, &stock).json_with_status(0)["kernel_confirmed"], true);
    assert_has(&lab.sql("SELECT snapshot FROM boots"), "\"cpu\":\"QEMU TCG CPU");
    assert_eq!(run_with("exit 127", &stock).json_with_status(0)["kernel_confirmed"], false);

    // Another build of the same release, as after a `boot` that did nothing.
    let refusal = run_with(&format!("{asking} | sed '/notes/y/0123456789/1234567890/'"), &stock)
        .json_with_status(3);
    assert_says(&refusal["error"]["message"], "its kernel is not the one with the build ID");
    assert_eq!(lab.sql("SELECT COUNT(DISTINCT task_id) FROM boots"), "2");
}
