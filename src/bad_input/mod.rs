//! Every reader is given good files that have been damaged. None may panic, a refusal must say
//! why, and what is accepted must be fit for what comes after.
//!
//! The seed is fixed. `make fuzz` sets `FUZZ_SECONDS`, and each test then draws new seeds that long.

mod damage;
mod guests;
mod lab_files;
mod mail;
mod results;

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{env, fs};

use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use slowhound_model::error::{Code, Error};

const CASES: u32 = 400;

/// Only while fuzzing. An ordinary input takes milliseconds.
const SLOWEST: Duration = Duration::from_secs(20);

/// The files that a pattern names, from the top of the package.
fn samples(pattern: &str) -> Vec<Vec<u8>> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let paths = glob::glob(&format!("{root}/{pattern}")).unwrap();
    let all: Vec<Vec<u8>> = paths.map(|path| fs::read(path.unwrap()).unwrap()).collect();
    assert!(!all.is_empty(), "there is no {pattern}");
    all
}

/// None for a refusal, which must blame the input and say something.
#[track_caller]
fn accepted<T>(outcome: Result<T, Error>) -> Option<T> {
    let check = |error: &Error| {
        assert!(error.code == Code::BadInput && error.message.len() > 5, "{error}");
    };
    outcome.inspect_err(check).ok()
}

#[track_caller]
fn assert_one_line(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// `read` gets a sample's place and its bytes, and says whether it accepted them.
#[track_caller]
fn withstands_damage(samples: &[Vec<u8>], read: impl Fn(usize, &[u8]) -> bool) {
    for (place, sample) in samples.iter().enumerate() {
        assert!(read(place, sample), "refused:\n{}", String::from_utf8_lossy(sample));
    }
    let fuzzing = env::var("FUZZ_SECONDS").ok().map(|it| Duration::from_secs(it.parse().unwrap()));
    let (started, tried, passed) = (Instant::now(), Cell::new(0), Cell::new(0));
    let mut seed = if fuzzing.is_some() { rand::random() } else { 1 };
    loop {
        let config = Config {
            cases: CASES,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        };
        let inputs = (0..samples.len(), damage::edits());
        let outcome = TestRunner::new(config).run(&inputs, |(place, edits)| {
            let started = Instant::now();
            let is_accepted = read(place, &damage::applied(&samples[place], &edits));
            assert!(fuzzing.is_none() || started.elapsed() < SLOWEST, "it is too slow");
            tried.set(tried.get() + 1);
            passed.set(passed.get() + u32::from(is_accepted));
            Ok(())
        });
        if let Err(TestError::Fail(reason, (place, edits))) = &outcome {
            let input = damage::applied(&samples[*place], edits);
            panic!("seed {seed}: {reason}\nafter {edits:?}:\n{}", String::from_utf8_lossy(&input));
        }
        outcome.unwrap();
        if fuzzing.is_none_or(|time| started.elapsed() > time) {
            break;
        }
        seed = seed.wrapping_add(1);
    }
    let (tried, passed) = (tried.get(), passed.get());
    println!("{tried} inputs, of which {passed} were accepted");
    assert!(0 < passed && passed < tried, "the damage does not reach both of the reader's ends");
}
