//! arm64.

use std::ops::Range;

use super::{Arch, Branch, Code, Counting, Image, Kbuild, Kind, Mark, Qemu, word_at};

pub const ARCH: &Arch = &Arch {
    name: "arm64",
    uname: "aarch64",
    debian: "arm64",
    elf_machine: 183,
    page_bytes: None,
    kbuild: Kbuild {
        source_directory: "arch/arm64",
        image_target: "Image",
        config: Some(include_str!("../../../../configs/arm64.config")),
    },
    image: Image {
        has_header: |image| image.get(0x38..0x3c) == Some(b"ARM\x64"),
        may_be_elf: false,
        payload: |_| None,
        least_length,
        release_at: |_| None,
        size: |image| word_at(image, 0x10).map(u64::from),
    },
    qemu: Qemu {
        packages: ["qemu-system-arm", "qemu-system-aarch64-core"],
        // GICv3 when it is emulated, and the host's own under KVM.
        board: "virt,gic-version=max",
        // A server's core, with the LSE atomics. It lacks pointer authentication and SVE, which are
        // slow to emulate.
        cpu: "neoverse-n1",
        cmdline: "console=ttyAMA0 earlycon",
        counted_cmdline: "",
        // Before QEMU 9.1 the board has one UART. Distributions build this one's driver in.
        results_channel: "-chardev file,id=results,path={} -device pci-serial,chardev=results",
        results_port: 0,
        results_need: "CONFIG_SERIAL_8250_PCI=y and CONFIG_PCI_HOST_GENERIC=y",
        oldest_for_smp: 7,
        kvm_flags: &[],
    },
    code: Code {
        alignment: 4,
        // Four of them are `udf #0`.
        trap: 0,
        branch_at,
        absolute_relocations: [258, 257],
        delay_loop: r#"asm volatile("1: subs %w0, %w0, #1; b.ne 1b" : "+r" (turns) : : "cc");"#,
    },
    counting: Counting {
        // `nop`, and `mov wzr, #NUMBER`.
        mark: Mark { code: 0x5280_001f_d503_201f, shift: 37, mask: 0xffff, length: 4 },
        kind_of,
        has_link_register: true,
        is_atomic,
        is_of_the_stack: |bytes| base_of(word_of(bytes)).is_some_and(|it| it == SP || it == FRAME),
        per_cpu_operand,
        globals,
        devices: u64::MAX,
        // All interrupts have the same entry. Linux 5.14 renamed it.
        interrupts: &INTERRUPTS,
        timer_interrupts: &INTERRUPTS,
        other_interrupts: &["ipi_handler", "handle_fasteoi_irq"],
    },
    unparsed_arguments: &["nokaslr"],
};

const INTERRUPTS: [&str; 4] = ["el1h_64_irq", "el0t_64_irq", "el1_irq", "el0_irq"];

/// Registers.
const SHADOW_STACK: u32 = 18;
const FRAME: u32 = 29;
const LINK: u32 = 30;
const SP: u32 = 31;

/// Those that the agent makes without a wrapper.
pub mod syscall {
    use std::ffi::c_long;

    pub const BRK: c_long = 214;
    pub const CLOCK_GETTIME: c_long = 113;
    pub const COPY_FILE_RANGE: c_long = 285;
    pub const EPOLL_CREATE1: c_long = 20;
    pub const EPOLL_CTL: c_long = 21;
    pub const EPOLL_PWAIT: c_long = 22;
    pub const FALLOCATE: c_long = 47;
    pub const FCNTL: c_long = 25;
    pub const FINIT_MODULE: c_long = 273;
    pub const FSTATFS: c_long = 44;
    pub const FUTEX: c_long = 98;
    pub const GETRANDOM: c_long = 278;
    pub const GETRUSAGE: c_long = 165;
    pub const IO_URING_ENTER: c_long = 426;
    pub const IO_URING_SETUP: c_long = 425;
    pub const KEXEC_FILE_LOAD: c_long = 294;
    pub const MADVISE: c_long = 233;
    pub const MEMFD_CREATE: c_long = 279;
    pub const MINCORE: c_long = 232;
    pub const MLOCK: c_long = 228;
    pub const MMAP: c_long = 222;
    pub const MPROTECT: c_long = 226;
    pub const MREMAP: c_long = 216;
    pub const MSGCTL: c_long = 187;
    pub const MSGGET: c_long = 186;
    pub const MSGRCV: c_long = 188;
    pub const MSGSND: c_long = 189;
    pub const MUNLOCK: c_long = 229;
    pub const MUNMAP: c_long = 215;
    pub const PERF_EVENT_OPEN: c_long = 241;
    pub const PRCTL: c_long = 167;
    pub const PREADV: c_long = 69;
    pub const PRLIMIT: c_long = 261;
    pub const PSELECT6: c_long = 72;
    pub const RT_SIGPROCMASK: c_long = 135;
    pub const SCHED_GETAFFINITY: c_long = 123;
    pub const SCHED_SETAFFINITY: c_long = 122;
    pub const SEMCTL: c_long = 191;
    pub const SEMGET: c_long = 190;
    pub const SEMOP: c_long = 193;
    pub const SENDFILE: c_long = 71;
    pub const SETSOCKOPT: c_long = 208;
    pub const SHMAT: c_long = 196;
    pub const SHMCTL: c_long = 195;
    pub const SHMDT: c_long = 197;
    pub const SHMGET: c_long = 194;
    pub const SIGALTSTACK: c_long = 132;
    pub const SPLICE: c_long = 76;
    pub const TIMERFD_CREATE: c_long = 85;
    pub const TIMERFD_SETTIME: c_long = 86;
    pub const TIMER_CREATE: c_long = 107;
    pub const TIMER_DELETE: c_long = 111;
    pub const TIMER_SETTIME: c_long = 110;
}

