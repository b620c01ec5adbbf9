//! Being process 1: make the machine usable, run the plan, and reboot.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::arch::NATIVE;
use crate::landing::Landed;
use crate::launch::Environment;
use crate::sys::{self, checked, while_doing};
use crate::wire::{self, LANDING_PATH, Message, PLAN_PATH, Pairs, Plan};
use crate::{network, runner};

pub fn run_as_init() -> ! {
    // Without devtmpfs, the initramfs's own device nodes serve.
    let _ = mount("devtmpfs", "/dev");
    // Not the console, where the kernel may write at any time.
    let port = format!("/dev/ttyS{}", NATIVE.qemu.results_port);
    let outcome = match fs::read_to_string(LANDING_PATH) {
        Ok(landing) => run_on_hardware(&landing).map_err(while_doing("no way to the lab")),
        Err(_) => run_in_guest(&port).map_err(while_doing(&format!(
            "no results port: {port}, which takes {}",
            NATIVE.qemu.results_need
        ))),
    };
    if let Err(error) = outcome {
        eprintln!("{}: {error}", wire::AGENT_NAME);
        sys::tcdrain(io::stderr().as_raw_fd());
    }
    // QEMU is told to end on a reboot. Powering off would need ACPI.
    sys::reboot(sys::RB_AUTOBOOT);
    sys::_exit(1)
}

fn run_in_guest(path: &str) -> io::Result<()> {
    let mut port = OpenOptions::new().write(true).open(path)?;
    let port = &mut SerialPort(&mut port);
    prepare().and_then(|plan| run(&plan, Vec::new(), port)).or_else(|error| report(&error, port))
}

fn run_on_hardware(landing: &str) -> io::Result<()> {
    let landing = wire::decode(landing.trim_end())
        .ok_or_else(|| io::Error::other("the landing is damaged"))?;
    let (plan, mut landed) = (prepare()?, Landed::on(&landing)?);
    run(&plan, landed.notes.clone(), &mut landed.host)
        .or_else(|error| report(&error, &mut landed.host))?;
    landed.leave();
    Ok(())
}

fn report(error: &io::Error, port: &mut impl Write) -> io::Result<()> {
    port.write_all(wire::encode(&Message::Fault { reason: error.to_string() }).as_bytes())?;
    port.flush()
}

fn run(plan: &Plan, notes: Pairs<String>, port: &mut impl Write) -> io::Result<()> {
    wait_until_idle();
    runner::run(plan, Environment::Guest, notes, port)
}

fn prepare() -> io::Result<Plan> {
    mount("proc", "/proc")?;
    mount("sysfs", "/sys")?;
    mount("tmpfs", "/tmp")?;
    mount("tmpfs", "/dev/shm")?;
    furnish().map_err(while_doing("writing /etc"))?;
    env::set_current_dir("/tmp")?;
    let plan = runner::read_plan(Path::new(PLAN_PATH))?;
    seed_randomness(plan.seed).map_err(while_doing("seeding /dev/urandom"))?;
    // A kernel without a network can still run most cases.
    let _ = network::raise_loopback();
    Ok(plan)
}

/// A port sends in the background, which must be over before anything is measured.
struct SerialPort<'a>(&'a mut File);

impl Write for SerialPort<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        checked(sys::tcdrain(self.0.as_raw_fd())).map(drop)
    }
}

/// A distribution's kernel goes on with self-tests for seconds after init has started.
fn wait_until_idle() {
    let give_up = Instant::now() + Duration::from_secs(30);
    let mut quiet_looks = 0;
    while quiet_looks < 5 && Instant::now() < give_up {
        thread::sleep(Duration::from_millis(10));
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        // The fourth field is "runnable/all", and we are runnable ourselves.
        let alone = load.split(' ').nth(3).is_none_or(|tasks| tasks.starts_with("1/"));
        quiet_looks = if alone { quiet_looks + 1 } else { 0 };
    }
}

fn mount(kind: &str, target: &str) -> io::Result<()> {
    crate::mount::mount(kind, target, kind, "")
}

/// What programs take for granted of a system.
fn furnish() -> io::Result<()> {
    for directory in ["/etc", "/run", "/bin", "/usr/bin", "/var/tmp"] {
        fs::create_dir_all(directory)?;
    }
    let nobody = sys::NOBODY;
    let users = format!("root:x:0:0::/:/bin/sh\nnobody:x:{nobody}:{nobody}::/tmp:/bin/sh\n");
    fs::write("/etc/passwd", users)?;
    fs::write("/etc/group", format!("root:x:0:\nnogroup:x:{nobody}:\nnobody:x:{nobody}:\n"))?;
    fs::write("/etc/hosts", "127.0.0.1 localhost (none)\n::1 localhost\n")?;
    for (name, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{target}"), format!("/dev/{name}"))?;
    }
    Ok(())
}

/// Credits the seed as entropy, so that `getrandom` never blocks and addresses vary by pair.
fn seed_randomness(seed: u64) -> io::Result<()> {
    #[repr(C)]
    struct Entropy {
        bits: i32,
        length: i32,
        bytes: [u64; 4],
    }
    let entropy = Entropy { bits: 256, length: 32, bytes: [seed; 4] };
    let device = File::open("/dev/urandom")?;
    // SAFETY: `Entropy` has the layout of `struct rand_pool_info` with 32 bytes of payload.
    checked(unsafe { sys::ioctl(device.as_raw_fd(), sys::RNDADDENTROPY, &entropy) })?;
    // SAFETY: takes no argument. Kernels before 4.17 lack it and reseed by themselves.
    unsafe { sys::ioctl(device.as_raw_fd(), sys::RNDRESEEDCRNG) };
    Ok(())
}
