//! Compiles the guest agent into a static program that the main binary embeds.
//!
//! Cargo cannot link one target of a package statically and another not, and
//! `cargo install` ignores `.cargo/config.toml`, so this calls rustc itself.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let output = Path::new(&env::var("OUT_DIR")?).join("slowhound-agent");
    let status = Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-name=slowhound_agent"])
        .args(["--target", &env::var("TARGET")?])
        // The same in every profile: the agent's loops are part of what is measured.
        .args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"])
        .arg("-Ctarget-feature=+crt-static")
        // Linux takes a static PIE for a loader, and places its heap by rules that no ordinary
        // program meets. A change to those would pass for a change in what `micro` measures.
        .arg("-Crelocation-model=static")
        .arg("src/main.rs")
        .arg("-o")
        .arg(&output)
        .status()?;
    if !status.success() {
        return Err("the guest agent did not build; it needs a static C library \
                    (apt install libc6-dev, or dnf install glibc-static)"
            .into());
    }
    Ok(())
}
