//! Kernel images, as kbuild makes them and as distributions pack them.

use std::fs;
use std::path::Path;

use goblin::elf::Elf;
use goblin::elf::note::NT_GNU_BUILD_ID;
use memchr::memmem;
use slowhound_model::arch::{self, Arch};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::one_line;
use slowhound_os::process;
use tokio::process::Command;

/// What kbuild may pack a kernel with, by the first two bytes.
const UNPACKERS: [([u8; 2], &str); 7] = [
    ([0x1f, 0x8b], "gzip"),
    ([0xfd, 0x37], "xz"),
    ([0x28, 0xb5], "zstd"),
    ([0x02, 0x21], "lz4"),
    ([0x42, 0x5a], "bzip2"),
    ([0x5d, 0x00], "lzma"),
    ([0x89, 0x4c], "lzop"),
];

/// Whatever packs to more is no kernel.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

const BANNER: &[u8] = b"Linux version ";

pub struct Image {
    pub arch: &'static Arch,
    /// As QEMU and kexec take it.
    pub bytes: Vec<u8>,
}

impl Image {
    /// `origin` is what the user gave.
    pub fn read(path: &Path, origin: &Path) -> Result<Self> {
        let (bytes, origin) = (fs::read(path).or_input_at("read", path)?, origin.display());
        let unpacked = unpacked(zboot_payload(&bytes).unwrap_or(&bytes))
            .map_err(|it| Error::new(it.code, format!("cannot unpack {origin}: {it}")))?;
        let bytes = unpacked.unwrap_or(bytes);
        match arch_of(&bytes) {
            Some(arch) if (arch.image.least_length)(&bytes) > Some(bytes.len()) => {
                Err(Error::input(format!("{origin} is cut short: its header promises more")))
            }
            Some(arch) if arch.image.may_be_elf || Arch::of_elf(&bytes).is_none() => {
                Ok(Self { arch, bytes })
            }
            Some(arch) => {
                Err(Error::input(format!("{origin} is a vmlinux, which {arch} does not boot"))
                    .hint(format_args!("give {}", arch.image_path())))
            }
            None => {
                let targets = arch::ALL.map(|it| it.kbuild.image_target).join(" or ");
                let error = Error::input(format!("{origin} is not a Linux kernel image"));
                Err(error.hint(format_args!(
                    "give kbuild's {targets}, often named vmlinuz-*, or its .deb or .rpm"
                )))
            }
        }
    }

    /// None if the file is no kernel that we can read.
    pub fn at(path: &Path) -> Option<Self> {
        Self::read(path, path).ok()
    }

    /// The `uname -r` that its header gives, or else its banner.
    pub fn release(&self) -> Option<String> {
        let in_banner = || {
            let mut starts = memmem::find_iter(&self.bytes, BANNER).map(|it| it + BANNER.len());
            starts.find(|&it| self.bytes.get(it).is_some_and(u8::is_ascii_digit))
        };
        let start = (self.arch.image.release_at)(&self.bytes).or_else(in_banner)?;
        let release = self.bytes.get(start..)?.split(|byte| !byte.is_ascii_graphic()).next()?;
        String::from_utf8(release.to_vec()).ok().filter(|it| (1..=64).contains(&it.len()))
    }

    /// In hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        const NOTE: &[u8] = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0";
        let unpacked = (self.arch.image.payload)(&self.bytes).and_then(|it| unpacked(it).ok()?);
        let kernel = unpacked.as_ref().unwrap_or(&self.bytes);
        if let Ok(elf) = Elf::parse(kernel) {
            let mut notes = elf.iter_note_headers(kernel)?.map_while(std::result::Result::ok);
            let note = notes.find(|it| it.name == "GNU" && it.n_type == NT_GNU_BUILD_ID);
            return note.map(|it| hex::encode(it.desc));
        }
        // A flat image has the note, and no table that leads to it. The vDSOs have theirs too, but
        // each lies behind an ELF header in its own page.
        let is_own = |at: &usize| !kernel[at & !0xfff..].starts_with(b"\x7fELF");
        let start = memmem::find_iter(kernel, NOTE).find(is_own)? + NOTE.len();
        kernel.get(start..start + 20).map(hex::encode)
    }
}

fn arch_of(bytes: &[u8]) -> Option<&'static Arch> {
    let of_vmlinux = || Arch::of_elf(bytes).filter(|_| is_vmlinux(bytes));
    arch::ALL.into_iter().find(|it| (it.image.has_header)(bytes)).or_else(of_vmlinux)
}

fn is_vmlinux(elf: &[u8]) -> bool {
    // An executable, or what a relocatable arm64 kernel is linked as.
    let is_linked = elf[16] == 2 || elf[16] == 3 && memmem::find(elf, b"\0.head.text\0").is_some();
    is_linked && memmem::find(elf, BANNER).is_some()
}

/// In an EFI program that unpacks the kernel, as `CONFIG_EFI_ZBOOT` makes it.
fn zboot_payload(bytes: &[u8]) -> Option<&[u8]> {
    let header = bytes.strip_prefix(b"MZ\0\0zimg")?;
    let [start, size] = header.first_chunk::<8>()?.as_chunks().0 else { return None };
    let rest = bytes.get(u32::from_le_bytes(*start) as usize..)?;
    // The unpacker tells if it is cut short.
    Some(rest.get(..u32::from_le_bytes(*size) as usize).unwrap_or(rest))
}

/// None if it is not packed.
fn unpacked(packed: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some((_, program)) = UNPACKERS.iter().find(|it| packed.starts_with(&it.0)) else {
        return Ok(None);
    };
    which::which(program).map_err(|_| Error::lab(format!("{program} is not on PATH")))?;
    // The limit is in blocks of 512 bytes.
    let line = format!(r#"ulimit -f {} && exec {program} -dc < "$0""#, MAX_UNPACKED_BYTES / 512);
    let file = tempfile::NamedTempFile::new().or_lab("cannot make a temporary file")?;
    fs::write(&file, packed).or_lab_at("write", file.path())?;
    let ended = process::capture_blocking(Command::new("sh").args(["-c", &line]).arg(file.path()))?;
    // kbuild may append the size, of which most of them complain once they have written all.
    if packed.ends_with(&(ended.stdout.len() as u32).to_le_bytes()) {
        return Ok(Some(ended.stdout));
    }
    ended.stdout_or(|said| Error::input(format!("{program} failed: {}", one_line(said)))).map(Some)
}
