//! How often each block of code has run under each chain of calls.
//!
//! A plugin cannot read registers, but it sees where a call stores its return address. A return
//! from that place goes back to that call's caller, whichever tasks have run in between.
//! Where calls use a link register, its value is followed through the stores and loads of that.
//!
//! A case is written as these lines, with numbers in hexadecimal. Blocks count from 0, and nodes
//! from 1, since 0 is the root.
//!
//! ```text
//! block ADDRESS SIZES BYTES    a digit for each instruction's size; bytes only in user space
//! node PARENT BLOCK RUNS       the parent's block ends in the call that led here
//! end                          or `overflow`, if the case did not fit
//! ```

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use crate::coherence::MAX_CPUS;

/// The guest may be hostile, so nothing grows without bounds.
const MAX_BLOCKS: usize = 1 << 20;
const MAX_NODES: usize = 1 << 21;
const MAX_DEPTH: u32 = 96;

/// For return addresses.
const SLOTS: usize = 1 << 15;

const ROOT: u32 = 0;
const NO_BLOCK: u32 = u32::MAX;

/// 2^64 over the golden ratio.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Instructions that QEMU has translated as one piece. Only the last may branch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Block {
    pub address: u64,
    pub sizes: Vec<u8>,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Node {
    /// Its parent and its block.
    key: u64,
    runs: u64,
    depth: u32,
    /// What followed it last time. Nearly every run finds its node there, and nodes lie in the
    /// order of their first run, so that this is much quicker than a table.
    next: u32,
}

impl Node {
    const ROOT: Self = Self { key: u64::MAX, runs: 0, depth: 0, next: ROOT };

    fn parent(&self) -> usize {
        (self.key >> 32) as usize
    }

    fn block(&self) -> usize {
        self.key as u32 as usize
    }
}

/// The standard hasher would take longer than the guest's code.
#[derive(Default)]
pub struct QuickHasher(u64);

impl Hasher for QuickHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u16(&mut self, word: u16) {
        self.write_u64(word.into());
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0 ^ word).wrapping_mul(SCATTER).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub type QuickMap<K, V> = HashMap<K, V, BuildHasherDefault<QuickHasher>>;
type Numbers<T> = QuickMap<T, u32>;

/// What a return address stands for.
#[derive(Clone, Copy)]
struct Link {
    /// The node to return to, and the block that has made the call.
    caller: u32,
    block: u32,
}

impl Link {
    const NONE: Self = Self { caller: ROOT, block: NO_BLOCK };
}

/// Where a CPU stands while another one runs.
#[derive(Clone, Copy)]
struct Paused {
    caller: u32,
    link: Link,
    node: u32,
    block: u32,
    /// Its tasks that are between their own marks.
    measuring: u32,
}

pub struct Tree {
    blocks: Numbers<Block>,
    /// By block: its addresses.
    extents: Vec<Range<u64>>,
    nodes: Vec<Node>,
    /// By key.
    children: Numbers<u64>,
    /// By a hash of its place: where a return address lies, and what it stands for.
    frames: Box<[(u64, Link); SLOTS]>,
    /// What the link register holds.
    link: Link,
    /// A bit for each CPU that has loaded the link of its next task, and has yet to arrive there.
    switching: u16,
    /// The call that the running code is under.
    caller: u32,
    /// The latest to have run.
    node: u32,
    /// The block that is running, until it has made its call or its return.
    block: u32,
    /// The tasks that are between the marks for all CPUs, or between those for the running one.
    measuring: u32,
    /// Of those, the first kind.
    measuring_all: u32,
    cpu: usize,
    paused: [Paused; MAX_CPUS],
    has_overflowed: bool,
}

impl Tree {
    pub fn new() -> Self {
        Self {
            blocks: Numbers::default(),
            extents: Vec::new(),
            nodes: vec![Node::ROOT],
            children: Numbers::default(),
            frames: Box::new([(0, Link::NONE); SLOTS]),
            link: Link::NONE,
            switching: 0,
            caller: ROOT,
            node: ROOT,
            block: NO_BLOCK,
            measuring: 0,
            measuring_all: 0,
            cpu: 0,
            paused: [Paused {
                caller: ROOT,
                link: Link::NONE,
                node: ROOT,
                block: NO_BLOCK,
                measuring: 0,
            }; MAX_CPUS],
            has_overflowed: false,
        }
    }

