//! The host's side of the guest agent: the program itself, and the protocol that it speaks.

pub mod wire;

/// A static executable, which `build.rs` compiles from `main.rs`.
pub static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/slowhound-agent"));
