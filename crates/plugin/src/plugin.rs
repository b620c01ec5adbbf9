//! A TCG plugin that counts a guest's instructions between the agent's marks, with their callers.
//!
//! `build.rs` compiles this directory alone into a shared library, so it may use no crate. It takes
//! these arguments, and without any it only says that it was loaded:
//!
//! - `arch=NAME`: the guest's.
//! - `output=FILE`: where each case's counts go.
//! - `boot=N`: the mark that ends the boot, before which nothing is followed.
//! - `start=N`, `stop=N`, `end=N`: the marks around what is measured, and behind a case.
//! - `cpu-start=N`, `cpu-stop=N`: the marks around what is measured on one CPU.
//! - `globals=FILE`, with several CPUs: where the variables start, in hexadecimal. The first line has
//!   the global ones, and the second the per-CPU ones.
//! - `image-bytes=N`, with several CPUs: the kernel's size in memory, where its architecture needs that.
//! - `seed=N`, with several CPUs: for the lengths of their turns.

#[path = "../../arch/src/architectures/mod.rs"]
mod arch;
mod coherence;
mod globals;
mod qemu;
mod tree;
mod turns;

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{process, slice};

use arch::{Arch, Counting, Kind};
use coherence::{Access, Caches, MAX_CPUS};
use globals::Globals;
use qemu::{Handle, Id, NO_REGISTERS, OnRun};
use tree::{Block, Tree};
use turns::Turns;

/// A guest must not fill the disk.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

struct Plugin {
    arch: &'static Counting,
    tree: Tree,
    output: File,
    written: usize,
    /// None once it has been seen.
    boot_mark: Option<u32>,
    marks: [(u32, OnRun); 5],
    /// None for a guest with one CPU.
    smp: Option<Smp>,
}

struct Smp {
    caches: Caches,
    image_bytes: u64,
    turns: Turns,
    cpu_exit: qemu::CpuExit,
    /// Only the CPUs' thread can look it up.
    current_cpu: Option<&'static AtomicUsize>,
    /// Its values: the latest, and all in the order of their first run.
    running: usize,
    cpus: Vec<usize>,
}

/// A lock would cost more than the counting does.
struct OfOneThread(UnsafeCell<Option<Plugin>>);

// SAFETY: with a counted clock one thread runs all CPUs, and once the plugin is installed only that calls it.
unsafe impl Sync for OfOneThread {}

static PLUGIN: OfOneThread = OfOneThread(UnsafeCell::new(None));

fn with_plugin(work: impl FnOnce(&mut Plugin)) {
    // SAFETY: as above, and no callback calls another.
    unsafe { &mut *PLUGIN.0.get() }.as_mut().map(work);
}

impl Plugin {
    fn of(arguments: &[&str], cpus: c_int) -> Option<Self> {
        let value = |key: &str| arguments.iter().find_map(|it| it.strip_prefix(key));
        let mark = |key: &str, then: OnRun| Some((value(key)?.parse().ok()?, then));
        Some(Self {
            arch: &value("arch=")?.parse::<&Arch>().ok()?.counting,
            tree: Tree::new(),
            output: File::create(value("output=")?).ok()?,
            written: 0,
            boot_mark: Some(value("boot=")?.parse().ok()?),
            marks: [
                mark("start=", on_start)?,
                mark("stop=", on_stop)?,
                mark("end=", on_end)?,
                mark("cpu-start=", on_cpu_start)?,
                mark("cpu-stop=", on_cpu_stop)?,
            ],
            smp: match usize::try_from(cpus).ok()? {
                1 => None,
                ..=MAX_CPUS => {
                    let text = fs::read_to_string(value("globals=")?).ok()?;
                    let mut lists = text.lines().map(|line| {
                        line.split_whitespace().map(|it| u64::from_str_radix(it, 16).ok()).collect()
                    });
                    let caches =
                        Caches::new(Globals::new(lists.next().flatten()?, lists.next().flatten()?));
                    let turns = Turns::new(value("seed=")?.parse().ok()?);
                    let cpu_exit = qemu::current_cpu().and(qemu::cpu_exit())?;
                    let image_bytes = value("image-bytes=")?.parse().ok()?;
                    Some(Smp {
                        caches,
                        image_bytes,
                        turns,
                        cpu_exit,
                        current_cpu: None,
                        running: 0,
                        cpus: Vec::new(),
                    })
                }
                _ => return None,
            },
        })
    }

