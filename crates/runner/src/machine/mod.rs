//! Things that boot a kernel and run cases on it.

mod command;
mod console;
mod described;
mod driver;
mod file;
mod identity;
mod initramfs;
mod keys;
mod local;
mod monitor;
mod outcome;
mod power;
mod programs;
mod qemu;
pub mod ssh;

pub use driver::{BootSpec, Machine};
pub use file::machine_schemas;
pub use initramfs::INITRAMFS;
pub use outcome::{CaseOutcome, Observed};
pub use programs::{KitCopy, Originals, Programs};
pub use qemu::{Qemu, kvm_obstacle};
