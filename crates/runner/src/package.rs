//! Kernel packages and their unpacked trees. A package is only unpacked, so none of its scripts run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::{self, prose};
use slowhound_os::process::capture;
use tokio::process::Command;
use tracing::info;

use crate::image::Image;
use crate::{entries_in, starts_with};

pub const UNPACKER: &str = "bsdtar";

const DEADLINE: Duration = Duration::from_secs(600);

const DEB: &[u8] = b"!<arch>\ndebian-binary";
const RPM: &[u8] = b"\xed\xab\xee\xdb";

/// Where Debian, Fedora, SUSE and `make bindeb-pkg` put the image. The last is for `/boot` itself.
const IMAGES: [&str; 4] =
    ["boot/vmlinuz-*", "lib/modules/*/vmlinuz", "usr/lib/modules/*/vmlinuz", "vmlinuz-*"];

/// How the packages start that hold a kernel's modules or its config.
const COMPANIONS: [&str; 3] = ["linux-modules-", "linux-base-", "kernel-modules-"];

/// They can be gigabytes, and no boot needs them.
const UNNEEDED: [&str; 3] = ["*usr/lib/debug/*", "*usr/share/*", "*usr/src/*"];

pub fn is_package(path: &Path) -> bool {
    starts_with(path, DEB) || starts_with(path, RPM)
}

/// Into an empty directory, with the packages beside it that have its modules. Returns its image.
pub async fn unpack(package: &Path, scratch: &Path) -> Result<PathBuf> {
    let tree = scratch.join("tree");
    extract(package, scratch, &tree).await?;
    if let Some(binary) = binary_beside(package) {
        info!("taking {} with it", binary.display());
        extract(&binary, scratch, &tree).await?;
    }
    let image = image_in(&tree, package)?;
    let release = Image::at(&image).and_then(|it| it.release());
    for companion in release.map(|it| companions_of(package, &it)).unwrap_or_default() {
        info!("taking {} with it", companion.display());
        extract(&companion, scratch, &tree).await?;
    }
    Ok(image)
}

/// From Linux 6.19 on, Debian's `linux-image-*` is empty, and its image is in this package.
fn binary_beside(package: &Path) -> Option<PathBuf> {
    let rest = package.file_name()?.to_str()?.strip_prefix("linux-image-")?;
    Some(package.with_file_name(format!("linux-binary-{rest}"))).filter(|it| it.is_file())
}

/// The one kernel in a tree. `origin` is what the user gave.
pub fn image_in(tree: &Path, origin: &Path) -> Result<PathBuf> {
    let top = glob::Pattern::escape(&tree.to_string_lossy());
    let find = |pattern: &str| {
        let paths = glob::glob(&format!("{top}/{pattern}")).into_iter().flatten().flatten();
        // A link may lead out of the tree, to the host's own kernel.
        let is_plain = |it: &PathBuf| it.symlink_metadata().is_ok_and(|it| it.is_file());
        Vec::from_iter(paths.filter(|it| is_plain(it) && it.extension() != Some("hmac".as_ref())))
    };
    let (images, origin) =
        (IMAGES.into_iter().map(find).find(|it| !it.is_empty()), origin.display());
    match &images.unwrap_or_default()[..] {
        [image] => Ok(image.clone()),
        [] => Err(Error::input(format!("{origin} has no kernel image")).hint(
            "give the package or the tree that has vmlinuz, such as Debian's linux-binary-*; for a checkout's changes, give --uncommitted",
        )),
        several => {
            let names = Vec::from_iter(
                several.iter().map(|it| it.strip_prefix(tree).unwrap_or(it).to_string_lossy()),
            );
            let names = prose::some_of(&names, 4, "image");
            Err(Error::input(format!("{origin} has several kernels: {names}"))
                .hint("give one by its vmlinuz"))
        }
    }
}

