//! Submissions from other hosts.

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::Value;

use super::{MOST_BODY_BYTES, answer, failure, refusal, token_in};
use crate::error::{Code, Context, Result};
use crate::message::Person;
use crate::store::Token;
use crate::submission::{Addressee, Channel};
use crate::submit::{self, Offer, Posted};
use crate::watch::Remote;
use crate::work::Site;

const NO_TOKEN: &str = "the token is missing, wrong or revoked";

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
    let Posted { title, base, jobs, machines, each, .. } = posted;
    let channel = Channel::Http { token: token.name };
    let offer = Offer {
        source,
        title,
        channel,
        base,
        own_commits: Vec::new(),
        jobs,
        machines,
        each,
        answer_to,
    };
    submit::view(site, &submit::submit(site, offer).await?).await
}

pub async fn get(
    State(remote): State<Remote>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let site = remote.site.borrow().clone();
    let looking = async {
        let Some(token) = token_in(&site, &headers).await? else {
            return Ok(refusal(StatusCode::UNAUTHORIZED, NO_TOKEN));
        };
        let own = Channel::Http { token: token.name };
        match submit::submission_behind(&site, id.parse().unwrap_or(0)).await {
            Ok(Some(submission)) if submission.channel == own => {
                Ok(answer(StatusCode::OK, &submit::view(&site, &submission).await?))
            }
            Err(error) if error.code != Code::BadInput => Err(error),
            _ => Ok(refusal(StatusCode::NOT_FOUND, "this token has submitted no such request")),
        }
    };
    looking.await.unwrap_or_else(|error| failure(&error))
}
