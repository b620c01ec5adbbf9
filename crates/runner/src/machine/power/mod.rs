//! Switching a machine off and on.

mod credential;
mod redfish;

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::readers;
use slowhound_model::text::{self, decode, format};
use slowhound_model::yaml::{Fields, Maybe, Node, One, Port, read};
use slowhound_os::file::LabPath;
use slowhound_os::http::is_loopback;
use slowhound_os::process::{self, LabScript, ScriptLine};
use tokio::process::Command;
use tokio::time::sleep;
use url::Url;

use super::ssh::Host;
use credential::credential_in;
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

/// It has one of `redfish`, `ipmi` and `command`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`power`")]
struct PowerKeys {
    /// The `https://` address of the machine's controller
    #[serde(with = "Maybe::<Controller>")]
    redfish: Option<Url>,
    /// For `redfish`: the system, if the controller has several
    system: Option<String>,
    /// For `redfish`: a PEM file, which is then the only certificate trusted, under any name
    #[serde(with = "Maybe::<LabPath>")]
    certificate: Option<PathBuf>,
    /// For `redfish`: whether the controller's certificate is checked
    #[schemars(extend("default" = true))]
    verify_tls: bool,
    /// The host of the machine's controller, for `ipmitool`
    #[serde(with = "Maybe::<Host>")]
    ipmi: Option<String>,
    /// For `ipmi`
    #[serde(with = "One::<Port>")]
    #[schemars(extend("default" = 623))]
    port: u16,
    /// For `ipmi`
    #[serde(with = "Maybe::<CipherSuite>")]
    cipher_suite: Option<u8>,
    /// A command that does the whole cycle, for `$SLOWHOUND_MACHINE`
    #[serde(with = "Maybe::<ScriptLine>")]
    command: Option<LabScript>,
    /// To log in with
    user: Option<String>,
    /// A file with the password
    #[serde(with = "Maybe::<LabPath>")]
    password_file: Option<PathBuf>,
    /// The variable that holds the password
    password_env: Option<String>,
}

readers! {
    pub PowerSwitch: Power as PowerKeys = Power::read;
    CipherSuite: u8 = |node, _| node.parse(|it| it.parse().map_err(|_| "a number, such as 3 or 17"));
    /// The error must not repeat the address, which may hold a password.
    Controller: Url = |node, _| {
        let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
        let url = Url::parse(node.text()?).ok().filter(|it| is_safe(it) && it.password().is_none());
        url.ok_or_else(|| node.error("expected an https:// address without a password"))
    };
}

impl Power {
    fn read(node: &Node, lab: &Path) -> Result<Self> {
        if let Some(entry) = node.entries()?.iter().find(|entry| entry.name == "password") {
            let problem = "a password does not belong here; use `password_file` or `password_env`";
            return Err(entry.key.error(problem));
        }
        let keys: PowerKeys = read(node, lab)?;
        let PowerKeys { system, certificate, verify_tls: verifies, port, cipher_suite, .. } = keys;
        let (switch, own): (Switch, &[&str]) = match (keys.redfish, keys.ipmi, keys.command) {
            (Some(url), None, None) => (
                Switch::Redfish(Redfish { url, system, certificate, verifies }),
                &["redfish", "system", "certificate", "verify_tls"],
            ),
            (None, Some(host), None) => {
                (Switch::Ipmi { host, port, cipher_suite }, &["ipmi", "port", "cipher_suite"])
            }
            (None, None, Some(script)) => (Switch::Command(script), &["command"]),
            _ => return Err(node.error("expected one of `redfish`, `ipmi` and `command`")),
        };
        Fields::of(node, &[own, &["user", "password_file", "password_env"]].concat())?;
        let password = match (keys.password_file, keys.password_env) {
            (Some(_), Some(_)) => {
                return Err(node.at("password_env").error("there is a `password_file` too"));
            }
            (Some(file), None) => Some(Password::File(file)),
            (None, variable) => variable.map(Password::Variable),
        };
        Ok(Self { switch, user: keys.user, password, lab: lab.to_owned() })
    }

    pub fn passing(mut self, variables: &[String]) -> Self {
        if let Switch::Command(script) = self.switch {
            self.switch = Switch::Command(script.passing(variables));
        }
        self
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
            Some(Password::File(path)) => decode(&credential_in(path)?),
            // What stands there may be the password itself, by mistake.
            Some(Password::Variable(name)) => env::var(name)
                .map_err(|_| Error::lab("the variable that `password_env` names is not set"))?,
        };
        Ok(text.trim_end_matches(['\r', '\n']).to_owned())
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
        let cycled = match &self.switch {
            Switch::Command(script) => {
                let mut command = script.command(&self.lab);
                self.run(command.env("SLOWHOUND_MACHINE", machine)).await.map(drop)
            }
            _ => self.turn(false).await.and(self.turn(true).await),
        };
        cycled.map_err(|error| {
            let why = self.without_password(&error.message);
            Error::lab(format!("{} did not cycle the power: {why}", self.name()))
        })
    }

    async fn turn(&self, on: bool) -> Result<()> {
        let (started, mut has_asked, mut refusal) = (Instant::now(), false, None);
        while self.is_on().await? != Some(on) {
            if started.elapsed() > DEADLINE {
                let (word, waited) = (if on { "on" } else { "off" }, format::duration(DEADLINE));
                return Err(
                    refusal.unwrap_or(Error::lab(format!("it is not {word} after {waited}")))
                );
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
        if ran.status.success() {
            return Ok(ran.stdout);
        }
        let said = text::one_line(&text::tail(&self.without_password(&ran.stderr), 3));
        Err(Error::lab(format!("{said} ({})", ran.status)))
    }
}
