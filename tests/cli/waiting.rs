//! Nothing waits for something unrelated.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::{env, io, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::smtp::{Server, header};
use crate::support::watching::{DAY, HOUR, START, TREE, column};
use crate::support::{Lab, assert_has, wait_for};

/// Passes so many connections on to the address, and answers no later one. Returns its port, and
/// those connections.
fn hanging_after(passed: usize, address: &str) -> (u16, Receiver<TcpStream>) {
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), address.to_owned());
    let (port, (hang, hung)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for client in listener.incoming().flatten().take(passed) {
            let server = TcpStream::connect(&address).unwrap();
            for ends in [[&client, &server], [&server, &client]] {
                let [mut from, mut to] = ends.map(|it| it.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
        listener.incoming().flatten().try_for_each(|client| hang.send(client))
    });
    (port, hung)
}

#[test]
fn a_remote_that_hangs_holds_up_only_its_own_tree_and_shows_in_the_status() {
    // The first connection lists its refs, and the second fetches them.
    for answered in [0, 1] {
        let (server, lab) = Lab::with_server("", "", "");
        let (_remote, url) = lab.fork("other").served();
        let (port, hung) = hanging_after(answered, url.split('/').nth(2).unwrap());
        let other = format!("}}\n- {{name: other, url: 'git://127.0.0.1:{port}/other', {TREE}");
        lab.mail_through(&server, &other, "", "");
        let daemon = lab.daemon("");
        let _connection = wait_for("the remote to hang", || hung.try_recv().ok());

        let slow = lab.repository.slow_down("slow", "pipe", 100);
        daemon.signal(Signal::HUP);
        let report = wait_for("the report", || server.received().pop());
        assert_has(&header(&report, "Subject"), &slow[..12]);
        let trees = lab.json("status")["trees"].take();
        assert_eq!(trees[0]["fetching_since"], json!(null));
        assert_eq!(trees[1]["fetching_since"], START);
        assert_has(&lab.run("status").stdout, "The tree other is being fetched");
        daemon.end_with(Signal::TERM);
        assert_eq!(lab.json("status")["trees"][1]["fetching_since"], json!(null));
    }
}

/// The mail as the command leaves it. It fails if the command does not end.
fn approve(lab: &Lab, mail: i64) -> Value {
    let mut command = lab.start(&format!("outbox approve {mail} --json"));
    wait_for("the approval", || command.0.as_mut().unwrap().try_wait().unwrap());
    command.finish().json_with_status(0)["mails"][0].take()
}

/// Each has a report that is held.
fn with_findings(smtp_port: u16, cases: &[&str]) -> Lab {
    let lab = Lab::watching("");
    lab.watch("", &format!("mail: {{smtp: 'smtp://127.0.0.1:{smtp_port}'}}"));
    for case in cases {
        lab.repository.slow_down(case, case, 100);
    }
    lab.serve();
    lab
}

#[test]
fn approving_mail_waits_for_no_benchmark() {
    let server = Server::stopped().start();
    let lab = with_findings(server.port, &["pipe"]);
    lab.repository.harmless("a", 1);
    lab.hold("on-run", "true");
    let _daemon = lab.daemon("");
    lab.await_hold();
    lab.set_time(START + HOUR);
    assert_eq!(approve(&lab, 1)["state"], "queued");

    lab.remove("hold");
    lab.set_time(START + 2 * HOUR);
    assert_has(&wait_for("the report", || server.received().pop()), "pipe: pipe");
}

#[test]
fn approving_mail_waits_for_no_mail_server() {
    let (port, hung) = hanging_after(0, "");
    let lab = with_findings(port, &["pipe", "mmap"]);
    let (_daemon, _) = lab.listening();
    approve(&lab, 1);
    lab.set_time(START + HOUR);
    let _connection = wait_for("the server to hang", || hung.try_recv().ok());
    for mail in [2, 1] {
        let approved = approve(&lab, mail);
        assert_eq!([&approved["state"], &approved["last_error"]], [&json!("queued"), &json!(null)]);
    }
}

#[test]
fn a_clock_that_was_once_ahead_uses_up_neither_the_daily_cap_nor_a_budget() {
    let (server, lab) = Lab::with_server("", "daily_cap: 1", "");
    lab.set_time(START + 365 * DAY);
    lab.push_loss("first");
    lab.set_time(START + 3 * DAY);
    lab.repository.slow_down("second", "mmap", 100);
    lab.serve();
    assert_eq!(server.received().len(), 2);

    let lab = Lab::watching("budget: 1ms");
    lab.set_time(START + 365 * DAY);
    lab.push_harmless("a");
    let states = || column(&lab.json("status")["queue"], "state").join(" ");
    assert_eq!(states(), "over-budget");
    lab.set_time(START + 3 * DAY);
    assert_eq!(states(), "waiting");
    assert!(lab.serve().2 > 0);
}

#[test]
fn a_push_takes_as_many_calls_of_git_with_several_open_findings_as_with_one() {
    let lab = Lab::watching("upstream: true");
    lab.script("bin/git", "echo \"$*\" >> \"${0%/*}/calls\"\nPATH=${PATH#*:} exec git \"$@\"");
    let path = format!("{}:{}", lab.root.join("bin").display(), env::var("PATH").unwrap());
    let calls_for_push = |name: &str| {
        lab.repository.harmless(name, 1);
        lab.write("bin/calls", "");
        let ran = lab.run_with_env("PATH", &path, "serve --once --json");
        assert_eq!(ran.json_with_status(0)["requests"], json!([]));
        lab.lines_of("bin/calls")
    };
    lab.push_loss("first");
    let with_one = calls_for_push("a");
    for (name, case) in [("second", "futex"), ("third", "mmap"), ("fourth", "pipe")] {
        lab.repository.slow_down(name, case, 100);
    }
    lab.serve();
    assert_eq!(lab.open_losses().len(), 4);
    let with_four = calls_for_push("b");
    assert!(!with_one.is_empty());
    assert!(with_four.len() <= with_one.len(), "{with_one:#?} {with_four:#?}");
}
