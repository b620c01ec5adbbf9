//! x86-64.

use super::{Arch, Branch, Code, Counting, Image, Kbuild, Kind, Mark, Qemu, word_at};

pub const ARCH: &Arch = &Arch {
    name: "x86_64",
    uname: "x86_64",
    debian: "amd64",
    elf_machine: 62,
    page_bytes: Some(4096),
    kbuild: Kbuild { source_directory: "arch/x86", image_target: "bzImage", config: None },
    image: Image {
        has_header,
        may_be_elf: true,
        payload,
        least_length,
        release_at,
        size: |_| None,
    },
    qemu: Qemu {
        packages: ["qemu-system-x86", "qemu-system-x86-core"],
        board: "pc",
        // x86-64-v2 and the kernel's own features, as far as QEMU 6.2 emulates them. With fast string
        // instructions (`erms`, `fsrm`, `fsrs`) the kernel would copy and clear by `rep movsb` and
        // `rep stosb`, which the emulator counts once for every byte.
        cpu: "qemu64,family=15,model=107,stepping=1,\
            +ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+abm,+bmi1,+bmi2,+adx,+movbe,+aes,+pclmulqdq,\
            +xsave,+xsaveopt,+fsgsbase,+smep,+smap,+rdrand,+rdtscp,+pdpe1gb,+clflushopt,+clwb,+arat",
        cmdline: "console=ttyS0 earlyprintk=serial reboot=t",
        // QEMU's counted TSC ticks once a nanosecond. A guest left to calibrate it gets a slightly
        // different answer on each boot, which would be noise in every result.
        counted_cmdline: " tsc=reliable tsc_early_khz=1000000",
        results_channel: "-serial file:{}",
        results_port: 1,
        results_need: "CONFIG_SERIAL_8250=y, with two ports",
        // Older ones hang while the second CPU comes up, or are untried.
        oldest_for_smp: 10,
        kvm_flags: &["vmx", "svm"],
    },
    code: Code {
        alignment: 1,
        // `int3`, which the kernel itself pads its code with.
        trap: 0xcc,
        branch_at,
        absolute_relocations: [10, 1],
        delay_loop: r#"asm volatile("1: decl %0; jnz 1b" : "+r" (turns));"#,
    },
    counting: Counting {
        // `nopl NUMBER(%rax,%rax)`
        mark: Mark { code: 0x0084_1f0f, shift: 32, mask: u32::MAX, length: 8 },
        kind_of,
        has_link_register: false,
        is_atomic,
        is_of_the_stack,
        per_cpu_operand,
        // The image and the modules.
        globals: |_, _| 0xffff_ffff_8000_0000..DEVICES,
        devices: DEVICES,
        interrupts: &["asm_sysvec_", "asm_common_interrupt", "apic_timer_interrupt"],
        timer_interrupts: &[
            "asm_sysvec_apic_timer_interrupt",
            "apic_timer_interrupt",
            "timer_interrupt",
        ],
        other_interrupts: &["common_interrupt"],
    },
    unparsed_arguments: &[
        "nokaslr",
        "no5lvl",
        "pti",
        "nopti",
        "spectre_v2",
        "nospectre_v2",
        "spectre_v2_user",
        "spec_store_bypass_disable",
        "nospec_store_bypass_disable",
        "clearcpuid",
        "setcpuid",
        "noxsave",
        "noxsaves",
        "noxsaveopt",
        "nofxsr",
        "no387",
        "nousershstk",
        "dis_ucode_ldr",
        "tsx",
        "split_lock_detect",
        "mem_encrypt",
        "fred",
        "edd",
        "vga",
    ],
};

/// The fixmap, with each CPU's APIC.
const DEVICES: u64 = 0xffff_ffff_ff00_0000;

/// Those that the agent makes without a wrapper.
pub mod syscall {
    use std::ffi::c_long;

    pub const BRK: c_long = 12;
    pub const CLOCK_GETTIME: c_long = 228;
    pub const COPY_FILE_RANGE: c_long = 326;
    pub const EPOLL_CREATE1: c_long = 291;
    pub const EPOLL_CTL: c_long = 233;
    pub const EPOLL_PWAIT: c_long = 281;
    pub const FALLOCATE: c_long = 285;
    pub const FCNTL: c_long = 72;
    pub const FINIT_MODULE: c_long = 313;
    pub const FSTATFS: c_long = 138;
    pub const FUTEX: c_long = 202;
    pub const GETRANDOM: c_long = 318;
    pub const GETRUSAGE: c_long = 98;
    pub const IO_URING_ENTER: c_long = 426;
    pub const IO_URING_SETUP: c_long = 425;
    pub const KEXEC_FILE_LOAD: c_long = 320;
    pub const MADVISE: c_long = 28;
    pub const MEMFD_CREATE: c_long = 319;
    pub const MINCORE: c_long = 27;
    pub const MLOCK: c_long = 149;
    pub const MMAP: c_long = 9;
    pub const MPROTECT: c_long = 10;
    pub const MREMAP: c_long = 25;
    pub const MSGCTL: c_long = 71;
    pub const MSGGET: c_long = 68;
    pub const MSGRCV: c_long = 70;
    pub const MSGSND: c_long = 69;
    pub const MUNLOCK: c_long = 150;
    pub const MUNMAP: c_long = 11;
    pub const PERF_EVENT_OPEN: c_long = 298;
    pub const PRCTL: c_long = 157;
    pub const PREADV: c_long = 295;
    pub const PRLIMIT: c_long = 302;
    pub const PSELECT6: c_long = 270;
    pub const RT_SIGPROCMASK: c_long = 14;
    pub const SCHED_GETAFFINITY: c_long = 204;
    pub const SCHED_SETAFFINITY: c_long = 203;
    pub const SEMCTL: c_long = 66;
    pub const SEMGET: c_long = 64;
    pub const SEMOP: c_long = 65;
    pub const SENDFILE: c_long = 40;
    pub const SETSOCKOPT: c_long = 54;
    pub const SHMAT: c_long = 30;
    pub const SHMCTL: c_long = 31;
    pub const SHMDT: c_long = 67;
    pub const SHMGET: c_long = 29;
    pub const SIGALTSTACK: c_long = 131;
    pub const SPLICE: c_long = 275;
    pub const TIMERFD_CREATE: c_long = 283;
    pub const TIMERFD_SETTIME: c_long = 286;
    pub const TIMER_CREATE: c_long = 222;
    pub const TIMER_DELETE: c_long = 226;
    pub const TIMER_SETTIME: c_long = 223;
}

