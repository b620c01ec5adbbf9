//! The host itself. The agent runs as an ordinary process on the running kernel.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_agent::wire;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::setup::Access;
use slowhound_model::text;
use slowhound_model::yaml::Node;
use slowhound_os::process;
use tokio::process::Command;

use super::driver::{BootSpec, Description, Driver, Machine};
use super::keys::{CommonKeys, KindKeys};
use super::monitor::{self, RESULTS};
use super::outcome::Observed;
use super::programs::KitCopy;

/// It has no keys of its own.
#[derive(Deserialize, JsonSchema)]
pub struct Local {}

impl KindKeys for Local {
    const ACCESS: Access = Access::Host;

    fn into_driver(self, _: &CommonKeys, _: &Node, _: &Path) -> Result<Box<dyn Driver>> {
        Ok(Box::new(self))
    }
}

impl Driver for Local {
    fn describe<'a>(&'a self, _: &'a Machine) -> BoxFuture<'a, Result<Description>> {
        let (nature, identity) = (processor(), running_kernel());
        Box::pin(async { Ok(Description { nature, identity, ..Description::default() }) })
    }

    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        spec: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>> {
        Box::pin(run(machine, spec))
    }
}

pub fn processor() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    wire::processor_in(&cpuinfo).unwrap_or("an unknown CPU".to_owned())
}

fn running_kernel() -> String {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    read("/proc/version") + &read("/proc/cmdline")
}

async fn run(machine: &Machine, spec: &BootSpec<'_>) -> Result<Observed> {
    // Root runs such a step as nobody, to whom the lab's state is closed.
    let mut steps = spec.cases.iter().flat_map(|case| &case.script.invocations);
    let is_for_nobody =
        rustix::process::geteuid().is_root() && steps.any(|it| it.step.is_unprivileged);
    let parent = if is_for_nobody { Path::new("/var/tmp") } else { spec.directory };
    // Removed even if a benchmark is interrupted with its files laid out.
    let own = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o755))
        .tempdir_in(parent)
        .or_lab_at("write to", parent)?;
    let place_of = |program: &KitCopy| {
        if is_for_nobody { own.path().join(&program.digest) } else { program.directory.clone() }
    };
    for program in spec.programs.iter().filter(|it| !place_of(it).exists()) {
        process::copy_whole(&program.directory, &place_of(program)).await?;
    }
    let plan = monitor::plan_of(spec, place_of, |_| Ok(Vec::new()))?;
    let [plan_path, results, log] =
        ["plan", RESULTS, "agent.log"].map(|name| spec.directory.join(name));
    fs::write(&plan_path, wire::encode(&plan)).or_lab_at("write", &plan_path)?;
    let scratch = own.path().join("scratch");
    fs::create_dir(&scratch).or_lab_at("create", &scratch)?;

    let mut agent = Command::new(spec.agent.directory.join("bin").join(wire::AGENT_NAME));
    agent.arg("run").arg(&plan_path).current_dir(&scratch);
    process::log_to(&mut agent, &log)?;
    agent.stdout(File::create(&results).or_lab_at("create", &results)?);
    let watched = monitor::watch(&mut agent, spec, machine.timeout, 1).await?;
    // The kernel that runs us has not crashed, so whatever went wrong is the lab's.
    match watched.unfinished() {
        Some(how) => {
            let said = text::tail(&process::read_log(&log, 1 << 16), 5);
            Err(Error::lab(format!("the agent {how}: {said}")))
        }
        None => Ok(watched.observed),
    }
}
