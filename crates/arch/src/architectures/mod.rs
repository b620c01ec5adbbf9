//! All that differs between architectures, with a file for each.
//!
//! The agent and the plugin compile this directory too, so it may use no crate.

// Each of the three uses its own part.
#![allow(dead_code, unused_imports)]

mod arm64;
mod x86_64;

use std::ops::Range;
use std::str::FromStr;
use std::{fmt, mem};

pub use arm64::ARCH as ARM64;
#[cfg(target_arch = "aarch64")]
pub use arm64::{ARCH as NATIVE, syscall};
pub use x86_64::ARCH as X86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{ARCH as NATIVE, syscall};

pub const ALL: [&Arch; 2] = [X86_64, ARM64];

pub const HEADER_BYTES: usize = 64;

pub struct Arch {
    /// As kbuild's `ARCH`.
    pub name: &'static str,
    /// As `uname -m`, toolchains and QEMU have it.
    pub uname: &'static str,
    pub debian: &'static str,
    pub elf_machine: u16,
    /// None if a kernel's config chooses it.
    pub page_bytes: Option<usize>,
    pub kbuild: Kbuild,
    pub image: Image,
    pub qemu: Qemu,
    pub code: Code,
    pub counting: Counting,
    /// Arguments that some kernels look for by themselves, early on, and later hand to init as unknown.
    pub unparsed_arguments: &'static [&'static str],
}

pub struct Kbuild {
    pub source_directory: &'static str,
    pub image_target: &'static str,
    /// What `small` and the configs on top of it need beside their own options.
    pub config: Option<&'static str>,
}

pub struct Image {
    /// Whether the bytes have the header of kbuild's image.
    pub has_header: fn(&[u8]) -> bool,
    /// Whether QEMU and boot loaders also take a `vmlinux`.
    pub may_be_elf: bool,
    /// The packed `vmlinux`, in an image that unpacks itself.
    pub payload: fn(&[u8]) -> Option<&[u8]>,
    /// The file has at least so many bytes, if its header says.
    pub least_length: fn(&[u8]) -> Option<usize>,
    /// Where the release starts, if the header says.
    pub release_at: fn(&[u8]) -> Option<usize>,
    /// The bytes that the kernel takes in memory, if the first [`HEADER_BYTES`] say.
    pub size: fn(&[u8]) -> Option<u64>,
}

pub struct Qemu {
    /// For apt and for dnf.
    pub packages: [&'static str; 2],
    pub board: &'static str,
    /// A fixed model, since `max` grows with every release, and the kernel's paths change with it.
    pub cpu: &'static str,
    /// The console, and whatever has a reboot end QEMU.
    pub cmdline: &'static str,
    pub counted_cmdline: &'static str,
    /// QEMU's arguments for a second serial port, which writes to the file `{}`.
    pub results_channel: &'static str,
    /// The number of that port among the guest's `ttyS`, and what its kernel needs for it.
    pub results_port: u32,
    pub results_need: &'static str,
    /// The major version from which a counted machine with several CPUs boots.
    pub oldest_for_smp: u32,
    /// One of these is among the `flags` in `/proc/cpuinfo` where KVM works. Empty if none tells.
    pub kvm_flags: &'static [&'static str],
}

/// For comparing and padding a build's objects.
pub struct Code {
    /// Of instructions.
    pub alignment: usize,
    /// A byte that traps where it fills a gap in code.
    pub trap: u8,
    pub branch_at: fn(&[u8]) -> Option<Branch>,
    /// The types of the relocations that fill 4 and 8 bytes with an address.
    pub absolute_relocations: [u32; 2],
    /// C that counts the `int` named `turns` down to zero, in two instructions a turn whatever the
    /// compiler.
    pub delay_loop: &'static str,
}

/// A call or a jump that may reach another function. Its distance is in its last four bytes.
#[derive(Debug, PartialEq)]
pub struct Branch {
    pub opcode: u8,
    pub length: usize,
    /// From its start.
    pub distance: i64,
}

