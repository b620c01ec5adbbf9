//! Proves that a machine can do all that a boot needs, and says what stands in the way.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;
use slowhound_agent::wire::Probe;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, format};

use super::visit::Visit;
use super::{Method, Ssh};
use crate::build::modules;
use crate::image::Image;
use crate::machine::console;
use crate::machine::driver::{BootSpec, Machine};
use crate::machine::outcome::Observed;
use crate::machine::programs::KitCopy;

#[derive(Serialize)]
pub struct Checked {
    pub check: &'static str,
    /// `passed`, `warning` or `failed`.
    pub result: &'static str,
    pub detail: String,
}

#[derive(Default)]
struct Checklist(Vec<Checked>);

impl Checklist {
    fn pass(&mut self, check: &'static str, detail: impl Into<String>) {
        self.0.push(Checked { check, result: "passed", detail: detail.into() });
    }

    fn fail(&mut self, check: &'static str, detail: impl Into<String>) {
        self.0.push(Checked { check, result: "failed", detail: detail.into() });
    }

    fn warn(&mut self, check: &'static str, detail: impl Into<String>) {
        self.0.push(Checked { check, result: "warning", detail: detail.into() });
    }

    fn has_failed(&self) -> bool {
        self.0.iter().any(Checked::has_failed)
    }
}

impl Checked {
    pub fn has_failed(&self) -> bool {
        self.result == "failed"
    }
}

impl Ssh {
    /// It boots `image`, or else the home's own kernel. The consoles stay in `directory`.
    pub async fn check(
        &self,
        machine: &Machine,
        agent: &KitCopy,
        image: Option<PathBuf>,
        directory: &Path,
    ) -> Result<Vec<Checked>> {
        let mut all = Checklist::default();
        let wanted = Vec::from_iter(image.is_none().then(|| "kernel".to_owned()));
        let home = match self.client.probe(agent, &wanted).await {
            Ok(Ok(home)) => home,
            Ok(Err(why)) | Err(Error { message: why, .. }) => {
                all.fail("login", why);
                return Ok(all.0);
            }
        };
        all.pass("login", format!("as root, on {}", text::one_line(&home.release)));
        self.look_at(machine, &home, &mut all);
        let image = image.map_or_else(|| own_kernel(&home, &directory.join("kernel")), Ok);
        if let Err(error) = &image {
            all.fail("kernel", &error.message);
        }
        // The second boot plays a hang, so the power is cut while the home's disks are at rest.
        for lingers in [false, true].into_iter().filter(|&it| !it || self.power.is_some()) {
            let Some(image) = image.as_deref().ok().filter(|_| !all.has_failed()) else { break };
            let check = if lingers { "power" } else { "boot" };
            let directory = &directory.join(check);
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
            let spec = BootSpec { image: Some(image), ..BootSpec::bare(agent, directory) };
            let started = Instant::now();
            let boot = async {
                let mut visit = Visit::new(self, machine, &spec)?;
                visit.lingers = lingers;
                Ok::<_, Error>((whole(visit.make().await?)?, visit.serial.tail()))
            };
            let (boot, time) = (boot.await, format::duration(started.elapsed()));
            match (boot, &self.power) {
                (Err(error), _) => all.fail(check, error.message),
                (Ok(_), Some(power)) if lingers => {
                    all.pass(check, format!("{} ended a hang; {time} with its boot", power.name()))
                }
                (Ok((observed, tail)), _) => {
                    let release = observed.release.as_deref().unwrap_or_default();
                    let detail = format!(
                        "{release} came up, and the machine came back by itself, in {time}"
                    );
                    all.pass(check, detail);
                    self.look_back(machine, &observed, directory, &tail, &mut all);
                }
            }
        }
        if self.power.is_none() {
            all.warn("power", "it has no `power`, so a kernel that hangs will have it quarantined");
        }
        let _ = fs::remove_dir_all(directory.join("kernel"));
        Ok(all.0)
    }

