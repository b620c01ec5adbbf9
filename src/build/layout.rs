//! Other layouts of a kernel: the same code at other addresses, with no change to the source.
//!
//! A few small objects, spread over the link order, each get a header that skips some bytes. So
//! what lies between them moves, and by different amounts.

use std::fs;
use std::path::Path;

use crate::digest;
use crate::error::{Context, Result};

/// In `init/`, `kernel/`, `mm/` and `fs/`. One that a tree lacks or does not build does no harm.
const PADDED: [&str; 6] =
    ["calibrate", "exec_domain", "mempool", "mmzone", "char_dev", "bad_inode"];

/// Up to a page, in steps of the usual alignment of functions.
const STEP: usize = 16;

/// Writes the headers into kbuild's output directory, and returns the arguments for make.
pub fn pad(output: &Path, commit: &str, layout: u32) -> Result<Vec<String>> {
    let argument = |object: &&str| {
        let header = format!("slowhound-pad-{object}.h");
        let skip = padding(commit, layout, object);
        let text = format!(r#"__asm__(".pushsection .text\n.skip {skip}, 0xcc\n.popsection");"#);
        fs::write(output.join(&header), text + "\n").or_lab_at("write to", output)?;
        Ok(format!("CFLAGS_{object}.o=-include {header}"))
    };
    PADDED.iter().filter(|_| layout > 0).map(argument).collect()
}

/// Unrelated between commits, so that the two sides of a pair are independent samples.
fn padding(commit: &str, layout: u32, object: &str) -> usize {
    let digest = digest::of_value(&(commit, layout, object));
    STEP * (1 + usize::from_str_radix(&digest[..2], 16).unwrap_or_default())
}
