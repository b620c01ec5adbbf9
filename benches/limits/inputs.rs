//! Inputs of any size.

use std::fs;
use std::io::{Result, Write};
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

type Writer = dyn Fn(&Path, usize) -> Result<()>;

pub struct Input {
    /// With what its size counts.
    pub name: &'static str,
    pub command: &'static str,
    pub write: Box<Writer>,
    pub usual: usize,
    /// What the limit just allows.
    pub largest: usize,
    /// A size, and some words of its refusal.
    pub beyond: Option<(usize, &'static str)>,
    /// Some words of why the command stops once the input is read. Empty if it succeeds.
    pub after_reading: &'static str,
}

impl Input {
    fn beyond(self, size: usize, refusal: &'static str) -> Self {
        Self { beyond: Some((size, refusal)), ..self }
    }

    fn after_reading(self, words: &'static str) -> Self {
        Self { after_reading: words, ..self }
    }
}

fn input(
    name: &'static str,
    command: &'static str,
    [usual, largest]: [usize; 2],
    write: impl Fn(&Path, usize) -> Result<()> + 'static,
) -> Input {
    Input { name, command, write: Box::new(write), usual, largest, beyond: None, after_reading: "" }
}

fn job(name: &'static str, sizes: [usize; 2], text: fn(usize) -> String) -> Input {
    input(name, JOB, sizes, move |root, count| write(root, "job.yaml", text(count)))
}

fn results(name: &'static str, sizes: [usize; 2], text: fn(usize) -> String) -> Input {
    input(name, ANALYZE, sizes, move |root, count| write(root, "results", text(count)))
}

const JOB: &str = "jobs expand job.yaml";
const ANALYZE: &str = "analyze results";
const SUBMIT: &str = "submit --mbox mbox";
const NO_TREE: &str = "there is nothing to apply it to";
const DIFF: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n";
const COMPOSITE: &str = include_str!("../../tests/samples/composite.xml");
const CSV: &str = "system,benchmark,unit,better,value\n";

fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (1..=count).map(part).collect()
}

fn axis(count: usize) -> String {
    format!("[{}]", each(count, |number| format!("{number},")))
}

fn packed(text: &str, times: usize) -> Result<Vec<u8>> {
    let mut packing = GzEncoder::new(Vec::new(), Compression::fast());
    (0..times).try_for_each(|_| packing.write_all(text.as_bytes()))?;
    packing.finish()
}

fn patch(number: usize, total: usize) -> String {
    format!(
        "From x 00:00:00\nFrom: A <a@example.org>\nSubject: [PATCH {number}/{total}] p\n\
         Message-ID: <{number}@example.org>\nIn-Reply-To: <{}@example.org>\n\n{DIFF}\n",
        number - 1
    )
}

fn bundle(padding: usize) -> String {
    include_str!("../../tests/samples/bundle.json").replacen(' ', &" ".repeat(padding), 1)
}

fn maintainers(root: &Path, count: usize) -> Result<()> {
    let section = |it| format!("S{it}\nM:\tm{it}@example.org\nF:\t*/f{it}.c\nK:\t\\bk{it}_\n\n");
    write(root, "repo/MAINTAINERS", each(count, section))?;
    write(root, "repo/mm/f1.c", "k2_get();\n")?;
    for line in ["init", "add .", "-c user.name=A -c user.email=a@example.org commit -m all"] {
        Command::new("git").args(line.split(' ')).current_dir(root.join("repo")).output()?;
    }
    Ok(())
}

/// `repo` has so many commits from `good` to `bad`, each with its time as its subject.
fn range(root: &Path, count: usize) -> Result<()> {
    let commit = |number: usize| {
        let (branch, time) =
            (if number == 0 { "good" } else { "bad" }, 100 + 10 * usize::from(3 * number > count));
        let from = if number == 1 { "from refs/heads/good\n" } else { "" };
        format!(
            "commit refs/heads/{branch}\ncommitter A <a@example.org> {number} +0000\ndata 3\n{time}\n{from}"
        )
    };
    write(root, "stream", commit(0) + &each(count, commit))?;
    let import = "git init --bare repo && git -C repo fast-import < stream && chmod +x time";
    write(root, "time", "#!/bin/sh\ngit -C repo log -1 --format=%s $SLOWHOUND_COMMIT\n")?;
    Command::new("sh").args(["-c", import]).current_dir(root).output().map(drop)
}

fn talkative_machine(root: &Path, kibibytes: usize) -> Result<()> {
    let run = format!("yes | head -c {kibibytes}K; echo micro test=pipe ops=1 nanoseconds=1 end");
    write(root, "machines/m.yaml", format!("kind: command\nrun: {run}\n"))?;
    write(root, "job.yaml", "micro: {test: pipe}\n")
}

