//! Our own suite. The agent runs it, so it needs nothing installed.

use std::time::Duration;

use slowhound_agent::wire::AGENT_NAME;
use slowhound_agent::wire::micro::{MICRO_VERSION, UNSUPPORTED, micro_tests};
use slowhound_stats::Better;

use super::Execution;
use super::Suite;
use super::params::{Kind, Param, Params};
use super::reading::{Metric, Reading};
use super::script::{Ground, Script};

pub const MICRO: &str = "micro";

pub fn suite() -> Suite {
    let about = "micro calls one short kernel path in a loop and counts the calls per second.";
    Suite {
        params: Param::list([
            ("test", Kind::one_of(&micro_tests())),
            ("mode", Kind::one_of(&["process", "thread"])),
            ("nr_task", Kind::Tasks),
            ("runtime", Kind::Time),
        ]),
        kinds: super::kinds([("*.ops_per_sec", "ops/s", Better::Higher)]),
        operations: Some(operations),
        ..Suite::coded(MICRO, about, script, read)
    }
}

fn script(params: &Params, &Ground { nr_cpu, .. }: &Ground) -> Result<Script, String> {
    let test = params.text("test").ok_or("micro needs a `test`")?;
    let runtime = params.time("runtime").unwrap_or(Duration::from_millis(100));
    let argv = vec![
        AGENT_NAME.to_owned(),
        "micro".to_owned(),
        test.to_owned(),
        params.text("mode").unwrap_or("process").to_owned(),
        params.tasks("nr_task", nr_cpu).unwrap_or(1).to_string(),
        runtime.as_millis().to_string(),
    ];
    let mut script = Script::default();
    script.add("micro", argv, runtime);
    Ok(script)
}

fn operations(Execution { output, .. }: &Execution) -> Option<f64> {
    output.split(' ').find_map(|field| field.strip_prefix("ops="))?.parse().ok()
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
        Some((Metric::new(name, rate, "ops/s", Better::Higher), number("version")))
    });
    match metric {
        // A `command` machine has its own copy of the agent.
        Some((_, Some(version))) if version != f64::from(MICRO_VERSION) => {
            Reading::failed(format!(
                "the machine's {AGENT_NAME} has version {version} of micro, and the lab has \
             {MICRO_VERSION}; copy $SLOWHOUND_AGENT to it"
            ))
        }
        Some((metric, _)) => Reading::of(vec![metric]),
        None if let Some(why) = output.lines().find_map(|it| it.strip_prefix(UNSUPPORTED)) => {
            Reading::skipped(why)
        }
        None => Reading::failed("no whole result line in micro's output"),
    }
}