/// The end of its last section as an EFI program. The kernel's own header counts the BSS too.
fn least_length(image: &[u8]) -> Option<usize> {
    let word = |at: usize| word_at(image, at).map(|it| it as usize);
    let header = word(0x3c).filter(|_| image.starts_with(b"MZ"))?;
    let (sections, optional_header) = (word(header + 4)? >> 16, word(header + 20)? & 0xffff);
    let last = header + 24 + optional_header + 40 * sections.checked_sub(1)?;
    Some(word(last + 16)? + word(last + 20)?)
}

fn word_of(instruction: &[u8]) -> u32 {
    word_at(instruction, 0).unwrap_or_default()
}

/// The register whose number starts at this bit.
fn register(word: u32, bit: u32) -> u32 {
    word >> bit & 31
}

/// Of a load or a store. A literal has none.
fn base_of(word: u32) -> Option<u32> {
    (word & 0x0a00_0000 == 0x0800_0000 && word & 0x3b00_0000 != 0x1800_0000)
        .then(|| register(word, 5))
}

/// `b` or `bl`.
fn branch_at(bytes: &[u8]) -> Option<Branch> {
    let word = word_at(bytes, 0).filter(|it| it & 0x7c00_0000 == 0x1400_0000)?;
    let distance = i64::from((word << 6).cast_signed() >> 4);
    Some(Branch { opcode: (word >> 26) as u8, length: 4, distance })
}

fn kind_of(bytes: &[u8]) -> Kind {
    let word = word_of(bytes);
    let is_pair = word & 0xfe00_0000 == 0xa800_0000;
    // With an immediate offset, scaled or not.
    let is_single = word & 0xff80_0000 == 0xf900_0000 || word & 0xffa0_0000 == 0xf800_0000;
    let is_load = word >> 22 & 1 == 1;
    let offset = match [0, 10].map(|bit| register(word, bit) == LINK) {
        // `bl`, and `blr` with or without pointer authentication.
        _ if word >> 26 == 0b100101 || word & 0xfeff_f000 == 0xd63f_0000 => return Kind::LinkCall,
        _ if word & 0xffff_f000 == 0xd65f_0000 => return Kind::LinkReturn,
        [true, _] if is_pair || is_single => 0,
        [_, true] if is_pair => 8,
        _ => return Kind::Other,
    };
    match register(word, 5) {
        SP | FRAME | SHADOW_STACK if is_load => Kind::RestoresLink { offset },
        SP | FRAME | SHADOW_STACK => Kind::SavesLink { offset },
        // `cpu_switch_to` keeps it in the task's structure. Other code may use it for any data.
        _ if is_single && register(word, 5) == 8 && word >> 10 & 0xfff == 0 => match is_load {
            true => Kind::SwitchesLink,
            false => Kind::SavesLink { offset },
        },
        _ => Kind::Other,
    }
}

/// An LSE instruction, or the store of an exclusive pair.
fn is_atomic(bytes: &[u8]) -> bool {
    let word = word_of(bytes);
    let is_ldapr = word & 0xfc00 == 0xc000;
    let is_operation = word & 0x3f20_0c00 == 0x3820_0000 && !is_ldapr;
    let is_cas = word & 0x3fa0_7c00 == 0x08a0_7c00 || word & 0xbfa0_7c00 == 0x0820_7c00;
    is_operation || is_cas || word & 0x3fc0_0000 == 0x0800_0000
}

/// C keeps the CPU's offset in a register, but the entry code has `adrp`, `add`, `mrs` and `ldr` in a row.
fn per_cpu_operand(bytes: &[u8], before: &[u8], next: u64) -> Option<u64> {
    let before = before.last_chunk::<12>()?;
    let ([adrp, add, mrs], ldr) = ([0, 4, 8].map(|at| word_of(&before[at..])), word_of(bytes));
    let address = register(adrp, 0);
    let is_it = adrp & 0x9f00_0000 == 0x9000_0000
        && add & 0xffc0_03ff == 0x9100_0000 | address << 5 | address
        // `TPIDR_EL1` or `TPIDR_EL2`.
        && [0xd538_d080, 0xd53c_d040].contains(&(mrs & !31))
        && ldr & !31 == 0xf860_6800 | register(mrs, 0) << 16 | address << 5;
    let pages = i64::from((adrp << 8).cast_signed() >> 13) << 2 | i64::from(adrp >> 29 & 3);
    let page = (next.wrapping_sub(16) & !0xfff).wrapping_add_signed(pages << 12);
    is_it.then(|| page + u64::from(add >> 10 & 0xfff))
}

/// With `nokaslr` the image starts at a multiple of 128 MiB, whatever the size of the address space.
fn globals(code: u64, image_bytes: u64) -> Range<u64> {
    let start = code >> 27 << 27;
    start..start.saturating_add(image_bytes)
}
