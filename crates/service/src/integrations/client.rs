//! A REST API that takes a token. A server that is down or busy gives a fault of the lab, and one that
//! refuses this very request gives bad input.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, LINK};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use slowhound_model::error::{Code, Context, Error, Result};
use slowhound_model::message::MAX_MBOX_BYTES;
use slowhound_model::text;
use slowhound_os::http::{body_of, client, failure};
use slowhound_store::Store;

use crate::pause;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 200;

pub struct Client<'a> {
    pub store: &'a Store,
    /// Paths start below it.
    pub url: String,
    pub authorization: String,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// The query of the next page.
    next: Option<String>,
    doing: String,
}

impl Reply {
    pub fn if_success(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let said = serde_json::from_slice::<Value>(&self.body)
            .map(|it| text::short_line(&format!(": {it}"), 200));
        Err(Error::input(format!(
            "{}: it answers {}{}",
            self.doing,
            self.status,
            said.unwrap_or_default()
        )))
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let Self { body, doing, .. } = self.if_success()?;
        serde_json::from_slice(&body)
            .blame(Code::LabFault, format_args!("{doing}: its answer is not as expected"))
    }
}

impl Client<'_> {
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let address = format!("{}/{path}", self.url);
        let doing = format!("{method} {} failed", address.split('?').next().unwrap_or_default());
        pause::require_none(self.store, &self.url, &doing).await?;
        let mut request = client(&self.url)?.request(method.clone(), &address).timeout(DEADLINE);
        request = request.header(AUTHORIZATION, &self.authorization);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let answer = request.send().await.map_err(|error| failure(&doing, error))?;
        let (status, is_limited) =
            (answer.status(), pause::note(self.store, &self.url, &answer).await?);
        // A redirect may have made a GET of it, whose success would pass for the write's.
        let has_moved =
            method != Method::GET && !url::Url::parse(&address).is_ok_and(|it| it == *answer.url());
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error::lab(format!("{doing}: it answers {status}"))
                .hint("check the token in `token_file`"));
        } else if status.is_redirection() || has_moved {
            return Err(Error::lab(format!("{doing}: it has moved"))
                .hint("give its new address in the settings"));
        } else if status.is_server_error() || is_limited && !status.is_success() {
            return Err(Error::lab(format!("{doing}: it answers {status}")));
        }
        let links = answer.headers().get_all(LINK).iter().flat_map(|it| it.to_str());
        let next = links.into_iter().find_map(next_query_in);
        Ok(Reply { status, body: body_of(answer, MAX_MBOX_BYTES, &doing).await?, next, doing })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, None).await?.json()
    }

    /// A list, over all its pages or until one has an item that `is_enough`.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let (mut all, mut query) = (Vec::new(), query.to_owned());
        for _ in 0..MAX_PAGES {
            let mut reply = self.send(Method::GET, &format!("{path}?{query}"), None).await?;
            let (next, page) = (reply.next.take(), reply.json::<Vec<T>>()?);
            let next = next.filter(|_| !page.iter().any(&is_enough));
            all.extend(page);
            let Some(next) = next else { return Ok(all) };
            query = next;
        }
        Err(Error::lab(format!("{}/{path} has over {MAX_PAGES} pages", self.url)))
    }
}

/// Only the query, since a server behind a proxy may name a host that must not get the token.
fn next_query_in(header: &str) -> Option<String> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let is_next = |parameters: &str| {
        parameters.split([';', ',']).any(|it| it.trim().replace('"', "") == "rel=next")
    };
    Some(links.find(|it| is_next(it.1))?.0.split_once('?')?.1.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_next_link_gives_another_page() {
        let first = r#"<http://a/e/?page=1>; rel="first", <http://a/e/?page=1>; rel="last""#;
        assert_eq!(next_query_in(first), None);
        let more = format!(r#"{first},<http://b/e/?page=2&q=1,2>; rel="next""#);
        assert_eq!(next_query_in(&more).unwrap(), "page=2&q=1,2");
    }
}
