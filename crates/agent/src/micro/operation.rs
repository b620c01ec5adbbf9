//! What the workloads have in common.

use std::ffi::c_long;
use std::fs::File;
use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::{io, process};

use crate::draw::Draw;
use crate::sys::{self, checked};

/// One turn of a workload.
pub type Operation = Box<dyn FnMut() -> io::Result<()>>;

/// For one round of one task.
pub struct Setting<'a> {
    pub task: usize,
    /// If it is pinned: its own, and the next task's.
    pub cpus: [usize; 2],
    pub state: usize,
    /// For addresses and names, which decide the hash buckets.
    pub draw: &'a mut Draw,
}

impl Setting<'_> {
    /// The state alone decides its length: a longer name takes longer to look up.
    pub fn unique_name(self) -> PathBuf {
        format!("{:07}{:05}{}", process::id(), self.task, self.draw.letters(self.state)).into()
    }
}

pub fn repeating<T>(mut turn: impl FnMut() -> io::Result<T> + 'static) -> Operation {
    Box::new(move || turn().map(drop))
}

pub fn address_of<T: ?Sized>(value: &mut T) -> usize {
    (&raw mut *value).cast::<u8>().expose_provenance()
}

/// A system call. The arguments that are left out are zero.
///
/// # Safety
/// They must be what that call expects.
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> io::Result<usize> {
    let [a, b, c, d, e, f] = std::array::from_fn(|it| arguments.get(it).copied().unwrap_or(0));
    // SAFETY: the caller's.
    checked(unsafe { sys::syscall(number, a, b, c, d, e, f) }).map(|it| it as usize)
}

/// # Safety
/// As for `call`, which must return a new descriptor.
pub unsafe fn open_by<const N: usize>(number: c_long, arguments: [usize; N]) -> io::Result<File> {
    // SAFETY: the caller's.
    unsafe { call(number, arguments).map(|fd| File::from_raw_fd(fd as i32)) }
}

/// Removes a kernel's object that has no descriptor, by this call.
pub struct Removal(pub c_long, pub [usize; 3]);

impl Removal {
    pub fn id(&self) -> usize {
        self.1[0]
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        // SAFETY: such calls take only numbers.
        let _ = unsafe { call(self.0, self.1) };
    }
}
