//! Asking other servers.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response, redirect};
use slowhound_model::error::{Context, Error, Result};
use url::Url;

/// A lab fetches a branch before it answers.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

pub fn is_loopback(url: &Url) -> bool {
    is_loopback_host(url.host_str().unwrap_or_default())
}

pub fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub fn client(server: &str) -> Result<Client> {
    let server = Url::parse(server).or_lab("cannot read an address")?;
    builder_for(&server).build().or_lab("cannot prepare for HTTP")
}

/// It follows a redirect only within the server.
pub fn builder_for(server: &Url) -> ClientBuilder {
    install_crypto();
    let origin = server.origin();
    let policy = redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut builder =
        Client::builder().user_agent(concat!("slowhound/", env!("CARGO_PKG_VERSION")));
    builder = builder.redirect(policy).connect_timeout(Duration::from_secs(30)).timeout(DEADLINE);
    if is_loopback(server) { builder.no_proxy() } else { builder }
}

/// `max` is a whole number of MiB.
pub async fn body_of(mut answer: Response, max: usize, doing: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(|error| failure(doing, error))? {
        bytes.extend(chunk);
        if bytes.len() > max {
            return Err(Error::input(format!("{doing}: it sends more than {} MiB", max >> 20)));
        }
    }
    Ok(bytes)
}

/// reqwest's own text leaves the cause out.
pub fn failure(doing: &str, error: reqwest::Error) -> Error {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map(ToString::to_string);
    Error::lab(format!("{doing}: {}", cause.unwrap_or_else(|| error.without_url().to_string())))
}

/// reqwest brings no cryptography of its own, and takes that of the process.
// ring has no post-quantum key exchange, but aws-lc takes minutes to build.
#[allow(deprecated)]
pub fn install_crypto() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
