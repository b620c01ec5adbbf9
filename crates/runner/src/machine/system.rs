//! Where benchmark programs are copied from: the host, or the lab's unpacked packages of another
//! architecture.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use lddtree::DependencyAnalyzer;
use slowhound_model::arch::Arch;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, one_line};
use slowhound_os::process;
use tokio::process::Command;
use tracing::info;

use crate::entries_in;

/// The C library loads it at run time to end a thread, so no program lists it.
const UNWINDER: &str = "libgcc_s.so.1";

/// On the host, PATH stands for the last two. Not every user's has the first two.
const DIRECTORIES: [&str; 4] = ["usr/sbin", "sbin", "usr/bin", "bin"];

const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct System {
    pub arch: &'static Arch,
    /// Its `/`.
    pub root: PathBuf,
}

impl System {
    pub fn of(arch: &'static Arch, lab: &Path) -> Self {
        let root = if arch.is_native() { "/".into() } else { lab.join("programs").join(arch.name) };
        Self { arch, root }
    }

    /// The programs of this name, the likeliest first.
    pub fn programs_named(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let on_path = which::which_all(name.to_owned())
            .into_iter()
            .flatten()
            .filter(|_| self.arch.is_native());
        let usual = DIRECTORIES.map(|it| self.root.join(it).join(name));
        let count = if self.arch.is_native() { 2 } else { usual.len() };
        on_path.chain(usual.into_iter().take(count).filter(|it| it.is_file()))
    }

    /// How to get something that it lacks.
    pub fn advice(&self, what: &str) -> String {
        match self.arch.is_native() {
            true => format!("install {what}"),
            false => {
                format!("`slowhound programs fetch --arch {} PACKAGE` unpacks {what}", self.arch)
            }
        }
    }

    /// An executable that is of no architecture of ours, such as a 32-bit one, may still run.
    pub(super) fn require_own(&self, path: &Path, executable: &[u8]) -> Result<()> {
        match Arch::of_elf(executable) {
            Some(other) if other != self.arch => Err(Error::input(format!(
                "{} is a program for {other}, and not for {}",
                path.display(),
                self.arch
            ))),
            _ => Ok(()),
        }
    }

    /// From the host's own sources, with all that they depend on. Nothing is installed, and no
    /// package's script runs. Returns the number of packages.
    pub async fn fetch(&self, packages: &[String]) -> Result<usize> {
        let Self { arch, root } = self;
        if arch.is_native() {
            let error = Error::input(format!(
                "this host is {arch}, so the lab copies the host's own programs"
            ));
            return Err(error.hint("install the packages; `slowhound doctor` names them"));
        }
        which::which("apt-get").map_err(|_| {
            Error::lab("fetching packages takes apt-get")
                .hint(format_args!("unpack a system for {arch} in {}", root.display()))
        })?;
        fs::create_dir_all(root).or_lab_at("create", root)?;
        let scratch = tempfile::tempdir_in(root).or_lab_at("write to", root)?;
        let (lists, archives) = (scratch.path().join("lists"), scratch.path().join("archives"));
        for directory in [&lists, &archives] {
            fs::create_dir_all(directory.join("partial")).or_lab_at("create", directory)?;
        }
        // With no status file, apt takes nothing for installed.
        let options = [
            format!("APT::Architecture={}", arch.debian),
            format!("APT::Architectures={}", arch.debian),
            format!("Dir::State={}", scratch.path().display()),
            format!("Dir::Cache={}", scratch.path().display()),
            "Dir::State::status=/dev/null".to_owned(),
            "APT::Sandbox::User=root".to_owned(),
        ];
        let apt = |arguments: &[&str]| {
            let mut apt = Command::new("apt-get");
            apt.args(options.iter().flat_map(|it| ["-o", it]))
                .env("LC_ALL", "C")
                .arg("-qq")
                .args(arguments);
            apt
        };
        info!("downloading {} for {arch}", packages.join(", "));
        // A source that is down need not be one that these packages come from.
        process::capture(&mut apt(&["update"]), DEADLINE).await?;
        let download = ["--download-only", "--no-install-recommends", "install", "--"];
        process::capture(apt(&download).args(packages), DEADLINE).await?.stdout_or(|said| {
            Error::lab(format!("apt-get failed:\n{}", text::indent(said))).hint(format_args!(
                "check the names, and that apt's sources have {} packages",
                arch.debian
            ))
        })?;
        let mut debs = Vec::from_iter(entries_in(&archives).map(|it| it.path()));
        debs.retain(|it| it.extension().is_some_and(|it| it == "deb"));
        for deb in &debs {
            process::capture(Command::new("dpkg-deb").arg("-x").arg(deb).arg(root), DEADLINE)
                .await?
                .stdout_or(|said| Error::lab(format!("cannot unpack a package: {said}")))?;
        }
        // Newer packages have all below /usr, and still name their loader in /lib.
        for directory in
            ["lib", "lib64"].into_iter().filter(|it| root.join("usr").join(it).exists())
        {
            let _ = symlink(Path::new("usr").join(directory), root.join(directory));
        }
        confine_links(root, Path::new(".")).or_lab_at("write to", root)?;
        Ok(debs.len())
    }

