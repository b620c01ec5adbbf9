//! Drives git, kernel builds and test machines.

pub mod build;
pub mod git;
pub mod image;
pub mod machine;
pub mod package;

/// Those that can be read. A directory that is not there has none.
fn entries_in(directory: &std::path::Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten()
}

/// False for a file that cannot be read.
fn starts_with(path: &std::path::Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    let read = |mut file| std::io::Read::read_exact(&mut file, &mut start);
    std::fs::File::open(path).and_then(read).is_ok() && start == magic
}
