//! Reads the plugin's counts, and gives them names.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::panic::resume_unwind;
use std::thread;

use slowhound_model::arch::{self, Counting};
use slowhound_model::costs::{Block, Costs, Frame, Symbol};

use super::sharing::sharing_in;
use super::symbols::Symbols;

/// These run whatever the benchmark does, as the tick does: timers, RCU's own work and the idle loop.
const TIMER_WORK: [&str; 11] = [
    "run_timer_softirq",
    "run_ksoftirqd",
    "run_rebalance_domains",
    "sched_balance_softirq",
    "rcu_core",
    "rcu_core_si",
    "rcu_process_callbacks",
    "rcu_gp_kthread",
    "rcu_nocb_gp_kthread",
    "do_idle",
    "vmstat_update",
];

/// What an operation has deferred belongs to it, wherever it is done. So do RCU's callbacks,
/// and the timers that a program has set.
const DEFERRED_WORK: [&str; 8] = [
    "hrtimer_wakeup",
    "timerfd_tmrproc",
    "posix_timer_fn",
    "it_real_fn",
    "net_rx_action",
    "net_tx_action",
    "blk_done_softirq",
    "tasklet_action",
];
const CALLS_CALLBACKS: [&str; 3] = ["rcu_core", "rcu_do_batch", "rcu_process_callbacks"];
const PARTS_OF_RCU: [&str; 7] = ["rcu", "_raw_", "__rcu", "__x86_", "note_gp", "swake", "sched_cl"];

/// Each has a stack, and a guest may be hostile. A busy benchmark has some ten thousand.
const MAX_FRAMES: usize = 200_000;

struct RawBlock<'a> {
    address: u64,
    sizes: &'a str,
    /// Only in user space.
    code: Vec<u8>,
}

/// `parent` counts from 1, and 0 is none.
struct Node {
    parent: usize,
    block: usize,
    runs: u64,
}

/// The nodes of one case, by the plugin's numbers.
pub struct Tree<'a> {
    blocks: Vec<RawBlock<'a>>,
    nodes: Vec<Node>,
    places: Vec<(usize, Option<u64>)>,
    frame_of: Vec<usize>,
    costs: &'a Costs,
}

impl Tree<'_> {
    /// None if there is no such node.
    pub fn frame_of(&self, node: usize) -> Option<&Frame> {
        Some(&self.costs.frames[*self.frame_of.get(node.checked_sub(1)?)?])
    }

    pub fn function_of(&self, node: usize) -> Option<&str> {
        Some(self.costs.function_of(self.frame_of(node)?))
    }

    /// An instruction of a node that there is, and then the calls that led there: each one's symbol,
    /// and its offset in that.
    pub fn stack_of(&self, node: usize, instruction: usize) -> impl Iterator<Item = (usize, u64)> {
        let caller = |&(node, _): &(usize, usize)| {
            self.frame_of(node)?.caller.map(|_| (self.nodes[node - 1].parent, usize::MAX))
        };
        successors(Some((node, instruction)), caller).map_while(|(node, instruction)| {
            let block = self.nodes[node - 1].block;
            let ((symbol, start), sizes) = (self.places[block], self.blocks[block].sizes);
            let before = sizes.chars().take(instruction.min(sizes.len().saturating_sub(1)));
            let before: u32 = before.filter_map(|it| it.to_digit(16)).sum();
            Some((symbol, start? + u64::from(before)))
        })
    }
}

/// One for each case that has ended. None where its counts are not whole.
pub fn costs_in(text: &str, symbols: &Symbols) -> Vec<Option<Costs>> {
    let (mut cases, mut lines) = (Vec::new(), Vec::new());
    for line in text.lines() {
        match line {
            "end" | "overflow" => cases.push(std::mem::take(&mut lines)),
            line => lines.push(line),
        }
    }
    let read = |lines: &Vec<&str>| {
        let of_tree = lines.iter().take_while(|it| it.starts_with(['b', 'n'])).count();
        let (blocks, nodes) = parse(lines[..of_tree].iter().copied())?;
        let (own, places) = locate(&blocks, symbols);
        let (costs, frame_of) = fold(&blocks, &nodes, own, &places);
        let tree = Tree { blocks, nodes, places, frame_of, costs: &costs };
        let sharing = sharing_in(&lines[of_tree..], &tree, symbols)?;
        Some(Costs { sharing, ..costs }).filter(|it| it.frames.len() <= MAX_FRAMES)
    };
    // The guest has ended, so the host's CPUs are free.
    let each = cases.len().div_ceil(thread::available_parallelism().map_or(1, usize::from)).max(1);
    thread::scope(|scope| {
        let start = |own| scope.spawn(move || Vec::from_iter(<[_]>::iter(own).map(read)));
        let readers = Vec::from_iter(cases.chunks(each).map(start));
        readers
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)))
            .collect()
    })
}

fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Option<(Vec<RawBlock<'a>>, Vec<Node>)> {
    let (mut blocks, mut nodes) = (Vec::new(), Vec::new());
    let number = |word: &str| u64::from_str_radix(word, 16).ok();
    for line in lines {
        let mut words = line.split_ascii_whitespace();
        match [(); 4].map(|()| words.next().unwrap_or_default()) {
            ["block", address, sizes, code] => {
                let (address, code) = (number(address)?, hex::decode(code).ok()?);
                blocks.push(RawBlock { address, sizes, code });
            }
            ["node", parent, block, runs] => {
                let (parent, block) = (number(parent)? as usize, number(block)? as usize);
                (parent <= nodes.len() && block < blocks.len()).then_some(())?;
                nodes.push(Node { parent, block, runs: number(runs)? });
            }
            _ => return None,
        }
    }
    Some((blocks, nodes)).filter(|it| !it.1.is_empty())
}

fn is_timer(function: &str, caller: Option<(&str, bool)>) -> bool {
    let (caller, is_under_timer) = caller.unwrap_or_default();
    let is_callback = CALLS_CALLBACKS.contains(&caller)
        && !PARTS_OF_RCU.iter().any(|start| function.starts_with(start));
    let is_among = |own: &[&str], entries: fn(&Counting) -> &'static [&'static str]| {
        own.contains(&function)
            || arch::ALL.iter().any(|it| entries(&it.counting).contains(&function))
    };
    is_among(&TIMER_WORK, |it| it.timer_interrupts)
        || (is_under_timer && !is_callback && !is_among(&DEFERRED_WORK, |it| it.other_interrupts))
}

/// An interrupt's work is not that of the code which it happens to stop.
fn is_interrupt(function: &str) -> bool {
    let is_it =
        |entry: &&str| function == *entry || entry.ends_with('_') && function.starts_with(entry);
    arch::ALL.iter().flat_map(|it| it.counting.interrupts).any(is_it)
}

/// The symbols, and for each block its symbol and, in the kernel, its offset in that.
fn locate(blocks: &[RawBlock], table: &Symbols) -> (Vec<Symbol>, Vec<(usize, Option<u64>)>) {
    let in_vdso = |block: &RawBlock| table.offset_in_vdso(block.address, &block.code);
    // A short block may look like the vDSO's by chance, but not all of its page.
    let of_programs = blocks.iter().filter(|it| !it.code.is_empty() && in_vdso(it).is_none());
    let of_programs: HashSet<u64> = of_programs.map(|it| it.address >> 12).collect();
    let (mut symbols, mut numbers) = (Vec::new(), HashMap::new());
    let mut place = |block: &RawBlock| {
        let (name, start, size) = match in_vdso(block) {
            _ if block.code.is_empty() => {
                table.in_kernel(block.address).unwrap_or(("[unknown]", 0, 0))
            }
            Some(offset) if !of_programs.contains(&(block.address >> 12)) => {
                (table.in_vdso(offset), 0, 0)
            }
            _ => ("[user]", 0, 0),
        };
        let number = *numbers.entry((name, start)).or_insert_with(|| {
            symbols.push(Symbol { name: name.to_owned(), size, blocks: Vec::new() });
            symbols.len() - 1
        });
        (number, (size > 0).then(|| block.address - start))
    };
    let places = blocks.iter().map(&mut place).collect();
    (symbols, places)
}

