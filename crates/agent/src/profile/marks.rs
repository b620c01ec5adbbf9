//! Tells the lab's QEMU plugin what to count. To anything else, a mark is a no-op.

use std::arch::asm;

/// One of the protocol's `*_MARK`s.
#[inline(always)]
pub fn mark<const MARK: u32>() {
    // SAFETY: `nopl MARK(%rax,%rax)` does nothing.
    unsafe {
        asm!(".byte 0x0f, 0x1f, 0x84, 0; .long {}", const MARK, options(nostack, preserves_flags))
    }
}
