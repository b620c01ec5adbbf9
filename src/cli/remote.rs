//! A lab on another host.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::time::sleep;
use tracing::{info, warn};
use url::Url;

use super::Session;
use crate::error::{Code, Context, Error, Result};
use crate::lab::is_loopback;
use crate::submit::Posted;
use crate::work::Progress;
use crate::{http, text};

const TOKEN_VARIABLE: &str = "SLOWHOUND_TOKEN";
const ASK_EVERY: Duration = Duration::from_secs(2);

/// About ten minutes, which outlasts a restart of the lab.
const MOST_FAILURES: u32 = 40;

pub struct RemoteLab {
    url: String,
    token: String,
    client: Client,
}

impl RemoteLab {
    pub fn open(url: &str, token_file: Option<&Path>) -> Result<Self> {
        if !Url::parse(url).is_ok_and(|it| it.scheme() == "https" || is_loopback(&it)) {
            return Err(Error::input("a token is only sent over https, or to loopback"));
        }
        let token = match token_file {
            Some(path) => {
                text::decode(&fs::read(path).or_input_at("read", path)?).unwrap_or_default()
            }
            None => env::var(TOKEN_VARIABLE).unwrap_or_default(),
        };
        let token = text::unix_lines(&token).trim().to_owned();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            let error = Error::input("a remote lab needs a token");
            return Err(error.hint(format_args!(
                "set {TOKEN_VARIABLE}; its owner makes one with `slowhound tokens add`"
            )));
        }
        Ok(Self { url: url.to_owned(), token, client: http::client(url)? })
    }

    pub async fn submit(&self, posted: &Posted) -> Result<Value> {
        let body = serde_json::to_vec(posted).or_lab("cannot write the request")?;
        let request = self.client.post(format!("{}/api/v1/requests", self.url));
        self.ask(request.header("content-type", "application/json").body(body)).await
    }

    pub async fn await_answer(&self, mut view: Value, session: &Session) -> Result<Value> {
        view["text"].as_str().unwrap_or_default().lines().for_each(|line| info!("{line}"));
        let (url, mut failures) =
            (format!("{}/api/v1/requests/{}", self.url, view["request"].as_i64().unwrap_or(0)), 0);
        while view["state"] == "unfinished" {
            let time_left = view["queue"][0]["ends_in_seconds"]
                .as_f64()
                .and_then(|it| Duration::try_from_secs_f64(it).ok());
            session.terminal.show(Progress {
                activity: format!("place {} in the queue", view["queue"][0]["position"]),
                time_left,
            });
            sleep(ASK_EVERY * (1 + failures.min(8))).await;
            match self.ask(self.client.get(&url)).await {
                Ok(latest) => (view, failures) = (latest, 0),
                Err(error) if error.code == Code::LabFault && failures < MOST_FAILURES => {
                    warn!("{error}");
                    failures += 1;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(view)
    }

    async fn ask(&self, request: RequestBuilder) -> Result<Value> {
        let doing = format!("cannot reach the lab at {}", self.url);
        let answer = request
            .bearer_auth(&self.token)
            .send()
            .await
            .map_err(|error| http::failure(&doing, error))?;
        let (status, body) =
            (answer.status(), answer.bytes().await.map_err(|error| http::failure(&doing, error))?);
        let mut json: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() && json["request"].is_i64() {
            return Ok(json);
        }
        if status == StatusCode::NOT_FOUND {
            return Err(Error::input(format!(
                "{} has no such request, or is not the address of a lab",
                self.url
            )));
        }
        let error =
            json.get_mut("error").and_then(|error| serde_json::from_value(error.take()).ok());
        Err(error.unwrap_or_else(|| {
            Error::lab(format!("{doing}: it answers {status}, and not as slowhound does"))
        }))
    }
}
