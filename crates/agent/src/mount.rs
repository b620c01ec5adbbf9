//! Mounting, with options as mount(8) takes them.

use std::ffi::{CString, c_ulong};
use std::time::Duration;
use std::{fs, io, thread};

use crate::sys::{self, checked, while_doing};

/// The options that are flags of the system call. The file system reads the others.
const FLAGS: [(&str, c_ulong); 12] = [
    ("defaults", 0),
    ("ro", 1),
    ("nosuid", 1 << 1),
    ("nodev", 1 << 2),
    ("noexec", 1 << 3),
    ("sync", 1 << 4),
    ("dirsync", 1 << 7),
    ("noatime", 1 << 10),
    ("nodiratime", 1 << 11),
    ("relatime", 1 << 21),
    ("strictatime", 1 << 24),
    ("lazytime", 1 << 25),
];

pub fn mount(source: &str, target: &str, kind: &str, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    let (mut flags, mut own) = (0, Vec::new());
    for option in options.split(',').filter(|option| !option.is_empty()) {
        match FLAGS.iter().find(|flag| flag.0 == option) {
            Some(flag) => flags |= flag.1,
            None => own.push(option),
        }
    }
    let [c_source, c_target, c_kind, data] =
        [source, target, kind, &own.join(",")].map(CString::new);
    let (c_source, c_target, c_kind, data) = (c_source?, c_target?, c_kind?, data?);
    // SAFETY: the strings outlive the call.
    let status = unsafe {
        sys::mount(
            c_source.as_ptr(),
            c_target.as_ptr(),
            c_kind.as_ptr(),
            flags,
            data.as_ptr().cast(),
        )
    };
    match checked(status) {
        Ok(_) => Ok(()),
        Err(error) if error.raw_os_error() == Some(sys::ENODEV) => {
            Err(io::Error::other(format!("the kernel has no {kind} file system")))
        }
        Err(error) => {
            Err(while_doing(&format!("mounting {source} as {kind} with `{options}`"))(error))
        }
    }
}

/// The kernel lets go of a file some time after its last user has.
pub fn unmount(target: &str) -> io::Result<()> {
    let path = CString::new(target)?;
    for _ in 0..300 {
        // SAFETY: the string outlives the call.
        match checked(unsafe { sys::umount(path.as_ptr()) }) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
            outcome => {
                return outcome.map(drop).map_err(while_doing(&format!("unmounting {target}")));
            }
        }
        thread::sleep(Duration::from_millis(100));
    }
    Err(io::Error::other(format!("{target} stays busy")))
}
