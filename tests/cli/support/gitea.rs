//! A real Gitea on loopback, with the private repository `owner/linux`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::watching::curl;
use super::{Background, cache, free_port, stdout_of, write};

pub struct Gitea {
    pub url: String,
    pub token: String,
    port: u16,
    process: Option<Background>,
    directory: TempDir,
}

impl Gitea {
    pub fn start() -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
        let url = format!("http://127.0.0.1:{port}");
        // Its defaults are every interface, a check for updates, and avatars from other servers.
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n[webhook]\nALLOWED_HOST_LIST = loopback\n"
        );
        write(&directory.path().join("custom/conf/app.ini"), &settings);
        let mut this = Self { url, token: String::new(), port, process: None, directory };
        stdout_of(&mut this.command("migrate"));
        stdout_of(&mut this.command("admin user create --username owner --random-password --email owner@example.org --must-change-password=false"));
        let token = stdout_of(&mut this.command("admin user generate-access-token --username owner --scopes write:repository,write:issue,write:user --raw"));
        this.token = token.lines().last().unwrap().to_owned();
        this.resume();
        this.call(
            "POST",
            "user/repos",
            json!({ "name": "linux", "private": true, "default_branch": "master" }),
        );
        this
    }

    fn command(&self, line: &str) -> Command {
        let (program, home) = (cache().join("test-gitea/bin/gitea"), self.directory.path());
        assert!(program.exists(), "run scripts/install-test-gitea");
        let mut gitea = Command::new(program);
        gitea.args(line.split(' ')).env("GITEA_WORK_DIR", home).env("HOME", home);
        gitea
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn resume(&mut self) {
        let mut web = self.command("web");
        self.process =
            Some(Background::listening(web.stdout(Stdio::null()).stderr(Stdio::null()), self.port));
    }

    /// With the owner's login.
    pub fn remote(&self) -> String {
        format!("http://owner:{}@127.0.0.1:{}/owner/linux.git", self.token, self.port)
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let (login, url) =
            (format!("Authorization: token {}", self.token), format!("{}/api/v1/{path}", self.url));
        let (status, answer) =
            curl(&["-X", method, "-H", &login, "--json", &body.to_string(), &url]);
        assert!(status < 300, "{path}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }
}
