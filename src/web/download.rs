//! Files and documents, sent so that a browser never runs them.

use std::io::SeekFrom;
use std::path::Path;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;
use slowhound_model::error::Context;
use slowhound_model::text::format;
use slowhound_report::document::{Document, Format};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use utoipa::{IntoParams, ToSchema};

use super::refusal::Answer;

const MAX_FILE_BYTES: u64 = 8 << 20;
pub const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    #[default]
    Json,
    Text,
    Markdown,
    Html,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Writing {
    #[param(inline)]
    pub format: Form,
}

pub fn text(body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, TEXT)], body).into_response()
}

/// Of a long one, its end.
pub async fn file(path: &Path) -> Answer<Response> {
    let reading = async {
        let (mut file, mut bytes) = (File::open(path).await?, Vec::new());
        if let skipped @ 1.. = file.metadata().await?.len().saturating_sub(MAX_FILE_BYTES) {
            bytes.extend(format!("[The first {} are left out.]\n", format::bytes(skipped)).bytes());
            file.seek(SeekFrom::Start(skipped)).await?;
        }
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).await.map(|_| bytes)
    };
    Ok(text(reading.await.or_lab_at("read", path)?))
}

pub fn attachment(name: &str, kind: &'static str, body: String) -> Response {
    let name: String =
        name.chars().filter(|&c| c.is_ascii_alphanumeric() || ".-".contains(c)).collect();
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, kind)], [(header::CONTENT_DISPOSITION, disposition)], body)
        .into_response()
}

impl Writing {
    pub fn answer(&self, name: &str, document: &Document, json: &Value) -> Response {
        let (ending, kind, format) = match self.format {
            Form::Json => return axum::Json(json).into_response(),
            Form::Text => ("txt", TEXT, Format::Text),
            Form::Markdown => ("md", "text/markdown; charset=utf-8", Format::Markdown),
            Form::Html => ("html", "text/html; charset=utf-8", Format::Html),
        };
        attachment(&format!("{name}.{ending}"), kind, document.written_as(format))
    }
}