    /// As dpkg or rpm knows it.
    pub(super) fn package_of(&self, file: &Path) -> Option<String> {
        if !self.arch.is_native() {
            return None;
        }
        let ask = |program: &str, arguments: &[&str]| {
            let output = process::capture_blocking(Command::new(program).args(arguments)).ok()?;
            output.status.success().then(|| one_line(&String::from_utf8_lossy(&output.stdout)))
        };
        let real = file.canonicalize().ok()?;
        let path = real.to_str()?;
        // A package may know its file by the path from before /bin became a link.
        let owner_of = |path: &str| ask("dpkg-query", &["-S", path]);
        match owner_of(path).or_else(|| owner_of(path.strip_prefix("/usr")?)) {
            Some(owner) => {
                ask("dpkg-query", &["-W", "-f", "${Package} ${Version}", owner.split(':').next()?])
            }
            None => ask("rpm", &["-qf", path]),
        }
    }

    /// The loader's expected path, and each library by the name under which it is looked for.
    pub(super) fn libraries_of(
        &self,
        program: &Path,
    ) -> Result<(Option<String>, BTreeMap<String, PathBuf>)> {
        // Unpacked packages have no ld.so.conf, and lddtree drops a RUNPATH that the host lacks.
        let usual = ["lib", "usr/lib"].map(|it| self.root.join(it).join(self.arch.triplet()));
        let private = usual.iter().flat_map(|it| entries_in(it)).map(|it| it.path());
        let directories = usual.iter().cloned().chain(private.filter(|it| it.is_dir()));
        let tree = DependencyAnalyzer::new(self.root.clone())
            .library_paths(if self.arch.is_native() { Vec::new() } else { directories.collect() })
            .analyze(program)
            .or_lab_at("find the libraries of", program)?;
        let mut libraries = BTreeMap::new();
        for (name, library) in tree.libraries {
            let path = library.realpath.ok_or_else(|| {
                Error::lab(format!("{} needs {name}, which is not installed", program.display()))
                    .hint(self.advice("its package"))
            })?;
            libraries.insert(name.rsplit('/').next().unwrap_or(&name).to_owned(), path);
        }
        let unwinder = libraries.get("libc.so.6").map(|libc| libc.with_file_name(UNWINDER));
        libraries
            .extend(unwinder.filter(|path| path.exists()).map(|path| (UNWINDER.to_owned(), path)));
        Ok((tree.interpreter, libraries))
    }
}

/// An absolute link would lead to the host's file. `up` leads from the directory to the root.
fn confine_links(directory: &Path, up: &Path) -> io::Result<()> {
    for entry in entries_in(directory) {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            confine_links(&path, &up.join(".."))?;
        } else if let Ok(target) = fs::read_link(&path)
            && let Ok(within) = target.strip_prefix("/")
        {
            fs::remove_file(&path).and_then(|()| symlink(up.join(within), &path))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absolute_link_stays_within_the_root() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        fs::create_dir_all(path("usr/lib64")).unwrap();
        fs::write(path("usr/loader"), "ours").unwrap();
        symlink("/usr/loader", path("usr/lib64/ld.so")).unwrap();
        confine_links(root.path(), Path::new(".")).unwrap();
        assert_eq!(fs::read_to_string(path("usr/lib64/ld.so")).unwrap(), "ours");
    }
}
