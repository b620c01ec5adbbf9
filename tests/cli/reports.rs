//! Who gets a report, what it says on the day that it leaves, and what follows it.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{DAY, HOUR, START, TREE, column, curl};
use crate::support::{Lab, Ran, assert_has, assert_near, assert_says, wait_for};

const MAINTAINERS: &str = "COSTS\nM:\tOld Name <old@example.org>\nR:\t<dead@example.org>\nL:\tcosts@example.org\nF:\tcost/\n\n\
                           OTHER\nM:\tOther <other@example.org>\nF:\tother/\n";

fn recipients(mail: &str) -> String {
    header(mail, "X-RcptTo").replace("@example.org", "")
}

#[test]
fn maintainers_hear_of_it_and_a_dead_or_busy_address_stops_nobody() {
    let (server, lab) =
        Lab::with_server("mail_authors: true, visibility: public", "opt_out: ['tired@*']", "");
    lab.repository.commit_file("a", "MAINTAINERS", MAINTAINERS);
    lab.repository.commit_file("b", ".mailmap", "New Name <new@example.org> <OLD@example.org>\n");
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.reword("pipe: slow\n\nAcked-by: <busy@example.org>\nReviewed-by: T <tired@example.org>\nCc: stable@example.org");
    fs::write(server.file("busy"), "").unwrap();
    assert_has(&lab.error(3, "serve --once"), "busy@example.org");

    let told = || server.received().iter().map(|mail| recipients(mail)).collect::<Vec<_>>();
    assert_eq!(told(), ["author", "new", "costs", "perf"]);
    let mail = server.latest();
    assert_has(&header(&mail, "To"), "<author@example.org>");
    assert_eq!(
        header(&mail, "Cc"),
        "busy@example.org, \"New Name\" <new@example.org>, dead@example.org, costs@example.org, perf@example.org"
    );
    // checkpatch.pl wants no `Reported-by:` without an address to close.
    assert!(["Reported-by:", "Closes:", "http"].iter().all(|it| !mail.contains(it)), "{mail}");

    // A daemon backs off, and then sends it only to the one who lacks it.
    let daemon = lab.daemon("");
    lab.await_log("was not sent", 1);
    fs::remove_file(server.file("busy")).unwrap();
    lab.set_time(START + HOUR);
    wait_for("the retry", || (lab.mails()[0]["state"] == "sent").then_some(()));
    assert_eq!(told().len(), 5);
    daemon.end_with(Signal::TERM);
    assert_eq!(told()[4], "busy");
    assert_eq!(header(&server.latest(), "Message-ID"), header(&mail, "Message-ID"));
    assert_eq!(lab.mails()[0]["refused"], json!(["dead@example.org"]));
    assert_has(&lab.run("recipients").stdout, "costs@example.org (list)");
    assert_has(&lab.run("recipients --path ./cost").stdout, "New Name <new@example.org>");
    assert_has(&lab.error(2, "recipients --path costs"), "has no file at costs");
}

#[test]
fn mail_goes_over_starttls_with_a_password_from_a_file() {
    let (server, lab) = (Server::stopped().with_tls().start(), Lab::watching(""));
    let smtp = format!(
        "smtp: 'smtp://bot@127.0.0.1:{}?tls=required', smtp_password_file: password",
        server.port
    );
    lab.watch("", &format!("mail: {{send: automatic, {smtp}}}"));
    lab.repository.slow_down("slow", "pipe", 100);
    let serve = |password: &str, trusts: bool| {
        lab.write("password", password);
        let certificate = trusts.then(|| ("SSL_CERT_FILE", server.file("certificate.pem")));
        let ran = Ran::of(lab.command("serve --once").envs(certificate));
        assert!(!ran.stderr.contains("p@ss"));
        (ran.status, server.received().len())
    };
    assert_eq!(serve("p@ss/w%rd\n", false), (3, 0));
    assert_eq!(serve("wrong", true), (3, 0));
    assert_eq!(serve("p@ss/w%rd\n", true), (0, 1));
}

#[test]
fn a_held_report_names_todays_hash_or_stays_if_its_culprit_has_left() {
    let (server, lab) = (Server::stopped().start(), Lab::watching(""));
    lab.watch("", &format!("mail: {{{}}}", server.setting()));
    let tested = lab.push_loss("slow");
    lab.repository.git(&["reset", "--hard", "v1.0"]);
    lab.set_time(START + HOUR);
    let mail = &lab.json("outbox approve 1")["mails"][0];
    assert_eq!(mail["state"], "dropped");
    assert_eq!(mail["hold"], "culprit-left");
    assert_eq!(server.received().len(), 0);

    lab.repository.harmless("new", 1);
    lab.repository.git(&["cherry-pick", &tested]);
    let today = &lab.repository.head()[..12];
    lab.serve();
    let [report] = &server.received()[..] else { panic!("not one mail") };
    assert_has(&header(report, "Subject"), &format!("[main:master] [pipe] {today}: "));
    assert_has(report, &format!("\nFixes: {today} (\"pipe: slow\")"));
    assert_has(report, &format!("tested as {}", &tested[..12]));
}

