//! The map in `docs/architecture.md` is true of `src/`. Code that only tests compile is exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// What would give the core I/O, a clock or randomness of its own.
const IMPURE: [&str; 10] = [
    "std::fs",
    "std::net",
    "std::process",
    "std::env",
    "tokio",
    "SystemTime",
    "Instant::now",
    "Utc::now",
    "rand::rng",
    "rand::random",
];

struct Place {
    /// Counted from the top of the table.
    row: usize,
    is_core: bool,
}

/// One path in the code, such as `crate::text::format`.
struct Mention {
    file: PathBuf,
    /// The top-level module that the file belongs to.
    module: String,
    path: String,
}

impl Mention {
    /// The other top-level module that it leads into.
    fn import(&self) -> Option<&str> {
        let name = self.path.strip_prefix("crate::")?.split("::").next()?;
        Some(if name == "wire" { "agent" } else { name }).filter(|name| *name != self.module)
    }

    fn describe(&self) -> String {
        format!("{}: {}", self.file.display(), self.path)
    }
}

/// By module: each `NAME/` and `NAME.rs` in the table's second column.
fn map() -> BTreeMap<String, Place> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let lines = page.lines().skip_while(|line| !line.starts_with("| Layer |"));
    let mut map = BTreeMap::new();
    for (row, line) in lines.take_while(|line| line.starts_with('|')).enumerate().skip(2) {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let quoted = cells[2].split('`').skip(1).step_by(2);
        for name in quoted.filter_map(|it| it.strip_suffix('/').or(it.strip_suffix(".rs"))) {
            let earlier = map.insert(name.to_owned(), Place { row, is_core: cells[1] == "Core" });
            assert!(earlier.is_none(), "the map has {name} twice");
        }
    }
    map
}

/// Words, `::` and single signs, without comments, strings and characters.
fn tokens_in(mut code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = code.chars().next() {
        let through = |end: &str, from: usize| from + code[from..].find(end).unwrap() + end.len();
        let word = code.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(code.len());
        let hashes = code[word..].bytes().take_while(|&byte| byte == b'#').count();
        let is_raw = matches!(&code[..word], "r" | "br") && code[word + hashes..].starts_with('"');
        let (length, is_token) = match first {
            '/' if code.starts_with("//") => (through("\n", 0), false),
            '/' if code.starts_with("/*") => (through("*/", 2), false),
            '"' => (string_length(code), false),
            '\'' if code.starts_with("'\\") => (through("'", 3), false),
            '\'' if code.chars().nth(2) == Some('\'') => {
                (code.chars().take(3).map(char::len_utf8).sum(), false)
            }
            ':' if code.starts_with("::") => (2, true),
            _ if is_raw => {
                (through(&format!("\"{}", "#".repeat(hashes)), word + hashes + 1), false)
            }
            _ => (word.max(first.len_utf8()), !first.is_whitespace()),
        };
        tokens.extend(is_token.then(|| &code[..length]));
        code = &code[length..];
    }
    tokens
}

fn string_length(code: &str) -> usize {
    let mut end = 1;
    while code.as_bytes()[end] != b'"' {
        end += if code.as_bytes()[end] == b'\\' { 2 } else { 1 };
    }
    end + 1
}

fn after_item<'a>(tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut depth = 0;
    let last = tokens.iter().position(|&token| {
        depth += i32::from("{[(".contains(token)) - i32::from("}])".contains(token));
        depth <= 0 && matches!(token, ";" | "}")
    });
    &tokens[last.unwrap() + 1..]
}

