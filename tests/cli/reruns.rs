//! What a report's reader does next: its reproducer, and the same two kernels in other circumstances.

use std::process::Command;

use serde_json::json;
use slowhound_agent::wire::micro::micro_tests;
use slowhound_model::job::Case;
use slowhound_report::letter::reproducer;

use crate::support::mailing::SIGNED;
use crate::support::smtp::{header, prose};
use crate::support::watching::column;
use crate::support::{Lab, assert_has, assert_says, kernel, list, stdout_of};

#[test]
fn a_report_has_the_case_and_a_reproducer_that_compiles_and_runs() {
    let (server, lab) = Lab::with_server("", "", "");
    lab.write("jobs/three.yaml", "runtime: 100ms\nmicro: {test: pipe}\n");
    lab.push_loss("slow");
    let (report, source) = (server.latest(), lab.run("findings reproducer 1").stdout);
    assert_has(&prose(&report), "micro-100ms-pipe");
    assert_has(&report.replace('\r', ""), &source);
    lab.file("pipe.c", &source);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "cc -O2 -pthread -o pipe pipe.c && ./pipe"])
        .current_dir(&lab.repository.path);
    assert!(stdout_of(&mut shell).trim().parse::<f64>().unwrap() > 0.0);
}

#[test]
fn a_reply_has_the_pair_measured_on_another_machine_with_other_parameters() {
    let (server, lab) = Lab::with_server("", "", "submissions: {machines: [large]}");
    lab.add_machine("large", "nr_cpu: 64\nuntrusted: true");
    lab.add_machine("secret", "untrusted: true");
    lab.push_loss("slow");
    let report = server.latest();
    lab.reply(&report, SIGNED, "#slowhound rerun machine=large nr_task=32");
    assert_eq!(lab.serve().2, 0, "hardware waits for the owner");
    assert_says(&lab.replies()[0]["note"], "which is hardware");
    lab.json("inbox approve 1");
    assert_eq!(lab.serve().1, 0, "the kernels are there");
    assert!(lab.lines_of("runs").last().unwrap().starts_with("pipe"));
    let answer = server.latest();
    assert_has(&header(&answer, "To"), "<author@example.org>");
    assert_has(&prose(&answer), "With machine=large nr_task=32, the result gets worse.");

    for (words, problem) in [
        ("machine=secret", "no machine that a reply may ask for"),
        ("CONFIG_CMDLINE=x", "y, m, n or a number"),
    ] {
        lab.reply(&report, SIGNED, &format!("#slowhound rerun {words}"));
        assert_eq!(lab.serve().2, 0);
        assert_has(&prose(&server.latest()), problem);
    }
    lab.reply(&report, "", "#slowhound rerun nr_task=2");
    assert_eq!(lab.serve().2, 0);
    assert_eq!(column(&json!(lab.findings()), "state"), ["open"]);
}

#[test]
fn the_owner_asks_on_the_findings_page_which_keeps_a_refused_form() {
    let lab = Lab::watching("visibility: public");
    lab.push_loss("slow");
    let (_daemon, owner) = lab.visited_by_owner();
    assert_has(&owner.page("findings/1"), "slowhound reproduce");
    assert_has(&owner.page("findings/1/reproducer.c"), "int main(");
    let form = |typed: &str| format!("key={}&parameters={typed}", owner.form_key());
    let (status, page) = owner.post("findings/1/rerun", &form("nr_tsak%3D2"));
    assert_eq!(status, 400);
    assert_has(&page, "value=\"nr_tsak=2\"");
    assert_has(&page, "did you mean `nr_task`?");
    let stranger = crate::support::web::Visitor::at(&owner.url);
    assert_eq!(stranger.post("findings/1/rerun", &form("nr_task%3D2")).0, 401);

    assert_eq!(owner.post("findings/1/rerun", &form("nr_task%3D2")).0, 303);
    owner.await_idle_lab();
    assert_has(&owner.page("findings/1"), "a rerun of finding 1 nr_task=2");
}

fn source_of(params: &[(&str, &str)]) -> String {
    let mut case = Case { suite: "micro".to_owned(), ..Case::default() };
    case.params.0.extend(params.iter().map(|&(key, value)| (key.into(), value.into())));
    reproducer(&case, 2).unwrap_or_else(|| panic!("{params:?} has no reproducer"))
}

#[test]
fn every_test_of_micro_has_a_reproducer_that_compiles_without_a_warning() {
    let (lab, mut cc) = (Lab::bare(), Command::new("cc"));
    for (place, test) in micro_tests().into_iter().enumerate() {
        let (tasks, mode) = [("1", "process"), ("100%", "process"), ("100%", "thread")][place % 3];
        let source = source_of(&[("test", test), ("nr_task", tasks), ("mode", mode)]);
        cc.arg(lab.file(&format!("{test}.c"), &source));
    }
    stdout_of(cc.args(["-fsyntax-only", "-Werror"]));
}

#[test]
#[ignore = "a trial: it boots each reproducer twice"]
fn each_reproducer_shows_the_change_that_its_case_shows() {
    let (lab, kernels) = (Lab::bare(), ["stock", "newer"].map(kernel));
    let run = |what: &str| kernels.each_ref().map(|it| lab.json(&format!("run {it} {what}")));
    let change = |answers: &[serde_json::Value; 2], metric: &str| {
        let value = |answer: &serde_json::Value| {
            list(&answer["results"]).iter().find(|it| it["metric"] == metric)?["value"].as_f64()
        };
        Some(100.0 * (value(&answers[1])? / value(&answers[0])? - 1.0))
    };
    let is_alike = |test: &str, cases: &[serde_json::Value; 2], boots: u32| {
        lab.file("own.c", &source_of(&[("test", test), ("runtime", "200ms")]));
        let theirs = change(cases, &format!("micro.{test}.ops_per_sec"));
        let own = run(&format!("--program own.c --better higher --boots {boots}"));
        let own = change(&own, "program.result");
        println!("{test}: the case changes by {theirs:.1?}%, and the program by {own:.1?}%");
        theirs
            .zip(own)
            .is_some_and(|(theirs, own)| (theirs - own).abs() <= 3.0 + theirs.abs() / 4.0)
    };
    lab.write("jobs/all.yaml", &format!("runtime: 200ms\nmicro: {{test: {:?}}}\n", micro_tests()));
    let (cases, mut astray) = (run("--job all --boots 1"), micro_tests());
    astray.retain(|test| !is_alike(test, &cases, 1));
    // Single boots of the slowest tests differ by a percent or two.
    astray
        .retain(|test| !is_alike(test, &run(&format!("--job all --set test={test} --boots 5")), 5));
    assert_eq!(astray, [""; 0]);
}
