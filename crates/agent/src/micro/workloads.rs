//! The kernel paths that `micro` times. A change here needs a new `MICRO_VERSION`.

use std::ffi::{c_int, c_long, c_void};
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::thread;

use super::operation::{Operation, Setting};
use super::{affinity, common, files, io_uring, ipc, memory, tasks};
use crate::draw::Draw;
use crate::sys::{self, BLOCK, checked, page};
use crate::wire::micro::{COMMON_TESTS, FILE_TESTS, IPC_TESTS, MEMORY_TESTS, TASK_TESTS};

pub fn prepare(test: &str, setting: Setting) -> io::Result<Operation> {
    let is_among = |names: &str| names.split(' ').any(|name| name == test);
    Ok(match test {
        "null_syscall" => Box::new(|| checked(sys::getppid()).map(drop)),
        "page_fault" => page_fault(setting.state)?,
        "mmap" => Box::new(|| Region::new(16 * page()).map(drop)),
        "brk" => brk(setting.draw),
        "pread" => {
            let (file, mut page) = (ScratchFile::new(setting)?, [0; BLOCK]);
            Box::new(move || file.handle().read_exact_at(&mut page, 0))
        }
        "pwrite" => {
            let (file, page) = (ScratchFile::new(setting)?, [1; BLOCK]);
            Box::new(move || file.handle().write_all_at(&page, 0))
        }
        "open" => {
            let file = ScratchFile::new(setting)?;
            Box::new(move || file.open_again().map(drop))
        }
        "futex" => {
            let word = FutexWord::new(setting.draw);
            Box::new(move || word.call(sys::FUTEX_WAKE))
        }
        "futex_wait" => futex_wait(FutexWord::new(setting.draw)),
        "poll" => poll()?,
        "eventfd" => {
            let counter = sys::new_eventfd()?;
            write_then_read(counter.try_clone()?, counter)
        }
        "pipe" => {
            let (reader, writer) = io::pipe()?;
            write_then_read(writer, reader)
        }
        "unix_socket" => {
            let (near, far) = UnixStream::pair()?;
            write_then_read(near, far)
        }
        "context_switch" => context_switch()?,
        "yield" => Box::new(|| checked(sys::sched_yield()).map(drop)),
        "migrate" => affinity::migrate(setting.cpus),
        "signal" => signal()?,
        "fork" => Box::new(|| sys::fork_and_wait().map(drop)),
        "proc_stat" => files::pseudo_file("/proc/self/stat"),
        "proc_meminfo" => files::pseudo_file("/proc/meminfo"),
        "sysctl" => files::pseudo_file("/proc/sys/kernel/pid_max"),
        "io_uring_nop" => io_uring::prepare(None)?,
        "io_uring_read" => io_uring::prepare(Some(ScratchFile::new(setting)?.open_again()?))?,
        _ if is_among(FILE_TESTS) => files::prepare(test, setting)?,
        _ if is_among(MEMORY_TESTS) => memory::prepare(test)?,
        _ if is_among(TASK_TESTS) => tasks::prepare(test)?,
        _ if is_among(IPC_TESTS) => ipc::prepare(test)?,
        _ if is_among(COMMON_TESTS) => common::prepare(test, setting)?,
        _ => return Err(io::Error::other("no such test")),
    })
}

/// One page in the working directory, removed afterwards.
struct ScratchFile {
    path: PathBuf,
    file: File,
}

impl ScratchFile {
    fn new(setting: Setting) -> io::Result<Self> {
        let path = setting.unique_name();
        let mut file = File::create_new(&path)?;
        file.write_all(&[1; BLOCK])?;
        Ok(Self { path, file })
    }

    fn handle(&self) -> &File {
        &self.file
    }

