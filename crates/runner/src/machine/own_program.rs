//! Makes the file of `--program` fit for a guest, which has no system of its own: C is compiled, and a
//! script gets its interpreter and the programs that it names.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::suite::{Kit, Program};
use slowhound_model::text;
use slowhound_os::file;
use slowhound_os::process::capture;
use tokio::process::Command;

use super::programs::{KitCopy, Originals, Programs, interpreter_of};
use super::system::System;
use crate::entries_in;

const MAX_BYTES: u64 = 256 << 20;
const MAX_SOURCE_BYTES: usize = 4 << 20;
const DEADLINE: Duration = Duration::from_secs(300);

/// Some commands, such as `egrep` and `gunzip`, are scripts that call others. So deep they are followed.
const MAX_WRAPPERS: usize = 2;

/// By how an interpreter's name starts: the options with which it prints its own path, and then the
/// directories of its library. PATH may hold only a wrapper.
const LIBRARIES: [(&str, [&str; 2]); 2] = [
    (
        "python",
        [
            "-Ic",
            "import sys, sysconfig; print(sys.executable, sysconfig.get_path('stdlib'), sep='\\n')",
        ],
    ),
    ("perl", ["-le", "print for $^X, @INC"]),
];

/// The large parts of Python's library that no benchmark imports.
const UNNEEDED: [&str; 7] =
    ["site-packages", "test", "config-", "idlelib", "lib2to3", "ensurepip", "__pycache__"];

impl Programs {
    pub async fn take_program(&self, path: &Path) -> Result<KitCopy> {
        let (bytes, system) = (file::read(path, MAX_BYTES)?, &self.system);
        let name = Program::name_of(&path.file_name().unwrap_or_default().to_string_lossy());
        let scratch = tempfile::tempdir().or_lab("cannot make a temporary directory")?;
        let (mut programs, mut files) = (BTreeMap::new(), Vec::new());
        let mut own = scratch.path().join("program");
        if bytes.starts_with(b"\x7fELF") {
            own = path.to_owned();
        } else if path.extension().is_some_and(|it| it == "c") {
            compile(system, &text_of(&bytes, path)?, path, &own).await?;
        } else {
            let script = text_of(&bytes, path)?;
            let interpreter = interpreter_of(script.as_bytes()).ok_or_else(|| {
                Error::input(format!("{} is neither C, an executable nor a script", path.display()))
                    .hint("C ends in .c, and a script starts with a line such as #!/bin/sh")
            })?;
            let (program, library) = installation_of(system, &interpreter, path).await?;
            if interpreter.ends_with("sh") {
                programs = commands_in(system, &script, MAX_WRAPPERS);
            }
            for name in Vec::from_iter(programs.keys().filter(|it| has_library(it)).cloned()) {
                let (program, library) = installation_of(system, &name, path).await?;
                programs.insert(name, program);
                files.extend(library);
            }
            programs.extend(binary_named(system, "env").map(|it| ("env".to_owned(), it)));
            fs::write(&own, for_guest(&script, &interpreter)).or_lab_at("write", &own)?;
            programs.insert(interpreter, program);
            files.extend(library);
        }
        // Without a shell, `system()` fails in silence. An executable may need another loader than it.
        let calls = |name: &&str| memchr::memmem::find(&bytes, name.as_bytes()).is_some();
        if own != path || ["\0system\0", "\0popen\0"].iter().any(calls) {
            programs.extend(binary_named(system, "sh").map(|it| ("sh".to_owned(), it)));
        }
        programs.insert(name, own);
        let kit = Kit { programs: programs.keys().cloned().collect(), ..Kit::default() };
        let programs = programs.into_values().collect();
        self.take_own(
            &kit,
            &Originals {
                system: system.clone(),
                programs,
                files,
                libraries: Vec::new(),
                home: None,
            },
            path,
        )
    }
}

fn text_of(bytes: &[u8], path: &Path) -> Result<String> {
    if bytes.len() > MAX_SOURCE_BYTES {
        let (path, max) = (path.display(), MAX_SOURCE_BYTES >> 20);
        return Err(Error::input(format!(
            "{path} is no executable, and over the limit of {max} MiB"
        )));
    }
    Ok(text::unix_lines(&text::decode(bytes)).trim_start_matches('\n').to_owned())
}

/// A guest has its programs in `/bin` and `/usr/bin` alone.
fn for_guest(script: &str, interpreter: &str) -> String {
    let (first, rest) = script.split_once('\n').unwrap_or((script, ""));
    let options = first.split_whitespace().skip_while(|it| !it.ends_with(interpreter)).skip(1);
    let options = String::from_iter(options.flat_map(|it| [" ", it]));
    format!("#!/usr/bin/env -S {interpreter}{options}\n{rest}")
}

