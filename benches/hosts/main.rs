//! How busy the real program keeps 200 machines on four hosts while 10,000 tickets wait. Each boot
//! sleeps for a minute. `docs/hosts.md` has what this prints.

mod boots;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use slowhound_store::testing::Cluster;

use boots::Boots;

const MACHINES: usize = 200;
const HOSTS: usize = 4;

/// A ticket for each on every machine: one that runs, and 50 that wait.
const BRANCHES: usize = 51;

const TICKS_PER_SECOND: f64 = 100.0;

const MACHINE: &str =
    "kind: command\nboot: sh boot\nrun: echo micro test=pipe ops=1 nanoseconds=1 end\n";
const BOOT: &str = r#"
echo "$SLOWHOUND_MACHINE start $(date +%s.%N)" >> ../boots
sleep 60
echo "$SLOWHOUND_MACHINE end $(date +%s.%N)" >> ../boots
"#;

struct Daemon {
    process: Child,
    log: PathBuf,
}

impl Daemon {
    fn start(lab: &Path, arguments: &[String]) -> Self {
        let (mut command, log) = (slowhound(lab), lab.join("log"));
        command.args(arguments).stdout(Stdio::null()).stderr(File::create(&log).unwrap());
        Self { process: command.spawn().unwrap(), log }
    }

    /// Without its children's.
    fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        let ticks = stat.split(' ').skip(13).take(2).map(|it| it.parse::<f64>().unwrap());
        ticks.sum::<f64>() / TICKS_PER_SECOND
    }

    fn require_running(&mut self) {
        let status = self.process.try_wait().unwrap();
        assert!(status.is_none(), "{}", fs::read_to_string(&self.log).unwrap());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn slowhound(lab: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slowhound"));
    command.arg("--lab").arg(lab);
    command
}

fn make_repository(path: &Path) {
    fs::create_dir(path).unwrap();
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.current_dir(path).args(["-c", "user.name=A", "-c", "user.email=a@example.org"]);
        assert!(git.args(line.split(' ')).output().unwrap().status.success(), "git {line}");
    };
    ["init", "commit --allow-empty -m base", "tag v1.0"].into_iter().for_each(git);
    for branch in 0..BRANCHES {
        git(&format!("checkout -b topic-{branch} v1.0"));
        git(&format!("commit --allow-empty -m {branch}"));
    }
}

fn make_lab(path: PathBuf, database: &str, machines: &[String]) -> PathBuf {
    let settings = format!(
        "database: {database}\nobjects: ../objects\n\
         build: {{command: 'echo $SLOWHOUND_COMMIT > \"$SLOWHOUND_IMAGE\"'}}\n\
         trees:\n- {{name: linux, url: ../linux, branches: ['topic-*'], jobs: [one], machines: [{}]}}\n",
        machines.join(", ")
    );
    let write = |name: &str, text: &str| {
        fs::create_dir_all(path.join(name).parent().unwrap()).unwrap();
        fs::write(path.join(name), text).unwrap();
    };
    write("slowhound.yaml", &settings);
    write("jobs/one.yaml", "micro: {test: pipe}\n");
    write("boot", BOOT);
    machines.iter().for_each(|name| write(&format!("machines/{name}.yaml"), MACHINE));
    path
}

fn queue_length(lab: &Path) -> usize {
    let output = slowhound(lab).args(["status", "--json"]).output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["queue"].as_array().unwrap().len()
}

fn main() {
    let minutes = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(15_u64);
    let mut scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    scratch.disable_cleanup(std::env::var_os("KEEP_LAB").is_some());
    let (cluster, root) = (Cluster::new(), scratch.path());
    make_repository(&root.join("linux"));
    let machines: Vec<String> = (0..MACHINES).map(|number| format!("m{number}")).collect();
    let lab = |name: &str| make_lab(root.join(name), &cluster.url(), &machines);

    let (started, planner) = (Instant::now(), lab("planner"));
    let mut daemons = vec![Daemon::start(&planner, &["serve".into(), "--no-workers".into()])];
    let filed = || fs::read_to_string(planner.join("log")).unwrap().matches(" waits for ").count();
    // No machine works yet, so that the whole queue is there when they start.
    while filed() < MACHINES * BRANCHES {
        daemons[0].require_running();
        sleep(Duration::from_secs(1));
    }
    let filing = started.elapsed().as_secs_f64();
    println!("{} tickets were filed in {filing:.0} s.", queue_length(&planner));

    let started = Instant::now();
    daemons.push(Daemon::start(&lab("builder"), &["worker".into(), "--builder".into()]));
    for (number, own) in machines.chunks(MACHINES / HOSTS).enumerate() {
        let options = own.iter().map(|name| format!("--machine={name}"));
        let arguments: Vec<String> = ["worker".into()].into_iter().chain(options).collect();
        daemons.push(Daemon::start(&lab(&format!("host-{number}")), &arguments));
    }
    while Boots::read(&root.join("boots")).machines() < MACHINES {
        daemons.iter_mut().for_each(Daemon::require_running);
        sleep(Duration::from_millis(500));
    }
    println!(
        "All {MACHINES} machines were at work {:.0} s after their workers started.\n",
        started.elapsed().as_secs_f64()
    );

    let (from, cpu) = (boots::now(), daemons.iter().map(Daemon::cpu_seconds).collect::<Vec<_>>());
    println!("| Minutes | Boots ended | Busy | Median gap | Longest gap |\n|---|---|---|---|---|");
    let row = |first: u64, last: u64| {
        let window = [first, last].map(|minute| from + 60.0 * minute as f64);
        let it = Boots::read(&root.join("boots")).within(window);
        println!(
            "| {first} to {last} | {} | {:.1}% | {:.2} s | {:.2} s |",
            it.ended,
            100.0 * it.busy,
            it.median_gap,
            it.longest_gap
        );
        it.busy
    };
    for first in (0..minutes).step_by(5) {
        let last = minutes.min(first + 5);
        sleep(Duration::from_secs(60 * (last - first)));
        daemons.iter_mut().for_each(Daemon::require_running);
        row(first, last);
    }
    let (busy, seconds) = (row(0, minutes), boots::now() - from);
    let shares: Vec<f64> = daemons
        .iter()
        .zip(cpu)
        .map(|(it, before)| 100.0 * (it.cpu_seconds() - before) / seconds)
        .collect();
    let logs: String = daemons.iter().map(|it| fs::read_to_string(&it.log).unwrap()).collect();
    println!(
        "\n`serve` took {:.0}% of a core, and the workers together {:.0}%. Warnings: {}. Tickets left: {}.",
        shares[0],
        shares[1..].iter().sum::<f64>(),
        logs.matches("WARN").count(),
        queue_length(&planner)
    );
    assert!(busy >= 0.95, "the machines were less than 95% busy");
}
