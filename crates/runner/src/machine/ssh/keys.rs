//! The keys of an `ssh` machine, and its driver.

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_agent::wire::KEPT;
use slowhound_model::error::Result;
use slowhound_model::setup::Access;
use slowhound_model::yaml::{Many, Maybe, Node, One, Port};
use slowhound_model::{digest, readers};
use slowhound_os::file::LabPath;
use slowhound_os::process::{LabScript, ScriptLine};

use super::client::{Client, Host, parse_key};
use super::visit::Visit;
use super::{BY_ID, Method, Ssh, is_driver, is_firmware};
use crate::machine::driver::{BootSpec, Description, Driver, Machine};
use crate::machine::keys::{CommonKeys, KindKeys};
use crate::machine::outcome::Observed;
use crate::machine::power::{Power, PowerSwitch};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`kind: ssh`")]
pub struct SshKeys {
    /// Required: `[USER@]HOST`. The system's `ssh` is used, with its config and jump hosts;
    /// `$SLOWHOUND_SSH_CONFIG` names another config. A user other than root needs `sudo` without a
    /// password
    #[serde(with = "One::<Host>")]
    host: String,
    /// That of its SSH server, by default as `ssh` has it
    #[serde(with = "Maybe::<Port>")]
    port: Option<u16>,
    /// The private key to log in with, by default as `ssh` has it
    #[serde(with = "Maybe::<LabPath>")]
    identity_file: Option<PathBuf>,
    /// By default the key in `known_hosts`. An unknown or changed key is refused. `machines add
    /// --host-key` takes a key or its fingerprint
    #[serde(with = "Maybe::<HostKey>")]
    host_key: Option<String>,
    /// Or `grub`. The two make different series, since kexec skips the firmware
    #[serde(with = "One::<Loader>")]
    #[schemars(extend("default" = "kexec"))]
    boot_by: Method,
    /// The modules of its network card and disks. They stay in a trimmed config, and are loaded at
    /// each boot
    #[serde(with = "Many::<Module>")]
    drivers: Vec<String>,
    /// Files under its `/lib/firmware` for built-in drivers. What a module asks for comes along
    /// anyway
    #[serde(with = "Many::<Firmware>")]
    firmware: Vec<String>,
    /// Sets the `performance` governor, and turns off turbo, the NMI watchdog and KSM
    #[schemars(extend("default" = true))]
    quiet: bool,
    /// A command that prints the serial console. Its input is a terminal, and it is started again
    /// if it ends
    #[serde(with = "Maybe::<ScriptLine>")]
    console: Option<LabScript>,
    /// How it is [power-cycled](hardware.md#recovery)
    #[serde(with = "Maybe::<PowerSwitch>")]
    power: Option<Power>,
}

readers! {
    HostKey: String = |node, _| node.parse(parse_key);
    Loader: Method = "kexec" => Method::Kexec, "grub" => Method::Grub;
    Module: String = |node, _| node.parse(|it| is_driver(it).then(|| it.replace('-', "_")).ok_or("a module's name"));
    Firmware: String = |node, _| node.parse(|it| is_firmware(it).then(|| it.to_owned()).ok_or("a path under /lib/firmware"));
}

impl KindKeys for SshKeys {
    const ACCESS: Access = Access::Enrolled;

    fn into_driver(self, common: &CommonKeys, file: &Node, lab: &Path) -> Result<Box<dyn Driver>> {
        let Self { host, port, identity_file, host_key, .. } = self;
        let hdds = listed_disks(file, "hdd", common.nr_hdd_partitions)?;
        let formatted = [hdds, listed_disks(file, "ssd", common.nr_ssd_partitions)?].concat();
        let kept = listed_disks(file, KEPT, None)?;
        if let Some((_, id)) = kept.iter().find(|own| formatted.iter().any(|it| it.1 == own.1)) {
            return Err(file
                .at("kept_partitions")
                .error(format!("{id} is also listed as a disk to format")));
        }
        Ok(Box::new(Ssh {
            client: Client { host, port, identity_file, host_key },
            method: self.boot_by,
            drivers: self.drivers,
            firmware: self.firmware,
            disks: [formatted, kept].concat(),
            is_quiet: self.quiet,
            cmdline: common.cmdline.clone(),
            console: self.console.map(|it| it.passing(&common.pass_env)),
            power: self.power.map(|it| it.passing(&common.pass_env)),
            lab: lab.to_owned(),
        }))
    }
}

fn listed_disks(file: &Node, medium: &str, counted: Option<u64>) -> Result<Vec<(String, String)>> {
    let is_id = |id: &str| {
        id.strip_prefix(BY_ID)
            .is_some_and(|it| !it.is_empty() && !it.contains(['/', '*', '?', '[']))
    };
    let mut disks = Vec::new();
    for node in file.get(&format!("{medium}_partitions")).into_iter().flat_map(Node::items) {
        for id in node.text()?.split_whitespace() {
            if !is_id(id) {
                let problem =
                    format!("these are formatted, so name each one in full under {BY_ID}");
                return Err(node.error(problem));
            }
            disks.push((format!("{medium}{}", disks.len()), id.to_owned()));
        }
    }
    if counted.is_some_and(|it| it > disks.len() as u64) {
        let count = file.at(&format!("nr_{medium}_partitions"));
        return Err(count.error(format!("`{medium}_partitions` lists fewer")));
    }
    Ok(disks)
}

impl Driver for Ssh {
    /// Firmware sets a machine up, and kexec does not.
    fn describe<'a>(&'a self, _: &'a Machine) -> BoxFuture<'a, Result<Description>> {
        let quiet = if self.is_quiet { "" } else { ", not quieted" };
        let description = Description {
            nature: format!("booted by {}{quiet}", self.method.word()),
            identity: digest::of_value(&(&self.client.host, &self.cmdline, &self.disks))
                .to_string(),
            ..Description::default()
        };
        Box::pin(async { Ok(description) })
    }

    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        spec: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>> {
        Box::pin(async { Visit::new(self, machine, spec)?.make().await })
    }

    fn is_on_host(&self) -> bool {
        false
    }

    fn modules(&self) -> &[String] {
        &self.drivers
    }
}
