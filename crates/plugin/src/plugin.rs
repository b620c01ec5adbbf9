//! A TCG plugin that counts a guest's instructions between the agent's marks, with their callers.
//!
//! `build.rs` compiles this directory alone into a shared library, so it may use no crate. It takes
//! these arguments, and without any it only says that it was loaded:
//!
//! - `output=FILE`: where each case's counts go.
//! - `boot=N`: the mark that ends the boot, before which nothing is followed.
//! - `start=N`, `stop=N`, `end=N`: the marks around what is measured, and behind a case.
//! - `cpu-start=N`, `cpu-stop=N`: the marks around what is measured on one CPU.
//! - `globals=FILE`, with several CPUs: where the variables start, in hexadecimal. The first line has
//!   the global ones, and the second the per-CPU ones.

mod coherence;
mod globals;
mod qemu;
mod tree;
mod x86;

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{process, slice};

use coherence::{Access, Caches, MAX_CPUS};
use globals::Globals;
use qemu::{Handle, Id, LOADS_AND_STORES, NO_REGISTERS, OnAccess, OnRun};
use tree::{Block, Tree};
use x86::Kind;

/// A guest must not fill the disk.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

struct Plugin {
    tree: Tree,
    output: File,
    written: usize,
    /// None once it has been seen.
    boot_mark: Option<u32>,
    marks: [(u32, OnRun); 5],
    /// None for a guest with one CPU.
    smp: Option<Smp>,
}

#[derive(Default)]
struct Smp {
    caches: Caches,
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
                    qemu::current_cpu().map(|_| Some(Smp { caches, ..Smp::default() }))?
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
            self.tree.switch_to(cpu);
        }
        smp.caches.advance(instructions);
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
            if plugin.boot_mark.take_if(|mark| x86::kind_of(bytes) == Kind::Mark(*mark)).is_some() {
                qemu::qemu_plugin_reset(id, begin);
            }
        }
    });
}

extern "C" fn on_translation(_: Id, block: Handle) {
    // SAFETY: the handles are those of the block that QEMU is translating.
    with_plugin(|plugin| unsafe {
        let address = qemu::qemu_plugin_tb_vaddr(block);
        let is_kernel = address.cast_signed() < 0;
        if let Some(smp) = &mut plugin.smp {
            smp.current_cpu = smp.current_cpu.or_else(qemu::current_cpu);
        }
        let (mut sizes, mut bytes, mut last) = (Vec::new(), Vec::new(), (Kind::Other, block));
        let (length, mut next) = (qemu::qemu_plugin_tb_n_insns(block), address);
        for index in 0..length {
            let (at, mut buffer) =
                (qemu::qemu_plugin_tb_get_insn(block, index), [0; qemu::MAX_BYTES]);
            let own = qemu::bytes_of(at, &mut buffer);
            last = (x86::kind_of(own), at);
            let is_it = |mark: &&(u32, OnRun)| !is_kernel && last.0 == Kind::Mark(mark.0);
            for &(_, then) in plugin.marks.iter().filter(is_it) {
                qemu::qemu_plugin_register_vcpu_insn_exec_cb(at, then, NO_REGISTERS, 0);
            }
            if plugin.smp.is_some()
                && is_kernel
                && last.0 == Kind::Other
                && !x86::is_of_the_stack(own)
            {
                let then = if x86::is_atomic(own) { on_data::<true> } else { on_data::<false> };
                let (kinds, place) = (LOADS_AND_STORES, (length - index) << 16 | index);
                qemu::qemu_plugin_register_vcpu_mem_cb(at, then, NO_REGISTERS, kinds, place);
            }
            sizes.push(own.len() as u8);
            next = next.wrapping_add(own.len() as u64);
            if plugin.smp.is_some()
                && is_kernel
                && let Some(offset) = x86::per_cpu_operand(own, next)
            {
                let (kinds, offset) = (LOADS_AND_STORES, offset as usize);
                qemu::qemu_plugin_register_vcpu_mem_cb(at, on_per_cpu, NO_REGISTERS, kinds, offset);
            }
            bytes.extend(own.iter().filter(|_| !is_kernel));
        }
        let number = plugin.tree.number_of(Block { address, sizes, bytes }) as usize;
        let on_access: Option<OnAccess> = match last.0 {
            Kind::Call => Some(on_call),
            Kind::IndirectCall => Some(on_indirect_call),
            Kind::Return => Some(on_return),
            Kind::Mark(_) | Kind::Other => None,
        };
        if let Some(then) = on_access.filter(|_| is_kernel) {
            let (at, kinds) = (last.1, LOADS_AND_STORES);
            qemu::qemu_plugin_register_vcpu_mem_cb(at, then, NO_REGISTERS, kinds, number);
        }
        let then = match (is_kernel, plugin.smp.is_some()) {
            (true, false) => on_kernel_block::<false>,
            (true, true) => on_kernel_block::<true>,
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
extern "C" fn on_kernel_block<const IS_SMP: bool>(_: c_uint, block: usize) {
    with_plugin(|plugin| {
        IS_SMP.then(|| plugin.follow_cpu((block >> 32) as u32));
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
        if address.cast_signed() < 0 && address < x86::IMAGE_AND_MODULES.end {
            let (size, instruction) = (1 << qemu::qemu_plugin_mem_size_shift(access), place as u16);
            let own = Access { address, node, instruction, size, is_write, is_atomic: IS_ATOMIC };
            smp.caches.access(own, (place >> 16) as u16);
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
