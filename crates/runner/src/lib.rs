//! Drives git, kernel builds and test machines.

pub mod build;
pub mod git;
pub mod machine;

/// Those that can be read. A directory that is not there has none.
fn entries_in(directory: &std::path::Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten()
}
