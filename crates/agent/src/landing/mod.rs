//! Being process 1 on hardware: bring the network up, wait for the host, and answer it.

mod disks;
mod quiet;
mod wait;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::files::text_of;
use crate::sys::{self, while_doing};
use crate::wire::{BANNER, Landing, PULSE, Pairs};
use crate::{network, setup};
use wait::soon;

pub struct Landed<'a> {
    landing: &'a Landing,
    pub host: TcpStream,
    /// For the snapshot.
    pub notes: Pairs<String>,
}

impl<'a> Landed<'a> {
    pub fn on(landing: &'a Landing) -> io::Result<Self> {
        landing.modules.iter().try_for_each(|module| setup::load(Path::new(module)))?;
        let card = soon(|| network::card_of(&landing.network)).ok_or_else(|| {
            io::Error::other(format!(
                "this kernel has no driver for the card {}",
                landing.network.mac
            ))
        })?;
        network::raise_card(&card, &landing.network)
            .map_err(while_doing(&format!("setting {card} up")))?;
        let mut notes = disks::claim(&landing.disks);
        let host = await_host(landing)?;
        let pulse = host.try_clone()?;
        pulse.set_read_timeout(Some(landing.patience))?;
        if !landing.lingers {
            thread::spawn(move || leave_with(pulse));
        }
        notes.extend(if landing.is_quiet { quiet::settle() } else { Vec::new() });
        Ok(Self { landing, host, notes })
    }

    pub fn leave(self) {
        let _ = self.host.shutdown(Shutdown::Write);
        // The host hangs up once it has read everything, and that ends this wait.
        thread::sleep(self.landing.patience);
        if self.landing.lingers {
            loop {
                thread::park();
            }
        }
    }
}

/// A host that has died must not keep the machine from its next owner.
fn leave_with(mut host: TcpStream) {
    while matches!(host.read(&mut [0; 64]), Ok(1..)) {}
    disks::wipe_named();
    sys::reboot(sys::RB_AUTOBOOT);
}

fn await_host(landing: &Landing) -> io::Result<TcpStream> {
    let listener = TcpListener::bind(("0.0.0.0", landing.network.port))?;
    listener.set_nonblocking(true)?;
    let give_up = Instant::now() + landing.patience;
    while Instant::now() < give_up {
        match listener.accept().and_then(|(caller, _)| greet(caller, &landing.token)) {
            Ok(host) => return Ok(host),
            Err(_) => thread::sleep(Duration::from_millis(20)),
        }
    }
    Err(io::Error::other(format!(
        "the lab did not connect to {}:{}",
        landing.network.address, landing.network.port
    )))
}

/// Tells the caller that knows the token which kernel this is.
fn greet(mut caller: TcpStream, token: &str) -> io::Result<TcpStream> {
    caller.set_read_timeout(Some(PULSE))?;
    caller.set_nodelay(true)?;
    writeln!(caller, "{BANNER}")?;
    let mut line = String::new();
    BufReader::new((&caller).take(256)).read_line(&mut line)?;
    if line.trim_end() != token {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let proof = format!("{} {}\n", text_of("/proc/sys/kernel/osrelease"), text_of("/proc/cmdline"));
    caller.write_all(proof.as_bytes()).map(|()| caller)
}
