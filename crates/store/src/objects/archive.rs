//! A directory as one compressed tar file. It holds only plain files and directories.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, EntryType};

/// `skipped` names files at the top.
pub fn pack(directory: &Path, skipped: &[&str], archive: &Path) -> io::Result<()> {
    let mut tar = Builder::new(GzEncoder::new(File::create(archive)?, Compression::fast()));
    tar.sparse(false);
    let mut pending = vec![directory.to_owned()];
    while let Some(next) = pending.pop() {
        for entry in fs::read_dir(next)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            let name = path.strip_prefix(directory).unwrap_or(&path);
            if (kind.is_file() || kind.is_dir()) && skipped.iter().all(|it| name != Path::new(it)) {
                tar.append_path_with_name(&path, name)?;
                pending.extend(kind.is_dir().then_some(path));
            }
        }
    }
    tar.into_inner()?.finish().map(drop)
}

/// Nothing lands outside the directory.
pub fn unpack(archive: &Path, directory: &Path) -> io::Result<()> {
    fs::create_dir(directory)?;
    // For a benchmark that runs without privilege.
    fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    let mut tar = Archive::new(GzDecoder::new(File::open(archive)?));
    // To `gc`, it has only just been used.
    tar.set_preserve_mtime(false);
    for entry in tar.entries()? {
        let mut entry = entry?;
        if matches!(entry.header().entry_type(), EntryType::Regular | EntryType::Directory) {
            entry.unpack_in(directory)?;
        }
    }
    Ok(())
}