#[test]
fn a_finding_has_one_thread_from_its_report_to_its_merge_its_fix_and_its_retraction() {
    let next = format!(
        "branches: [master], upstream: true}}\n- {{name: next, url: ../next, {TREE}, visibility: public, regzbot: true"
    );
    let archive = "archive: 'https://lore.example.org/perf/'";
    let (server, lab) = Lab::with_server(&next, archive, "public_url: https://perf.example.org");
    let next = lab.fork("next");
    let slow = next.slow_down("slow", "pipe", 100);
    lab.serve();
    let report = server.latest();
    let id = header(&report, "Message-ID");
    let closes = format!("Closes: https://lore.example.org/perf/{}/", id.trim_matches(['<', '>']));
    let short = &slow[..12];
    for lines in [
        format!("\nReported-by: slowhound <bot@example.org>\n{closes}\nFixes: {short}"),
        format!("https://perf.example.org/findings/1\n\n#regzbot introduced: {short}\n"),
    ] {
        assert_has(&report, &lines);
    }
    assert_has(&prose(&report), &format!("next:master at {short} still regresses"));
    assert_has(&report, "No change showed in micro-300s-futex, micro-300s-mmap.");

    let follow_up = |count: usize| {
        lab.serve();
        let mut mails = server.received();
        mails.retain(|it| header(it, "Subject").starts_with("Re: "));
        assert_eq!(mails.len(), count);
        assert_eq!(header(&mails[count - 1], "In-Reply-To"), id);
        prose(&mails[count - 1])
    };
    lab.repository.git(&["pull", "../next", "master"]);
    assert_has(&follow_up(1), "is now merged upstream. No fix");
    lab.repository.delete("cost/slow");
    let fix = lab.repository.reword(&format!("pipe: mend\n\n{}", closes.replace("Closes", "Link")));
    assert_has(&follow_up(2), &format!("#regzbot fix: {}", &fix[..12]));
    lab.json("findings invalid 1 --reason 'the fan was off'");
    assert_has(&follow_up(3), "Please disregard that report");
    follow_up(3);

    let (_daemon, url) = lab.listening();
    assert_has(&curl(&[&format!("{url}/findings/1/report")]).1, "Subject: [next:master] [pipe]");
    assert_has(&curl(&[&format!("{url}/findings/1/bundle")]).1, &slow);
}

#[test]
fn the_daily_cap_holds_mail_until_the_next_day_and_a_clean_head_can_be_told() {
    let (server, lab) = Lab::with_server("branches: ['*'], mail_tested: true", "daily_cap: 1", "");
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.git(&["checkout", "-b", "other", "v1.0"]);
    lab.push_harmless("fine");
    assert_eq!(column(&lab.mails(), "hold"), ["null", "daily-cap"]);
    lab.set_time(START + DAY + 1);
    lab.serve();
    let mails = server.received();
    assert_eq!(mails.len(), 2);
    assert_eq!(mails.iter().filter(|it| prose(it).contains("found nothing new")).count(), 1);
}

#[test]
fn a_report_is_replayed_in_another_lab_and_checkout() {
    let (server, lab) = Lab::with_server("", "", "");
    let slow = lab.push_loss("slow");
    let bundle = lab.run("findings bundle 1").stdout;
    assert!(!bundle.contains(lab.scratch.path().to_str().unwrap()), "{bundle}");
    assert!(bundle.len() < 2000, "{bundle}");

    let reader = Lab::watching("");
    reader.add_machine("mine", "nr_cpu: 2");
    reader.file("report.eml", &server.latest().replace('\n', "\r\n"));
    assert_has(
        &reader.error(2, "reproduce report.eml"),
        &format!("the checkout lacks {}", &slow[..12]),
    );
    reader.repository.git(&["fetch", lab.repository.path.to_str().unwrap()]);
    let plan = reader.json("reproduce report.eml --dry-run");
    assert_says(&plan["plan"], "run      slowhound-agent micro pipe");
    assert_says(&plan["warnings"][0], "unlike the lab's (run by the lab's scripts, 8 CPUs)");
    let answer = reader.answer(1, "reproduce report.eml --machine mine --yes --check");
    assert_eq!((&answer["reproduced"], reader.lines_of("builds").len()), (&json!(true), 2));
    assert_near(&answer["results"][0]["change_pct"], -9.1, 0.3);

    // A bundle comes from a stranger.
    let mut risky: serde_json::Value = serde_json::from_str(&bundle).unwrap();
    risky["build"] = json!({ "target": "tinyconfig", "whole": "", "fragment": "", "is_clang": false, "make": { "HOSTCC": "echo" } });
    reader.file("risky.json", &risky.to_string());
    let refused = reader.run("reproduce risky.json");
    assert_eq!(refused.status, 2);
    assert_has(&refused.stderr, "on host  make HOSTCC=echo");
    (risky["build"], risky["case"]["params"]["test"]) = (json!(null), json!("/bin/true x"));
    reader.file("risky.json", &risky.to_string());
    assert_has(&reader.error(2, "reproduce risky.json --dry-run"), "the case's test");
    assert_has(&reader.error(2, "reproduce report.eml --machine mine"), "outside a guest");
    assert_has(&reader.error(2, "reproduce cost/base"), "neither a bundle nor a report");
}
