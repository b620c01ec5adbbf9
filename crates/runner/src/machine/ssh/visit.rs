//! One boot: from the home to the kernel under test, and back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use slowhound_agent::wire::{self, LANDING_PATH, Landing, Probe};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, format};
use slowhound_os::process::blocking;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::client::Reached;
use super::link::{Answer, Link, Route};
use super::serial::Serial;
use super::{Ssh, is_firmware};
use crate::build::modules::{self, Module, Modules};
use crate::image::Image;
use crate::machine::console;
use crate::machine::driver::{BootSpec, Machine};
use crate::machine::initramfs::{self, Payload};
use crate::machine::monitor::{self, Ending, RESULTS, Source, Watched};
use crate::machine::outcome::Observed;

/// Any oops ends the kernel, and a moment later the machine goes home.
const ARGUMENTS: &str = "panic=1 oops=panic";

/// To tell a home that has not left yet from one that is back.
const LOGIN_EVERY: Duration = Duration::from_secs(10);

const POWER_CYCLES: usize = 2;

/// For the rest of a crash to reach the console's log.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) struct Visit<'a> {
    ssh: &'a Ssh,
    machine: &'a Machine,
    spec: &'a BootSpec<'a>,
    pub serial: Serial<'a>,
    /// On the kernel's command line, and in no other boot's.
    mark: String,
    /// The kernel stays when it is done, so that only the power brings the machine home.
    pub lingers: bool,
}

struct Talk<'a> {
    visit: &'a Visit<'a>,
    link: Link,
    results: File,
}

impl Source for Talk<'_> {
    async fn ending(&mut self, patience: Duration) -> Result<Option<Ending>> {
        let Visit { serial, mark, .. } = self.visit;
        Ok(match self.link.relay(&mut self.results, patience).await? {
            true if serial.is_flooded() => Some(Ending::Flooded),
            true if !serial.shows_end_of(mark) => None,
            _ => Some(Ending::Stopped),
        })
    }
}

impl<'a> Visit<'a> {
    pub fn new(ssh: &'a Ssh, machine: &'a Machine, spec: &'a BootSpec<'a>) -> Result<Self> {
        let serial = Serial::attach(ssh, &machine.name, spec.directory)?;
        let mark = format!("slowhound.boot={:016x}", rand::random::<u64>());
        Ok(Self { ssh, machine, spec, serial, mark, lingers: false })
    }

    pub async fn make(&self) -> Result<Observed> {
        let Some(image) = self.spec.image else {
            return Err(Error::input("an `ssh` machine needs a kernel to boot"));
        };
        let drivers = Modules::under(&image.with_file_name(modules::DIRECTORY))
            .needed_by(&self.ssh.drivers)?;
        let firmware =
            drivers.iter().flat_map(Module::firmware).chain(self.ssh.firmware.iter().cloned());
        let wanted: Vec<String> =
            firmware.filter(|it| is_firmware(it)).map(|it| format!("firmware/{it}")).collect();
        let lost =
            |reason| Observed { lost: Some(reason), ..Observed::before(self.spec.cases.len()) };
        let home = match self.come_home(&wanted, false).await? {
            Ok(home) => home,
            Err(reason) => return Ok(lost(reason)),
        };
        let token = format!("{:032x}", rand::random::<u128>());
        self.launch(image, &self.payload(&home, drivers, &wanted, &token)?).await?;
        let stay = self.stay(image, &home, &token).await;
        let is_hung = matches!(stay, Ok((_, true))) || self.lingers;
        match self.come_home(&[], is_hung).await? {
            Ok(_) => stay.map(|it| it.0),
            Err(reason) => Ok(lost(reason)),
        }
    }

