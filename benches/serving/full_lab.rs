//! A lab after years of work. `serve` really measures a cycle, and SQL multiplies what it stored.

use std::io::{Result, Write};
use std::process::{Command, Stdio};

use crate::lab::Lab;

const SAMPLES: usize = 10_000_000;
const FINDINGS: usize = 5_000;
/// Of the copies. The others are fixed.
const OPEN_ONE_IN: usize = 25;
const METRICS_IN_A_RUN: usize = 20;

const SETTINGS: &str = r#"
build: {command: '(cat cost/* || true; echo commit $SLOWHOUND_COMMIT) > "$SLOWHOUND_IMAGE"'}
requests_per_minute: 1000000
trees:
- {name: linux, url: ../linux.git, upstream: true, visibility: public, jobs: [sixty], machines: [scripted]}
"#;
const JOB: &str = "runtime: [1s, 2s, 3s, 4s, 5s, 6s, 7s, 8s, 9s, 10s, 11s, 12s]\nmicro: {test: [pipe, futex, mmap, brk, fork]}\n";
const RUN: &str = r#"
set -- $SLOWHOUND_COMMAND
exec awk -v test="$3" -v seed=$$ '$2 == test { cost += $1 }
    END { srand(seed); printf "micro test=%s ops=1000 nanoseconds=%d end\n", test, (1000 + cost) * (1000 + 3 * rand()) }' "$SLOWHOUND_IMAGE"
"#;

impl Lab {
    /// A commit on master that costs one test this many thousandths.
    pub fn commit(&self, test: &str, cost: i32, message: &str) -> Result<String> {
        let file = self.root.join("cost");
        std::fs::write(&file, format!("{cost} {test}\n"))?;
        let git = |arguments: &[&str]| self.git(arguments);
        let blob = git(&["hash-object", "-w", &file.to_string_lossy()]);
        git(&["read-tree", "master"]);
        git(&["update-index", "--add", "--cacheinfo", &format!("100644,{blob},cost/{test}")]);
        let commit = git(&["commit-tree", "-p", "master", "-m", message, &git(&["write-tree"])]);
        git(&["update-ref", "refs/heads/master", &commit]);
        Ok(commit)
    }

    fn release(&self, tag: &str) {
        self.git(&["tag", "-a", "-m", tag, tag, "master"]);
        self.serve_once();
    }