    pub fn number_of(&mut self, block: Block) -> u32 {
        if self.blocks.len() >= MAX_BLOCKS {
            self.has_overflowed = true;
            return 0;
        }
        *self.blocks.entry(block).or_insert_with_key(|Block { address, sizes, .. }| {
            let length: u64 = sizes.iter().copied().map(u64::from).sum();
            self.extents.push(*address..address.wrapping_add(length));
            self.extents.len() as u32 - 1
        })
    }

    pub fn start(&mut self, is_for_all_cpus: bool) {
        self.measuring = self.measuring.saturating_add(1);
        self.measuring_all = self.measuring_all.saturating_add(is_for_all_cpus.into());
    }

    pub fn stop(&mut self, is_for_all_cpus: bool) {
        self.measuring_all = self.measuring_all.saturating_sub(is_for_all_cpus.into());
        self.measuring = self.measuring.saturating_sub(1).max(self.measuring_all);
    }

    pub fn switch_to(&mut self, cpu: usize) {
        let Self { caller, link, node, block, measuring, measuring_all, .. } = *self;
        self.paused[self.cpu] =
            Paused { caller, link, node, block, measuring: measuring - measuring_all };
        let Paused { caller, link, node, block, measuring } = self.paused[cpu];
        (self.cpu, self.caller, self.node, self.block) = (cpu, caller, node, block);
        (self.link, self.measuring) = (link, measuring.saturating_add(measuring_all));
    }

    /// None unless it is being counted.
    pub fn running_node(&self) -> Option<u32> {
        (self.measuring > 0).then_some(self.node)
    }

    #[inline(always)]
    pub fn run_in_kernel(&mut self, block: u32) {
        self.block = block;
        if self.measuring > 0 {
            let (key, next) = (self.key_of(block), self.latest().next);
            let guess = self.at(next);
            if guess.key != key {
                return self.run_unexpected(key);
            }
            guess.runs += 1;
            self.node = next;
        }
    }

    /// Calls are not followed there, and the kernel is entered with an empty stack.
    pub fn run_in_user_space(&mut self, block: u32) {
        self.caller = ROOT;
        self.run_in_kernel(block);
    }

    /// QEMU before 8.0 also calls back for a block that has long ended, when one of its own helpers
    /// touches memory.
    fn ends(&mut self, block: u32) -> bool {
        let is_running = self.block == block;
        if is_running {
            self.block = NO_BLOCK;
        }
        is_running
    }

    #[inline(always)]
    pub fn call(&mut self, block: u32, place: u64) {
        if self.ends(block) {
            self.call_by_link(block);
            self.save_link(place);
        }
    }

    #[inline(always)]
    pub fn call_by_link(&mut self, block: u32) {
        self.link = Link { caller: self.caller, block };
        let key = self.key_of(block);
        if self.latest().key != key {
            self.move_to(key);
        }
        if self.latest().depth <= MAX_DEPTH {
            self.caller = self.node;
        }
    }

    /// A new task returns from a call that it has never made.
    pub fn return_from(&mut self, block: u32, place: u64) {
        if self.ends(block) {
            self.restore_link(place);
            self.return_by_link();
        }
    }

    pub fn return_by_link(&mut self) {
        self.caller = self.link.caller;
    }

    pub fn save_link(&mut self, place: u64) {
        self.frames[slot_of(place)] = (place, self.link);
    }

    pub fn restore_link(&mut self, place: u64) {
        let frame = &mut self.frames[slot_of(place)];
        self.link = if frame.0 == place { frame.1 } else { Link::NONE };
        frame.0 = if frame.0 == place { 0 } else { frame.0 };
    }

    pub fn switch_link(&mut self, place: u64) {
        self.restore_link(place);
        self.switching |= 1 << self.cpu;
    }

