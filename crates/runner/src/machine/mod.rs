//! Things that boot a kernel and run cases on it.

mod command;
mod console;
mod counts;
mod described;
mod driver;
mod file;
mod identity;
mod initramfs;
mod keys;
mod local;
mod monitor;
mod outcome;
mod own_program;
mod plugin;
mod power;
mod programs;
mod qemu;
mod sharing;
pub mod ssh;
mod symbols;
mod system;

pub use driver::{BootSpec, Machine};
pub use file::machine_schemas;
pub use initramfs::INITRAMFS;
pub use outcome::{CaseOutcome, Observed};
pub use plugin::plugin_obstacle;
pub use programs::{KitCopy, Originals, Programs, agent_for};
pub use qemu::{Qemu, kvm_obstacle};
pub use symbols::has_map;
pub use system::System;
