//! The running kernel's own symbols, which cover its modules and wherever it was loaded.

use crate::files::text_of;

pub struct Symbols(Vec<(u64, String)>);

impl Symbols {
    pub fn read() -> Self {
        let function = |line: &str| {
            let mut words = line.split_whitespace();
            let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
            // Without suffixes such as `.part.3`, as the code check names functions.
            let name = name.split('.').next()?.to_owned();
            let address = u64::from_str_radix(address, 16).ok()?;
            ("tTwW".contains(kind) && !name.is_empty()).then_some((address, name))
        };
        let mut functions: Vec<_> =
            text_of("/proc/kallsyms").lines().filter_map(function).collect();
        // A section's marker has the address of its first function, whose name says more.
        let is_marker = |name: &str| name.ends_with("text") || name.contains("_text_");
        functions.sort_by_key(|(address, name)| (*address, !is_marker(name)));
        Self(functions)
    }

    pub fn name_at(&self, address: u64) -> &str {
        let after = self.0.partition_point(|function| function.0 <= address);
        after.checked_sub(1).map_or("[unknown]", |place| &self.0[place].1)
    }

    pub fn start_of_text(&self) -> u64 {
        self.0.iter().find(|symbol| symbol.1 == "_stext").map_or(0, |symbol| symbol.0)
    }
}
