//! The running kernel's own symbols, which cover its modules and wherever it was loaded.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::slice;

use crate::files::text_of;
use crate::sys;
use crate::wire::{RawSymbols, START_OF_TEXT, is_section_marker};

const AT_SYSINFO_EHDR: u64 = 33;

pub struct Symbols(Vec<(u64, String)>);

/// In the file's order, with the kernel's own first. Reading them is slow, so it is done as needed.
fn functions() -> impl Iterator<Item = (u64, String)> {
    let function = |line: String| {
        let mut words = line.split_whitespace();
        let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
        let address = u64::from_str_radix(address, 16).ok()?;
        let is_code = "tTwW".contains(kind) && !name.starts_with("__pfx_");
        is_code.then(|| (address, name.to_owned() + words.next().unwrap_or_default()))
    };
    let lines = File::open("/proc/kallsyms").into_iter().flat_map(|it| BufReader::new(it).lines());
    lines.map_while(Result::ok).filter_map(function)
}

impl Symbols {
    pub fn read() -> Self {
        // Without suffixes such as `.part.3`, as the code check names functions.
        let plain = |(address, name): (u64, String)| {
            let name = name.split(['.', '[']).next().filter(|name| !name.is_empty())?;
            Some((address, name.to_owned()))
        };
        let mut functions: Vec<_> = functions().filter_map(plain).collect();
        functions.sort_by_key(|(address, name)| (*address, !is_section_marker(name)));
        Self(functions)
    }

    pub fn name_at(&self, address: u64) -> &str {
        let after = self.0.partition_point(|function| function.0 <= address);
        after.checked_sub(1).map_or("[unknown]", |place| &self.0[place].1)
    }

    pub fn start_of_text(&self) -> u64 {
        self.0.iter().find(|symbol| symbol.1 == START_OF_TEXT).map_or(0, |symbol| symbol.0)
    }
}

/// A host that `has_map` lacks only where the kernel was loaded, and its modules.
pub fn for_the_host(has_map: bool) -> RawSymbols {
    let is_start = |it: &(u64, String)| it.1 == START_OF_TEXT;
    let mut wanted: Vec<(u64, String)> = match has_map {
        false => functions().collect(),
        true if text_of("/proc/modules").is_empty() => Vec::from_iter(functions().find(is_start)),
        true => functions().filter(|it| is_start(it) || it.1.ends_with(']')).collect(),
    };
    wanted.sort_by_key(|it| it.0);
    let mut last = 0;
    let spaced = |(address, name)| (name, address - std::mem::replace(&mut last, address));
    RawSymbols { functions: wanted.into_iter().map(spaced).collect(), vdso: vdso().to_vec() }
}

/// Its first segment, which has its code and its symbols.
fn vdso() -> &'static [u8] {
    const PROGRAM_HEADERS: usize = 0x20;
    const FILE_SIZE: usize = 0x20;
    let start = sys::getauxval(AT_SYSINFO_EHDR) as *const u8;
    if start.is_null() {
        return &[];
    }
    // SAFETY: the kernel has mapped a whole ELF file there, for as long as the process lives.
    unsafe {
        let word = |at: usize| start.add(at).cast::<usize>().read_unaligned();
        slice::from_raw_parts(start, word(word(PROGRAM_HEADERS) + FILE_SIZE))
    }
}
