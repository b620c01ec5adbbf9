//! History, comparisons and release summaries.

use axum::Json;
use axum::extract::Path;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use slowhound_model::error::Error;
use slowhound_os::clock;

use slowhound_service::view::{
    Filters, History, Paging, Release, SeriesFilter, SeriesView, Sources, Window,
};
use slowhound_store::Import;
use slowhound_store::exchange::{self, Export};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::shapes;
use crate::web::download::{self, Writing};
use crate::web::input::Params;
use crate::web::refusal::{Answer, found};
use crate::web::server::Routes;
use crate::web::visitor::Visitor;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_series))
        .routes(routes!(get_history))
        .routes(routes!(get_comparison))
        .routes(routes!(export_results))
        .routes(routes!(list_imports))
        .routes(routes!(list_releases))
        .routes(routes!(get_summary))
}

#[derive(Serialize, ToSchema)]
struct SeriesPage {
    series: Vec<SeriesView>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Releases {
    releases: Vec<Release>,
    next: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Exporting {
    #[param(inline)]
    format: Option<Export>,
    /// For KCIDB: the name that KernelCI has given the lab.
    origin: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Summing {
    /// By default the release before it.
    base: Option<String>,
    /// Leave out what only private trees and submitters have.
    public: Option<bool>,
}

/// List the series that have samples
#[utoipa::path(get, path = "/series", params(SeriesFilter, Paging), responses((status = OK, body = SeriesPage)))]
async fn list_series(
    visitor: Visitor,
    Params(filter): Params<SeriesFilter>,
    Params(paging): Params<Paging>,
) -> Answer<Json<SeriesPage>> {
    let (series, next) = paging.by_place(filter.apply(visitor.view.series().await?))?;
    Ok(Json(SeriesPage { series, next }))
}

/// Get one metric of a series along a branch
#[utoipa::path(get, path = "/series/{key}", params(Window), responses((status = OK, body = History)))]
async fn get_history(
    visitor: Visitor,
    Path(key): Path<String>,
    Params(window): Params<Window>,
) -> Answer<Json<History>> {
    Ok(Json(visitor.view.history(&key, &window).await?))
}

/// Compare stored results, as `slowhound analyze` does
#[utoipa::path(get, path = "/comparison", params(Sources, Filters, Writing), responses((status = OK, content(
    (shapes::Analysis = "application/json"), (String = "text/plain"), (String = "text/markdown"), (String = "text/html")
))))]
async fn get_comparison(
    visitor: Visitor,
    Params(sources): Params<Sources>,
    Params(filters): Params<Filters>,
    Params(writing): Params<Writing>,
) -> Answer<Response> {
    let (document, json) = visitor.view.analysis(&sources, &filters).await?;
    Ok(writing.answer("comparison", &document, &json))
}

/// Get stored results, as `slowhound export` writes them
///
/// With filters, it has the samples that the comparison shows.
#[utoipa::path(get, path = "/export", params(Sources, Filters, Exporting), responses((status = OK, content(
    (shapes::Export = "application/json"), (String = "text/csv"), (String = "application/xml")
))))]
async fn export_results(
    visitor: Visitor,
    Params(sources): Params<Sources>,
    Params(filters): Params<Filters>,
    Params(exporting): Params<Exporting>,
) -> Answer<Response> {
    let format = exporting.format.unwrap_or(Export::Json);
    let origin =
        exporting.origin.as_deref().map_or(Ok("slowhound".to_owned()), exchange::parse_origin);
    let origin = origin.map_err(|it| Error::input(format!("`origin` must be {it}")))?;
    let (name, kind) = match format {
        Export::Csv => ("results.csv", "text/csv; charset=utf-8"),
        Export::Phoronix => ("composite.xml", "application/xml"),
        Export::Json | Export::Kcidb => ("results.json", "application/json"),
    };
    let text = visitor
        .view
        .export(&sources, &filters, |it| format.write(it, &origin, clock::now()))
        .await?;
    Ok(download::attachment(name, kind, text))
}

#[derive(Serialize, ToSchema)]
struct Imports {
    imports: Vec<Import>,
    next: Option<i64>,
}

/// List the imports, newest first
#[utoipa::path(get, path = "/imports", params(Paging), responses((status = OK, body = Imports)))]
async fn list_imports(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Json<Imports>> {
    let (imports, next) = paging.by_id(visitor.view.imports().await?, |it| it.id.0)?;
    Ok(Json(Imports { imports, next }))
}

/// List the releases that have a summary
#[utoipa::path(get, path = "/releases", params(Paging), responses((status = OK, body = Releases)))]
async fn list_releases(visitor: Visitor, Params(paging): Params<Paging>) -> Answer<Json<Releases>> {
    let (releases, next) = paging.by_place(visitor.view.releases().await?)?;
    Ok(Json(Releases { releases, next }))
}

/// Get a release's summary, as `slowhound summary` writes it
#[utoipa::path(get, path = "/releases/{tag}", params(Summing, Writing), responses((status = OK, content(
    (shapes::Summary = "application/json"), (String = "text/plain"), (String = "text/markdown"), (String = "text/html")
))))]
async fn get_summary(
    Visitor { mut view, .. }: Visitor,
    Path(tag): Path<String>,
    Params(summing): Params<Summing>,
    Params(writing): Params<Writing>,
) -> Answer<Response> {
    if summing.public == Some(true) {
        view = view.for_the_public();
    }
    let written = found(view.summary(&tag, summing.base.as_deref()).await)?;
    Ok(writing.answer(&tag, &written.document, &written.json))
}