    /// Before a block. A new task may find the link of a dead one, whose structure it has got.
    pub fn check_switch(&mut self, block: u32) {
        if self.switching >> self.cpu & 1 == 1 && self.caller == self.link.caller {
            let extent = |block: u32| self.extents.get(block as usize);
            if extent(self.link.block).map(|it| it.end) != extent(block).map(|it| it.start) {
                self.caller = ROOT;
            }
            self.switching &= !(1 << self.cpu);
        }
    }

    fn key_of(&self, block: u32) -> u64 {
        u64::from(self.caller) << 32 | u64::from(block)
    }

    /// `number` is `ROOT`, or comes from a node or from the tree's own fields.
    #[inline(always)]
    fn at(&mut self, number: u32) -> &mut Node {
        // SAFETY: those hold only numbers that `attach` has given out, and no node is ever removed.
        unsafe { self.nodes.get_unchecked_mut(number as usize) }
    }

    fn latest(&mut self) -> &mut Node {
        self.at(self.node)
    }

    #[inline(never)]
    fn run_unexpected(&mut self, key: u64) {
        self.attach(key);
        self.latest().runs += 1;
    }

    #[inline(never)]
    fn move_to(&mut self, key: u64) {
        let next = self.latest().next;
        if self.at(next).key == key { self.node = next } else { self.attach(key) }
    }

    fn attach(&mut self, key: u64) {
        let next = match self.children.get(&key) {
            Some(&node) => node,
            None if self.nodes.len() >= MAX_NODES => {
                self.has_overflowed = true;
                ROOT
            }
            None => {
                let (node, depth) = (self.nodes.len() as u32, self.at(self.caller).depth + 1);
                self.nodes.push(Node { key, depth, ..Node::ROOT });
                self.children.insert(key, node);
                node
            }
        };
        self.latest().next = next;
        self.node = next;
    }

    /// Its lines, with those that `more` gives for the nodes' numbers. The next case starts from
    /// nothing, but with the blocks that QEMU has translated.
    pub fn end_case(&mut self, more: impl FnOnce(&[u32]) -> Option<String>) -> String {
        let (lines, numbers) = self.lines();
        let more = more(&numbers).filter(|_| !self.has_overflowed);
        let text = more.map_or("overflow\n".to_owned(), |more| lines + &more + "end\n");
        let Self { blocks, extents, cpu, .. } = std::mem::replace(self, Self::new());
        (self.has_overflowed, self.cpu) = (blocks.len() >= MAX_BLOCKS, cpu);
        (self.blocks, self.extents) = (blocks, extents);
        text
    }

    fn lines(&self) -> (String, Vec<u32>) {
        let mut is_needed = Vec::from_iter(self.nodes.iter().map(|node| node.runs > 0));
        for (number, node) in self.nodes.iter().enumerate().skip(1).rev() {
            is_needed[node.parent()] |= is_needed[number];
        }
        // By number: each block until it is written, and then its number in the text.
        let (mut unwritten, mut blocks) =
            (vec![None; self.blocks.len() + 1], vec![0; self.blocks.len() + 1]);
        self.blocks.iter().for_each(|(block, &number)| unwritten[number as usize] = Some(block));
        let (mut text, mut nodes, mut written) = (String::new(), vec![0; self.nodes.len()], (0, 0));
        for (number, node) in self.nodes.iter().enumerate().skip(1).filter(|it| is_needed[it.0]) {
            if let Some(block) = unwritten[node.block()].take() {
                block.write_to(&mut text);
                (blocks[node.block()], written.0) = (written.0, written.0 + 1);
            }
            let (parent, block) = (nodes[node.parent()], blocks[node.block()]);
            let _ = writeln!(text, "node {parent:x} {block:x} {:x}", node.runs);
            written.1 += 1;
            nodes[number] = written.1;
        }
        (text, nodes)
    }
}

impl Block {
    fn write_to(&self, text: &mut String) {
        let _ = write!(text, "block {:x} ", self.address);
        self.sizes.iter().for_each(|size| _ = write!(text, "{:x}", size & 0xf));
        text.push(' ');
        self.bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
        text.push('\n');
    }
}

