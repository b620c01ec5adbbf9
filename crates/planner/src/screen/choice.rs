//! Which cases one boot screens: those that may feel the change, and those whose turn it is.
//! A case that has been counted is judged by the files that it runs, and any other by its name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Directories of Linux, and the words in the names of the cases that exercise them.
const SUBSYSTEMS: [(&str, &str); 9] = [
    (
        "mm arch/x86/mm arch/arm64/mm",
        "page fault mmap brk malloc fork vm swap thp numa mem ebizzy tlb",
    ),
    ("kernel/sched", "hackbench sched yield context switch futex pipe aim7 reaim"),
    ("kernel/locking kernel/futex", "futex lock hackbench mmap open"),
    ("kernel/fork.c kernel/exit.c fs/exec.c", "fork exec spawn shell compile unixbench"),
    ("arch/x86/entry arch/arm64/kernel kernel/entry", "syscall getppid signal"),
    ("fs", "open read write pread pwrite fio fsmark fxmark dbench sqlite compile unlink"),
    ("block io_uring drivers/block drivers/nvme drivers/md", "fio fsmark fxmark dbench"),
    ("net drivers/net", "netperf iperf sockperf socket nginx redis memcached pgbench tcp udp"),
    ("ipc", "sem msg shm mq"),
];

/// Parts of paths that say nothing.
const COMMON: [&str; 6] = ["core", "main", "linux", "test", "file", "process"];

#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub seconds: f64,
    /// Of its operation, in the changed files. None if it has not been counted.
    pub share: Option<f64>,
    /// Larger for a later turn; 0 if it has had none.
    pub last_screened: i64,
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.map(|word| if word.len() > 4 { word.trim_end_matches(char::is_numeric) } else { word })
}

/// For the words that a case may have in its name: those of the changed files, such as `pipe` or
/// `xfs`, and those of their subsystems.
fn words_felt(paths: &[PathBuf]) -> [BTreeSet<&str>; 2] {
    let is_source =
        |path: &&PathBuf| !path.starts_with("Documentation") && !path.starts_with("tools");
    let sources = || paths.iter().filter(is_source);
    let own = sources().filter(|path| !path.starts_with("drivers"));
    let own = own.filter_map(|path| path.to_str()).flat_map(words_of);
    let is_touched = |places: &str| {
        places.split(' ').any(|place| sources().any(|path| path.starts_with(Path::new(place))))
    };
    let near = SUBSYSTEMS.iter().filter(|it| is_touched(it.0)).flat_map(|it| it.1.split(' '));
    [own.filter(|word| word.len() > 2 && !COMMON.contains(word)).collect(), near.collect()]
}

/// In the order to run them in. The one that has waited longest is always among them, and half of
/// the time goes by waiting, so that a branch that always changes one file still has all covered.
pub fn choose(candidates: &[Candidate], paths: &[PathBuf], seconds: f64) -> Vec<String> {
    let [own, near] = words_felt(paths);
    let relevance = |case: &&Candidate| {
        let has = |felt: &BTreeSet<&str>| words_of(&case.name).any(|word| felt.contains(word));
        match case.share {
            Some(share) if share > 0.0 => 2.0 + share,
            Some(_) => 0.0,
            None => f64::from(2 * u8::from(has(&own)) + u8::from(has(&near))),
        }
    };
    let mut by_age: Vec<&Candidate> = candidates.iter().collect();
    by_age.sort_by_key(|case| case.last_screened);
    let mut by_relevance = by_age.clone();
    by_relevance.retain(|case| relevance(case) > 0.0);
    by_relevance.sort_by(|a, b| relevance(b).total_cmp(&relevance(a)));

    let (mut chosen, mut spent) = (Vec::<&Candidate>::new(), 0.0);
    for (order, until) in [(by_relevance, seconds / 2.0), (by_age, seconds)] {
        let mut is_first = true;
        for case in order {
            let is_new = chosen.iter().all(|known| known.name != case.name);
            if is_new && (std::mem::take(&mut is_first) || spent + case.seconds <= until) {
                chosen.push(case);
                spent += case.seconds;
            }
        }
    }
    chosen.into_iter().map(|case| case.name.clone()).collect()
}
