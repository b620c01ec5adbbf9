//! The lab has one copy of each benchmark program: that of the host which first needed it.

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_runner::machine::KitCopy;
use slowhound_store::KvValue;

use super::Artifacts;

/// By the copy's name.
#[derive(Default, Serialize, Deserialize)]
struct InUse(Option<KitCopy>);

impl KvValue for InUse {
    const KIND: &str = "program";
}

fn artifact_of(program: &KitCopy) -> String {
    format!("programs/{}", program.digest)
}

impl Artifacts<'_> {
    /// The lab's copies replace this host's.
    pub async fn receive_programs(&self) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        for program in self.store.kv_all::<InUse>().await?.into_values().filter_map(|it| it.0) {
            let programs = self.lab.programs(program.arch);
            if programs.current(&program.kit).is_some_and(|own| own.digest == program.digest) {
                continue;
            }
            if [&*program.kit.name, &program.digest].iter().any(|it| it.contains('/')) {
                return Err(Error::lab("the database names a program by a path"));
            }
            self.fetch(&artifact_of(&program)).await?;
            if self.lab.state().join(artifact_of(&program)).is_dir() {
                programs.put_to_use(&program)?;
            }
        }
        Ok(())
    }

    /// Those that the lab lacks, and those that were `refreshed` here.
    pub async fn share_programs(&self, refreshed: &[String]) -> Result<()> {
        if !self.lab.shares() {
            return Ok(());
        }
        let shared = self.store.kv_all::<InUse>().await?;
        for own in self.lab.all_programs() {
            let name = own.name();
            let labs = shared.get(&name).and_then(|it| it.0.as_ref());
            let replaces = refreshed.contains(&name) || labs.is_none_or(|it| it.kit != own.kit);
            if replaces || labs.is_some_and(|it| it.digest == own.digest) {
                self.share_once(&artifact_of(&own)).await?;
            }
            if replaces {
                self.store.kv_update(&name, |it: &mut InUse| it.0 = Some(own)).await?;
            }
        }
        Ok(())
    }
}
