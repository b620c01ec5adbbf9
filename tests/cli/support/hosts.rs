//! Further hosts of a lab. Each has a copy of the lab's files, and a state of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Background, Lab, stdout_of, wait_for};

/// The host's own directory hides the first host's, with its repository.
const ISOLATE: &str =
    r#"mount --bind "$0" "$1" && ip link set lo up && touch "$0/ready" && exec cat"#;

/// Not every user has it on theirs.
fn path_with_ip() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap())
}

impl Lab {
    pub fn another_host(&self) -> Self {
        let mut other = Self::bare();
        other.root.set_file_name(self.root.file_name().unwrap());
        fs::create_dir(&other.root).unwrap();
        let files = fs::read_dir(&self.root).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|path| !path.ends_with("state") && !path.ends_with("serve.log"));
        let files = files.filter(|path| !path.ends_with("builds") && !path.ends_with("runs"));
        stdout_of(Command::new("cp").arg("-a").args(files).arg(&other.root));
        other
    }

    /// It logs to `serve.log`.
    pub fn worker(&self, options: &str) -> Background {
        Background::spawn(self.command(&format!("worker {options}")).stderr(self.log()))
    }

    pub(super) fn log(&self) -> File {
        File::options().append(true).create(true).open(self.root.join("serve.log")).unwrap()
    }

    /// Until some process holds the machine's post.
    pub fn await_worker_of(&self, machine: &str) {
        wait_for("a worker", || self.machine(machine)["worker"].as_str().map(drop));
    }

    pub fn machine(&self, name: &str) -> serde_json::Value {
        let machines = self.json("machines")["machines"].take();
        machines.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    }
}

/// A server of the test's, which a namespace reaches at this port of its own loopback.
pub struct Relay {
    pub port: u16,
    socket: PathBuf,
    _process: Background,
}

impl Relay {
    /// `server` is an address of socat's.
    pub fn to(server: &str, port: u16, directory: &Path) -> Self {
        let socket = directory.join(port.to_string());
        let mut socat = Command::new("socat");
        socat.arg(format!("UNIX-LISTEN:{},fork", socket.display())).arg(server);
        let socat = socat.stderr(Stdio::null()).spawn().expect("socat is missing; run `make test`");
        let _process = Background(Some(socat));
        wait_for("a relay", || fs::metadata(&socket).ok());
        Self { port, socket, _process }
    }
}

/// A host in network and mount namespaces of its own, where its lab has the first host's path.
pub struct Isolated {
    pub lab: Lab,
    path: PathBuf,
    relays: Vec<Background>,
    holder: Background,
}

impl Isolated {
    pub fn beside(first: &Lab, relays: &[Relay]) -> Self {
        let lab = first.another_host();
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "--net", "sh", "-c", ISOLATE]);
        unshare.args([lab.scratch.path(), first.scratch.path()]);
        unshare.env("PATH", path_with_ip()).stdin(Stdio::piped());
        let holder = Background::spawn(&mut unshare);
        wait_for("the namespaces", || fs::metadata(lab.scratch.path().join("ready")).ok());
        fs::remove_dir_all(&lab.repository.path).unwrap();
        let mut host = Self { lab, path: first.root.clone(), relays: Vec::new(), holder };
        for Relay { port, socket, .. } in relays {
            let mut socat = host.command("socat");
            socat.arg(format!("TCP4-LISTEN:{port},bind=127.0.0.1,fork,nodelay"));
            socat.arg(format!("UNIX-CONNECT:{}", socket.display())).stderr(Stdio::null());
            host.relays.push(Background::spawn(&mut socat));
            let sockets = format!("/proc/{}/net/tcp", host.holder.id());
            wait_for("a relay", || {
                fs::read_to_string(&sockets).unwrap().find(&format!(":{port:04X} "))
            });
        }
        host
    }

    fn command(&self, program: &str) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--user", "--mount", "--net", "--preserve-credentials", "-t"]);
        nsenter.arg(self.holder.id().to_string()).arg(program).env("PATH", path_with_ip());
        nsenter.stdin(Stdio::null());
        nsenter
    }

    pub fn worker(&self, options: &str) -> Background {
        let mut worker = self.command(env!("CARGO_BIN_EXE_slowhound"));
        worker.arg("worker").args(options.split(' ')).arg("--lab").arg(&self.path);
        worker.env("GIT_CONFIG_GLOBAL", "/dev/null").stdout(Stdio::null()).stderr(self.lab.log());
        Background::spawn(&mut worker)
    }

    /// While it is cut off, its connections stay open and carry nothing.
    pub fn set_connected(&self, is_connected: bool) {
        let state = if is_connected { "up" } else { "down" };
        stdout_of(self.command("ip").args(["link", "set", "lo", state]));
    }
}
