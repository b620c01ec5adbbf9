//! Everything that the host side knows about x86-64.

/// kbuild's `ARCH`.
pub const KBUILD_ARCH: &str = "x86_64";
pub const SOURCE_DIRECTORY: &str = "arch/x86";
pub const IMAGE_TARGET: &str = "bzImage";
/// Relative to kbuild's output directory.
pub const IMAGE_PATH: &str = "arch/x86/boot/bzImage";

pub const QEMU: &str = "qemu-system-x86_64";
pub const QEMU_BOARD: &str = "pc";

/// x86-64-v2 and the kernel's own features, as far as QEMU 6.2 emulates them. `max` grows with every
/// release, and the kernel's paths change with it.
///
/// With fast string instructions (`erms`, `fsrm`, `fsrs`) the kernel would copy and clear by
/// `rep movsb` and `rep stosb`, which the emulator counts once for every byte.
pub const EMULATED_CPU: &str = "qemu64,family=15,model=107,stepping=1,\
    +ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+abm,+bmi1,+bmi2,+adx,+movbe,+aes,+pclmulqdq,\
    +xsave,+xsaveopt,+fsgsbase,+smep,+smap,+rdrand,+rdtscp,+pdpe1gb,+clflushopt,+clwb,+arat";

/// Arguments that some kernels look for by themselves, early on, and later hand to init as unknown.
pub const UNPARSED_ARGUMENTS: [&str; 24] = [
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
];

/// The console, and a reboot that ends QEMU without ACPI.
pub const GUEST_ARGUMENTS: &str = "console=ttyS0 earlyprintk=serial reboot=t";

/// QEMU's counted TSC ticks once a nanosecond. A guest left to calibrate it gets a slightly
/// different answer on each boot, which would be noise in every result.
pub const COUNTED_GUEST_ARGUMENTS: &str = "tsc=reliable tsc_early_khz=1000000";

/// C that counts the `int` named `turns` down to zero, in two instructions a turn whatever the
/// compiler.
pub const DELAY_LOOP: &str = r#"asm volatile("1: decl %0; jnz 1b" : "+r" (turns));"#;

/// `int3`, which the kernel itself pads its code with.
pub const TRAP: u8 = 0xcc;

/// If the bytes may start with a call or a jump by a 32-bit distance: its length, and the distance
/// from its end.
pub fn branch_at(bytes: &[u8]) -> Option<(usize, i64)> {
    let length = match bytes {
        [0xe8 | 0xe9, ..] => 5,
        [0x0f, 0x80..=0x8f, ..] => 6,
        _ => return None,
    };
    Some((length, i32::from_le_bytes(bytes.get(length - 4..length)?.try_into().ok()?).into()))
}

/// The bytes that a relocation of this type fills with an address. 0 for other types.
pub fn width_of_absolute(relocation: u32) -> usize {
    const R_X86_64_64: u32 = 1;
    const R_X86_64_32: u32 = 10;
    match relocation {
        R_X86_64_64 => 8,
        R_X86_64_32 => 4,
        _ => 0,
    }
}

/// Whether `/proc/cpuinfo` shows hardware virtualisation.
pub fn can_virtualise(cpuinfo: &str) -> bool {
    cpuinfo
        .lines()
        .filter(|line| line.starts_with("flags"))
        .flat_map(str::split_whitespace)
        .any(|flag| flag == "vmx" || flag == "svm")
}

/// Whether the bytes are a bzImage, or an ELF file that could be a `vmlinux`.
pub fn is_kernel_image(bytes: &[u8]) -> bool {
    const ELF_EXECUTABLE: [u8; 2] = [2, 0];
    let is_bzimage = bytes.get(0x202..0x206) == Some(b"HdrS");
    let is_vmlinux = bytes.starts_with(b"\x7fELF")
        && bytes.get(16..18) == Some(&ELF_EXECUTABLE)
        && bytes.windows(14).any(|text| text == b"Linux version ");
    is_bzimage || is_vmlinux
}

/// The packed kernel in a bzImage.
pub fn payload_of(image: &[u8]) -> Option<&[u8]> {
    let word =
        |at: usize| Some(u32::from_le_bytes(image.get(at..at + 4)?.try_into().ok()?) as usize);
    image.get(0x202..).filter(|it| it.starts_with(b"HdrS"))?;
    let start = 512 * (1 + usize::from(image[0x1f1])) + word(0x248)?;
    image.get(start..)?.get(..word(0x24c)?)
}

/// The `uname -r` that a bzImage's header gives, or the banner of a `vmlinux`.
pub fn release_of(image: &[u8]) -> Option<String> {
    const BANNER: &[u8] = b"Linux version ";
    let start = match image.get(0x202..0x210).filter(|it| it.starts_with(b"HdrS")) {
        Some(header) => {
            let offset = usize::from(u16::from_le_bytes([header[12], header[13]]));
            (offset > 0).then_some(0x200 + offset)?
        }
        None => {
            let is_banner = |it: &[u8]| it.starts_with(BANNER) && it[BANNER.len()].is_ascii_digit();
            image.starts_with(b"\x7fELF").then_some(())?;
            image.windows(BANNER.len() + 1).position(is_banner)? + BANNER.len()
        }
    };
    let release = image.get(start..)?.split(|byte| !byte.is_ascii_graphic()).next()?;
    String::from_utf8(release.to_vec()).ok().filter(|it| (1..=64).contains(&it.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flags_line_shows_virtualisation() {
        assert!(can_virtualise("flags\t: fpu vmx sse"));
        assert!(can_virtualise("flags\t: svm"));
        assert!(!can_virtualise("model name: svm\nflags\t: fpu svm_lock"));
    }
}
