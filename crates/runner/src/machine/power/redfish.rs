//! A machine's controller, through Redfish.

use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::http;
use url::Url;

use super::credential::credential_in;

const DEADLINE: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 1 << 20;

pub struct Redfish {
    pub url: Url,
    /// The last part of its path, where the controller has several.
    pub system: Option<String>,
    /// The controller's own, which is then the only one trusted, under any name.
    pub certificate: Option<PathBuf>,
    pub verifies: bool,
}

pub struct Session<'a> {
    server: &'a Redfish,
    client: Client,
    login: Option<(String, String)>,
}

impl Redfish {
    pub fn session(&self, user: Option<&str>, password: &str) -> Result<Session<'_>> {
        let mut builder = http::builder_for(&self.url)
            .timeout(DEADLINE)
            .tls_danger_accept_invalid_certs(!self.verifies);
        if let Some(path) = &self.certificate {
            let trusted =
                Certificate::from_pem_bundle(&credential_in(path)?).or_lab_at("read", path)?;
            builder = builder.tls_certs_only(trusted).tls_danger_accept_invalid_hostnames(true);
        }
        let client =
            builder.build().map_err(|cause| http::failure("cannot prepare for HTTP", cause))?;
        let login = user.map(|user| (user.to_owned(), password.to_owned()));
        Ok(Session { server: self, client, login })
    }
}

impl Session<'_> {
    /// `path` is the server's to say, but the password goes to no other.
    async fn ask(&self, path: &Value, body: Option<Value>) -> Result<Value> {
        let own = &self.server.url;
        let url = path.as_str().and_then(|path| own.join(path).ok());
        let url = url.filter(|url| url.origin() == own.origin()).ok_or_else(|| {
            Error::lab(format!("{own} gives no address of its own for the system's power"))
        })?;
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = self.client.request(method, url.clone());
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        if let Some(body) = body {
            request = request.header("Content-Type", "application/json").body(body.to_string());
        }
        let failed = |cause| http::failure(&format!("cannot ask {url}"), cause);
        let mut answer =
            request.header("Accept", "application/json").send().await.map_err(failed)?;
        let mut bytes = Vec::new();
        while let Some(chunk) =
            answer.chunk().await.map_err(failed)?.filter(|_| bytes.len() < LARGEST_ANSWER)
        {
            bytes.extend(chunk);
        }
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if answer.status().is_success() {
            return Ok(json);
        }
        let why = text::short_line(json["error"]["message"].as_str().unwrap_or_default(), 200);
        Err(Error::lab(format!("{url} answers {} {why}", answer.status()).trim_end()))
    }

    async fn system(&self) -> Result<Value> {
        let root = self.ask(&json!("/redfish/v1/"), None).await?;
        let systems = self.ask(&root["Systems"]["@odata.id"], None).await?;
        let members = systems["Members"].as_array().into_iter().flatten();
        let paths = members.filter_map(|it| it["@odata.id"].as_str());
        let name_of = |path: &str| {
            text::one_line(path.trim_end_matches('/').rsplit('/').next().unwrap_or_default())
        };
        let is_wanted =
            |it: &&str| self.server.system.as_ref().is_none_or(|name| *name == name_of(it));
        if let [path] = Vec::from_iter(paths.clone().filter(is_wanted))[..] {
            return self.ask(&json!(path), None).await;
        }
        let names = text::shorten(&Vec::from_iter(paths.map(name_of)).join(", "), 400);
        Err(Error::lab(format!("`system` must name one of the controller's systems: {names}")))
    }

    pub async fn is_on(&self) -> Result<Option<bool>> {
        Ok(match self.system().await?["PowerState"].as_str() {
            Some("On" | "Paused") => Some(true),
            Some("Off") => Some(false),
            _ => None,
        })
    }

    pub async fn ask_for(&self, on: bool) -> Result<()> {
        let reset = self.system().await?["Actions"]["#ComputerSystem.Reset"].clone();
        let offered = reset["ResetType@Redfish.AllowableValues"].as_array();
        let kind = match on {
            true if offered.is_none_or(|all| all.contains(&json!("On"))) => "On",
            true => "ForceOn",
            false => "ForceOff",
        };
        self.ask(&reset["target"], Some(json!({ "ResetType": kind }))).await.map(drop)
    }
}
