//! Inputs of any size.

use std::fs;
use std::io::{Result, Write};
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

pub struct Input {
    /// With what its size counts.
    pub name: &'static str,
    pub command: &'static str,
    pub write: fn(&Path, usize) -> Result<()>,
    pub usual: usize,
    /// What the limit just allows.
    pub largest: usize,
    /// A size, and some words of its refusal.
    pub beyond: Option<(usize, &'static str)>,
    /// Some words of why the command stops once the input is read. Empty if it succeeds.
    pub after_reading: &'static str,
}

const fn input(
    (name, command): (&'static str, &'static str),
    [usual, largest, beyond]: [usize; 3],
    refusal: &'static str,
    write: fn(&Path, usize) -> Result<()>,
) -> Input {
    Input {
        name,
        command,
        write,
        usual,
        largest,
        beyond: Some((beyond, refusal)),
        after_reading: "",
    }
}

const JOB: &str = "jobs expand job.yaml";
const ANALYZE: &str = "analyze results";
const SUBMIT: &str = "submit --mbox mbox";
const NO_TREE: &str = "there is nothing to apply it to";
const DIFF: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n";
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

pub const INPUTS: [Input; 24] = [
    input(
        (
            "Commits in a bisection",
            "bisect good bad --repo repo --run ./time --better lower --no-checkout",
        ),
        [1500, 200_000, 250_000],
        "over 200000 commits",
        range,
    ),
    input(
        ("Commits in a submission", "submit good..bad --repo repo"),
        [20, 2000, 200_000],
        "2000 commits",
        range,
    ),
    input(
        ("The same with `--each`", "submit good..bad --repo repo --each"),
        [5, 50, 51],
        "50",
        range,
    ),
    input(
        ("KiB that a benchmark prints", "run job.yaml --job job.yaml --machine m"),
        [10, 1000, 30_000],
        "printed over 1 MiB",
        talkative_machine,
    ),
    input(("A job's cases", JOB), [100, 10_000, 1_000_000], "over 10000 cases", |root, count| {
        write(
            root,
            "job.yaml",
            format!("hackbench: {{fds: {}, loops: {}}}", axis(100), axis(count / 100)),
        )
    }),
    input(("A job's documents", JOB), [10, 999, 20_000], "over 1000 documents", |root, count| {
        write(
            root,
            "job.yaml",
            "hackbench:\n".to_owned() + &each(count, |it| format!("---\nloops: {it}\n")),
        )
    }),
    input(("A job's includes", JOB), [6, 64, 10_000], "over 64 includes", |root, count| {
        write(root, "part.yaml", "loops: 5\n")?;
        write(root, "job.yaml", "hackbench:\n".to_owned() + &"<<: part.yaml\n".repeat(count))
    }),
    input(("A job's keys", JOB), [20, 255, 50_000], "over 256 keys", |root, count| {
        write(
            root,
            "job.yaml",
            format!("hackbench:\nsysctl:\n{}", each(count, |it| format!("  vm.k{it}: 1\n"))),
        )
    }),
    input(
        ("Bytes of a value in 1,000 cases", JOB),
        [100, 16_000, 900_000],
        "MiB of text",
        |root, count| {
            let long = "x".repeat(count);
            write(
                root,
                "job.yaml",
                format!("kernel_cmdline: {long}\nhackbench: {{loops: {}}}", axis(1000)),
            )
        },
    ),
    input(("Aliases of a 64 KiB key", JOB), [10, 190, 100_000], "aliases expand", |root, count| {
        let (key, aliases) = ("x".repeat(64 << 10), "*a,".repeat(count));
        write(root, "job.yaml", format!("hackbench:\nperf-profile: [&a {{? {key} : 1}},{aliases}]"))
    }),
    input(("YAML's depth", JOB), [3, 31, 500_000], "nested over 32", |root, count| {
        write(root, "job.yaml", format!("hackbench:\nperf-profile:\n{}1", "- ".repeat(count)))
    }),
    input(
        ("Bytes of a lab's file", JOB),
        [1000, 1_040_000, 100 << 20],
        "limit of 1 MiB",
        |root, count| {
            write(root, "job.yaml", "hackbench:\n".to_owned() + &"# comment\n".repeat(count / 10))
        },
    ),
    input(
        ("Runs in a benchmark's output", "suites parse perf-bench-syscall output"),
        [1000, 1_000_000, 2_000_000],
        "limit of 64 MiB",
        |root, count| {
            write(
                root,
                "output",
                "$ perf\n# Executed 9 getppid() calls\n  1000 ops/sec\n".repeat(count),
            )
        },
    ),
    Input {
        after_reading: NO_TREE,
        ..input(
            ("Patches in one deep thread", SUBMIT),
            [20, 10_000, 300_000],
            "limit of 10000",
            |root, count| write(root, "mbox", each(count, |number| patch(number, count))),
        )
    },
    Input {
        after_reading: NO_TREE,
        ..input(
            ("MiB of a gzipped mbox", SUBMIT),
            [1, 63, 2000],
            "limit of 64 MiB",
            |root, count| {
                let lines = packed("+ 16 bytes long\n", 1 << 16)?.repeat(count);
                write(root, "mbox", [packed(&patch(1, 1), 1)?, lines].concat())
            },
        )
    },
    input(
        ("KiB of a reply", "serve --once"),
        [10, 10_000, 100_000],
        "larger than 10 MiB",
        |root, count| {
            write(root, "slowhound.yaml", "mail: {inbox: Maildir}")?;
            let head = "From: a@example.org\nContent-Type: text/html\n\n<p>#slowhound mute</p>";
            write(root, "Maildir/new/1", head.to_owned() + &"<blockquote>abc ".repeat(64 * count))
        },
    ),
    Input {
        after_reading: "repository",
        ..input(
            ("KiB of a report's bundle", "reproduce report --repo /"),
            [10, 4000, 500_000],
            "limit of 4 MiB",
            |root, count| {
                let header = BASE64_STANDARD.encode(packed(&bundle(count << 10), 1)?);
                write(root, "report", format!("X-Slowhound-Bundle: {header}\n"))
            },
        )
    },
    Input {
        beyond: None,
        ..input(
            ("Sections of `MAINTAINERS`", "recipients --repo repo"),
            [3000, 100_000, 0],
            "",
            maintainers,
        )
    },
    input(
        ("Rows of a CSV", ANALYZE),
        [1000, 3_500_000, 10_000_000],
        "limit of 64 MiB",
        |root, count| {
            let row = |it: usize| format!("s{},b{},s,lower,{}\n", it % 2, it / 2 % 10, 10 + it % 7);
            write(root, "results", CSV.to_owned() + &each(count, row))
        },
    ),
    input(
        ("Benchmarks of two systems", ANALYZE),
        [100, 50_000, 500_000],
        "limit of 100000",
        |root, count| {
            let rows =
                |it: usize| each(4, |run| format!("s{},b{it},s,lower,{}\n", run % 2, 10 + run));
            write(root, "results", CSV.to_owned() + &each(count, rows))
        },
    ),
    input(
        ("Systems with two benchmarks", ANALYZE),
        [10, 50_000, 500_000],
        "limit of 100000",
        |root, count| {
            let rows =
                |it: usize| each(4, |run| format!("s{it},b{},s,lower,{}\n", run % 2, 10 + run));
            write(root, "results", CSV.to_owned() + &each(count, rows))
        },
    ),
    input(
        ("Elements of XML", ANALYZE),
        [1000, 999_000, 10_000_000],
        "limit of 1000000",
        |root, count| {
            let sample = include_str!("../../tests/samples/composite.xml");
            write(
                root,
                "results",
                sample.replacen("<System>", &("<a/>".repeat(count) + "<System>"), 1),
            )
        },
    ),
    input(("XML's depth", ANALYZE), [3, 31, 5_000_000], "32", |root, count| {
        let sample = include_str!("../../tests/samples/composite.xml");
        let nest = "<a>".repeat(count) + &"</a>".repeat(count) + "<System>";
        write(root, "results", sample.replacen("<System>", &nest, 1))
    }),
    input(
        ("LKP's directories", ANALYZE),
        [100, 199_000, 201_000],
        "limit of 200000",
        |root, count| {
            let matrix = include_str!("../../tests/samples/matrix.json");
            write(root, "results/hackbench/pipe/box/debian/rhel/gcc-12/v6.1/matrix.json", matrix)?;
            (0..count).try_for_each(|it| std::fs::create_dir(root.join(format!("results/{it}"))))
        },
    ),
];

fn write(root: &Path, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(root.join(name).parent().unwrap())?;
    fs::write(root.join(name), text)
}
