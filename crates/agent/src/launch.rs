//! Starts a program with the loader and the libraries that were copied with it, and no others.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::wire::Launch;

#[derive(Clone, Copy, PartialEq)]
pub enum Environment {
    /// The whole machine is ours.
    Guest,
    /// Somebody's running system: touch nothing outside the working directory.
    Host,
}

pub fn command_for(launch: &Launch, place: Environment) -> io::Result<Command> {
    let (name, arguments) =
        launch.argv.split_first().ok_or_else(|| io::Error::other("a step has no program"))?;
    let Some(kit) = launch.kit.as_ref().map(Path::new) else {
        let mut command = Command::new(name);
        command.args(arguments);
        return Ok(command);
    };
    let (programs, libraries) = (kit.join("bin"), kit.join("lib"));
    let program = if name.contains('/') { PathBuf::from(name) } else { programs.join(name) };
    let expected = launch.loader.as_ref().map(Path::new);
    let loader = expected.and_then(Path::file_name).map(|name| libraries.join(name));
    let mut command = Command::new(&program);
    let mut path = programs.clone().into_os_string();
    if place == Environment::Guest {
        // A link keeps /proc/self/exe true, which stress-ng relies on.
        loader.zip(expected).map_or(Ok(()), |(loader, expected)| link(&loader, expected))?;
        // For scripts, which name their interpreter by its usual path.
        for entry in fs::read_dir(&programs).into_iter().flatten().flatten() {
            for directory in ["/bin", "/usr/bin"] {
                link(&entry.path(), &Path::new(directory).join(entry.file_name()))?;
            }
        }
    } else {
        if let Some(loader) = loader.filter(|_| is_elf(&program)) {
            command = Command::new(loader);
            command.arg(&program);
        }
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
    }
    command.args(arguments).env_clear().env("LD_LIBRARY_PATH", libraries).env("PATH", path);
    Ok(command)
}

fn link(target: &Path, at: &Path) -> io::Result<()> {
    let _ = fs::remove_file(at);
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    symlink(target, at)
}

fn is_elf(path: &Path) -> bool {
    let mut start = [0; 4];
    let read =
        fs::File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && start == *b"\x7fELF"
}
