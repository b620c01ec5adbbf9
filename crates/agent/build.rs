//! Compiles the guest agent into static programs that the main binary embeds: one for its own
//! architecture, and one for each other that a standard library and a linker are found for.
//!
//! Cargo cannot link one target of a package statically and another not, and
//! `cargo install` ignores `.cargo/config.toml`, so this calls rustc itself.

#[path = "../arch/src/architectures/mod.rs"]
mod arch;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// It takes as new a compiler as the agent does.
const PROBE: &str = "fn main() { _ = [0].as_chunks::<1>() }";

/// A compiler from rustup refuses a distribution's standard library, which this one takes.
const DISTRIBUTIONS_RUSTC: &str = "/usr/bin/rustc";

fn rustc(program: &str, target: &str, linker: Option<&str>, output: &Path) -> Command {
    let mut rustc = Command::new(program);
    rustc
        .args(["--edition=2024", "--crate-name=slowhound_agent", "--target", target])
        .args(linker.map(|it| format!("-Clinker={it}")))
        // The same in every profile: the agent's loops are part of what is measured.
        .args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"])
        .arg("-Ctarget-feature=+crt-static")
        // Linux takes a static PIE for a loader, and places its heap by rules that no ordinary
        // program meets. A change to those would pass for a change in what `micro` measures.
        .arg("-Crelocation-model=static")
        .arg("-o")
        .arg(output);
    rustc
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=../arch/src");
    let (directory, own) = (PathBuf::from(env::var("OUT_DIR")?), env::var("RUSTC")?);
    let probe = directory.join("probe.rs");
    fs::write(&probe, PROBE)?;
    let mut programs = String::new();
    for arch in arch::ALL {
        let output = directory.join(arch.name);
        let compiler = if env::var("CARGO_CFG_TARGET_ARCH")? == arch.uname {
            let linker = env::var("RUSTC_LINKER").ok();
            Some(rustc(&own, &env::var("TARGET")?, linker.as_deref(), &output))
        } else {
            let linker = arch.cross_prefix() + "gcc";
            let with = |program: &str| rustc(program, &arch.rust_target(), Some(&linker), &output);
            let works =
                |it: &&str| with(it).arg(&probe).output().is_ok_and(|it| it.status.success());
            [&own, DISTRIBUTIONS_RUSTC].into_iter().find(works).map(with)
        };
        let Some(mut compiler) = compiler else {
            rerun_once_more_is_installed(&own)?;
            continue;
        };
        if !compiler.arg("src/main.rs").status()?.success() {
            return Err(format!(
                "the guest agent for {arch} did not build; it needs a static C library \
                 (apt install libc6-dev, or dnf install glibc-static)"
            )
            .into());
        }
        programs += &format!("({:?}, include_bytes!({output:?})),", arch.name);
    }
    Ok(fs::write(directory.join("programs.rs"), format!("&[{programs}]"))?)
}

fn rerun_once_more_is_installed(rustc: &str) -> Result<(), Box<dyn Error>> {
    let sysroot = String::from_utf8(Command::new(rustc).arg("--print=sysroot").output()?.stdout)?;
    let of_rustup = format!("{}/lib/rustlib/components", sysroot.trim());
    // Cargo takes a file that is missing for one that changes all the time.
    for list in [&of_rustup, "/var/lib/dpkg/status"].into_iter().filter(|it| Path::new(it).exists())
    {
        println!("cargo::rerun-if-changed={list}");
    }
    Ok(())
}
