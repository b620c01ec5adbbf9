//! The instructions of x86-64 that the plugin has to recognise.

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
}
