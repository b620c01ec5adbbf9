//! Reads what the plugin has seen of a guest's caches, and names the lines that moved.

use std::collections::BTreeMap;

use slowhound_model::costs::{CacheLine, Costs, Sharing};

use super::symbols::Symbols;

const LINE_BYTES: u64 = 64;

/// As a share of a line's transfers. A rarer access says nothing of how the line is used.
const MIN_SHARE: f64 = 0.02;

/// Of lines, and of each of a line's lists.
const MAX_LINES: usize = 32;
const MAX_NAMES: usize = 6;

struct Access {
    frame: usize,
    address: u64,
    /// A bit for each byte of the line.
    bytes: u64,
    is_write: bool,
    cpu: u64,
    runs: u64,
    transfers: u64,
}

/// None if a line is malformed. `frame_of` has the frame of each node.
pub fn sharing_in(
    lines: &[&str],
    costs: &Costs,
    frame_of: &[usize],
    table: &Symbols,
) -> Option<Sharing> {
    let (mut sharing, mut by_line) = (Sharing::default(), BTreeMap::<u64, Vec<Access>>::new());
    let number = |word: &str| u64::from_str_radix(word, 16).ok();
    for line in lines {
        let words = Vec::from_iter(line.split(' '));
        let frame = *frame_of.get((number(words.get(1)?)? as usize).checked_sub(1)?)?;
        match words[..] {
            _ if costs.frames[frame].is_timer => {}
            ["shared", _, atomics, transfers] => {
                sharing.atomics = sharing.atomics.saturating_add(number(atomics)?);
                sharing.transfers = sharing.transfers.saturating_add(number(transfers)?);
            }
            ["access", _, address, size, kind, cpu, runs, transfers] => {
                let (address, size) = (number(address)?, number(size)?.clamp(1, LINE_BYTES));
                by_line.entry(address / LINE_BYTES).or_default().push(Access {
                    frame,
                    address,
                    bytes: u64::MAX >> (LINE_BYTES - size) << (address % LINE_BYTES),
                    is_write: kind == "w",
                    cpu: number(cpu)?,
                    runs: number(runs)?,
                    transfers: number(transfers)?,
                });
            }
            _ => return None,
        }
    }
    // The objects of one kind lie elsewhere in each boot, so they go by one name.
    let mut by_name = BTreeMap::<String, CacheLine>::new();
    let mut all = Vec::from_iter(by_line.values().filter_map(|it| describe(it, costs, table)));
    all.sort_by_key(|it| std::cmp::Reverse(it.transfers()));
    for line in all {
        let add = |sum: &mut CacheLine| {
            sum.true_transfers += line.true_transfers;
            sum.false_transfers += line.false_transfers;
        };
        by_name.entry(line.name.clone()).and_modify(add).or_insert_with(|| line.clone());
    }
    sharing.lines = by_name.into_values().collect();
    sharing.lines.sort_by_key(|it| std::cmp::Reverse(it.transfers()));
    sharing.lines.truncate(MAX_LINES);
    Some(sharing)
}

/// None if nothing writes to it.
fn describe(all: &[Access], costs: &Costs, table: &Symbols) -> Option<CacheLine> {
    let total: u64 = all.iter().map(|it| it.transfers).sum();
    let usual = Vec::from_iter(all.iter().filter(|it| it.runs as f64 >= MIN_SHARE * total as f64));
    // Sharing is true for the bytes that one CPU writes and another uses.
    let mut contested = 0;
    for write in usual.iter().filter(|it| it.is_write) {
        let others = usual.iter().filter(|it| it.cpu != write.cpu);
        contested |= others.fold(0, |bytes, it| bytes | it.bytes) & write.bytes;
    }
    let true_transfers = all.iter().filter(|it| it.bytes & contested != 0).map(|it| it.transfers);
    let true_transfers = true_transfers.sum();

    let function = |it: &Access| {
        let frame = &costs.frames[it.frame];
        let caller = frame.caller.map(|it| format!(" < {}", costs.function_of(&costs.frames[it])));
        Some(costs.function_of(frame).to_owned() + &caller.unwrap_or_default())
    };
    let variable = |it: &Access| Some(table.variable_at(it.address)?.0.to_owned());
    let field = |it: &Access| {
        Some(match table.variable_at(it.address) {
            Some((name, 0)) => name.to_owned(),
            Some((name, offset)) => format!("{name}+{offset}"),
            None => format!("+{}", it.address % LINE_BYTES),
        })
    };
    let of = |is_write: bool| usual.iter().copied().filter(move |it| it.is_write == is_write);
    let writers = ranked(of(true), function);
    // By the alphabet, since a lock's two halves would take turns at being the first by weight.
    let name = match ranked(of(true), variable).into_iter().min() {
        Some(variable) => variable,
        None => format!("data of {}", writers.iter().min()?),
    };
    Some(CacheLine {
        name,
        fields: ranked(usual.iter().copied(), field),
        readers: ranked(of(false), function),
        writers,
        true_transfers,
        false_transfers: total - true_transfers,
    })
}

