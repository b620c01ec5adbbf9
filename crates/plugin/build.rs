//! Compiles the plugin into a shared library that the main binary embeds, since `cargo install`
//! installs only programs.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../arch/src");
    let status = Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-name=slowhound_plugin", "--crate-type=cdylib"])
        .args(["--target", &env::var("TARGET")?, "-Ctarget-feature=-crt-static"])
        .args(env::var("RUSTC_LINKER").map(|it| format!("-Clinker={it}")))
        // The same in every profile: it runs for each block of the guest's code.
        .args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["src/plugin.rs", "-o"])
        .arg(Path::new(&env::var("OUT_DIR")?).join("plugin.so"))
        .status()?;
    if status.success() { Ok(()) } else { Err("the QEMU plugin did not build".into()) }
}
