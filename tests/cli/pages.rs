//! What the pages say is what the lab knows, and no action does harm when it is repeated.

use serde_json::{Value, json};

use crate::support::browser::{Browser, ENTER};
use crate::support::watching::column;
use crate::support::web::Visitor;
use crate::support::{Lab, assert_has, assert_near, assert_says, list, python_peers, wait_for};

const MAINTAINERS: &str = "MEMORY MANAGEMENT\nL:\tlinux-mm@example.org\nF:\tmm/\nF:\tinclude/linux/gfp.h\n\n\
                           MULTIMEDIA CARD\nL:\tlinux-mmc@example.org\nF:\tdrivers/mmc/\n";

fn commit_by(lab: &Lab, address: &str, subject: &str, path: &str, cost: &str) -> String {
    // More than a finding keeps, and before all others.
    (0..20).for_each(|it| drop(lab.file(&format!("arch/{it}"), subject)));
    lab.file(path, subject);
    lab.repository.git(&["add", "arch", path]);
    lab.repository.commit_file(subject, &format!("cost/{address}"), cost);
    lab.repository.git(&[
        "commit",
        "--amend",
        "--no-edit",
        "--author",
        &format!("A B <{address}>"),
    ]);
    lab.serve();
    lab.repository.head()
}

fn release(lab: &Lab, tag: &str) {
    lab.repository.commit_file(&format!("Linux {tag}"), "Makefile", tag);
    lab.repository.tag(tag);
    lab.serve();
}

fn fix(lab: &Lab, culprit: &str, case: &str, gain: i32) -> String {
    lab.repository.slow_down(&format!("mend-{case}"), case, -gain);
    let fix = lab.repository.reword(&format!("{case}: mend it\n\nFixes: {}", &culprit[..12]));
    lab.serve();
    fix
}

#[test]
fn findings_are_found_by_paths_maintainers_whole_words_and_what_people_paste() {
    let lab = Lab::watching("");
    lab.repository.commit_file("Add MAINTAINERS", "MAINTAINERS", MAINTAINERS);
    let first =
        commit_by(&lab, "li@example.org", "memcg: charge twice", "mm/memcontrol.c", "100 pipe\n");
    commit_by(
        &lab,
        "ali@example.org",
        "mmc: twice the charge",
        "drivers/mmc/core.c",
        "100 futex\n",
    );
    commit_by(&lab, "lin@example.org", "gfp: a flag", "include/linux/gfp.h", "100 mmap\n");
    let (_daemon, owner) = lab.visited_by_owner();
    let pasted = format!("q=Fixes:+{}+(%22memcg:+charge+twice%22)", &first[..12]);
    for (filter, ids) in [
        ("subsystem=mm", json!([3, 1])),
        ("subsystem=mmc", json!([2])),
        ("author=li@", json!([1])),
        ("author=li", json!([1])),
        ("q=mm/memcontrol.c", json!([1])),
        ("q=%232", json!([2])),
        ("q=charge+twice", json!([2, 1])),
        ("q=%22charge+twice%22", json!([1])),
        (&pasted, json!([1])),
    ] {
        let found = owner.api(&format!("findings?{filter}"))["findings"].take();
        assert_eq!(
            Value::from_iter(list(&found).iter().map(|it| it["id"].clone())),
            ids,
            "{filter}"
        );
    }
}