/// Those with the most transfers first.
fn ranked<'a>(
    accesses: impl Iterator<Item = &'a Access>,
    name_of: impl Fn(&Access) -> Option<String>,
) -> Vec<String> {
    let mut weights = BTreeMap::<String, u64>::new();
    for (name, access) in accesses.filter_map(|it| Some((name_of(it)?, it))) {
        *weights.entry(name).or_default() += access.transfers;
    }
    let mut names = Vec::from_iter(weights);
    names.sort_by_key(|it| std::cmp::Reverse(it.1));
    names.into_iter().take(MAX_NAMES).map(|it| it.0).collect()
}

#[cfg(test)]
mod tests {
    use slowhound_agent::wire::RawSymbols;

    use super::super::counts::costs_in;
    use super::*;

    const MAP: &str = "ffffffff81000000 T _stext\nffffffff81000100 T count\n\
        ffffffff81000200 T look\nffffffff81000300 T do_idle\nffffffff81000400 T _etext\n\
        ffffffff82000000 D hits\nffffffff82000008 D limits\nffffffff82000040 B _end\n";

    /// Nodes 1 to 3 are `count`, `look` and `do_idle`.
    fn sharing_of(lines: &str) -> Sharing {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("System.map"), MAP).unwrap();
        let told = RawSymbols { functions: Vec::new(), vdso: Vec::new() };
        let symbols = Symbols::of(&directory.path().join("image"), told, true);
        let node = |at: u32| format!("block ffffffff81000{at}00 1 \nnode 0 {} 64\n", at - 1);
        let text = String::from_iter([1, 2, 3].map(node)) + lines + "end\n";
        costs_in(&text, &symbols).remove(0).unwrap().sharing
    }

    #[test]
    fn a_reader_beside_a_counter_shares_falsely_and_the_idle_loop_is_left_out() {
        let sharing = sharing_of(
            "shared 1 64 60\nshared 2 0 61\nshared 3 9 9\n\
             access 1 ffffffff82000000 8 w 0 64 60\naccess 2 ffffffff8200000c 4 r 1 64 61\n\
             access 2 ffffffff82000000 8 r 1 1 0\n",
        );
        assert_eq!((sharing.atomics, sharing.transfers), (0x64, 0xc1));
        let [line] = &sharing.lines[..] else { panic!("{sharing:?}") };
        assert_eq!((&*line.name, line.true_transfers, line.false_transfers), ("hits", 0, 0xc1));
        assert_eq!(line.fields, ["limits+4", "hits"]);
        assert_eq!([&line.writers[..], &line.readers[..]].concat(), ["count", "look"]);
    }

    #[test]
    fn objects_that_all_cpus_write_are_shared_truly_and_go_by_their_writer() {
        let object = |at: u32| {
            [0, 1].map(|cpu| format!("access 1 ffff888000{at}00018 8 w {cpu} 40 20\n")).concat()
        };
        let sharing = sharing_of(&(object(1) + &object(2)));
        let [line] = &sharing.lines[..] else { panic!("{sharing:?}") };
        assert_eq!((&*line.name, line.true_transfers), ("data of count", 0x80));
        assert_eq!((&line.fields[..], line.false_transfers), (&["+24".to_owned()][..], 0));
    }
}
