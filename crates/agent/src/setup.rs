//! Changes the machine for one case, proves each change, and takes all of them back.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::arguments;
use crate::files::{matching, name_of, setting_in, text_of};
use crate::launch::{self, Environment};
use crate::mount::{mount, unmount};
use crate::sys::{self, checked, while_doing};
use crate::wire::{Action, Exit, Launch, Pairs, TOOL_DEADLINE};

/// Drivers find their devices in the background.
const PATIENCE: Duration = Duration::from_secs(20);

/// A file system that cannot give one of these mounts without it, and only logs that.
const DROPPED_IN_SILENCE: [&str; 2] = ["dax", "discard"];

type Undo = Box<dyn FnOnce() -> io::Result<()>>;

#[derive(Default)]
pub struct Changes {
    /// What was read back, by where.
    pub proofs: Pairs<String>,
    undos: Vec<Undo>,
}

impl Changes {
    pub fn apply(&mut self, action: &Action) -> io::Result<()> {
        match action.clone() {
            Action::Load { module } => load(Path::new(&module)),
            Action::Set { patterns, value, is_optional } => {
                match patterns.iter().map(|it| matching(it)).find(|paths| !paths.is_empty()) {
                    Some(paths) => paths.iter().try_for_each(|path| self.set(path, &value)),
                    None if is_optional => Ok(()),
                    None => Err(refusal(format!("the kernel has no {}", patterns[0]))),
                }
            }
            Action::Tell { path, text, undo } => {
                write(path.as_ref(), &text)?;
                self.later(move || undo.map_or(Ok(()), |text| write(path.as_ref(), &text)))
            }
            Action::Expect { path, words } => self.expect(&path, &words).map(drop),
            Action::Honoured { argument, is_parsed } => arguments::check(&argument, is_parsed),
            Action::Await { path, text } => await_file(&path, text),
            Action::MakeDirectory { path } => {
                fs::create_dir(&path).map_err(while_doing(&format!("making {path}")))?;
                self.later(move || fs::remove_dir(path))
            }
            Action::Run { launch, undo } => {
                run(&launch)?;
                self.later(move || undo.as_ref().map_or(Ok(()), run))
            }
            Action::Mount { source, target, kind, options } => {
                mount(&source, &target, &kind, &options)?;
                let words = [target.clone(), kind];
                self.later(move || unmount(&target))?;
                let line = self.expect("/proc/mounts", &words)?;
                let has = |list: &str, option: &str| {
                    list.split([' ', ',']).any(|it| {
                        it.trim_end_matches("=always").trim_end_matches("=async") == option
                    })
                };
                let is_dropped = |option: &&str| has(&options, option) && !has(&line, option);
                let dropped = DROPPED_IN_SILENCE.into_iter().find(is_dropped);
                dropped.map_or(Ok(()), |it| {
                    Err(refusal(format!("`{it}` did not take effect: {line}")))
                })
            }
            Action::Swap { device, priority } => self.swap(device, priority),
            Action::SpreadNicInterrupts => self.spread_interrupts(""),
            Action::OptionalCgroup { path, controllers } => {
                self.optional_cgroup(path, &controllers)
            }
        }
    }

    pub fn undo(self) -> io::Result<()> {
        self.undos.into_iter().rev().try_for_each(|undo| undo())
    }

    fn later(&mut self, undo: impl FnOnce() -> io::Result<()> + 'static) -> io::Result<()> {
        self.undos.push(Box::new(undo));
        Ok(())
    }

    fn set(&mut self, path: &Path, value: &str) -> io::Result<()> {
        let read = |path: &Path| {
            let text = fs::read_to_string(path);
            text.map(|it| setting_in(&it))
                .map_err(while_doing(&format!("reading {}", path.display())))
        };
        let (old, owned) = (read(path)?, path.to_owned());
        let twin = twin_of(path).map(|twin| (text_of(&twin), twin)).filter(|twin| twin.0 != "0");
        write(path, value)?;
        let (old, owned) = twin.unwrap_or((old, owned));
        self.later(move || write(&owned, &old))?;
        let new = read(path)?;
        if new != setting_in(value) {
            return Err(refusal(format!("{} reads `{new}`, not `{value}`", path.display())));
        }
        self.proofs.push((path.display().to_string(), new));
        Ok(())
    }

