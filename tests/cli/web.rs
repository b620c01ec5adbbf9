//! Pages and the API over HTTP: who may see and do what, and the limits.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::watching::{START, TREE, column};
use crate::support::web::Visitor;
use crate::support::{Lab, Repository, assert_has, cache, list, python_peers, wait_for};
use slowhound_store::testing::Cluster;

const HOSTILE: &str = "pipe: <img src=x onerror=alert(1)> \"&\" ]]>";

/// `main` is public and has finding 1. All that only the private tree has is called `hush`.
fn settings(more: &str) -> String {
    format!(
        "trees:\n- {{name: main, url: ../repo, {TREE}, upstream: true, visibility: public}}\n\
         - {{name: hush, url: ../hush, jobs: [hush], machines: [hush], mail_to: [hush@example.org]}}\n{more}"
    )
}

/// With the hash of the private tree's culprit.
fn lab_with_a_private_tree(more: &str) -> (Lab, String) {
    let lab = Lab::watching("");
    lab.add_machine("hush", "nr_cpu: 2");
    lab.write("jobs/hush.yaml", "runtime: 1s\nmicro: {test: brk}\n");
    lab.write("on-run", "echo '<script>alert(1)</script>'\n");
    let private = lab.fork("hush");
    lab.settings(&settings(more));
    lab.repository.commit_file(HOSTILE, "cost/slow", "100 pipe\n");
    lab.repository.harmless("late", 1);
    lab.repository.tag("v1.1");
    lab.serve();
    let culprit = private.slow_down("hush", "brk", 100);
    private.tag("v1.0.1");
    lab.serve();
    (lab, culprit)
}

fn message_of((status, body): (u32, String)) -> (u32, String) {
    let error = serde_json::from_str::<Value>(&body).expect(&body)["error"].take();
    assert!(error["code"].is_string(), "{body}");
    (status, error["message"].as_str().unwrap().to_owned())
}

