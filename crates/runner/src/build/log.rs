//! A failed build's log: whose fault it was, and the lines that matter.

use std::path::Path;
use std::process::ExitStatus;

use slowhound_model::error::{Error, Result};
use slowhound_model::request::KernelFailure;
use slowhound_model::text;
use slowhound_os::process::read_log;

const MAX_LINES: usize = 20;

/// What the host lacks or ran out of. No commit is to blame for these.
const LAB_SIGNS: [&str; 18] = [
    "bwrap: ",
    "prlimit: ",
    "File size limit exceeded",
    "Cannot fork",
    "Resource temporarily unavailable",
    "No space left on device",
    "Disk quota exceeded",
    "Read-only file system",
    "Input/output error",
    "Cannot allocate memory",
    "out of memory allocating",
    "Killed signal terminated program",
    "] Killed",
    "] Terminated",
    " gelf.h: No such file",
    " libelf.h: No such file",
    "openssl/opensslv.h: No such file",
    "openssl/bio.h: No such file",
];

/// The compiler is broken, or too old or too new for the tree.
const TOOLCHAIN_SIGNS: [&str; 8] = [
    "is a keyword with '-std=c23'",
    "internal compiler error",
    "PLEASE submit a bug report to",
    "compiler is too old",
    "Compiler is too old",
    "Assembler is too old",
    "Linker is too old",
    "Sorry, your version of GCC is too old",
];

/// In free bytes. A failed link removes what it had written.
const NEARLY_FULL: u64 = 16 << 20;

const CAUSES: [&str; 8] = [
    "error:",
    "Error:",
    "ERROR:",
    "undefined reference",
    "multiple definition",
    "No rule to make target",
    "syntax error",
    "Can't find default configuration",
];

/// The kernel's failure, or an error if the fault is the lab's.
pub fn failure_in(log: &Path, status: ExitStatus) -> Result<KernelFailure> {
    // On a full disk, the log cannot say so.
    if rustix::fs::statvfs(log)
        .is_ok_and(|it| it.f_blocks > 0 && it.f_bavail * it.f_frsize < NEARLY_FULL)
    {
        return Err(Error::lab("the build failed, and the lab's disk is full"));
    }
    let text = text::printable(&read_log(log, 16 << 20));
    let (summary, excerpt) = lines_that_matter(&text);
    // A missing optional tool is often mentioned on the way to a real compile error.
    let lacks_tool = |line: &str| summary.is_none() && line.ends_with("not found");
    let is_lab_sign =
        |line: &&str| lacks_tool(line) || LAB_SIGNS.iter().any(|sign| line.contains(sign));
    let lab_sign = text.lines().rfind(is_lab_sign);
    if let Some(sign) = text.lines().find(|line| TOOLCHAIN_SIGNS.iter().any(|it| line.contains(it)))
    {
        let shown = text::indent(&text::shorten(sign, 240));
        let error = Error::lab(format!("the toolchain cannot build this kernel:\n{shown}"));
        let log = log.display();
        return Err(error.hint(format_args!("name another as `build.compiler`; the log is {log}")));
    }
    // A shell gives 126 and 127 when it cannot run a command, and more for a signal.
    if lab_sign.is_some() || status.code().is_none_or(|code| code >= 126) {
        let shown = text::indent(lab_sign.unwrap_or(&excerpt));
        let error =
            Error::lab(format!("the build failed for a reason of the lab's ({status}):\n{shown}"));
        return Err(
            error.hint(format_args!("run `slowhound doctor`; in the sandbox, a tool or file outside /usr needs `submissions.sandbox_paths`; the log is {}", log.display()))
        );
    }
    Ok(KernelFailure {
        summary: summary.unwrap_or_else(|| format!("the build failed ({status})")),
        excerpt,
        log: log.display().to_string(),
        case: None,
    })
}

/// The first cause, and each cause with the source lines that a compiler prints under it.
fn lines_that_matter(log: &str) -> (Option<String>, String) {
    let is_cause = |line: &str| CAUSES.iter().any(|cause| line.contains(cause));
    let is_quoted_source = |line: &str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    };
    let (mut kept, mut under_cause) = (Vec::new(), false);
    for line in log.lines() {
        under_cause = is_cause(line) || (under_cause && is_quoted_source(line));
        if under_cause && kept.len() < MAX_LINES {
            kept.push(text::shorten(line.trim_start_matches("../"), 240));
        }
    }
    match kept.first() {
        Some(first) => (Some(first.clone()), kept.join("\n")),
        None => (None, text::tail(log, 10)),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn judge(log: &str) -> Result<KernelFailure> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log).unwrap();
        failure_in(file.path(), ExitStatus::from_raw(2 << 8))
    }

    #[test]
    fn a_compile_error_is_the_kernels_and_is_cut_out_of_the_noise() {
        let failure = judge(
            "sh: 1: pahole: not found\n  CC      fs/open.o\n../fs/pipe.c:9:2: error: 'x' undeclared\n\
             \x20   9 |  x++;\n      |  ^\n  CC      fs/exec.o\nmake[3]: *** [fs/pipe.o] Error 1\n",
        );
        let expected = "fs/pipe.c:9:2: error: 'x' undeclared\n    9 |  x++;\n      |  ^";
        assert_eq!(failure.unwrap().excerpt, expected);
        assert!(judge("a.c:1:10: fatal error: asm/elf.h: No such file or directory").is_ok());
    }

    #[test]
    fn a_compiler_that_does_not_suit_the_tree_is_no_commits_fault() {
        for log in [
            "stddef.h:11:9: error: cannot use keyword 'false' as enumeration constant\n\
             stddef.h:11:9: note: 'false' is a keyword with '-std=c23' onwards",
            "mm/slub.c:9:1: internal compiler error: Segmentation fault",
            "*** C compiler is too old.\nscripts/Kconfig.include:44: Sorry, this compiler is not supported.",
        ] {
            assert!(judge(log).unwrap_err().message.starts_with("the toolchain"), "{log}");
        }
    }

    #[test]
    fn what_the_host_lacks_is_the_labs_fault() {
        for log in [
            "/bin/sh: 1: flex: not found\nmake[2]: *** [lexer.lex.c] Error 127",
            "elf.h:10:10: fatal error: gelf.h: No such file or directory",
            "pahole: not found\na.c:1:1: error: writing: No space left on device",
            "gcc: fatal error: Killed signal terminated program cc1",
            "a.c:1:1: fatal error: error writing to /tmp/cc.s: No space left on device",
        ] {
            assert!(judge(log).unwrap_err().message.contains("of the lab's"), "{log}");
        }
    }
}
