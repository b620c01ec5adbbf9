//! A real public-inbox on loopback.

use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Background, files, free_port};

pub struct Archive {
    pub url: String,
    pub port: u16,
    directory: TempDir,
    process: Option<Background>,
}

impl Archive {
    pub fn start() -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut archive =
            Self { url: format!("http://127.0.0.1:{port}/list"), port, directory, process: None };
        let inbox = archive.directory.path().join("inbox");
        let init = ["-V2", "list", inbox.to_str().unwrap(), &archive.url, "list@example.org"];
        archive.run("public-inbox-init", &init, "");
        archive.run("git", &["config", "-f", "config", "publicinboxmda.spamcheck", "none"], "");
        // Its default is every interface.
        let mut httpd = archive.command("public-inbox-httpd");
        httpd.args(["-l", &format!("127.0.0.1:{port}"), "-W0"]);
        archive.process = Some(Background::listening(&mut httpd, port));
        archive
    }

    fn command(&self, program: &str) -> Command {
        let (mut command, home) = (Command::new(program), self.directory.path());
        command.current_dir(home).env("HOME", home).env("PI_CONFIG", home.join("config"));
        command.env("ORIGINAL_RECIPIENT", "list@example.org");
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn run(&self, program: &str, arguments: &[&str], input: &str) {
        let started = self.command(program).args(arguments).stdin(Stdio::piped()).spawn();
        let mut child = started.expect("public-inbox is missing; run `make test`");
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "{program}");
    }

    pub fn post(&self, mail: &str) {
        self.run("public-inbox-mda", &["--no-precheck"], mail);
        // It exits with 0 when it rejects a mail.
        let rejected = files(self.directory.path(), ".public-inbox/emergency/new/*");
        assert!(rejected.is_empty());
    }
}
