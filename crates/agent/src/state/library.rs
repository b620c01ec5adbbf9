//! A shared object that has nothing but segments. Preloaded, it gives a process that many mappings.

use std::fs::File;
use std::io::{self, Read};

use super::elf::{
    self, HEADER, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD, READABLE, SEGMENT_HEADER, Segment, WRITABLE,
};
use crate::sys;

pub const NAME: &str = "mappings.so";

/// In the file's one page, after the headers: the dynamic section, and zeros that serve as its tables.
const DYNAMIC: u64 = 0xe00;
const ZEROS: u64 = 0xf00;

/// Every segment maps the same page, so the kernel cannot merge them.
pub fn with_mappings(count: usize) -> io::Result<Vec<u8>> {
    let (page, segment) = (sys::page() as u64, Segment::new);
    // The loader writes to the dynamic section, and without PT_GNU_STACK makes the stack executable.
    let mut segments = vec![segment(PT_LOAD, WRITABLE, 0, 0, page)];
    segments.extend((1..count as u64).map(|it| segment(PT_LOAD, READABLE, 0, it * page, page)));
    segments.push(segment(PT_DYNAMIC, WRITABLE, DYNAMIC, DYNAMIC, 0x40));
    segments.push(segment(PT_GNU_STACK, WRITABLE, 0, 0, 0));

    // The class, the byte order and the machine are our own.
    let mut bytes = vec![0; 24];
    File::open("/proc/self/exe")?.read_exact(&mut bytes)?;
    const ET_DYN: u8 = 3;
    bytes[16] = ET_DYN;
    let (table, entry) = (HEADER as u64, SEGMENT_HEADER as u64);
    let header = [0, table, 0, table << 32 | entry << 48, segments.len() as u64];
    bytes.extend(header.iter().flat_map(|it| it.to_le_bytes()));
    bytes.extend(elf::table_of(&segments));
    bytes.resize(DYNAMIC as usize, 0);
    let (hash, strings, symbols) = (4, 5, 6);
    let tables = [hash, ZEROS, strings, ZEROS, symbols, ZEROS];
    bytes.extend(tables.iter().flat_map(|it| it.to_le_bytes()));
    bytes.resize(page as usize, 0);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::process::{self, Command};
    use std::{env, fs};

    use super::*;

    #[test]
    fn the_loader_makes_one_mapping_of_each_segment() {
        let path = env::temp_dir().join(format!("{}-{NAME}", process::id()));
        for count in [1, 24] {
            fs::write(&path, with_mappings(count).unwrap()).unwrap();
            let mut cat = Command::new("cat");
            let output = cat.arg("/proc/self/maps").env("LD_PRELOAD", &path).output().unwrap();
            fs::remove_file(&path).unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            assert_eq!(String::from_utf8_lossy(&output.stdout).matches(NAME).count(), count);
        }
    }
}
