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
        lab.add_machine("scripted", "nr_cpu: 8\nuntrusted: true");
        lab.mail_through(server, tree_keys, mail_keys, more);
        lab
    }

    /// As `mailing`, through a server that runs.
    pub fn with_server(tree_keys: &str, mail_keys: &str, more: &str) -> (Server, Self) {
        let server = Server::stopped().start();
        let lab = Self::mailing(&server, tree_keys, mail_keys, more);
        (server, lab)
    }

    pub fn mail_through(&self, server: &Server, tree_keys: &str, mail_keys: &str, more: &str) {
        let mail = format!("mail: {{{MAIL}, {}, {mail_keys}}}", server.setting());
        self.watch(tree_keys, &format!("{mail}\n{more}"));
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

    /// A reply with a valid signature and this further header.
    pub fn reply_with(&self, to: &str, header: &str, text: &str) {
        self.reply(to, &format!("{SIGNED}{header}\n"), text);
    }

    pub fn deliver(&self, mail: &str) {
        self.write(&format!("Maildir/new/{}", rand::random::<u64>()), mail);
    }

    /// Of a commit that the lab has.
    pub fn tree_of(&self, commit: &Value) -> String {
        Repository { path: self.root.join("state/git") }
            .git(&["rev-parse", &format!("{}^{{tree}}", commit.as_str().unwrap())])
    }

    pub fn mails(&self) -> Value {
        self.json("outbox")["mails"].take()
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
        let output = directory.path().to_str().unwrap();
        let mut arguments = vec!["format-patch", "--thread", "--cover-letter", "-o", output, range];
        arguments.extend(options.split_whitespace());
        let files = self.git(&arguments);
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
        daemon.args(["--export-all", "--listen=127.0.0.1", "--log-destination=none"]);
        daemon.arg(format!("--port={port}")).arg(format!("--base-path={}", parent.display()));
        let url = format!("git://127.0.0.1:{port}/{}", self.path.file_name().unwrap().display());
        (Background::listening(&mut daemon, port), url)
    }
}
