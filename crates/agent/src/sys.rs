//! The C library's calls that the standard library does not wrap.

use std::ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::{io, ptr};

/// System calls without a wrapper.
#[cfg(target_arch = "x86_64")]
pub mod number {
    use std::ffi::c_long;

    pub const ACCESS: c_long = 21;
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

pub const PAGE: usize = 4096;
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
