//! Booting once by kexec, which leaves the boot loader as it is.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use super::command::run;
use crate::arch::NATIVE;
use crate::files::{setting_in, text_of};
use crate::sys::{self, checked, while_doing};

const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// The variable's value follows four bytes of attributes.
pub fn has_secure_boot() -> bool {
    fs::read(SECURE_BOOT).is_ok_and(|bytes| bytes.get(4) == Some(&1))
}

pub fn obstacle() -> Option<String> {
    let lockdown = setting_in(&text_of("/sys/kernel/security/lockdown"));
    let is_locked = !["", "none"].contains(&&*lockdown);
    let why = if is_locked && has_secure_boot() {
        "Secure Boot is on, so its kernel is locked down and starts no unsigned one; turn Secure Boot off in the firmware".to_owned()
    } else if is_locked {
        format!(
            "its kernel is locked down ({lockdown}) and starts no unsigned one; boot it without `lockdown=`"
        )
    } else if !Path::new("/sys/kernel/kexec_loaded").exists() {
        "its kernel was built without CONFIG_KEXEC_FILE and CONFIG_KEXEC".to_owned()
    } else if text_of("/proc/sys/kernel/kexec_load_disabled") == "1" {
        "the sysctl kernel.kexec_load_disabled is set; take it out of the machine's settings, and reboot".to_owned()
    } else {
        return None;
    };
    Some(why)
}

/// Opened anew for reading, since the kernel takes no file that is open for writing.
fn in_memory(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let mut file =
        unsafe { File::from_raw_fd(checked(sys::memfd_create(c"slowhound".as_ptr(), 0))?) };
    file.write_all(bytes)?;
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

pub fn load(image: &[u8], initramfs: &[u8], cmdline: &str) -> io::Result<()> {
    let (files, line) = ([in_memory(image)?, in_memory(initramfs)?], CString::new(cmdline)?);
    let ([image, initramfs], length) =
        (files.each_ref().map(File::as_raw_fd), line.as_bytes_with_nul().len());
    // SAFETY: the files and the string outlive the call.
    let status = unsafe {
        sys::syscall(sys::number::KEXEC_FILE_LOAD, image, initramfs, length, line.as_ptr(), 0_usize)
    };
    let Err(refusal) = checked(status) else { return Ok(()) };
    // The older call needs kexec-tools to lay the image out.
    let path = |descriptor: i32| format!("/proc/{}/fd/{descriptor}", std::process::id());
    let (initrd, append) = (format!("--initrd={}", path(initramfs)), format!("--append={cmdline}"));
    let older = run(&["kexec", "-c", "-l", &path(image), &initrd, &append]);
    let advice = if refusal.raw_os_error() == Some(sys::ENOEXEC) {
        &format!("; it takes kbuild's {} with CONFIG_RELOCATABLE=y", NATIVE.kbuild.image_target)
    } else {
        ""
    };
    older.map(drop).map_err(while_doing(&format!(
        "kexec_file_load: {refusal}{advice}. Nor did the older call work"
    )))
}