#[test]
fn a_private_tree_is_invisible_without_a_token_and_outside_text_stays_text() {
    let postgres = Cluster::new();
    let (lab, culprit) = lab_with_a_private_tree(&format!("database: '{}'\n", postgres.url()));
    let daemon = lab.daemon("--listen 0.0.0.0:0");
    let line = lab.await_log("listening on ", 1);
    let url = line.rsplit(' ').next().unwrap().replace("0.0.0.0", "127.0.0.1");
    let (stranger, token) = (Visitor::at(&url), lab.token("owner"));
    let owner = stranger.bearing(&token);
    owner.await_idle_lab();
    let request = owner.api("findings/2")["request"].take();
    let series = owner.api("series?q=hush")["series"][0]["key"].take();
    let series = series.as_str().unwrap();

    let lists = [
        "findings",
        "requests",
        "status",
        "machines",
        "series",
        "releases",
        "releases/v1.1",
        "findings/1/evidence",
        "findings/1/report",
    ];
    let seen_by = |visitor: &Visitor| {
        let mut all = visitor.crawl();
        let paths = lists.map(|it| format!("api/v1/{it}")).into_iter().chain(["metrics".into()]);
        all.extend(paths.map(|it| (it.clone(), visitor.page(&it))));
        all
    };
    // The owner comes first, so that whatever is kept for the next visitor has the secrets.
    let (all, public) = (seen_by(&owner), seen_by(&stranger));
    for path in [
        "",
        "findings",
        "findings.atom",
        "requests",
        "machines",
        "series",
        "releases",
        "metrics",
        "api/v1/status",
    ] {
        assert!(all[path].contains("hush"), "{path}");
    }
    for (path, page) in &public {
        let scratch = lab.scratch.path().to_str().unwrap();
        let secrets = ["hush", "brk", "v1.0.1", &culprit[..12], "perf@example.org", scratch];
        assert_eq!(secrets.iter().find(|it| page.contains(*it)), None, "{path}");
    }
    assert_eq!([&owner, &stranger].map(|it| it.api("findings")["total"].take()), [2, 1]);
    assert_has(&public["metrics"], "slowhound_findings{state=\"open\"} 1.0");
    assert_has(&public["findings/1"], "pipe: &lt;img src=x onerror=alert(1)&gt;");
    for (path, page) in all.iter().filter(|it| it.1.to_lowercase().starts_with("<!doctype")) {
        assert!(!page.contains("<img src=x") && !page.contains("<script>"), "{path}");
    }
    let reader = "import sys, xml.etree.ElementTree as tree\nfor it in tree.parse(sys.argv[1]).findall('{*}entry/{*}title'): print(it.text)";
    let titles = python_peers(reader, &[&lab.file("feed", &public["findings.atom"])]);
    assert!(titles.lines().count() == 1 && titles.trim_end().ends_with(HOSTILE), "{titles}");

    let log = owner.api(&format!("requests/{request}/logs"))["files"][0].take();
    let private = [
        "findings/2",
        "findings/2/report",
        "findings/2/bundle",
        "findings/2/build.log",
        "api/v1/findings/2",
        "api/v1/findings/2/evidence",
        "releases/v1.0.1",
        "api/v1/releases/v1.0.1",
        &format!("requests/{request}"),
        &format!("requests/{request}/logs/{}", log.as_str().unwrap()),
        &format!("api/v1/requests/{request}/boots"),
        &format!("api/v1/export?request={request}"),
        &format!("comparison?kernel={culprit}"),
        &format!("api/v1/export?kernel={}", &culprit[..12]),
        &format!("series/{series}"),
    ];
    for path in private {
        assert_eq!([stranger.get(path).0, owner.get(path).0], [404, 200], "{path}");
    }
    assert_eq!(
        stranger.get("api/v1/findings/2").1.replace('2', "9"),
        stranger.get("api/v1/findings/9").1
    );
    assert_eq!([stranger.get("outbox").0, stranger.get("api/v1/outbox/1").0], [401, 401]);

    // The private tree alone has the public culprit now, and mends it.
    let (public_tree, private) =
        (&lab.repository, Repository { path: lab.scratch.path().join("hush") });
    let slow = owner.api("findings/1")["commit"].as_str().unwrap().to_owned();
    private.git(&["pull", "--no-rebase", "--no-edit", "--no-tags", "origin", "master"]);
    let fix = private.commit_file(&format!("hush it\n\nFixes: {slow}"), "cost/slow", "0 pipe\n");
    public_tree.git(&["reset", "--hard", "v1.0"]);
    public_tree.git(&["tag", "-d", "v1.1"]);
    daemon.signal(Signal::HUP);
    wait_for("the fix", || (owner.api("findings/1")["state"] == "fixed").then_some(()));
    for path in ["findings/1", "api/v1/findings", "api/v1/requests", "findings/1/report"] {
        let page = stranger.page(path);
        assert!(!["hush", &fix[..12], "taken back"].iter().any(|it| page.contains(it)), "{page}");
    }

    lab.settings(
        &settings(&format!("database: '{}'\n", postgres.url())).replace("public", "private"),
    );
    daemon.signal(Signal::HUP);
    wait_for("the new settings", || (stranger.api("findings")["total"] == 0).then_some(()));
    assert_eq!([stranger.get("findings/1").0, stranger.get("requests/1").0], [404, 404]);
    assert_has(&stranger.page(""), "No tree is public");
}

