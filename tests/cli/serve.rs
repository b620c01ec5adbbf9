//! From a watched branch to a mail, through a real SMTP server.

use rustix::process::Signal;
use serde_json::json;

use crate::support::smtp::{Server, header};
use crate::support::{Lab, assert_has, assert_near, assert_says, wait_for};

fn watching(server: &Server, send: &str, tree_keys: &str) -> Lab {
    let lab = Lab::scripted();
    lab.settings(&format!(
        "trees:\n- {{name: vfs, url: ../repo, jobs: [quick], machines: [scripted], \
         mail_to: [perf@example.org], {tree_keys}}}\n\
         mail: {{from: slowhound <bot@example.org>, {}, send: {send}}}\n",
        server.setting()
    ));
    lab
}

#[test]
fn a_slow_commit_is_mailed_once() {
    let server = Server::stopped().start();
    let lab = watching(&server, "automatic", "");
    let slow = lab.repository.with_slow_side_branch();
    assert_eq!(lab.json("serve --once")["requests"][0]["culprits"][0]["commit"], slow);

    let [mail] = &server.received()[..] else { panic!("not one mail") };
    let subject =
        format!("[vfs:master] [pipe] {}: hackbench.throughput 5.0% regression", &slow[..12]);
    assert_eq!(header(mail, "Subject"), subject);
    assert_eq!(header(mail, "X-RcptTo"), "perf@example.org");
    assert_eq!(header(mail, "Content-Transfer-Encoding"), "8bit");
    assert_has(mail, "Test Authör <author@example.org>");
    assert_has(mail, &format!("Fixes: {} (\"pipe: slow\")", &slow[..12]));
    let outbox = &lab.mails()[0];
    assert_eq!(outbox["state"], "sent");
    let kept = std::fs::read_to_string(outbox["path"].as_str().unwrap()).unwrap();
    assert_eq!(kept.split_once("\n\n").unwrap().1, mail.split_once("\n\n").unwrap().1);

    let finding = &lab.json("findings list")["findings"][0];
    let keys = ["id", "kind", "state", "commit", "candidates", "machine", "merged_in"];
    let expected = json!([1, "regression", "open", slow, [], "scripted", null]);
    assert_eq!(json!(keys.map(|key| &finding[key])), expected);
    assert_eq!([&finding["case"], &finding["metric"]], ["hackbench-1-50%", "hackbench.throughput"]);
    assert_near(&finding["change_pct"], -5.03, 0.01);

    assert_eq!(lab.json("serve --once")["requests"], json!([]));
    lab.repository.harmless("pushed", 1);
    assert_eq!(lab.json("serve --once --again")["requests"][0]["outcome"], "culprit");
    assert_eq!((server.received().len(), lab.findings().len()), (1, 1));

    assert_eq!(lab.json("findings show 1")["findings"][0]["seen_again"][0]["machine"], "scripted");
}

#[test]
fn moderated_mail_waits_for_approval_and_a_subject_adds_no_header() {
    let server = Server::stopped().start();
    let lab = watching(&server, "moderated", "mail_authors: true");
    lab.repository.commit_file("mm: x\rBcc: victim@example.org\x1b[2J", "cost/slow", "100\n");
    lab.json("serve --once");
    assert_eq!((&lab.mails()[0]["state"], server.received().len()), (&json!("held"), 0));

    assert_eq!(lab.json("outbox approve 1")["mails"][0]["state"], "sent");
    let [mail] = &server.received()[..] else { panic!("not one mail") };
    assert_eq!(header(mail, "X-RcptTo"), "author@example.org, perf@example.org");
    assert!(header(mail, "Bcc").is_empty() && !mail.contains('\x1b'), "{mail}");
    assert_has(&lab.error(2, "outbox drop 1"), "sent already");
}

#[test]
fn mail_outlasts_a_dead_server_and_keeps_its_message_id() {
    let server = Server::stopped();
    let lab = watching(&server, "automatic", "");
    lab.repository.commit("faster", -100);
    assert_has(&lab.error(3, "serve --once"), "cannot send mail");
    let queued = lab.mails()[0].take();
    assert_eq!(queued["state"], "queued");
    assert_says(&queued["subject"], "11.1% improvement");

    let server = server.start();
    lab.json("serve --once");
    assert_eq!(json!(header(&server.received()[0], "Message-ID")), queued["message_id"]);
}

#[test]
fn one_bad_branch_does_not_stop_the_others() {
    let lab = watching(&Server::stopped(), "moderated", "branches: [gone, master, 'for-*']");
    lab.repository.git(&["checkout", "-b", "for-next"]);
    lab.repository.commit("slow", 100);
    lab.repository.git(&["checkout", "--orphan", "for-nothing"]);
    lab.repository.commit("unrelated", 0);
    let answer = lab.answer(2, "serve --once");
    assert_eq!(answer["requests"][0]["outcome"], "culprit");
    let message = answer["error"]["message"].as_str().unwrap();
    assert_has(message, "has no branch `gone`");
    assert_has(message, "descends from no release tag");
}

#[test]
fn a_daemon_plans_while_another_process_works() {
    let server = Server::stopped().start();
    let lab = watching(&server, "automatic", "");
    lab.repository.commit("slow", 100);
    let (planner, worker) = (lab.start("serve --no-workers"), lab.start("worker"));
    wait_for("the mail", || server.received().pop());
    let (planner, worker) = (planner.end_with(Signal::TERM), worker.end_with(Signal::TERM));
    assert_eq!((planner.status, worker.status), (0, 0));
    assert_has(&worker.stderr, "built ");
    assert!(!planner.stderr.contains("built "), "{}", planner.stderr);
}

#[test]
fn a_head_is_not_finished_by_an_outage_half_way() {
    let lab = watching(&Server::stopped(), "moderated", "");
    lab.repository.commit("slow", 100);
    lab.write("machines/scripted.yaml", "kind: command\nrun: ./failing\n");
    lab.script("failing", "./lab-run || exit; [ $(wc -l < runs) -ne 12 ] || touch down");
    assert_has(&lab.error(3, "serve --once"), "ran before, but now failed");
    lab.remove("down");
    assert_eq!(lab.json("serve --once")["requests"][0]["outcome"], "culprit");
}

#[test]
fn a_branch_may_give_way_to_one_below_its_name() {
    let lab = watching(&Server::stopped(), "moderated", "branches: ['work*']");
    lab.repository.git(&["checkout", "-b", "work"]);
    assert_eq!(lab.json("serve --once")["requests"], json!([]));
    lab.repository.git(&["branch", "-m", "work/next"]);
    lab.repository.harmless("c", 1);
    assert_has(&lab.run("serve --once").stdout, "done: vfs:work/next at ");
}

#[test]
fn mending_a_machines_script_starts_the_head_afresh() {
    let lab = watching(&Server::stopped(), "moderated", "");
    lab.repository.commit("slow", 100);
    lab.write("machines/scripted.yaml", "kind: command\nrun: ./mine\n");
    lab.script("mine", "exit 1");
    lab.error(3, "serve --once");
    lab.script("mine", "./lab-run");
    assert_eq!(lab.json("serve --once")["requests"][0]["outcome"], "culprit");
    assert_eq!(lab.json("status")["queue"], json!([]));
}
