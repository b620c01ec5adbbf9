//! Submissions from other hosts.

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MOST_BODY_BYTES, answer, failure, refusal, token_in};
use crate::error::{Code, Context, Error, Result};
use crate::message::{PatchSet, Person, message_id, messages_in};
use crate::store::Token;
use crate::submission::{Addressee, Channel};
use crate::submit::{self, Offer, Source};
use crate::watch::Remote;
use crate::work::Site;

const NO_TOKEN: &str = "the token is missing, wrong or revoked";

/// The body of `POST /api/v1/requests`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Posted {
    pub url: Option<String>,
    pub branch: Option<String>,
    pub mbox: Option<String>,
    /// For one that is not UTF-8.
    pub mbox_base64: Option<String>,
    pub message_id: Option<String>,
    pub base: Option<String>,
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    pub each: bool,
}

impl Posted {
    /// A Message-ID picks a series from the mbox, or else from the lab's archive.
    pub async fn source(&self, site: &Site) -> Result<Source> {
        let read_id =
            |id: &String| message_id(id).ok_or_else(|| Error::input("that is not a Message-ID"));
        let id = self.message_id.as_ref().map(read_id).transpose()?;
        let decoded = self.mbox_base64.as_ref().map(|it| BASE64_STANDARD.decode(it)).transpose();
        let mbox = decoded
            .blame(Code::BadInput, "`mbox_base64` is damaged")?
            .or(self.mbox.clone().map(String::into_bytes));
        let messages = match (self.url.clone(), self.branch.clone(), mbox, &id) {
            (Some(url), Some(branch), None, None) => return Ok(Source::Branch { url, branch }),
            (None, None, Some(mbox), _) => messages_in(&mbox)?,
            (None, None, None, Some(id)) => submit::thread_in_archives(site, id).await?,
            _ => {
                return Err(Error::input(
                    "give either `url` and `branch`, or `mbox`, or `message_id`",
                ));
            }
        };
        PatchSet::choose(&messages, id.as_deref()).map(Source::Patches)
    }
}

pub async fn post(State(remote): State<Remote>, headers: HeaderMap, body: Body) -> Response {
    let site = remote.site.borrow().clone();
    let token = match token_in(&site, &headers).await {
        Ok(Some(token)) => token,
        Ok(None) => return refusal(StatusCode::UNAUTHORIZED, NO_TOKEN),
        Err(error) => return failure(&error),
    };
    let Ok(body) = to_bytes(body, MOST_BODY_BYTES).await else {
        return refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            &format!("the body is larger than {} MiB", MOST_BODY_BYTES >> 20),
        );
    };
    // A client that hangs up must not leave it half filed.
    let filing = tokio::spawn(async move { file(&site, token, &body).await });
    match filing.await.or_lab("cannot file the request").flatten() {
        Ok(view) => answer(StatusCode::CREATED, &view),
        Err(error) => failure(&error),
    }
}

async fn file(site: &Site, token: Token, body: &[u8]) -> Result<Value> {
    let posted: Posted =
        serde_json::from_slice(body).blame(Code::BadInput, "the body is not a request")?;
    let source = posted.source(site).await?;
    let to = token.address.map(|address| vec![Person { name: String::new(), address }]);
    let answer_to = to.map(|to| Addressee { to, ..source.thread() });
    let Posted { base, jobs, machines, each, .. } = posted;
    let channel = Channel::Http { token: token.name };
    let offer =
        Offer { source, channel, base, own_commits: Vec::new(), jobs, machines, each, answer_to };
    submit::view(site, &submit::submit(site, offer).await?).await
}

pub async fn get(
    State(remote): State<Remote>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let site = remote.site.borrow().clone();
    let looking = async {
        if token_in(&site, &headers).await?.is_none() {
            return Ok(refusal(StatusCode::UNAUTHORIZED, NO_TOKEN));
        }
        match submit::submission_behind(&site, id.parse().unwrap_or(0)).await {
            Ok(Some(submission)) => {
                Ok(answer(StatusCode::OK, &submit::view(&site, &submission).await?))
            }
            Err(error) if error.code != Code::BadInput => Err(error),
            _ => Ok(refusal(StatusCode::NOT_FOUND, "no submission has this request")),
        }
    };
    looking.await.unwrap_or_else(|error| failure(&error))
}
