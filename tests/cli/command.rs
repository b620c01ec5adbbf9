//! `compare` and `bisect` with `--run`.

use std::fs;

use serde_json::json;

use crate::support::{Lab, assert_has, assert_near};

/// Prints the sum of the numbers under `cost/`, and logs the commit.
const SUM: &str = r#"echo "$SLOWHOUND_COMMIT" >> "$(dirname "$0")/runs"
if [ -e broken ]; then exit 125; fi
echo 'warming up'; cat cost/* | awk '{ sum += $1 } END { print sum }'; echo"#;

fn lab() -> Lab {
    let lab = Lab::bare();
    lab.script("sum", SUM);
    lab
}

fn running(lab: &Lab, script: &str) -> String {
    format!("--run {} --better lower", lab.root.join(script).display())
}

#[test]
fn a_command_is_compared_and_bisected_like_a_job() {
    let lab = lab();
    let slow = lab.repository.with_slow_side_branch();
    let run = running(&lab, "sum");
    let result = lab.answer(1, &format!("compare v1.0 master {run} --check"))["results"][0].take();
    assert_eq!((&result["base"], &result["head"]), (&json!(1000.0), &json!(1053.0)));
    assert_eq!((&result["verdict"], &result["better"]), (&json!("regression"), &json!("lower")));

    lab.remove("runs");
    let answer = lab.json(&format!("bisect v1.0 master {run}"));
    assert_eq!((&answer["culprits"][0]["commit"], &answer["builds"]), (&json!(slow), &json!(0)));
    assert_near(&answer["culprits"][0]["change_pct"], 5.3, 1e-9);
    assert_eq!(answer["culprits"][0]["checks"][4]["result"], "passed");
    assert_eq!(answer["boots"], lab.lines_of("runs").len());
    assert_has(&lab.run("findings show 1").stdout, "--better lower");
    assert_eq!(lab.repository.git(&["status", "--porcelain"]), "");
    assert_eq!(lab.repository.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(fs::read_dir(lab.root.join("state/checkouts")).unwrap().count(), 0);
}

#[test]
fn each_commit_is_built_once_and_keeps_what_was_built() {
    let lab = lab();
    let repository = &lab.repository;
    repository.harmless("early", 3);
    repository.commit_file("oops", "broken", "");
    repository.harmless("amid", 2);
    repository.delete("broken");
    repository.harmless("then", 1);
    let slow = repository.commit("slow", 100);
    repository.harmless("late", 1);
    let build = format!("--build '{}/sum > built'", lab.root.display());
    let answer = lab.json(&format!(
        "bisect v1.0 master {build} --run 'cat built' --better lower --build-cost 20"
    ));
    assert_eq!(answer["culprits"][0]["commit"], slow);
    let mut built = lab.lines_of("runs");
    assert_eq!(answer["builds"], built.len());
    built.sort();
    built.dedup();
    assert_eq!(answer["builds"], built.len());
}

#[test]
fn exit_125_is_untestable_and_can_leave_a_range() {
    let lab = lab();
    let repository = &lab.repository;
    repository.harmless("early", 2);
    let range = [
        repository.commit_file("oops", "broken", ""),
        repository.commit("slow", 53),
        repository.delete("broken"),
    ];
    repository.harmless("late", 2);
    let answer = lab.json(&format!("bisect v1.0 master {}", running(&lab, "sum")));
    assert_eq!((&answer["outcome"], &answer["candidates"]), (&json!("range"), &json!(range)));
}

#[test]
fn without_a_checkout_the_command_runs_here_and_goes_by_the_hash() {
    let lab = lab();
    let slow = lab.repository.with_slow_side_branch();
    let by_hash =
        format!("git merge-base --is-ancestor {slow} $SLOWHOUND_COMMIT && echo 9 || echo 8");
    lab.script("by-hash", &by_hash);
    let answer =
        lab.json(&format!("bisect v1.0 master {} --no-checkout", running(&lab, "by-hash")));
    let culprit = &answer["culprits"][0];
    assert_eq!(culprit["commit"], slow);
    assert_eq!(culprit["checks"][4]["result"], "skipped");
    assert!(!lab.root.join("state/checkouts").exists());
}

#[test]
fn any_other_failure_is_an_error_that_loses_nothing_and_no_server_takes_it_up() {
    let lab = lab();
    let slow = lab.repository.with_slow_side_branch();
    let fails_later = r#"cd "$(dirname "$0")"; touch runs
        if [ -e fail ] && [ "$(wc -l < runs)" -ge 18 ]; then echo 'disk full' >&2; exit 7; fi
        cd "$OLDPWD"; exec "$(dirname "$0")/sum""#;
    lab.script("flaky", fails_later);
    lab.write("fail", "");
    let line = format!("bisect v1.0 master {}", running(&lab, "flaky"));
    let message = lab.error(3, &line);
    assert_has(&message, "the --run command exited with 7");
    assert_has(&message, "disk full");

    lab.remove("fail");
    lab.run("serve --once");
    assert_eq!(lab.lines_of("runs").len(), 18);
    let answer = lab.json(&line);
    assert_eq!((&answer["request"], &answer["culprits"][0]["commit"]), (&json!(1), &json!(slow)));
    assert_eq!(answer["boots"], lab.lines_of("runs").len());
}

#[test]
fn a_mistake_names_its_cause() {
    let lab = lab();
    lab.repository.harmless("c", 1);
    for (options, cause) in [
        ("--run 'echo 12 ms' --better lower", "ended with `12 ms`"),
        ("--run 'echo 0' --better lower", "above zero"),
        ("--run true --better lower", "printed nothing"),
        ("--run ./nowhere --better lower", "by its full path"),
        ("--run 'echo 1' --build ./nowhere --better lower", "the --build command exited with 127"),
        ("--run 'echo 1'", "--better"),
        ("--run '' --better lower", "expected a command"),
        ("--run 'echo 1' --better faster", "expected higher or lower"),
        ("--run 'echo 1' --better lower --job smoke", "cannot be used with"),
        ("--run 'echo 1' --better lower --build-cost NaN", "expected a number of runs"),
        ("--job smoke --no-checkout", "--run"),
        ("--run 'echo 1' --better lower --expect 0", "such as -5%"),
    ] {
        assert_has(&lab.error(2, &format!("bisect v1.0 master {options}")), cause);
    }
}
