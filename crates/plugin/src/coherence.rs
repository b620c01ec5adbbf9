//! Which cache lines move between the guest's CPUs. The caches have no limit of size.
//!
//! Variables have their places from `globals.rs`, and what moves only where the linker has put them
//! is counted apart.
//!
//! A case gets these lines, with numbers in hexadecimal and nodes as in `tree.rs`. A `PLACE` is an
//! address in the model, `x` is an atomic write, and the last two kinds are only for lines that have
//! moved often.
//!
//! ```text
//! shared NODE ATOMICS TRANSFERS
//! access NODE INSTRUCTION PLACE ADDRESS SIZE r|w|x CPU RUNS TRANSFERS TRANSFERS_AS_LINKED
//! hold NODE NEXT_NODE PLACE TIMES INSTRUCTIONS    from a CPU's write of an atomic word to its next
//! ```

use std::fmt::Write;

use crate::globals::Globals;
use crate::tree::QuickMap;

pub const MAX_CPUS: usize = 16;

pub const LINE_BYTES: u64 = 64;

/// So many transfers of a line: to have its accesses noted, and to have them written.
const WARM: u32 = 2;
const HOT: u32 = 12;

/// The guest may be hostile, so nothing grows without bounds.
const MAX_LINES: usize = 1 << 22;
const MAX_SITES: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    pub address: u64,
    pub node: u32,
    /// Its number in the node's block.
    pub instruction: u16,
    pub size: u8,
    pub is_write: bool,
    pub is_atomic: bool,
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// A bit for each CPU that has a copy.
    holders: u16,
    has_atomics: bool,
    transfers: u32,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    atomics: u64,
    transfers: u64,
}

#[derive(Default)]
pub struct Caches {
    pub globals: Globals,
    /// By CPU: the instructions that it has run.
    clocks: [u64; MAX_CPUS],
    cpu: usize,
    /// By place, and for globals also by address. No place of a global is an address.
    lines: QuickMap<u64, Line>,
    /// Each with its CPU, and then its runs, its transfers, and those as linked.
    sites: QuickMap<(Access, usize), [u64; 3]>,
    /// By place and CPU: the node and the clock of the latest write to an atomic word.
    written: QuickMap<(u64, usize), (u32, u64)>,
    /// By place and the two writes' nodes: how often, and the instructions between them.
    holds: QuickMap<(u64, u32, u32), [u64; 2]>,
    by_node: Vec<Totals>,
    has_overflowed: bool,
}

impl Line {
    /// Returns whether it has to move.
    fn give_to(&mut self, cpu: usize, is_write: bool) -> bool {
        let own = 1 << cpu;
        let moves = self.holders & !own != 0 && (is_write || self.holders & own == 0);
        self.holders = if is_write { own } else { self.holders | own };
        self.transfers = self.transfers.saturating_add(moves.into());
        moves
    }
}

impl Caches {
    pub fn new(globals: Globals) -> Self {
        Self { globals, ..Self::default() }
    }

    pub fn switch_to(&mut self, cpu: usize) {
        self.cpu = cpu;
    }

    pub fn advance(&mut self, instructions: u32) {
        self.clocks[self.cpu] += u64::from(instructions);
    }

    pub fn count_atomic(&mut self, node: u32) {
        self.totals_of(node).atomics += 1;
    }

    fn totals_of(&mut self, node: u32) -> &mut Totals {
        let node = node as usize;
        self.by_node.resize(self.by_node.len().max(node + 1), Totals::default());
        &mut self.by_node[node]
    }

