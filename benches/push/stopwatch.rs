//! Times a command, and every `make` and QEMU that it starts, through wrappers on its `PATH`.

use std::ffi::OsStr;
use std::io::Result;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs};

use slowhound_model::arch;

/// A question to a program is no boot. Inside the sandbox nothing can be logged, so `bwrap` is timed.
const WRAPPER: &str = r#"#!/usr/bin/env bash
PATH=${PATH/"${0%/*}:"} name=${0##*/}
[[ $1 != --version && $* != '-M none '* && -w ${0%/*}/spans ]] || exec "$name" "$@"
start=$EPOCHREALTIME
"$name" "$@"
status=$?
echo "$name ${start/,/.} ${EPOCHREALTIME/,/.} ${*: -1}" >> "${0%/*}/spans"
exit $status
"#;

pub struct Stopwatch {
    wrappers: PathBuf,
}

struct Span {
    is_guest: bool,
    is_build: bool,
    start: f64,
    end: f64,
}

pub struct Timed {
    pub stdout: String,
    pub stderr: String,
    pub start: f64,
    pub end: f64,
    spans: Vec<Span>,
}

/// In seconds. Builds and boots may overlap, and `own` is the time in which neither ran.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub make: f64,
    pub guest: f64,
    pub own: f64,
    pub builds: usize,
    pub boots: usize,
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

impl Stopwatch {
    pub fn new(wrappers: &Path) -> Result<Self> {
        fs::create_dir_all(wrappers)?;
        for program in ["make", "bwrap", &arch::NATIVE.qemu_program()] {
            fs::write(wrappers.join(program), WRAPPER)?;
            fs::set_permissions(wrappers.join(program), fs::Permissions::from_mode(0o755))?;
        }
        Ok(Self { wrappers: wrappers.to_owned() })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", format!("{}:{}", self.wrappers.display(), env::var("PATH").unwrap()));
        command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
        command
    }

    pub fn time(&self, command: &mut Command) -> Result<Timed> {
        let log = self.wrappers.join("spans");
        fs::write(&log, "")?;
        let (start, output, end) = (now(), command.output()?, now());
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{command:?}: {stderr}");
        let span = |line: &str| {
            let words: Vec<&str> = line.split(' ').collect();
            Span {
                is_guest: words[0] == arch::NATIVE.qemu_program(),
                is_build: words[3] == arch::NATIVE.kbuild.image_target,
                start: words[1].parse().unwrap(),
                end: words[2].parse().unwrap(),
            }
        };
        let mut spans: Vec<Span> = fs::read_to_string(log)?.lines().map(span).collect();
        spans.sort_by(|one, other| one.start.total_cmp(&other.start));
        Ok(Timed { stdout, stderr, start, end, spans })
    }
}

impl Timed {
    pub fn whole(&self) -> Cost {
        self.between(self.start, self.end)
    }

    pub fn between(&self, start: f64, end: f64) -> Cost {
        let (seconds, mut covered) = (end - start, start);
        let mut cost = Cost { seconds, make: 0.0, guest: 0.0, own: seconds, builds: 0, boots: 0 };
        for span in self.spans.iter().filter(|span| (start..end).contains(&span.start)) {
            let until = span.end.min(end);
            *if span.is_guest { &mut cost.guest } else { &mut cost.make } += until - span.start;
            cost.own -= (until - span.start.max(covered)).max(0.0);
            covered = covered.max(until);
            cost.builds += usize::from(span.is_build);
            cost.boots += usize::from(span.is_guest);
        }
        cost
    }
}