    pub fn sql(&self, statements: &str) -> Result<String> {
        let mut sqlite = Command::new("sqlite3");
        sqlite.arg("-bail").arg(self.root.join("state/slowhound.db"));
        let mut sqlite = sqlite.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        sqlite.stdin.take().unwrap().write_all(statements.as_bytes())?;
        let output = sqlite.wait_with_output()?;
        assert!(output.status.success());
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// Its cycle is that of v6.60.
pub fn fill(lab: &Lab) -> Result<()> {
    let machine = "kind: command\nrun: exec sh lab-run\n";
    lab.write(&[
        ("slowhound.yaml", SETTINGS),
        ("jobs/sixty.yaml", JOB),
        ("machines/scripted.yaml", machine),
        ("lab-run", RUN),
    ])?;
    lab.serve_once();
    for tag in (52..=59).map(|minor| format!("v6.{minor}")).chain(["v6.59.50".to_owned()]) {
        assert!(lab.command(&["backfill", &tag, &tag]).output()?.status.success());
    }
    lab.git(&["update-ref", "refs/heads/master", "unwatched-next"]);
    lab.release("v6.60-rc1");
    let open = lab.commit("pipe", 100, "pipe: slow it down")?;
    lab.release("v6.60-rc2");
    let fixed = lab.commit("brk", 80, "brk: slow it down")?;
    lab.release("v6.60-rc3");
    let fix = lab.commit("brk", 0, &format!("brk: mend it\n\nFixes: {fixed}"))?;
    lab.release("v6.60");
    assert_eq!(lab.sql("SELECT state FROM findings ORDER BY id")?, "open\nfixed");
    multiply_findings(lab, [&open, &fixed], &fix)?;
    multiply_samples(lab)
}

/// Their culprits and fixes are spread evenly over all history, and each was found in its commit's cycle.
fn multiply_findings(lab: &Lab, culprits: [&str; 2], fix: &str) -> Result<()> {
    let commits = lab.git(&["log", "--format=%H %ct", "--no-merges", "v6.60-rc1"]);
    let commits: Vec<&str> = commits.lines().collect();
    let format = "--format=%(*committerdate:unix) %(refname:lstrip=2)";
    let tags = lab.git(&["for-each-ref", "--sort=*committerdate", format, "refs/tags"]);
    let tags = tags.lines().map(|line| line.split_once(' ').unwrap());
    let mainline: Vec<(u64, &str)> = tags
        .filter(|tag| tag.1.matches('.').count() == 1)
        .map(|(time, name)| (time.parse().unwrap(), name))
        .collect();
    let mut script = "BEGIN;\n".to_owned();
    for (id, stretch) in (3..=FINDINGS).zip(commits.rchunks(commits.len() / FINDINGS)) {
        let [(own_fix, _), (commit, time)] =
            [0, 1].map(|place| stretch[place].split_once(' ').unwrap());
        let model = if id % OPEN_ONE_IN == 0 { 1 } else { 2 };
        let body = format!(
            "replace(replace(body, '{}', '{commit}'), '{fix}', '{own_fix}')",
            culprits[model - 1]
        );
        let tag = mainline[mainline.partition_point(|tag| tag.0 < time.parse().unwrap())].1;
        let cycle = tag.split('-').next().unwrap();
        let body =
            format!("replace({body}, '\"tag\":\"v6.60-rc{}\"', '\"tag\":\"{tag}\"')", model + 1);
        let body = format!("replace({body}, '\"v6.60-rc', '\"{cycle}-rc')");
        script += &format!(
            "INSERT INTO findings SELECT {id}, '{commit}', state, {time}, {time} FROM findings WHERE id = {model};
             INSERT INTO events (finding_id, body, created_at) SELECT {id}, {body}, {time} FROM events WHERE finding_id = {model} ORDER BY id;
             INSERT INTO evidence (finding_id, request_id, body) SELECT {id}, request_id, {body} FROM evidence WHERE finding_id = {model};\n"
        );
    }
    lab.sql(&(script + "COMMIT;")).map(drop)
}

/// Copies of one screening, each of another commit of mainline's, with more metrics in each run.
fn multiply_samples(lab: &Lab) -> Result<()> {
    let head = lab.sql("SELECT MIN(id) FROM requests WHERE compared IS NULL OR compared = ''")?;
    let model = lab.sql(&format!(
        "SELECT json_extract(b.kernel, '$.commit') FROM boots b JOIN tasks t ON t.id = b.task_id WHERE t.request_id = {head} LIMIT 1"
    ))?;
    let copies = SAMPLES.div_ceil(60 * METRICS_IN_A_RUN);
    let commits = lab.git(&["rev-list", "--first-parent", "-n", &copies.to_string(), "master"]);
    let rows: Vec<String> = commits.lines().rev().map(|commit| format!("('{commit}')")).collect();
    let script = format!(
        "PRAGMA synchronous = OFF; BEGIN;
         CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY, hash TEXT);
         INSERT INTO copies (hash) VALUES {rows};
         CREATE TEMP TABLE own AS SELECT * FROM tasks WHERE request_id = {head};
         CREATE TEMP TABLE boot AS SELECT * FROM boots WHERE task_id IN (SELECT id FROM own) LIMIT 1;
         CREATE TEMP TABLE run AS SELECT * FROM runs WHERE boot_id IN (SELECT id FROM boot);
         INSERT INTO requests SELECT 10000 + n, hash, 0, title, tree, machine, ticket_id, stage, compared,
             replace(body, '{model}', hash), created_at FROM copies, requests WHERE id = {head};
         INSERT INTO decisions SELECT 10000 + n, place, kind, replace(body, '{model}', hash), created_at
             FROM copies, decisions WHERE request_id = {head};
         INSERT INTO tasks SELECT 100000 + 10 * n + place, 10000 + n, place, replace(body, '{model}', hash), created_at
             FROM copies, own;
         INSERT INTO task_ends SELECT 100000 + 10 * n + place, e.body, e.created_at - 86400 * 7
             FROM copies, own JOIN task_ends e ON e.task_id = own.id;
         INSERT INTO boots SELECT 100000 + n, 100000 + 10 * n + place, replace(kernel, '{model}', hash), kernel_release,
             seconds, failure, directory, snapshot FROM copies, boot JOIN own ON own.id = boot.task_id;
         INSERT INTO runs SELECT 1000000 + 100 * n + id % 100, 100000 + n, case_name, series, status, reason, raw_output,
             reader, evidence FROM copies CROSS JOIN run;
         INSERT INTO samples (run_id, metric, value, unit, better)
             SELECT 1000000 + 100 * n + run.id % 100, iif(more.value > 1, 'more.' || more.value, metric),
                 s.value * (1 + (random() % 100) / 50000.0), unit, better
             FROM copies CROSS JOIN run CROSS JOIN samples s ON s.run_id = run.id
             CROSS JOIN generate_series(1, {METRICS_IN_A_RUN}) more;
         COMMIT; PRAGMA wal_checkpoint(TRUNCATE);",
        rows = rows.join(",")
    );
    lab.sql(&script).map(drop)
}
