//! One request at a time through an io_uring, as io_uring_setup(2) and io_uring_enter(2) describe it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use super::memory::map;
use super::operation::{Operation, address_of, call, open_by, repeating};
use crate::sys::{self, BLOCK, number};

/// Places among the words of `io_uring_params`, each of which holds an offset in a ring.
const SUBMISSION_TAIL: usize = 11;
const COMPLETION_HEAD: usize = 20;
const COMPLETIONS: usize = 25;

const OFFSET_OF_COMPLETIONS: usize = 0x800_0000;
const OFFSET_OF_ENTRIES: usize = 0x1000_0000;
const OPCODE_READ: u64 = 22;
const ENTER_GETEVENTS: usize = 1;

/// Without a file, a request does nothing. With one, it reads the first page.
pub fn prepare(file: Option<File>) -> io::Result<Operation> {
    let mut params = [0_u32; 30];
    // SAFETY: those are as many words as the structure has.
    let ring = unsafe { open_by(number::IO_URING_SETUP, [1, address_of(&mut params)]) };
    // A sysctl or a seccomp filter may forbid it.
    let ring = ring.map_err(|error| io::Error::new(io::ErrorKind::Unsupported, error))?;
    let [submissions, completions, entries] = [0, OFFSET_OF_COMPLETIONS, OFFSET_OF_ENTRIES]
        .map(|offset| map(BLOCK, sys::MAP_SHARED as usize, ring.as_raw_fd(), offset));
    let (submissions, completions, entries, mut page) =
        (submissions?, completions?, entries?, [0_u8; BLOCK]);
    // SAFETY: the kernel has said where these words lie, and the page outlives each request.
    Ok(repeating(move || unsafe {
        let word = |ring: usize, offset: u32| {
            AtomicU32::from_ptr(with_exposed_provenance_mut(ring + offset as usize))
        };
        if let Some(file) = &file {
            let read = [
                OPCODE_READ | (file.as_raw_fd() as u64) << 32,
                0,
                address_of(&mut page) as u64,
                BLOCK as u64,
            ];
            with_exposed_provenance_mut::<[u64; 4]>(entries.id()).write_volatile(read);
        }
        word(submissions.id(), params[SUBMISSION_TAIL]).fetch_add(1, Ordering::Release);
        call(number::IO_URING_ENTER, [ring.as_raw_fd() as usize, 1, 1, ENTER_GETEVENTS])?;
        // The ring has two completions of 16 bytes, with the result behind the first 8.
        let head = word(completions.id(), params[COMPLETION_HEAD]).fetch_add(1, Ordering::AcqRel);
        let result = word(completions.id(), params[COMPLETIONS] + 16 * (head % 2) + 8);
        match result.load(Ordering::Acquire).cast_signed() {
            error @ ..0 => Err(io::Error::from_raw_os_error(-error)),
            _ => Ok(()),
        }
    }))
}