#[test]
fn a_write_takes_the_right_token_and_a_form_must_be_the_labs_own() {
    let lab = Lab::watching("");
    lab.push_loss("slow");
    let ((_daemon, local), [owner, submitter]) =
        (lab.visited(), ["owner", "submitter"].map(|role| lab.token(role)));
    assert!(!lab.sql("SELECT * FROM tokens").contains(&owner));

    let (reader, browser) = (local.bearing(&submitter), local.signed_in(&owner));
    assert_eq!([local.get("findings/1").0, reader.get("findings/1").0], [404, 200]);
    assert_eq!(reader.get("outbox").0, 403);
    let held =
        |visitor: &Visitor| visitor.api("findings/1/evidence")["mails"].as_array().unwrap().len();
    assert_eq!([held(&browser), held(&reader)], [1, 0]);
    let misspelt = local
        .bearing(&owner)
        .post("api/v1/findings/1/state", r#"{"state": "invalid", "reson": "x"}"#);
    assert_has(&message_of(misspelt).1, "unknown field `reson`");

    let paths = local.api("openapi.json")["paths"].take();
    let routes = paths.as_object().unwrap().iter();
    let writes = Vec::from_iter(routes.filter(|it| it.1["post"].is_object()).map(|it| it.0));
    assert!(writes.len() >= 9, "{writes:?}");
    for route in writes {
        let path = route[1..]
            .replace("{id}", "1")
            .replace("{decision}", "drop")
            .replace("{name}", "scripted")
            .replace("{tree}", "main");
        let statuses = [&local, &browser, &local.bearing("wrong"), &local.bearing(&submitter)]
            .map(|it| message_of(it.post(&path, "{}")).0);
        let for_submitter = match &*path {
            "api/v1/requests" => 400,
            // Only the forge's secret counts there.
            "api/v1/forges/{forge}/webhook" => 401,
            _ => 403,
        };
        assert_eq!(statuses, [401, 401, 401, for_submitter], "{path}");
    }

    let key = browser.form_key();
    for form in [
        "findings/1/state",
        "outbox/1/drop",
        "inbox/1/drop",
        "machines/scripted/state",
        "requests/1/cancel",
        "logout",
    ] {
        let own = format!("key={key}&state=invalid");
        assert_eq!(browser.post(form, &own.replace(&key, "guess")).0, 403, "{form}");
        for foreign in ["Origin: http://127.0.0.1:1", "Sec-Fetch-Site: same-site"] {
            assert_eq!(browser.with(foreign).post(form, &own).0, 403, "{form}");
        }
    }
    let foreign = local.with("Sec-Fetch-Site: cross-site");
    assert_eq!(foreign.post("login", &format!("token={owner}")).0, 403);
    let form = format!("token={owner}&next=https://example.org/");
    let entered = local.ask("login", &["--include", "-d", &form]).1;
    assert_has(&entered, "location: ./\r");
    assert_has(&entered, "HttpOnly; SameSite=Lax");
    assert_eq!(lab.finding()["state"], "open");
    assert_eq!(lab.mails()[0]["state"], "held");
    assert_eq!(browser.post("findings/1/state", &format!("key={key}&state=invalid")).0, 303);
    assert_eq!(reader.api("findings?state=invalid")["total"], 1);
    lab.json("tokens revoke owner");
    assert_eq!(browser.post("findings/1/state", &format!("key={key}&state=open")).0, 401);

    let request = &lab.finding()["request"];
    let (logs, directory) =
        (format!("requests/{request}/logs"), lab.root.join(format!("state/boots/{request}")));
    symlink(&lab.root, directory.join("up")).unwrap();
    symlink(lab.root.join("slowhound.yaml"), directory.join("link")).unwrap();
    let absolute = lab.root.join("slowhound.yaml").to_str().unwrap().replace(' ', "%20");
    for name in [
        "../../../slowhound.yaml",
        "..%2f..%2f..%2fslowhound.yaml",
        "up/slowhound.yaml",
        "link",
        &absolute,
    ] {
        assert_eq!(reader.get(&format!("{logs}/{name}")).0, 404, "{name}");
    }
    fs::write(directory.join("long.html"), format!("{}<b>the end", "x".repeat(9 << 20))).unwrap();
    let long = reader.ask(&format!("{logs}/long.html"), &["--include"]).1;
    assert!(long.len() < (8 << 20) + 1000 && long.ends_with("<b>the end"));
    for part in ["content-type: text/plain", "nosniff", "[The first 1.0M are left out.]"] {
        assert_has(&long[..1000], part);
    }

    let (mut ids, mut cursor) = (Vec::new(), json!(1000));
    while !cursor.is_null() {
        let mut page = reader.api(&format!("requests?limit=2&cursor={cursor}"));
        ids.extend(list(&page["requests"]).iter().map(|it| it["id"].to_string()));
        cursor = page["next"].take();
    }
    assert_eq!(ids.join("\n"), lab.sql("SELECT id FROM requests ORDER BY id DESC"));
    let hash = &lab.finding()["commit"].as_str().unwrap()[..8].to_owned();
    let filters = [
        "tree=main",
        "subsystem=PIPE",
        "author=author@",
        "suite=micro",
        "kind=regression",
        &format!("q=Slow+{hash}"),
    ];
    for filter in filters {
        let other =
            if filter.starts_with("kind") { "kind=build".to_owned() } else { format!("{filter}x") };
        let total = |it| reader.api(&format!("findings?{it}"))["total"].take();
        assert_eq!([filter, &other].map(total), [1, 0], "{filter}");
    }
}

#[test]
fn an_empty_lab_says_what_to_do_and_every_refusal_has_one_shape() {
    let lab = Lab::bare();
    lab.write("slowhound.yaml", "requests_per_minute: 100\nproxied: true\n");
    lab.set_time(START);
    let ((_daemon, stranger), token) = (lab.visited(), lab.token("owner"));
    let owner = stranger.bearing(&token);
    let pages = owner.crawl();
    for path in ["", "findings", "series", "comparison", "releases", "requests", "outbox"] {
        assert_has(&pages[path], "class=\"empty\"");
    }
    assert_eq!(
        [&owner, &stranger].map(|it| column(&it.api("machines")["machines"], "name").len()),
        [7, 0]
    );
    assert_eq!(lab.json("schema api"), stranger.api("openapi.json"));

    let long = format!("findings?q={}", "x".repeat(5000));
    for (path, status, cause) in [
        ("nothing", 404, "nothing at this address"),
        ("findings/x", 400, "`x`"),
        ("findings/7", 404, "there is no finding 7"),
        ("findings?limit=201", 400, "from 1 to 200"),
        ("findings?limit=many", 400, "limit"),
        ("findings?stat=open", 400, "`state`"),
        ("findings?state=opne", 400, "`open`"),
        ("findings?q=%00", 400, "control character"),
        ("findings/1/state", 405, "method not allowed"),
        ("comparison?request=1&hide_noisy=NaN", 400, "`hide_noisy` must be a percentage"),
        (&long, 414, "4096 bytes"),
    ] {
        let refusal = message_of(owner.get(&format!("api/v1/{path}")));
        assert!(refusal.0 == status && refusal.1.contains(cause), "{path}: {refusal:?}");
    }
    let (status, page) = owner.get("comparison?kernel=%3Cb%3E");
    assert_eq!(status, 404, "{page}");
    assert_has(&page, "no sample of &lt;b&gt;");
    assert_has(&page, "value=\"&lt;b&gt;\"");

    // No byte of the body is ever sent.
    for (path, bytes) in [("api/v1/requests", 26 << 20), ("login", 17 << 10)] {
        let (mut stream, mut answer) =
            (TcpStream::connect(&stranger.url["http://".len()..]).unwrap(), [0; 12]);
        write!(stream, "POST /{path} HTTP/1.1\r\nHost: lab\r\nAuthorization: Bearer {token}\r\nContent-Length: {bytes}\r\n\r\n").unwrap();
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 413");
    }

    let eager = stranger.with("X-Forwarded-For: 192.0.2.9, 192.0.2.1");
    let answers = eager.ask("healthz?[1-101]", &["--no-globoff", "--include"]).1;
    assert_eq!(answers.matches("200 OK").count(), 100);
    assert_eq!(answers.matches("retry-after: 60").count(), 1);
    assert_eq!(stranger.with("X-Forwarded-For: 192.0.2.9").get("healthz").0, 200);
    lab.set_time(START + 60);
    assert_eq!(eager.get("healthz").0, 200);
}

#[test]
#[ignore = "sends thousands of requests"]
fn schemathesis_finds_no_server_error_and_no_answer_that_the_document_lacks() {
    let (lab, _) = lab_with_a_private_tree("requests_per_minute: 100000000\n");
    let ((_daemon, visitor), token) = (lab.visited(), lab.token("owner"));
    let series = visitor.api("series")["series"][0]["key"].take();
    let known = format!(
        "[parameters]\n\"path.id\" = 1\n\"path.key\" = {series}\n\"path.tag\" = \"v1.1\"\n\"path.name\" = \"scripted\"\n\"path.tree\" = \"main\"\n"
    );
    // As a stranger; as the owner with made-up names; and with names that the lab has.
    for (header, names) in [
        ("Accept: */*".to_owned(), ""),
        (format!("Authorization: Bearer {token}"), ""),
        (format!("Authorization: Bearer {token}"), &known),
    ] {
        lab.file("schemathesis.toml", names);
        let mut run = Command::new(cache().join("test-peers/bin/schemathesis"));
        run.current_dir(&lab.repository.path)
            .env("NO_PROXY", "*")
            .args(["run", &format!("{}/api/v1/openapi.json", visitor.url)]);
        run.args(["--header", &header, "--seed=1", "--max-examples=50", "--continue-on-failure"]);
        run.arg("--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance");
        assert!(run.status().expect("run scripts/install-test-peers schemathesis").success());
    }
    assert!(!lab.lines_of("serve.log").concat().contains("panicked"));
}