fn has_header(image: &[u8]) -> bool {
    image.get(0x202..0x206) == Some(b"HdrS")
}

/// Of a bzImage.
fn setup_bytes(image: &[u8]) -> Option<usize> {
    has_header(image).then(|| 512 * (1 + usize::from(image[0x1f1])))
}

fn payload(image: &[u8]) -> Option<&[u8]> {
    let start = setup_bytes(image)? + word_at(image, 0x248)? as usize;
    image.get(start..)?.get(..word_at(image, 0x24c)? as usize)
}

/// A bzImage's `syssize` is rounded up to 16 bytes. A `vmlinux` ends with its sections' headers.
fn least_length(image: &[u8]) -> Option<usize> {
    let word = |at: usize| word_at(image, at).map(|it| it as usize);
    match setup_bytes(image) {
        Some(setup) => Some(setup + 16 * word(0x1f4)? - 15),
        None => Some(word(0x28)? + 64 * (word(0x3c)? & 0xffff)),
    }
}

fn release_at(image: &[u8]) -> Option<usize> {
    let offset = word_at(image, 0x20c).filter(|_| has_header(image))? as usize >> 16;
    (offset > 0).then_some(0x200 + offset)
}

fn branch_at(bytes: &[u8]) -> Option<Branch> {
    let length = match bytes {
        [0xe8 | 0xe9, ..] => 5,
        [0x0f, 0x80..=0x8f, ..] => 6,
        _ => return None,
    };
    let from_its_end = i64::from(word_at(bytes, length - 4)?.cast_signed());
    Some(Branch { opcode: bytes[0], length, distance: length as i64 + from_its_end })
}

fn kind_of(bytes: &[u8]) -> Kind {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x66 | 0x67 | 0xf2 | 0xf3);
    match bytes[bytes.iter().take_while(is_prefix).count()..] {
        [0xe8, ..] => Kind::Call,
        [0xff, operand, ..] if operand >> 3 & 7 == 2 => Kind::IndirectCall,
        [0xc2 | 0xc3, ..] => Kind::Return,
        _ => Kind::Other,
    }
}

/// With a `lock` prefix, or an `xchg` with memory, which needs none.
fn is_atomic(bytes: &[u8]) -> bool {
    let is_prefix = |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x64..=0x67);
    match bytes[bytes.iter().take_while(is_prefix).count()..] {
        [0xf0, ..] => true,
        [0x86 | 0x87, operand, ..] => operand >> 6 != 3,
        _ => false,
    }
}

/// A `mov` or an `add` from `%gs:`.
fn per_cpu_operand(bytes: &[u8], _: &[u8], next: u64) -> Option<u64> {
    let (start, displacement) = match *bytes.strip_prefix(&[0x65])? {
        [0x48 | 0x4c, 0x03 | 0x8b, operand, a, b, c, d] if operand & 0xc7 == 5 => {
            (next, [a, b, c, d])
        }
        [0x48 | 0x4c, 0x03 | 0x8b, operand, 0x25, a, b, c, d] if operand & 0xc7 == 4 => {
            (0, [a, b, c, d])
        }
        _ => return None,
    };
    Some(start.wrapping_add_signed(i32::from_le_bytes(displacement).into()))
}

/// A `push` or a `pop` of a register, or an operand that goes by `rsp`.
fn is_of_the_stack(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix(&[0x66]).unwrap_or(bytes);
    let (is_r12, bytes) = match bytes {
        [rex @ 0x40..=0x4f, rest @ ..] => (rex & 1 == 1, rest),
        _ => (false, bytes),
    };
    match bytes {
        [0x50..=0x5f] => true,
        [0x0f, _, operand, base, ..] | [0..0x64 | 0x68..0xf0 | 0xf6.., operand, base, ..] => {
            !is_r12 && operand & 7 == 4 && operand >> 6 != 3 && base & 7 == 4
        }
        _ => false,
    }
}
