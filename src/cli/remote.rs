//! A lab on another host, through its API.

use std::env;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::file;
use slowhound_os::http::{self, is_loopback};
use slowhound_service::view::MAX_IN_A_PAGE;
use tokio::time::sleep;
use url::Url;

const TOKEN_VARIABLE: &str = "SLOWHOUND_TOKEN";

/// How often it waits as long as a busy lab asks.
const MAX_WAITS: u32 = 3;

pub struct RemoteLab {
    pub url: String,
    token: Option<String>,
    client: Client,
}

/// A name as one part of a path.
pub fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

pub fn query(parameters: &impl Serialize) -> Result<String> {
    serde_html_form::to_string(parameters).or_lab("cannot write the request")
}

impl RemoteLab {
    pub fn open(url: &str, token_file: Option<&Path>) -> Result<Self> {
        let token = match token_file {
            Some(path) => text::decode(&file::read(path, file::MAX_WRITTEN_BYTES)?),
            None => env::var(TOKEN_VARIABLE).unwrap_or_default(),
        };
        let token = Some(text::unix_lines(&token).trim().to_owned())
            .filter(|it| !it.is_empty() || token_file.is_some());
        let is_word = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_graphic());
        if !token.as_deref().is_none_or(is_word) {
            return Err(Error::input("that is not a token")
                .hint("it is the one word that `slowhound tokens add` printed"));
        }
        let is_private = Url::parse(url).is_ok_and(|it| it.scheme() == "https" || is_loopback(&it));
        if token.is_some() && !is_private {
            return Err(Error::input("a token is only sent over https, or to loopback"));
        }
        Ok(Self { url: url.to_owned(), token, client: http::client(url)? })
    }

    /// `path` starts below `/api/v1/`.
    pub async fn text(&self, path: &str) -> Result<String> {
        self.ask(|| self.client.get(format!("{}/api/v1/{path}", self.url))).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(&self.text(path).await?)
    }

    /// With the list under `key` gathered from all its pages.
    pub async fn whole<T: DeserializeOwned>(&self, path: &str, key: &str) -> Result<T> {
        let first =
            format!("{path}{}limit={MAX_IN_A_PAGE}", if path.contains('?') { '&' } else { '?' });
        let (mut page, mut all) = (self.get::<Value>(&first).await?, Vec::new());
        loop {
            let entries = page.get_mut(key).and_then(Value::as_array_mut);
            all.append(entries.ok_or_else(|| self.stranger())?);
            match page["next"].as_i64() {
                Some(cursor) => page = self.get(&format!("{first}&cursor={cursor}")).await?,
                None => break,
            }
        }
        page[key] = all.into();
        serde_json::from_value(page).map_err(|_| self.stranger())
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str, key: &str) -> Result<Vec<T>> {
        serde_json::from_value(self.whole::<Value>(path, key).await?[key].take())
            .map_err(|_| self.stranger())
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).or_lab("cannot write the request")?;
        let request = || {
            let request = self.client.post(format!("{}/api/v1/{path}", self.url));
            request.header(header::CONTENT_TYPE, "application/json").body(body.clone())
        };
        // The lab would hang up on a large body, and its reason be lost.
        if self.token.is_none() {
            return Err(needing_token(Error::input("that takes a token")));
        }
        self.read(&self.ask(request).await?)
    }

    fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        serde_json::from_str(text).map_err(|_| self.stranger())
    }

    fn stranger(&self) -> Error {
        Error::input(format!("{} does not answer as a lab of this slowhound does", self.url))
    }

    async fn ask(&self, request: impl Fn() -> RequestBuilder) -> Result<String> {
        let (doing, mut waits) = (format!("cannot reach the lab at {}", self.url), 0..MAX_WAITS);
        let answer = loop {
            let request = self.token.iter().fold(request(), RequestBuilder::bearer_auth);
            let answer = request.send().await.map_err(|error| http::failure(&doing, error))?;
            let pause = answer.headers().get(header::RETRY_AFTER);
            let pause = pause.and_then(|it| it.to_str().ok()?.parse().ok());
            let is_busy = answer.status() == StatusCode::TOO_MANY_REQUESTS;
            match pause.filter(|_| is_busy && waits.next().is_some()) {
                Some(seconds @ ..=60) => sleep(Duration::from_secs(seconds)).await,
                _ => break answer,
            }
        };
        let (status, body) =
            (answer.status(), answer.text().await.map_err(|error| http::failure(&doing, error))?);
        if status.is_success() {
            return Ok(body);
        }
        let said: Value = serde_json::from_str(&body).unwrap_or_default();
        Err(match serde_json::from_value(said["error"].clone()) {
            Ok(error) if status == StatusCode::UNAUTHORIZED => needing_token(error),
            Ok(error) if status == StatusCode::NOT_FOUND && self.token.is_none() => {
                let message = format!("{}, or it is private", error.message);
                needing_token(Error { message, ..error })
            }
            Ok(error) => error,
            Err(_) if status == StatusCode::NOT_FOUND => self.stranger(),
            Err(_) => {
                Error::lab(format!("{doing}: it answers {status}, and not as slowhound does"))
            }
        })
    }
}

fn needing_token(error: Error) -> Error {
    error.hint(format_args!(
        "set {TOKEN_VARIABLE}; the lab's owner makes one with `slowhound tokens add`"
    ))
}
