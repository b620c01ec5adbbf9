//! A machine that one of LKP's host files describes. That does not say how to reach it.

use std::path::Path;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::setup::Access;
use slowhound_model::yaml::Node;

use super::driver::{BootSpec, Description, Driver, Machine};
use super::keys::{CommonKeys, KindKeys};
use super::outcome::Observed;

/// Jobs can be expanded for it, and nothing can run on it.
#[derive(Deserialize, JsonSchema)]
pub struct Described {}

impl KindKeys for Described {
    const ACCESS: Access = Access::Described;

    fn into_driver(self, _: &CommonKeys, _: &Node, _: &Path) -> Result<Box<dyn Driver>> {
        Ok(Box::new(self))
    }
}

impl Driver for Described {
    fn describe<'a>(&'a self, machine: &'a Machine) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { Err(out_of_reach(machine)) })
    }

    fn boot<'a>(
        &'a self,
        machine: &'a Machine,
        _: &'a BootSpec,
    ) -> BoxFuture<'a, Result<Observed>> {
        Box::pin(async { Err(out_of_reach(machine)) })
    }
}

fn out_of_reach(machine: &Machine) -> Error {
    let name = &machine.name;
    let error = Error::input(format!("the machine {name} has no `kind`, so nothing can run on it"));
    error.hint("add `kind: ssh` and its `host`, `kind: command` with the scripts that reach it, or `kind: qemu` for a guest of its size")
}
