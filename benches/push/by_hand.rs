//! Drives `by-hand.sh`, and works out how many boots it needs.

use std::fs::{self, File};
use std::io::{Result, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use cpio::NewcBuilder;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::history::History;
use crate::stage::{Stage, git, output_of};
use crate::stopwatch::{Cost, Stopwatch};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/push/by-hand.sh");

const RUNS_THE_AGENT: &str = "#include <sys/reboot.h>\n#include <sys/wait.h>\n#include <termios.h>\n\
    #include <unistd.h>\nint main(int count, char **words) {\n\
    words[0] = \"/agent\"; if (!fork()) execv(words[0], words);\n\
    wait(0); tcdrain(1); return reboot(RB_AUTOBOOT); }\n";

/// Without a C library, so that there is next to nothing to unpack.
const ONLY_REBOOTS: &str = "void _start(void) { asm volatile(\"syscall\" : : \"a\"(169), \
    \"D\"(0xfee1dead), \"S\"(672274793), \"d\"(0x1234567)); }\n";

const RIGHT: f64 = 0.95;

#[derive(Clone, Copy)]
pub enum Clock {
    Counted,
    Ordinary,
}

/// What boots of the two ends show, as log ratios.
pub struct Noise {
    pub deviation: f64,
    pub step: f64,
    pub error_of_step: f64,
    pub seconds_a_boot: f64,
}

pub struct ByHand<'a> {
    stopwatch: &'a Stopwatch,
    directory: PathBuf,
    checkout: PathBuf,
    ccache: PathBuf,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn write_initramfs(path: &Path, init: &str, flags: &[&str], agent: &[u8]) -> Result<()> {
    let (source, program) = (path.with_extension("c"), path.with_extension("init"));
    fs::write(&source, init)?;
    output_of(
        Command::new("gcc")
            .args(["-O2", "-static", "-s"])
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(&program),
    );
    let mut archive = File::create(path)?;
    for (name, bytes) in [("init", &fs::read(program)?[..]), ("agent", agent)] {
        let mut entry =
            NewcBuilder::new(name).mode(0o100_755).write(&mut archive, bytes.len() as u32);
        entry.write_all(bytes)?;
        entry.finish()?;
    }
    cpio::newc::trailer(archive).map(drop)
}

impl<'a> ByHand<'a> {
    /// With a checkout of its own, and the lab's config and compiler cache.
    pub fn new(stage: &'a Stage) -> Result<Self> {
        let directory = stage.directory.join("by-hand");
        let checkout = directory.join("linux");
        if !checkout.exists() {
            fs::create_dir_all(&directory)?;
            let place = checkout.to_string_lossy();
            git(
                &stage.repository,
                &["worktree", "add", "--force", "--detach", &place, &stage.release],
            );
            fs::create_dir(checkout.join(".out"))?;
            fs::copy(stage.kept_file("config")?, checkout.join(".out/.config"))?;
        }
        write_initramfs(
            &directory.join("workload"),
            RUNS_THE_AGENT,
            &[],
            slowhound_agent::program_for("x86_64").unwrap(),
        )?;
        write_initramfs(&directory.join("bare"), ONLY_REBOOTS, &["-nostdlib"], &[])?;
        let ccache = stage.lab.join("state/ccache/slowhound");
        Ok(Self { stopwatch: &stage.stopwatch, directory, checkout, ccache })
    }

    fn script(&self, clock: Clock, test: &str) -> Command {
        let mut script = self.stopwatch.command(SCRIPT);
        script.current_dir(&self.checkout).env("CCACHE_DIR", &self.ccache).env("TEST", test);
        script.env("CLOCK", if matches!(clock, Clock::Counted) { "counted" } else { "ordinary" });
        script.env("INITRAMFS", self.directory.join("workload"));
        script
    }

    fn image_of(&self, commit: &str, name: &str) -> Result<PathBuf> {
        git(&self.checkout, &["checkout", "--quiet", "--detach", commit]);
        output_of(self.script(Clock::Counted, "").arg("build"));
        let image = self.directory.join(name);
        fs::copy(self.checkout.join(".out/arch/x86/boot/bzImage"), &image).map(|_| image)
    }

    pub fn bare_boot(&self, image: &Path) -> Result<Cost> {
        let mut script = self.script(Clock::Counted, "");
        script.env("INITRAMFS", self.directory.join("bare")).arg("boot").arg(image);
        let timed = self.stopwatch.time(&mut script)?;
        let console = fs::read_to_string(self.directory.join("bare.console"))?;
        assert!(console.contains("Restarting system"), "{console}");
        Ok(timed.whole())
    }

    /// A developer knows this much of the machine beforehand, so it is not charged to the script.
    pub fn noise(&self, history: &History, clock: Clock, pairs: usize) -> Result<Noise> {
        let images = [self.image_of(&history.good, "good")?, self.image_of(&history.bad, "bad")?];
        let (mut logs, mut seconds) = ([Vec::new(), Vec::new()], Vec::new());
        for side in (0..2 * pairs).map(|boot| boot % 2) {
            let timed = self
                .stopwatch
                .time(self.script(clock, history.test).arg("rate").arg(&images[side]))?;
            logs[side].push(timed.stdout.trim().parse::<f64>().unwrap().ln());
            seconds.push(timed.whole().seconds);
        }
        let levels = logs.clone().map(median);
        let gaps = logs
            .iter()
            .zip(levels)
            .flat_map(|(own, level)| own.iter().map(move |it| (it - level).abs()));
        let deviation = 1.4826 * median(gaps.collect());
        Ok(Noise {
            deviation,
            step: levels[1] - levels[0],
            error_of_step: error_of_median(deviation) * (2.0 / pairs as f64).sqrt(),
            seconds_a_boot: median(seconds),
        })
    }

    /// Its cost, and whether it named the plant.
    pub fn bisect(&self, history: &History, clock: Clock, boots: usize) -> Result<(Cost, bool)> {
        let good = self.image_of(&history.good, "good")?;
        let mut script = self.script(clock, history.test);
        script
            .env("BOOTS", boots.to_string())
            .args(["bisect", &history.good])
            .arg(good)
            .arg(&history.bad);
        let timed = self.stopwatch.time(&mut script)?;
        Ok((timed.whole(), timed.stdout.trim() == history.planted))
    }
}

/// Of one boot's worth. For normal noise, which flatters the script.
fn error_of_median(deviation: f64) -> f64 {
    deviation * std::f64::consts::FRAC_PI_2.sqrt()
}

/// For every step to fall on the right side of a threshold that is itself measured at both ends.
pub fn boots_a_step(deviation: f64, step: f64, commits: usize) -> usize {
    let steps = (commits as f64).log2().ceil();
    let errors = Normal::standard().inverse_cdf(RIGHT.powf(1.0 / steps));
    let boots = 1.5 * (errors * error_of_median(deviation) / (step / 2.0)).powi(2);
    (boots.ceil() as usize).max(1)
}