#[test]
fn a_history_and_the_summaries_show_what_was_measured_of_losses_and_fixes() {
    let lab = Lab::watching("upstream: true");
    lab.write("noise", "0\n");
    let older = lab.push_loss("older");
    release(&lab, "v1.1");
    let mend = fix(&lab, &older, "pipe", 100);
    let larger = lab.repository.slow_down("larger", "pipe", 200);
    lab.serve();
    let brief = lab.repository.slow_down("brief", "mmap", 100);
    lab.serve();
    fix(&lab, &brief, "mmap", 100);
    lab.repository.slow_down("lasting", "mmap", 50);
    release(&lab, "v1.2");
    release(&lab, "v1.3");
    let (_daemon, owner) = lab.visited_by_owner();
    owner.await_idle_lab();

    let all = owner.api("series?q=pipe")["series"].take();
    let histories =
        list(&all).iter().map(|it| owner.api(&format!("series/{}", it["key"].as_str().unwrap())));
    let history = histories.max_by_key(|it| list(&it["points"]).len()).unwrap();
    assert_eq!(column(&history["steps"], "commit"), [&older, &mend, &larger]);
    for (step, size) in list(&history["steps"]).iter().zip([-9.09, 10.0, -16.67]) {
        assert_near(&step["change_pct"], size, 0.05);
    }
    assert_eq!(history["change_points"], json!([]));
    let key = history["series"]["key"].as_str().unwrap();
    let page = owner.page(&format!("series/{key}"));
    for label in ["fix #1 +10.0%", "#2 -16.7%"] {
        assert_has(&page, label);
    }
    let picked = owner.api(&format!("comparison?series={key}&kernel={mend}&kernel={larger}"));
    assert_eq!(list(&picked["results"]).len(), 2);
    assert_near(&picked["results"][1]["change_pct"], -16.67, 0.05);

    let summary = owner.api("releases/v1.2");
    assert_eq!(column(&summary["fixed"], "commit"), [&older]);
    assert_eq!(owner.api("releases/v1.3")["fixed"], json!([]));
    let loss =
        list(&summary["comparison"]).iter().find(|it| it["metric"] == "micro.mmap.ops_per_sec");
    assert_eq!(list(&loss.unwrap()["findings"]).len(), 1, "{}", summary["comparison"]);

    let is_open = || owner.api("releases/v1.2")["open"].to_string().contains(&larger);
    assert!(is_open());
    lab.json("findings invalid 2 --reason mistaken");
    assert!(!is_open());

    for format in ["csv", "phoronix", "kcidb"] {
        let export = |filter: &str| {
            owner.page(&format!("api/v1/export?kernel=v1.1&kernel=v1.2&format={format}&{filter}"))
        };
        assert_eq!(
            ["", "only=pipe"].map(|it| export(it).contains("futex")),
            [true, false],
            "{format}"
        );
        assert_has(&export("only=pipe"), "pipe");
    }
}

#[test]
fn a_history_has_the_step_of_a_culprit_that_was_found_in_a_branch_and_then_merged() {
    let lab = Lab::watching("upstream: true, branches: ['*']");
    lab.push_harmless("before");
    lab.repository.git(&["checkout", "-b", "topic"]);
    lab.push_loss("slow");
    lab.repository.git(&["checkout", "master"]);
    lab.repository.git(&["merge", "--no-ff", "--no-edit", "topic"]);
    lab.serve();
    let (_daemon, owner) = lab.visited_by_owner();
    let all = owner.api("series?q=pipe")["series"].take();
    let screened = list(&all).iter().find(|it| it["seconds"] == 30.0).unwrap();
    let history =
        owner.api(&format!("series/{}?branch=main:master", screened["key"].as_str().unwrap()));
    assert_eq!(column(&history["steps"], "commit"), [lab.repository.head()]);
}

/// Holds each answer against its route's schema.
const VALIDATE: &str = "import json, sys, jsonschema\n\
    document, answers = json.load(open(sys.argv[1]))\n\
    for route, answer in answers:\n \
    schema = document['paths']['/api/v1/' + route]['get']['responses']['200']['content']['application/json']['schema']\n \
    for error in jsonschema.Draft202012Validator({**schema, 'components': document['components']}).iter_errors(answer):\n  \
    print(route, list(error.path), error.message[-200:])";

fn submit(lab: &Lab, visitor: &Visitor, name: &str) -> Value {
    lab.repository.git(&["checkout", "--detach", "master"]);
    lab.repository.slow_down(name, "futex", 100);
    let patches =
        lab.repository.git(&["format-patch", "--stdout", "--base=master", "master.."]) + "\n";
    let (status, answer) = visitor.post("api/v1/requests", &json!({ "mbox": patches }).to_string());
    assert_eq!(status, 201, "{answer}");
    answer.parse().unwrap()
}

