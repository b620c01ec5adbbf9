use super::*;

#[test]
fn calls_are_told_from_jumps_behind_their_prefixes() {
    let Counting { kind_of, .. } = X86_64.counting;
    assert_eq!(kind_of(&[0x2e, 0xe8, 0, 0, 0, 0]), Kind::Call);
    assert_eq!(kind_of(&[0x41, 0xff, 0xd3]), Kind::IndirectCall);
    assert_eq!(kind_of(&[0x41, 0xff, 0xe3]), Kind::Other);
    assert_eq!(kind_of(&[0xf3, 0xc3]), Kind::Return);
    assert!(X86_64.counting.mark.is(&[0x0f, 0x1f, 0x84, 0, 1, 2, 0, 0], 0x201));
    assert_eq!(kind_of(&[0x66]), Kind::Other);
}

#[test]
fn an_exchange_is_atomic_only_with_memory() {
    let Counting { is_atomic, is_of_the_stack, .. } = X86_64.counting;
    let atomic: [&[u8]; 3] = [&[0xf0, 0xff, 0x07], &[0x66, 0xf0, 0xff, 0x07], &[0x48, 0x87, 0x07]];
    assert_eq!(atomic.map(is_atomic), [true; 3]);
    assert!(!is_atomic(&[0x48, 0x87, 0xc7]) && !is_atomic(&[0x65, 0xff, 0x07]));
    assert!(is_of_the_stack(&[0x41, 0x57]) && !is_of_the_stack(&[0xff, 0x37]));
}

#[test]
fn a_per_cpu_word_is_addressed_directly_or_from_the_next_instruction() {
    let Counting { per_cpu_operand, .. } = X86_64.counting;
    assert_eq!(
        per_cpu_operand(&[0x65, 0x48, 0x8b, 0x04, 0x25, 0x40, 1, 0, 0], &[], 9),
        Some(0x140)
    );
    assert_eq!(
        per_cpu_operand(&[0x65, 0x4c, 0x03, 0x2d, 0x30, 0, 0, 0], &[], u64::MAX - 7),
        Some(0x28)
    );
    assert_eq!(per_cpu_operand(&[0x65, 0x48, 0x8b, 0x00], &[], 4), None);
}

#[test]
fn an_operand_is_on_the_stack_by_rsp_but_not_by_r12_or_a_segment() {
    let Counting { is_of_the_stack, .. } = X86_64.counting;
    let own: [&[u8]; 2] = [&[0x48, 0x89, 0x44, 0x24, 8], &[0x0f, 0xb6, 0x04, 0x24]];
    let others: [&[u8]; 3] =
        [&[0x49, 0x89, 0x44, 0x24, 8], &[0x65, 0x8b, 0x04, 0x25], &[0x0f, 0xb6, 0x07]];
    assert_eq!((own.map(is_of_the_stack), others.map(is_of_the_stack)), ([true; 2], [false; 3]));
}

/// The words are what GNU as makes of the instructions beside them.
#[test]
fn arm64_follows_its_link_register() {
    let kind = |word: u32| (ARM64.counting.kind_of)(&word.to_le_bytes());
    for (word, expected, text) in [
        (0x9400_0000, Kind::LinkCall, "bl ."),
        (0xd63f_0060, Kind::LinkCall, "blr x3"),
        (0x1400_0000, Kind::Other, "b ."),
        (0xd61f_0060, Kind::Other, "br x3"),
        (0xd65f_03c0, Kind::LinkReturn, "ret"),
        (0xd65f_0bff, Kind::LinkReturn, "retaa"),
        (0xa9be_7bfd, Kind::SavesLink { offset: 8 }, "stp x29, x30, [sp, #-32]!"),
        (0xa90f_57fe, Kind::SavesLink { offset: 0 }, "stp x30, x21, [sp, #240]"),
        (0xa8c2_7bfd, Kind::RestoresLink { offset: 8 }, "ldp x29, x30, [sp], #32"),
        (0xf85f_8e5e, Kind::RestoresLink { offset: 0 }, "ldr x30, [x18, #-8]!"),
        (0xf900_011e, Kind::SavesLink { offset: 0 }, "str x30, [x8]"),
        (0xf940_011e, Kind::SwitchesLink, "ldr x30, [x8]"),
        (0xf940_041e, Kind::Other, "ldr x30, [x0, #8]"),
        (0x6d00_7bfd, Kind::Other, "stp d29, d30, [sp]"),
    ] {
        assert_eq!(kind(word), expected, "{text}");
    }
}