    fn expect(&mut self, path: &str, words: &[String]) -> io::Result<String> {
        let text = text_of(path);
        let has_all =
            |line: &&str| words.iter().all(|word| line.split_whitespace().any(|own| own == word));
        let line = text.lines().rfind(has_all);
        let line =
            line.ok_or_else(|| refusal(format!("{path} does not show `{}`", words.join(" "))))?;
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.proofs.push((path.to_owned(), line.clone()));
        Ok(line)
    }

    fn optional_cgroup(&mut self, path: String, wanted: &[String]) -> io::Result<()> {
        if !text_of("/proc/filesystems").split_whitespace().any(|it| it == "cgroup2") {
            return Ok(());
        }
        let root = path.rsplit_once('/').unwrap_or_default().0.to_owned();
        let [source, kind, options] = ["cgroup2", "cgroup2", ""].map(str::to_owned);
        self.apply(&Action::Mount { source, target: root.clone(), kind, options })?;
        let offered = text_of(format!("{root}/cgroup.controllers"));
        for name in offered.split_whitespace().filter(|it| wanted.iter().any(|own| own == it)) {
            let (text, undo) = (format!("+{name}"), Some(format!("-{name}")));
            self.apply(&Action::Tell {
                path: format!("{root}/cgroup.subtree_control"),
                text,
                undo,
            })?;
        }
        let controllers = format!("{path}/cgroup.controllers");
        self.apply(&Action::MakeDirectory { path })?;
        self.proofs.push((controllers.clone(), text_of(controllers)));
        Ok(())
    }

    fn swap(&mut self, device: String, priority: Option<u16>) -> io::Result<()> {
        let path = CString::new(&*device)?;
        let flags = priority.map_or(0, |priority| sys::SWAP_FLAG_PREFER | i32::from(priority));
        // SAFETY: the string outlives the call, here and below.
        checked(unsafe { sys::swapon(path.as_ptr(), flags) })
            .map_err(while_doing(&format!("swapping to {device}")))?;
        self.later(move || checked(unsafe { sys::swapoff(path.as_ptr()) }).map(drop))?;
        let words: Vec<String> =
            [device].into_iter().chain(priority.map(|it| it.to_string())).collect();
        self.expect("/proc/swaps", &words).map(drop)
    }

    /// `root` is where `/sys` and `/proc` are.
    fn spread_interrupts(&mut self, root: &str) -> io::Result<()> {
        let cpus = matching(&format!("{root}/sys/devices/system/cpu/cpu*/topology")).len().max(1);
        // A virtio card's interrupts belong to the PCI device above it.
        let of_cards = ["device", "device/.."]
            .into_iter()
            .flat_map(|device| matching(&format!("{root}/sys/class/net/*/{device}/msi_irqs/*")));
        for (turn, interrupt) in of_cards.enumerate() {
            let path = format!("{root}/proc/irq/{}/smp_affinity_list", name_of(&interrupt));
            // A vector that no driver uses has no such file.
            if Path::new(&path).exists() {
                self.set(path.as_ref(), &(turn % cpus).to_string())?;
            }
        }
        Ok(())
    }
}

/// Writing one of these zeroes the other, and only writing the other restores both.
fn twin_of(path: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix("/proc/sys/vm").ok()?.to_str()?;
    let twins = [
        ["dirty_bytes", "dirty_ratio"],
        ["dirty_background_bytes", "dirty_background_ratio"],
        ["overcommit_kbytes", "overcommit_ratio"],
    ];
    let pair = twins.into_iter().find(|pair| pair.contains(&name))?;
    Some(path.with_file_name(pair[usize::from(pair[0] == name)]))
}

fn refusal(why: String) -> io::Error {
    io::Error::other(why)
}

