//! What comes from a kernel under test: the agent's messages, and the benchmarks' output.

use std::time::Duration;

use slowhound_agent::wire::{self, Exit, Hits, Message, RawProfile};
use slowhound_runner::machine::Observed;

use super::lab_files::{CATALOG, GUEST, is_sample, job_in};
use super::{assert_one_line, samples, withstands_damage};

#[test]
fn suites_output() {
    let outputs = [samples("tests/outputs/**/*.txt"), samples("tests/samples/*.out")].concat();
    let (mut suites, mut own) = (Vec::new(), Vec::new());
    for suite in CATALOG.all() {
        let reads = |it: &&Vec<u8>| is_sample(&suite.read(&String::from_utf8_lossy(it)));
        own.extend(outputs.iter().filter(reads).cloned());
        assert!(own.len() > suites.len(), "no sample is of {}", suite.name);
        suites.resize(own.len(), suite);
    }
    withstands_damage(&own, |place, bytes| {
        is_sample(&suites[place].read(&String::from_utf8_lossy(bytes)))
    });
}

fn lines() -> Vec<String> {
    let (case, elapsed) = (0, Duration::from_millis(1500));
    let pairs = |name: &str| vec![(name.to_owned(), "two words".to_owned())];
    let counts = vec![("mpstat.cpu.all.sys%".to_owned(), 70), ("vmstat.system.cs".to_owned(), 9)];
    let hits = Hits { samples: 7, callers: vec!["ksys_read".into()] };
    let profile = RawProfile {
        source: "perf".into(),
        samples: 10,
        functions: vec![("pipe_read".into(), hits)],
        counters: counts.clone(),
    };
    let messages = [
        Message::Hello { release: "6.1.0".into(), snapshot: pairs("cpu") },
        Message::SetUp { case, proofs: pairs("fs") },
        Message::NotSetUp { case, reason: "no disk".into() },
        Message::Ran { case, step: 0, exit: Exit::Code(0), elapsed, output: b"Time: 1\n".into() },
        Message::Monitored { case, elapsed, counts, levels: vec![("meminfo.Slab".into(), 5)] },
        Message::Profiled { case, profile },
        Message::Symbols {
            symbols: wire::RawSymbols {
                functions: vec![("_stext".into(), 7)],
                vdso: b"\x7fELF".into(),
            },
        },
        Message::Done,
    ];
    messages.iter().map(|message| wire::encode(message).trim_end().to_owned()).collect()
}

#[test]
fn the_agents_messages() {
    let case = &job_in(b"hackbench:").unwrap().cases[0];
    let procedure = case.procedure(CATALOG.find(&case.suite).unwrap(), &GUEST.hardware);
    let body = |line: &String| line.rsplit_once(' ').unwrap().0.as_bytes().to_vec();
    withstands_damage(&lines().iter().map(body).collect::<Vec<_>>(), |_, body| {
        // With its right length, as a guest that means harm would send it.
        let body = String::from_utf8_lossy(body);
        let Some(message) = wire::decode::<Message>(&format!("{body} {}", body.len() + 1)) else {
            return false;
        };
        assert_eq!(wire::decode(wire::encode(&message).trim_end()).as_ref(), Some(&message));
        let mut observed = Observed::before(1);
        let fits = observed.take(message, &[&procedure]).is_some();
        let own = &observed.cases[0];
        let functions = own.profile.iter().flat_map(|profile| &profile.functions);
        let texts = (observed.release.iter().chain(&own.obstacle))
            .chain(observed.snapshot.iter().flat_map(|(name, value)| [name, value]))
            .chain(own.proofs.iter().flat_map(|(name, value)| [name, value]))
            .chain(own.monitors.keys())
            .chain(own.profile.iter().map(|profile| &profile.source))
            .chain(functions.flat_map(|(name, hits)| hits.callers.iter().chain([name])));
        texts.for_each(|text| assert_one_line(text));
        assert!(own.monitors.values().all(|value| value.is_finite()));
        fits
    });
}

#[test]
fn a_message_that_the_port_dropped_bytes_of_is_not_read() {
    for line in lines() {
        for (start, length) in (0..line.len()).flat_map(|start| (1..9).map(move |it| (start, it))) {
            let cut = [&line[..start], &line[line.len().min(start + length)..]].concat();
            assert_eq!(wire::decode::<Message>(&cut), None, "{cut}");
        }
    }
}
