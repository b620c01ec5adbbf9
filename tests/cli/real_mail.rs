//! Reports, replies and submissions on real Linux. `make trials` runs them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::linux::{on_real_linux, watched};
use crate::support::mailing::{MAIL, SIGNED};
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::column;
use crate::support::{Lab, Ran, assert_has, assert_near};

const ANCHOR: &str = "\tif (unlikely(total_len == 0))\n";

fn spin(turns: u32) -> String {
    format!("\t{{ int i; for (i = 0; i < {turns}; i++) barrier(); }}\n{ANCHOR}")
}

fn edit(lab: &Lab, subject: &str, path: &str, (old, new): (&str, &str)) -> String {
    let source = fs::read_to_string(lab.repository.path.join(path)).unwrap();
    assert!(source.contains(old));
    lab.repository.commit_file(subject, path, &source.replacen(old, new, 1))
}

/// The demo's lab, which watches a new branch at the release.
fn watching_linux(server: &Server) -> Lab {
    let (lab, name) = (on_real_linux(), format!("mail-{}", rand::random::<u32>()));
    lab.repository.git(&[
        "checkout",
        "-b",
        "work",
        &lab.repository.git(&["describe", "--tags", "--abbrev=0"]),
    ]);
    lab.write("jobs/pipe.yaml", "runtime: 200ms\nmicro: {test: [pipe, futex]}\n");
    let settings = format!(
        "{}\ntrees: [{{name: {name}, url: '{}', branches: [work], jobs: [pipe], releases: false, mail_to: [perf@example.org], mail_authors: true}}]\n\
         mail: {{{MAIL}, smtp: 'smtp://127.0.0.1:{}'}}\n",
        lab.lines_of("slowhound.yaml")[0],
        lab.repository.path.display(),
        server.port
    );
    lab.write("slowhound.yaml", &settings);
    lab
}