/// For the plugin. Each function takes the bytes of one instruction.
pub struct Counting {
    pub mark: Mark,
    pub kind_of: fn(&[u8]) -> Kind,
    /// Whether calls leave their return address in a register, and not on the stack.
    pub has_link_register: bool,
    pub is_atomic: fn(&[u8]) -> bool,
    /// Whether its operand is in the task's own stack frame.
    pub is_of_the_stack: fn(&[u8]) -> bool,
    /// The address in the map of the per-CPU word that it loads. It also takes its block's earlier
    /// bytes, and the next instruction's address.
    pub per_cpu_operand: fn(&[u8], &[u8], u64) -> Option<u64>,
    /// Where global variables lie, from an address in the kernel's code and the size of its image.
    pub globals: fn(u64, u64) -> Range<u64>,
    /// From here on lie the windows to devices that each CPU has its own of.
    pub devices: u64,
    /// The functions by which interrupts enter. One that ends in `_` stands for all that start so.
    pub interrupts: &'static [&'static str],
    /// Those of them that the tick takes.
    pub timer_interrupts: &'static [&'static str],
    /// Under a timer interrupt's entry, these show that it is another interrupt.
    pub other_interrupts: &'static [&'static str],
}

/// Eight bytes of code that do nothing, and hold a number for the plugin.
pub struct Mark {
    code: u64,
    /// Where the number goes, and the bits of it that fit.
    shift: u32,
    mask: u32,
    /// Of the last instruction, which holds it.
    length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// These have the return address on the stack.
    Call,
    IndirectCall,
    Return,
    /// These have it in the link register.
    LinkCall,
    LinkReturn,
    /// `offset` is that of the link register in a pair.
    SavesLink {
        offset: u8,
    },
    RestoresLink {
        offset: u8,
    },
    /// Loads the link register of the next task.
    SwitchesLink,
    Other,
}

impl Mark {
    pub const fn of(&self, number: u32) -> u64 {
        self.code | ((number & self.mask) as u64) << self.shift
    }

    pub fn is(&self, instruction: &[u8], number: u32) -> bool {
        *instruction == self.of(number).to_le_bytes()[mem::size_of::<u64>() - self.length..]
    }
}

impl Arch {
    pub fn of_elf(bytes: &[u8]) -> Option<&'static Self> {
        let machine = bytes.get(18..20).filter(|_| bytes.starts_with(b"\x7fELF"))?;
        ALL.into_iter().find(|it| it.elf_machine.to_le_bytes() == machine)
    }

    /// What is stored without an architecture is x86-64, and keeps its names and its digests.
    pub fn is_implied(&self) -> bool {
        self == X86_64
    }

    pub fn is_native(&self) -> bool {
        self == NATIVE
    }

    /// Debian's name for its toolchain and its directories of libraries.
    pub fn triplet(&self) -> String {
        format!("{}-linux-gnu", self.uname)
    }

    /// How the names of GCC and binutils for it start on this host.
    pub fn cross_prefix(&self) -> String {
        if self.is_native() { String::new() } else { self.triplet() + "-" }
    }

    pub fn rust_target(&self) -> String {
        format!("{}-unknown-linux-gnu", self.uname)
    }

    pub fn qemu_program(&self) -> String {
        format!("qemu-system-{}", self.uname)
    }

    /// Relative to kbuild's output directory.
    pub fn image_path(&self) -> String {
        format!("{}/boot/{}", self.kbuild.source_directory, self.kbuild.image_target)
    }

    /// Debian's packages for a cross compiler that links programs.
    pub fn cross_packages(&self) -> [String; 2] {
        let compiler = format!("gcc-{}", self.triplet().replace('_', "-"));
        [compiler, format!("libc6-dev-{}-cross", self.debian)]
    }
}

impl FromStr for &'static Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase().replace('-', "_");
        let found = ALL.into_iter().find(|it| [it.name, it.uname, it.debian].contains(&&*text));
        found.ok_or_else(|| ALL.map(|it| it.name).join(" or "))
    }
}

impl Default for &'static Arch {
    fn default() -> Self {
        X86_64
    }
}

impl PartialEq for Arch {
    fn eq(&self, other: &Self) -> bool {
        self.elf_machine == other.elf_machine
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name)
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name)
    }
}

fn word_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