async fn compile(system: &System, source: &str, path: &Path, executable: &Path) -> Result<()> {
    let copy = executable.with_extension("c");
    let name = Program::name_of(&path.file_name().unwrap_or_default().to_string_lossy());
    fs::write(&copy, format!("#line 1 \"{name}.c\"\n{source}\n")).or_lab_at("write", &copy)?;
    let beside = std::path::absolute(path).or_input_at("read", path)?.with_file_name("");
    let mut gcc = Command::new(system.arch.cross_prefix() + "gcc");
    // The lab need not have that architecture's libraries.
    gcc.args((!system.arch.is_native()).then_some("-static"));
    gcc.args(["-O2", "-pthread", "-iquote"]).arg(beside).arg(&copy).arg("-o").arg(executable);
    let ended = capture(gcc.arg("-lm").env("LC_ALL", "C"), DEADLINE).await?;
    let complaint = text::prose::first_lines(&text::printable(&ended.stderr), 20);
    let failure = || {
        Error::input(format!("{} does not compile:\n{}", path.display(), complaint.trim_end()))
            .hint("for other options or libraries, compile it yourself and give the executable")
    };
    ended.status.success().then_some(()).ok_or_else(failure)
}

fn has_library(name: &str) -> bool {
    let plain = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    LIBRARIES.iter().any(|it| it.0 == plain)
}

/// The interpreter's executable, and the files of its library.
async fn installation_of(
    system: &System,
    interpreter: &str,
    script: &Path,
) -> Result<(PathBuf, Vec<PathBuf>)> {
    let missing = || {
        let interpreter = text::short_line(interpreter, 60);
        let place = if system.arch.is_native() {
            "on PATH".into()
        } else {
            format!("in {}", system.root.display())
        };
        let error =
            Error::input(format!("{} needs {interpreter}, which is not {place}", script.display()));
        error.hint(system.advice("it"))
    };
    let Some((_, options)) = LIBRARIES.iter().find(|it| interpreter.starts_with(it.0)) else {
        return Ok((binary_named(system, interpreter).ok_or_else(missing)?, Vec::new()));
    };
    if !system.arch.is_native() {
        let error = Error::input(format!(
            "{interpreter} cannot be asked for its library, since this host is not {}",
            system.arch
        ));
        return Err(error.hint("give C, an executable or a shell script"));
    }
    let program = which::which(interpreter).map_err(|_| missing())?;
    let told = capture(Command::new(program).args(options), DEADLINE).await?.stdout;
    let mut paths = told.lines().map(Path::new).filter(|it| it.is_absolute());
    let program = paths.next().ok_or_else(missing)?.to_owned();
    let is_needed = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.exists() && !UNNEEDED.iter().any(|it| name.starts_with(it))
    };
    Ok((program, paths.flat_map(entries_in).map(|it| it.path()).filter(is_needed).collect()))
}

/// The programs that a shell script has the names of, outside its comments.
fn commands_in(system: &System, script: &str, wrappers: usize) -> BTreeMap<String, PathBuf> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
    let words = lines.flat_map(|line| line.split(|c| !is_in_name(c)));
    let mut names = Vec::from_iter(words.filter(|it| it.starts_with(char::is_alphabetic)));
    names.sort_unstable();
    names.dedup();
    let mut commands = BTreeMap::new();
    for name in names {
        let path = system.root.join("usr/bin").join(name);
        if let Some(binary) = binary_named(system, name) {
            commands.insert(name.to_owned(), binary);
        } else if let Some(wrapper) = fs::read_to_string(&path).ok().filter(|_| wrappers > 0)
            && let Some(shell) = interpreter_of(wrapper.as_bytes()).filter(|it| it.ends_with("sh"))
        {
            commands.extend(commands_in(system, &format!("{shell}\n{wrapper}"), wrappers - 1));
            commands.insert(name.to_owned(), path);
        }
    }
    commands
}

/// The first that is no script.
fn binary_named(system: &System, name: &str) -> Option<PathBuf> {
    system.programs_named(name).find(|path| crate::starts_with(path, b"\x7fELF"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_gets_the_programs_that_it_names_and_keeps_its_options() {
        let script = "#! /opt/bin/bash -eu\n# needs no sort\nn=$(seq 3|wc -l); /usr/bin/date +%N\n";
        let system = &System::of(slowhound_model::arch::NATIVE, "".as_ref());
        assert_eq!(
            Vec::from_iter(commands_in(system, script, 1).into_keys()),
            ["date", "seq", "wc"]
        );
        assert!(for_guest(script, "bash").starts_with("#!/usr/bin/env -S bash -eu\n# needs"));
    }
}
