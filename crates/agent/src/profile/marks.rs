//! Tells the lab's QEMU plugin what to count. To anything else, a mark is a no-op.

use std::arch::asm;

use crate::arch::NATIVE;

/// One of the protocol's `*_MARK`s.
#[inline(always)]
pub fn mark<const MARK: u32>() {
    // SAFETY: that code does nothing.
    unsafe {
        asm!(".8byte {}", const NATIVE.counting.mark.of(MARK), options(nostack, preserves_flags))
    }
}
