//! `summary`, and its mail.

use serde_json::json;

use crate::support::mailing::SIGNED;
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::{TREE, column};
use crate::support::{Lab, Repository, assert_golden, assert_has, assert_near, list};

/// Its machine has no noise and its commits have the lab's time, so every figure and hash is known.
/// The public `main` is upstream, and `dev` is private.
fn exact_lab(server: &Server, main_keys: &str) -> (Lab, Repository) {
    let dev = format!("- {{name: dev, url: ../dev, branches: ['*'], releases: false, {TREE}}}");
    let more = format!("{}\npublic_url: https://lab.example.org\n", dev.replace("perf@", "dev@"));
    let lab = Lab::mailing(server, "", "", "");
    let keys = format!("upstream: true, visibility: public, {main_keys}");
    lab.watch(&keys, &format!("{more}{}\n", lab.lines_of("slowhound.yaml").pop().unwrap()));
    lab.write("noise", "0\n");
    lab.write("jobs/three.yaml", "runtime: 300s\nmicro: {test: [pipe, futex, mmap, brk, fork]}\n");
    lab.set_day(0);
    lab.repository.git(&["commit", "--amend", "--reset-author", "--no-edit"]);
    lab.repository.tag("v1.0");
    let dev = lab.fork("dev");
    lab.serve();
    (lab, dev)
}

fn release(lab: &Lab, day: i64, tag: &str) {
    lab.set_day(day);
    lab.repository.commit_file(&format!("Linux {tag}"), "Makefile", tag);
    lab.repository.tag(tag);
    lab.serve();
}

fn fix(repository: &Repository, culprit: &str, case: &str, gain: i32) {
    repository.slow_down(&format!("mend-{case}"), case, -gain);
    repository.reword(&format!("{case}: mend it\n\nFixes: {}", &culprit[..12]));
}

/// Returns the number of the finding that the commit gets.
fn found(lab: &Lab, commit: &str) -> i64 {
    lab.serve();
    let finding = lab.findings().into_iter().find(|it| it["commit"] == commit);
    finding.unwrap_or_else(|| panic!("{}", lab.run("findings list").stdout))["id"].as_i64().unwrap()
}

fn summaries(server: &Server) -> Vec<String> {
    let mut mails = server.received();
    mails.retain(|mail| header(mail, "Subject").contains("Performance of"));
    mails
}

