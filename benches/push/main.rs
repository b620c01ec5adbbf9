//! The time from a push to the right mail on real Linux, beside a script around `git bisect run`.
//! `docs/performance.md` has what this prints. Words on the command line pick its parts.

mod by_hand;
mod history;
mod lab;
mod stage;
mod stopwatch;

use std::env;
use std::io::Result;
use std::path::PathBuf;

use by_hand::{ByHand, Clock, boots_a_step, median};
use history::COMPILED;
use stage::Stage;
use stopwatch::Cost;

/// Seeds, each with the number of its commits.
const TRIALS: [(u64, usize); 4] = [(1, COMPILED), (2, COMPILED), (3, 300), (4, 300)];

const PAIRS_FOR_NOISE: (usize, usize) = (3, 30);

/// If the script needs more on the ordinary clock, its cost is extrapolated.
const MAX_BOOTS: usize = 500;

const ROUNDS: usize = 5;
const ROUNDS_OF_COUNTING: usize = 11;
const BOOTS_IN_A_ROUND: usize = 8;
const COMMANDS_TIMED: usize = 21;

fn heading(first: &str) {
    println!(
        "\n| {first} | Time | Make | Guest | Own | Builds | Boots |\n|---|---|---|---|---|---|---|"
    );
}

fn row(what: &str, Cost { seconds, make, guest, own, builds, boots }: Cost) {
    let share = 100.0 * own / seconds;
    println!(
        "| {what} | {seconds:.1} s | {make:.1} s | {guest:.1} s | {own:.1} s, {share:.1}% | {builds} | {boots} |"
    );
}

fn or_wrong(what: &str, is_right: bool) -> String {
    if is_right { what.to_owned() } else { format!("{what}: WRONG") }
}

/// Each contender gets a history of its own, in the same order. Returns whether slowhound was right.
fn trial(
    stage: &Stage,
    by_hand: &ByHand,
    (seed, commits): (u64, usize),
    ordinary: bool,
) -> Result<bool> {
    let history = stage.history(seed, commits)?;
    let counted = by_hand.noise(&history, Clock::Counted, PAIRS_FOR_NOISE.0)?;
    heading(&format!("{commits} commits, {} {:+.1}%", history.test, 100.0 * counted.step.exp_m1()));
    let ([naming, checks, whole, rest], is_right) = stage.report(&stage.history(seed, commits)?)?;
    row("slowhound, to the culprit's name", naming);
    row("slowhound's checks, profile and mail", checks);
    row(&or_wrong("slowhound, to the mail", is_right), whole);
    row("slowhound, from then until it is idle", rest);
    let boots = boots_a_step(counted.deviation, counted.step, commits);
    let (cost, has_found) =
        by_hand.bisect(&stage.history(seed, commits)?, Clock::Counted, boots)?;
    row(&or_wrong("The script, counted clock", has_found), cost);
    if !ordinary {
        return Ok(is_right);
    }

    let noise = by_hand.noise(&history, Clock::Ordinary, PAIRS_FOR_NOISE.1)?;
    let is_seen = noise.step < -3.0 * noise.error_of_step;
    let each =
        boots_a_step(noise.deviation, if is_seen { noise.step } else { counted.step }, commits);
    let all = each * cost.boots / boots;
    if all <= MAX_BOOTS {
        let (cost, has_found) =
            by_hand.bisect(&stage.history(seed, commits)?, Clock::Ordinary, each)?;
        row(&or_wrong("The script, ordinary clock", has_found), cost);
    } else {
        let guest = all as f64 * noise.seconds_a_boot;
        let seconds = cost.seconds - cost.guest + guest;
        row(
            "The script, ordinary clock: extrapolated",
            Cost { seconds, guest, boots: all, ..cost },
        );
    }
    let [deviation, step, error] =
        [noise.deviation, noise.step, noise.error_of_step].map(|it| 100.0 * it);
    println!(
        "\nOn the ordinary clock, boots vary by {deviation:.1}%, and the ends differ by {step:+.1} ± {error:.1}%. \
         That takes {each} boots a step, at the size that the {} clock shows.",
        if is_seen { "ordinary" } else { "counted" }
    );
    Ok(is_right)
}

