//! What mail must not give away: a private tree, a token, or a result that only an emulator has shown.

use serde_json::json;

use crate::support::mailing::MAIL;
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{DAY, START, column};
use crate::support::{Lab, assert_has, kernel};

fn recipients(server: &Server) -> Vec<String> {
    let mails = server.received();
    mails.iter().map(|mail| header(mail, "X-RcptTo").replace("@example.org", "")).collect()
}

#[test]
fn a_private_trees_report_reaches_only_the_author_and_those_named_for_it() {
    let (server, lab) = Lab::with_server("mail_authors: true", "", "");
    let maintainers = "COSTS\nM:\tUp Stream <up@example.org>\nM:\tlist@example.org\nF:\tcost/\n";
    lab.repository.commit_file("a", "MAINTAINERS", maintainers);
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.reword("pipe: slow\n\nAcked-by: <acker@example.org>");
    lab.serve();
    assert_eq!(recipients(&server), ["author, perf"]);
}

#[test]
fn without_an_owner_a_trees_trouble_goes_only_to_its_own_addresses() {
    let (server, lab) = (Server::stopped().start(), Lab::watching(""));
    lab.write("machines/hush.yaml", "kind: command\nrun: exit 255\n");
    let hush =
        "{name: hush, url: ../repo, jobs: [three], machines: [hush], mail_to: [hush@example.org]}";
    lab.watch("", &format!("- {hush}\nmail: {{{MAIL}, {}}}\n", server.setting()));
    lab.repository.commit("a", 0);
    for day in 0..3 {
        lab.set_time(START + day * DAY);
        lab.run("serve --once");
    }
    let mut told = recipients(&server);
    told.dedup();
    assert_eq!(told, ["hush"]);
}

#[test]
fn emulation_lifts_no_hold_on_mail_to_authors() {
    let (server, lab) = Lab::with_server("mail_authors: true", "", "");
    lab.add_machine("scripted", "clock: emulated");
    lab.push_loss("slow");
    assert_eq!(recipients(&server), ["perf"]);
    assert_eq!(column(&lab.mails(), "hold"), ["null", "counted"]);

    lab.add_machine("real", "");
    lab.edit_settings("[scripted]", "[scripted, real]");
    lab.serve();
    assert_eq!(recipients(&server), ["perf", "author"]);
}

#[test]
fn a_machine_with_qemus_processor_is_an_emulator_whatever_its_file_says() {
    let (server, lab) = Lab::with_server("mail_authors: true", "", "");
    // The cost follows a real kernel, so that the machine is asked what has come up.
    let build = format!("{{ cat {}; echo; cat cost/*; }} > \"$SLOWHOUND_IMAGE\"", kernel("stock"));
    lab.script("my-build", &build);
    let hook = "[ $1 != sh ] || exec echo 'kernel-cpu: model name : QEMU TCG CPU version 2.5+'\n\
tail -n 2 \"$SLOWHOUND_IMAGE\" | grep -aE '^[0-9]+( pipe)?$' > costs; SLOWHOUND_IMAGE=costs\n";
    lab.write("on-run", hook);
    lab.push_loss("slow");
    assert_eq!(recipients(&server), ["perf"]);
    assert_eq!(column(&lab.mails(), "hold"), ["null", "counted"]);
}

#[test]
fn a_sender_whom_only_a_wildcard_allows_learns_nothing_of_a_private_trees_commits() {
    let (server, lab) = Lab::with_server("", "", "");
    lab.edit_settings("[author@example.org]", "['*@example.org']");
    lab.repository.slow_down("slow", "pipe", 100);
    let next = lab.repository.commit("embargoed", 0);
    lab.serve();
    let command = format!("#slowhound fix {}", &next[..7]);
    lab.reply_with(&server.latest(), "From: other@example.org", &command);
    lab.serve();
    let answer = server.find(|it| header(it, "X-RcptTo").contains("other@"));
    assert_has(&prose(&answer), "That commit is on a watched branch");
    assert!(!answer.contains("embargoed"), "{answer}");
}

#[test]
fn a_token_for_mail_does_nothing_else_and_ends_once_others_have_seen_it() {
    let (server, lab) = Lab::with_server("", "owner: lab@example.org", "");
    lab.push_loss("slow");
    let (report, token) = (server.latest(), lab.mail_token("friend@example.net"));
    let (daemon, stranger) = lab.visited();
    assert_eq!(stranger.bearing(&token).get("api/v1/findings/1").0, 401);
    assert_eq!(stranger.post("login", &format!("token={token}")).0, 401);
    drop(daemon);

    let command_with = |header: String| {
        let headers = format!("{header}\nFrom: friend@example.net\n");
        lab.reply(&report, &headers, "#slowhound accept it is safer");
        lab.serve();
        let tokens = lab.json("tokens list")["tokens"].take();
        let revoked = tokens.as_array().unwrap().iter().filter(|it| !it["revoked_at"].is_null());
        json!([lab.finding()["state"], revoked.count()])
    };
    let reader = lab.json("tokens add reader --address friend@example.net")["token"].take();
    let delivered = format!("Delivered-To: bot+{}@example.org", reader.as_str().unwrap());
    assert_eq!(command_with(delivered), json!(["open", 0]));
    assert_eq!(command_with(format!("X-Slowhound-Token: {token}")), json!(["open", 1]));
    let notice = server.find(|it| header(it, "X-RcptTo") == "friend@example.net");
    assert_has(&prose(&notice), "has shown your token mail to other recipients");
}
