//! Findings.

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use slowhound_model::bundle::Bundle;
use slowhound_model::error::Error;
use slowhound_model::finding::State;
use slowhound_model::id::FindingId;
use slowhound_model::variation::Variation;
use slowhound_report::letter::{FindingView, view_of};
use slowhound_service::admin::NO_REASON;
use slowhound_service::view::{Evidence, FindingFilter, Paging, Report, Reproducer};
use slowhound_store::Role;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::shapes;
use crate::web::input::{Params, SMALL, json_in};
use crate::web::refusal::{Answer, found};
use crate::web::server::Routes;
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_findings))
        .routes(routes!(get_finding))
        .routes(routes!(get_evidence))
        .routes(routes!(get_report))
        .routes(routes!(get_bundle))
        .routes(routes!(get_reproducer))
        .routes(routes!(rerun_finding))
        .routes(routes!(settle_finding))
        .routes(routes!(fix_finding))
}

#[derive(Serialize, ToSchema)]
struct Findings {
    findings: Vec<FindingView>,
    /// On all pages.
    total: usize,
    next: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ruling {
    /// `accepted`, `invalid`, `duplicate` or `open`.
    state: State,
    /// Needed for `accepted`.
    reason: Option<String>,
    /// The finding that it is a duplicate of.
    of: Option<FindingId>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Fix {
    commit: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rerun {
    /// Such as `machine=rack-1 nr_task=8 CONFIG_PSI=n`.
    #[serde(default)]
    changes: String,
}

impl Ruling {
    pub async fn apply(self, visitor: &Visitor, id: FindingId) -> Answer<()> {
        let (actions, reason) = (visitor.actions(Role::Owner)?, self.reason.as_deref());
        let admin = actions.admin();
        visitor.view.finding(id).await?;
        Ok(match (self.state, self.of) {
            (State::Duplicate, Some(of)) => admin.rule_duplicate(id, of, None).await,
            (State::Duplicate, None) => {
                Err(Error::input("say which finding it is a duplicate `of`"))
            }
            (State::Accepted, _) => {
                admin.rule(id, self.state, reason.unwrap_or_default(), None).await
            }
            (State::Invalid | State::Open, _) => {
                admin.rule(id, self.state, reason.unwrap_or(NO_REASON), None).await
            }
            (State::Fixed | State::Dropped, _) => {
                Err(Error::input(format!("only slowhound finds one {}", self.state.word())))
            }
        }?)
    }
}

/// List the findings, newest first
#[utoipa::path(get, path = "/findings", params(FindingFilter, Paging), responses((status = OK, body = Findings)))]
async fn list_findings(
    visitor: Visitor,
    Params(filter): Params<FindingFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Json<Findings>> {
    let rows = visitor.view.findings_matching(&filter).await?;
    let (total, mut findings) = (rows.len(), Vec::new());
    let (page, next) = paging.by_id(rows, |row| row.id.0)?;
    for row in page {
        findings.push(view_of(&visitor.view.finding(row.id).await?));
    }
    Ok(Json(Findings { findings, total, next }))
}

/// Get a finding
#[utoipa::path(get, path = "/findings/{id}", responses((status = OK, body = FindingView)))]
async fn get_finding(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Json<FindingView>> {
    Ok(Json(view_of(&visitor.view.finding(id).await?)))
}

/// Get a finding's boots, its search and its mail
#[utoipa::path(get, path = "/findings/{id}/evidence", responses((status = OK, body = Evidence)))]
async fn get_evidence(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Json<Evidence>> {
    Ok(Json(visitor.view.evidence(&visitor.view.finding(id).await?).await?))
}

/// Get a finding's report
#[utoipa::path(get, path = "/findings/{id}/report", responses((status = OK, body = Report)))]
async fn get_report(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Json<Report>> {
    Ok(Json(visitor.view.report(&visitor.view.finding(id).await?).await?))
}

/// Get the file that `slowhound reproduce` takes
#[utoipa::path(get, path = "/findings/{id}/bundle", responses((status = OK, body = Bundle)))]
pub async fn get_bundle(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Json<Bundle>> {
    found(visitor.view.bundle(id).await).map(Json)
}

/// Get a C program that does what a finding's case of `micro` does
#[utoipa::path(get, path = "/findings/{id}/reproducer", responses((status = OK, body = Reproducer)))]
async fn get_reproducer(visitor: Visitor, Path(id): Path<FindingId>) -> Answer<Json<Reproducer>> {
    found(visitor.view.reproducer(id).await).map(Json)
}

/// Have a finding's two kernels measured again, in other circumstances (owner)
///
/// The answer is that of `slowhound submit --json`.
#[utoipa::path(post, path = "/findings/{id}/rerun", request_body = Rerun, responses((status = CREATED, body = shapes::Submission)))]
async fn rerun_finding(
    visitor: Visitor,
    Path(id): Path<FindingId>,
    body: Body,
) -> Answer<(StatusCode, Json<Value>)> {
    let actions = visitor.actions(Role::Owner)?;
    let variation = Variation::parse(&json_in::<Rerun>(body, SMALL).await?.changes);
    Ok((StatusCode::CREATED, Json(actions.rerun(id, variation.map_err(Error::input)?).await?)))
}

/// Change a finding's state (owner)
#[utoipa::path(post, path = "/findings/{id}/state", request_body = Ruling, responses((status = OK, body = FindingView)))]
async fn settle_finding(
    visitor: Visitor,
    Path(id): Path<FindingId>,
    body: Body,
) -> Answer<Json<FindingView>> {
    visitor.require(Role::Owner)?;
    json_in::<Ruling>(body, SMALL).await?.apply(&visitor, id).await?;
    get_finding(visitor, Path(id)).await
}

/// Have a commit of a watched branch measured as a finding's fix (owner)
#[utoipa::path(post, path = "/findings/{id}/fix", request_body = Fix, responses((status = OK, body = FindingView)))]
async fn fix_finding(
    visitor: Visitor,
    Path(id): Path<FindingId>,
    body: Body,
) -> Answer<Json<FindingView>> {
    let actions = visitor.actions(Role::Owner)?;
    actions.admin().name_fix(id, &json_in::<Fix>(body, SMALL).await?.commit).await?;
    get_finding(visitor, Path(id)).await
}