/// A `.deb`'s name has the release before its version, and an `.rpm`'s at its end.
fn companions_of(package: &Path, release: &str) -> Vec<PathBuf> {
    let directory = package.parent().filter(|it| *it != "").unwrap_or(".".as_ref());
    let is_companion = |name: &str| {
        let is_of_release = name.contains(&format!("-{release}_")) && name.ends_with(".deb")
            || name.ends_with(&format!("-{release}.rpm"));
        is_of_release && COMPANIONS.iter().any(|start| name.starts_with(start))
    };
    // Debian has several versions of one release, and their modules do not mix.
    let version_of = |path: &Path| Some(path.file_name()?.to_str()?.split_once('_')?.1.to_owned());
    let is_same_version =
        |path: &PathBuf| !starts_with(package, DEB) || version_of(path) == version_of(package);
    let named = entries_in(directory).filter(|it| is_companion(&it.file_name().to_string_lossy()));
    let mut found = Vec::from_iter(named.map(|it| it.path()).filter(is_same_version));
    found.sort();
    found
}

async fn extract(package: &Path, scratch: &Path, tree: &Path) -> Result<()> {
    if !starts_with(package, DEB) {
        return untar(package, package, tree).await;
    }
    let members = tempfile::tempdir_in(scratch).or_lab_at("write to", scratch)?;
    untar(package, package, members.path()).await?;
    let data = entries_in(members.path())
        .find(|it| it.file_name().to_string_lossy().starts_with("data.tar"))
        .ok_or_else(|| {
            Error::input(format!("{} is cut short: it has no files", package.display()))
        })?;
    untar(package, &data.path(), tree).await
}

/// bsdtar writes nothing outside the directory, whatever names and links the archive has.
async fn untar(package: &Path, archive: &Path, directory: &Path) -> Result<()> {
    which::which(UNPACKER).map_err(|_| {
        Error::lab(format!("unpacking {} takes {UNPACKER}", package.display()))
            .hint("Debian has it in libarchive-tools, and Fedora in bsdtar")
    })?;
    fs::create_dir_all(directory).or_lab_at("create", directory)?;
    let mut tar = Command::new(UNPACKER);
    tar.args(["-x", "--no-same-owner", "--no-same-permissions"]);
    tar.args(UNNEEDED.into_iter().flat_map(|it| ["--exclude", it]));
    let failure = |said: &str| {
        Error::input(format!("cannot unpack {}: {}", package.display(), text::one_line(said)))
    };
    tar.arg("-f").arg(archive).arg("-C").arg(directory);
    capture(&mut tar, DEADLINE).await?.stdout_or(failure).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modules_of_the_same_release_and_version_go_with_a_package() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        for name in [
            "linux-image-6.8.0-3-generic_6.8.0-3.3_amd64.deb",
            "linux-modules-6.8.0-3-generic_6.8.0-3.3_amd64.deb",
            "linux-modules-6.8.0-3-generic_6.8.0-3.4_amd64.deb",
            "linux-modules-6.8.0-3-generic-64k_6.8.0-3.3_amd64.deb",
            "linux-headers-6.8.0-3-generic_6.8.0-3.3_amd64.deb",
        ] {
            fs::write(path(name), DEB).unwrap();
        }
        for name in ["core-6.8.5-1", "modules-core-6.8.5-1", "modules-core-6.8.5-11"] {
            fs::write(path(&format!("kernel-{name}.x86_64.rpm")), RPM).unwrap();
        }
        assert_eq!(
            companions_of(
                &path("linux-image-6.8.0-3-generic_6.8.0-3.3_amd64.deb"),
                "6.8.0-3-generic"
            ),
            [path("linux-modules-6.8.0-3-generic_6.8.0-3.3_amd64.deb")]
        );
        assert_eq!(
            companions_of(&path("kernel-core-6.8.5-1.x86_64.rpm"), "6.8.5-1.x86_64"),
            [path("kernel-modules-core-6.8.5-1.x86_64.rpm")]
        );
    }
}
