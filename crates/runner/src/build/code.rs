//! A kernel's code in brief, to tell whether two kernels differ and in which functions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use goblin::elf::section_header::SHT_NOTE;
use goblin::elf::sym::STT_SECTION;
use goblin::elf::{Elf, Reloc, SectionHeader};
use serde::{Deserialize, Serialize};
use slowhound_model::arch::{Arch, Branch};
use slowhound_model::digest;
use slowhound_model::request::CodeChange;

use super::modules::Module;

/// It holds line numbers, which a new comment changes, and flags, which tell WARN from BUG.
const BUG_TABLE: &str = "__bug_table";

#[derive(Debug, Serialize, Deserialize)]
pub struct Code {
    /// The digest of what is loaded, without the build id.
    loaded: String,
    /// Each function's digest, which does not depend on where anything lies.
    functions: BTreeMap<String, String>,
}

impl Code {
    /// From the linked kernel, and from the object that it was linked from.
    pub fn read(linked: &Path, object: &Path) -> Option<Self> {
        let loaded = loaded(&fs::read(linked).ok()?)?;
        let object = fs::read(object).unwrap_or_default();
        let loaded = digest::of_value(&(loaded, bug_flags(&object)));
        Some(Self { loaded: loaded.to_string(), functions: functions(&object).unwrap_or_default() })
    }

    /// A module is code that the kernel loads, too.
    pub fn with(mut self, modules: &[Module]) -> Self {
        for Module { name, bytes } in modules {
            let own = functions(bytes).unwrap_or_default();
            let parts = (loaded(bytes), links(bytes), bug_flags(bytes));
            self.loaded = digest::of_value(&(&self.loaded, name, parts)).to_string();
            own.into_iter()
                .for_each(|(name, digest)| *self.functions.entry(name).or_default() += &digest);
        }
        self
    }

    pub fn change_from(&self, base: &Self) -> CodeChange {
        if self.loaded == base.loaded {
            return CodeChange::Same;
        }
        let names: BTreeSet<&String> = self.functions.keys().chain(base.functions.keys()).collect();
        let differs = |name: &&String| self.functions.get(*name) != base.functions.get(*name);
        CodeChange::Loaded { functions: names.into_iter().filter(differs).cloned().collect() }
    }
}

fn contents<'a>(bytes: &'a [u8], section: &SectionHeader) -> &'a [u8] {
    section.file_range().and_then(|range| bytes.get(range)).unwrap_or_default()
}

fn counts(elf: &Elf, section: &SectionHeader) -> bool {
    let name = elf.shdr_strtab.get_at(section.sh_name);
    section.is_alloc() && section.sh_type != SHT_NOTE && name != Some(BUG_TABLE)
}

/// Before it is linked, an entry is all zeros but for its last word. That holds the line and then
/// the flags, or the flags alone in a kernel without `DEBUG_BUGVERBOSE`.
fn bug_flags(object: &[u8]) -> Option<Vec<u16>> {
    let elf = Elf::parse(object).ok()?;
    let is_table = |it: &&SectionHeader| elf.shdr_strtab.get_at(it.sh_name) == Some(BUG_TABLE);
    let words = contents(object, elf.section_headers.iter().find(is_table)?).as_chunks().0;
    let halves = |&[a, b, c, d]: &[u8; 4]| [[a, b], [c, d]].map(u16::from_le_bytes);
    let has_lines = words.iter().any(|word| halves(word)[1] != 0);
    Some(words.iter().map(|word| halves(word)[usize::from(has_lines)]).collect())
}