#[test]
#[ignore = "builds and boots real kernels"]
fn a_report_is_sent_its_fix_is_tested_and_its_bundle_reproduces_the_loss() {
    let server = Server::stopped().start();
    let (lab, turns) = (watching_linux(&server), 60 + rand::random::<u32>() % 20);
    // A subject of its own, or the lab would know it from the last run.
    let subject = format!("pipe: wait before read {}", rand::random::<u32>());
    let slow =
        edit(&lab, &subject, "fs/pipe.c", (ANCHOR, &format!("\t/* {subject} */\n{}", spin(turns))));
    watched(&lab, "serve --once").json_with_status(0);
    let report = server
        .received()
        .into_iter()
        .find(|it| header(it, "Subject").contains(&slow[..12]))
        .unwrap();
    println!("{report}");
    assert_eq!(header(&report, "X-RcptTo"), "perf@example.org");
    assert_has(&prose(&report), "a change in path length");

    // Only the owner lets a counted result out of the lab.
    let outside = lab.json("outbox")["mails"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(
        json!([outside["state"], outside["hold"], outside["to"][0]]),
        json!(["held", "counted", "author@example.org"])
    );
    // The tree is private, so Linux's maintainers are not told.
    assert_eq!(outside["to"].as_array().unwrap().len(), 1, "{outside}");
    lab.json(&format!("outbox drop {}", outside["id"]));

    lab.repository.git(&["checkout", "--detach"]);
    edit(&lab, "pipe: do not wait", "fs/pipe.c", (&spin(turns), ANCHOR));
    let reply = lab.reply(
        &report,
        SIGNED,
        &format!("#slowhound test\n\n{}", lab.repository.git(&["format-patch", "-1", "--stdout"])),
    );
    watched(&lab, "serve --once").json_with_status(0);
    let answer = server.latest();
    println!("{answer}");
    assert_eq!(header(&answer, "In-Reply-To"), header(&reply, "Message-ID"));
    assert_has(&prose(&answer), "This fixes it");

    // The compiler's cache only saves time: it is keyed by the sources and the options.
    let (empty, reader) = (tempfile::tempdir().unwrap(), Lab::bare());
    fs::write(empty.path().join("report.eml"), &report).unwrap();
    let mut reproduce = reader.command(&format!(
        "reproduce report.eml --json --repo '{}'",
        lab.repository.path.display()
    ));
    reproduce
        .current_dir(&empty)
        .env("CCACHE_DIR", lab.root.join("state/ccache"))
        .stderr(std::process::Stdio::inherit());
    let replay = Ran::from(reproduce.output().unwrap()).json_with_status(0);
    println!(
        "FIGURE reported {}, reproduced {}",
        replay["reported_change_pct"], replay["results"][0]["change_pct"]
    );
    assert_eq!(json!([replay["reproduced"], replay["warnings"]]), json!([true, []]));
    assert_near(
        &replay["results"][0]["change_pct"],
        replay["reported_change_pct"].as_f64().unwrap(),
        0.5,
    );
}

#[test]
#[ignore = "builds and boots real kernels"]
fn a_three_patch_series_gets_its_slow_patch_named() {
    let server = Server::stopped().start();
    let lab = watching_linux(&server);
    let base = lab.repository.head();
    lab.repository.git(&["checkout", "--detach"]);
    edit(
        &lab,
        "pipe: allow smaller pipes",
        "fs/pipe.c",
        ("pipe_max_size = 1048576", "pipe_max_size = 524288"),
    );
    edit(&lab, "pipe: wait before a read", "fs/pipe.c", (ANCHOR, &spin(70)));
    edit(
        &lab,
        "xfs: reword the licence",
        "fs/xfs/xfs_file.c",
        ("All Rights Reserved", "All rights reserved"),
    );
    fs::write(
        lab.repository.path.join("mbox"),
        lab.repository.series(&base, &format!("--base={base}")).concat(),
    )
    .unwrap();
    let answer = watched(
        &lab,
        "submit --mbox mbox --job pipe --each --wait --check --mail-to dev@example.org",
    )
    .json_with_status(1);
    println!("{}", answer["text"].as_str().unwrap());
    assert_eq!(
        json!([
            answer["sandboxed"],
            column(&answer["culprits"], "patch"),
            column(&answer["not_covered"], "patch")
        ]),
        json!([true, ["2/3"], ["3/3"]])
    );
    assert!(
        server
            .received()
            .iter()
            .any(|mail| header(mail, "Subject") == "Re: [PATCH 2/3] pipe: wait before a read")
    );
}

#[test]
#[ignore = "needs the source of Linux"]
fn recipients_agree_with_the_kernels_own_script() {
    let lab = on_real_linux();
    lab.repository.git(&["sparse-checkout", "disable"]);
    // For a device tree binding, the script also takes the addresses in the file itself.
    let all = lab.repository.git(&["ls-files", ":!*.yaml"]);
    let paths: Vec<&str> = all.lines().step_by(all.lines().count() / 600).collect();
    let options: String = paths.iter().map(|path| format!(" --path '{path}'")).collect();
    let ours = lab.json(&format!("recipients{options}"))["paths"].take();
    let mut differing = Vec::new();
    for path in &paths {
        let mut script = Command::new("perl");
        script.args([
            "scripts/get_maintainer.pl",
            "--nogit",
            "--nogit-fallback",
            "--norolestats",
            "--noremove-duplicates",
            "-f",
            path,
        ]);
        let listed = Ran::from(script.current_dir(&lab.repository.path).output().unwrap()).stdout;
        let address =
            |line: &str| line.rsplit('<').next().unwrap().trim_end_matches('>').to_lowercase();
        let theirs: BTreeSet<String> =
            listed.lines().filter(|line| line.contains('@')).map(address).collect();
        let own: BTreeSet<String> =
            column(&ours[path], "address").into_iter().map(address).collect();
        differing.extend(
            (own != theirs || own.is_empty())
                .then(|| json!([path, Vec::from_iter(own.symmetric_difference(&theirs))])),
        );
    }
    println!("FIGURE {} of {} paths agree", paths.len() - differing.len(), paths.len());
    assert_eq!(differing, Vec::<Value>::new());
}