#[test]
fn submissions_and_imports_have_their_pages_and_every_answer_has_its_type() {
    let lab = Lab::watching("");
    lab.add_machine("scripted", "nr_cpu: 8\nuntrusted: true");
    lab.watch("upstream: true", "submissions: {jobs: [three], machines: [scripted]}");
    lab.push_loss("slow");
    release(&lab, "v1.1");
    for (name, level) in [("a", 10), ("b", 20)] {
        lab.file("runs.csv", &format!("system,benchmark,unit,better,value\n{name},t,s,lower,{level}\n{name},t,s,lower,{level}.5\n"));
        lab.json("import runs.csv");
    }
    let (_daemon, owner) = lab.visited_by_owner();
    let submitter = Visitor::at(&owner.url).bearing(&lab.token("submitter"));
    owner.await_idle_lab();
    let mut filed = vec![submit(&lab, &submitter, "one")];
    wait_for("the answer", || {
        owner.page("submissions/1").contains("has a regression").then_some(())
    });
    lab.hold("on-run", "true");
    filed.extend(["two", "three", "four"].map(|name| submit(&lab, &submitter, name)));
    lab.await_hold();
    let request = |place: usize| format!("requests/{}", filed[place]["request"]);
    let ends =
        [1, 2, 3].map(|it| owner.api(&request(it))["queue"]["ends_in_seconds"].as_f64().unwrap());
    assert!(ends[0] < ends[1] && ends[1] < ends[2], "{ends:?}");
    for place in [3, 2, 1] {
        assert_eq!(submitter.post(&format!("api/v1/{}/cancel", request(place)), "").0, 200);
    }
    assert_has(&owner.page("submissions/3"), "The test was cancelled");
    lab.remove("hold");
    let page = owner.page("submissions/1");
    for part in ["the token submitter", "futex: one", "href=\"findings/2\"", "/logs\""] {
        assert_has(&page, part);
    }
    assert_has(&owner.page("submissions"), "futex: three");
    assert_has(&owner.page("imports"), "runs.csv");
    assert_has(&owner.page("comparison?import=%231,+2+&min_effect=2,5%25&request="), "+97.6%");

    let document = owner.api("openapi.json");
    let series = owner.api("series")["series"][0]["key"].as_str().unwrap().to_owned();
    let mut answers = vec![json!(["requests/{id}", owner.api(&request(0))])];
    for (path, route) in document["paths"].as_object().unwrap() {
        let (name, content) = (
            &path["/api/v1/".len()..],
            &route["get"]["responses"]["200"]["content"]["application/json"],
        );
        if content.is_null() || name == "openapi.json" || name == "inbox/{id}" {
            continue;
        }
        assert!(content["schema"]["$ref"].is_string(), "{name} has no type");
        let query =
            if ["comparison", "export"].contains(&name) { "?kernel=v1.0&kernel=v1.1" } else { "" };
        let address =
            name.replace("{id}", "1").replace("{key}", &series).replace("{tag}", "v1.1") + query;
        answers.push(json!([name, owner.api(&address)]));
    }
    assert!(answers.len() > 15);
    assert_eq!(
        python_peers(
            VALIDATE,
            &[&lab.file("answers.json", &json!([document, answers]).to_string())]
        ),
        ""
    );
}

#[test]
fn forms_keep_what_was_typed_and_a_second_click_does_no_harm() {
    let lab = Lab::watching("");
    lab.push_loss("slow");
    lab.repository.slow_down("other", "futex", 100);
    lab.serve();
    let ((_daemon, url), token) = (lab.listening(), lab.token("owner"));
    let browser = Browser::start(&lab, true, 1280);
    let sign_in = |then: &str| {
        browser.write("[name=token]", &format!("{token} {ENTER}"));
        browser.await_text(then);
    };
    browser.open(&format!("{url}/login?next=machines/scripted"));
    sign_in("It is not reserved");
    let machine = || {
        list(&lab.json("machines")["machines"])
            .iter()
            .find(|it| it["name"] == "scripted")
            .unwrap()
            .clone()
    };
    let noise = machine()["noise_pct"].take();
    assert!(noise.is_number());
    browser.write("#reservation [name=reason]", "a new disk");
    browser.press("Reserve scripted", "a new disk");
    browser.press("End its reservation", "It is not reserved");
    lab.json("machines release scripted");
    assert_eq!(machine()["noise_pct"], noise);
    lab.json("machines reserve scripted --for somebody --reason 'a new fan'");
    lab.json("machines quarantine scripted --reason 'it is hot'");
    browser.open(&format!("{url}/machines/scripted"));
    browser.await_text("it is hot");
    browser.press("End its quarantine", "It is not quarantined");
    assert_says(&machine()["reservation_reason"], "a new fan");
    lab.json("machines release scripted --reservation");

    browser.open(&format!("{url}/findings/2"));
    browser.write("[name=of]", "#9 ");
    browser.press("Mark duplicate", "here is no finding 9");
    assert_eq!(browser.value("document.querySelector('[name=of]').value"), "#9 ");
    lab.json("tokens sign-out");
    browser.press("Mark duplicate", "Sign in with a token");
    browser.press("Sign in with a token", "A token shows");
    sign_in("Duplicate of finding");
    browser.write("[name=of]", "#1 ");
    browser.press("Mark duplicate", "uplicate of finding 1");

    lab.hold("on-run", "true");
    lab.repository.harmless("more", 1);
    let owner = Visitor::at(&url).bearing(&token);
    assert_eq!(owner.post("api/v1/trees/main/poll", "").0, 202);
    lab.await_hold();
    browser.open(&format!("{url}/requests/{}", owner.api("requests")["requests"][0]["id"]));
    browser.await_text("Place 1 in the queue");
    browser.write("#request a", "");
    assert_eq!(browser.count("#request :focus"), 1);
    lab.remove("hold");
    browser.await_text("It took");
}
