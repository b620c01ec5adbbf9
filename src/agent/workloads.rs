//! The kernel paths that `micro` times. A change here needs a new `MICRO_VERSION`.

use std::ffi::{c_int, c_long, c_void};
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{process, ptr, thread};

use crate::sys::{self, PAGE, checked};

/// One turn of a workload.
pub type Operation = Box<dyn FnMut() -> io::Result<()>>;

/// Sets up what task number `task` needs for `test`.
pub fn prepare(test: &str, task: usize) -> io::Result<Operation> {
    Ok(match test {
        "null_syscall" => Box::new(|| checked(sys::getppid()).map(drop)),
        "page_fault" => page_fault()?,
        "mmap" => Box::new(map_and_unmap),
        "brk" => brk(),
        "pread" => {
            let (file, mut page) = (ScratchFile::new(task)?, [0; PAGE]);
            Box::new(move || file.handle().read_exact_at(&mut page, 0))
        }
        "pwrite" => {
            let (file, page) = (ScratchFile::new(task)?, [1; PAGE]);
            Box::new(move || file.handle().write_all_at(&page, 0))
        }
        "open" => {
            let file = ScratchFile::new(task)?;
            Box::new(move || file.open_again().map(drop))
        }
        "futex" => futex(),
        "poll" => poll()?,
        "eventfd" => {
            // SAFETY: the descriptor is new and nobody else owns it.
            let counter = unsafe { File::from_raw_fd(checked(sys::eventfd(0, 0))?) };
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
        "signal" => signal()?,
        "fork" => Box::new(fork_and_wait),
        _ => return Err(io::Error::other("no such test")),
    })
}

/// One page in the working directory, removed afterwards.
struct ScratchFile {
    path: PathBuf,
    file: File,
}

impl ScratchFile {
    fn new(task: usize) -> io::Result<Self> {
        // Of one length whatever the process id: a longer name takes longer to look up.
        let path = PathBuf::from(format!("micro-{:07}-{task:05}", process::id()));
        let mut file = File::create_new(&path)?;
        file.write_all(&[1; PAGE])?;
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

fn map(length: usize) -> io::Result<*mut c_void> {
    let (protection, flags) = (sys::PROT_READ_WRITE, sys::MAP_PRIVATE_ANONYMOUS);
    // SAFETY: the kernel picks the address, so nothing is overwritten.
    let address = unsafe { sys::mmap(ptr::null_mut(), length, protection, flags, -1, 0) };
    checked(address as isize).map(|_| address)
}

fn map_and_unmap() -> io::Result<()> {
    let length = 16 * PAGE;
    let address = map(length)?;
    // SAFETY: nothing refers to the mapping.
    checked(unsafe { sys::munmap(address, length) }).map(drop)
}

fn page_fault() -> io::Result<Operation> {
    // Too few for a huge page.
    const PAGES: usize = 64;
    let (region, mut next) = (map(PAGES * PAGE)?, 0);
    Ok(Box::new(move || {
        // SAFETY: the region is this task's own, and the offset lies within it.
        unsafe { region.cast::<u8>().add(next * PAGE).write_volatile(1) };
        next = (next + 1) % PAGES;
        if next == 0 {
            // SAFETY: the region's contents are never read.
            checked(unsafe { sys::madvise(region, PAGES * PAGE, sys::MADV_DONTNEED) })?;
        }
        Ok(())
    }))
}

fn brk() -> Operation {
    // Threads share one break, and must all return to the same one. It lies well above the
    // C library's own, which may still grow while the other threads are being started.
    const CLEARANCE: c_long = 64 << 20;
    static FLOOR: OnceLock<c_long> = OnceLock::new();
    // SAFETY: the break never falls below what the allocator uses.
    let set_break = |address: c_long| unsafe { sys::syscall(sys::number::BRK, address) };
    let floor = *FLOOR.get_or_init(|| set_break(0) + CLEARANCE);
    Box::new(move || {
        let raised = floor + PAGE as c_long;
        if set_break(raised) == raised && set_break(floor) == floor {
            Ok(())
        } else {
            Err(io::Error::other("brk was refused"))
        }
    })
}

fn futex() -> Operation {
    let word = Box::new(0_u32);
    Box::new(move || {
        let (address, waiters) = (&raw const *word, 1 as c_long);
        // SAFETY: the word lives as long as this closure.
        checked(unsafe { sys::syscall(sys::number::FUTEX, address, sys::FUTEX_WAKE, waiters) })
            .map(drop)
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

fn fork_and_wait() -> io::Result<()> {
    // SAFETY: the child does nothing but exit.
    match checked(unsafe { sys::fork() })? {
        0 => sys::_exit(0),
        child => checked(sys::waitpid(child, &mut 0, 0)).map(drop),
    }
}
