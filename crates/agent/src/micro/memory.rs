//! Paths through mappings and page faults.

use std::io;
use std::os::fd::AsRawFd;

use super::operation::{Operation, Removal, address_of, call, open_by, repeating};
use crate::sys::{self, number, page};

/// Too few for a huge page.
const PAGES: usize = 16;

const READ: usize = sys::PROT_READ as usize;
const READ_WRITE: usize = sys::PROT_READ_WRITE as usize;
const SHARED: usize = 0x1;
const PRIVATE: usize = 0x2;
const ANONYMOUS: usize = 0x20;
const POPULATE: usize = 0x8000;
const MREMAP_TO_A_FIXED_PLACE: usize = 3;

fn region_bytes() -> usize {
    PAGES * page()
}

/// Readable, writable, and unmapped afterwards.
pub fn map(length: usize, flags: usize, fd: i32, offset: usize) -> io::Result<Removal> {
    // SAFETY: the kernel picks the address.
    let start = unsafe { call(number::MMAP, [0, length, READ_WRITE, flags, fd as usize, offset]) }?;
    Ok(Removal(number::MUNMAP, [start, length, 0]))
}

/// # Safety
/// The start must be that of a writable region that nothing else uses.
unsafe fn touch(start: usize, is_writing: bool) {
    for byte in
        (start..start + region_bytes()).step_by(page()).map(std::ptr::with_exposed_provenance_mut)
    {
        let byte: *mut u8 = byte;
        // SAFETY: the caller's.
        unsafe { if is_writing { byte.write_volatile(1) } else { _ = byte.read_volatile() } };
    }
}

/// Each operation faults all the pages in, and drops them from the page table.
fn faults(region: Removal, is_writing: bool) -> Operation {
    // SAFETY: the region is this task's own.
    repeating(move || unsafe {
        touch(region.id(), is_writing);
        call(number::MADVISE, [region.id(), region_bytes(), sys::MADV_DONTNEED as usize])
    })
}

pub fn prepare(test: &str) -> io::Result<Operation> {
    let anonymous = |length: usize| map(length, PRIVATE | ANONYMOUS, -1, 0);
    // SAFETY: every call is about a region of this task's own, which outlives it.
    Ok(unsafe {
        let of_file = |flags: usize| {
            let file = open_by(number::MEMFD_CREATE, [c"micro".as_ptr() as usize])?;
            io::Write::write_all(&mut &file, &vec![1; region_bytes()])?;
            map(region_bytes(), flags, file.as_raw_fd(), 0)
        };
        let touched = || anonymous(region_bytes()).inspect(|it| touch(it.id(), true));
        match test {
            "zero_fault" => faults(anonymous(region_bytes())?, false),
            "shared_fault" => faults(of_file(SHARED)?, true),
            "file_fault" => faults(of_file(PRIVATE)?, false),
            "cow_fault" => faults(of_file(PRIVATE)?, true),
            "populate" => repeating(|| map(region_bytes(), PRIVATE | ANONYMOUS | POPULATE, -1, 0)),
            // The middle page splits the mapping, and joins it again.
            "mprotect" => {
                let region = touched()?;
                repeating(move || {
                    call(number::MPROTECT, [region.id() + region_bytes() / 2, page(), READ])?;
                    call(number::MPROTECT, [region.id() + region_bytes() / 2, page(), READ_WRITE])
                })
            }
            // The region never has a hole, in which another thread's mapping could land.
            "mremap" => {
                const KEEPING_THE_OLD: usize = 4;
                let (one, other) = (touched()?, anonymous(region_bytes())?);
                let flags = MREMAP_TO_A_FIXED_PLACE | KEEPING_THE_OLD;
                let to = move |from: usize, to: usize| {
                    call(number::MREMAP, [from, region_bytes(), region_bytes(), flags, to])
                };
                to(one.id(), other.id())
                    .map_err(|_| io::Error::from(io::ErrorKind::Unsupported))?;
                repeating(move || to(other.id(), one.id()).and_then(|_| to(one.id(), other.id())))
            }
            "mlock" => {
                let region = touched()?;
                repeating(move || {
                    call(number::MLOCK, [region.id(), 4 * page()])?;
                    call(number::MUNLOCK, [region.id(), 4 * page()])
                })
            }
            "mincore" => {
                let (region, mut resident) = (touched()?, [0_u8; PAGES]);
                repeating(move || {
                    call(number::MINCORE, [region.id(), region_bytes(), address_of(&mut resident)])
                })
            }
            "memfd" => repeating(|| open_by(number::MEMFD_CREATE, [c"micro".as_ptr() as usize])),
            "shm" => {
                let segment = Removal(
                    number::SHMCTL,
                    [call(number::SHMGET, [0, region_bytes(), 0o600])?, 0, 0],
                );
                repeating(move || call(number::SHMDT, [call(number::SHMAT, [segment.id()])?]))
            }
            _ => return Err(io::Error::other("no such test")),
        }
    })
}
