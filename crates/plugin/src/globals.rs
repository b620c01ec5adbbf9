//! Any commit moves the kernel's global and per-CPU variables. So in the model each has lines of its
//! own, as if it were aligned.

use std::ops::Range;

use crate::coherence::{LINE_BYTES, MAX_CPUS};
use crate::tree::QuickMap;

const WORD_BYTES: u64 = 8;

#[derive(Default)]
pub struct Globals {
    /// Where the kernel has global variables, named or not.
    pub area: Range<u64>,
    image: Variables,
    per_cpu: Variables,
    /// What each CPU adds to a per-CPU variable's address in the map.
    bases: Vec<u64>,
}

#[derive(Default)]
struct Variables {
    /// In order. The last is their end.
    starts: Vec<u64>,
    /// By word: the variable that its first byte is in.
    known: QuickMap<u64, usize>,
}

impl Variables {
    fn has(&self, address: u64) -> bool {
        matches!(self.starts[..], [first, .., end] if (first..end).contains(&address))
    }

    /// The variable's number above the offset in it. It must have the address.
    fn place_of(&mut self, address: u64) -> u64 {
        let (starts, word) = (&self.starts, address / WORD_BYTES * WORD_BYTES);
        let find = || starts.partition_point(|&it| it <= word).saturating_sub(1);
        let mut number = *self.known.entry(word).or_insert_with(find);
        while starts[number + 1] <= address {
            number += 1;
        }
        (number as u64 + 1) << 32 | (address - starts[number])
    }
}

impl Globals {
    pub fn new(image: Vec<u64>, per_cpu: Vec<u64>) -> Self {
        let [image, per_cpu] =
            [image, per_cpu].map(|starts| Variables { starts, ..Variables::default() });
        Self { image, per_cpu, ..Self::default() }
    }

    /// From an access by a CPU to its own variable at `offset`.
    pub fn note_base(&mut self, address: u64, offset: u64) {
        let base = address.wrapping_sub(offset);
        if !self.bases.contains(&base) && self.bases.len() < MAX_CPUS && self.per_cpu.has(offset) {
            self.bases.push(base);
        }
    }

    /// The number of its CPU's area, and its address in the map.
    pub fn per_cpu(&self, address: u64) -> Option<(usize, u64)> {
        let offsets = self.bases.iter().map(|it| address.wrapping_sub(*it));
        offsets.enumerate().find(|it| self.per_cpu.has(it.1))
    }

    /// The address itself, unless it is a variable's. Where none is known, each word is taken for one.
    pub fn place_of(&mut self, address: u64) -> u64 {
        if self.image.has(address) {
            self.image.place_of(address)
        } else if self.area.contains(&address) {
            let offset = address - self.area.start;
            1 << 62 | (offset / WORD_BYTES * LINE_BYTES + offset % WORD_BYTES)
        } else if let Some((cpu, offset)) = self.per_cpu(address) {
            (cpu as u64 + 1) << 56 | self.per_cpu.place_of(offset)
        } else {
            address
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cpus_copy_of_each_variable_has_its_own_line() {
        let (mut globals, first) =
            (Globals::new(Vec::new(), vec![0, 8, 24]), 0xffff_8880_0000_0000);
        let second = first + 0x4_0000;
        [first, second, first].into_iter().for_each(|base| globals.note_base(base + 8, 8));
        let lines =
            [first, first + 8, first + 16, second + 8].map(|it| globals.place_of(it) / LINE_BYTES);
        assert!(lines[0] != lines[1] && lines[1] == lines[2] && lines[1] != lines[3], "{lines:x?}");
        assert_eq!(globals.place_of(first + 24), first + 24);
    }
}
