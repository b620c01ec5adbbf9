//! Machines.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use serde::{Deserialize, Serialize};
use slowhound_service::view::{MachineView, Paging};
use slowhound_store::Role;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::web::input::{Params, SMALL, json_in};
use crate::web::refusal::Answer;
use crate::web::server::Routes;
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_machines)).routes(routes!(set_machine_state))
}

#[derive(Serialize, ToSchema)]
struct Machines {
    machines: Vec<MachineView>,
    next: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Quarantine,
    Reserve,
    EndQuarantine,
    EndReservation,
    /// Ends both.
    Release,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Order)]
pub struct MachineAction {
    action: Action,
    /// For a quarantine or a reservation.
    reason: Option<String>,
    /// For a reservation. By default the token's name.
    person: Option<String>,
}

impl MachineAction {
    pub async fn apply(&self, visitor: &Visitor, name: &String) -> Answer<()> {
        let (actions, token) = (visitor.actions(Role::Owner)?, visitor.require(Role::Owner)?);
        visitor.view.require_machine(name)?;
        let (admin, reason) = (actions.admin(), self.reason.as_deref().unwrap_or_default());
        Ok(match self.action {
            Action::Quarantine => admin.quarantine_by_hand(name, reason).await,
            Action::Reserve => {
                admin.reserve(name, self.person.as_ref().unwrap_or(&token.name), reason).await
            }
            Action::EndQuarantine => admin.end_quarantine(name).await,
            Action::EndReservation => admin.end_reservation(name).await,
            Action::Release => admin.release(name).await,
        }?)
    }
}

/// List the machines with their health
#[utoipa::path(get, path = "/machines", params(Paging), responses((status = OK, body = Machines)))]
async fn list_machines(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Json<Machines>> {
    let (machines, next) = paging.by_place(visitor.view.machines(None).await?)?;
    Ok(Json(Machines { machines, next }))
}

/// Quarantine, reserve or release a machine (owner)
///
/// Each action is safe to repeat. It does not wait for the task that the machine is running.
#[utoipa::path(post, path = "/machines/{name}/state", operation_id = "order_machine", request_body = MachineAction, responses((status = OK, body = Machines)))]
async fn set_machine_state(
    visitor: Visitor,
    Path(name): Path<String>,
    body: Body,
) -> Answer<Json<Machines>> {
    visitor.require(Role::Owner)?;
    json_in::<MachineAction>(body, SMALL).await?.apply(&visitor, &name).await?;
    Ok(Json(Machines { machines: visitor.view.machines(Some(&name)).await?, next: None }))
}
