//! For tests: a PostgreSQL cluster of their own, and one test body on both engines.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{Database, Store};

pub enum Engine {
    Sqlite(TempDir),
    Postgres(Cluster),
}

impl Engine {
    pub fn database(&self) -> Database {
        match self {
            // A name that would break a URL.
            Self::Sqlite(directory) => Database::Sqlite(directory.path().join("a b?c#%20.db")),
            Self::Postgres(cluster) => Database::Postgres(cluster.url()),
        }
    }

    pub async fn store(&self) -> Store {
        Store::open(&self.database()).await.unwrap()
    }
}

/// For each `async fn name(engine: Engine)`, the tests `name::sqlite` and `name::postgres`.
#[macro_export]
macro_rules! on_both_engines {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::testing::{Cluster, Engine};

            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$name(Engine::Sqlite(tempfile::tempdir().unwrap())).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn postgres() {
                super::$name(Engine::Postgres(Cluster::new())).await;
            }
        }
    )*};
}

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    directory: TempDir,
    server: Option<Child>,
}

fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let packaged = versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max();
    let mut command = Command::new(packaged.unwrap_or_else(|| PathBuf::from(name)));
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env("LC_ALL", "C").stdout(Stdio::null());
    command
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new()
    }
}

impl Cluster {
    pub fn new() -> Self {
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        if geteuid().is_root() {
            chown(directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut initdb = program("initdb");
        initdb.args(["--no-sync", "--auth=trust", "--username=lab", "--encoding=UTF8"]);
        let status = initdb.arg(directory.path().join("data")).status();
        assert!(status.expect("PostgreSQL is not installed; run `make test`").success());
        let mut cluster = Self { directory, server: None };
        cluster.start();
        cluster
    }

    pub fn url(&self) -> String {
        format!("postgres://lab@localhost/postgres?host={}", self.directory.path().display())
    }

    pub fn start(&mut self) {
        let root = self.directory.path();
        let mut server = program("postgres");
        server.arg("-D").arg(root.join("data")).arg("-k").arg(root);
        server.args(["-F", "-c", "listen_addresses="]).stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        for _ in 0..1200 {
            let mut probe = program("pg_isready");
            if probe.args(["-U", "lab", "-h"]).arg(root).status().unwrap().success() {
                return;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("PostgreSQL did not start");
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::INT).unwrap();
            server.wait().unwrap();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
