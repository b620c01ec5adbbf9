//! The agent as root on a machine's own system: it describes the machine, and boots it once.

mod command;
mod drivers;
mod grub;
mod kexec;
mod network;
mod probe;

use std::io::{self, Read, Write};
use std::path::Path;

use std::time::Duration;
use std::{fs, thread};

pub use probe::probe;

use crate::sys::{self, checked, while_doing};
use crate::wire::LEAVING;

/// Standard input holds the image and then the initramfs, which have these lengths.
pub fn launch(method: &str, lengths: [&str; 2], cmdline: &str) -> io::Result<()> {
    let part = |length: &str| {
        let mut bytes = vec![0; length.parse().map_err(io::Error::other)?];
        io::stdin()
            .read_exact(&mut bytes)
            .map_err(while_doing("receiving the kernel"))
            .map(|()| bytes)
    };
    let (image, initramfs) = (part(lengths[0])?, part(lengths[1])?);
    let (verb, command) = match method {
        "kexec" => kexec::load(&image, &initramfs, cmdline).map(|()| ("kexec", sys::RB_KEXEC))?,
        "grub" => grub::load(&image, &initramfs, cmdline).map(|()| ("reboot", sys::RB_AUTOBOOT))?,
        _ => return Err(io::Error::other(format!("unknown way to boot: {method}"))),
    };
    if Path::new("/run/systemd/system").exists() {
        // The connection may not outlast the command.
        announce()?;
        return command::run(&["systemctl", "--no-block", verb]).map(drop);
    }
    // SAFETY: the process has one thread.
    if checked(unsafe { sys::fork() })? != 0 {
        return announce();
    }
    sys::setsid();
    (0..3).for_each(|descriptor| _ = sys::close(descriptor));
    thread::sleep(Duration::from_millis(500));
    sys::sync();
    // Remounts all file systems read-only, in the background.
    let _ = fs::write("/proc/sysrq-trigger", "u");
    thread::sleep(Duration::from_millis(500));
    checked(sys::reboot(command)).map(drop)
}

fn announce() -> io::Result<()> {
    writeln!(io::stdout(), "{LEAVING}")
}
