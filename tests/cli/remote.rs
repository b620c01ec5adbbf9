//! Commands with `--remote`, beside the same ones on the lab's host.

use crate::support::{Lab, assert_has, free_port};

#[test]
fn a_command_says_the_same_of_a_remote_lab_and_changes_it_with_an_owners_token() {
    let lab = Lab::watching("upstream: true, visibility: public");
    lab.repository.harmless("early", 2);
    lab.repository.slow_down("slow", "pipe", 100);
    lab.repository.tag("v1.1");
    lab.serve();
    let ((_daemon, visitor), token, elsewhere) = (lab.visited(), lab.token("owner"), Lab::bare());
    let visitor = visitor.bearing(&token);
    visitor.await_idle_lab();
    let remote = |token: &str, line: &str| {
        elsewhere.run_with_env(
            "SLOWHOUND_TOKEN",
            token,
            &format!("{line} --remote {}", visitor.url),
        )
    };
    let request = &lab.finding()["request"];
    let same = [
        "findings list",
        "findings list --state fixed",
        "findings bundle 1",
        "machines",
        "inbox",
        "summary v1.1 --format markdown",
        "summary 1.1 --public",
        &format!("status {request}"),
        &format!("boots {request}"),
        &format!("export --request {request} --format csv"),
    ];
    for line in same.iter().flat_map(|it| [(*it).to_owned(), format!("{it} --json")]) {
        let ran = remote(&token, &line);
        assert_eq!((ran.status, ran.stdout), (0, lab.run(&line).stdout), "{line}: {}", ran.stderr);
    }
    let analyze = "analyze --kernel v1.0 --kernel v1.1 --only pipe --hide-noisy --false-share 1%";
    assert_eq!(remote(&token, &format!("{analyze} --json")).json_with_status(0), lab.json(analyze));
    assert_eq!(remote(&token, "outbox").stdout, lab.run("outbox").stdout);
    assert_eq!(
        remote(&token, "status").stdout.split_once('\n').unwrap().1,
        lab.run("status").stdout.split_once('\n').unwrap().1
    );
    assert_has(&remote(&token, "findings show 1").stdout, "Finding 1 (open): [main:");
    assert_has(&remote(&token, "outbox show 1").stdout, "Subject: ");
    assert_has(&remote(&token, "history main:master").stdout, "micro.pipe.ops_per_sec");
    let log = remote(&token, &format!("logs {request}")).stdout;
    assert_eq!(visitor.get(&log.lines().next().unwrap()[visitor.url.len() + 1..]).0, 200);

    assert_has(&remote("", "findings accept 1 --reason fine").stderr, "set SLOWHOUND_TOKEN");
    for line in
        ["findings accept 1 --reason fine", "outbox drop 1", "machines reserve scripted --for me"]
    {
        remote(&token, &format!("{line} --json")).json_with_status(0);
    }
    assert_eq!(lab.finding()["state"], "accepted");
    assert_eq!(lab.mails()[0]["state"], "dropped");
    assert_eq!(lab.json("status")["machines"][0]["reserved_for"], "me");
    for (line, cause) in [
        ("findings show 9", "there is no finding 9"),
        ("cancel 1", "is finished already"),
        ("gc", "does not take --remote"),
        ("machines check scripted", "does not take --remote"),
        ("analyze results.csv", "reads no file"),
    ] {
        let ran = remote(&token, line);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{line}: {}", ran.stderr);
    }
    let unreachable = format!("status --remote http://127.0.0.1:{}", free_port());
    assert_has(&elsewhere.error(3, &unreachable), "cannot reach the lab");
    assert!(!elsewhere.root.exists());
}
