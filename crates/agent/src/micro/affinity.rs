//! Which CPU a task runs on.

use std::io;

use super::operation::{Operation, address_of, call, repeating};
use crate::sys::number;

/// As many as any kernel has.
const MAX_CPUS: usize = 8192;
const BITS: usize = u64::BITS as usize;

fn allowed() -> io::Result<Vec<usize>> {
    let mut mask = [0_u64; MAX_CPUS / BITS];
    // SAFETY: the call gets the mask with its size.
    let bytes =
        unsafe { call(number::SCHED_GETAFFINITY, [0, size_of_val(&mask), address_of(&mut mask)]) }?;
    Ok((0..8 * bytes).filter(|cpu| mask[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect())
}

fn mask_of(cpu: usize) -> Vec<u64> {
    let mut mask = vec![0; cpu / BITS];
    mask.push(1 << (cpu % BITS));
    mask
}

fn move_to(mask: &mut [u64]) -> io::Result<()> {
    // SAFETY: the call gets the mask with its size.
    unsafe { call(number::SCHED_SETAFFINITY, [0, size_of_val(mask), address_of(mask)]) }.map(drop)
}

/// To the allowed CPUs in turn. Returns the task's own, and the next task's.
pub fn pin(task: usize) -> io::Result<[usize; 2]> {
    let allowed = allowed()?;
    let cpus = [task, task + 1].map(|it| allowed.iter().cycle().nth(it).copied().unwrap_or(0));
    move_to(&mut mask_of(cpus[0])).map(|()| cpus)
}

/// To the second CPU and back, so that a task ends where it began.
pub fn migrate(cpus: [usize; 2]) -> Operation {
    let [mut home, mut next] = cpus.map(mask_of);
    repeating(move || move_to(&mut next).and_then(|()| move_to(&mut home)))
}
