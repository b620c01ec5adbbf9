//! Who asks, and what they may see and do.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use slowhound_model::digest;

use slowhound_service::view::{Actions, View};
use slowhound_store::{Role, Token};

use super::client::client_of;
use super::listener::Peer;
use super::refusal::{Answer, Refusal};
use super::server::Server;

pub const COOKIE: &str = "slowhound";
pub const NO_TOKEN: &str = "the token is missing, wrong or revoked";

#[derive(Clone)]
pub struct Visitor {
    pub view: View,
    pub token: Option<Token>,
    /// What its forms carry. Only the holder of the cookie can work it out.
    pub form_key: String,
    /// Without the first slash.
    pub path: String,
    pub query: String,
    pub is_posting: bool,
}

pub fn header_in<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn bearer_in(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_in(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn cookie_in(headers: &HeaderMap) -> Option<&str> {
    let lists = headers.get_all(header::COOKIE).iter();
    let cookies = lists.flat_map(|it| it.to_str()).flat_map(|it| it.split(';'));
    cookies.filter_map(|it| it.trim().split_once('=')).find(|it| it.0 == COOKIE).map(|it| it.1)
}

/// Behind a proxy, the address that it has added.
pub fn address_of(parts: &Parts, is_proxied: bool) -> Option<IpAddr> {
    let lists = parts.headers.get_all("x-forwarded-for").iter().filter(|_| is_proxied);
    let added = lists.flat_map(|it| it.to_str()).flat_map(|it| it.split(',')).next_back();
    added
        .and_then(|it| it.trim().parse().ok())
        .or_else(|| Some(parts.extensions.get::<Peer>()?.remote.ip()))
}

impl Visitor {
    /// As if it had no token.
    pub(super) fn of(server: &Server, parts: &Parts) -> Self {
        let path = parts.uri.path();
        let view = server.public_view(!path.starts_with("/api/"));
        Self {
            view,
            token: None,
            form_key: String::new(),
            path: path.strip_prefix('/').unwrap_or(path).to_owned(),
            query: parts.uri.query().unwrap_or_default().to_owned(),
            is_posting: !parts.method.is_safe(),
        }
    }

    pub fn is_program(&self) -> bool {
        self.path.starts_with("api/") || matches!(&*self.path, "api" | "metrics" | "healthz")
    }

    /// A browser sends its cookie whoever made it ask, so the API takes that only for reading.
    pub(super) async fn identify(&mut self, parts: &Parts) -> Answer<()> {
        let cookie =
            cookie_in(&parts.headers).filter(|_| parts.method.is_safe() || !self.is_program());
        let bearer = bearer_in(&parts.headers);
        let Some(secret) = bearer.or(cookie) else { return Ok(()) };
        let may_be_webhooks_secret = ["/poll", "/webhook"].iter().any(|it| self.path.ends_with(it))
            && !parts.method.is_safe();
        let auth = self.view.auth();
        self.token = match bearer {
            Some(_) => auth.by_token(secret).await?,
            None => auth.by_session(secret, &self.client(parts).await).await?,
        };
        if let Some(token) = &self.token {
            self.view.admit(token);
            self.form_key = digest::of_value(&("form", secret)).to_string();
        } else if bearer.is_some() && !may_be_webhooks_secret {
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, NO_TOKEN));
        }
        Ok(())
    }

    pub async fn client(&self, parts: &Parts) -> String {
        client_of(parts, self.view.settings().is_proxied).await
    }

    pub fn is_owner(&self) -> bool {
        self.require(Role::Owner).is_ok()
    }

    pub fn actions(&self, role: Role) -> Answer<Actions> {
        Ok(self.view.actions(self.require(role)?))
    }

    pub fn require(&self, role: Role) -> Answer<&Token> {
        match &self.token {
            Some(token) if token.role >= role => Ok(token),
            Some(_) => Err(Refusal::new(StatusCode::FORBIDDEN, "that takes an owner's token")),
            None => Err(Refusal::new(StatusCode::UNAUTHORIZED, NO_TOKEN)),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}
