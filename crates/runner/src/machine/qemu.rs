//! A QEMU guest whose init is our agent.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_agent::wire::Profiler;
use slowhound_model::arch::{self, Arch};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::readers;
use slowhound_model::setup::{Access, Hardware, Outfit};
use slowhound_model::text::{self, units};
use slowhound_model::yaml::{Many, Maybe, Node, One};
use slowhound_os::file::LabPath;
use slowhound_os::process::{self, version_of};
use tempfile::TempPath;
use tokio::process::Command;

use super::driver::{BootSpec, Description, Driver, Machine};
use super::initramfs::{self, Payload};
use super::keys::{CommonKeys, KindKeys};
use super::monitor::{self, Ending, RESULTS};
use super::outcome::Observed;
use super::symbols::{self, Symbols};
use super::{console, counts, local, plugin};

/// An emulated benchmark may take this many times its deadline by the guest's clock.
const EMULATION_SLACK: u32 = 4;

/// Of a counted machine. The plugin follows no more.
const MAX_COUNTED_CPUS: u64 = 16;

/// The instructions that each CPU of a counted machine runs before the next gets its turn, until
/// the plugin gives shorter ones.
const SLICE: u64 = 3125;

pub struct Qemu {
    arch: &'static Arch,
    pub program: PathBuf,
    pub acceleration: Acceleration,
    /// On a counted machine, each instruction takes two to this power of nanoseconds.
    pub shift: Option<u8>,
    pub cmdline: String,
    /// Beside those that every emulated CPU has, or the host's under KVM.
    pub cpu_features: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Acceleration {
    Auto,
    Kvm,
    Tcg,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`kind: qemu`")]
pub struct QemuKeys {
    /// Or [`counted`](machines.md#the-counted-clock)
    #[serde(rename = "clock", with = "One::<Clock>")]
    #[schemars(extend("default" = "real"))]
    is_counted: bool,
    /// A counted instruction takes 2^shift ns. The default is 4
    #[serde(with = "Maybe::<Shift>")]
    icount_shift: Option<u8>,
    /// The program to run, if not the `qemu-system-x86_64` or `qemu-system-aarch64` on `PATH`
    #[serde(with = "Maybe::<LabPath>")]
    qemu: Option<PathBuf>,
    /// Or `kvm` or `tcg`
    #[serde(with = "One::<Accelerator>")]
    #[schemars(extend("default" = "auto"))]
    accelerator: Acceleration,
    /// More for [the emulated CPU](machines.md#the-emulated-cpu), such as `[avx, avx2]`
    #[serde(with = "Many::<Feature>")]
    cpu_features: Vec<String>,
    /// Of each disk
    #[serde(with = "One::<DiskSize>")]
    #[schemars(extend("default" = "8G"))]
    disk_size: u64,
}

readers! {
    Clock: bool = "counted" => true, "real" => false;
    Accelerator: Acceleration = "auto" => Acceleration::Auto, "kvm" => Acceleration::Kvm, "tcg" => Acceleration::Tcg;
    Shift: u8 = |node, _| node.parse(|text| text.parse().ok().filter(|&it| it <= 10).ok_or("0 to 10"));
    Feature: String = |node, _| node.parse(|text| {
        let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        is_name.then(|| text.to_owned()).ok_or("one of QEMU's names for a CPU feature, such as avx2")
    });
    DiskSize: u64 = |node, _| node.parse(|text| {
        units::size(text).ok().filter(|it| (16 << 20..=1 << 43).contains(it)).ok_or("a size from 16M to 8T")
    });
}

impl KindKeys for QemuKeys {
    const ACCESS: Access = Access::Guest;

    fn into_driver(self, common: &CommonKeys, file: &Node, _: &Path) -> Result<Box<dyn Driver>> {
        let Self { is_counted, icount_shift, qemu, accelerator, cpu_features, .. } = self;
        if icount_shift.is_some() && !is_counted {
            return Err(file.at("icount_shift").error("`icount_shift` needs `clock: counted`"));
        }
        if is_counted && common.nr_cpu.is_some_and(|cpus| cpus > MAX_COUNTED_CPUS) {
            let problem = format!("a counted machine has at most {MAX_COUNTED_CPUS} CPUs");
            return Err(file.at("nr_cpu").error(problem));
        }
        if is_counted && accelerator == Acceleration::Kvm {
            return Err(file.at("accelerator").error("KVM cannot count instructions"));
        }
        Ok(Box::new(Qemu {
            arch: common.arch(),
            program: qemu.unwrap_or(common.arch().qemu_program().into()),
            acceleration: if is_counted { Acceleration::Tcg } else { accelerator },
            shift: is_counted.then_some(icount_shift.unwrap_or(4)),
            cpu_features,
            cmdline: common.cmdline.clone(),
        }))
    }

    fn disk_size(&self) -> Option<u64> {
        Some(self.disk_size)
    }
}

impl Driver for Qemu {
    fn describe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, Result<Description>> {
        Box::pin(self.description(machine))
    }

    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        spec: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>> {
        Box::pin(self.run(machine, spec))
    }

    fn is_counted(&self) -> bool {
        self.shift.is_some()
    }

    fn contains_untrusted(&self) -> bool {
        self.accelerator() == Ok("tcg")
    }
}

/// Why KVM cannot be used, if it cannot. A `/dev/kvm` alone proves nothing.
pub fn kvm_obstacle(arch: &Arch) -> Option<String> {
    if !arch.is_native() {
        return Some(format!("this host is {}, and the guest {arch}", arch::NATIVE));
    }
    if !can_virtualise(arch, &fs::read_to_string("/proc/cpuinfo").unwrap_or_default()) {
        return Some(format!("the CPU shows neither {}", arch.qemu.kvm_flags.join(" nor ")));
    }
    let opened = OpenOptions::new().read(true).write(true).open("/dev/kvm");
    opened.err().map(|cause| format!("/dev/kvm does not open: {cause}"))
}

fn can_virtualise(arch: &Arch, cpuinfo: &str) -> bool {
    let lines = cpuinfo.lines().filter(|line| line.starts_with("flags"));
    let mut flags = lines.flat_map(str::split_whitespace);
    arch.qemu.kvm_flags.is_empty() || flags.any(|it| arch.qemu.kvm_flags.contains(&it))
}

fn empty_disk(path: PathBuf, size: u64) -> Result<TempPath> {
    let file = File::create(&path).or_lab_at("create", &path)?;
    let disk = TempPath::try_from_path(&path).or_lab_at("use", &path)?;
    file.set_len(size).or_lab_at("size", &path).map(|()| disk)
}

impl Qemu {
    pub fn accelerator(&self) -> Result<&'static str> {
        if self.acceleration == Acceleration::Tcg {
            return Ok("tcg");
        }
        match (kvm_obstacle(self.arch), self.acceleration) {
            (None, _) => Ok("kvm"),
            (Some(obstacle), Acceleration::Kvm) => {
                Err(Error::lab(format!("KVM was asked for, but {obstacle}")))
            }
            (Some(_), _) => Ok("tcg"),
        }
    }

    async fn description(&self, machine: &Machine) -> Result<Description> {
        let version = version_of(&self.program.to_string_lossy()).await?;
        let number = version.split_whitespace().nth(3).unwrap_or_default();
        let has_plugin =
            self.shift.is_some() && plugin::plugin_obstacle(&self.program).await.is_none();
        let major = number.split('.').next().and_then(|it| it.parse::<u32>().ok());
        let oldest = self.arch.qemu.oldest_for_smp;
        if machine.counts_sharing() && !(has_plugin && major >= Some(oldest)) {
            let (name, lack) = (&machine.name, if has_plugin { "" } else { " without plugins" });
            let error = Error::input(format!(
                "{name} is counted and has several CPUs, which takes QEMU {oldest} or later with plugins, and this is {number}{lack}"
            ));
            return Err(error.hint("Debian 12 has one in bookworm-backports; install it, or name an unpacked one as `qemu:` in the machine's file"));
        }
        let nature = match (self.shift, self.accelerator()?) {
            (Some(shift), _) => format!("QEMU {number}, counted clock (shift {shift})"),
            (None, "kvm") => format!("QEMU {number} with KVM on {}", local::processor()),
            (None, _) => format!("QEMU {number}, emulated on {}", local::processor()),
        };
        let features = self.cpu_features.iter().map(|it| format!("+{it}"));
        let cmdline = (!self.cmdline.is_empty()).then(|| format!("booted with `{}`", self.cmdline));
        Ok(Description {
            nature,
            identity: format!(
                "{version} {}{}",
                self.arguments(machine, &Outfit::default(), false)?.join(" "),
                if machine.counts_sharing() { plugin::TURNS_VERSION } else { "" },
            ),
            accelerator: Some(self.accelerator()?.to_owned()),
            details: features.chain(cmdline).collect(),
            has_plugin,
        })
    }

    /// All but what changes from boot to boot.
    fn arguments(
        &self,
        machine: &Machine,
        outfit: &Outfit,
        is_in_other_state: bool,
    ) -> Result<Vec<String>> {
        let Hardware { nr_cpu: cpus, nr_node, memory, .. } = machine.hardware;
        let megabytes = (memory.unwrap_or_default() >> 20) / nr_node;
        let (accelerator, own) = (self.accelerator()?, &self.arch.qemu);
        let cpu = if accelerator == "kvm" { "host" } else { own.cpu };
        let cpu = self.cpu_features.iter().fold(cpu.to_owned(), |cpu, it| format!("{cpu},+{it}"));
        // Without ACPI, a guest finds its other CPUs only if each is a socket.
        let mut line = format!(
            "-accel {accelerator} -M {} -cpu {cpu} -smp {cpus},sockets={cpus} -m {}M \
             -nodefaults -no-user-config -display none -nic none -no-reboot \
             -serial file:{} {} -initrd {}",
            own.board,
            megabytes * nr_node,
            console::FILE,
            own.results_channel.replace("{}", RESULTS),
            initramfs::INITRAMFS,
        );
        for node in (0..nr_node).filter(|_| nr_node > 1) {
            let (first, last) = (node * cpus / nr_node, (node + 1) * cpus / nr_node - 1);
            line += &format!(
                " -object memory-backend-ram,id=m{node},size={megabytes}M \
                 -numa node,memdev=m{node},cpus={first}-{last}"
            );
        }
        // The host's own disk is not under test, so nothing waits for it.
        for disk in 0..outfit.disks {
            line += &format!(
                " -drive file=disk{disk},format=raw,if=virtio,cache=unsafe,discard=unmap,werror=report"
            );
        }
        // Any oops ends the guest at once.
        let mut cmdline = format!("{} panic=-1 oops=panic", own.cmdline);
        if let Some(shift) = self.shift {
            line += &format!(" -icount shift={shift},sleep=off -rtc base=2026-01-01,clock=vm");
            // QEMU changes the CPU only when a timer is due, and this one does nothing else.
            if cpus > 1 {
                let microseconds = ((SLICE * cpus) << shift) / 1000;
                line += &format!(
                    " -netdev hubport,id=hub,hubid=0 \
                     -object filter-buffer,id=turns,netdev=hub,interval={microseconds}"
                );
                // The plugin is told where the variables lie before the kernel boots.
                cmdline += " nokaslr";
            }
            cmdline += own.counted_cmdline;
            // Random addresses are noise in how many page tables a task has. But they are what
            // everybody runs, so a change must hold with them.
            if !is_in_other_state {
                cmdline += " norandmaps";
            }
        }
        let mut arguments: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        let cmdline = [&[cmdline, self.cmdline.clone()], &outfit.arguments[..]].concat().join(" ");
        arguments.extend(["-append".to_owned(), cmdline]);
        Ok(arguments)
    }

    async fn run(&self, machine: &Machine, spec: &BootSpec<'_>) -> Result<Observed> {
        let image =
            spec.image.ok_or_else(|| Error::input("a QEMU machine needs a kernel to boot"))?;
        // Removed when the boot ends: they are large, and tell nothing.
        let _archive = process::blocking(|| initramfs::write(spec, image, Payload::new()))?;
        let (outfit, size) = (spec.outfit(), machine.hardware.disk_size.unwrap_or_default());
        let disks = (0..outfit.disks)
            .map(|disk| empty_disk(spec.directory.join(format!("disk{disk}")), size));
        let _disks = disks.collect::<Result<Vec<TempPath>>>()?;

        let log = spec.directory.join("qemu.log");
        let mut qemu = Command::new(&self.program);
        qemu.current_dir(spec.directory);
        qemu.args(self.arguments(machine, &outfit, spec.is_in_other_state())?);
        qemu.arg("-kernel").arg(image).args(["-seed", &spec.seed.to_string()]);
        let counts = spec.directory.join(plugin::COUNTS);
        let _counts = TempPath::try_from_path(&counts).or_lab_at("use", &counts)?;
        let globals = spec.directory.join(plugin::GLOBALS);
        let _globals = TempPath::try_from_path(&globals).or_lab_at("use", &globals)?;
        if let Some(Profiler::Plugin { .. }) = spec.profiler {
            let mut image_bytes = None;
            if machine.hardware.nr_cpu > 1 {
                let mut header = [0; arch::HEADER_BYTES];
                let read = File::open(image).and_then(|mut it| it.read_exact(&mut header));
                image_bytes =
                    read.map(|()| (self.arch.image.size)(&header)).or_lab_at("read", image)?;
                process::blocking(|| fs::write(&globals, symbols::starts_of_globals(image)))
                    .or_lab_at("write", &globals)?;
            }
            plugin::attach(&mut qemu, self.arch, image_bytes.unwrap_or(0), spec.seed).await?;
        }
        process::log_to(&mut qemu, &log)?;
        let slack = if self.accelerator()? == "kvm" { 1 } else { EMULATION_SLACK };
        let watched = monitor::watch(&mut qemu, spec, machine.timeout, slack).await?;

        let said = process::read_log(&log, 1 << 16);
        if let Ending::Exited(status) = watched.ending
            && (!status.success() || said.contains("terminating on signal"))
        {
            let said = text::indent(&text::tail(&said, 6));
            return Err(Error::lab(format!("QEMU ended unexpectedly ({status}):\n{said}")));
        }
        let console_path = spec.directory.join(console::FILE);
        let failure = console::failure_in(&console_path, watched.unfinished())?;
        let mut observed = Observed { failure, ..watched.observed };
        if let (Some(Profiler::Plugin { has_map }), Some(told)) =
            (spec.profiler, observed.symbols.take())
        {
            let (image, is_smp) = (image.to_owned(), machine.hardware.nr_cpu > 1);
            let reading = tokio::task::spawn_blocking(move || {
                let text = fs::read_to_string(counts).unwrap_or_default();
                let symbols = Symbols::of(&image, told, has_map);
                let symbols = if is_smp { symbols.with_variables_of(&image) } else { symbols };
                counts::costs_in(&text, &symbols)
            });
            let costs = reading.await.or_lab("cannot read the plugin's counts")?;
            observed.cases.iter_mut().zip(costs).for_each(|(case, costs)| case.costs = costs);
        }
        Ok(observed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flags_line_shows_virtualisation_and_arm64_has_none() {
        assert!(can_virtualise(arch::X86_64, "flags\t: fpu vmx sse"));
        assert!(can_virtualise(arch::X86_64, "flags\t: svm"));
        assert!(!can_virtualise(arch::X86_64, "model name: svm\nflags\t: fpu svm_lock"));
        assert!(can_virtualise(arch::ARM64, "Features\t: fp asimd"));
    }
}