    /// The clock has been advanced by its whole block, of which so many instructions are `left`.
    ///
    /// Returns whether it has fetched a line that the other CPUs queue for, which is one with atomics.
    /// Other lines have no such queue, since a lock may keep the other CPUs away.
    pub fn access(&mut self, access: Access, left: u16) -> bool {
        let (cpu, clock) = (self.cpu, self.clocks[self.cpu].saturating_sub(left.into()));
        if self.lines.len() >= MAX_LINES {
            self.has_overflowed = true;
            return false;
        }
        let place = self.globals.place_of(access.address);
        let mut touch = |at: u64| {
            let line = self.lines.entry(at / LINE_BYTES).or_default();
            line.has_atomics |= access.is_atomic;
            (line.give_to(cpu, access.is_write), *line)
        };
        let (moves, line) = touch(place);
        let linked = if place == access.address { (moves, line) } else { touch(access.address) };
        if moves {
            self.totals_of(access.node).transfers += 1;
        }
        if line.transfers.max(linked.1.transfers) >= WARM {
            self.note((access, cpu), [true, moves, linked.0]);
            if access.is_write && self.holds.len().max(self.written.len()) < MAX_SITES {
                self.note_write(access, (place, cpu), clock);
            }
        }
        moves && line.has_atomics
    }

    fn note(&mut self, site: (Access, usize), events: [bool; 3]) {
        if self.sites.len() < MAX_SITES || self.sites.contains_key(&site) {
            let counts = self.sites.entry(site).or_default();
            counts.iter_mut().zip(events).for_each(|it| *it.0 += u64::from(it.1));
        }
    }

    /// Which writes take a lock is for the host to say, since it has the functions' names.
    fn note_write(&mut self, access: Access, key: (u64, usize), clock: u64) {
        if let Some(latest) = self.written.get_mut(&key) {
            let (node, since) = std::mem::replace(latest, (access.node, clock));
            let [times, sum] = self.holds.entry((key.0, node, access.node)).or_default();
            (*times, *sum) = (*times + 1, *sum + clock.saturating_sub(since));
        } else if access.is_atomic {
            self.written.insert(key, (access.node, clock));
        }
    }

