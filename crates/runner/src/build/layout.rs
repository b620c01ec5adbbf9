//! Other layouts of a kernel: the same code and data at other addresses, with no change to the source.
//!
//! A few small objects, spread over the link order, each get a header that skips some bytes. So
//! what lies between them moves, and by different amounts.

use std::fs;
use std::path::{Path, PathBuf};

use slowhound_model::arch::Arch;
use slowhound_model::digest;
use slowhound_model::error::{Context, Result};
use slowhound_stats::CommitId;

/// In `init/`, `kernel/`, `mm/` and `fs/`. One that a tree lacks or does not build does no harm.
const PADDED: [&str; 6] =
    ["calibrate", "exec_domain", "mempool", "mmzone", "char_dev", "bad_inode"];

const SECTIONS: [&str; 4] = [".text", ".data", r#".data..read_mostly, \"aw\""#, ".bss"];

/// Up to a page, in steps of the usual alignment of functions.
const STEP: usize = 16;

/// Writes the headers into kbuild's output directory, and returns the arguments for make.
pub fn pad(arch: &Arch, output: &Path, commit: &CommitId, layout: u32) -> Result<Vec<String>> {
    let argument = |object: &&str| {
        let header = format!("slowhound-pad-{object}.h");
        let text = gap(arch, padding(commit, layout, object));
        fs::write(output.join(&header), text).or_lab_at("write to", output)?;
        Ok(format!("CFLAGS_{object}.o=-include {header}"))
    };
    PADDED.iter().filter(|_| layout > 0).map(argument).collect()
}

/// The source of an object that is linked first into every module. Its name tells its size, so
/// that kbuild links them again.
pub fn pad_for_modules(
    arch: &Arch,
    output: &Path,
    commit: &CommitId,
    layout: u32,
) -> Result<PathBuf> {
    let skip = padding(commit, layout, "modules");
    let source = output.join(format!("slowhound-pad-{skip}.c"));
    fs::write(&source, gap(arch, skip)).or_lab_at("write to", output).map(|()| source)
}

fn gap(arch: &Arch, skip: usize) -> String {
    let skip_in = |section: &&str| {
        let fill = if *section == ".text" { arch.code.trap } else { 0 };
        format!(r#"__asm__(".pushsection {section}\n.skip {skip}, {fill}\n.popsection");"#) + "\n"
    };
    SECTIONS.iter().map(skip_in).collect()
}

/// Unrelated between commits, so that the two sides of a pair are independent samples.
fn padding(commit: &CommitId, layout: u32, object: &str) -> usize {
    let digest = digest::of_value(&(commit, layout, object));
    STEP * (1 + usize::from_str_radix(&digest[..2], 16).unwrap_or_default())
}
