//! Switching a machine off and on.

mod redfish;

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slowhound_model::error::{Error, Result};
use slowhound_model::text::{self, format, units};
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::{self, path_from};
use slowhound_os::process::{self, LabScript};
use tokio::process::Command;
use tokio::time::sleep;

use redfish::Redfish;

/// For one command, and for the power to follow it.
const DEADLINE: Duration = Duration::from_secs(120);

pub struct Power {
    switch: Switch,
    user: Option<String>,
    password: Option<Password>,
    lab: PathBuf,
}

enum Switch {
    Redfish(Redfish),
    Ipmi {
        host: String,
        port: u16,
        cipher_suite: Option<u8>,
    },
    /// It does the whole cycle.
    Command(LabScript),
}

/// It is read when it is needed, so only the host that drives the machine must have it.
enum Password {
    File(PathBuf),
    Variable(String),
}

impl Power {
    pub fn read(node: &Node, lab: &Path, passed: &[String]) -> Result<Self> {
        if let Some(entry) = node.entries()?.iter().find(|entry| entry.name == "password") {
            return Err(entry
                .key
                .error("a password does not belong here; use `password_file` or `password_env`"));
        }
        let ways: [(&str, &[&str]); 3] =
            [("redfish", &redfish::KEYS), ("ipmi", &["port", "cipher_suite"]), ("command", &[])];
        let entries = node.entries()?;
        let [(way, own)] =
            ways.iter().filter(|way| entries.iter().any(|it| it.name == way.0)).collect::<Vec<_>>()
                [..]
        else {
            return Err(node.error("expected one of `redfish`, `ipmi` and `command`"));
        };
        let fields =
            Fields::of(node, &[&[*way, "user", "password_file", "password_env"], *own].concat())?;
        let switch = match *way {
            "redfish" => Switch::Redfish(Redfish::read(&fields, lab)?),
            "ipmi" => Switch::Ipmi {
                host: fields.required("ipmi")?.parse(super::ssh::parse_host)?,
                port: fields.optional("port", |node| node.parse(units::port))?.unwrap_or(623),
                cipher_suite: fields.optional("cipher_suite", |node| {
                    node.parse(|it| it.parse().map_err(|_| "a number, such as 3 or 17"))
                })?,
            },
            _ => {
                Switch::Command(LabScript::read(fields.required("command")?, lab)?.passing(passed))
            }
        };
        let password = match (fields.get("password_file"), fields.get("password_env")) {
            (Some(_), Some(second)) => return Err(second.error("there is a `password_file` too")),
            (Some(file), None) => Some(Password::File(path_from(lab, file.text()?))),
            (None, variable) => variable.map(Node::string).transpose()?.map(Password::Variable),
        };
        Ok(Self {
            switch,
            user: fields.optional("user", Node::string)?,
            password,
            lab: lab.to_owned(),
        })
    }

    pub fn name(&self) -> &'static str {
        match self.switch {
            Switch::Redfish(_) => "Redfish",
            Switch::Ipmi { .. } => "IPMI",
            Switch::Command(_) => "the lab's command",
        }
    }

    fn password(&self) -> Result<String> {
        let text = match &self.password {
            None => String::new(),
            Some(Password::File(path)) => {
                let bytes = file::read(path, file::MAX_WRITTEN_BYTES)
                    .map_err(|it| Error::lab(it.message))?;
                text::decode(&bytes)
                    .map_err(|_| Error::lab(format!("{} is not text", path.display())))?
            }
            // What stands there may be the password itself, by mistake.
            Some(Password::Variable(name)) => env::var(name)
                .map_err(|_| Error::lab("the variable that `password_env` names is not set"))?,
        };
        Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }

    /// Puts the password into the environment, where `ipmitool -E` looks for it.
    pub fn entrust(&self, command: &mut Command) -> Result<()> {
        let password = self.password()?;
        command.envs(["SLOWHOUND_PASSWORD", "IPMITOOL_PASSWORD"].map(|name| (name, &password)));
        Ok(())
    }

    /// For what a command or a server said, which may repeat it.
    pub fn without_password(&self, text: &str) -> String {
        match self.password() {
            Ok(password) if !password.is_empty() => text.replace(&password, "***"),
            _ => text.to_owned(),
        }
    }

    /// Off and then on, since a machine that is off, or hangs badly, ignores a reset.
    pub async fn cycle(&self, machine: &str) -> Result<()> {
        let cycle = async {
            match &self.switch {
                Switch::Command(script) => self
                    .run(script.command(&self.lab).env("SLOWHOUND_MACHINE", machine))
                    .await
                    .map(drop),
                _ => self.turn(false).await.and(self.turn(true).await),
            }
        };
        cycle.await.map_err(|error| {
            Error::lab(format!(
                "{} did not cycle the power: {}",
                self.name(),
                self.without_password(&error.message)
            ))
        })
    }

    async fn turn(&self, on: bool) -> Result<()> {
        let (started, mut has_asked, mut refusal) = (Instant::now(), false, None);
        while self.is_on().await? != Some(on) {
            if started.elapsed() > DEADLINE {
                let word = if on { "on" } else { "off" };
                return Err(refusal.unwrap_or(Error::lab(format!(
                    "it is not {word} after {}",
                    format::duration(DEADLINE)
                ))));
            }
            // A controller that is busy with the last change refuses the next for a while.
            if !has_asked {
                refusal = self.ask_for(on).await.err();
                has_asked = refusal.is_none();
            }
            sleep(Duration::from_secs(if has_asked { 1 } else { 5 })).await;
        }
        Ok(())
    }

    /// None while it changes.
    async fn is_on(&self) -> Result<Option<bool>> {
        match &self.switch {
            Switch::Redfish(server) => {
                server.session(self.user.as_deref(), &self.password()?)?.is_on().await
            }
            _ => Ok(Some(self.ipmitool("status").await?.trim_end().ends_with(" on"))),
        }
    }

    async fn ask_for(&self, on: bool) -> Result<()> {
        match &self.switch {
            Switch::Redfish(server) => {
                server.session(self.user.as_deref(), &self.password()?)?.ask_for(on).await
            }
            _ => self.ipmitool(if on { "on" } else { "off" }).await.map(drop),
        }
    }

    async fn ipmitool(&self, verb: &str) -> Result<String> {
        let mut ipmitool = Command::new("ipmitool");
        if let Switch::Ipmi { host, port, cipher_suite } = &self.switch {
            ipmitool.args(["-I", "lanplus", "-E", "-H", host, "-p", &port.to_string()]);
            ipmitool.args(cipher_suite.iter().flat_map(|it| ["-C".to_owned(), it.to_string()]));
        }
        ipmitool.args(self.user.iter().flat_map(|user| ["-U", user]));
        self.run(ipmitool.args(["chassis", "power", verb])).await
    }

    async fn run(&self, command: &mut Command) -> Result<String> {
        self.entrust(command)?;
        let ran = process::capture(command, DEADLINE).await?;
        match ran.status.success() {
            true => Ok(ran.stdout),
            false => Err(Error::lab(format!(
                "{} ({})",
                text::one_line(&text::tail(&self.without_password(&ran.stderr), 3)),
                ran.status
            ))),
        }
    }
}
