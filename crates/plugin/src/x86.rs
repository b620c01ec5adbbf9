//! The instructions of x86-64 that the plugin has to recognise.

use std::ops::Range;

/// Where global variables lie. Above it are the windows to devices, such as each CPU's own APIC.
pub const IMAGE_AND_MODULES: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_ff00_0000;

#[derive(Debug, PartialEq)]
pub enum Kind {
    Call,
    IndirectCall,
    Return,
    /// A long no-op with this displacement, which is how the guest speaks to the plugin.
    Mark(u32),
    Other,
}

pub fn kind_of(bytes: &[u8]) -> Kind {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x66 | 0x67 | 0xf2 | 0xf3);
    match bytes[bytes.iter().take_while(is_prefix).count()..] {
        [0xe8, ..] => Kind::Call,
        [0xff, operand, ..] if operand >> 3 & 7 == 2 => Kind::IndirectCall,
        [0xc2 | 0xc3, ..] => Kind::Return,
        [0x0f, 0x1f, 0x84, 0x00, a, b, c, d] => Kind::Mark(u32::from_le_bytes([a, b, c, d])),
        _ => Kind::Other,
    }
}

/// With a `lock` prefix, or an `xchg` with memory, which needs none.
pub fn is_atomic(bytes: &[u8]) -> bool {
    let is_prefix = |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x40..=0x4f | 0x64..=0x67);
    match bytes[bytes.iter().take_while(is_prefix).count()..] {
        [0xf0, ..] => true,
        [0x86 | 0x87, operand, ..] => operand >> 6 != 3,
        _ => false,
    }
}

/// The address in the map of the per-CPU word that this loads or adds. `next` follows the instruction.
pub fn per_cpu_operand(bytes: &[u8], next: u64) -> Option<u64> {
    let (start, displacement) = match *bytes.strip_prefix(&[0x65])? {
        [0x48 | 0x4c, 0x03 | 0x8b, operand, a, b, c, d] if operand & 0xc7 == 5 => {
            (next, [a, b, c, d])
        }
        [0x48 | 0x4c, 0x03 | 0x8b, operand, 0x25, a, b, c, d] if operand & 0xc7 == 4 => {
            (0, [a, b, c, d])
        }
        _ => return None,
    };
    Some(start.wrapping_add_signed(i32::from_le_bytes(displacement).into()))
}

/// A `push` or a `pop` of a register, or an operand that goes by `rsp`: the task's own stack.
pub fn is_of_the_stack(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix(&[0x66]).unwrap_or(bytes);
    let (is_r12, bytes) = match bytes {
        [rex @ 0x40..=0x4f, rest @ ..] => (rex & 1 == 1, rest),
        _ => (false, bytes),
    };
    match bytes {
        [0x50..=0x5f] => true,
        [0x0f, _, operand, base, ..] | [0..0x64 | 0x68..0xf0 | 0xf6.., operand, base, ..] => {
            !is_r12 && operand & 7 == 4 && operand >> 6 != 3 && base & 7 == 4
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_from_jumps_behind_their_prefixes() {
        assert_eq!(kind_of(&[0x2e, 0xe8, 0, 0, 0, 0]), Kind::Call);
        assert_eq!(kind_of(&[0x41, 0xff, 0xd3]), Kind::IndirectCall);
        assert_eq!(kind_of(&[0x41, 0xff, 0xe3]), Kind::Other);
        assert_eq!(kind_of(&[0xf3, 0xc3]), Kind::Return);
        assert_eq!(kind_of(&[0x0f, 0x1f, 0x84, 0, 1, 2, 0, 0]), Kind::Mark(0x201));
        assert_eq!(kind_of(&[0x66]), Kind::Other);
    }

    #[test]
    fn an_exchange_is_atomic_only_with_memory() {
        let atomic: [&[u8]; 3] =
            [&[0xf0, 0xff, 0x07], &[0x66, 0xf0, 0xff, 0x07], &[0x48, 0x87, 0x07]];
        assert_eq!(atomic.map(is_atomic), [true; 3]);
        assert!(!is_atomic(&[0x48, 0x87, 0xc7]) && !is_atomic(&[0x65, 0xff, 0x07]));
        assert!(is_of_the_stack(&[0x41, 0x57]) && !is_of_the_stack(&[0xff, 0x37]));
    }

    #[test]
    fn a_per_cpu_word_is_addressed_directly_or_from_the_next_instruction() {
        assert_eq!(per_cpu_operand(&[0x65, 0x48, 0x8b, 0x04, 0x25, 0x40, 1, 0, 0], 9), Some(0x140));
        assert_eq!(
            per_cpu_operand(&[0x65, 0x4c, 0x03, 0x2d, 0x30, 0, 0, 0], u64::MAX - 7),
            Some(0x28)
        );
        assert_eq!(per_cpu_operand(&[0x65, 0x48, 0x8b, 0x00], 4), None);
    }

    #[test]
    fn an_operand_is_on_the_stack_by_rsp_but_not_by_r12_or_a_segment() {
        let own: [&[u8]; 2] = [&[0x48, 0x89, 0x44, 0x24, 8], &[0x0f, 0xb6, 0x04, 0x24]];
        let others: [&[u8]; 3] =
            [&[0x49, 0x89, 0x44, 0x24, 8], &[0x65, 0x8b, 0x04, 0x25], &[0x0f, 0xb6, 0x07]];
        assert_eq!(
            (own.map(is_of_the_stack), others.map(is_of_the_stack)),
            ([true; 2], [false; 3])
        );
    }
}
