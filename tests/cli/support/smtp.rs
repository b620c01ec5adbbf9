//! A real SMTP server on loopback: aiosmtpd, delivering into a Maildir.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use tempfile::TempDir;

use super::{Background, wait_for};

pub struct Server {
    pub port: u16,
    directory: TempDir,
    process: Option<Background>,
}

impl Server {
    /// It has its port, but refuses connections until it is started.
    pub fn stopped() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { port, directory: tempfile::tempdir().unwrap(), process: None }
    }

    pub fn start(mut self) -> Self {
        // Another Python on PATH would not see the distribution's module.
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-m", "aiosmtpd", "-n", "-l", &format!("127.0.0.1:{}", self.port)]);
        python.args(["-c", "aiosmtpd.handlers.Mailbox"]).arg(self.directory.path().join("maildir"));
        let process = self.process.insert(Background(Some(python.spawn().unwrap())));
        wait_for("aiosmtpd", || {
            let ended = process.0.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "aiosmtpd did not start; run `make test`");
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
        self
    }

    pub fn received(&self) -> Vec<String> {
        let files = fs::read_dir(self.directory.path().join("maildir/new")).into_iter().flatten();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }
}
