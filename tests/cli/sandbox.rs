//! What fetched and submitted code can and cannot do while it is built, and what the lab's own scripts inherit.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::{env, fs};

use serde_json::Value;

use crate::support::watching::TREE;
use crate::support::{Lab, Ran, Repository, assert_has, assert_says, files, processes_of, write};

/// Like kbuild, it runs what the tree tells it to.
const BUILD: &str = r#"
cat cost/* > "$SLOWHOUND_IMAGE"
[ ! -e hook ] || . ./hook
"#;

const SUBMIT: &str = "submit --mbox ../mbox --job three --machine scripted --wait --json";

fn lab() -> (Lab, Repository) {
    let lab = Lab::watching("upstream: true");
    lab.script("my-build", BUILD);
    lab.add_machine("scripted", "untrusted: true");
    let fork = lab.fork("topic");
    (lab, fork)
}

fn offer(lab: &Lab, fork: &Repository, hook: &str) {
    fork.git(&["reset", "--hard", "v1.0"]);
    fork.commit_file("pipe: a hook", "hook", hook);
    lab.file("../mbox", &fork.series("v1.0", "--base=v1.0").concat());
}

#[test]
fn a_build_has_no_network_no_capabilities_and_no_sight_of_the_lab() {
    let ((lab, fork), listener) = (lab(), TcpListener::bind("127.0.0.1:0").unwrap());
    lab.write("password", "hunter2");
    let hook = format!(
        "lab=$(dirname \"$0\")\n\
         echo \"error: lab $(cd \"$lab\"; ls . state | xargs)\"\n\
         echo \"error: $(grep CapEff /proc/self/status | xargs), $(cat /proc/*/environ | grep -ac hunter2) secrets\"\n\
         bash -c ': < /dev/tcp/127.0.0.1/{}' 2>/dev/null || echo 'error: no network'\n\
         (echo >> \"$0\") 2>/dev/null || echo 'error: read-only'\n\
         setsid sleep 600 &\nexit 2\n",
        listener.local_addr().unwrap().port()
    );
    offer(&lab, &fork, &hook);
    let answer = lab.run_with_env("PASSWORD", "hunter2", SUBMIT).json_with_status(0);
    let excerpt = answer["failures"][0]["excerpt"].as_str().unwrap();
    assert_has(excerpt, "my-build state");
    assert_has(excerpt, "CapEff: 0000000000000000, 0 secrets\nerror: no network\nerror: read-only");
    for name in ["password", "slowhound.db", "git"] {
        assert!(!excerpt.contains(name), "{excerpt}");
    }
    assert_eq!(processes_of(&lab), Vec::<String>::new());
}

#[test]
fn a_build_hands_out_no_link_and_leaves_nothing_for_trusted_builds() {
    let (lab, fork) = lab();
    lab.write("password", "hunter2");
    offer(&lab, &fork, "ln -s \"$(dirname \"$0\")/password\" /slowhound/out/System.map\n");
    let outcome = || -> Value { lab.run(SUBMIT).json_with_status(0) };
    assert_says(&outcome()["text"], "plain file");

    // The head is built after the base, and spoils the tree for whatever is built next.
    offer(&lab, &fork, "echo 500 > cost/poison; mkdir locked; touch locked/a; chmod 0 locked\n");
    outcome();
    assert!(lab.root.join("state/build").is_dir());
    assert_eq!(files(&lab.root, "state/build/*/").len(), 0);
    lab.repository.harmless("fine", 1);
    let trusted = lab.json("compare v1.0 HEAD --job three --machine scripted");
    assert_eq!(trusted["builds"], 2);
    assert!(trusted["results"][0]["head"].as_f64().unwrap() > 0.99e6);
}

#[test]
fn a_base_that_only_a_mail_names_is_not_trusted_and_a_build_that_never_ends_blames_nobody() {
    let (lab, fork) = lab();
    lab.write("slowhound.yaml", "build: {command: ./my-build, timeout: 2s}\n");
    let (trusted, stranger) =
        (fork.head(), fork.commit_file("a stranger's", "hook", "sleep 600\n"));
    fork.commit("more", 0);
    lab.file("../mbox", &fork.series("HEAD^", "--base=HEAD^").concat());
    lab.repository.git(&["fetch", "../topic"]);
    let answer = lab.run(SUBMIT).json_with_status(0);
    assert_eq!([&answer["base"], &answer["outcome"]], [&stranger, "failed"]);
    assert_eq!(lab.sql("SELECT json_extract(body, '$.sandbox.seed') FROM submissions"), trusted);
}

