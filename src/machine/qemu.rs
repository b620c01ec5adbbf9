//! A QEMU guest whose init is our agent.

use std::fs::{self, OpenOptions};

use tokio::process::Command;

use super::monitor::{self, Ending, RESULTS};
use super::{Machine, Observed, Order, console, initramfs, local};
use crate::error::{Error, Result};
use crate::process::{self, version_of};
use crate::{arch, text};

const INITRAMFS: &str = "initramfs";

/// An emulated benchmark may take this many times its deadline by the guest's clock.
const EMULATION_SLACK: u32 = 4;

pub struct Qemu {
    pub acceleration: Acceleration,
    /// On a counted machine, each instruction takes two to this power of nanoseconds.
    pub shift: Option<u8>,
    pub cmdline: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Acceleration {
    Auto,
    Kvm,
    Tcg,
}

/// Why KVM cannot be used, if it cannot. A `/dev/kvm` alone proves nothing.
pub fn kvm_obstacle() -> Option<String> {
    if !arch::can_virtualise(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default()) {
        return Some("the CPU shows neither vmx nor svm".to_owned());
    }
    let opened = OpenOptions::new().read(true).write(true).open("/dev/kvm");
    opened.err().map(|cause| format!("/dev/kvm does not open: {cause}"))
}

impl Qemu {
    pub fn accelerator(&self) -> Result<&'static str> {
        if self.acceleration == Acceleration::Tcg {
            return Ok("tcg");
        }
        match (kvm_obstacle(), self.acceleration) {
            (None, _) => Ok("kvm"),
            (Some(obstacle), Acceleration::Kvm) => {
                Err(Error::lab(format!("KVM was asked for, but {obstacle}")))
            }
            (Some(_), _) => Ok("tcg"),
        }
    }

    /// For people, and for the machine's digest.
    pub(super) async fn describe(&self, machine: &Machine) -> Result<(String, String)> {
        let version = version_of(arch::QEMU).await?;
        let number = version.split_whitespace().nth(3).unwrap_or_default();
        let nature = match (self.shift, self.accelerator()?) {
            (Some(shift), _) => format!("QEMU {number}, counted clock (shift {shift})"),
            (None, "kvm") => format!("QEMU {number} with KVM on {}", local::processor()),
            (None, _) => format!("QEMU {number}, emulated on {}", local::processor()),
        };
        Ok((nature, format!("{version} {}", self.arguments(machine)?.join(" "))))
    }

    /// All but what changes from boot to boot.
    fn arguments(&self, machine: &Machine) -> Result<Vec<String>> {
        let accelerator = self.accelerator()?;
        let cpu = if accelerator == "kvm" { "host" } else { arch::EMULATED_CPU };
        // Without ACPI, a guest finds its other CPUs only if each is a socket.
        let mut line = format!(
            "-accel {accelerator} -M {} -cpu {cpu} -smp {cpus},sockets={cpus} -m {}M \
             -nodefaults -no-user-config -display none -nic none -no-reboot \
             -serial file:{} -serial file:{RESULTS} -initrd {INITRAMFS}",
            arch::QEMU_BOARD,
            machine.memory.unwrap_or_default() >> 20,
            console::FILE,
            cpus = machine.nr_cpu,
        );
        // Any oops ends the guest at once.
        let mut cmdline = format!("{} panic=-1 oops=panic", arch::GUEST_ARGUMENTS);
        if let Some(shift) = self.shift {
            line += &format!(" -icount shift={shift},sleep=off -rtc base=2026-01-01,clock=vm");
            // Random addresses change how many page tables a task has: noise, and nothing else.
            cmdline += &format!(" {} norandmaps", arch::COUNTED_GUEST_ARGUMENTS);
        }
        let mut arguments: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        arguments.extend(["-append".to_owned(), format!("{cmdline} {}", self.cmdline)]);
        Ok(arguments)
    }

    pub(super) async fn boot(&self, machine: &Machine, order: &Order<'_>) -> Result<Observed> {
        let image =
            order.image.ok_or_else(|| Error::input("a QEMU machine needs a kernel to boot"))?;
        let plan = monitor::plan_of(order, initramfs::place_of)?;
        // Removed when the boot ends: it is large, and tells nothing.
        let _archive = initramfs::write(order.directory.join(INITRAMFS), &plan, order)?;

        let log = order.directory.join("qemu.log");
        let mut qemu = Command::new(arch::QEMU);
        qemu.current_dir(order.directory).args(self.arguments(machine)?);
        qemu.arg("-kernel").arg(image).args(["-seed", &order.seed.to_string()]);
        process::log_to(&mut qemu, &log)?;
        let slack = if self.accelerator()? == "kvm" { 1 } else { EMULATION_SLACK };
        let watched = monitor::watch(&mut qemu, order, machine.timeout, slack).await?;

        let said = process::read_log(&log, 1 << 16);
        if let Ending::Exited(status) = watched.ending
            && (!status.success() || said.contains("terminating on signal"))
        {
            let said = text::indent(&text::tail(&said, 6));
            return Err(Error::lab(format!("QEMU ended unexpectedly ({status}):\n{said}")));
        }
        let console_path = order.directory.join(console::FILE);
        let failure = console::verdict(&console_path, watched.unfinished())?;
        Ok(Observed { failure, ..watched.observed })
    }
}