    /// Waits for the home, and cycles the power if it does not come. The inner error is final.
    async fn come_home(&self, wanted: &[String], is_hung: bool) -> Reached<Probe> {
        let (name, patience) = (&self.machine.name, self.machine.timeout);
        let (mut why, mut cycles) = (String::new(), 0);
        let mut must_wait = !is_hung || self.ssh.power.is_none();
        loop {
            let give_up = Instant::now() + patience;
            while must_wait {
                match self.ssh.client.probe(self.spec.agent, wanted).await? {
                    Ok(home) => return Ok(Ok(home)),
                    Err(cause) => why = cause,
                }
                must_wait = Instant::now() < give_up;
                sleep(Duration::from_millis(500)).await;
            }
            let tried = match &self.ssh.power {
                None => "it has no `power` to be cycled by".to_owned(),
                Some(_) if cycles == POWER_CYCLES => {
                    format!("{POWER_CYCLES} power cycles did not help")
                }
                Some(power) => {
                    info!("cycling the power of {name}");
                    (cycles, must_wait) = (cycles + 1, true);
                    match power.cycle(name).await {
                        Ok(()) => continue,
                        Err(error) => error.message,
                    }
                }
            };
            let silence = match why.as_str() {
                "" => String::new(),
                why => format!(" within {} ({why})", format::duration(patience)),
            };
            let reason =
                format!("{name} did not come back to its own system{silence}, and {tried}");
            return Ok(Err(reason));
        }
    }

    fn payload(
        &self,
        home: &Probe,
        drivers: Vec<Module>,
        wanted: &[String],
        token: &str,
    ) -> Result<Payload> {
        let (name, network) = (&self.machine.name, home.network_obstacle.as_deref());
        if let Some(why) = network.map(text::one_line).or(self.ssh.method.obstacle(home)) {
            let error = Error::lab(format!("{name} cannot boot a kernel: {why}"));
            return Err(error.hint(format_args!("`slowhound machines check {name}` says more")));
        }
        let mut landing = Landing {
            token: token.to_owned(),
            network: home.network.clone(),
            is_quiet: self.ssh.is_quiet,
            patience: self.machine.timeout,
            lingers: self.lingers,
            ..Landing::default()
        };
        let listed = self.spec.outfit().listed_disks;
        for (name, id) in self.ssh.disks.iter().filter(|it| listed.contains(&it.0)) {
            landing.disks.push((name.clone(), self.ssh.usable_disk(id, home)?.identity.clone()));
        }
        let firmware = home.files.iter().filter(|file| wanted.contains(&file.0));
        let mut files: BTreeMap<String, Vec<u8>> =
            firmware.map(|(name, bytes)| (format!("/lib/{name}"), bytes.clone())).collect();
        for module in drivers {
            landing.modules.push(initramfs::path_of(&module));
            files.insert(initramfs::path_of(&module), module.bytes);
        }
        files.insert(LANDING_PATH.to_owned(), wire::encode(&landing).into_bytes());
        Ok(files)
    }

    async fn launch(&self, image: &Path, payload: &Payload) -> Result<()> {
        let archive = blocking(|| initramfs::write(self.spec, image, payload.clone()))?;
        let mut stream = tempfile::tempfile_in(self.spec.directory)
            .or_lab_at("write to", self.spec.directory)?;
        let mut lengths = Vec::new();
        for path in [image, &archive] {
            let copied = File::open(path).and_then(|mut file| io::copy(&mut file, &mut stream));
            lengths.push(copied.or_lab_at("copy", path)?.to_string());
        }
        io::Seek::rewind(&mut stream).or_lab("cannot read a temporary file")?;
        // The mark is early, since a console may cut a long line.
        let own = [self.mark.clone(), ARGUMENTS.to_owned(), self.ssh.cmdline.clone()];
        let cmdline = [&own[..], &self.spec.outfit().arguments].concat().join(" ");
        let arguments = [self.ssh.method.word(), &lengths[0], &lengths[1], &cmdline];
        self.ssh.client.launch(&arguments, stream).await
    }

