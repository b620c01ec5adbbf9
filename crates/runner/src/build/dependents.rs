//! Which objects a change makes kbuild compile again, judged by a sample of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sources::{records_in, tidy};

/// By source file: one bit for each sampled object that was made from it.
#[derive(Default, Serialize, Deserialize)]
pub struct Dependents(BTreeMap<PathBuf, u64>);

impl Dependents {
    /// From kbuild's output directory, which lies directly in the checkout.
    pub fn read(output: &Path) -> Self {
        let mut records = records_in(output).unwrap_or_default();
        // objtool's are not the kernel's.
        let tools = output.join("tools");
        records.retain(|it| it.to_string_lossy().ends_with(".o.cmd") && !it.starts_with(&tools));
        records.sort();
        let (checkout, mut by_source) = (output.parent().unwrap_or(output), BTreeMap::new());
        for bit in 0..u64::BITS as usize {
            let record = records.get(bit * records.len() / u64::BITS as usize);
            let text = record.and_then(|it| fs::read_to_string(it).ok()).unwrap_or_default();
            for word in text.split_whitespace().filter(|word| word.starts_with(['.', '/'])) {
                if let Ok(source) = tidy(&output.join(word)).strip_prefix(checkout) {
                    *by_source.entry(source.to_owned()).or_default() |= 1 << bit;
                }
            }
        }
        Self(by_source)
    }

    pub fn of(&self, changed: &[PathBuf]) -> u64 {
        changed.iter().filter_map(|path| self.0.get(path)).fold(0, |all, bits| all | bits)
    }

    /// Of all objects, from 0 to 1.
    pub fn share_of(&self, changed: &[PathBuf]) -> f64 {
        f64::from(self.of(changed).count_ones()) / f64::from(u64::BITS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_weighs_as_many_objects_as_include_it() {
        let checkout = tempfile::tempdir().unwrap();
        let output = checkout.path().join("out");
        fs::create_dir(&output).unwrap();
        for number in 0..128 {
            let header = if number < 32 { "net.h" } else { "fs.h" };
            let record =
                format!("source := ../{number}.c\ndeps := ../all.h ../include/../{header}");
            fs::write(output.join(format!(".{number:03}.o.cmd")), record).unwrap();
        }
        let dependents = Dependents::read(&output);
        let share =
            |paths: &str| dependents.share_of(&Vec::from_iter(paths.split(' ').map(PathBuf::from)));
        assert_eq!(["all.h", "net.h", "net.h fs.h", "other.h"].map(share), [1.0, 0.25, 1.0, 0.0]);
    }
}
