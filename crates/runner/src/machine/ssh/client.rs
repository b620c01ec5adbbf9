//! The system's `ssh`, so that the lab's own config, agent and jump hosts apply.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_agent::wire::{self, AGENT_NAME, Probe};
use slowhound_model::arch::Arch;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::units::Parsed;
use slowhound_model::{readers, text};
use slowhound_os::process::{self, Captured};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::machine::programs::KitCopy;

/// On the machine. `/tmp` and `/run` often forbid programs.
const AGENT_PATH: &str = "/var/lib/slowhound/agent";

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Under which a pinned key is filed.
const KEY_ALIAS: &str = "slowhound-machine";

/// For a command with all that it sends.
const DEADLINE: Duration = Duration::from_secs(600);

/// What `ssh` ends with when the failure is its own.
const SSH_FAILED: i32 = 255;

const OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ControlPath=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "RequestTTY=no",
    "RemoteCommand=none",
];

/// What neither waiting nor a power cycle mends, each with what to do.
const REFUSALS: [(&str, &str); 4] = [
    (
        "Host key verification failed",
        "its host key is unknown or has changed; if that is right, give the new one as `host_key`",
    ),
    (
        "no matching host key type",
        "its host key has changed; if that is right, give the new one as `host_key`",
    ),
    ("Permission denied", "it must take the lab's key without a prompt; see `identity_file`"),
    ("Bad configuration option", "mend the lab's SSH config"),
];

pub struct Client {
    /// With its user, if it has one.
    pub host: String,
    pub port: Option<u16>,
    pub identity_file: Option<PathBuf>,
    /// Its type and its base64. Without one, the lab's `known_hosts` must have it.
    pub host_key: Option<String>,
}

/// The inner error says why the machine did not answer, which may pass.
pub type Reached<T> = Result<std::result::Result<T, String>>;