    /// Before each block, which is where QEMU changes the CPU.
    fn follow_cpu(&mut self, instructions: u32) {
        let Some(smp) = &mut self.smp else { return };
        let now = smp.current_cpu.map_or(0, |it| it.load(Ordering::Relaxed));
        if std::mem::replace(&mut smp.running, now) != now {
            let cpu = smp.cpus.iter().position(|&it| it == now).unwrap_or(smp.cpus.len());
            smp.cpus.extend((cpu == smp.cpus.len()).then_some(now));
            smp.caches.switch_to(cpu);
            smp.turns.begin();
            self.tree.switch_to(cpu);
        }
        smp.caches.advance(instructions);
        if self.tree.running_node().is_some() && smp.turns.run(instructions) {
            smp.end_turn();
        }
    }
}

impl Smp {
    /// Behind the running block. If the other CPUs are idle, this one has the next turn too.
    fn end_turn(&mut self) {
        self.turns.begin();
        // SAFETY: it is QEMU's own pointer to the CPU that has called back.
        unsafe { (self.cpu_exit)(self.running) };
    }
}

/// # Safety
/// Only QEMU may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qemu_plugin_install(
    id: Id,
    info: &qemu::Info,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    if count == 0 {
        println!("loaded");
        process::exit(0);
    }
    // SAFETY: QEMU passes so many strings.
    let arguments = unsafe { slice::from_raw_parts(arguments, count as usize) };
    let arguments = arguments.iter().filter_map(|&it| unsafe { CStr::from_ptr(it) }.to_str().ok());
    let plugin = Plugin::of(&Vec::from_iter(arguments), info.max_cpus);
    let status = c_int::from(plugin.is_none());
    // SAFETY: no CPU runs yet.
    unsafe { *PLUGIN.0.get() = plugin };
    qemu::qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation_in_boot);
    status
}

/// A boot is mostly translation, which callbacks would slow. The reset has QEMU translate anew.
extern "C" fn on_translation_in_boot(id: Id, block: Handle) {
    extern "C" fn begin(id: Id) {
        qemu::qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    }
    // SAFETY: the handles are those of the block that QEMU is translating.
    with_plugin(|plugin| unsafe {
        let is_kernel = qemu::qemu_plugin_tb_vaddr(block).cast_signed() < 0;
        for index in (0..qemu::qemu_plugin_tb_n_insns(block)).filter(|_| !is_kernel) {
            let mut buffer = [0; qemu::MAX_BYTES];
            let bytes = qemu::bytes_of(qemu::qemu_plugin_tb_get_insn(block, index), &mut buffer);
            if plugin.boot_mark.take_if(|it| plugin.arch.mark.is(bytes, *it)).is_some() {
                qemu::qemu_plugin_reset(id, begin);
            }
        }
    });
}

