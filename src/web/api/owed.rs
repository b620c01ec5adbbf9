//! The differences that no finding explains. `/status` lists them.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use serde::Deserialize;
use slowhound_model::account::Owed;
use slowhound_model::id::RemainderId;
use slowhound_store::Role;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::web::input::{SMALL, json_in};
use crate::web::refusal::Answer;
use crate::web::server::Routes;
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(accept_owed))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Acceptance {
    reason: String,
}

/// Accept a remainder, and list those that are still owed (owner)
#[utoipa::path(post, path = "/owed/{id}/accept", request_body = Acceptance, responses((status = OK, body = Vec<Owed>)))]
async fn accept_owed(
    visitor: Visitor,
    Path(id): Path<RemainderId>,
    body: Body,
) -> Answer<Json<Vec<Owed>>> {
    let actions = visitor.actions(Role::Owner)?;
    let Acceptance { reason } = json_in(body, SMALL).await?;
    actions.admin().accept_remainder(id, &reason).await?;
    Ok(Json(visitor.view.owed().await?))
}
