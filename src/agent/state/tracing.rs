//! Gives a static program more mappings. It has no loader to do that, so it is stopped after its
//! exec, made to call `mmap`, and let go.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::sys::{self, PAGE, checked};

const TRACE_ME: c_int = 0;
const PEEK_TEXT: c_int = 1;
const POKE_TEXT: c_int = 4;
const SINGLE_STEP: c_int = 9;
const GET_REGISTERS: c_int = 12;
const SET_REGISTERS: c_int = 13;
const DETACH: c_int = 17;

/// Places in `struct user_regs_struct`, and the `syscall` instruction.
#[cfg(target_arch = "x86_64")]
mod cpu {
    pub const REGISTERS: usize = 27;
    pub const NUMBER_AND_ARGUMENTS: [usize; 7] = [10, 14, 13, 12, 7, 9, 8];
    pub const NEXT_INSTRUCTION: usize = 16;
    pub const SYSTEM_CALL: usize = 0x050f;
}

pub fn spawn_with_mappings(command: &mut Command, count: usize) -> io::Result<Child> {
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| checked(sys::ptrace(TRACE_ME, 0, 0, 0)).map(drop)) };
    let mut child = command.spawn()?;
    match add_mappings(child.id().cast_signed(), count) {
        Ok(()) => Ok(child),
        Err(error) => child.kill().and_then(|()| child.wait()).and(Err(error)),
    }
}

fn add_mappings(pid: c_int, count: usize) -> io::Result<()> {
    // SAFETY: the only memory of ours that a request names is a whole set of registers.
    let ask = |request: c_int, address: usize, data: usize| unsafe {
        checked(sys::ptrace(request, pid, address, data))
    };
    let await_stop = || checked(sys::waitpid(pid, &mut 0, 0));
    await_stop()?;
    let mut saved = [0; cpu::REGISTERS];
    ask(GET_REGISTERS, 0, (&raw mut saved).expose_provenance())?;
    let entry: usize = saved[cpu::NEXT_INSTRUCTION];
    let code = ask(PEEK_TEXT, entry, 0)? as usize;
    ask(POKE_TEXT, entry, cpu::SYSTEM_CALL)?;
    for protection in [sys::PROT_READ, sys::PROT_NONE].into_iter().cycle().take(count) {
        let (number, flags) = (sys::number::MMAP as usize, sys::MAP_PRIVATE_ANONYMOUS as usize);
        let call = [number, 0, PAGE, protection as usize, flags, usize::MAX, 0];
        let mut registers = saved;
        for (place, value) in cpu::NUMBER_AND_ARGUMENTS.into_iter().zip(call) {
            registers[place] = value;
        }
        ask(SET_REGISTERS, 0, (&raw const registers).expose_provenance())?;
        ask(SINGLE_STEP, 0, 0)?;
        await_stop()?;
    }
    ask(POKE_TEXT, entry, code)?;
    ask(SET_REGISTERS, 0, (&raw const saved).expose_provenance())?;
    ask(DETACH, 0, 0).map(drop)
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_program_starts_with_the_mappings_and_runs_as_before() {
        let inaccessible = |count: usize| {
            let mut cat = Command::new("cat");
            cat.arg("/proc/self/maps").env_clear().stdout(Stdio::piped());
            let output = spawn_with_mappings(&mut cat, count).unwrap().wait_with_output().unwrap();
            assert!(output.status.success());
            String::from_utf8_lossy(&output.stdout).matches("---p").count()
        };
        assert_eq!(inaccessible(20), inaccessible(0) + 10);
    }
}
