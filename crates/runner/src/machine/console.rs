//! Reads a console for a crash, and decides whether the kernel or the lab is at fault.

use std::io::Write;
use std::path::Path;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::request::KernelFailure;
use slowhound_model::text;
use slowhound_os::process::read_log;

/// In the boot's directory.
pub const FILE: &str = "console.log";

const TAIL_LINES: usize = 25;

const CRASHES: [&str; 10] = [
    "Kernel panic - not syncing",
    "kernel BUG at ",
    "BUG: kernel NULL pointer",
    "BUG: unable to handle",
    "Unable to handle kernel ",
    "Internal error: ",
    "general protection fault",
    "Oops: ",
    "divide error: ",
    "PANIC: ",
];

/// What the lab may have brought about, each with what to do.
const LAB_SIGNS: [(&str, &str); 6] = [
    (
        "slowhound-agent: no way to the lab",
        "the kernel needs the machine's `drivers`, as modules or built in",
    ),
    ("Initramfs unpacking failed", "give the machine more `memory`"),
    ("System is deadlocked on memory", "give the machine more `memory`"),
    ("Out of memory and no killable", "give the machine more `memory`"),
    ("slowhound-agent: no results port", "build that into the kernel"),
    // Without an oops before it, this is the agent's own death.
    ("Attempted to kill init", "compare the kernel's config with the shipped `small`"),
];

fn is_crash(line: &str) -> bool {
    // The kernel also logs the faults of programs, in the same words.
    CRASHES.iter().any(|sign| line.contains(sign)) && !line.contains("traps: ")
}

pub fn shows_crash(output: &str) -> bool {
    output.lines().any(is_crash)
}

/// `unfinished` says how the boot was cut short, if it was. An error is the lab's fault.
pub fn failure_in(console: &Path, unfinished: Option<String>) -> Result<Option<KernelFailure>> {
    let text = text::printable(&read_log(console, 4 << 20));
    let lines: Vec<&str> = text.lines().collect();
    let crash = lines.iter().position(|line| is_crash(line));
    let summary = match (crash, unfinished) {
        (Some(at), _) => without_timestamp(lines[at]).to_owned(),
        (None, Some(how)) => format!("the kernel {how}"),
        (None, None) => return Ok(None),
    };
    // QEMU drops what it cannot write, which looks like a kernel that fell silent.
    let mut probe = tempfile::tempfile_in(console.parent().unwrap_or(console))
        .or_lab_at("write beside", console)?;
    probe.write_all(&[0; 1 << 16]).or_lab_at("write beside", console)?;
    for line in &lines[..crash.map_or(lines.len(), |at| at + 1)] {
        if let Some((_, remedy)) = LAB_SIGNS.iter().find(|sign| line.contains(sign.0)) {
            let said = without_timestamp(line);
            let error = Error::lab(format!("the machine could not run its cases: {said}"));
            return Err(error.hint(format_args!("{remedy}; the console is {}", console.display())));
        }
    }
    // An oops says what happened at its start, and can be longer than the tail.
    let tail_start = lines.len().saturating_sub(TAIL_LINES);
    let mut shown = lines[tail_start..].to_vec();
    if let Some(at) = crash.filter(|&at| at < tail_start) {
        let opening = &lines[at..tail_start.min(at + 12)];
        shown.splice(0..0, opening.iter().copied().chain(["..."]));
    }
    Ok(Some(KernelFailure {
        summary: text::shorten(&summary, 200),
        excerpt: text::tail(&shown.join("\n"), usize::MAX),
        log: console.display().to_string(),
        case: None,
    }))
}

fn without_timestamp(line: &str) -> &str {
    let after = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    after.map_or(line, |parts| parts.1).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(console: &str, unfinished: Option<&str>) -> Result<Option<KernelFailure>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, console).unwrap();
        failure_in(file.path(), unfinished.map(str::to_owned))
    }

    #[test]
    fn an_oops_outranks_what_it_caused_even_after_the_last_result() {
        let console = format!(
            "[  1.5] BUG: kernel NULL pointer dereference\r\nRIP: pipe_write\n{}\
             Kernel panic - not syncing: Attempted to kill init!\n",
            "frame\n".repeat(60)
        );
        let failure = judge(&console, None).unwrap().unwrap();
        assert_eq!(failure.summary, "BUG: kernel NULL pointer dereference");
        assert!(failure.excerpt.contains("RIP: pipe_write") && failure.excerpt.ends_with("init!"));
    }

    #[test]
    fn a_programs_fault_is_no_crash() {
        assert_eq!(judge("traps: fio[9] general protection fault ip:1\n", None), Ok(None));
    }

    #[test]
    fn in_doubt_it_is_the_labs() {
        for console in [
            "Initramfs unpacking failed: write error\nKernel panic - not syncing: No working init",
            "Kernel panic - not syncing: Attempted to kill init! exitcode=0x00000004",
        ] {
            assert!(judge(console, Some("stopped")).is_err(), "{console}");
        }
    }
}
