//! The limits that take a guest, a sandbox or a daemon, under a cap on memory and processor time.
//! `make bench-limits` has those on files.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::{env, fs};

use crate::support::{Background, Lab, SCRIPTED, assert_has, assert_says, kernel, wait_for};

fn capped(process: Background) -> Background {
    let mut prlimit = Command::new("prlimit");
    prlimit.args(["--as=4294967296", "--cpu=60", "--pid", &process.id().to_string()]);
    assert!(prlimit.status().unwrap().success());
    process
}

#[test]
fn a_guest_or_a_script_that_floods_its_console_is_ended() {
    let lab = Lab::scripted_in("lab");
    let flood = "head -c 40M /dev/zero | tr '\\0' x";
    lab.script(
        "bin/qemu-system-x86_64",
        &format!("case $* in --version | '-M none '*) exec echo 1; esac\n{flood} > console.log; sleep 600"),
    );
    let mut run = lab.command(&format!("run {} --job smoke --json", kernel("stock")));
    run.env("PATH", format!("{}/bin:{}", lab.root.display(), env::var("PATH").unwrap()));
    let answer = capped(Background(run.spawn().ok())).finish().json_with_status(0);
    assert_says(&answer["failures"][0]["summary"], "flooded its console");

    lab.script("lab-run", &format!("{flood}; sleep 600"));
    let ran = capped(lab.start(&format!("run HEAD {SCRIPTED}"))).finish();
    assert_eq!(ran.status, 3);
    assert_has(&ran.stderr, "`./lab-run` printed over 32M");
}

#[test]
#[ignore = "writes 2 GiB"]
fn a_sandbox_hands_out_no_more_than_its_limit() {
    let lab = Lab::watching("upstream: true");
    lab.script("my-build", "truncate -s 1T \"$SLOWHOUND_IMAGE\"");
    lab.add_machine("scripted", "untrusted: true");
    let fork = lab.fork("topic");
    fork.commit("large", 0);
    lab.file("../mbox", &fork.series("v1.0", "--base=v1.0").concat());
    let submit = lab.start("submit --mbox ../mbox --job three --machine scripted --wait");
    assert_has(&capped(submit).finish().stdout.replace('\n', " "), "output is over 2G");
}

#[test]
fn slow_large_and_many_requests_are_refused_and_the_lab_goes_on() {
    let lab = Lab::watching("visibility: public");
    lab.repository.commit("a", 0);
    lab.serve();
    let (daemon, visitor) = lab.visited();
    let (_daemon, token) = (capped(daemon), lab.token("owner"));
    let send = |text: &str| {
        let mut stream = TcpStream::connect(&visitor.url["http://".len()..]).unwrap();
        let _ = stream.write_all(text.as_bytes());
        stream
    };
    // Empty if the connection was only closed.
    let status_of = |stream: TcpStream| {
        let mut answer = String::new();
        let _ = stream.take(12).read_to_string(&mut answer);
        answer.replace("HTTP/1.1 ", "")
    };
    let head = "GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n";
    assert_eq!(status_of(send(&format!("{head}X: {}\r\n\r\n", "x".repeat(33 << 10)))), "431");
    let sources = ["request=1"; 17].join("&");
    let (status, refusal) = visitor.get(&format!("api/v1/comparison?{sources}"));
    assert!(status == 400 && refusal.contains("16"), "{refusal}");

    fs::write(lab.root.join("state/boots/1/2-1/run.log"), "line\n".repeat(4 << 20)).unwrap();
    let owner = visitor.bearing(&token);
    let log = owner.page("requests/1/logs/2-1/run.log");
    assert!((8 << 20..9 << 20).contains(&log.len()), "{}", log.len());

    // One address has 12 requests at once, and 32 connections.
    let bodiless = "POST /login HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\n";
    let posting: Vec<TcpStream> = (0..20).map(|_| send(bodiless)).collect();
    let mut statuses: Vec<String> = posting.into_iter().map(status_of).collect();
    statuses.sort();
    statuses.dedup();
    assert_eq!(statuses, ["408", "429"]);
    let idle: Vec<TcpStream> = (0..32).map(|_| send(head)).collect();
    assert_eq!(status_of(send(&format!("{head}\r\n"))), "");
    assert!(idle.into_iter().map(status_of).all(|status| status != "200"));
    wait_for("room", || (visitor.get("healthz").0 == 200).then_some(()));
}

#[test]
fn clients_that_never_read_are_cut_off() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "requests_per_minute: 100000\n");
    let (_daemon, visitor) = lab.visited();
    let ask_much = |_| {
        let mut stream = TcpStream::connect(&visitor.url["http://".len()..]).unwrap();
        let request = "GET /api/v1/openapi.json HTTP/1.1\r\nHost: lab\r\n\r\n";
        stream.write_all(request.repeat(300).as_bytes()).unwrap();
        stream
    };
    // They have all the connections of their address.
    let _stalled: Vec<TcpStream> = (0..32).map(ask_much).collect();
    assert_eq!(visitor.get("healthz").0, 0);
    wait_for("room", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        (visitor.get("healthz").0 == 200).then_some(())
    });
}