fn harmless_pushes(stage: &Stage) -> Result<()> {
    heading("A harmless push");
    let mut head = stage.commit(&stage.release, &[stage.helper_in("fs/stat.c")])?;
    stage.start_lab_at(&head)?;
    let notes =
        ("Add notes".to_owned(), "Documentation/notes.rst".to_owned(), "Notes\n".to_owned());
    for (what, edit) in [
        ("Code that is compiled", stage.helper_in("mm/util.c")),
        ("A comment in such code", stage.comment_in("fs/pipe.c", &head)),
        ("A driver that the config leaves out", stage.helper_in("drivers/scsi/sd.c")),
        ("Documentation", notes),
    ] {
        head = stage.commit(&head, &[edit])?;
        row(what, stage.push(&head)?.whole());
    }
    Ok(())
}

/// In turns, since the host's speed drifts.
fn empty_boots(stage: &Stage, by_hand: &ByHand) -> Result<()> {
    let (image, mut rounds) = (stage.kept_file("image")?, Vec::new());
    for _ in 0..ROUNDS {
        let bare = (0..BOOTS_IN_A_ROUND).map(|_| Ok(by_hand.bare_boot(&image)?.guest));
        let bare = bare.sum::<Result<f64>>()?;
        rounds.push((stage.empty_boots(&image, BOOTS_IN_A_ROUND)?.seconds, bare));
    }
    let each = |of: fn(&(f64, f64)) -> f64| median(rounds.iter().map(of).collect());
    let [ours, bare] = [each(|it| it.0), each(|it| it.1)].map(|it| it / BOOTS_IN_A_ROUND as f64);
    let ratio = each(|it| it.0 / it.1);
    println!(
        "\nA boot with an empty case: {ours:.2} s, {ratio:.2} times a bare one of {bare:.2} s."
    );
    Ok(())
}

/// All of `slowhound run` with and without the plugin, in turns.
fn counting(stage: &Stage) -> Result<()> {
    let image = stage.kept_file("image")?;
    for (what, options) in [("`smoke`", ""), ("its case for pipes", " --case micro-200ms-pipe")] {
        let seconds = |profile: &str| {
            let mut run = stage.slowhound(&format!("run --job smoke --profile={profile}{options}"));
            Result::Ok(stage.stopwatch.time(run.arg(&image))?.whole().seconds)
        };
        // The first boot of an image sends its symbols.
        seconds("exact")?;
        let ratios = (0..ROUNDS_OF_COUNTING).map(|_| Ok(seconds("exact")? / seconds("off")?));
        println!(
            "Counting {what} takes {:.2} times a plain boot.",
            median(ratios.collect::<Result<_>>()?)
        );
    }
    Ok(())
}

fn commands(stage: &Stage) -> Result<()> {
    for line in ["--help", "status"] {
        let time =
            |_| Ok(1000.0 * stage.stopwatch.time(&mut stage.slowhound(line))?.whole().seconds);
        println!(
            "`{line}`: {:.0} ms.",
            median((0..COMMANDS_TIMED).map(time).collect::<Result<_>>()?)
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let words: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap();
    let stage = Stage::set(cache.join("slowhound/push"))?;
    let (by_hand, mut is_right) = (ByHand::new(&stage)?, true);
    for own in TRIALS.into_iter().filter(|own| is_wanted(&own.0.to_string())) {
        is_right &= trial(&stage, &by_hand, own, own == TRIALS[0] && is_wanted("ordinary"))?;
    }
    if is_wanted("commands") {
        commands(&stage)?;
    }
    if is_wanted("harmless") {
        harmless_pushes(&stage)?;
    }
    if is_wanted("counting") {
        counting(&stage)?;
    }
    if is_wanted("boots") {
        empty_boots(&stage, &by_hand)?;
    }
    assert!(is_right, "slowhound did not report a plant");
    Ok(())
}
