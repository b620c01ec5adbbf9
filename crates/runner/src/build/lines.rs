//! A kernel's source lines, which are kept with its image.
//!
//! Objects are compiled with line tables and linked without them, so the image is the same as without.
//! The file has, for each object, a line of JSON and then the object's table, compressed. Only the
//! objects that a build has made anew are read again.

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};
use slowhound_model::costs::{Row, Symbol};
use slowhound_model::text;

use super::dwarf::{Function, LineTable};
use super::sources::{records_in, tidy};

/// What the compiler is told that the checkout is called.
pub const CHECKOUT: &str = "/linux";

/// In the output directory.
const PREVIOUS: &str = "slowhound-lines";

/// Their objects are no part of the kernel's own text.
const OTHER_PROGRAMS: [&str; 6] = ["tools", "scripts", "boot", "realmode", "purgatory", "libstub"];

const MAX_TABLE_BYTES: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Header {
    source: String,
    made_at: SystemTime,
    functions: Vec<Function>,
    /// Of its table.
    bytes: usize,
}

#[derive(Default)]
pub struct Lines {
    objects: Vec<(Header, Vec<u8>)>,
    /// Each with its object and its place in that.
    by_name: HashMap<String, Vec<(usize, usize)>>,
    tables: HashMap<usize, Option<LineTable>>,
}

fn objects_in(mut bytes: &[u8]) -> Vec<(Header, Vec<u8>)> {
    let next = || {
        let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
        let header: Header = serde_json::from_slice(line).ok()?;
        let table;
        (table, bytes) = rest.split_at_checked(header.bytes)?;
        Some((header, table.to_vec()))
    };
    std::iter::from_fn(next).collect()
}

/// The kernel's own objects in kbuild's output directory, each with its source as git names it.
pub(super) fn compiled_in(output: &Path) -> Vec<(PathBuf, String)> {
    let checkout = output.with_file_name("");
    let compiled = |record: &PathBuf| {
        let name = record.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(".o.cmd")?;
        let object = record.with_file_name(format!("{name}.o"));
        let within = object.strip_prefix(output).ok()?;
        let is_other = within.iter().any(|it| OTHER_PROGRAMS.iter().any(|other| it == *other));
        // An object outlives its source.
        let mut sources = ["c", "S"].into_iter().map(|it| within.with_extension(it));
        let source = sources.find(|it| !is_other && checkout.join(it).exists())?;
        Some((object, source.to_str()?.to_owned()))
    };
    records_in(output).unwrap_or_default().iter().filter_map(compiled).collect()
}

/// The file's contents, from kbuild's output directory, which lies directly in the checkout.
pub(super) fn extract(output: &Path) -> Vec<u8> {
    let previous = objects_in(&fs::read(output.join(PREVIOUS)).unwrap_or_default());
    let mut previous: HashMap<String, _> =
        previous.into_iter().map(|it| (it.0.source.clone(), it)).collect();
    let (checkout, output_name) =
        (output.with_file_name(""), output.file_name().unwrap_or_default());
    let in_tree = |path: &Path| {
        let path = tidy(path);
        let own = path.strip_prefix(CHECKOUT).or(path.strip_prefix(&checkout)).unwrap_or(&path);
        own.strip_prefix(output_name).unwrap_or(own).to_string_lossy().into_owned()
    };
    let mut entry = |(object, source): (PathBuf, String)| {
        let made_at = object.metadata().ok()?.modified().ok()?;
        previous.remove(&source).filter(|it| it.0.made_at == made_at).or_else(|| {
            let (table, functions) = LineTable::read(&fs::read(&object).ok()?, &source, in_tree)?;
            let mut packer = DeflateEncoder::new(Vec::new(), Compression::fast());
            packer.write_all(&serde_json::to_vec(&table).ok()?).ok()?;
            let packed = packer.finish().ok()?;
            Some((Header { source, made_at, functions, bytes: packed.len() }, packed))
        })
    };
    let mut file = Vec::new();
    for (header, table) in compiled_in(output).into_iter().filter_map(&mut entry) {
        file.extend(serde_json::to_vec(&header).unwrap_or_default());
        file.push(b'\n');
        file.extend(table);
    }
    // Without it, the next build reads every object.
    let _ = fs::write(output.join(PREVIOUS), &file);
    file
}