    /// With whether the kernel has hung.
    async fn stay(&self, image: &Path, home: &Probe, token: &str) -> Result<(Observed, bool)> {
        let watched = match self.arrival(home, token).await? {
            Ok((link, proof)) => {
                self.check_proof(&proof, image)?;
                let path = self.spec.directory.join(RESULTS);
                let results = File::options().append(true).create(true).open(&path);
                let talk = Talk { visit: self, link, results: results.or_lab_at("create", &path)? };
                monitor::follow(talk, self.spec, self.machine.timeout, 1).await?
            }
            Err(ending) => Watched {
                ending,
                observed: Observed::before(self.spec.cases.len()),
                is_done: false,
            },
        };
        let (unfinished, mut observed) = (watched.unfinished(), watched.observed);
        if unfinished.is_some() && self.ssh.console.is_some() {
            sleep(DRAIN).await;
        }
        let has_spoken = self.serial.keep_part_of(&self.mark)?;
        observed.failure =
            console::failure_in(&self.spec.directory.join(console::FILE), unfinished)?;
        if let Some(failure) = observed.failure.as_mut().filter(|_| !has_spoken) {
            failure.excerpt = match self.ssh.console {
                Some(_) => format!(
                    "The console shows nothing of this kernel. It ends:\n{}",
                    self.serial.tail()
                ),
                None => "The machine has no `console`.".to_owned(),
            };
        }
        if let Some(cmdline) = observed.snapshot.get_mut("cmdline") {
            let is_lasting = |word: &&str| *word != self.mark && !word.starts_with("BOOT_IMAGE=");
            *cmdline =
                cmdline.split_whitespace().filter(is_lasting).collect::<Vec<&str>>().join(" ");
        }
        Ok((observed, watched.ending.is_hang()))
    }

    async fn arrival(
        &self,
        home: &Probe,
        token: &str,
    ) -> Result<std::result::Result<(Link, String), Ending>> {
        let (route, patience) = (Route::of(&self.ssh.client).await?, self.machine.timeout);
        let (give_up, mut is_still_home) = (Instant::now() + patience, false);
        // A login that the reboot cuts off would hang until its deadline.
        let mut next_login = Instant::now() + LOGIN_EVERY;
        while Instant::now() < give_up {
            if self.serial.shows_end_of(&self.mark) {
                return Ok(Err(Ending::Stopped));
            } else if self.serial.is_flooded() {
                return Ok(Err(Ending::Flooded));
            }
            is_still_home = match route.knock(token).await {
                Answer::Agent(link, proof) => return Ok(Ok((*link, proof))),
                Answer::Home if Instant::now() < next_login => true,
                Answer::Home => {
                    let id = timeout(LOGIN_EVERY, self.ssh.client.boot_id()).await.ok().flatten();
                    if id.as_ref().is_some_and(|id| *id != home.boot_id) {
                        return Ok(Err(Ending::Stopped));
                    }
                    next_login = Instant::now() + LOGIN_EVERY;
                    true
                }
                Answer::Nobody => false,
            };
            sleep(Duration::from_millis(500)).await;
        }
        if !is_still_home {
            return Ok(Err(Ending::Silent(patience)));
        }
        let (name, waited) = (&self.machine.name, format::duration(patience));
        Err(Error::lab(format!("{name} did not leave its own system within {waited}")))
    }

    /// The mark came with the image in one call, so only that image's kernel can have it.
    fn check_proof(&self, proof: &str, image: &Path) -> Result<()> {
        let release = Image::at(image).and_then(|it| it.release());
        let mut words = proof.split(' ');
        let has_release = words.next().is_some_and(|own| release.is_none_or(|it| it == own));
        if has_release && words.any(|it| it == self.mark) {
            return Ok(());
        }
        let (name, proof) = (&self.machine.name, text::one_line(proof));
        Err(Error::lab(format!("another kernel came up on {name}: {proof}")))
    }
}
