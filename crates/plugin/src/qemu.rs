//! The few calls of QEMU's plugin API that the plugin needs. Distributions do not ship its header.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::{ptr, slice};

pub type Id = u64;
pub type Handle = *mut c_void;
pub type OnRun = extern "C" fn(cpu: c_uint, data: usize);
pub type OnAccess = extern "C" fn(cpu: c_uint, access: u32, address: u64, data: usize);
pub type CpuExit = unsafe extern "C" fn(cpu: usize);

/// A callback that neither reads nor writes registers.
pub const NO_REGISTERS: c_int = 0;
const LOADS_AND_STORES: c_int = 3;

/// Of one instruction.
pub const MAX_BYTES: usize = 15;

#[repr(C)]
pub struct Info {
    target: *const c_char,
    versions: [c_int; 2],
    is_system: bool,
    cpus: c_int,
    pub max_cpus: c_int,
}

unsafe extern "C" {
    pub safe fn qemu_plugin_register_vcpu_tb_trans_cb(id: Id, then: extern "C" fn(Id, Handle));

    pub safe fn qemu_plugin_reset(id: Id, then: extern "C" fn(Id));
    pub safe fn qemu_plugin_mem_is_store(access: u32) -> bool;
    pub safe fn qemu_plugin_mem_size_shift(access: u32) -> c_uint;
    pub fn qemu_plugin_tb_n_insns(block: Handle) -> usize;
    pub fn qemu_plugin_tb_vaddr(block: Handle) -> u64;
    pub fn qemu_plugin_tb_get_insn(block: Handle, index: usize) -> Handle;
    pub fn qemu_plugin_register_vcpu_tb_exec_cb(at: Handle, then: OnRun, flags: c_int, data: usize);
    fn qemu_plugin_register_vcpu_insn_exec_cb(at: Handle, then: OnRun, flags: c_int, data: usize);
    fn qemu_plugin_register_vcpu_mem_cb(
        at: Handle,
        then: OnAccess,
        flags: c_int,
        kinds: c_int,
        data: usize,
    );
    fn qemu_plugin_insn_size(instruction: Handle) -> usize;
    /// Before version 3 of the API it takes no buffer, and returns the bytes' address.
    fn qemu_plugin_insn_data(instruction: Handle, buffer: *mut u8, length: usize) -> *const u8;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// QEMU reads it before it calls the plugin. Up to 8.2 it takes at most 1, and later at least 2.
#[unsafe(no_mangle)]
static qemu_plugin_version: AtomicI32 = AtomicI32::new(1);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = choose_version;

extern "C" fn choose_version() {
    if qemu_has(c"qemu_plugin_scoreboard_new") {
        qemu_plugin_version.store(2, Ordering::Relaxed);
    }
}

fn qemu_has(function: &CStr) -> bool {
    // SAFETY: a null handle searches the program.
    !unsafe { dlsym(ptr::null_mut(), function.as_ptr()) }.is_null()
}

/// QEMU's own variable for the CPU that this thread is running. With a counted clock, callbacks are
/// told the CPU that has translated their block instead.
pub fn current_cpu() -> Option<&'static AtomicUsize> {
    // SAFETY: it is a pointer that lives as long as the thread, and only that thread writes it.
    unsafe { dlsym(ptr::null_mut(), c"current_cpu".as_ptr()).cast::<AtomicUsize>().as_ref() }
}

/// QEMU's own function that has a CPU stop before its next block, upon which the next CPU runs.
pub fn cpu_exit() -> Option<CpuExit> {
    // SAFETY: it takes what `current_cpu` holds, and null is none.
    unsafe { std::mem::transmute(dlsym(ptr::null_mut(), c"cpu_exit".as_ptr())) }
}

/// # Safety
/// The instruction must be of the block that is being translated.
pub unsafe fn bytes_of(instruction: Handle, buffer: &mut [u8; MAX_BYTES]) -> &[u8] {
    static COPIES: LazyLock<bool> =
        LazyLock::new(|| qemu_has(c"qemu_plugin_register_vcpu_tb_exec_cond_cb"));
    // SAFETY: both forms of the call give as many bytes as the instruction has.
    unsafe {
        let length = qemu_plugin_insn_size(instruction).min(MAX_BYTES);
        let own = qemu_plugin_insn_data(instruction, buffer.as_mut_ptr(), length);
        if *COPIES { &buffer[..length] } else { slice::from_raw_parts(own, length) }
    }
}

/// # Safety
/// As for `bytes_of`.
pub unsafe fn on_run(instruction: Handle, then: OnRun, data: usize) {
    // SAFETY: the caller's.
    unsafe { qemu_plugin_register_vcpu_insn_exec_cb(instruction, then, NO_REGISTERS, data) }
}

/// # Safety
/// As for `bytes_of`.
pub unsafe fn on_access(instruction: Handle, then: OnAccess, data: usize) {
    // SAFETY: the caller's.
    unsafe {
        qemu_plugin_register_vcpu_mem_cb(instruction, then, NO_REGISTERS, LOADS_AND_STORES, data)
    }
}