pub fn all() -> Vec<Input> {
    let bisect = "bisect good bad --repo repo --run ./time --better lower --no-checkout";
    let run = "run job.yaml --job job.yaml --machine m";
    let parse = "suites parse perf-bench-syscall output";

    vec![
        input("Commits in a bisection", bisect, [1500, 200_000], range)
            .beyond(250_000, "over 200000 commits"),
        input("Commits in a submission", "submit good..bad --repo repo", [20, 2000], range)
            .beyond(200_000, "2000 commits"),
        input("The same with `--each`", "submit good..bad --repo repo --each", [5, 50], range)
            .beyond(51, "50"),
        input("KiB that a benchmark prints", run, [10, 1000], talkative_machine)
            .beyond(30_000, "printed over 1 MiB"),
        job("A job's cases", [100, 10_000], |count| {
            format!("hackbench: {{fds: {}, loops: {}}}", axis(100), axis(count / 100))
        })
        .beyond(1_000_000, "over 10000 cases"),
        job("A job's documents", [10, 999], |count| {
            "hackbench:\n".to_owned() + &each(count, |it| format!("---\nloops: {it}\n"))
        })
        .beyond(20_000, "over 1000 documents"),
        input("A job's includes", JOB, [6, 64], |root, count| {
            write(root, "part.yaml", "loops: 5\n")?;
            write(root, "job.yaml", "hackbench:\n".to_owned() + &"<<: part.yaml\n".repeat(count))
        })
        .beyond(10_000, "over 64 includes"),
        job("A job's keys", [20, 255], |count| {
            format!("hackbench:\nsysctl:\n{}", each(count, |it| format!("  vm.k{it}: 1\n")))
        })
        .beyond(50_000, "over 256 keys"),
        job("Bytes of a value in 1,000 cases", [100, 16_000], |count| {
            format!("kernel_cmdline: {}\nhackbench: {{loops: {}}}", "x".repeat(count), axis(1000))
        })
        .beyond(900_000, "MiB of text"),
        job("Aliases of a 64 KiB key", [10, 190], |count| {
            let (key, aliases) = ("x".repeat(64 << 10), "*a,".repeat(count));
            format!("hackbench:\nperf-profile: [&a {{? {key} : 1}},{aliases}]")
        })
        .beyond(100_000, "aliases expand"),
        job("YAML's depth", [3, 31], |count| {
            format!("hackbench:\nperf-profile:\n{}1", "- ".repeat(count))
        })
        .beyond(500_000, "nested over 32"),
        job("Bytes of a lab's file", [1000, 1_040_000], |count| {
            "hackbench:\n".to_owned() + &"# comment\n".repeat(count / 10)
        })
        .beyond(100 << 20, "limit of 1 MiB"),
        input("Runs in a benchmark's output", parse, [1000, 1_000_000], |root, count| {
            let run = "$ perf\n# Executed 9 getppid() calls\n  1000 ops/sec\n";
            write(root, "output", run.repeat(count))
        })
        .beyond(2_000_000, "limit of 64 MiB"),
        input("Patches in one deep thread", SUBMIT, [20, 10_000], |root, count| {
            write(root, "mbox", each(count, |number| patch(number, count)))
        })
        .after_reading(NO_TREE)
        .beyond(300_000, "limit of 10000"),
        input("MiB of a gzipped mbox", SUBMIT, [1, 63], |root, count| {
            let lines = packed("+ 16 bytes long\n", 1 << 16)?.repeat(count);
            write(root, "mbox", [packed(&patch(1, 1), 1)?, lines].concat())
        })
        .after_reading(NO_TREE)
        .beyond(2000, "limit of 64 MiB"),
        input("KiB of a reply", "serve --once", [10, 10_000], |root, count| {
            write(root, "slowhound.yaml", "mail: {inbox: Maildir}")?;
            let head = "From: a@example.org\nContent-Type: text/html\n\n<p>#slowhound mute</p>";
            write(root, "Maildir/new/1", head.to_owned() + &"<blockquote>abc ".repeat(64 * count))
        })
        .beyond(100_000, "larger than 10 MiB"),
        input(
            "KiB of a report's bundle",
            "reproduce report --repo /",
            [10, 4000],
            |root, count| {
                let header = BASE64_STANDARD.encode(packed(&bundle(count << 10), 1)?);
                write(root, "report", format!("X-Slowhound-Bundle: {header}\n"))
            },
        )
        .after_reading("repository")
        .beyond(500_000, "limit of 4 MiB"),
        input("Sections of `MAINTAINERS`", "recipients --repo repo", [3000, 100_000], maintainers),
        results("Rows of a CSV", [1000, 3_500_000], |count| {
            let row = |it: usize| format!("s{},b{},s,lower,{}\n", it % 2, it / 2 % 10, 10 + it % 7);
            CSV.to_owned() + &each(count, row)
        })
        .beyond(10_000_000, "limit of 64 MiB"),
        results("Benchmarks of two systems", [100, 50_000], |count| {
            let rows = |it| each(4, |run| format!("s{},b{it},s,lower,{}\n", run % 2, 10 + run));
            CSV.to_owned() + &each(count, rows)
        })
        .beyond(500_000, "limit of 100000"),
        results("Systems with two benchmarks", [10, 50_000], |count| {
            let rows = |it| each(4, |run| format!("s{it},b{},s,lower,{}\n", run % 2, 10 + run));
            CSV.to_owned() + &each(count, rows)
        })
        .beyond(500_000, "limit of 100000"),
        results("Elements of XML", [1000, 999_000], |count| {
            COMPOSITE.replacen("<System>", &("<a/>".repeat(count) + "<System>"), 1)
        })
        .beyond(10_000_000, "limit of 1000000"),
        results("XML's depth", [3, 31], |count| {
            let nest = "<a>".repeat(count) + &"</a>".repeat(count) + "<System>";
            COMPOSITE.replacen("<System>", &nest, 1)
        })
        .beyond(5_000_000, "32"),
        input("LKP's directories", ANALYZE, [100, 199_000], |root, count| {
            let matrix = include_str!("../../tests/samples/matrix.json");
            write(root, "results/hackbench/pipe/box/debian/rhel/gcc-12/v6.1/matrix.json", matrix)?;
            (0..count).try_for_each(|it| fs::create_dir(root.join(format!("results/{it}"))))
        })
        .beyond(201_000, "limit of 200000"),
    ]
}

fn write(root: &Path, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(root.join(name).parent().unwrap())?;
    fs::write(root.join(name), text)
}