#[test]
fn two_releases_with_findings_in_every_state_are_summarised_line_by_line() {
    let server = Server::stopped().start();
    let (lab, dev) = exact_lab(&server, "");
    let main = &lab.repository;
    found(&lab, &main.slow_down("old", "pipe", 30));
    release(&lab, 7, "v1.1-rc1");
    release(&lab, 14, "v1.1");

    lab.set_day(15);
    dev.git(&["pull", "--tags"]);
    let on_branch = |branch: &str, case: &str, cost| {
        dev.git(&["checkout", "-b", branch, "v1.1"]);
        let commit = dev.slow_down(branch, case, cost);
        found(&lab, &commit);
        commit
    };
    on_branch("given-up", "futex", 200);
    fix(&dev, &on_branch("mended", "brk", 150), "brk", 150);
    on_branch("pending", "fork", 60);
    let costly = on_branch("<b>costly", "futex", 100);
    let report = server.find(|it| header(it, "Subject").contains(&costly[..12]));
    lab.reply(&report, SIGNED, "I will look into it.");
    dev.git(&["branch", "-D", "given-up"]);

    lab.set_day(17);
    main.git(&["pull", "--no-edit", "--no-ff", "../dev", "<b>costly"]);
    let hasty = main.slow_down("hasty", "brk", 80);
    let safer = main.slow_down("safer", "fork", 50);
    main.slow_down("quicker", "mmap", -100);
    lab.json(&format!("findings accept {} --reason 'it closes a race'", found(&lab, &safer)));
    release(&lab, 21, "v1.2-rc1");

    lab.set_day(22);
    dev.git(&["checkout", "-b", "mistaken", "v1.1"]);
    let mistaken = found(&lab, &dev.slow_down("mistaken", "mmap", 40));
    lab.json(&format!("findings invalid {mistaken}"));
    dev.git(&["checkout", "-b", "twin", "v1.1"]);
    lab.json(&format!("findings duplicate {} 1", found(&lab, &dev.slow_down("twin", "pipe", 70))));
    found(&lab, &main.commit_file("pipe: a typo", "broken", "a typo"));
    main.delete("broken");
    release(&lab, 28, "v1.2-rc2");

    lab.set_day(30);
    fix(main, &hasty, "brk", 80);
    dev.git(&["checkout", "<b>costly"]);
    fix(&dev, &costly, "futex", 60);
    lab.serve();
    // No one of these is large enough to be blamed.
    (0..12).for_each(|step| drop(main.slow_down(&format!("creep{step}"), "mmap", 4)));
    lab.serve();
    let early = lab.json("summary 1.2");
    assert_eq!(json!([early["tagged"], early["tags"]]), json!([false, ["v1.2-rc1", "v1.2-rc2"]]));
    assert_golden("summary-mid-cycle.txt", &lab.run("summary v1.2").stdout);
    release(&lab, 35, "v1.2");

    let states = column(&json!(lab.findings()), "state").join(" ");
    for state in ["open", "fixed", "dropped", "accepted", "invalid", "duplicate"] {
        assert_has(&states, state);
    }
    assert_golden("summary.txt", &lab.run("summary v1.2").stdout);
    assert_golden("summary.md", &lab.run("summary v1.2 --format markdown").stdout);

    let summary = lab.json("summary v1.2");
    assert_eq!(
        summary["caught"],
        json!({"regressions": 4, "not_merged": 3, "dropped": 1, "fixed": 1, "pending": 1})
    );
    assert_eq!(
        column(&summary["merged"], "merged_in"),
        ["v1.2-rc2", "v1.2-rc1", "v1.2-rc1", "v1.2-rc1", "v1.2-rc1"]
    );
    assert_eq!(column(&summary["shift_left"], "state"), ["dropped", "fixed", "open", "open"]);
    assert_eq!(column(&summary["machines"], "name"), ["scripted"]);
    // Brk, fork, futex, mmap and pipe, by what they cost in v1.1 and in v1.2.
    let ratios = [1.0, 1000.0 / 1050.0, 1000.0 / 1100.0, 1000.0 / 948.0, 1.0];
    for (result, ratio) in list(&summary["comparison"]).iter().zip(ratios) {
        assert_near(&result["change_pct"], 100.0 * (ratio - 1.0), 1e-3);
    }
    assert_near(&summary["scores"][0]["score"], ratios.iter().product::<f64>().powf(0.2), 1e-5);
    assert_near(&lab.json("summary v1.2 --base v1.0")["comparison"][4]["change_pct"], -2.913, 1e-3);

    assert_has(&lab.json("summary v1.2-rc1")["since"].to_string(), "fixed, but not in v1.2-rc1");
    assert_eq!(column(&lab.json("summary v1.2-rc1")["open"], "state"), ["open", "fixed", "open"]);
    // Screening's short runs of the same cases are not counted again.
    let analysed = &lab.json("analyze --kernel v1.1 --kernel v1.2")["systems"][1];
    assert_eq!(analysed["measurements"], 5);
    assert_eq!(analysed["wins"], 1);
    assert_eq!(analysed["losses"], 2);

    lab.json("summary v1.2 -o page.html");
    let page = main.read("page.html");
    assert_has(&page, "dev:&lt;b&gt;costly");
    assert_eq!(page.matches("<svg").count(), 2);
    assert!(!page.contains("<b>") && !page.contains("src="));

    // The mail goes to somebody who gets no report of the private tree.
    let [_, mail] = &summaries(&server)[..] else { panic!("{:?}", summaries(&server)) };
    assert_eq!(
        header(mail, "Subject"),
        "[main] Performance of v1.2: 2 open regressions, 1 without a culprit"
    );
    let public = lab.run("summary v1.2 --public").stdout;
    assert_has(&prose(mail), &prose(&public));
    for text in [public, lab.json("summary v1.2 --public").to_string()] {
        assert_has(&text, &costly[..12]);
        for secret in [
            "dev:",
            "\"dev\"",
            "of dev",
            "given-up",
            "closes a race",
            "mended",
            "futex: mend",
            "fork: pending",
        ] {
            assert!(!text.contains(secret), "{secret} in {text}");
        }
    }
}

