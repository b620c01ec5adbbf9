//! A lab that sends its reports and reads the replies.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::smtp::{Server, header};
use super::{Background, Lab, Repository, free_port};

pub const SIGNED: &str = "Authentication-Results: mx.example.org; dkim=pass header.d=example.org\n";

/// As `mail:` keys, but for the server.
pub const MAIL: &str = "from: slowhound <bot@example.org>, send: automatic, inbox: Maildir, \
                        authserv_id: mx.example.org, allow: [author@example.org]";

impl Lab {
    /// Its one tree has `tree_keys`, and its machine boots submitted code.
    pub fn mailing(server: &Server, tree_keys: &str, mail_keys: &str, more: &str) -> Self {
        let lab = Self::watching("");
        lab.write(
            "machines/scripted.yaml",
            "kind: command\nnr_cpu: 8\nrun: ./lab-run\nuntrusted: true\n",
        );
        lab.mail_through(server, tree_keys, mail_keys, more);
        lab
    }

    pub fn mail_through(&self, server: &Server, tree_keys: &str, mail_keys: &str, more: &str) {
        self.watch(
            tree_keys,
            &format!(
                "mail: {{{MAIL}, smtp: 'smtp://127.0.0.1:{}', {mail_keys}}}\n{more}",
                server.port
            ),
        );
    }

    /// Puts the author's reply into the Maildir, and returns it. `headers` come first, and so win.
    pub fn reply(&self, to: &str, headers: &str, text: &str) -> String {
        let from =
            if headers.contains("From:") { "" } else { "From: Test Author <author@example.org>\n" };
        let mail = format!(
            "{headers}{from}To: bot@example.org\nCc: perf@example.org, stranger@example.net\nSubject: Re: {}\n\
             Message-ID: <{}@example.org>\nIn-Reply-To: {}\n\n{text}\n",
            header(to, "Subject"),
            rand::random::<u64>(),
            header(to, "Message-ID")
        );
        self.deliver(&mail);
        mail
    }

    pub fn deliver(&self, mail: &str) {
        self.write(&format!("Maildir/new/{}", rand::random::<u64>()), mail);
    }

    /// Of a commit that the lab has.
    pub fn tree_of(&self, commit: &Value) -> String {
        Repository { path: self.root.join("state/git") }
            .git(&["rev-parse", &format!("{}^{{tree}}", commit.as_str().unwrap())])
    }

    pub fn replies(&self) -> Value {
        self.json("inbox")["replies"].take()
    }

    /// A daemon, and its address.
    pub fn listening(&self) -> (Background, String) {
        let daemon = self.daemon("--listen 127.0.0.1:0");
        (daemon, self.await_log("listening on ", 1).rsplit(' ').next().unwrap().to_owned())
    }
}

impl Repository {
    /// The mails of a series, the cover letter first.
    pub fn series(&self, range: &str, options: &str) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let fixed = [
            "format-patch",
            "--thread",
            "--cover-letter",
            "-o",
            directory.path().to_str().unwrap(),
            range,
        ];
        let files =
            self.git(&[&fixed[..], &options.split_whitespace().collect::<Vec<_>>()].concat());
        // Git makes its Message-IDs of the commit and the second.
        let unique = format!(".git{}.", rand::random::<u32>());
        let mail = |file| {
            fs::read_to_string(file)
                .unwrap()
                .replace("*** SUBJECT HERE ***", "pipe: a series")
                .replace(".git.", &unique)
        };
        files.lines().map(mail).collect()
    }

    /// Over git's own protocol, on loopback. Returns the URL.
    pub fn served(&self) -> (Background, String) {
        let (port, parent) = (free_port(), self.path.parent().unwrap());
        let mut daemon = Command::new(format!("{}/git-daemon", self.git(&["--exec-path"])));
        daemon.args([
            "--export-all",
            "--listen=127.0.0.1",
            &format!("--port={port}"),
            "--log-destination=none",
        ]);
        daemon.arg(format!("--base-path={}", parent.display()));
        (
            Background::listening(&mut daemon, port),
            format!("git://127.0.0.1:{port}/{}", self.path.file_name().unwrap().display()),
        )
    }
}