impl Lines {
    pub(super) fn of(file: &[u8]) -> Self {
        let mut lines = Self { objects: objects_in(file), ..Self::default() };
        for (object, (header, _)) in lines.objects.iter_mut().enumerate() {
            header.source = text::one_line(&header.source);
            for (place, function) in header.functions.iter_mut().enumerate() {
                function.included_from = function.included_from.as_deref().map(text::one_line);
                lines.by_name.entry(function.name.clone()).or_default().push((object, place));
            }
        }
        lines
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Those that stay after the boot, each with its source file.
    pub fn symbols(&self) -> impl Iterator<Item = (Symbol, &str)> {
        self.objects.iter().flat_map(|(Header { source, functions, .. }, _)| {
            let symbol = |it: &Function| Symbol {
                name: text::one_line(&it.name),
                size: it.size,
                blocks: Vec::new(),
            };
            let staying = functions.iter().filter(|it| !it.is_freed);
            staying.map(move |it| (symbol(it), &**it.included_from.as_ref().unwrap_or(source)))
        })
    }

    /// Static functions share names, so it is the one whose size fits best.
    fn find(&self, symbol: &Symbol) -> Option<(usize, usize)> {
        let namesakes = self.by_name.get(symbol.name.split('[').next()?)?.iter().copied();
        let size = |&(object, place): &(usize, usize)| self.objects[object].0.functions[place].size;
        namesakes.min_by_key(|it| (size(it) > symbol.size, size(it).abs_diff(symbol.size)))
    }

    /// A header's function goes by its object's source.
    pub fn file_of(&self, symbol: &Symbol) -> Option<&str> {
        let (object, place) = self.find(symbol)?;
        let Header { source, functions, .. } = &self.objects[object].0;
        Some(functions[place].included_from.as_ref().unwrap_or(source))
    }

    /// None if it has no lines.
    pub fn rows_of(&mut self, symbol: &Symbol) -> Vec<Row> {
        let Some((object, place)) = self.find(symbol) else { return Vec::new() };
        let table = self.tables.entry(object).or_insert_with(|| {
            let (packed, mut json) = (&self.objects[object].1[..], Vec::new());
            DeflateDecoder::new(packed).take(MAX_TABLE_BYTES).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        });
        table.as_ref().and_then(|it| it.rows_of(place)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn an_instruction_is_traced_through_inlining_in_every_section() {
        let checkout = tempfile::tempdir().unwrap();
        let output = checkout.path().join("out");
        fs::create_dir(&output).unwrap();
        let header = "\nstatic inline void poke(volatile int *at)\n{\n\t*at = 7;\n}\n";
        fs::write(checkout.path().join("poke.h"), header).unwrap();
        fs::write(output.join(".a.o.cmd"), "").unwrap();
        fs::write(checkout.path().join("part.c"), "int part(int n) { return -n; }\n").unwrap();
        let rows_with = |blank_lines: usize| {
            let source = "#include \"poke.h\"\nint plain(int n) { return n * 9; }\n\
                __attribute__((section(\".sched.text\"))) void other(int *at) {\n\tpoke(at);\n}\n\
                #include \"part.c\"\n";
            fs::write(checkout.path().join("a.c"), "\n".repeat(blank_lines) + source).unwrap();
            let map = format!("-fdebug-prefix-map={}={CHECKOUT}", checkout.path().display());
            let flags = ["-g1", "-O2", "-fcf-protection=none", "-c", "../a.c", &map];
            assert!(
                Command::new("cc").args(flags).current_dir(&output).status().unwrap().success()
            );
            let mut lines = Lines::of(&extract(&output));
            let part = Symbol { name: "part".into(), size: 16, blocks: Vec::new() };
            assert_eq!(lines.file_of(&part), Some("part.c"));
            ["plain", "other[module]"].map(|name| {
                let symbol = Symbol { name: name.into(), size: 16, blocks: Vec::new() };
                assert_eq!(lines.file_of(&symbol), Some("a.c"));
                let first = lines.rows_of(&symbol).remove(0).1.into_iter();
                Vec::from_iter(first.map(|it| format!("{}:{} {}", it.file, it.line, it.function)))
            })
        };
        assert_eq!(rows_with(0), [vec!["a.c:2 plain"], vec!["poke.h:4 poke", "a.c:4 other"]]);
        assert_eq!(rows_with(5)[0], ["a.c:7 plain"]);
    }
}
