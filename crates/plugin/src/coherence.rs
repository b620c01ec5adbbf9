//! Which cache lines move between the guest's CPUs.
//!
//! QEMU runs the CPUs in turn, for thousands of instructions each. So their accesses are queued, and
//! replayed in short turns, as if they had run side by side. The caches have no limit of size.
//!
//! A case gets these lines, with numbers in hexadecimal and nodes as in `tree.rs`:
//!
//! ```text
//! shared NODE ATOMICS TRANSFERS
//! access NODE ADDRESS SIZE r|w CPU RUNS TRANSFERS    only for lines that have moved often
//! ```

use std::fmt::Write;

use crate::tree::QuickMap;

pub const MAX_CPUS: usize = 16;

/// In instructions: about as many as a real CPU runs while one line moves.
const TURN: u32 = 256;

const LINE_BYTES: u64 = 64;

/// So many transfers of a line: to have its accesses noted, and to have them written.
const WARM: u32 = 4;
const HOT: u32 = 32;

/// The guest may be hostile, so nothing grows without bounds.
const MAX_QUEUED: usize = 1 << 16;
const MAX_LINES: usize = 1 << 22;
const MAX_SITES: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    pub address: u64,
    pub node: u32,
    pub size: u8,
    pub is_write: bool,
}

#[derive(Default)]
struct Line {
    /// A bit for each CPU that has a copy.
    holders: u16,
    transfers: u32,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    atomics: u64,
    transfers: u64,
}

#[derive(Default)]
pub struct Caches {
    /// By CPU. Each has the instructions that went before it in its slice.
    queues: [Vec<(u32, Access)>; MAX_CPUS],
    cpu: usize,
    clock: u32,
    /// A bit for each CPU that has had a slice since the last replay.
    have_run: u16,
    lines: QuickMap<u64, Line>,
    /// Each with its CPU, and then its runs and its transfers.
    sites: QuickMap<(Access, usize), [u64; 2]>,
    by_node: Vec<Totals>,
    has_overflowed: bool,
}

impl Caches {
    pub fn switch_to(&mut self, cpu: usize) {
        self.have_run |= 1 << self.cpu;
        if self.have_run >> cpu & 1 == 1 {
            self.replay();
        }
        (self.cpu, self.clock) = (cpu, 0);
    }

    pub fn advance(&mut self, instructions: u32) {
        self.clock = self.clock.saturating_add(instructions);
    }

    pub fn access(&mut self, access: Access) {
        self.queues[self.cpu].push((self.clock, access));
        if self.queues[self.cpu].len() >= MAX_QUEUED {
            self.replay();
        }
    }

    pub fn count_atomic(&mut self, node: u32) {
        self.totals_of(node).atomics += 1;
    }

    fn totals_of(&mut self, node: u32) -> &mut Totals {
        let node = node as usize;
        self.by_node.resize(self.by_node.len().max(node + 1), Totals::default());
        &mut self.by_node[node]
    }

    fn replay(&mut self) {
        let mut queues = std::mem::take(&mut self.queues);
        let mut rests = queues.each_ref().map(Vec::as_slice);
        while let Some(turn) = rests.iter().filter_map(|it| Some(it.first()?.0 / TURN)).min() {
            for (cpu, rest) in rests.iter_mut().enumerate() {
                while let [(clock, access), later @ ..] = *rest
                    && clock / TURN == turn
                {
                    self.apply(*access, cpu);
                    *rest = later;
                }
            }
        }
        queues.iter_mut().for_each(Vec::clear);
        (self.queues, self.have_run, self.clock) = (queues, 0, 0);
    }

    fn apply(&mut self, access: Access, cpu: usize) {
        if self.lines.len() >= MAX_LINES {
            self.has_overflowed = true;
            return;
        }
        let (line, own) = (self.lines.entry(access.address / LINE_BYTES).or_default(), 1 << cpu);
        let moves = line.holders & !own != 0 && (access.is_write || line.holders & own == 0);
        line.holders = if access.is_write { own } else { line.holders | own };
        line.transfers = line.transfers.saturating_add(moves.into());
        let has_room = || self.sites.len() < MAX_SITES || self.sites.contains_key(&(access, cpu));
        if line.transfers >= WARM && has_room() {
            let [runs, transfers] = self.sites.entry((access, cpu)).or_default();
            (*runs, *transfers) = (*runs + 1, *transfers + u64::from(moves));
        }
        if moves {
            self.totals_of(access.node).transfers += 1;
        }
    }

    /// None if the case did not fit. `numbers` has each node's number in the text.
    pub fn end_case(&mut self, numbers: &[u32]) -> Option<String> {
        self.replay();
        let case = std::mem::replace(self, Self { cpu: self.cpu, ..Self::default() });
        let mut text = String::new();
        for (number, Totals { atomics, transfers }) in numbers.iter().zip(&case.by_node) {
            if atomics + transfers > 0 {
                let _ = writeln!(text, "shared {number:x} {atomics:x} {transfers:x}");
            }
        }
        let mut sites = Vec::from_iter(case.sites);
        sites.retain(|it| case.lines[&(it.0.0.address / LINE_BYTES)].transfers >= HOT);
        sites.sort_unstable();
        for ((Access { address, node, size, is_write }, cpu), [runs, transfers]) in sites {
            let (node, kind) = (numbers.get(node as usize)?, if is_write { 'w' } else { 'r' });
            let _ = writeln!(
                text,
                "access {node:x} {address:x} {size:x} {kind} {cpu:x} {runs:x} {transfers:x}"
            );
        }
        (!case.has_overflowed).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of two CPUs that each make one access in each of 1,000 turns, in slices of so many turns.
    fn transfers(accesses: [(u64, bool); 2], slice: u32) -> u64 {
        let mut caches = Caches::default();
        for cpu in [1, 0].into_iter().cycle().take(2000 / slice as usize) {
            let (address, is_write) = accesses[cpu];
            caches.switch_to(cpu);
            for _ in 0..slice {
                caches.access(Access { address, node: 0, size: 8, is_write });
                caches.advance(TURN);
            }
        }
        let text = caches.end_case(&[1]).unwrap();
        let total = text.lines().find_map(|it| it.strip_prefix("shared 1 0 "));
        total.map_or(0, |it| u64::from_str_radix(it, 16).unwrap())
    }

    #[test]
    fn a_line_that_two_write_moves_in_every_turn_however_long_the_slices() {
        for slice in [1, 10, 100] {
            let moves = transfers([(0, true), (8, true)], slice);
            assert!((1800..2000).contains(&moves), "{moves} in slices of {slice}");
        }
    }

    #[test]
    fn a_line_that_is_only_read_or_has_one_user_stays() {
        assert_eq!(transfers([(0, false), (0, false)], 10), 1);
        assert_eq!(transfers([(0, true), (64, true)], 10), 0);
        assert!(transfers([(0, true), (8, false)], 10) > 1900);
    }
}
