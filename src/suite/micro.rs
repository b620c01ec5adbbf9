//! Our own suite. The agent runs it, so it needs nothing installed.

use std::time::Duration;

use super::{Better, Invocation, Kind, Metric, Param, Params, Reading, Suite};
use crate::wire::{AGENT_NAME, MICRO_TESTS};

pub static SUITE: Suite = Suite {
    name: "micro",
    keys: &["micro"],
    about: "micro calls one short kernel path in a loop and counts the calls per second.",
    params: &[
        Param("test", Kind::OneOf(&MICRO_TESTS)),
        Param("mode", Kind::OneOf(&["process", "thread"])),
        Param("nr_task", Kind::Tasks),
        Param("runtime", Kind::Time),
    ],
    invocations,
    is_headline: |_| true,
    read,
};

fn invocations(params: &Params, nr_cpu: u64) -> Result<Vec<Invocation>, String> {
    let test = params.text("test").ok_or("micro needs a `test`")?;
    let runtime = params.time("runtime").unwrap_or(Duration::from_millis(100));
    let arguments = vec![
        "micro".to_owned(),
        test.to_owned(),
        params.text("mode").unwrap_or("process").to_owned(),
        params.tasks("nr_task", nr_cpu).unwrap_or(1).to_string(),
        runtime.as_millis().to_string(),
    ];
    Ok(vec![Invocation::timed(AGENT_NAME, arguments, runtime)])
}

fn read(output: &str) -> Reading {
    let metric = output.lines().rev().find_map(|line| {
        let fields = line.trim().strip_prefix("micro ")?.strip_suffix(" end")?;
        let field = |name: &str| {
            let mut pairs = fields.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1)
        };
        let number = |name: &str| field(name)?.parse::<f64>().ok();
        let name = format!("micro.{}.ops_per_sec", field("test")?);
        let rate = number("ops")? * 1e9 / number("nanoseconds")?;
        Some(Metric::new(name, rate, "ops/s", Better::Higher))
    });
    match metric {
        Some(metric) => Reading::of(vec![metric]),
        None => Reading::failed("no whole result line in micro's output"),
    }
}
