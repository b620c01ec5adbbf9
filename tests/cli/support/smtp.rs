//! A real SMTP server on loopback: aiosmtpd, delivering into a Maildir.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Background, free_port, stdout_of};

/// Nobody is called `dead`, and `busy` is put off while that file exists. While `silent` does, it
/// takes a mail and hangs up, and while `slow` does, it takes one and waits. With a certificate, it
/// wants STARTTLS and a password.
const SERVER: &str = r#"
import asyncio, logging, os, signal, ssl, sys
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import AuthResult

class Picky(Mailbox):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("dead"):
            return "550 no such user"
        if address.startswith("busy") and os.path.exists("busy"):
            return "450 try later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        envelope.content = f"X-Helo: {session.host_name}\r\n".encode() + envelope.content
        answer = await super().handle_DATA(server, session, envelope)
        while os.path.exists("slow"):
            await asyncio.sleep(0.05)
        if os.path.exists("silent"):
            server.transport.abort()
        return answer

def check(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"bot", b"p@ss/w%rd"), handled=False)

logging.disable()
secure = {}
if os.path.exists("certificate.pem"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("certificate.pem", "key.pem")
    secure = dict(tls_context=context, require_starttls=True, auth_required=True, authenticator=check)
Controller(Picky("maildir"), hostname="127.0.0.1", port=int(sys.argv[1]), ready_timeout=60, **secure).start()
signal.pause()
"#;

pub struct Server {
    pub port: u16,
    directory: TempDir,
    process: Option<Background>,
}

impl Server {
    /// It has its port, but refuses connections until it is started.
    pub fn stopped() -> Self {
        Self { port: free_port(), directory: tempfile::tempdir().unwrap(), process: None }
    }

    pub fn with_tls(self) -> Self {
        let line = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
                    -keyout key.pem -out certificate.pem";
        stdout_of(
            Command::new("openssl").args(line.split_whitespace()).current_dir(&self.directory),
        );
        self
    }

    /// As a key under `mail:`.
    pub fn setting(&self) -> String {
        format!("smtp: 'smtp://127.0.0.1:{}'", self.port)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn start(mut self) -> Self {
        // Another Python on PATH would not see the distribution's module.
        let mut python = Command::new("/usr/bin/python3");
        python
            .args(["-W", "ignore", "-c", SERVER, &self.port.to_string()])
            .current_dir(&self.directory);
        self.process = Some(Background::listening(&mut python, self.port));
        self
    }

    /// Oldest first.
    pub fn received(&self) -> Vec<String> {
        let files = fs::read_dir(self.file("maildir/new")).into_iter().flatten();
        let mut files: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
        let serial = |path: &PathBuf| {
            path.file_name()?.to_str()?.split_once('Q')?.1.split('.').next()?.parse::<u32>().ok()
        };
        files.sort_by_key(|path| serial(path).unwrap());
        files.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[track_caller]
    pub fn latest(&self) -> String {
        self.received().pop().expect("no mail has come")
    }

    /// The oldest that is wanted.
    #[track_caller]
    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        self.received().into_iter().find(|mail| is_wanted(mail)).expect("no such mail has come")
    }
}

/// Unfolded. Empty if the mail has none.
pub fn header(mail: &str, name: &str) -> String {
    let headers = mail.split_once("\n\n").unwrap().0.replace("\n ", " ");
    let value = headers.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":"));
    value.unwrap_or_default().trim().to_owned()
}

/// The body as one line, since prose is wrapped.
pub fn prose(mail: &str) -> String {
    mail.split_whitespace().collect::<Vec<_>>().join(" ")
}