    /// None if the case did not fit. `numbers` has each node's number in the text.
    pub fn end_case(&mut self, numbers: &[u32]) -> Option<String> {
        let next = Self { cpu: self.cpu, ..Self::new(std::mem::take(&mut self.globals)) };
        let (case, mut text) = (std::mem::replace(self, next), String::new());
        for (number, Totals { atomics, transfers }) in numbers.iter().zip(&case.by_node) {
            if atomics + transfers > 0 {
                let _ = writeln!(text, "shared {number:x} {atomics:x} {transfers:x}");
            }
        }
        let is_hot = |at: u64| case.lines[&(at / LINE_BYTES)].transfers >= HOT;
        let number = |node: u32| numbers.get(node as usize);
        let (mut sites, mut holds) = (Vec::from_iter(&case.sites), Vec::from_iter(&case.holds));
        sites.sort_unstable();
        holds.sort_unstable();
        for (&(access, cpu), [runs, transfers, linked]) in sites {
            let Access { address, instruction, size, .. } = access;
            let (node, place) = (number(access.node)?, self.globals.place_of(address));
            let kind =
                ['r', 'w', 'x'][usize::from(access.is_write) + usize::from(access.is_atomic)];
            if is_hot(place) || is_hot(address) {
                let address = self.globals.per_cpu(address).map_or(address, |it| it.1);
                let _ = writeln!(
                    text,
                    "access {node:x} {instruction:x} {place:x} {address:x} {size:x} {kind} {cpu:x} \
                     {runs:x} {transfers:x} {linked:x}"
                );
            }
        }
        for (&(place, node, next), [times, sum]) in holds.into_iter().filter(|it| is_hot(it.0.0)) {
            let (node, next) = (number(node)?, number(next)?);
            let _ = writeln!(text, "hold {node:x} {next:x} {place:x} {times:x} {sum:x}");
        }
        (!case.has_overflowed).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GLOBAL: u64 = 0xffff_ffff_8000_1000;

    fn access_to(address: u64, is_write: bool) -> Access {
        Access { address, node: 0, instruction: 0, size: 4, is_write, is_atomic: false }
    }

    /// Of two CPUs that each make 1,000 accesses, so many in each turn.
    fn text_of(starts: &[u64], accesses: [(u64, bool); 2], turn: u32) -> String {
        let mut caches = Caches::new(Globals::new(starts.to_vec(), Vec::new()));
        caches.globals.area = GLOBAL..GLOBAL + 4096;
        for cpu in [1, 0].into_iter().cycle().take(2000 / turn as usize) {
            let (address, is_write) = accesses[cpu];
            caches.switch_to(cpu);
            for _ in 0..turn {
                caches.access(access_to(address, is_write), 0);
            }
        }
        caches.end_case(&[1]).unwrap()
    }

    /// Of the last numbers in the lines that start so.
    fn sum_in(text: &str, start: &str) -> u64 {
        let own = text.lines().filter(|it| it.starts_with(start));
        own.map(|it| u64::from_str_radix(it.rsplit(' ').next().unwrap(), 16).unwrap()).sum()
    }

    fn transfers(accesses: [(u64, bool); 2], turn: u32) -> u64 {
        sum_in(&text_of(&[], accesses, turn), "shared")
    }

    #[test]
    fn neighbouring_globals_share_only_as_linked_but_the_parts_of_one_always() {
        let neighbours = [(GLOBAL + 8, true), (GLOBAL + 12, true)];
        let moves = |starts: &[u64], accesses| {
            let text = text_of(starts, accesses, 1);
            ["shared", "access"].map(|it| sum_in(&text, it) > 1800)
        };
        assert_eq!(moves(&[GLOBAL + 8, GLOBAL + 12, GLOBAL + 16], neighbours), [false, true]);
        assert_eq!(moves(&[GLOBAL + 8, GLOBAL + 16], neighbours), [true, true]);
        assert_eq!(moves(&[], [(GLOBAL, true), (GLOBAL + 8, true)]), [false, true]);
        let astride = [(GLOBAL + 56, true), (GLOBAL + 64, true)];
        assert_eq!(moves(&[GLOBAL + 56, GLOBAL + 72], astride), [true, false]);
    }

    #[test]
    fn cpus_queue_only_for_a_line_with_atomics_that_another_has() {
        let queues = |is_atomic: bool| {
            let mut caches = Caches::default();
            [0, 1, 1].map(|cpu| {
                caches.switch_to(cpu);
                caches.access(Access { is_atomic, ..access_to(0, true) }, 0)
            })
        };
        assert_eq!([false, true].map(queues), [[false; 3], [false, true, false]]);
    }

    #[test]
    fn a_hold_lasts_for_its_own_cpus_instructions_across_turns() {
        let mut caches = Caches::default();
        for turn in 0..100 {
            caches.switch_to(turn % 2);
            caches.advance(1000);
            let is_taking = turn % 4 < 2;
            let node = u32::from(!is_taking);
            let left = if is_taking { 7 } else { 0 };
            caches.access(Access { node, is_atomic: is_taking, ..access_to(64, true) }, left);
        }
        let text = caches.end_case(&[1, 2]).unwrap();
        let hold = text.lines().find_map(|it| it.strip_prefix("hold 1 2 40 ")).unwrap();
        let [times, sum] = [0, 1].map(|it| hold.split(' ').nth(it).unwrap());
        let [times, sum] = [times, sum].map(|it| u64::from_str_radix(it, 16).unwrap());
        assert!(times > 40 && sum == 1007 * times, "{text}");
    }

    #[test]
    fn a_line_that_two_write_moves_once_in_every_turn() {
        assert_eq!([1, 10].map(|turn| transfers([(0, true), (8, true)], turn)), [1999, 199]);
    }

    #[test]
    fn a_line_that_is_only_read_or_has_one_user_stays() {
        assert_eq!(transfers([(0, false), (0, false)], 10), 1);
        assert_eq!(transfers([(0, true), (64, true)], 10), 0);
        assert!(transfers([(0, true), (8, false)], 1) > 1900);
    }
}