/// The words of one page stay neighbours, so that they share the host's cache lines.
fn slot_of(place: u64) -> usize {
    let page = (place >> 12).wrapping_mul(SCATTER) >> (u64::BITS - SLOTS.ilog2());
    (page + (place >> 3)) as usize % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_of<const N: usize>() -> (Tree, [u32; N]) {
        let mut tree = Tree::new();
        let block = |at: usize| Block { address: 16 * at as u64, sizes: vec![1, 5], bytes: vec![] };
        let blocks = std::array::from_fn(|at| tree.number_of(block(at)));
        (tree, blocks)
    }

    fn text_of(tree: &mut Tree) -> String {
        tree.end_case(|_| Some(String::new()))
    }

    #[test]
    fn each_cpu_has_its_own_callers_and_may_have_its_own_marks() {
        let (mut tree, [calling, called]) = tree_of();
        tree.start(false);
        tree.run_in_kernel(calling);
        tree.call(calling, 0x1000);
        tree.switch_to(1);
        tree.run_in_kernel(called);
        assert_eq!(tree.running_node(), None);
        tree.start(true);
        tree.run_in_kernel(called);
        tree.switch_to(0);
        tree.stop(false);
        tree.run_in_kernel(called);
        tree.stop(true);
        tree.switch_to(1);
        tree.run_in_kernel(called);
        let text = text_of(&mut tree);
        let nodes = Vec::from_iter(text.lines().filter(|it| it.starts_with("node")));
        assert_eq!(nodes, ["node 0 0 1", "node 0 1 1", "node 1 1 1"]);
    }

    #[test]
    fn a_task_that_is_switched_back_in_has_its_own_callers() {
        let (mut tree, [reading, writing, switching, woken]) = tree_of();
        for (system_call, stack) in [(reading, 0x1000), (writing, 0x9000)] {
            tree.run_in_user_space(system_call);
            tree.call(system_call, stack);
            tree.run_in_kernel(switching);
            tree.call(switching, stack - 8);
        }
        tree.run_in_kernel(woken);
        tree.return_from(woken, 0x1000 - 8);
        tree.start(true);
        tree.run_in_kernel(woken);
        tree.run_in_kernel(woken);
        tree.stop(true);
        tree.run_in_kernel(woken);
        assert_eq!(text_of(&mut tree), "block 0 15 \nnode 0 0 0\nblock 30 15 \nnode 1 1 2\nend\n");
        assert_eq!(text_of(&mut tree), "end\n");
    }

    #[test]
    fn a_link_register_leads_back_to_its_own_task_but_not_to_a_dead_ones() {
        let depth_after_arriving_at = |address: u64| {
            let (mut tree, [entering, switching, returning]) = tree_of();
            let arriving = tree.number_of(Block { address, sizes: vec![4], bytes: vec![] });
            tree.call_by_link(entering);
            tree.call_by_link(switching);
            tree.save_link(0x1000);
            tree.run_in_user_space(entering);
            tree.call_by_link(returning);
            tree.switch_link(0x1000);
            tree.return_by_link();
            tree.check_switch(arriving);
            tree.start(true);
            tree.run_in_kernel(arriving);
            tree.latest().depth
        };
        assert_eq!([16 + 6, 0x500].map(depth_after_arriving_at), [2, 1]);
    }

    #[test]
    fn a_late_callback_of_an_earlier_block_leaves_the_caller_as_it_is() {
        let (mut tree, [calling, copying, returning]) = tree_of();
        tree.start(true);
        for _ in 0..3 {
            tree.run_in_kernel(calling);
            tree.call(calling, 0x1000);
            tree.call(calling, 0x2000);
            tree.run_in_kernel(copying);
            tree.return_from(returning, 0x3000);
            tree.run_in_kernel(returning);
            tree.return_from(returning, 0x1000);
        }
        let text = text_of(&mut tree);
        let nodes = Vec::from_iter(text.lines().filter(|it| it.starts_with("node")));
        assert_eq!(nodes, ["node 0 0 3", "node 1 1 3", "node 1 2 3"]);
    }

    #[test]
    fn calls_that_never_return_stop_growing_the_tree() {
        let (mut tree, [block]) = tree_of();
        tree.start(true);
        for place in 1..1000 {
            tree.run_in_kernel(block);
            tree.call(block, 8 * place);
        }
        assert_eq!(text_of(&mut tree).matches("node").count(), MAX_DEPTH as usize + 1);
    }
}
