//! The host's side of the QEMU plugin. `plugin.rs` describes its arguments, and `tree.rs` its output.

/// A shared library, which `build.rs` compiles from `plugin.rs`.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin.so"));

#[cfg(test)]
#[expect(dead_code, reason = "only the library uses all of it")]
mod coherence;
#[cfg(test)]
mod globals;
#[cfg(test)]
mod tree;
#[cfg(test)]
mod turns;
