//! The main paths through the pages, in real Chromium.

use serde_json::json;

use crate::support::browser::{Browser, ENTER, LEFT, TAB};
use crate::support::smtp::Server;
use crate::support::web::Visitor;
use crate::support::{Lab, assert_has, assert_says, wait_for};

const SUBJECT: &str = "pipe: <script>alert(1)</script> & <b>bold</b>";

#[test]
fn a_reader_explores_a_finding_and_its_history_and_the_owner_settles_it() {
    let smtp = Server::stopped().start();
    let lab = Lab::watching("");
    let mail = format!("mail: {{from: bot@example.org, {}}}\n", smtp.setting());
    lab.watch("upstream: true, visibility: public", &mail);
    lab.repository.harmless("early", 5);
    let slow = lab.repository.commit_file(SUBJECT, "cost/slow", "100 pipe\n");
    lab.repository.harmless("late", 5);
    lab.repository.tag("v1.1");
    lab.serve();
    let ((_daemon, visitor), token) = (lab.visited_by_owner(), lab.token("owner"));
    let evidence = visitor.api("findings/1/evidence");
    let length = |it: &serde_json::Value| it.as_array().unwrap().len() as u64;

    // On a phone, without scripts.
    let browser = Browser::start(&lab, false, 360);
    let fits = || {
        let fits = browser.value("document.documentElement.scrollWidth <= innerWidth");
        assert_eq!(fits, true, "{}", browser.value("location.href"));
    };
    let press = |label: &str, then: &str| (browser.press(label, then), fits());
    browser.open(&visitor.url);
    browser.write("body", TAB);
    assert_eq!(browser.value("document.activeElement.innerText"), "Skip to the content");
    press("Findings", "1 finding");
    browser.write("[name=q]", &format!("nothing{ENTER}"));
    browser.await_text("No finding matches");
    press("clear the filters", "1 finding");
    press("alert(1)", &slow);
    assert_eq!(browser.value("document.querySelector('h1').innerText"), SUBJECT);
    let boots = length(&evidence["base_boots"]) + length(&evidence["head_boots"]);
    assert_eq!(browser.count(".boots circle"), boots);
    let probes = length(&evidence["searches"][0]["probes"]);
    assert_eq!(browser.count(".narrowing tbody tr"), probes + 1);
    press("s history", "Click two dots");
    assert_eq!((browser.count(".readout[hidden]"), browser.count(".flag")), (1, 1));
    let history = browser.value("location.href");
    press("Compare these two", "Download");
    press("Releases", "v1.1");
    press("v1.1", "Performance of v1.1");
    press("Sign in", "A token shows");
    browser.write("[name=token]", &format!("{token}{ENTER}"));
    browser.await_text("Performance of v1.1");
    press("Machines", "scripted");
    press("scripted", "It is not reserved");
    press("Reserve scripted", "for owner");
    press("End its reservation", "It is not reserved");
    press("Outbox", "held");
    press("regression", "Headers");
    press("Approve", "Outbox\nAll");
    let mail = wait_for("the mail", || smtp.received().into_iter().find(|it| it.contains(&slow)));
    assert_has(&mail, "regression");
    browser.open(&format!("{}/findings/1", visitor.url));
    browser.write("[name=reason]", "it closes a <race>");
    press("Accept", "by the lab's owner: it closes a <race>");
    assert_eq!(lab.finding()["state"], "accepted");
    press("Sign out", "Needs attention");
    assert_eq!(browser.errors(), json!([]));

    let browser = Browser::start(&lab, true, 1280);
    browser.open(history.as_str().unwrap());
    browser.await_text("Drag to zoom");
    let points = browser.count(".point");
    let point = |place: u64| format!(".point:nth-of-type({place}) rect");
    browser.drag(&point(2), &point(4));
    browser.await_text("Zoom out");
    assert_eq!((points > 4, browser.count(".point")), (true, 3));
    browser.write(".plot", LEFT);
    let second = browser.value("document.querySelectorAll('.point')[1].dataset.commit");
    let readout = browser.value("document.querySelector('.readout').innerText");
    assert_says(&readout, &second.as_str().unwrap()[..12]);
    browser.write(".plot", ENTER);
    browser.await_text("Now pick a second point");
    browser.drag(&point(1), &point(1));
    browser.await_text("Download");
    assert_says(
        &browser.value("location.search"),
        &format!("&kernel={}", second.as_str().unwrap()),
    );

    // A request's page follows it by itself.
    lab.hold("on-run", "true");
    lab.repository.harmless("more", 1);
    assert_eq!(Visitor::at(&visitor.url).bearing(&token).post("api/v1/trees/main/poll", "").0, 202);
    lab.await_hold();
    let request = visitor.api("requests")["requests"][0]["id"].take();
    browser.open(&format!("{}/requests/{request}", visitor.url));
    browser.await_text("Place 1 in the queue");
    lab.remove("hold");
    browser.await_text("It took");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn the_printed_link_signs_in_and_back_after_signing_out_shows_nothing_private() {
    let lab = Lab::watching("");
    lab.push_loss("embargoed");
    let (_daemon, url) = lab.listening();
    let [logged, printed] = [lab.await_log("to sign in", 1), lab.run("tokens link").stdout];
    for (line, runs_scripts) in [(logged, true), (printed, false)] {
        let browser = Browser::start(&lab, runs_scripts, 1280);
        browser.open(&format!("{url}/{}", line[line.find("login?").unwrap()..].trim()));
        browser.press("embargoed", "Accept");
        browser.press("Sign out", "No tree is public");
        for then in ["There is no finding 1", "No tree is public"] {
            browser.go_back();
            browser.await_text(then);
        }
    }
}