/// A module is not linked yet, so what its code and data point at is only in its relocations.
fn links(bytes: &[u8]) -> Option<String> {
    let (elf, mut links) = (Elf::parse(bytes).ok()?, Vec::new());
    for (index, list) in &elf.shdr_relocs {
        let section = elf.section_headers.get(*index)?.sh_info as usize;
        if !counts(&elf, elf.section_headers.get(section)?) {
            continue;
        }
        for link in list {
            let symbol = elf.syms.get(link.r_sym)?;
            let target = (elf.strtab.get_at(symbol.st_name), symbol.st_shndx, symbol.st_value);
            links.push((section, link.r_offset, link.r_type, target, link.r_addend));
        }
    }
    Some(digest::of_value(&links).to_string())
}

fn loaded(bytes: &[u8]) -> Option<String> {
    let elf = Elf::parse(bytes).ok()?;
    let sections = elf.section_headers.iter().filter(|section| counts(&elf, section));
    let parts = sections.map(|it| (it.sh_addr, it.sh_size, digest::of_bytes(contents(bytes, it))));
    Some(digest::of_value(&parts.collect::<Vec<_>>()).to_string())
}

/// A section and an offset in it.
type Symbol = (usize, u64);

struct Object<'a> {
    arch: &'static Arch,
    elf: Elf<'a>,
    /// Each with its size.
    functions: BTreeMap<Symbol, (&'a str, u64)>,
    relocations: BTreeMap<Symbol, Reloc>,
}

fn functions(bytes: &[u8]) -> Option<BTreeMap<String, String>> {
    let elf = Elf::parse(bytes).ok()?;
    let (mut functions, mut relocations) = (BTreeMap::new(), BTreeMap::new());
    for symbol in elf.syms.iter().filter(|symbol| symbol.is_function() && symbol.st_size > 0) {
        let name = plain(elf.strtab.get_at(symbol.st_name)?);
        // kbuild names the padding before each function, too.
        if !name.starts_with("__pfx_") {
            functions.insert((symbol.st_shndx, symbol.st_value), (name, symbol.st_size));
        }
    }
    for (index, list) in &elf.shdr_relocs {
        let section = elf.section_headers.get(*index)?.sh_info as usize;
        if elf.section_headers.get(section)?.is_executable() {
            relocations.extend(list.iter().map(|it| ((section, it.r_offset), it)));
        }
    }
    let object = Object { arch: Arch::of_elf(bytes)?, elf, functions, relocations };
    // Static functions, and the parts that the compiler splits off, share a name.
    let mut by_name: BTreeMap<&str, Vec<u8>> = BTreeMap::new();
    for (&(section, start), &(name, size)) in &object.functions {
        let text = contents(bytes, object.elf.section_headers.get(section)?);
        let own = text.get(start as usize..start.checked_add(size)? as usize)?;
        object.describe((section, start), own, by_name.entry(name).or_default());
    }
    let brief =
        |(name, text): (&str, Vec<u8>)| (name.to_owned(), digest::of_bytes(&text)[..12].to_owned());
    Some(by_name.into_iter().map(brief).collect())
}

/// Without the suffixes, such as `.part.3`, whose numbers follow from other code.
fn plain(name: &str) -> &str {
    name.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or(name)
}

