//! `/proc/profile`: where each timer tick found the kernel. It knows no callers and no modules.

use std::{fs, io};

use super::chains::Chains;

const PATH: &str = "/proc/profile";

pub fn reset() -> io::Result<()> {
    fs::metadata(PATH).and_then(|_| fs::write(PATH, "\n"))
}

/// The bytes that each count covers, and then the counts.
pub fn read() -> Vec<u32> {
    let bytes = fs::read(PATH).unwrap_or_default();
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
}

pub fn chains(counts: &[u32], start_of_text: u64) -> Chains {
    let [step, counts @ ..] = counts else {
        return Chains::new();
    };
    let addresses = (0..).map(|place: u64| start_of_text + place * u64::from(*step));
    let hit = addresses.zip(counts).filter(|(_, count)| **count > 0);
    hit.map(|(address, &count)| (vec![address], count.into())).collect()
}
