//! Kernels that were given as files. Each is copied, so that a request keeps meaning the same one.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process;
use slowhound_runner::build::digest_of;
use slowhound_runner::build::modules::{self, Modules};
use slowhound_runner::image::Image;
use slowhound_runner::machine::Machine;
use slowhound_stats::Digest;

use super::{Lab, MACHINES};

const DIGEST_FILE: &str = "digest";

impl Lab {
    /// Its config and its modules lie beside it, as they do for a kernel that was built.
    pub fn image_path(&self, digest: &Digest) -> PathBuf {
        self.state().join("images").join(digest).join("image")
    }

    /// Of the image and its modules.
    pub fn stored_digest(&self, image: &Path) -> Option<Digest> {
        fs::read_to_string(image.with_file_name(DIGEST_FILE)).ok().map(Digest::from)
    }

    /// `origin` is what the user gave.
    pub fn require_fit(&self, machine: &Machine, image: &Image, origin: &Path) -> Result<()> {
        let (name, arch) = (&machine.name, image.arch);
        if machine.arch == arch {
            return Ok(());
        }
        let others = MACHINES.names(&self.root).into_iter().flat_map(|it| self.machine(&it));
        let fitting =
            others.filter(|it| it.arch == arch && it.boots_the_agent()).min_by_key(|it| {
                (
                    it.kind != machine.kind,
                    it.counts_sharing() != machine.counts_sharing(),
                    it.is_counted() != machine.is_counted(),
                )
            });
        let (origin, own) = (origin.display(), machine.arch);
        let error = Error::input(format!(
            "{origin} is a kernel for {arch}, and the machine {name} is {own}"
        ));
        Err(error.hint(match fitting {
            Some(other) => format!("use --machine {}", other.name),
            None => format!("write a machine's file with `kind: qemu` and `arch: {arch}`"),
        }))
    }

    /// `bytes` are the file's, or what it unpacks to.
    /// With those of its modules that are `wanted`. Returns the digest of all that it kept.
    pub fn keep_image(&self, path: &Path, bytes: &[u8], wanted: &[String]) -> Result<Digest> {
        let (config, directory) = companions_of(path);
        let config = config.map(|path| fs::read(&path).or_input_at("read", &path)).transpose()?;
        let all = directory.filter(|_| !wanted.is_empty()).map(|it| Modules::under(&it));
        let needed = all.unwrap_or_default().needed_by(wanted)?;
        let parts =
            [bytes].into_iter().chain(config.as_deref()).chain(needed.iter().map(|it| &*it.bytes));
        let digest = digest::of_value(&parts.map(digest::of_bytes).collect::<Vec<_>>());

        let kept = self.state().join("images").join(&digest);
        let image = kept.join("image");
        let (then, now) = (self.stored_digest(&image), digest_of(&image, &kept).ok());
        if then.is_none() || then != now {
            process::remove_whole(&kept)?;
            process::create_whole(&kept, |fresh| {
                // A copy keeps the mode, for machines whose scripts execute the image.
                let mode = fs::metadata(path).or_input_at("read", path)?.permissions().mode();
                let mut options = File::options();
                let copy = options.write(true).create(true).mode(mode).open(fresh.join("image"));
                copy.and_then(|mut it| it.write_all(bytes).and_then(|()| it.sync_all()))
                    .or_lab_at("write", &kept)?;
                let written = config.map_or(Ok(()), |it| fs::write(fresh.join("config"), it));
                written.or_lab_at("write", &kept)?;
                modules::keep(&needed, &fresh.join(modules::DIRECTORY))?;
                let whole = digest_of(&fresh.join("image"), fresh)?;
                fs::write(fresh.join(DIGEST_FILE), whole.as_bytes()).or_lab_at("write", &kept)
            })?;
        }
        Ok(digest)
    }
}

/// Its config and the directory of its modules: by its own name, or where a package puts them.
fn companions_of(image: &Path) -> (Option<PathBuf>, Option<PathBuf>) {
    let (mut configs, mut directories) =
        (vec![image.with_added_extension("config")], vec![image.with_added_extension("modules")]);
    let real = image.canonicalize().unwrap_or_default();
    let beside = |name: String| real.with_file_name(name);
    match real.file_name().and_then(|name| name.to_str()?.strip_prefix("vmlinuz")) {
        Some("") => {
            configs.push(beside("config".to_owned()));
            directories.push(beside("kernel".to_owned()));
        }
        Some(suffix) => {
            let release = suffix.trim_start_matches('-');
            configs.push(beside(format!("config{suffix}")));
            directories.extend(
                ["lib", "usr/lib"].map(|lib| beside(format!("../{lib}/modules/{release}"))),
            );
        }
        None => {}
    }
    let config = configs.into_iter().find(|path| path.is_file());
    (config, directories.into_iter().find(|path| path.is_dir()))
}
