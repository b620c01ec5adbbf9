//! Reads what the plugin has seen of a guest's caches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slowhound_model::costs::{Access, CacheLine, Lock, Sharing};

use super::counts::Tree;
use super::symbols::Symbols;

const LINE_BYTES: u64 = 64;

/// As a share of a line's transfers. A rarer access says nothing of how the line is used.
const MIN_SHARE: f64 = 0.02;

/// A task that moves to another CPU takes about a hundred lines along.
const MAX_LINES: usize = 256;
const MAX_ACCESSES: usize = 24;

/// Enough to lead from a lock's slow path out to the code that names the lock.
const MAX_DEPTH: usize = 5;

/// How the functions start that take a lock.
const TAKE_LOCKS: [&str; 17] = [
    "_raw_spin_lock",
    "_raw_spin_trylock",
    "_raw_read_lock",
    "_raw_write_lock",
    "queued_spin_lock",
    "native_queued_spin_lock",
    "__pv_queued_spin_lock",
    "queued_read_lock",
    "queued_write_lock",
    "mutex_lock",
    "mutex_trylock",
    "__mutex_lock",
    "down_read",
    "down_write",
    "rwsem_down_",
    "rwsem_optimistic_spin",
    "__down_",
];

/// How the functions start that work on the words of a rwsem or a mutex. If those words lie in two
/// lines, the lock takes more transfers, and yet hardware is quicker, since neither line is as busy.
/// So their transfers are in no verdict.
const OF_SLEEPING_LOCKS: [&str; 9] = [
    "down_read",
    "down_write",
    "downgrade_write",
    "up_read",
    "up_write",
    "rwsem_",
    "mutex_",
    "__mutex_",
    "osq_",
];

/// One of the plugin's `access` lines.
#[derive(Clone, Copy)]
struct Site {
    node: usize,
    instruction: usize,
    place: u64,
    address: u64,
    size: u64,
    is_write: bool,
    is_atomic: bool,
    cpu: u64,
    runs: u64,
    transfers: u64,
}

impl Site {
    /// A bit for each byte of the line.
    fn bytes(&self) -> u64 {
        u64::MAX >> (LINE_BYTES - self.size) << (self.place % LINE_BYTES)
    }
}

/// None if a line is malformed.
pub fn sharing_in(lines: &[&str], tree: &Tree, table: &Symbols) -> Option<Sharing> {
    let (mut sharing, mut locks) = (Sharing::default(), BTreeMap::<u64, Vec<Lock>>::new());
    // By their lines in the model, and those of globals also as they are linked.
    let [mut by_place, mut by_address] = [(); 2].map(|()| BTreeMap::<u64, Vec<Site>>::new());
    let is_in = |starts: &[&str], node: u64| {
        let function = tree.function_of(node as usize).unwrap_or_default();
        starts.iter().any(|it| function.starts_with(it))
    };
    for line in lines {
        let (kind, rest) = line.split_once(' ')?;
        let number = |word| match word {
            "r" | "w" | "x" => "rwx".find(word).map(|it| it as u64),
            _ => u64::from_str_radix(word, 16).ok(),
        };
        let numbers: Vec<u64> = rest.split(' ').map(number).collect::<Option<_>>()?;
        match (kind, &numbers[..]) {
            (_, &[node, ..]) if tree.frame_of(node as usize)?.is_timer => {}
            ("shared", &[node, atomics, transfers]) => {
                let transfers = if is_in(&OF_SLEEPING_LOCKS, node) { 0 } else { transfers };
                sharing.atomics = sharing.atomics.saturating_add(atomics);
                sharing.transfers = sharing.transfers.saturating_add(transfers);
            }
            ("access", &[node, at, place, address, size, kind, cpu, runs, transfers, linked]) => {
                let (node, instruction) = (node as usize, at as usize);
                let (size, is_write, is_atomic) = (size.clamp(1, LINE_BYTES), kind > 0, kind > 1);
                let site = Site {
                    node,
                    instruction,
                    place,
                    address,
                    size,
                    is_write,
                    is_atomic,
                    cpu,
                    runs,
                    transfers,
                };
                by_place.entry(place / LINE_BYTES).or_default().push(site);
                if place != address {
                    let transfers = linked.saturating_sub(transfers);
                    let site = Site { place: address, transfers, ..site };
                    by_address.entry(address / LINE_BYTES).or_default().push(site);
                }
            }
            ("hold", &[node, next, place, times, instructions]) => {
                let lock = Lock { byte: (place % LINE_BYTES) as u8, times, instructions };
                if is_in(&TAKE_LOCKS, node) && !is_in(&TAKE_LOCKS, next) {
                    locks.entry(place / LINE_BYTES).or_default().push(lock);
                }
            }
            _ => return None,
        }
    }

    // The objects of one kind are many, and their lines go by what writes most.
    let mut kinds = BTreeMap::<Access, CacheLine>::new();
    for (number, sites) in by_place {
        let line = CacheLine {
            locks: locks.remove(&number).unwrap_or_default(),
            ..line_of(&sites, tree, table)
        };
        let writes = line.accesses.iter().filter(|it| it.is_write);
        let Some(busiest) = writes.max_by_key(|it| it.runs) else { continue };
        let sum = kinds.entry(Access { runs: 0, transfers: 0, ..busiest.clone() }).or_default();
        sum.true_transfers += line.true_transfers;
        sum.false_transfers += line.false_transfers;
        sum.atomics += line.atomics;
        sum.accesses.extend(line.accesses);
        sum.locks.extend(line.locks);
    }
    let as_linked = by_address.values().map(|sites| {
        let line = line_of(sites, tree, table);
        CacheLine {
            true_transfers: 0,
            false_transfers: line.transfers(),
            atomics: 0,
            is_of_layout: true,
            ..line
        }
    });
    sharing.lines = kinds.into_values().chain(as_linked).filter(|it| it.transfers() > 0).collect();
    sharing.lines.sort_by_key(|it| Reverse(it.transfers()));
    sharing.lines.truncate(MAX_LINES);
    sharing.lines.iter_mut().for_each(add_up);
    Some(sharing)
}