#[test]
fn candidates_are_mailed_if_the_owner_wants_and_each_tag_once() {
    let server = Server::stopped().start();
    let (lab, _) =
        exact_lab(&server, "mail_summary: candidates, summary_to: [manager@example.org]");
    release(&lab, 7, "v1.1-rc1");
    release(&lab, 14, "v1.1");
    lab.serve();
    let mails = summaries(&server);
    let subjects: Vec<String> = mails.iter().map(|mail| header(mail, "Subject")).collect();
    assert_eq!(
        subjects,
        ["v1.1-rc1", "v1.1"].map(|tag| format!("[main] Performance of {tag}: no open regression"))
    );
    assert_eq!(header(&mails[0], "X-RcptTo"), "manager@example.org");
    assert_has(&prose(&mails[0]), "v1.1-rc1 on scripted");
}

#[test]
fn a_stable_release_that_lacks_a_fix_needs_a_decision_though_mainline_has_it() {
    let lab = Lab::watching("");
    let (main, stable) = (&lab.repository, lab.fork("stable"));
    lab.watch("upstream: true", &format!("- {{name: stable, url: ../stable, {TREE}}}\n"));
    let slow = main.slow_down("slow", "pipe", 100);
    found(&lab, &slow);
    fix(main, &slow, "pipe", 100);
    stable.slow_down("slow", "pipe", 100);
    let backport = stable.reword(&format!("pipe: slow\n\n[ Upstream commit {slow} ]"));
    stable.tag("v1.0.1");
    lab.serve();
    let open = &lab.json("summary v1.0.1")["open"];
    assert_eq!(column(open, "commit"), [&*backport]);
    assert_eq!(column(&open[0]["waiting_fixes"], "place"), ["in main:master"]);
    assert_eq!(lab.json("summary v1.1")["open"], json!([]));
}

#[test]
fn a_stable_release_that_does_not_build_needs_a_decision() {
    let lab = Lab::watching("");
    let (main, stable) = (&lab.repository, lab.fork("stable"));
    lab.watch("upstream: true", &format!("- {{name: stable, url: ../stable, {TREE}}}\n"));
    let broken = main.commit_file("oops", "broken", "x");
    found(&lab, &broken);
    main.delete("broken");
    lab.serve();
    stable.commit_file(&format!("oops\n\n[ Upstream commit {broken} ]"), "broken", "x");
    stable.tag("v1.0.1");
    lab.serve();
    assert_eq!(column(&lab.json("summary v1.0.1")["open"], "kind"), ["build"]);
}

#[test]
fn a_loss_that_a_known_gain_hides_needs_a_decision_and_a_private_machine_stays_private() {
    let server = Server::stopped().start();
    let (lab, _) = exact_lab(&server, "releases: false");
    found(&lab, &lab.repository.slow_down("quicker", "pipe", -48));
    // Only the whole case feels this, so no screening does.
    lab.write("on-run", "case $6 in 300000) grep -q hidden \"$SLOWHOUND_IMAGE\" && (cat \"$SLOWHOUND_IMAGE\"; echo 48 pipe) > long && SLOWHOUND_IMAGE=long;; esac\n");
    lab.repository.commit_file("hide", "cost/hide", "0 hidden\n");
    release(&lab, 7, "v1.1");
    lab.json("compare v1.0 v1.1 --job three --machine scripted");
    let text = prose(&lab.run("summary v1.1").stdout);
    assert_has(
        &text,
        "-4.8% micro.pipe.ops_per_sec case micro-300s-pipe machine scripted range v1.0..v1.1",
    );

    lab.add_machine("secret", "");
    lab.json("compare v1.0 v1.1 --job three --case micro-300s-brk --machine secret");
    assert_eq!(column(&lab.json("summary v1.1")["machines"], "name"), ["scripted", "secret"]);
    assert!(!lab.run("summary v1.1 --public --json").stdout.contains("secret"));
}

#[test]
fn what_is_no_release_of_the_lab_is_refused_with_its_cause() {
    assert_has(&Lab::bare().error(2, "summary v1.0"), "watches no tree");
    let lab = Lab::watching("");
    assert_has(&lab.error(2, "summary v1.1"), "no watched tree has the tag v1.1");
    lab.serve();
    assert_has(&lab.error(2, "summary master"), "not the name of a release");
    assert_has(&lab.error(2, "summary v1.0"), "no release before v1.0");
    assert_has(&lab.error(2, "summary v1.7"), "no watched tree has the tag v1.7");
    assert_has(&lab.error(2, "summary v1.1 --base v1.2"), "does not come on the way");
    assert_has(&lab.error(2, "summary v1.1 --public"), "is private");
    assert_has(&lab.run("summary v1.1").stdout, "Nothing is measured until the first candidate");
}
