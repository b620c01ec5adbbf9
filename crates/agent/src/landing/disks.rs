//! Finds the disks that the machine's file lists, and gives them the names that set-ups use.

use std::fs;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::wait::soon;
use crate::block::Block;
use crate::files::matching;
use crate::wire::{KEPT, LISTED_DISK, Pairs};

/// At either end: where partition tables, arrays and file systems leave their signatures.
const WIPED: u64 = 1 << 20;

/// A disk that is not found, or not alone in having its identity, gets no name. Returns what was found.
pub fn claim(wanted: &Pairs<String>) -> Pairs<String> {
    let claim = |(name, identity): &(String, String)| {
        let own = || {
            Some(
                Block::all()
                    .into_iter()
                    .filter(|it| it.identity() == *identity)
                    .collect::<Vec<_>>(),
            )
        };
        let found = soon(|| own().filter(|all| all.iter().any(|it| it.node().exists())));
        let outcome = match found.as_deref() {
            Some([only]) => {
                let cleared = if name.starts_with(KEPT) { Ok(()) } else { wipe(only) };
                cleared.and_then(|()| fs::hard_link(only.node(), format!("{LISTED_DISK}{name}")))
            }
            _ => Err(io::Error::other("no single disk has it")),
        };
        (
            format!("disk.{name}"),
            outcome.map_or_else(|why| format!("{identity}: {why}"), |()| identity.clone()),
        )
    };
    wanted.iter().map(claim).collect()
}

/// Otherwise the home might assemble an array that a case has left, and the disks would be in use.
pub fn wipe_named() {
    let named: Vec<u64> = matching(&format!("{LISTED_DISK}*"))
        .iter()
        .filter(|it| !it.to_string_lossy().starts_with(&format!("{LISTED_DISK}{KEPT}")))
        .flat_map(fs::metadata)
        .map(|it| it.rdev())
        .collect();
    for block in Block::all()
        .iter()
        .filter(|it| fs::metadata(it.node()).is_ok_and(|node| named.contains(&node.rdev())))
    {
        let _ = wipe(block);
    }
}

fn wipe(block: &Block) -> io::Result<()> {
    let (file, zeros) = (block.claim(true)?, vec![0; WIPED.min(block.size()) as usize]);
    file.write_all_at(&zeros, 0)?;
    file.write_all_at(&zeros, block.size() - zeros.len() as u64)?;
    file.sync_all()
}
