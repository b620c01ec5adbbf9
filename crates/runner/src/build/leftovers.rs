//! What a build may leave in its output directory that nothing later must trust.

use std::path::Path;
use std::{fs, io};

use slowhound_model::error::{Context, Result};
use slowhound_os::process::{blocking, remove_whole};

use super::sources::records_in;

/// Removes links and pipes, through which the host would read and write for a sandbox. kbuild makes
/// its own few links again.
pub fn sweep(output: &Path) -> Result<()> {
    let sweeping = || {
        let mut pending = vec![output.to_owned()];
        while let Some(path) = pending.pop() {
            match fs::symlink_metadata(&path) {
                Ok(it) if it.is_dir() => {
                    for entry in fs::read_dir(&path)? {
                        let entry = entry?;
                        pending.extend((!entry.file_type()?.is_file()).then(|| entry.path()));
                    }
                }
                Ok(_) => fs::remove_file(&path)?,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    };
    blocking(sweeping).or_lab_at("clear", output).inspect_err(|_| drop(remove_whole(output)))
}

/// After make was killed. kbuild writes a target's record last, so a target that is newer may be
/// cut short, or lack what objtool does to it.
pub fn remove_unfinished(output: &Path) {
    let time = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    for record in records_in(output).unwrap_or_default() {
        let name = record.file_stem().and_then(|it| it.to_str()?.strip_prefix('.'));
        if let Some(target) = name.map(|it| record.with_file_name(it))
            && time(&target) > time(&record)
        {
            let _ = fs::remove_file(target);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_target_that_is_newer_than_its_record_is_unfinished() {
        let output = tempfile::tempdir().unwrap();
        for (name, seconds) in [("a.o", 1), (".a.o.cmd", 2), (".b.o.cmd", 2), ("b.o", 3)] {
            let file = fs::File::create(output.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        remove_unfinished(output.path());
        assert_eq!(["a.o", "b.o"].map(|it| output.path().join(it).exists()), [true, false]);
    }
}
