//! What the author of a series measures: a program of their own, uncommitted changes, and each patch.

use std::path::Path;
use std::process::Command;

use crate::support::smtp::prose;
use crate::support::watching::column;
use crate::support::{
    Lab, SCRIPTED, assert_has, assert_near, assert_says, kernel, python_peers, stdout_of,
};

const C: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
    int main(int argc, char **argv) { printf(\"starting\\n%zu\\n\", atoi(argv[1]) + strlen(argv[2])); }\n";

#[test]
fn c_an_executable_and_a_script_run_in_the_guest_with_their_arguments() {
    let lab = Lab::bare();
    let value = |program: &str| {
        let line = format!("run {} --boots 1 --better lower --program {program}", kernel("stock"));
        lab.json(&line)["results"][0]["value"].take()
    };
    lab.file("bench.c", C);
    assert_eq!(value(r#""bench.c 40 '$a b'""#), 44.0);
    stdout_of(
        Command::new("cc").args(["bench.c", "-o", "bench"]).current_dir(&lab.repository.path),
    );
    assert_eq!(value("'bench 1 x'"), 2.0);
    lab.file(
        "my bench.sh",
        "\u{feff}#!/bin/sh\r\ntest $$ -lt 200 && seq 7 | gzip | gunzip | wc -l\r\n",
    );
    assert_eq!(value("'my bench.sh'"), 7.0);
}

#[test]
fn a_program_that_cannot_work_is_refused_with_the_cause() {
    let lab = Lab::scripted();
    lab.repository.commit("next", 0);
    lab.file("bad.c", "int main(void) { return missing; }\n");
    lab.file("notes.txt", "42\n");
    lab.file("good.sh", "#!/bin/sh\necho 1\n");
    let error = |options: &str| lab.error(2, &format!("compare v1.0 HEAD {options}"));
    assert_has(&error("--program bad.c --better lower"), "bad.c:1:25: error: 'missing' undeclared");
    assert_has(
        &error("--program notes.txt --better lower"),
        "neither C, an executable nor a script",
    );
    assert_has(&error("--program gone.c --better lower"), "gone.c");
    assert_has(&error("--program good.sh"), "--better");
    assert_has(&error("--job quick --better lower"), "cannot be used with");
    assert_has(&error("--program good.sh --better lower --machine scripted"), "scripted");
}

#[test]
fn no_job_and_no_request_over_http_can_name_a_program() {
    let lab = Lab::watching("");
    lab.write("jobs/own.yaml", "suite: 'program:lower'\n'program:': '{}'\n");
    assert_eq!(lab.run("jobs expand own").status, 2);
    let (token, (_daemon, visitor)) = (lab.token("owner"), lab.visited());
    let (status, answer) = visitor.bearing(&token).post("api/v1/requests", r#"{"program":"a.c"}"#);
    assert_eq!(status, 400);
    assert_has(&answer, "unknown field `program`");
}

#[test]
fn uncommitted_changes_are_measured_and_the_checkout_is_not_touched() {
    let lab = Lab::scripted();
    assert_has(
        &lab.error(2, &format!("compare --uncommitted {SCRIPTED}")),
        "no uncommitted change",
    );
    lab.file("cost/base", "1150\n");
    lab.file("cost/added", "100\n");
    lab.repository.git(&["add", "cost/added"]);
    let listing = || {
        stdout_of(Command::new("find").arg(&lab.repository.path).args(["-printf", "%p %s %T@\n"]))
    };
    let before = listing();
    let answer = lab.json(&format!("compare --uncommitted {SCRIPTED}"));
    assert_eq!(column(&answer["kernels"], "name"), ["HEAD", "uncommitted"]);
    assert_near(&answer["results"][0]["change_pct"], -20.0, 1e-9);
    assert_eq!(listing(), before);
}

const JUNIT: &str = "import sys, xml.etree.ElementTree as xml\n\
    for case in xml.parse(sys.argv[1]).iter('testcase'): print(case.get('name'), case.find('failure') is not None)";

#[test]
fn a_patch_that_regresses_fails_the_check_although_the_series_gains() {
    let lab = Lab::watching("");
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.slow_down("fast", "pipe", -300);
    lab.repository.reword("pipe: <a> | *b* & c");
    let line = "submit v1.0.. --job three --machine scripted --each --wait --check";
    let answer = lab.answer(1, line);
    assert_eq!(answer["outcome"], "regression");
    assert_eq!(column(&answer["by_patch"], "outcome"), ["regression", "improvement"]);
    assert_says(&answer["by_patch"][0]["summary"], "worse: micro.pipe.ops_per_sec -9.");
    let text = prose(answer["text"].as_str().unwrap());
    assert!(
        regex::Regex::new(r"\S+ -> \S+ ops/s, -9.\d% \(\S+ .. \S+\), worse")
            .unwrap()
            .is_match(&text),
        "{text}"
    );

    let markdown = lab.run(&format!("{line} --format markdown"));
    assert_eq!(markdown.status, 1);
    assert!(!markdown.stdout.contains("<a> | *b*"), "{}", markdown.stdout);
    assert_has(
        &prose(&markdown.stdout),
        "| patch | metric | before | after | unit | change | interval | verdict |",
    );
    assert_eq!(lab.run(&format!("{line} -o answer.xml")).status, 1);
    let cases = python_peers(JUNIT, &[Path::new(&lab.repository.path.join("answer.xml"))]);
    assert_eq!(
        cases,
        "1/2 pipe: slow True\n2/2 pipe: <a> | *b* & c False\nthe whole series True\n"
    );
}
