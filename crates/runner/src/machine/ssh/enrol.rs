//! Writes a machine's file from what its home says.

use std::fs;
use std::time::Duration;

use serde_json::json;
use slowhound_agent::wire::Probe;
use slowhound_model::arch::Arch;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, format};
use slowhound_os::process;
use tokio::process::Command;

use super::client::{Client, only_key_in, parse_key};
use super::{Method, is_driver, is_firmware};
use crate::machine::programs::KitCopy;

const DEADLINE: Duration = Duration::from_secs(60);

pub struct Enrolment {
    client: Client,
    arch: &'static Arch,
    home: Probe,
}

/// The key that the host shows, and its fingerprint. Nothing is logged in to.
async fn shown_key(client: &Client) -> Result<(String, String)> {
    let known = tempfile::NamedTempFile::new().or_lab("cannot make a temporary file")?;
    let mut options = only_key_in(known.path());
    options.extend(
        ["StrictHostKeyChecking=accept-new", "PreferredAuthentications=none"].map(Into::into),
    );
    let mut ssh = client.ssh(&options);
    let ran = process::capture(ssh.args(["--", &client.host, "true"]), DEADLINE).await?;
    let line = fs::read_to_string(&known).unwrap_or_default();
    let key = line.split_once(' ').and_then(|it| parse_key(it.1).ok());
    let key = key.ok_or_else(|| {
        Error::lab(format!("cannot reach {}: {}", client.host, text::tail(&ran.stderr, 1)))
    })?;
    let listed =
        process::capture(Command::new("ssh-keygen").arg("-lf").arg(known.path()), DEADLINE).await?;
    Ok((key, listed.stdout.split(' ').nth(1).unwrap_or_default().to_owned()))
}

/// From a whole public key, or from the fingerprint of the one that the host shows.
pub async fn pinned_key(client: &Client, given: &str) -> Result<String> {
    if !given.starts_with("SHA256:") {
        return parse_key(given).map_err(|it| {
            Error::input(format!("--host-key must be a fingerprint such as SHA256:..., or {it}"))
        });
    }
    match shown_key(client).await? {
        (key, fingerprint) if fingerprint == given => Ok(key),
        (_, other) => Err(Error::input(format!(
            "{} shows the host key {other}, which is not the one given",
            client.host
        ))),
    }
}

impl Enrolment {
    pub async fn of(
        client: Client,
        agent_for: impl Fn(&'static Arch) -> Result<KitCopy>,
    ) -> Result<Self> {
        let ask = async || match client.arch().await? {
            Ok(arch) => Result::<_>::Ok(
                client.probe(&agent_for(arch)?, &["config".to_owned()]).await?.map(|it| (arch, it)),
            ),
            Err(why) => Ok(Err(why)),
        };
        match ask().await {
            Ok(Ok((arch, home))) => Ok(Self { client, arch, home }),
            Ok(Err(why)) => Err(Error::lab(format!("cannot reach {}: {why}", client.host))),
            Err(error)
                if client.host_key.is_none()
                    && error.message.contains("Host key verification failed") =>
            {
                let (key, fingerprint) = shown_key(&client).await?;
                let kind = key.split(' ').next().unwrap_or_default();
                Err(Error::input(format!("the {kind} key of {} is not known: {fingerprint}", client.host)).hint(format_args!(
                    "compare it with `ssh-keygen -lf` of the key in the machine's /etc/ssh, and add --host-key {fingerprint}"
                )))
            }
            Err(error) => Err(error),
        }
    }

    /// That of the home's kernel.
    pub fn config(&self) -> Option<&[u8]> {
        self.home.files.iter().find(|file| file.0 == "config").map(|file| &*file.1)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings =
            Vec::from_iter(self.home.network_obstacle.as_deref().map(text::one_line));
        let obstacles = Method::ALL
            .map(|it| it.obstacle(&self.home).map(|why| format!("not by {}: {why}", it.word())));
        if obstacles.iter().all(Option::is_some) {
            let obstacles = obstacles.into_iter().flatten();
            warnings.extend(obstacles.map(|why| format!("it cannot boot a kernel, {why}")));
        }
        if self.config().is_none() {
            warnings.push("its own kernel's config was not found, so `defconfig` stands in".into());
        }
        warnings
    }

    /// `config` is where the lab keeps [`Self::config`]. JSON's strings are YAML's too.
    pub fn file(&self, config: &str) -> String {
        let (Client { host, port, identity_file, host_key }, home) = (&self.client, &self.home);
        let quoted = |text: &str| json!(text::one_line(text)).to_string();
        let method =
            Method::ALL.into_iter().find(|it| it.obstacle(home).is_none()).unwrap_or(Method::Kexec);
        let listed = |all: &[String], is_fit: fn(&str) -> bool| {
            let fit: Vec<String> =
                all.iter().filter(|it| is_fit(it)).map(|it| quoted(it)).collect();
            (!fit.is_empty()).then(|| format!("[{}]", fit.join(", ")))
        };
        // The kernel keeps a varying part for itself, and like machines must read alike.
        let step: u64 = if home.memory > 2 << 30 { 1 << 30 } else { 128 << 20 };
        let config = quoted(self.config().map_or("defconfig", |_| config));
        let cmdline = (!home.consoles.is_empty()).then(|| quoted(&home.consoles.join(" ")));
        let keys = [
            ("kind", Some("ssh".to_owned())),
            ("host", Some(quoted(host))),
            ("port", port.map(|it| it.to_string())),
            ("identity_file", identity_file.as_ref().map(|it| quoted(&it.to_string_lossy()))),
            ("host_key", host_key.as_deref().map(quoted)),
            ("boot_by", Some(method.word().to_owned())),
            ("arch", Some(self.arch.to_string())),
            ("model", Some(quoted(&home.processor))),
            ("nr_cpu", Some(home.nr_cpu.to_string())),
            ("nr_node", Some(home.nr_node.to_string())),
            ("memory", Some(format!("{}M", home.memory.div_ceil(step).saturating_mul(step) >> 20))),
            ("kernel_cmdline_hw", cmdline),
            ("drivers", listed(&home.drivers, is_driver)),
            ("firmware", listed(&home.firmware, is_firmware)),
            ("build", Some(format!("{{config: {config}}}"))),
        ];
        let line = |(key, value): (&str, Option<String>)| Some(format!("{key}: {}\n", value?));
        let mut file: String = keys.into_iter().filter_map(line).collect();
        for (key, is_rotational) in [("hdd_partitions", true), ("ssd_partitions", false)] {
            let idle = home.disks.iter().filter(|it| {
                it.busy.is_none() && it.is_whole() && it.is_rotational == is_rotational
            });
            let lines = idle.filter_map(|it| {
                Some(format!("#   - {}   # {}\n", quoted(it.ids.first()?), format::size(it.size)))
            });
            let lines: String = lines.collect();
            if !lines.is_empty() {
                file += &format!(
                    "\n# These are not in use. Cases OVERWRITE the ones that you list.\n# {key}:\n{lines}"
                );
            }
        }
        file + "\n# So that a crash is recorded, and a hang does not stop the machine for good:\n\
                # console: ipmitool -I lanplus -H BMC -U USER -E sol activate\n\
                # power: {ipmi: BMC, user: USER, password_file: FILE}\n"
    }
}