extern "C" fn on_translation(_: Id, block: Handle) {
    // SAFETY: the handles are those of the block that QEMU is translating.
    with_plugin(|plugin| unsafe {
        let (arch, address) = (plugin.arch, qemu::qemu_plugin_tb_vaddr(block));
        let (is_kernel, is_smp) = (address.cast_signed() < 0, plugin.smp.is_some());
        let (mut sizes, mut bytes, mut last) = (Vec::new(), Vec::new(), (Kind::Other, block));
        let length = qemu::qemu_plugin_tb_n_insns(block);
        for index in 0..length {
            let (at, mut buffer) =
                (qemu::qemu_plugin_tb_get_insn(block, index), [0; qemu::MAX_BYTES]);
            let own = qemu::bytes_of(at, &mut buffer);
            last = (if is_kernel { (arch.kind_of)(own) } else { Kind::Other }, at);
            for mark in plugin.marks.iter().filter(|it| !is_kernel && arch.mark.is(own, it.0)) {
                qemu::on_run(at, mark.1, 0);
            }
            match last.0 {
                Kind::SavesLink { offset } => qemu::on_access(at, on_link::<true>, offset.into()),
                Kind::RestoresLink { offset } => {
                    qemu::on_access(at, on_link::<false>, offset.into())
                }
                Kind::SwitchesLink => qemu::on_access(at, on_switch, 0),
                Kind::Other if is_smp && is_kernel && !(arch.is_of_the_stack)(own) => {
                    let then =
                        if (arch.is_atomic)(own) { on_data::<true> } else { on_data::<false> };
                    qemu::on_access(at, then, (length - index) << 16 | index);
                    let next = address.wrapping_add((bytes.len() + own.len()) as u64);
                    if let Some(offset) = (arch.per_cpu_operand)(own, &bytes, next) {
                        qemu::on_access(at, on_per_cpu, offset as usize);
                    }
                }
                _ => {}
            }
            sizes.push(own.len() as u8);
            bytes.extend(own);
        }
        if let Some(smp) = &mut plugin.smp {
            smp.current_cpu = smp.current_cpu.or_else(qemu::current_cpu);
            // The first call is in the kernel's image, where the entry before it need not be.
            if smp.caches.globals.area.is_empty() && [Kind::Call, Kind::LinkCall].contains(&last.0)
            {
                smp.caches.globals.area = (arch.globals)(address, smp.image_bytes);
            }
        }
        let bytes = if is_kernel { Vec::new() } else { bytes };
        let number = plugin.tree.number_of(Block { address, sizes, bytes }) as usize;
        match last {
            (Kind::Call, at) => qemu::on_access(at, on_call, number),
            (Kind::IndirectCall, at) => qemu::on_access(at, on_indirect_call, number),
            (Kind::Return, at) => qemu::on_access(at, on_return, number),
            (Kind::LinkCall, at) => qemu::on_run(at, on_link_call, number),
            (Kind::LinkReturn, at) => qemu::on_run(at, on_link_return, 0),
            _ => {}
        }
        let then = match (is_kernel, is_smp) {
            (true, false) if arch.has_link_register => on_kernel_block::<false, true>,
            (true, true) if arch.has_link_register => on_kernel_block::<true, true>,
            (true, false) => on_kernel_block::<false, false>,
            (true, true) => on_kernel_block::<true, false>,
            (false, false) => on_user_block::<false>,
            (false, true) => on_user_block::<true>,
        };
        qemu::qemu_plugin_register_vcpu_tb_exec_cb(
            block,
            then,
            NO_REGISTERS,
            length << 32 | number,
        );
    });
}

/// `block` has its length above its number.
extern "C" fn on_kernel_block<const IS_SMP: bool, const HAS_LINK: bool>(_: c_uint, block: usize) {
    with_plugin(|plugin| {
        IS_SMP.then(|| plugin.follow_cpu((block >> 32) as u32));
        HAS_LINK.then(|| plugin.tree.check_switch(block as u32));
        plugin.tree.run_in_kernel(block as u32);
    });
}

extern "C" fn on_user_block<const IS_SMP: bool>(_: c_uint, block: usize) {
    with_plugin(|plugin| {
        IS_SMP.then(|| plugin.follow_cpu((block >> 32) as u32));
        plugin.tree.run_in_user_space(block as u32);
    });
}