/// In one write, as control files want it.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let file = File::options().write(true).truncate(true).open(path);
    let written = file.and_then(|mut file| file.write_all(format!("{text}\n").as_bytes()));
    written.map_err(while_doing(&format!("writing `{text}` to {}", path.display())))
}

fn run(launch: &Launch) -> io::Result<()> {
    let (log, give_up) = (File::create("tool.log")?, Instant::now() + TOOL_DEADLINE);
    let mut tool = launch::command_for(launch, Environment::Guest)?
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let exit = loop {
        match tool.try_wait()? {
            Some(status) => break Exit::from(status),
            None if Instant::now() > give_up => break tool.kill().map(|()| Exit::TimedOut)?,
            None => thread::sleep(Duration::from_millis(10)),
        }
    };
    let problem =
        || refusal(format!("`{}` {exit}: {}", launch.argv.join(" "), text_of("tool.log")));
    (exit == Exit::Code(0)).then_some(()).ok_or_else(problem)
}

/// A module that does not load shows when what it offers is missing, and some are only for
/// processors that this one is not.
pub fn load(module: &Path) -> io::Result<()> {
    let prefix = name_of(module).replace('-', "_").replace(".ko", ".");
    let cmdline = text_of("/proc/cmdline");
    let own: Vec<&str> = cmdline.split(' ').filter_map(|word| word.strip_prefix(&prefix)).collect();
    let (file, parameters) = (File::open(module)?, CString::new(own.join(" "))?);
    // SAFETY: the file and the string outlive the call.
    unsafe { sys::syscall(sys::number::FINIT_MODULE, file.as_raw_fd(), parameters.as_ptr(), 0) };
    Ok(())
}

fn await_file(path: &str, text: Option<String>) -> io::Result<()> {
    let give_up = Instant::now() + PATIENCE;
    while !Path::new(path).exists() || text.as_ref().is_some_and(|text| text_of(path) != *text) {
        if Instant::now() > give_up {
            return Err(refusal(match text {
                Some(text) => format!("{path} did not come to read `{text}`"),
                None => format!("{path} did not appear; does the kernel have its driver?"),
            }));
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No guest has a governor to set, so files stand in for the kernel's.
    #[test]
    fn a_pattern_sets_every_file_and_gives_each_its_own_value_back() {
        let root = tempfile::tempdir().unwrap();
        let governor = |cpu: usize| root.path().join(format!("policy{cpu}/governor"));
        for (cpu, old) in ["powersave", "schedutil"].into_iter().enumerate() {
            fs::create_dir(governor(cpu).parent().unwrap()).unwrap();
            fs::write(governor(cpu), old).unwrap();
        }
        let patterns = vec![format!("{}/policy*/governor", root.path().display())];
        let mut changes = Changes::default();
        changes
            .apply(&Action::Set { patterns, value: "performance".into(), is_optional: false })
            .unwrap();
        assert_eq!([0, 1].map(|cpu| text_of(governor(cpu))), ["performance"; 2]);
        changes.undo().unwrap();
        assert_eq!([0, 1].map(|cpu| text_of(governor(cpu))), ["powersave", "schedutil"]);
    }

    /// No guest has a network card, so files stand in for the kernel's.
    #[test]
    fn interrupts_are_dealt_to_the_cpus_in_turn_and_then_given_back() {
        let root = tempfile::tempdir().unwrap();
        let put = |path: String, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let affinity = |irq: u32| format!("proc/irq/{irq}/smp_affinity_list");
        (0..2).for_each(|cpu| put(format!("sys/devices/system/cpu/cpu{cpu}/topology"), ""));
        for irq in 30..33 {
            put(format!("sys/class/net/eth0/device/msi_irqs/{irq}"), "");
            put(affinity(irq), "0-1\n");
        }
        let all = || [30, 31, 32].map(|irq| text_of(root.path().join(affinity(irq))));
        let mut changes = Changes::default();
        changes.spread_interrupts(root.path().to_str().unwrap()).unwrap();
        assert_eq!(all(), ["0", "1", "0"]);
        changes.undo().unwrap();
        assert_eq!(all(), ["0-1"; 3]);
    }
}