/// With the frame of each node.
fn fold(
    blocks: &[RawBlock],
    nodes: &[Node],
    mut symbols: Vec<Symbol>,
    places: &[(usize, Option<u64>)],
) -> (Costs, Vec<usize>) {
    let own = |node: &Node| node.runs.saturating_mul(blocks[node.block].sizes.len() as u64);
    let (mut frames, mut numbers) = (Vec::<Frame>::new(), HashMap::new());
    let mut frame_of = Vec::<usize>::new();
    let interrupts = Vec::from_iter(symbols.iter().map(|it| is_interrupt(it.function())));
    for node in nodes {
        let symbol = places[node.block].0;
        let caller = node.parent.checked_sub(1).filter(|_| !interrupts[symbol]);
        let caller = caller.map(|it| frame_of[it]);
        let frame = *numbers.entry((caller, symbol)).or_insert_with(|| {
            let above =
                caller.map(|it| (symbols[frames[it].symbol].function(), frames[it].is_timer));
            let is_timer = is_timer(symbols[symbol].function(), above);
            frames.push(Frame { caller, symbol, instructions: 0, is_timer });
            frames.len() - 1
        });
        frames[frame].instructions = frames[frame].instructions.saturating_add(own(node));
        frame_of.push(frame);
    }

    // By node and by block, of the operations' own work.
    let (mut called, mut sums) = (vec![0_u64; nodes.len()], vec![(0_u64, 0_u64); blocks.len()]);
    for (number, node) in nodes.iter().enumerate().rev() {
        let frame = &frames[frame_of[number]];
        if frame.is_timer {
            continue;
        }
        let sum = &mut sums[node.block];
        *sum = (sum.0.saturating_add(node.runs), sum.1.saturating_add(called[number]));
        if frame.caller.is_some() {
            let inclusive = own(node).saturating_add(called[number]);
            called[node.parent - 1] = called[node.parent - 1].saturating_add(inclusive);
        }
    }
    for ((block, &(symbol, offset)), (runs, called)) in blocks.iter().zip(places).zip(sums) {
        if let Some(offset) = offset.filter(|_| runs > 0) {
            symbols[symbol].blocks.push(Block { offset, sizes: block.sizes.into(), runs, called });
        }
    }
    (Costs { symbols, frames, ..Costs::default() }, frame_of)
}

#[cfg(test)]
mod tests {
    use slowhound_agent::wire::RawSymbols;

    use super::*;

    const COUNTS: &str = "block 400010 11 c390\nnode 0 0 a\n\
        block 7ffc00000002 1 c3\nnode 0 1 5\n\
        block ffffffff9a000104 25 \nnode 0 2 a\n\
        block ffffffffc0000000 111 \nnode 3 3 a\n\
        block ffffffff9a000200 5 \nnode 3 4 1\n\
        block ffffffff9a000300 5 \nnode 5 5 1\n\
        block ffffffff9a000400 1111 \nnode 6 6 2\nend\noverflow\nnode 0 0 1\nend\nblock 1 1 c3\n";

    #[test]
    fn counts_get_the_names_of_a_moved_kernel_its_modules_and_its_vdso() {
        let directory = tempfile::tempdir().unwrap();
        let image = directory.path().join("image");
        let names = ["_stext", "vfs_read", "asm_sysvec_apic_timer_interrupt", "rcu_core", "kfree"];
        let mut functions = Vec::from_iter(names.map(|name| (name.to_owned(), 0x100)));
        functions[0].1 = 0xffff_ffff_8100_0000;
        Symbols::of(&image, RawSymbols { functions, vdso: Vec::new() }, false);
        assert!(super::super::has_map(&image));

        let told = [("_stext", 0xffff_ffff_9a00_0000), ("ext4_read; x[ext4]", 0x2600_0000)];
        let functions = told.map(|(name, distance)| (name.to_owned(), distance)).into();
        let symbols = Symbols::of(&image, RawSymbols { functions, vdso: vec![0, 0, 0xc3] }, true);
        let [Some(costs), None, None] = &costs_in(COUNTS, &symbols)[..] else { panic!() };
        let costs = Costs { operations: 1.0, ..costs.clone() };
        let stacks = costs.by_stack().into_iter().map(|it| format!("{} {}", it.0.join(";"), it.1));
        assert_eq!(
            Vec::from_iter(stacks),
            [
                "[timer and RCU];asm_sysvec_apic_timer_interrupt 1",
                "[timer and RCU];asm_sysvec_apic_timer_interrupt;rcu_core 1",
                "[user] 20",
                "[vdso] 5",
                "asm_sysvec_apic_timer_interrupt;rcu_core;kfree 8",
                "vfs_read 20",
                "vfs_read;ext4_readx 30",
            ]
        );
        let block = Block { offset: 4, sizes: "25".into(), runs: 10, called: 30 };
        assert_eq!(costs.symbols[2].blocks, [block]);
    }
}