/// Adds the path that the tokens start with, or one for each member of its group. Returns the rest.
fn read_path<'a>(start: &str, tokens: &'a [&'a str], paths: &mut Vec<String>) -> &'a [&'a str] {
    match tokens {
        ["{", members @ ..] => {
            let mut rest = members;
            loop {
                rest = match rest {
                    ["}", rest @ ..] => return rest,
                    [",", rest @ ..] | ["as", _, rest @ ..] => rest,
                    _ => read_path(start, rest, paths),
                };
            }
        }
        [name, "::", rest @ ..] => read_path(&format!("{start}{name}::"), rest, paths),
        [name, rest @ ..] => {
            paths.push(format!("{start}{name}"));
            rest
        }
        [] => panic!("the file ends within {start}"),
    }
}

/// The paths in a file's code, and the modules that it declares.
fn scan(code: &str) -> (Vec<String>, Vec<String>) {
    let (tokens, mut paths, mut modules) = (tokens_in(code), Vec::new(), Vec::new());
    let mut rest = &tokens[..];
    loop {
        rest = match rest {
            ["#", "[", "cfg", "(", "test", ")", "]", item @ ..] => after_item(item),
            ["mod", name, ";", rest @ ..] => {
                modules.push((*name).to_owned());
                rest
            }
            [name, "::", ..] if name.starts_with(char::is_alphabetic) => {
                read_path("", rest, &mut paths)
            }
            [_, rest @ ..] => rest,
            [] => return (paths, modules),
        };
    }
}

fn scan_file(file: &Path) -> (Vec<String>, Vec<String>) {
    scan(&fs::read_to_string(Path::new(ROOT).join(file)).unwrap())
}

/// The agent is a program of its own, of which the host has only `wire`.
fn host_modules() -> Vec<String> {
    scan_file(Path::new("src/main.rs")).1.into_iter().filter(|name| name != "wire").collect()
}

fn mentions() -> Vec<Mention> {
    let mut waiting: Vec<Vec<String>> = host_modules().into_iter().map(|name| vec![name]).collect();
    let mut mentions = Vec::new();
    while let Some(names) = waiting.pop() {
        let stem = Path::new("src").join(names.join("/"));
        let files = [stem.with_extension("rs"), stem.join("mod.rs")];
        let file = files.into_iter().find(|it| Path::new(ROOT).join(it).exists()).unwrap();
        let ((paths, children), top) = (scan_file(&file), "super::".repeat(names.len()));
        for path in paths {
            let path = path.strip_prefix(&top).map_or(path.clone(), |it| format!("crate::{it}"));
            mentions.push(Mention { file: file.clone(), module: names[0].clone(), path });
        }
        waiting.extend(children.into_iter().map(|child| [&names[..], &[child]].concat()));
    }
    mentions
}

#[test]
fn the_map_has_every_module_and_no_other() {
    let modules = BTreeSet::from_iter(host_modules().into_iter().chain(["agent".to_owned()]));
    let mapped: BTreeSet<String> = map().into_keys().collect();
    let odd: Vec<_> = modules.symmetric_difference(&mapped).collect();
    assert!(odd.is_empty(), "only in one of src/main.rs and docs/architecture.md: {odd:?}");
}

#[test]
fn no_import_points_up() {
    let map = map();
    let row = |module: &str| map.get(module).map(|place| place.row);
    let points_up = |it: &&Mention| {
        it.import().and_then(row).zip(row(&it.module)).is_some_and(|(to, from)| to < from)
    };
    let upward: Vec<String> = mentions().iter().filter(points_up).map(Mention::describe).collect();
    assert!(upward.is_empty(), "these point up the map: {upward:#?}");
}

#[test]
fn no_modules_import_each_other() {
    let mentions = mentions();
    let mut imports: BTreeMap<(&str, &str), String> = mentions
        .iter()
        .filter_map(|it| Some(((&*it.module, it.import()?), it.describe())))
        .collect();
    // An import that none leads to, or that leads to none, is part of no cycle.
    loop {
        let (from, to): (BTreeSet<&str>, BTreeSet<&str>) = imports.keys().copied().unzip();
        if from == to {
            break;
        }
        imports.retain(|ends, _| to.contains(ends.0) && from.contains(ends.1));
    }
    assert!(imports.is_empty(), "there is a cycle among these: {:#?}", imports.values());
}

#[test]
fn the_core_has_no_io() {
    let map = map();
    let is_impure = |it: &&Mention| {
        map.get(&it.module).is_some_and(|place| place.is_core)
            && IMPURE.iter().any(|name| format!("::{}::", it.path).contains(&format!("::{name}::")))
    };
    let impure: Vec<String> = mentions().iter().filter(is_impure).map(Mention::describe).collect();
    assert!(impure.is_empty(), "the core must be given these: {impure:#?}");
}

#[test]
fn the_scan_sees_groups_and_skips_text_and_tests() {
    let (paths, modules) = scan(
        r##"
        mod one;
        #[cfg(test)]
        mod tests;
        use crate::{a, b::{self, C as D}}; // crate::comment
        #[cfg(test)]
        fn sample(_: [u8; 2]) { if true { crate::test() } }
        fn f<'a>() { g('"', '\'', "\" crate::text", r#"" crate::raw"#, std::fs::read) }
        "##,
    );
    assert_eq!(paths, ["crate::a", "crate::b::self", "crate::b::C", "std::fs::read"]);
    assert_eq!(modules, ["one"]);
}