#[test]
fn without_a_sandbox_or_a_machine_that_allows_it_submitted_code_is_refused() {
    let (lab, fork) = lab();
    offer(&lab, &fork, "true\n");
    let programs = lab.scratch.path().join("bin");
    fs::create_dir(&programs).unwrap();
    let path = env::var_os("PATH").unwrap();
    let all = env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten();
    for program in all.filter(|it| it.file_name() != "bwrap") {
        let _ = symlink(program.path(), programs.join(program.file_name()));
    }
    let without = |line: &str| lab.run_with_env("PATH", &programs, line);
    let refusal = without(SUBMIT).json_with_status(3)["error"].to_string();
    assert_has(&refusal, "only built in a sandbox, and bwrap is not installed");
    let warning =
        "bwrap is not installed, so submitted code is refused, and a watched tree's Makefile";
    assert_has(&without("doctor").stdout, warning);
    assert_has(&without("serve --once").stderr, warning);

    lab.add_machine("scripted", "");
    assert_has(
        &lab.run(SUBMIT).json_with_status(2)["error"].to_string(),
        "does not boot submitted code",
    );
    // The user's own branch needs neither.
    let own = without(&format!(
        "submit v1.0.. --repo '{}' --job three --machine scripted --wait",
        fork.path.display()
    ));
    assert_eq!(own.status, 0, "{}", own.stderr);
}

#[test]
fn the_labs_own_scripts_get_only_the_variables_that_are_named() {
    let lab = Lab::watching("");
    lab.write("slowhound.yaml", "build: {command: ./my-build, pass_env: [FOR_BUILDS]}\n");
    lab.add_machine("scripted", "boot: env > of-boot\npass_env: [FOR_MACHINES]");
    lab.write("on-build", "env > \"$lab/of-build\"\n");
    lab.write("on-run", "env > of-run\n");
    let mut run = lab.command("run HEAD --job three --machine scripted --json");
    run.envs(["PGPASSWORD", "FOR_BUILDS", "FOR_MACHINES"].map(|name| (name, "hunter2")));
    Ran::of(&mut run).json_with_status(0);

    let secrets_in = |file| {
        lab.lines_of(file).iter().filter_map(|it| it.strip_suffix("=hunter2")).collect::<String>()
    };
    assert_eq!(
        ["of-build", "of-boot", "of-run"].map(secrets_in),
        ["FOR_BUILDS", "FOR_MACHINES", "FOR_MACHINES"]
    );
}

#[test]
fn a_watched_trees_own_build_command_sees_neither_the_lab_nor_its_home() {
    let (lab, _fork) = lab();
    let home = lab.scratch.path().join("home");
    write(&home.join(".ssh/id_ed25519"), "hunter2");
    lab.write("password", "hunter2");
    lab.write("slowhound.yaml", &format!("build: {{command: ./my-build}}\n{}", trees()));
    let serve = || lab.run_with_env("HOME", &home, "serve --once");
    serve();
    let secrets = format!("'{}/.ssh/id_ed25519' \"$(dirname \"$0\")/password\"", home.display());
    let hook = format!("echo \"fs/pipe.c:9:2: error: [$(cat {secrets} 2>/dev/null)]\"; exit 2\n");
    lab.repository.commit_file("pipe: a hook", "hook", &hook);
    serve();
    assert_has(&lab.finding()["failure"].to_string(), "error: []");
}

fn trees() -> String {
    format!("trees:\n- {{name: main, url: ../repo, {TREE}, upstream: true}}\n")
}

#[test]
fn a_sandboxed_command_may_link_its_image_only_to_what_it_has_made() {
    let (lab, _fork) = lab();
    lab.write("password", "1000");
    lab.write("slowhound.yaml", &format!("build: {{command: ./my-build}}\n{}", trees()));
    let run = |target: &str| {
        let hook = format!("cat cost/* > made; ln -sf \"{target}\" \"$SLOWHOUND_IMAGE\"\n");
        lab.repository.commit_file("pipe: a hook", "hook", &hook);
        lab.run("run HEAD --job three --machine scripted")
    };
    assert_eq!(run("$PWD/made").status, 0);
    let refused = run("$(dirname \"$0\")/password");
    assert_eq!(refused.status, 3);
    assert_has(&refused.stderr, "no plain file that the build has made");
}
