//! slowhound finds the commit that made Linux slower. `docs/architecture.md` is the map.
//!
//! This package is a program and offers no Rust API. Its public interface is its commands, their
//! JSON, and the lab's files.

mod cli;
mod web;

#[doc(hidden)]
pub use cli::main;

#[cfg(test)]
mod bad_input;
