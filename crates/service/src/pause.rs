//! Honours a server's rate limit. The pause is stored, so that it holds for every process of the lab.

use chrono::DateTime;
use reqwest::Response;
use serde::{Deserialize, Serialize};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text::format;
use slowhound_os::clock::{self, DAY, MINUTE};
use slowhound_store::{KvValue, Store};

const LONGEST: i64 = DAY;

/// By server: until when it wants no request.
#[derive(Default, Serialize, Deserialize)]
struct Pause(i64);

impl KvValue for Pause {
    const KIND: &str = "pause";
}

fn server_of(url: &str) -> Result<String> {
    Ok(url::Url::parse(url).or_lab("cannot read an address")?.origin().ascii_serialization())
}

/// `doing` starts the error.
pub async fn require_none(store: &Store, url: &str, doing: &str) -> Result<()> {
    let Pause(until) = store.kv_get(&server_of(url)?).await?;
    if (1..=LONGEST).contains(&(until - clock::now())) {
        let until = format::time(until);
        return Err(Error::lab(format!("{doing}: it has asked for a pause until {until} UTC")));
    }
    Ok(())
}

/// Returns whether the answer asks for a pause.
pub async fn note(store: &Store, url: &str, answer: &Response) -> Result<bool> {
    let Some(until) = end_asked_by(answer, clock::now()) else { return Ok(false) };
    store.kv_update(&server_of(url)?, |it: &mut Pause| it.0 = until).await.map(|()| true)
}

/// GitHub and GitLab say in each answer how many requests are left, and when there will be more.
fn end_asked_by(answer: &Response, now: i64) -> Option<i64> {
    let header = |name: &str| answer.headers().get(name)?.to_str().ok();
    let by_date = |written: &str| Some(DateTime::parse_from_rfc2822(written).ok()?.timestamp());
    let retry = header("retry-after").filter(|_| !answer.status().is_success());
    let retry = retry
        .and_then(|it| it.parse().ok().map(|seconds| now.saturating_add(seconds)).or(by_date(it)));
    let reset = ["x-ratelimit", "ratelimit"].into_iter().find_map(|start| {
        header(&format!("{start}-remaining")).filter(|left| *left == "0")?;
        header(&format!("{start}-reset"))?.parse().ok()
    });
    let unsaid = (answer.status() == 429).then_some(now + MINUTE);
    Some(retry.or(reset).or(unsaid)?.min(now + LONGEST))
}
