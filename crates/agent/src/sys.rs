//! The C library's calls that the standard library does not wrap.

use std::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;
use std::{io, ptr};

use crate::arch::NATIVE;
pub use crate::arch::syscall as number;

/// For data that is read or written, whatever the size of a page.
pub const BLOCK: usize = 4096;
pub const PROT_NONE: c_int = 0;
pub const PROT_READ: c_int = 0x1;
pub const PROT_READ_WRITE: c_int = 0x3;
pub const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
pub const MADV_DONTNEED: c_int = 4;
pub const MADV_DONTFORK: c_int = 10;
pub const FUTEX_WAKE: c_long = 1;
pub const FUTEX_WAIT_PRIVATE: c_long = 128;
pub const FUTEX_WAKE_PRIVATE: c_long = 129;
pub const EAGAIN: c_int = 11;
pub const POLLIN: i16 = 1;
pub const SIGKILL: c_int = 9;
pub const SIGUSR1: c_int = 10;
pub const SIGTERM: c_int = 15;
pub const RLIMIT_NOFILE: c_int = 7;
pub const RB_AUTOBOOT: c_int = 0x0123_4567;
pub const RB_KEXEC: c_int = 0x4558_4543;
pub const O_EXCL: c_int = 0o200;
pub const RNDADDENTROPY: c_ulong = 0x4008_5203;
pub const RNDRESEEDCRNG: c_ulong = 0x5207;
pub const SIOCSIFFLAGS: c_ulong = 0x8914;
pub const SIOCSIFADDR: c_ulong = 0x8916;
pub const SIOCSIFNETMASK: c_ulong = 0x891c;
pub const SIOCSIFMTU: c_ulong = 0x8922;
pub const SIOCSIFHWADDR: c_ulong = 0x8924;
pub const SIOCADDRT: c_ulong = 0x890b;
pub const RTF_UP: u16 = 1;
pub const RTF_GATEWAY: u16 = 2;
pub const ARPHRD_ETHER: u16 = 1;
pub const AF_INET: u16 = 2;
pub const IFF_UP: u16 = 1;
pub const IFF_MULTICAST: u16 = 0x1000;
const PR_SET_PDEATHSIG: c_int = 1;
pub const WNOHANG: c_int = 1;
pub const MAP_SHARED: c_int = 1;
pub const SWAP_FLAG_PREFER: c_int = 0x8000;
pub const NOBODY: u32 = 65_534;
pub const ENOEXEC: c_int = 8;
pub const ENODEV: c_int = 19;

#[repr(C)]
pub struct PollFd {
    pub fd: c_int,
    pub events: i16,
    pub revents: i16,
}

unsafe extern "C" {
    pub safe fn _exit(status: c_int) -> !;
    pub safe fn clock_getres(clock: c_int, resolution: &mut [i64; 2]) -> c_int;
    pub safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    pub safe fn close(fd: c_int) -> c_int;
    safe fn eventfd(initial: c_uint, flags: c_int) -> c_int;
    pub safe fn getauxval(kind: c_ulong) -> c_ulong;
    pub safe fn geteuid() -> c_uint;
    pub safe fn getppid() -> c_int;
    pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub safe fn raise(signal: c_int) -> c_int;
    pub safe fn reboot(command: c_int) -> c_int;
    pub safe fn sched_yield() -> c_int;
    pub safe fn setsid() -> c_int;
    pub safe fn sync();
    pub safe fn tcdrain(fd: c_int) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
    pub safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    pub fn access(path: *const c_char, mode: c_int) -> c_int;
    pub fn fork() -> c_int;
    pub fn getifaddrs(list: *mut *mut c_void) -> c_int;
    pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    pub fn klogctl(action: c_int, buffer: *mut u8, length: c_int) -> c_int;
    pub fn madvise(address: *mut c_void, length: usize, advice: c_int) -> c_int;
    pub fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
    pub fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_void,
    ) -> c_int;
    pub fn munmap(address: *mut c_void, length: usize) -> c_int;
    pub fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    pub fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> isize;
    pub fn swapoff(path: *const c_char) -> c_int;
    pub fn swapon(path: *const c_char, flags: c_int) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn umount(target: *const c_char) -> c_int;
}

/// In bytes. It is a constant where it can be, since timed loops use it.
#[inline(always)]
pub fn page() -> usize {
    const AT_PAGESZ: c_ulong = 6;
    static SIZE: LazyLock<usize> = LazyLock::new(|| getauxval(AT_PAGESZ) as usize);
    NATIVE.page_bytes.unwrap_or_else(|| *SIZE)
}

/// Turns C's "-1 and errno" into a result.
pub fn checked<T: PartialEq + From<i8>>(value: T) -> io::Result<T> {
    if value == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(value) }
}

/// Anonymous memory, where the kernel chooses.
pub fn map(length: usize, protection: c_int) -> io::Result<*mut c_void> {
    // SAFETY: the kernel picks the address, so nothing is overwritten.
    let start = unsafe { mmap(ptr::null_mut(), length, protection, MAP_PRIVATE_ANONYMOUS, -1, 0) };
    checked(start as isize).map(|_| start)
}

/// Returns the id that the child had.
pub fn fork_and_wait() -> io::Result<c_int> {
    // SAFETY: the child does nothing but exit.
    match checked(unsafe { fork() })? {
        0 => _exit(0),
        child => checked(waitpid(child, &mut 0, 0)),
    }
}

/// It stays open across an exec.
pub fn new_eventfd() -> io::Result<File> {
    // SAFETY: the descriptor is new and nobody else owns it.
    Ok(unsafe { File::from_raw_fd(checked(eventfd(0, 0))?) })
}

/// Says what was being done when an error came.
pub fn while_doing(what: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Ends the calling process when its parent ends.
pub fn die_with_parent() -> io::Result<()> {
    // SAFETY: this option takes one integer.
    checked(unsafe { prctl(PR_SET_PDEATHSIG, SIGKILL as c_ulong) }).map(drop)
}
