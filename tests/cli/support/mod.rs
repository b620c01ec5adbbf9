//! A lab and a repository in a scratch directory, and the program to run on them.

pub mod api;
pub mod archive;
pub mod browser;
pub mod gitea;
pub mod hosts;
pub mod linux;
pub mod mailing;
pub mod profiles;
pub mod proxy;
mod repository;
pub mod s3;
pub mod smtp;
pub mod stand_in;
pub mod watching;
pub mod web;

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use repository::Repository;
use serde_json::Value;
use tempfile::TempDir;

/// Stands in for kbuild. The image holds the sum of the numbers under `cost/`.
const BUILD: &str = r#"
echo "$SLOWHOUND_COMMIT" >> "$(dirname "$0")/builds"
if [ -e broken ]; then echo '  CC  a.o'; echo 'fs/pipe.c:9:2: error: it is broken'; exit 2; fi
cat cost/* | awk '{ sum += $1 } END { print sum }' > "$SLOWHOUND_IMAGE"
ls . cost >> "$SLOWHOUND_IMAGE"
"#;

/// Stands in for a machine on which hackbench takes as many milliseconds as the image says.
const RUN: &str = r#"
if grep -qx panics "$SLOWHOUND_IMAGE"; then echo 'Kernel panic - not syncing: planted'; exit 1; fi
if [ -e down ]; then echo 'ssh: no route to host'; exit 255; fi
echo "$SLOWHOUND_COMMAND" >> runs
if [ -e stall ] && [ "$(wc -l < runs)" -gt 5 ]; then sleep 600 & echo $! > stalled; wait; fi
echo 'Running in process mode with 1 groups using 40 file descriptors each (== 40 tasks)'
echo 'Each sender will pass 256 messages of 100 bytes'
awk 'NR == 1 { printf "Time: %.3f\n", $1 / 1000 }' "$SLOWHOUND_IMAGE"
"#;

const CLOCK: &str = "SLOWHOUND_TEST_CLOCK";

pub const SCRIPTED: &str = "--job quick --machine scripted";

pub struct Lab {
    pub root: PathBuf,
    pub repository: Repository,
    pub scratch: TempDir,
    /// The process in whose mount namespace the lab's commands run.
    pub namespace: Option<u32>,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    /// With no file of its own.
    pub fn bare() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let repository = Repository::new(&scratch.path().join("repo"));
        Self { root: scratch.path().join("lab"), repository, scratch, namespace: None }
    }

    /// In a directory whose name needs quoting.
    pub fn scripted() -> Self {
        Self::scripted_in("the lab's $dir")
    }

    /// With the stand-in build and machine.
    pub fn scripted_in(directory: &str) -> Self {
        let mut lab = Self::bare();
        lab.root.set_file_name(directory);
        lab.settings("");
        lab.script("my-build", BUILD);
        lab.script("lab-run", RUN);
        lab.add_machine("scripted", "nr_cpu: 8\nmemory: 16G");
        lab.write("jobs/quick.yaml", "iterations: 1\nnr_threads: 50%\nhackbench:\n");
        lab
    }

    /// The stand-in build keeps its log and its hooks in the lab, which a sandbox would hide.
    pub fn settings(&self, more: &str) {
        let build = "build:\n  command: ./my-build\n  sandbox: false\n";
        self.write("slowhound.yaml", &format!("{build}{more}"));
    }

    pub fn write(&self, name: &str, text: &str) {
        write(&self.root.join(name), text);
    }

    /// In the directory in which commands run.
    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.repository.path.join(name);
        write(&path, text);
        path
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.root.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.root.join(name)).unwrap();
    }

    pub fn edit_settings(&self, old: &str, new: &str) {
        let settings = self.lines_of("slowhound.yaml").join("\n");
        self.write("slowhound.yaml", &settings.replace(old, new));
    }

    /// One whose cases `lab-run` runs, with these further keys.
    pub fn add_machine(&self, name: &str, keys: &str) {
        self.write(
            &format!("machines/{name}.yaml"),
            &format!("kind: command\nrun: ./lab-run\n{keys}\n"),
        );
    }

    pub fn lines_of(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.root.join(name)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    fn program(&self, name: &str) -> Command {
        let Some(holder) = self.namespace else {
            return Command::new(name);
        };
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--user", "--mount", "--preserve-credentials"]);
        nsenter.args(["-t", &holder.to_string(), name]);
        nsenter
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        fs::create_dir_all(self.root.join("state")).unwrap();
        let database = self.root.join("state/slowhound.db");
        stdout_of(self.program("sqlite3").arg(database).arg(statement)).trim().to_owned()
    }

    /// `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_slowhound"));
        command.env(CLOCK, self.scratch.path().join("clock"));
        command.args(shlex::split(line).unwrap()).arg("--lab").arg(&self.root);
        command.current_dir(&self.repository.path).env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.env("SLOWHOUND_SSH_CONFIG", self.scratch.path().join("ssh_config"));
        command.env_remove("CCACHE_DIR");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub fn run_with_env(&self, name: &str, value: impl AsRef<OsStr>, line: &str) -> Ran {
        Ran::of(self.command(line).env(name, value))
    }

    pub fn start(&self, line: &str) -> Background {
        Background::spawn(&mut self.command(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.answer(0, line)
    }

    /// The JSON of a command that must end with `status`.
    #[track_caller]
    pub fn answer(&self, status: i32, line: &str) -> Value {
        self.run(&format!("{line} --json")).json_with_status(status)
    }

    /// What `doctor` finds without asking a remote, but for the kernel's build tools, which the
    /// tests' host need not have.
    pub fn problems(&self) -> Vec<String> {
        let json: Value =
            serde_json::from_str(&self.run("doctor --offline --json").stdout).unwrap();
        let all = watching::column(&json["problems"], "message").into_iter();
        all.filter(|it| !it.starts_with("building kernels takes")).map(str::to_owned).collect()
    }

    /// The message of a command that must fail with `status`.
    #[track_caller]
    pub fn error(&self, status: i32, line: &str) -> String {
        let error = self.answer(status, line)["error"].take();
        assert_eq!(error["code"], if status == 2 { "bad-input" } else { "lab-fault" });
        error["message"].as_str().unwrap().to_owned()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn json_with_status(&self, status: i32) -> Value {
        assert_eq!(self.status, status, "{}\n{}", self.stderr, self.stdout);
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A process that is killed if its test ends first.
pub struct Background(pub Option<Child>);

impl Background {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    /// A server, once it takes connections on loopback.
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let mut server = Self::spawn(command);
        wait_for("a server", || {
            let ended = server.0.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "{command:?} did not start; run `make test`");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        server
    }

    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(self.0.as_ref().unwrap());
        rustix::process::kill_process(pid, signal).unwrap();
    }

    pub fn end_with(self, signal: rustix::process::Signal) -> Ran {
        self.signal(signal);
        self.finish()
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Of a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let ran = Ran::of(command);
    assert_eq!(ran.status, 0, "{command:?}: {}", ran.stderr);
    ran.stdout
}

pub fn files(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    glob::glob(&format!("{}/{pattern}", directory.display())).unwrap().flatten().collect()
}

#[track_caller]
pub fn list(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// The limit only guards against a hang.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A zombie is not.
pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The command lines of all that works in the lab, or names it, or was started by its slowhound.
pub fn processes_of(lab: &Lab) -> Vec<String> {
    let places = [lab.root.to_str().unwrap(), lab.scratch.path().to_str().unwrap()];
    let of = |entry: fs::DirEntry| {
        let read = |name| {
            String::from_utf8_lossy(&fs::read(entry.path().join(name)).unwrap_or_default())
                .into_owned()
        };
        let directory = fs::read_link(entry.path().join("cwd")).ok()?;
        let (line, signs) = (read("cmdline"), read("environ") + &directory.to_string_lossy());
        places.iter().any(|place| line.contains(place) || signs.contains(place)).then_some(line)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(of).collect()
}

pub fn cache() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache")).join("slowhound")
}

/// A distribution's prebuilt kernel: `stock` or `newer`.
pub fn kernel(name: &str) -> String {
    let path = cache().join("test-kernels").join(name);
    assert!(path.exists(), "{} is missing; run scripts/fetch-test-kernels {name}", path.display());
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

/// Runs a script that may import SciPy and KernelCI's validator, and returns what it printed.
#[track_caller]
pub fn python_peers(script: &str, arguments: &[&Path]) -> String {
    let python = cache().join("test-peers/bin/python");
    assert!(python.exists(), "run scripts/install-test-peers");
    stdout_of(Command::new(python).args(["-c", script]).args(arguments))
}

/// `UPDATE_GOLDEN=1` rewrites the file, which is named from the top of the checkout.
#[track_caller]
pub fn assert_generated(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if env::var_os("UPDATE_GOLDEN").is_some() {
        write(&path, text);
    }
    assert!(fs::read_to_string(path).unwrap() == text, "{name} is not:\n{text}");
}

#[track_caller]
pub fn assert_golden(name: &str, text: &str) {
    assert_generated(&format!("tests/golden/{name}"), text);
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

/// As `assert_has`, of a string in JSON.
#[track_caller]
pub fn assert_says(text: &Value, part: &str) {
    assert_has(text.as_str().unwrap(), part);
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() <= tolerance, "{value} is not {expected}");
}
