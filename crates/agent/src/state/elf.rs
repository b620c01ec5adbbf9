//! The table of segments in a 64-bit ELF file.

use crate::sys::page;

pub const HEADER: usize = 64;
pub const SEGMENT_HEADER: usize = 56;

pub const PT_LOAD: u32 = 1;
pub const PT_DYNAMIC: u32 = 2;
pub const PT_INTERP: u32 = 3;
pub const PT_PHDR: u32 = 6;
pub const PT_GNU_STACK: u32 = 0x6474_e551;
pub const READABLE: u32 = 4;
pub const WRITABLE: u32 = 6;

pub struct Segment {
    pub kind: u32,
    flags: u32,
    pub offset: u64,
    pub address: u64,
    file_size: u64,
    pub memory_size: u64,
    alignment: u64,
}

impl Segment {
    pub fn new(kind: u32, flags: u32, offset: u64, address: u64, size: u64) -> Self {
        let alignment = page() as u64;
        Self { kind, flags, offset, address, file_size: size, memory_size: size, alignment }
    }
}

pub fn segments_in(table: &[u8]) -> Vec<Segment> {
    let words: Vec<u64> = table.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let segment = |&[first, offset, address, _, file_size, memory_size, alignment]: &[u64; 7]| {
        let (kind, flags) = (first as u32, (first >> 32) as u32);
        Segment { kind, flags, offset, address, file_size, memory_size, alignment }
    };
    words.as_chunks().0.iter().map(segment).collect()
}

pub fn table_of(segments: &[Segment]) -> Vec<u8> {
    let words = segments.iter().flat_map(|it| {
        let first = u64::from(it.kind) | u64::from(it.flags) << 32;
        [first, it.offset, it.address, it.address, it.file_size, it.memory_size, it.alignment]
    });
    words.flat_map(u64::to_le_bytes).collect()
}
