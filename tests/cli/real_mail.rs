//! Reports, replies and submissions on real Linux. `make trials` runs them.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::linux::{ANCHOR, on_real_linux, watched};
use crate::support::mailing::{MAIL, SIGNED};
use crate::support::smtp::{Server, header, prose};
use crate::support::watching::column;
use crate::support::{Lab, Ran, assert_has, assert_near, list};

fn spin(turns: u32) -> String {
    format!("\t{{ int i; for (i = 0; i < {turns}; i++) barrier(); }}\n{ANCHOR}")
}

/// The demo's lab, which watches a new branch at the release.
fn watching_linux(server: &Server) -> Lab {
    let (lab, name) = (on_real_linux(), format!("mail-{}", rand::random::<u32>()));
    let release = lab.repository.git(&["describe", "--tags", "--abbrev=0"]);
    lab.repository.git(&["checkout", "-b", "work", &release]);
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
    let delay = format!("\t/* {subject} */\n{}", spin(turns));
    let slow = lab.repository.edit(&subject, "fs/pipe.c", ANCHOR, &delay);
    watched(&lab, "serve --once");
    let report = server.find(|it| header(it, "Subject").contains(&slow[..12]));
    println!("{report}");
    assert_eq!(header(&report, "X-RcptTo"), "perf@example.org");
    assert_has(&prose(&report), "a change in path length");

    // Only the owner lets a counted result out of the lab.
    let outside = list(&lab.mails()).last().unwrap().clone();
    assert_eq!(outside["state"], "held");
    assert_eq!(outside["hold"], "counted");
    assert_eq!(outside["to"][0], "author@example.org");
    // The tree is private, so Linux's maintainers are not told.
    assert_eq!(list(&outside["to"]).len(), 1, "{outside}");
    lab.json(&format!("outbox drop {}", outside["id"]));

    lab.repository.git(&["checkout", "--detach"]);
    lab.repository.edit("pipe: do not wait", "fs/pipe.c", &spin(turns), ANCHOR);
    let patch = lab.repository.git(&["format-patch", "-1", "--stdout"]);
    let reply = lab.reply(&report, SIGNED, &format!("#slowhound test\n\n{patch}"));
    watched(&lab, "serve --once");
    let answer = server.latest();
    println!("{answer}");
    assert_eq!(header(&answer, "In-Reply-To"), header(&reply, "Message-ID"));
    assert_has(&prose(&answer), "This fixes it");

    // The compiler's cache only saves time: it is keyed by the sources and the options.
    let (empty, reader) = (tempfile::tempdir().unwrap(), Lab::bare());
    fs::write(empty.path().join("report.eml"), &report).unwrap();
    let line = format!("reproduce report.eml --json --repo '{}'", lab.repository.path.display());
    let mut reproduce = reader.command(&line);
    reproduce.current_dir(&empty).env("CCACHE_DIR", lab.root.join("state/ccache"));
    let replay = Ran::of(reproduce.stderr(Stdio::inherit())).json_with_status(0);
    let (reported, change) = (&replay["reported_change_pct"], &replay["results"][0]["change_pct"]);
    println!("FIGURE reported {reported}, reproduced {change}");
    assert_eq!(json!([replay["reproduced"], replay["warnings"]]), json!([true, []]));
    assert_near(change, reported.as_f64().unwrap(), 0.5);
}

#[test]
#[ignore = "builds and boots real kernels"]
fn a_three_patch_series_gets_its_slow_patch_named() {
    let server = Server::stopped().start();
    let lab = watching_linux(&server);
    let base = lab.repository.head();
    lab.repository.git(&["checkout", "--detach"]);
    let (old, new) = ("pipe_max_size = 1048576", "pipe_max_size = 524288");
    lab.repository.edit("pipe: allow smaller pipes", "fs/pipe.c", old, new);
    lab.repository.edit("pipe: wait before a read", "fs/pipe.c", ANCHOR, &spin(70));
    let (old, new) = ("All Rights Reserved", "All rights reserved");
    lab.repository.edit("xfs: reword the licence", "fs/xfs/xfs_file.c", old, new);
    lab.file("mbox", &lab.repository.series(&base, &format!("--base={base}")).concat());
    let line =
        "submit --mbox mbox --job pipe --each --wait --check --mail-to dev@example.org --json";
    let answer = Ran::of(lab.command(line).stderr(Stdio::inherit())).json_with_status(1);
    println!("{}", answer["text"].as_str().unwrap());
    assert_eq!(answer["sandboxed"], true);
    assert_eq!(column(&answer["culprits"], "patch"), ["2/3"]);
    assert_eq!(column(&answer["not_covered"], "patch"), ["3/3"]);
    let subject = "Re: [PATCH 2/3] pipe: wait before a read";
    assert!(server.received().iter().any(|mail| header(mail, "Subject") == subject));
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
        script.args(["scripts/get_maintainer.pl", "--nogit", "--nogit-fallback"]);
        script.args(["--norolestats", "--noremove-duplicates", "-f", path]);
        let listed = Ran::of(script.current_dir(&lab.repository.path)).stdout;
        let address =
            |line: &str| line.rsplit('<').next().unwrap().trim_end_matches('>').to_lowercase();
        let theirs: BTreeSet<String> =
            listed.lines().filter(|line| line.contains('@')).map(address).collect();
        let own: BTreeSet<String> =
            column(&ours[path], "address").into_iter().map(address).collect();
        if own != theirs || own.is_empty() {
            differing.push(json!([path, Vec::from_iter(own.symmetric_difference(&theirs))]));
        }
    }
    println!("FIGURE {} of {} paths agree", paths.len() - differing.len(), paths.len());
    assert_eq!(differing, Vec::<Value>::new());
}