fn line_of(all: &[Site], tree: &Tree, table: &Symbols) -> CacheLine {
    let total: u64 = all.iter().map(|it| it.transfers).sum();
    // By CPU and kind, and then by the bytes: the runs.
    let mut runs = BTreeMap::<(u64, bool, u64), u64>::new();
    all.iter()
        .for_each(|it| *runs.entry((it.cpu, it.is_write, it.bytes())).or_default() += it.runs);
    runs.retain(|_, runs| *runs as f64 >= MIN_SHARE * total as f64);
    // Sharing is true for the bytes that one CPU writes and another uses.
    let mut contested = 0;
    for &(writer, _, written) in runs.keys().filter(|it| it.1) {
        contested |=
            runs.keys().filter(|it| it.0 != writer).fold(0, |bytes, it| bytes | it.2) & written;
    }
    let true_transfers = all.iter().filter(|it| it.bytes() & contested != 0).map(|it| it.transfers);
    let true_transfers = true_transfers.sum();
    let access = |it: &Site| Access {
        stack: tree.stack_of(it.node, it.instruction).take(MAX_DEPTH).collect(),
        byte: (it.place % LINE_BYTES) as u8,
        size: it.size as u8,
        is_write: it.is_write,
        variable: table.variable_at(it.address).map(|(name, offset)| (name.to_owned(), offset)),
        runs: it.runs,
        transfers: it.transfers,
    };
    let (accesses, false_transfers) = (all.iter().map(access).collect(), total - true_transfers);
    let atomics = all.iter().filter(|it| it.is_atomic).map(|it| it.runs).sum();
    let mut line =
        CacheLine { true_transfers, false_transfers, atomics, accesses, ..CacheLine::default() };
    add_up(&mut line);
    line
}

/// Leaves each access and each lock once, and the accesses only if they are usual.
fn add_up(line: &mut CacheLine) {
    let least = MIN_SHARE * line.transfers() as f64;
    line.accesses.sort();
    line.accesses.dedup_by(|other, sum| {
        let is_same =
            (&other.stack, other.byte, other.is_write) == (&sum.stack, sum.byte, sum.is_write);
        if is_same {
            (sum.runs, sum.transfers) = (sum.runs + other.runs, sum.transfers + other.transfers);
        }
        is_same
    });
    line.accesses.retain(|it| it.runs as f64 >= least);
    line.accesses.sort_by_key(|it| Reverse((it.transfers, it.runs)));
    line.accesses.truncate(MAX_ACCESSES);
    line.locks.sort_by_key(|it| it.byte);
    line.locks.dedup_by(|other, sum| {
        if other.byte == sum.byte {
            sum.times += other.times;
            sum.instructions += other.instructions;
        }
        other.byte == sum.byte
    });
}

