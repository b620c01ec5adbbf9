//! Which function lies at an address of a guest: in its kernel, in a module, or in the vDSO.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use goblin::elf::Elf;
use slowhound_agent::wire::{RawSymbols, START_OF_TEXT, is_section_marker};
use slowhound_model::{digest, text};
use tempfile::NamedTempFile;

/// What lies farther behind a symbol is code that has none, such as a BPF program's.
const MAX_FUNCTION_BYTES: u64 = 1 << 18;

const PAGE: usize = 4096;

/// Each with its address, in order.
type Table = Vec<(u64, String)>;

pub struct Symbols {
    kernel: Table,
    variables: [Table; 2],
    vdso: Vec<u8>,
    /// Each with its offsets in the vDSO.
    vdso_functions: Vec<(std::ops::Range<u64>, String)>,
}

/// The build's own, or else what an earlier boot of this very image has told.
fn map_of(image: &Path) -> PathBuf {
    let built = image.with_file_name("System.map");
    if built.exists() {
        return built;
    }
    let digest = digest::of_bytes(&fs::read(image).unwrap_or_default());
    image.with_file_name(format!("kallsyms-{}", text::short_hash(&digest)))
}

/// If not, the guest has to send its symbols, which takes seconds.
pub fn has_map(image: &Path) -> bool {
    map_of(image).exists()
}

/// The global and the per-CPU ones, each list with its end. Only a build's own map has them.
fn variables_of(image: &Path) -> [Table; 2] {
    let map = fs::read_to_string(image.with_file_name("System.map")).unwrap_or_default();
    let mut all = parse(&map, "bBdD");
    let address_of = |name: &str| Some(all.iter().find(|it| it.1 == name)?.0);
    let section = address_of("__per_cpu_start").zip(address_of("__per_cpu_end"));
    // Of several names for one address, no section's marker stays.
    all.sort_by_key(|it| (it.0, it.1.starts_with('_')));
    all.dedup_by_key(|it| it.0);
    let is_per_cpu = |address: u64| section.is_some_and(|it| (it.0..=it.1).contains(&address));
    let (per_cpu, mut global): (Table, Table) = all.into_iter().partition(|it| is_per_cpu(it.0));
    global.retain(|it| it.0.cast_signed() < 0);
    [global, per_cpu]
}

/// As the plugin reads them.
pub fn starts_of_globals(image: &Path) -> String {
    let line =
        |table: Table| String::from_iter(table.iter().map(|it| format!("{:x} ", it.0))) + "\n";
    variables_of(image).map(line).concat()
}

impl Symbols {
    /// `has_map` is as the guest was told.
    pub fn of(image: &Path, told: RawSymbols, has_map: bool) -> Self {
        let mut address = 0_u64;
        let placed = told.functions.into_iter().map(|(name, distance)| {
            address = address.wrapping_add(distance);
            (address, tamed(&name))
        });
        let (modules, mut kernel): (Table, Table) = placed.partition(|it| it.1.ends_with(']'));
        let start_of = |table: &Table| table.iter().find(|it| it.1 == START_OF_TEXT).map(|it| it.0);
        if has_map {
            let text = fs::read_to_string(map_of(image)).unwrap_or_default();
            let map = parse(&text, "tTwW");
            let starts = start_of(&kernel).zip(start_of(&map));
            let slide = starts.map_or(0, |(now, then)| now.wrapping_sub(then));
            let moved = |(at, name): (u64, String)| (at.wrapping_add(slide), name);
            kernel = map.into_iter().map(moved).collect();
        } else if start_of(&kernel).is_some() {
            // Without it, the next boot only sends them again.
            let _ = keep(&kernel, &map_of(image));
        }
        kernel.extend(modules);
        // Of several names for one address, the last counts.
        let rank = |name: &str| !is_section_marker(name);
        kernel.sort_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (rank(&a.1), &a.1).cmp(&(rank(&b.1), &b.1)))
        });
        let vdso_functions = functions_in(told.vdso.clone());
        Self { kernel, variables: Default::default(), vdso_functions, vdso: told.vdso }
    }

    /// For a kernel that has run at the addresses of its map.
    pub fn with_variables_of(self, image: &Path) -> Self {
        Self { variables: variables_of(image), ..self }
    }

    /// The name, the address and the size of the function there.
    pub fn in_kernel(&self, address: u64) -> Option<(&str, u64, u64)> {
        let after = self.kernel.partition_point(|it| it.0 <= address);
        let (start, name) = self.kernel.get(after.checked_sub(1)?)?;
        let size = self.kernel.get(after).map_or(u64::MAX, |it| it.0 - start);
        (address - start < MAX_FUNCTION_BYTES).then_some((name, *start, size))
    }

    /// The name of the global or per-CPU variable there, and the offset in it.
    pub fn variable_at(&self, address: u64) -> Option<(&str, u64)> {
        let (start, name) = self.variables.iter().rev().find_map(|table| {
            let after = table.partition_point(|it| it.0 <= address);
            table.get(after.checked_sub(1)?..=after)?.first()
        })?;
        // The compiler numbers the static variables of functions.
        Some((name.split('.').next()?, address - start))
    }

    /// Where the vDSO has this code. Each process has it at an address of its own.
    pub fn offset_in_vdso(&self, address: u64, code: &[u8]) -> Option<u64> {
        let mut offsets = (address as usize % PAGE..self.vdso.len()).step_by(PAGE);
        offsets.find(|&at| self.vdso[at..].starts_with(code)).map(|at| at as u64)
    }

    pub fn in_vdso(&self, offset: u64) -> &str {
        let own = self.vdso_functions.iter().find(|it| it.0.contains(&offset));
        own.map_or("[vdso]", |it| &it.1)
    }
}

/// A name comes from the guest, and goes into folded stacks and mail.
fn tamed(name: &str) -> String {
    let is_usual = |c: &char| c.is_ascii_alphanumeric() || "_.$[]-".contains(*c);
    name.chars().filter(is_usual).take(200).collect()
}

/// `kinds` are the letters of nm.
fn parse(map: &str, kinds: &str) -> Table {
    let function = |line: &str| {
        let mut words = line.split(' ');
        let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
        let is_wanted = kinds.contains(kind) && !name.starts_with("__pfx_");
        Some((u64::from_str_radix(address, 16).ok().filter(|_| is_wanted)?, tamed(name)))
    };
    map.lines().filter_map(function).collect()
}

fn keep(table: &Table, path: &Path) -> std::io::Result<()> {
    let lines = table.iter().map(|(address, name)| format!("{address:x} t {name}\n"));
    let mut file = NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(lines.collect::<String>().as_bytes())?;
    file.persist(path)?.sync_all()
}

fn functions_in(mut vdso: Vec<u8>) -> Vec<(std::ops::Range<u64>, String)> {
    // Its sections' headers were not sent, so their offset and their number go.
    for field in [0x28..0x30, 0x3c..0x40] {
        vdso.get_mut(field).unwrap_or_default().fill(0);
    }
    let Ok(elf) = Elf::parse(&vdso) else { return Vec::new() };
    let function = |symbol: goblin::elf::Sym| {
        let name = elf.dynstrtab.get_at(symbol.st_name).filter(|it| it.starts_with("__vdso_"))?;
        Some((symbol.st_value..symbol.st_value.checked_add(symbol.st_size)?, tamed(name)))
    };
    elf.dynsyms.iter().filter_map(function).collect()
}