    fn open_again(&self) -> io::Result<File> {
        File::open(&self.path)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Anonymous memory, unmapped afterwards.
struct Region {
    start: *mut c_void,
    length: usize,
}

impl Region {
    fn new(length: usize) -> io::Result<Self> {
        Ok(Self { start: sys::map(length, sys::PROT_READ_WRITE)?, length })
    }

    fn start(&self) -> *mut c_void {
        self.start
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        unsafe { sys::munmap(self.start, self.length) };
    }
}

fn page_fault(state: usize) -> io::Result<Operation> {
    // Too few for a huge page.
    const PAGES: usize = 64;
    let (owned, mut next) = (Region::new(PAGES * page())?, 0);
    let mut fault = move || {
        let region = owned.start();
        // SAFETY: the region is this task's own, and the offset lies within it.
        unsafe { region.cast::<u8>().add(next * page()).write_volatile(1) };
        next = (next + 1) % PAGES;
        if next == 0 {
            // SAFETY: the region's contents are never read.
            checked(unsafe { sys::madvise(region, PAGES * page(), sys::MADV_DONTNEED) })?;
        }
        Ok(())
    };
    // Rounds start all over the cycle, so that a short one pays its share of the freeing too.
    (0..state * 37 % PAGES).try_for_each(|_| fault())?;
    Ok(Box::new(fault))
}

fn brk(draw: &mut Draw) -> Operation {
    // Threads share one break, and must all return to the same one. It lies well above the
    // C library's own, which may still grow while the other threads are being started.
    const CLEARANCE: c_long = 64 << 20;
    static FLOOR: OnceLock<c_long> = OnceLock::new();
    // SAFETY: the break never falls below what the allocator uses.
    let set_break = |address: c_long| unsafe { sys::syscall(sys::number::BRK, address) };
    let floor =
        *FLOOR.get_or_init(|| set_break(0) + CLEARANCE) + (draw.below(1024) * page()) as c_long;
    Box::new(move || {
        let raised = floor + page() as c_long;
        if set_break(raised) == raised && set_break(floor) == floor {
            Ok(())
        } else {
            Err(io::Error::other("brk was refused"))
        }
    })
}

/// A zero, at an address that the seed draws.
struct FutexWord(Vec<u32>);

impl FutexWord {
    fn new(draw: &mut Draw) -> Self {
        Self(vec![0; 1 + draw.below(256)])
    }

    /// With a value of 1, and no timeout.
    fn call(&self, operation: c_long) -> io::Result<()> {
        let (word, value, timeout) =
            (&raw const self.0[self.0.len() - 1], 1 as c_long, 0 as c_long);
        // SAFETY: the word outlives the call.
        checked(unsafe { sys::syscall(sys::number::FUTEX, word, operation, value, timeout) })
            .map(drop)
    }
}

/// As for a lock that was released just in time. To sleep as well would measure the scheduler,
/// which `context_switch` does.
fn futex_wait(word: FutexWord) -> Operation {
    Box::new(move || match word.call(sys::FUTEX_WAIT_PRIVATE) {
        Err(error) if error.raw_os_error() == Some(sys::EAGAIN) => Ok(()),
        other => other,
    })
}

fn poll() -> io::Result<Operation> {
    const DESCRIPTORS: usize = 16;
    let pipes: Vec<(PipeReader, PipeWriter)> =
        (0..DESCRIPTORS).map(|_| io::pipe()).collect::<io::Result<_>>()?;
    let mut idle: Vec<sys::PollFd> = pipes
        .iter()
        .map(|(reader, _)| sys::PollFd { fd: reader.as_raw_fd(), events: sys::POLLIN, revents: 0 })
        .collect();
    Ok(Box::new(move || {
        // SAFETY: there is one entry for each pipe, and the closure keeps the pipes open.
        checked(unsafe { sys::poll(idle.as_mut_ptr(), pipes.len() as _, 0) }).map(drop)
    }))
}

/// Eight bytes, which is what an eventfd takes.
fn write_then_read(mut writer: impl Write + 'static, mut reader: impl Read + 'static) -> Operation {
    Box::new(move || {
        let mut message = 1_u64.to_ne_bytes();
        writer.write_all(&message)?;
        reader.read_exact(&mut message)
    })
}

fn context_switch() -> io::Result<Operation> {
    let (mut question_in, question_out) = io::pipe()?;
    let (answer_in, mut answer_out) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        let mut message = [0; 8];
        while question_in.read_exact(&mut message).is_ok() && answer_out.write_all(&message).is_ok()
        {
        }
    })?;
    Ok(write_then_read(question_out, answer_in))
}

fn signal() -> io::Result<Operation> {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: an empty handler is async-signal-safe.
    checked(unsafe { sys::signal(sys::SIGUSR1, do_nothing) })?;
    Ok(Box::new(|| checked(sys::raise(sys::SIGUSR1)).map(drop)))
}
