//! The source lines of an object file's functions.

use std::collections::HashMap;
use std::path::Path;

use addr2line::Context;
use addr2line::gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, SectionId};
use goblin::elf::sym::{STT_FUNC, STT_NOTYPE};
use goblin::elf::{Elf, SectionHeader, Sym};
use serde::{Deserialize, Serialize};
use slowhound_model::arch::Arch;
use slowhound_model::costs::{Location, Row};
use slowhound_model::text;

/// Each string and each chain of locations stands once, and is named by its place.
#[derive(Default, Serialize, Deserialize)]
pub struct LineTable {
    strings: Vec<String>,
    /// File, line and function.
    chains: Vec<Vec<(usize, u32, usize)>>,
    /// By function: offsets with their chains.
    rows: Vec<Vec<(u64, usize)>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub size: u64,
    /// Once the kernel has booted.
    pub is_freed: bool,
    /// The C file that has it, if its object's source only includes that, as the scheduler's do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub included_from: Option<String>,
}

/// No section of an object has an address yet, so each is given one of its own.
fn address_of(elf: &Elf, section: usize, offset: u64) -> u64 {
    let is_loaded = elf.section_headers.get(section).is_some_and(SectionHeader::is_alloc);
    offset.wrapping_add(if is_loaded { (section as u64) << 32 } else { 0 })
}

fn relocated(elf: &Elf, bytes: &[u8], name: &str) -> Option<Vec<u8>> {
    let is_it = |it: &SectionHeader| elf.shdr_strtab.get_at(it.sh_name) == Some(name);
    let index = elf.section_headers.iter().position(is_it)?;
    let mut contents = bytes.get(elf.section_headers[index].file_range()?)?.to_vec();
    let absolute = Arch::of_elf(bytes)?.code.absolute_relocations;
    let is_own = |list: usize| elf.section_headers.get(list).map(|it| it.sh_info as usize);
    let lists = elf.shdr_relocs.iter().filter(|list| is_own(list.0) == Some(index));
    for link in lists.flat_map(|list| list.1.iter()) {
        let (symbol, at) = (elf.syms.get(link.r_sym)?, link.r_offset as usize);
        let value = address_of(elf, symbol.st_shndx, symbol.st_value);
        let value = value.wrapping_add_signed(link.r_addend.unwrap_or(0)).to_le_bytes();
        let width = absolute.iter().position(|&it| it == link.r_type).map_or(0, |it| 4 << it);
        contents.get_mut(at..at.checked_add(width)?)?.copy_from_slice(&value[..width]);
    }
    Some(contents)
}

pub(super) fn sections_of(elf: &Elf, bytes: &[u8]) -> Option<DwarfSections<Vec<u8>>> {
    let load = |id: SectionId| Ok::<_, ()>(relocated(elf, bytes, id.name()).unwrap_or_default());
    DwarfSections::load(load).ok()
}

fn number_in<T: Clone + Eq + std::hash::Hash>(
    numbers: &mut HashMap<T, usize>,
    all: &mut Vec<T>,
    item: T,
) -> usize {
    *numbers.entry(item).or_insert_with_key(|item| {
        all.push(item.clone());
        all.len() - 1
    })
}

impl LineTable {
    /// With the functions that it has rows for. `in_tree` gives a path as git names it.
    pub fn read(
        bytes: &[u8],
        source: &str,
        in_tree: impl Fn(&Path) -> String,
    ) -> Option<(Self, Vec<Function>)> {
        let elf = Elf::parse(bytes).ok()?;
        let sections = sections_of(&elf, bytes)?;
        let dwarf: Dwarf<_> = sections.borrow(|it| EndianSlice::new(it, LittleEndian));
        let context = Context::from_dwarf(dwarf).ok()?;

        let (mut table, mut functions) = (Self::default(), Vec::new());
        let (mut strings, mut files, mut chains) = (HashMap::new(), HashMap::new(), HashMap::new());
        let is_code = |it: &Sym| [STT_FUNC, STT_NOTYPE].contains(&it.st_type()) && it.st_size > 0;
        let code = Vec::from_iter(elf.syms.iter().filter(is_code));
        for symbol in &code {
            let Some(section) = elf.section_headers.get(symbol.st_shndx) else { continue };
            let name = elf.strtab.get_at(symbol.st_name)?;
            if !section.is_executable() || name.starts_with("__pfx_") {
                continue;
            }
            // Of several names for one function, the counts go by the last in the alphabet.
            let is_later_alias = |it: &Sym| {
                (it.st_shndx, it.st_value) == (symbol.st_shndx, symbol.st_value)
                    && elf.strtab.get_at(it.st_name) > Some(name)
            };
            if code.iter().any(is_later_alias) {
                continue;
            }
            let (start, mut rows) =
                (address_of(&elf, symbol.st_shndx, symbol.st_value), Vec::new());
            let spans = context.find_location_range(start, start.checked_add(symbol.st_size)?);
            for (address, ..) in spans.ok()? {
                let (address, mut chain) = (address.max(start), Vec::new());
                let mut frames = context.find_frames(address).skip_all_loads().ok()?;
                while let Ok(Some(frame)) = frames.next() {
                    let Some((file, line)) = frame.location.and_then(|it| it.file.zip(it.line))
                    else {
                        continue;
                    };
                    let file = *files.entry(file).or_insert_with(|| {
                        number_in(&mut strings, &mut table.strings, in_tree(Path::new(file)))
                    });
                    let inlined = frame.function.as_ref().and_then(|it| it.raw_name().ok());
                    let function = inlined.map_or_else(|| name.to_owned(), Into::into);
                    chain.push((file, line, number_in(&mut strings, &mut table.strings, function)));
                }
                rows.push((address - start, number_in(&mut chains, &mut table.chains, chain)));
            }
            rows.dedup_by_key(|row| row.1);
            let section = elf.shdr_strtab.get_at(section.sh_name)?;
            let is_freed = [".init", ".exit", ".head"].iter().any(|it| section.starts_with(it));
            let outermost = rows.iter().find_map(|row| table.chains[row.1].last());
            let file = outermost.map(|it| &table.strings[it.0]);
            let included_from = file.filter(|it| it.ends_with(".c") && *it != source).cloned();
            functions.push(Function {
                name: name.to_owned(),
                size: symbol.st_size,
                is_freed,
                included_from,
            });
            table.rows.push(rows);
        }
        Some((table, functions))
    }

    /// Of the function at this place. A submitted build may have left any numbers.
    pub fn rows_of(&self, function: usize) -> Option<Vec<Row>> {
        let location = |&(file, line, function): &(usize, u32, usize)| {
            let string = |it: usize| self.strings.get(it).map(|it| text::one_line(it));
            Some(Location { file: string(file)?, line, function: string(function)? })
        };
        let row = |&(offset, chain): &(u64, usize)| {
            Some((offset, self.chains.get(chain)?.iter().map(location).collect::<Option<_>>()?))
        };
        self.rows.get(function)?.iter().map(row).collect()
    }
}