#[test]
fn arm64_tells_atomics_from_ordered_accesses_and_the_stack_from_data() {
    let Counting { is_atomic, is_of_the_stack, .. } = ARM64.counting;
    for (word, expected, text) in [
        (0x88e0_fc41, [true, false], "casal w0, w1, [x2]"),
        (0x4860_fc82, [true, false], "caspal x0, x1, x2, x3, [x4]"),
        (0xb820_003f, [true, false], "stadd w0, [x1]"),
        (0xf8e0_8041, [true, false], "swpal x0, x1, [x2]"),
        (0xc800_fc41, [true, false], "stlxr w0, x1, [x2]"),
        (0xc85f_7c20, [false, false], "ldxr x0, [x1]"),
        (0x889f_fc20, [false, false], "stlr w0, [x1]"),
        (0xf8bf_c020, [false, false], "ldapr x0, [x1]"),
        (0xf862_6820, [false, false], "ldr x0, [x1, x2]"),
        (0xf940_07e0, [false, true], "ldr x0, [sp, #8]"),
        (0xf81f_83a0, [false, true], "stur x0, [x29, #-8]"),
        (0x5800_03e0, [false, false], "ldr x0, . + 124"),
    ] {
        let bytes = u32::to_le_bytes(word);
        assert_eq!([is_atomic(&bytes), is_of_the_stack(&bytes)], expected, "{text}");
    }
}

#[test]
fn arm64s_entry_code_gives_a_per_cpu_variable_away() {
    // At 0x11000: adrp x28, 0x7000; add x28, x28, #0x38; mrs x20, tpidr_el1; ldr x28, [x28, x20]
    let code = [0xd0ff_ffbc_u32, 0x9100_e39c, 0xd538_d094, 0xf874_6b9c].map(u32::to_le_bytes);
    let operand = |before: &[[u8; 4]]| {
        (ARM64.counting.per_cpu_operand)(&code[3], before.as_flattened(), 0x11010)
    };
    assert_eq!((operand(&code[..3]), operand(&[code[0], code[2], code[1]])), (Some(0x7038), None));
}

#[test]
fn a_branch_has_its_distance_from_its_start() {
    let distance = |arch: &Arch, bytes: &[u8]| (arch.code.branch_at)(bytes).map(|it| it.distance);
    assert_eq!(distance(X86_64, &[0xe8, 0xfb, 0xff, 0xff, 0xff]), Some(0));
    assert_eq!(distance(ARM64, &0x97ff_fffe_u32.to_le_bytes()), Some(-8));
    assert_eq!(distance(ARM64, &0xd503_201f_u32.to_le_bytes()), None);
}

#[test]
fn an_architecture_goes_by_the_names_of_kbuild_uname_and_debian() {
    let of = |text: &str| text.parse::<&Arch>();
    assert_eq!(["aarch64", "ARM64"].map(of), [Ok(ARM64), Ok(ARM64)]);
    assert_eq!(["amd64", "x86-64"].map(of), [Ok(X86_64), Ok(X86_64)]);
    assert_eq!(of("arm"), Err("x86_64 or arm64".to_owned()));
}

#[test]
fn an_elf_file_ends_where_its_header_says() {
    let own = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    assert_eq!((X86_64.image.least_length)(&own[..4096]), Some(own.len()));
}
