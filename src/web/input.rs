//! What a request brings: its parameters, a form, or JSON.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use slowhound_model::digest;
use slowhound_model::error::{Code, Context};
use slowhound_model::text::format;
use slowhound_store::Role;
use tokio::time::timeout;
use url::form_urlencoded::{self, Serializer};

use super::refusal::{Answer, Refusal};
use super::visitor::Visitor;

/// For a series of patches, and for a forge's list of a push's commits and files.
pub const LARGE: usize = 25 << 20;
pub const SMALL: usize = 16 << 10;

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        fields_in(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

/// Fields that take the numbers of things, and those that take a percentage.
const NUMBERED: [&str; 3] = ["request", "import", "of"];
const IN_PERCENT: [&str; 4] = ["min_effect", "false_share", "hide_noisy", "hide_little_changed"];

/// What people mean by `#12`, `3, 4`, `6%` or `2,5`. A form sends its empty fields too, which are no value.
fn values_in(name: &str, typed: &str) -> Vec<String> {
    let values = match typed.trim() {
        list if NUMBERED.contains(&name) => {
            list.split([',', ' ', '#']).map(str::to_owned).collect()
        }
        number if IN_PERCENT.contains(&name) => {
            vec![number.trim_end_matches('%').trim().replace(',', ".")]
        }
        text => vec![text.to_owned()],
    };
    values.into_iter().filter(|it| !it.is_empty()).collect()
}

pub fn fields_in<T: DeserializeOwned>(text: &[u8]) -> Answer<T> {
    let mut given = Serializer::new(String::new());
    for (name, typed) in form_urlencoded::parse(text) {
        given.extend_pairs(values_in(&name, &typed).iter().map(|value| (&name, value)));
    }
    let given = given.finish();
    let fields = serde_html_form::Deserializer::from_bytes(given.as_bytes());
    serde_path_to_error::deserialize(fields).map_err(|cause| {
        let told =
            cause.to_string().replace("invalid digit found in string", "that is no whole number");
        Refusal::new(
            StatusCode::BAD_REQUEST,
            format!(
                "bad parameter: {}",
                told.replace("invalid float literal", "that is no number")
            ),
        )
    })
}

/// One that says it is too large is not read at all.
pub async fn bytes_of(body: Body, max: usize) -> Answer<Bytes> {
    let too_large = || {
        let message = format!("the body is larger than {}", format::bytes(max as u64));
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > max as u64 {
        return Err(too_large());
    }
    let deadline = Duration::from_secs(if max > SMALL { 300 } else { 10 });
    let read = timeout(deadline, to_bytes(body, max)).await;
    read.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?
        .map_err(|_| too_large())
}

pub async fn json_in<T: DeserializeOwned>(body: Body, max: usize) -> Answer<T> {
    let bytes = bytes_of(body, max).await?;
    Ok(serde_json::from_slice(&bytes).blame(Code::BadInput, "the body cannot be read")?)
}

/// From a page that this lab has given to this visitor.
pub async fn form_in<T: DeserializeOwned>(visitor: &Visitor, role: Role, body: Body) -> Answer<T> {
    fields_in(text_of_form(visitor, role, body).await?.as_bytes())
}

/// Without its key.
pub async fn text_of_form(visitor: &Visitor, role: Role, body: Body) -> Answer<String> {
    #[derive(Deserialize)]
    struct Keyed {
        key: Option<String>,
    }
    visitor.require(role)?;
    let bytes = bytes_of(body, SMALL).await?;
    // Digests, so that the time that the comparison takes tells nothing.
    if digest::of_value(&fields_in::<Keyed>(&bytes)?.key) != digest::of_value(&visitor.form_key) {
        let message = "the form is not this lab's own; load its page again";
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let rest = form_urlencoded::parse(&bytes).filter(|pair| pair.0 != "key");
    Ok(Serializer::new(String::new()).extend_pairs(rest).finish())
}

/// A form that is only a button.
#[derive(Deserialize)]
pub struct Pressed {}