impl Object<'_> {
    /// Appends the function's bytes, with names in place of distances.
    fn describe(&self, (section, start): Symbol, bytes: &[u8], out: &mut Vec<u8>) {
        let own = start..start + bytes.len() as u64;
        let (mut at, code) = (0, &self.arch.code);
        while at < bytes.len() {
            let here = start + at as u64;
            let callee =
                (code.branch_at)(&bytes[at..]).and_then(|Branch { opcode, length, distance }| {
                    let target = here.checked_add_signed(distance)?;
                    let is_resolved =
                        !self.relocations.contains_key(&(section, here + length as u64 - 4));
                    let (name, _) = self.functions.get(&(section, target))?;
                    (is_resolved && !own.contains(&target)).then_some((opcode, length, name))
                });
            if let Some((opcode, length, name)) = callee {
                out.extend([opcode].into_iter().chain(name.bytes()));
                at += length;
            } else {
                out.extend(bytes[at..].iter().take(code.alignment));
                at += code.alignment;
            }
        }
        for (_, relocation) in self.relocations.range((section, own.start)..(section, own.end)) {
            out.extend(self.target_of(relocation).unwrap_or_default().bytes());
        }
    }

    /// For a local symbol, a relocation gives only its section and an offset, which others move.
    fn target_of(&self, relocation: &Reloc) -> Option<String> {
        let (symbol, addend) =
            (self.elf.syms.get(relocation.r_sym)?, relocation.r_addend.unwrap_or(0));
        if symbol.st_type() != STT_SECTION {
            return Some(format!("{}{addend:+}", plain(self.elf.strtab.get_at(symbol.st_name)?)));
        }
        // A distance counts from the end of its four bytes.
        let starts = [addend, addend + 4].map(|start| (symbol.st_shndx, start as u64));
        starts.iter().find_map(|start| self.functions.get(start)).map(|it| it.0.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const PROGRAM: &str = "
        static int seen[4];
        static __attribute__((noinline)) int early(int n) { return seen[n & 3]++; }
        __attribute__((noinline)) int middle(int n) { return early(n) * 3; /* here */ }
        int late(int n) { return early(n) + middle(n); }
        int table[2] = {1, 2};
        int main(int n, char **words) { return late(n) + table[n]; }";

    /// A directory in which `line` has made something of `a.c`.
    fn made_by(line: &str, source: &str) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("a.c"), source).unwrap();
        let status = Command::new("sh").args(["-c", line]).current_dir(&directory).status();
        assert!(status.unwrap().success());
        directory
    }

    fn compiled(source: &str) -> Code {
        let directory = made_by("cc -g -O1 -c a.c && cc -Wl,--build-id -o linked a.o", source);
        Code::read(&directory.path().join("linked"), &directory.path().join("a.o")).unwrap()
    }

    fn loaded(names: &[&str]) -> CodeChange {
        CodeChange::Loaded { functions: names.iter().map(|name| name.to_string()).collect() }
    }

    #[test]
    fn a_change_in_a_module_alone_is_a_change() {
        let with_module = |callee: &str, in_table: &str| {
            let source = format!(
                "int one(void), two(void); int in_module(void) {{ return {callee}() + 1; }}
                 int (*table[])(void) = {{one, two, {in_table}}};"
            );
            let bytes = fs::read(made_by("cc -c a.c", &source).path().join("a.o")).unwrap();
            compiled(PROGRAM).with(&[Module { name: "m".into(), bytes }])
        };
        let change = |callee, in_table| {
            with_module(callee, in_table).change_from(&with_module("one", "one"))
        };
        assert_eq!(change("one", "one"), CodeChange::Same);
        assert_eq!(change("two", "one"), loaded(&["in_module"]));
        assert_eq!(change("one", "two"), loaded(&[]));
    }

    #[test]
    fn the_flags_of_a_warning_count_and_its_line_does_not() {
        let with_entry = |last_word: &str| {
            let entry =
                format!(r#".pushsection __bug_table, \"aw\"; .long late - .; .word {last_word}"#);
            compiled(&format!(r#"{PROGRAM} asm("{entry}; .popsection");"#))
        };
        let is_same = |old, new| with_entry(new).change_from(&with_entry(old)) == CodeChange::Same;
        assert!(is_same("70, 1", "71, 1"));
        assert!(!is_same("70, 1", "70, 3"));
        assert!(!is_same("1, 0", "3, 0"));
    }

    #[test]
    fn only_the_function_that_changed_is_named_though_others_move() {
        let change =
            |old, new| compiled(&PROGRAM.replace(old, new)).change_from(&compiled(PROGRAM));
        assert_eq!(change("* 3;", "* n / (n + 77) + early(n + 1);"), loaded(&["middle"]));
        assert_eq!(change("{1, 2}", "{1, 3}"), loaded(&[]));
        assert_eq!(change("/* here */", "/* a\n longer comment */"), CodeChange::Same);
    }
}
