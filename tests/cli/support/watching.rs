//! A lab that watches its repository with three cases, on a clock that the test moves.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{Background, Lab, Repository, wait_for};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// Monday, 5 January 2026.
pub const START: i64 = 1_767_571_200;

/// The image holds the files under `cost/`: a number, and the one case that feels it, if not all do.
const BUILD: &str = r#"
lab=$(dirname "$0")
echo "$SLOWHOUND_COMMIT" >> "$lab/builds"
[ ! -e "$lab/on-build" ] || . "$lab/on-build"
if [ -e broken ]; then echo "fs/pipe.c:9:2: error: $(cat broken)"; exit 2; fi
{ cat cost/*; [ ! -e panics ] || echo panics; echo "commit $SLOWHOUND_COMMIT"; } > "$SLOWHOUND_IMAGE"
"#;

/// The files `noise` and `slowness` hold shares of the time.
const RUN: &str = r#"
set -- $SLOWHOUND_COMMAND
echo "$3 $6" >> runs
echo "process $$"
[ ! -e on-run ] || . ./on-run
if [ -e down ]; then echo 'ssh: no route to host'; exit 255; fi
noise=0.002 slowness=0
[ ! -e noise ] || read -r noise < noise
[ ! -e slowness ] || read -r slowness < slowness
exec awk -v test="$3" -v seed="$((SLOWHOUND_SEED / 4 + $$))" -v noise="$noise" -v slowness="$slowness" '
    $1 == "panics" { print "Kernel panic - not syncing: planted"; panics = 1 }
    $2 == "" || $2 == test { cost += $1 }
    END { srand(seed); cost *= 1 + slowness + noise * (rand() + rand() - 1)
          if (!panics) printf "micro test=%s ops=1000 nanoseconds=%d end\n", test, 1000 * cost }' "$SLOWHOUND_IMAGE"
"#;

/// The keys that every tree of these labs has.
pub const TREE: &str = "jobs: [three], machines: [scripted], mail_to: [perf@example.org]";

impl Lab {
    /// With one tree, `main`, which has these further keys.
    pub fn watching(keys: &str) -> Self {
        let lab = Self::scripted();
        lab.script("my-build", BUILD);
        lab.script("lab-run", RUN);
        lab.write("jobs/three.yaml", "runtime: 300s\nmicro: {test: [pipe, futex, mmap]}\n");
        lab.watch(keys, "");
        lab.set_time(START);
        lab
    }

    pub fn watch(&self, keys: &str, more: &str) {
        self.settings(&format!("trees:\n- {{name: main, url: ../repo, {TREE}, {keys}}}\n{more}"));
    }

    /// A second tree, which starts as a clone.
    pub fn fork(&self, name: &str) -> Repository {
        self.repository.git(&["clone", ".", &format!("../{name}")]);
        Repository { path: self.scratch.path().join(name) }
    }

    pub fn set_time(&self, time: i64) {
        let (fresh, clock) =
            (self.scratch.path().join("clock.new"), self.scratch.path().join("clock"));
        fs::write(&fresh, time.to_string()).unwrap();
        fs::rename(fresh, clock).unwrap();
    }

    /// Commits get this time too, so their hashes are always the same.
    pub fn set_day(&self, day: i64) {
        self.set_time(START + day * DAY);
        fs::write(self.scratch.path().join("commit-clock"), (START + day * DAY).to_string())
            .unwrap();
    }

    /// What `serve --once` says, and how many builds and runs that took.
    #[track_caller]
    pub fn serve(&self) -> (Value, usize, usize) {
        let count = || (self.lines_of("builds").len(), self.lines_of("runs").len());
        let (before, answer, after) = (count(), self.json("serve --once"), count());
        (answer, after.0 - before.0, after.1 - before.1)
    }

    /// Serves one more harmless commit.
    #[track_caller]
    pub fn push_harmless(&self, name: &str) -> (Value, usize, usize) {
        self.repository.harmless(name, 1);
        self.serve()
    }

    /// Serves a commit that costs `pipe` 10%, and returns it.
    #[track_caller]
    pub fn push_loss(&self, name: &str) -> String {
        let commit = self.repository.slow_down(name, "pipe", 100);
        self.serve();
        commit
    }

    pub fn findings(&self) -> Vec<Value> {
        self.json("findings list")["findings"].as_array().unwrap().clone()
    }

    /// The only one.
    #[track_caller]
    pub fn finding(&self) -> Value {
        let [finding] = &self.findings()[..] else {
            panic!("{}", self.run("findings list").stdout)
        };
        finding.clone()
    }

    /// The culprits of the open regressions, sorted.
    pub fn open_losses(&self) -> Vec<String> {
        let mut findings = self.findings();
        findings.retain(|it| it["kind"] == "regression" && it["state"] == "open");
        let mut commits =
            Vec::from_iter(column(&findings.into(), "commit").into_iter().map(str::to_owned));
        commits.sort();
        commits
    }

    pub fn owed(&self) -> Value {
        self.json("owed")["owed"].take()
    }

    /// From now on, builds leave out the costs that `Repository::mend` has named.
    pub fn heed_mends(&self) {
        let kept =
            r#"for file; do shift; [ -e "mended/${file#cost/}" ] || set -- "$@" "$file"; done"#;
        self.write("on-build", &format!("cat() {{ {kept}; command cat \"$@\"; }}\n"));
    }

    /// It logs to `serve.log`.
    pub fn daemon(&self, options: &str) -> Background {
        let listen = if options.contains("--listen") { "" } else { "--listen none" };
        Background::spawn(self.command(&format!("serve {options} {listen}")).stderr(self.log()))
    }

    #[track_caller]
    pub fn await_log(&self, part: &str, times: usize) -> String {
        let nth =
            || self.lines_of("serve.log").into_iter().filter(|it| it.contains(part)).nth(times - 1);
        wait_for(part, nth)
    }

    /// For a scripted step that is to wait until the test removes the file `hold`.
    pub fn hold(&self, hook: &str, condition: &str) {
        self.write("hold", "");
        let body =
            "echo $$ > \"${lab:-.}/held\"; while [ -e \"${lab:-.}/hold\" ]; do sleep 0.05; done";
        let script = format!("if [ -e \"${{lab:-.}}/hold\" ] && {condition}; then {body}; fi\n");
        self.write(hook, &script);
    }

    /// The id of the process that waits.
    #[track_caller]
    pub fn await_hold(&self) -> String {
        wait_for("the held step", || self.lines_of("held").pop())
    }
}

impl Repository {
    /// A commit that costs one case this much, in thousandths.
    pub fn slow_down(&self, name: &str, case: &str, cost: i32) -> String {
        let (subject, file) = (format!("{case}: {name}"), format!("cost/{name}"));
        self.commit_file(&subject, &file, &format!("{cost} {case}\n"))
    }

    /// Takes a cost away without touching its file, so that its commit still reverts cleanly.
    pub fn mend(&self, name: &str) -> String {
        self.commit_file("pipe: rework it", &format!("mended/{name}"), "")
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn reword(&self, message: &str) -> String {
        self.git(&["commit", "--amend", "-m", message]);
        self.head()
    }

    pub fn tag(&self, name: &str) {
        self.git(&["tag", "-f", "-a", "-m", name, name]);
    }
}

/// One key of each entry.
pub fn column<'a>(entries: &'a Value, key: &str) -> Vec<&'a str> {
    entries.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap_or("null")).collect()
}

/// The status and the body.
pub fn curl(arguments: &[&str]) -> (u32, String) {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}"]).args(arguments);
    let mut body = String::from_utf8(curl.output().unwrap().stdout).unwrap();
    (body.split_off(body.len() - 3).parse().unwrap(), body)
}