    fn look_at(&self, machine: &Machine, home: &Probe, all: &mut Checklist) {
        let nr_cpu = machine.hardware.nr_cpu;
        if home.nr_cpu != nr_cpu {
            all.warn("cpus", format!("it has {}, and its file says {nr_cpu}", home.nr_cpu));
        }
        let network = format!("{} on the card {}", home.network.address, home.network.mac);
        match &home.network_obstacle {
            Some(why) => all.fail("network", text::one_line(why)),
            None => all.pass("network", text::one_line(&network)),
        }
        let lacking: Vec<&str> =
            home.drivers.iter().filter(|it| !self.drivers.contains(it)).map(|it| &**it).collect();
        if !lacking.is_empty() {
            let lacking = text::one_line(&lacking.join(", "));
            all.warn("drivers", format!("it uses {lacking}, which `drivers` does not list"));
        }
        for (_, id) in &self.disks {
            match self.usable_disk(id, home).map(|disk| format::size(disk.size)) {
                Ok(size) => all.pass("disk", format!("{id} is idle, with {size}")),
                Err(error) => all.fail("disk", error.message),
            }
        }
        let other =
            Method::ALL.into_iter().find(|it| *it != self.method && it.obstacle(home).is_none());
        let advice =
            other.map(|it| format!("; or set `boot_by: {}`", it.word())).unwrap_or_default();
        match self.method.obstacle(home) {
            Some(why) => all.fail(self.method.word(), why + &advice),
            None => all.pass(self.method.word(), "nothing stands in its way"),
        }
    }

    fn look_back(
        &self,
        machine: &Machine,
        observed: &Observed,
        directory: &Path,
        tail: &str,
        all: &mut Checklist,
    ) {
        let (snapshot, nr_cpu) = (&observed.snapshot, machine.hardware.nr_cpu);
        let last = snapshot.get("cpus").and_then(|it| it.rsplit(['-', ',']).next()?.parse().ok());
        if let Some(count) = last.map(|it: u64| it + 1).filter(|&it| it < nr_cpu) {
            all.warn("cpus", format!("that kernel started only {count} of its {nr_cpu}"));
        }
        for (name, value) in snapshot.iter().filter(|it| it.1 != "set") {
            if let Some(name) = name.strip_prefix("quiet.") {
                all.warn("quiet", format!("{name} is {value}"));
            }
        }
        match (&self.console, fs::metadata(directory.join(console::FILE)).is_ok_and(|it| it.len() > 0)) {
            (None, _) => all.warn("console", "it has no `console`, so a crash will be recorded without its cause"),
            (_, true) => all.pass("console", "it showed that kernel's messages"),
            (_, false) => all.fail("console", format!("it showed nothing of that kernel; is `console=` in `kernel_cmdline_hw` right? It ends:\n{tail}")),
        }
    }
}

fn whole(observed: Observed) -> Result<Observed> {
    match (&observed.lost, &observed.failure) {
        (Some(reason), _) => Err(Error::lab(reason)),
        (_, Some(failure)) => {
            Err(Error::lab(format!("{}\n{}", failure.summary, text::tail(&failure.excerpt, 8))))
        }
        _ => Ok(observed),
    }
}

/// Laid out as the lab keeps a kernel.
fn own_kernel(home: &Probe, directory: &Path) -> Result<PathBuf> {
    let (image, modules) = (directory.join("image"), directory.join(modules::DIRECTORY));
    fs::create_dir_all(&modules).or_lab_at("create", &modules)?;
    for (name, bytes) in &home.files {
        let module =
            Path::new(name).file_name().filter(|_| name != "image").map(|it| modules.join(it));
        fs::write(module.as_ref().unwrap_or(&image), bytes).or_lab_at("write to", directory)?;
    }
    let lacking =
        || Error::input("its own kernel's image was not found").hint("name one with --kernel");
    image.exists().then_some(()).ok_or_else(lacking)?;
    let unpacked = Image::read(&image, "its own kernel".as_ref())?.bytes;
    fs::write(&image, unpacked).or_lab_at("write", &image).map(|()| image)
}