/// An atomic instruction loads and stores, but fetches its line once, for writing. User addresses
/// are left out, since each process has its own. `place` has the instructions that are left of the
/// block above the number of this one.
extern "C" fn on_data<const IS_ATOMIC: bool>(_: c_uint, access: u32, address: u64, place: usize) {
    with_plugin(|plugin| {
        let Some((smp, node)) = plugin.smp.as_mut().zip(plugin.tree.running_node()) else { return };
        let is_write = qemu::qemu_plugin_mem_is_store(access);
        match (IS_ATOMIC, is_write) {
            (true, false) => return,
            (true, true) => smp.caches.count_atomic(node),
            (false, _) => {}
        }
        if address.cast_signed() < 0 && address < plugin.arch.devices {
            let (size, instruction) = (1 << qemu::qemu_plugin_mem_size_shift(access), place as u16);
            let own = Access { address, node, instruction, size, is_write, is_atomic: IS_ATOMIC };
            if smp.caches.access(own, (place >> 16) as u16) && smp.turns.fetch(is_write) {
                smp.end_turn();
            }
        }
    });
}

extern "C" fn on_per_cpu(_: c_uint, _: u32, address: u64, offset: usize) {
    with_plugin(|plugin| {
        plugin.smp.iter_mut().for_each(|it| it.caches.globals.note_base(address, offset as u64));
    });
}

extern "C" fn on_call(_: c_uint, _: u32, address: u64, block: usize) {
    with_plugin(|plugin| plugin.tree.call(block as u32, address));
}

/// It may also load its target.
extern "C" fn on_indirect_call(cpu: c_uint, access: u32, address: u64, block: usize) {
    if qemu::qemu_plugin_mem_is_store(access) {
        on_call(cpu, access, address, block);
    }
}

extern "C" fn on_return(_: c_uint, _: u32, address: u64, block: usize) {
    with_plugin(|plugin| plugin.tree.return_from(block as u32, address));
}

extern "C" fn on_link_call(_: c_uint, block: usize) {
    with_plugin(|plugin| plugin.tree.call_by_link(block as u32));
}

extern "C" fn on_link_return(_: c_uint, _: usize) {
    with_plugin(|plugin| plugin.tree.return_by_link());
}

/// From QEMU 8.1 a pair of registers is one access. Before, each has its own, and both then stand
/// for the link.
extern "C" fn on_link<const IS_SAVED: bool>(_: c_uint, access: u32, address: u64, offset: usize) {
    let is_whole_pair = qemu::qemu_plugin_mem_size_shift(access) > 3;
    let place = address.wrapping_add(if is_whole_pair { offset as u64 } else { 0 });
    with_plugin(|plugin| match IS_SAVED {
        true => plugin.tree.save_link(place),
        false => plugin.tree.restore_link(place),
    });
}

extern "C" fn on_switch(_: c_uint, _: u32, address: u64, _: usize) {
    with_plugin(|plugin| plugin.tree.switch_link(address));
}

extern "C" fn on_start(_: c_uint, _: usize) {
    with_plugin(|plugin| plugin.tree.start(true));
}

extern "C" fn on_stop(_: c_uint, _: usize) {
    with_plugin(|plugin| plugin.tree.stop(true));
}

extern "C" fn on_cpu_start(_: c_uint, _: usize) {
    with_plugin(|plugin| plugin.tree.start(false));
}

extern "C" fn on_cpu_stop(_: c_uint, _: usize) {
    with_plugin(|plugin| plugin.tree.stop(false));
}

/// Counts that cannot be written are missing from the file, where the host sees it.
extern "C" fn on_end(_: c_uint, _: usize) {
    with_plugin(|plugin| {
        let text = plugin.tree.end_case(|numbers| match &mut plugin.smp {
            Some(smp) => smp.caches.end_case(numbers),
            None => Some(String::new()),
        });
        plugin.written = plugin.written.saturating_add(text.len());
        if plugin.written <= MAX_OUTPUT_BYTES && plugin.output.write_all(text.as_bytes()).is_err() {
            plugin.written = usize::MAX;
        }
    });
}