pub fn parse_host(text: &str) -> Parsed<String> {
    let is_part = |it: &str| {
        !it.is_empty()
            && !it.starts_with('-')
            && it.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_host = text.splitn(2, '@').all(is_part);
    is_host.then(|| text.to_owned()).ok_or("a host's name or IPv4 address, such as root@rack-1")
}

pub fn parse_key(text: &str) -> Parsed<String> {
    let is_base64 = |it: &str| {
        it.starts_with("AAAA") && it.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
    };
    match text.split_whitespace().collect::<Vec<&str>>()[..] {
        [kind, key, ..] if is_base64(key) => Ok(format!("{kind} {key}")),
        _ => Err("a public key, as in /etc/ssh/ssh_host_ed25519_key.pub"),
    }
}

/// `ssh` splits an option's value at spaces, and expands `%`.
fn path_option(name: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('%', "%%").replace('\\', "\\\\").replace('"', "\\\"");
    format!("{name}=\"{path}\"")
}

/// The options by which `ssh` knows no host key but the one in this file.
pub fn only_key_in(file: &Path) -> Vec<String> {
    let (own, alias) =
        (path_option("UserKnownHostsFile", file), format!("HostKeyAlias={KEY_ALIAS}"));
    vec![own, alias, "GlobalKnownHostsFile=none".to_owned()]
}

impl Client {
    /// Up to the host. Of two values for an option, `ssh` takes the first.
    pub(super) fn ssh(&self, first: &[String]) -> Command {
        let (mut ssh, mut options) = (Command::new("ssh"), first.to_vec());
        if let Some(config) = std::env::var_os("SLOWHOUND_SSH_CONFIG") {
            ssh.arg("-F").arg(config);
        }
        options.extend(OPTIONS.map(str::to_owned));
        if let Some(file) = &self.identity_file {
            options.extend([path_option("IdentityFile", file), "IdentitiesOnly=yes".to_owned()]);
        }
        options.extend(self.port.map(|it| format!("Port={it}")));
        ssh.args(options.iter().map(|option| format!("-o{option}")));
        ssh
    }

    /// Runs `script` as root, with the connection as `$0`.
    async fn run(&self, script: &str, arguments: &[&str], input: Option<File>) -> Result<Captured> {
        let mut known = NamedTempFile::new().or_lab("cannot make a temporary file")?;
        let mut pinning = Vec::new();
        if let Some(key) = &self.host_key {
            writeln!(known, "{KEY_ALIAS} {key}").or_lab("cannot write a temporary file")?;
            pinning = only_key_in(known.path());
            pinning.extend(["CheckHostIP=no", "VerifyHostKeyDNS=no"].map(str::to_owned));
        }
        let as_root = r#"s=$1; shift; [ "$(id -u)" = 0 ] && u= || u="sudo -n"; exec $u sh -c "$s" "$SSH_CONNECTION" "$@""#;
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let line = text::shell_line([&["sh", "-c", as_root, "sh", &script], arguments].concat());
        process::capture_fed(self.ssh(&pinning).args(["--", &self.host, &line]), input, DEADLINE)
            .await
    }

    fn outcome(&self, ran: Captured) -> Reached<String> {
        let said = text::one_line(&text::tail(&ran.stderr, 3));
        match (ran.status.code(), REFUSALS.iter().find(|it| ran.stderr.contains(it.0))) {
            (Some(0), _) => Ok(Ok(ran.stdout)),
            (Some(SSH_FAILED), Some((_, remedy))) => {
                let last = text::one_line(&text::tail(&ran.stderr, 1));
                Err(Error::lab(format!("cannot log in to {}: {last}", self.host)).hint(remedy))
            }
            (Some(SSH_FAILED), None) => Ok(Err(said)),
            _ if said.contains("sudo") => Err(Error::lab(format!("on {}: {said}", self.host))
                .hint("log in as root, or as a user with sudo and no password")),
            _ => Err(Error::lab(format!("on {}: {said}", self.host))),
        }
    }

    /// Brings the agent along, since a home may be made anew at each boot. `wanted` are the probe's files.
    pub(super) async fn probe(&self, agent: &KitCopy, wanted: &[String]) -> Reached<Probe> {
        let (path, uname) = (agent.directory.join("bin").join(AGENT_NAME), agent.arch.uname);
        let script = format!(
            r#"[ "$(uname -m)" = {uname} ] || {{ echo "it is $(uname -m), and its file needs that as its arch" >&2; exit 1; }}
               a={AGENT_PATH}; mkdir -p ${{a%/*}} && cat > $a.$$ && chmod 700 $a.$$ && mv $a.$$ $a && exec $a probe "$0" "$@""#
        );
        let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
        let input = File::open(&path).or_lab_at("read", &path)?;
        let printed = match self.outcome(self.run(&script, &wanted, Some(input)).await?)? {
            Ok(printed) => printed,
            Err(why) => return Ok(Err(why)),
        };
        let probe: Option<Probe> = printed.lines().rev().find_map(wire::decode);
        let probe =
            probe.ok_or_else(|| Error::lab(format!("{} did not describe itself", self.host)))?;
        refuse_own_host(&self.host, &probe).map(|()| Ok(probe))
    }

    pub(super) async fn arch(&self) -> Reached<&'static Arch> {
        let printed = match self.outcome(self.run("uname -m", &[], None).await?)? {
            Ok(printed) => printed,
            Err(why) => return Ok(Err(why)),
        };
        let uname = text::short_line(printed.lines().last().unwrap_or_default(), 40);
        let unknown = |known| Error::input(format!("{} is {uname}, and not {known}", self.host));
        uname.split_whitespace().last().unwrap_or_default().parse().map(Ok).map_err(unknown)
    }

    pub(super) async fn boot_id(&self) -> Option<String> {
        let printed =
            self.outcome(self.run(&format!("cat {BOOT_ID}"), &[], None).await.ok()?).ok()?.ok()?;
        printed.lines().last().map(str::to_owned)
    }

    /// Once this has returned, the machine is on its way to the kernel.
    pub(super) async fn launch(&self, arguments: &[&str], payload: File) -> Result<()> {
        let script = format!(r#"exec {AGENT_PATH} launch "$@""#);
        let ran = self.run(&script, arguments, Some(payload)).await?;
        let has_left = ran.stdout.lines().any(|line| line == wire::LEAVING);
        match self.outcome(ran)? {
            Err(why) if !has_left => {
                Err(Error::lab(format!("cannot send the kernel to {}: {why}", self.host)))
            }
            _ => Ok(()),
        }
    }
}

fn refuse_own_host(host: &str, probe: &Probe) -> Result<()> {
    match fs::read_to_string(BOOT_ID).is_ok_and(|own| own.trim() == probe.boot_id) {
        true => Err(Error::input(format!(
            "{host} runs on the same kernel as slowhound, which does not reboot its own host"
        ))),
        false => Ok(()),
    }
}

readers! {
    pub Host: String = |node, _| node.parse(parse_host);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labs_own_host_is_no_test_machine() {
        let with = |boot_id: &str| {
            refuse_own_host("h", &Probe { boot_id: boot_id.trim().into(), ..Probe::default() })
        };
        assert!(with(&fs::read_to_string(BOOT_ID).unwrap()).is_err() && with("another").is_ok());
    }

    #[test]
    fn a_host_is_never_an_option_or_a_command() {
        assert!(parse_host("root@rack-1.lab").is_ok());
        for text in ["-oProxyCommand=x", "a b", "a@-b", "a@b@c", "", "$(x)"] {
            assert!(parse_host(text).is_err(), "{text}");
        }
    }
}
