//! The host's side of the guest agent: the program itself, and the protocol that it speaks.

pub mod wire;

/// Static executables, which `build.rs` compiles from `main.rs`, by the names of their architectures.
static PROGRAMS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// None if the build could not compile for that architecture.
pub fn program_for(arch: &str) -> Option<&'static [u8]> {
    PROGRAMS.iter().find(|it| it.0 == arch).map(|it| it.1)
}
