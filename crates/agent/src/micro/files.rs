//! Paths through the VFS and the working directory's file system.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::SystemTime;

use super::operation::{Operation, Setting, address_of, call, repeating};
use crate::sys::{self, BLOCK, checked, number};

const ENTRIES: usize = 32;

/// With a file `a` of one page in it. It is removed afterwards.
struct Directory {
    path: PathBuf,
    file: File,
}

impl Directory {
    fn new(setting: Setting) -> io::Result<Self> {
        let path = setting.unique_name();
        fs::create_dir(&path)?;
        let file = File::create_new(path.join("a"))?;
        file.write_all_at(&[1; BLOCK], 0)?;
        Ok(Self { path, file })
    }

    fn fd(&self) -> usize {
        self.file.as_raw_fd() as usize
    }

    fn with(self, mut operation: impl FnMut(&Self) -> io::Result<()> + 'static) -> Operation {
        Box::new(move || operation(&self))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

pub fn prepare(test: &str, setting: Setting) -> io::Result<Operation> {
    let it = Directory::new(setting)?;
    let [a, b] = ["a", "b"].map(|name| it.path.join(name));
    Ok(match test {
        "stat" => it.with(move |_| a.metadata().map(drop)),
        "stat_deep" => {
            let deep = it.path.join("usr/lib/modules/kernel/fs/ext4");
            fs::create_dir_all(&deep)?;
            it.with(move |_| deep.metadata().map(drop))
        }
        "stat_missing" => it.with(move |_| b.try_exists().map(drop)),
        "access" => {
            let name = CString::new(a.as_os_str().as_encoded_bytes())?;
            // SAFETY: the name outlives the call.
            it.with(move |_| checked(unsafe { sys::access(name.as_ptr(), 4) }).map(drop))
        }
        "readdir" => {
            (0..ENTRIES).try_for_each(|entry| fs::write(it.path.join(entry.to_string()), ""))?;
            it.with(|it| fs::read_dir(&it.path)?.try_for_each(|entry| entry.map(drop)))
        }
        "readlink" => {
            symlink("a", &b)?;
            it.with(move |_| b.read_link().map(drop))
        }
        "rename" => it.with(move |_| fs::rename(&a, &b).and_then(|()| fs::rename(&b, &a))),
        "link" => it.with(move |_| fs::hard_link(&a, &b).and_then(|()| fs::remove_file(&b))),
        "symlink" => it.with(move |_| symlink("a", &b).and_then(|()| fs::remove_file(&b))),
        "create" => it.with(move |_| File::create_new(&b).and_then(|_| fs::remove_file(&b))),
        "mkdir" => it.with(move |_| fs::create_dir(&b).and_then(|()| fs::remove_dir(&b))),
        "chmod" => it.with(move |_| fs::set_permissions(&a, Permissions::from_mode(0o600))),
        _ => return contents(test, it),
    })
}

fn contents(test: &str, it: Directory) -> io::Result<Operation> {
    const F_SETLK: usize = 6;
    const PUNCH_HOLE_KEEPING_SIZE: usize = 3;
    let mut page = [0; BLOCK];
    // SAFETY: each call gets the directory's open file, and buffers of the sizes that it fills.
    Ok(unsafe {
        match test {
            "fstat" => it.with(|it| it.file.metadata().map(drop)),
            "statfs" => {
                it.with(move |it| call(number::FSTATFS, [it.fd(), address_of(&mut page)]).map(drop))
            }
            "utimes" => it.with(|it| it.file.set_modified(SystemTime::UNIX_EPOCH)),
            "dup" => it.with(|it| it.file.try_clone().map(drop)),
            "lseek" => it.with(|it| (&it.file).rewind()),
            "readv" => it.with(move |it| {
                let start = address_of(&mut page);
                let mut parts: [[usize; 2]; 8] =
                    std::array::from_fn(|part| [start + 512 * part, 512]);
                call(number::PREADV, [it.fd(), address_of(&mut parts), parts.len()]).map(drop)
            }),
            "append" => it.with(move |it| {
                (1..=8).try_for_each(|at| it.file.write_all_at(&page, at * BLOCK as u64))?;
                it.file.set_len(BLOCK as u64)
            }),
            "fallocate" => it.with(|it| {
                let mut modes = [0, PUNCH_HOLE_KEEPING_SIZE].into_iter();
                modes.try_for_each(|mode| {
                    call(number::FALLOCATE, [it.fd(), mode, BLOCK, BLOCK]).map(drop)
                })
            }),
            "flock" => it.with(|it| it.file.lock().and_then(|()| it.file.unlock())),
            // A `struct flock` for the whole file: a write lock, and none.
            "posix_lock" => it.with(|it| {
                [[1_u64, 0, 0, 0], [2, 0, 0, 0]].into_iter().try_for_each(|mut lock| {
                    call(number::FCNTL, [it.fd(), F_SETLK, address_of(&mut lock)]).map(drop)
                })
            }),
            "splice" => {
                let (mut reader, writer) = io::pipe()?;
                it.with(move |it| {
                    let (mut offset, pipe) = (0_u64, writer.as_raw_fd() as usize);
                    call(number::SPLICE, [it.fd(), address_of(&mut offset), pipe, 0, BLOCK])?;
                    reader.read_exact(&mut page)
                })
            }
            "sendfile" => {
                let sink = File::options().write(true).open("/dev/null")?;
                it.with(move |it| {
                    let (mut offset, sink) = (0_u64, sink.as_raw_fd() as usize);
                    call(number::SENDFILE, [sink, it.fd(), address_of(&mut offset), BLOCK])
                        .map(drop)
                })
            }
            "copy_file_range" => it.with(|it| {
                let [mut from, mut to] = [0, BLOCK as u64];
                let [from, to] = [&mut from, &mut to].map(address_of);
                call(number::COPY_FILE_RANGE, [it.fd(), from, it.fd(), to, BLOCK]).map(drop)
            }),
            _ => return Err(io::Error::other("no such test")),
        }
    })
}

/// Opens the file and reads what it has.
pub fn pseudo_file(path: &'static str) -> Operation {
    let mut page = [0; BLOCK];
    repeating(move || File::open(path)?.read(&mut page))
}