#[cfg(test)]
mod tests {
    use slowhound_agent::wire::RawSymbols;

    use super::super::counts::costs_in;
    use super::*;

    const MAP: &str = "ffffffff81000000 T _stext\nffffffff81000100 T count\n\
        ffffffff81000200 T look\nffffffff81000300 T do_idle\nffffffff81000400 T _raw_spin_lock\n\
        ffffffff81000500 T up_write\nffffffff81000600 T _etext\nffffffff82000000 D hits\nffffffff82000008 D limits\n\
        ffffffff82000040 B _end\n";

    /// Nodes 1 to 3 are `count`, `look` and `do_idle`, and `count` calls 4 and 5, which are locks' functions.
    fn sharing_of(lines: &str) -> Sharing {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("System.map"), MAP).unwrap();
        let (told, image) = (
            RawSymbols { functions: Vec::new(), vdso: Vec::new() },
            directory.path().join("image"),
        );
        let symbols = Symbols::of(&image, told, true).with_variables_of(&image);
        let node =
            |at: u32| format!("block ffffffff81000{at}00 325 \nnode {} {} 64\n", at / 4, at - 1);
        let text = String::from_iter([1, 2, 3, 4, 5].map(node)) + lines + "end\n";
        costs_in(&text, &symbols).remove(0).unwrap().sharing
    }

    #[test]
    fn a_reader_beside_a_counter_shares_falsely_and_the_idle_loop_is_left_out() {
        let sharing = sharing_of(
            "shared 1 64 60\nshared 2 0 61\nshared 3 9 9\n\
             access 1 0 10000 ffffffff82000008 8 x 0 64 60 60\n\
             access 2 1 1000c ffffffff82000014 4 r 1 64 61 61\n\
             access 2 0 10000 ffffffff82000008 8 r 1 1 0 0\n",
        );
        assert_eq!((sharing.atomics, sharing.transfers), (0x64, 0xc1));
        let [line] = &sharing.lines[..] else { panic!("{sharing:?}") };
        assert_eq!((line.true_transfers, line.false_transfers, line.atomics), (0, 0xc1, 0x64));
        let [read, _] = &line.accesses[..] else { panic!("{line:?}") };
        assert_eq!(
            (&read.stack[..], &read.variable),
            (&[(1, 3)][..], &Some(("limits".into(), 12)))
        );
    }

    #[test]
    fn a_semaphores_own_words_count_for_atomics_alone_and_a_spinlocks_for_both() {
        let sharing = sharing_of("shared 4 1 2\nshared 5 10 20\n");
        assert_eq!((sharing.atomics, sharing.transfers), (0x11, 2));
    }

    #[test]
    fn what_moves_only_as_linked_is_a_line_of_the_layout() {
        let sharing = sharing_of(
            "access 1 0 10000 ffffffff82000000 8 w 0 64 0 60\n\
             access 2 0 20000 ffffffff82000008 8 r 1 64 0 61\n",
        );
        let [line] = &sharing.lines[..] else { panic!("{sharing:?}") };
        assert_eq!((sharing.transfers, line.is_of_layout, line.false_transfers), (0, true, 0xc1));
        assert_eq!(Vec::from_iter(line.accesses.iter().map(|it| it.byte)), [8, 0]);
    }

    #[test]
    fn like_objects_are_one_line_and_a_hold_starts_where_a_lock_is_taken() {
        let object = |at: u32| {
            let at = format!("ffff888000{at}00018");
            [0, 1].map(|cpu| format!("access 4 1 {at} {at} 4 x {cpu} 40 20 20\n")).concat()
                + &format!("hold 4 1 {at} 10 300\nhold 1 4 {at} 10 9000\nhold 4 4 {at} 1 500\n")
        };
        let sharing = sharing_of(&(object(1) + &object(2)));
        let [line] = &sharing.lines[..] else { panic!("{sharing:?}") };
        assert_eq!((line.true_transfers, line.false_transfers), (0x80, 0));
        assert_eq!(line.locks, [Lock { byte: 24, times: 0x20, instructions: 0x600 }]);
        assert_eq!(line.accesses[0].stack, [(3, 3), (0, 5)]);
    }
}
