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
    fn add(&mut self, check: &'static str, outcome: std::result::Result<String, String>) {
        let result = if outcome.is_ok() { "passed" } else { "failed" };
        self.0.push(Checked { check, result, detail: outcome.unwrap_or_else(|why| why) });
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
        let home = self.client.probe(agent, &wanted).await.map_err(|error| error.message).flatten();
        all.add(
            "login",
            home.as_ref()
                .map(|it| format!("as root, on {}", text::one_line(&it.release)))
                .map_err(String::clone),
        );
        let Ok(home) = home else { return Ok(all.0) };
        self.look_at(machine, &home, &mut all);
        let image = image.map_or_else(|| own_kernel(&home, &directory.join("kernel")), Ok);
        if let Err(error) = &image {
            all.add("kernel", Err(error.message.clone()));
        }
        // The second boot plays a hang, so the power is cut while the home's disks are at rest.
        for lingers in [false, true].into_iter().filter(|&it| !it || self.power.is_some()) {
            let Some(image) = image.as_deref().ok().filter(|_| !all.has_failed()) else { break };
            let directory = &directory.join(if lingers { "power" } else { "boot" });
            fs::create_dir_all(directory).or_lab_at("create", directory)?;
            let (cases, programs, started) = (Vec::new(), Vec::new(), Instant::now());
            let spec = BootSpec {
                image: Some(image),
                cases,
                programs,
                agent,
                seed: 0,
                profiler: None,
                directory,
            };
            let boot = async {
                let mut visit = Visit::new(self, machine, &spec)?;
                visit.lingers = lingers;
                Ok::<_, Error>((whole(visit.make().await?)?, visit.serial.tail()))
            };
            let (boot, time) =
                (boot.await.map_err(|error| error.message), format::duration(started.elapsed()));
            match (boot, &self.power) {
                (Err(why), _) => all.add(if lingers { "power" } else { "boot" }, Err(why)),
                (Ok(_), Some(power)) if lingers => all.add(
                    "power",
                    Ok(format!("{} ended a hang; {time} with its boot", power.name())),
                ),
                (Ok((observed, tail)), _) => {
                    let release = observed.release.as_deref().unwrap_or_default();
                    all.add(
                        "boot",
                        Ok(format!(
                            "{release} came up, and the machine came back by itself, in {time}"
                        )),
                    );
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
        if home.nr_cpu != machine.hardware.nr_cpu {
            all.warn(
                "cpus",
                format!("it has {}, and its file says {}", home.nr_cpu, machine.hardware.nr_cpu),
            );
        }
        let network =
            text::one_line(&format!("{} on the card {}", home.network.address, home.network.mac));
        all.add(
            "network",
            home.network_obstacle.as_deref().map(text::one_line).map_or(Ok(network), Err),
        );
        let lacking: Vec<&str> =
            home.drivers.iter().filter(|it| !self.drivers.contains(it)).map(|it| &**it).collect();
        if !lacking.is_empty() {
            all.warn(
                "drivers",
                format!(
                    "it uses {}, which `drivers` does not list",
                    text::one_line(&lacking.join(", "))
                ),
            );
        }
        for (_, id) in &self.disks {
            let disk = self.usable_disk(id, home).map_err(|error| error.message);
            all.add(
                "disk",
                disk.map(|disk| format!("{id} is idle, with {}", format::size(disk.size))),
            );
        }
        let other =
            Method::ALL.into_iter().find(|it| *it != self.method && it.obstacle(home).is_none());
        let advice =
            other.map(|it| format!("; or set `boot_by: {}`", it.word())).unwrap_or_default();
        let obstacle = self.method.obstacle(home).map(|why| why + &advice);
        all.add(
            self.method.word(),
            obstacle.map_or(Ok("nothing stands in its way".to_owned()), Err),
        );
    }

    fn look_back(
        &self,
        machine: &Machine,
        observed: &Observed,
        directory: &Path,
        tail: &str,
        all: &mut Checklist,
    ) {
        let last = observed
            .snapshot
            .get("cpus")
            .and_then(|it| it.rsplit(['-', ',']).next()?.parse::<u64>().ok());
        if let Some(count) = last.map(|it| it + 1).filter(|&it| it < machine.hardware.nr_cpu) {
            all.warn(
                "cpus",
                format!("that kernel started only {count} of its {}", machine.hardware.nr_cpu),
            );
        }
        let settings = observed
            .snapshot
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("quiet.")?, value)));
        for (name, value) in settings.filter(|it| it.1 != "set") {
            all.warn("quiet", format!("{name} is {value}"));
        }
        match (&self.console, fs::metadata(directory.join(console::FILE)).is_ok_and(|it| it.len() > 0)) {
            (None, _) => all.warn("console", "it has no `console`, so a crash will be recorded without its cause"),
            (_, true) => all.add("console", Ok("it showed that kernel's messages".to_owned())),
            (_, false) => all.add("console", Err(format!("it showed nothing of that kernel; is `console=` in `kernel_cmdline_hw` right? It ends:\n{tail}"))),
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
    image.exists().then_some(image).ok_or_else(lacking)
}
