//! The machines, with their health.

use serde::{Deserialize, Serialize};
use slowhound_model::error::{Error, Result};
use slowhound_model::health::Health;
use utoipa::ToSchema;

use super::View;
use super::index::{Description, Descriptions};
use crate::lab::MACHINES;
use crate::queries::Audience;
use crate::queue::Executor;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MachineView {
    pub name: String,
    pub kind: String,
    pub nr_cpu: u64,
    /// Null if it cannot be used, and then there is a `problem`.
    pub description: Option<String>,
    pub problem: Option<String>,
    pub accelerator: Option<String>,
    pub counted: Option<bool>,
    pub state: Condition,
    /// Of its quarantine.
    pub reason: Option<String>,
    pub quarantined_at: Option<i64>,
    pub reserved_for: Option<String>,
    pub reserved_at: Option<i64>,
    #[serde(default)]
    pub reservation_reason: Option<String>,
    /// The standard deviation between boots of its reference kernel.
    pub noise_pct: Option<f64>,
    pub reference: Option<String>,
    pub checked_at: Option<i64>,
    pub pool: Option<String>,
    pub worker: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    Healthy,
    Unchecked,
    Quarantined,
    Reserved,
}

impl Condition {
    pub fn word(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Unchecked => "unchecked",
            Self::Quarantined => "quarantined",
            Self::Reserved => "reserved",
        }
    }
}

impl View {
    fn machine_names(&self) -> Vec<String> {
        let names = MACHINES.names(&self.app.lab.root).into_iter();
        names.filter(|name| self.app.queries().may_see_machine(&self.audience, name)).collect()
    }

    pub fn require_machine(&self, name: &String) -> Result<()> {
        let is_known = self.machine_names().contains(name);
        if is_known { Ok(()) } else { Err(Error::missing("machine", name.escape_debug())) }
    }

    /// All that the reader may see, or only this one.
    pub async fn machines(&self, only: Option<&str>) -> Result<Vec<MachineView>> {
        let (app, mut names) = (self.app.clone(), self.machine_names());
        names.retain(|name| only.is_none_or(|it| it == name));
        let key = names.join(" ");
        let describing = async move {
            let mut all = Descriptions::new();
            for name in names {
                let machine = app.lab.machine(&name)?;
                let (kind, nr_cpu) = (machine.kind, machine.hardware.nr_cpu);
                let facts = app.inventory().machine_facts(&machine).await;
                all.insert(name, Description { kind, nr_cpu, facts });
            }
            Ok(all)
        };
        let descriptions = self.cached(&self.memory.descriptions, &key, describing).await?;
        let (mut healths, mut machines) = (self.app.store.kv_all::<Health>().await?, Vec::new());
        let private =
            |text: String, instead: &str| if self.sees_all() { text } else { instead.to_owned() };
        for (name, Description { kind, nr_cpu, facts }) in descriptions.iter() {
            let health = healths.remove(name).unwrap_or_default();
            let worker = self.app.leases.holder(&Executor::Machine(name.clone()).queue()).await?;
            let (noise_pct, known) = (health.usual_noise_pct(), facts.as_ref().ok());
            let Health { quarantine, reservation, reference, checked_at, .. } = health;
            let reference = reference.filter(|it| self.sees_work_of(Some(&it.tree)));
            let problem = facts.as_ref().err().map(|it| it.message.clone());
            machines.push(MachineView {
                name: name.clone(),
                kind: (*kind).to_owned(),
                nr_cpu: *nr_cpu,
                description: known.map(|it| it.description.clone()),
                problem: problem.map(|it| private(it, Audience::WITHHELD)),
                accelerator: known.and_then(|it| it.accelerator.clone()),
                counted: known.map(|it| it.counted),
                state: match (&reservation, &quarantine, noise_pct) {
                    (Some(_), _, _) => Condition::Reserved,
                    (_, Some(_), _) => Condition::Quarantined,
                    (_, _, Some(_)) => Condition::Healthy,
                    _ => Condition::Unchecked,
                },
                quarantined_at: quarantine.as_ref().map(|it| it.since),
                reason: quarantine.map(|it| private(it.reason, Audience::WITHHELD)),
                reserved_at: reservation.as_ref().map(|it| it.since),
                reservation_reason: reservation
                    .as_ref()
                    .and_then(|it| it.reason.clone())
                    .map(|it| private(it, Audience::WITHHELD)),
                reserved_for: reservation.map(|it| private(it.person, Audience::SOMEBODY)),
                noise_pct,
                reference: reference.map(|it| it.release),
                checked_at,
                pool: self.app.lab.settings.pools.name_for(name).map(|it| it.to_string()),
                worker: worker.filter(|_| self.sees_all()).map(|host| host.name),
            });
        }
        Ok(machines)
    }
}
