//! The host itself. The agent runs as an ordinary process on the running kernel.

use std::fs::{self, File};

use tokio::process::Command;

use super::monitor::{self, RESULTS};
use super::{Machine, Observed, Order};
use crate::error::{Context, Error, Result};
use crate::{process, text, wire};

pub fn processor() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    model.map_or("an unknown CPU", |parts| parts.1.trim()).to_owned()
}

pub fn running_kernel() -> String {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    read("/proc/version") + &read("/proc/cmdline")
}

pub async fn run(machine: &Machine, order: &Order<'_>) -> Result<Observed> {
    let plan = monitor::plan_of(order, |program| program.directory.clone(), |_| Ok(Vec::new()))?;
    let [plan_path, results, log] =
        ["plan", RESULTS, "agent.log"].map(|name| order.directory.join(name));
    fs::write(&plan_path, wire::encode(&plan)).or_lab_at("write", &plan_path)?;
    // Removed even if a benchmark is interrupted with its files laid out.
    let scratch = tempfile::tempdir_in(order.directory).or_lab_at("write to", order.directory)?;

    let mut agent = Command::new(order.agent.directory.join("bin").join(wire::AGENT_NAME));
    agent.arg("run").arg(&plan_path).current_dir(scratch.path());
    process::log_to(&mut agent, &log)?;
    agent.stdout(File::create(&results).or_lab_at("create", &results)?);
    let watched = monitor::watch(&mut agent, order, machine.timeout, 1).await?;
    // The kernel that runs us has not crashed, so whatever went wrong is the lab's.
    match watched.unfinished() {
        Some(how) => {
            let said = text::tail(&process::read_log(&log, 1 << 16), 5);
            Err(Error::lab(format!("the agent {how}: {said}")))
        }
        None => Ok(watched.observed),
    }
}
