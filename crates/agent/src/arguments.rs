//! Whether the kernel has honoured an argument. `/proc/cmdline` shows only that it was given one.

use std::path::Path;
use std::{env, io};

use crate::sys::{self, checked};

/// In lines of the kernel's log that also name the argument.
const COMPLAINTS: [&str; 9] = [
    "malformed",
    "invalid",
    "too large for parameter",
    "unknown",
    "unsupported",
    "ignoring",
    "ignored",
    "cannot parse",
    "is obsolete",
];

/// It lists the arguments that go to init, among them some that were read earlier.
const LIST_FOR_INIT: &str = "unknown kernel command line parameters";

/// `is_parsed` is false for one that the kernel reads without taking it off the command line.
pub fn check(argument: &str, is_parsed: bool) -> io::Result<()> {
    let name = argument.split('=').next().unwrap_or(argument);
    let why = complaint_in(&kernel_log()?, name)
        .map(|line| format!("it says: {line}"))
        .or_else(|| is_parsed.then(|| why_unknown(name)).flatten());
    why.map_or(Ok(()), |why| {
        Err(io::Error::other(format!("the kernel does not honour `{argument}`: {why}")))
    })
}

fn why_unknown(name: &str) -> Option<String> {
    let place = match name.split_once('.') {
        Some(("sysctl", rest)) => format!("/proc/sys/{}", rest.replace('.', "/")),
        Some((module, rest)) => format!("/sys/module/{module}/parameters/{rest}").replace('-', "_"),
        // What no part of the kernel takes is handed to init, which we are.
        None => {
            let is_ours = env::var_os(name).is_some() || env::args_os().any(|it| it == name);
            return is_ours.then(|| "it has no such argument".to_owned());
        }
    };
    (!Path::new(&place).exists()).then(|| format!("it has no {place}"))
}

fn complaint_in<'a>(log: &'a str, name: &str) -> Option<&'a str> {
    // A name alone may be a subsystem's, as in "PCI: Ignoring ...".
    let mentions = [
        format!(" {name}="),
        format!(">{name}="),
        format!("'{name}'"),
        format!("`{name}'"),
        format!("Parameter {name} "),
    ];
    let complains = |line: &&str| {
        let lower = line.to_lowercase();
        mentions.iter().any(|it| line.contains(it))
            && !lower.contains(LIST_FOR_INIT)
            && !lower.contains("command line:")
            && COMPLAINTS.iter().any(|it| lower.contains(it))
    };
    let line = log.lines().find(complains)?;
    // Without its level and its time.
    Some(line.trim_start_matches(|c: char| c.is_ascii_digit() || "<>[]. ".contains(c)))
}

fn kernel_log() -> io::Result<String> {
    const READ_ALL: i32 = 3;
    let mut log = vec![0; 1 << 20];
    // SAFETY: the kernel writes no more than the buffer's length.
    match checked(unsafe { sys::klogctl(READ_ALL, log.as_mut_ptr(), log.len() as i32) }) {
        Ok(length) => Ok(String::from_utf8_lossy(&log[..length as usize]).into_owned()),
        // Built without printk.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(String::new()),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complaint_about_the_argument_itself_counts() {
        let log = "<6>Kernel command line: mitigations=some nopti hung_task_panic=invalid\n\
                   <2>[    0.000000] Unsupported mitigations=some, system may still be vulnerable\n\
                   <5>Unknown kernel command line parameters \"nopti\", will be passed to user space.\n\
                   <6>PCI: Ignoring host bridge windows; if necessary, use \"pci=use_crs\"\n\
                   <4>Malformed early option 'memmap'\n";
        let complaint = |name| complaint_in(log, name).map(|it| &it[..9]);
        assert_eq!(
            ["mitigations", "memmap", "pci", "nopti", "hung_task_panic"].map(complaint),
            [Some("Unsupport"), Some("Malformed"), None, None, None]
        );
    }
}
