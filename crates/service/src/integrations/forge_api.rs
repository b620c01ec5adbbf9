//! What the APIs of GitHub, GitLab and Gitea have in common, and where they differ.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::text;
use slowhound_stats::CommitId;
use slowhound_store::Store;

use super::client::Client;
use super::time_in;
use crate::lab::Forge;
use crate::lab::ForgeKind::{GitHub, GitLab, Gitea};

/// GitHub's limit.
const LONGEST_DESCRIPTION: usize = 140;

pub struct ForgeApi<'a> {
    forge: &'a Forge,
    token: String,
    client: Client<'a>,
    /// The repository's path in the API.
    repository: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub is_open: bool,
    pub head: CommitId,
    /// The branch that it is to be merged into.
    pub target: String,
    /// Its own branch, unless that is in a fork.
    branch: Option<String>,
    pub updated_at: i64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pending,
    Success,
    Failure,
    /// The test has ended, and could not tell.
    Undecided,
}

impl<'a> ForgeApi<'a> {
    pub fn new(store: &'a Store, forge: &'a Forge) -> Result<Self> {
        let (Forge { url, repository, .. }, token) = (forge, forge.token.clone()?);
        let (url, repository) = match forge.kind {
            GitHub if url == "https://github.com" => {
                ("https://api.github.com".to_owned(), format!("repos/{repository}"))
            }
            GitHub => (format!("{url}/api/v3"), format!("repos/{repository}")),
            Gitea => (format!("{url}/api/v1"), format!("repos/{repository}")),
            GitLab => {
                (format!("{url}/api/v4"), format!("projects/{}", repository.replace('/', "%2F")))
            }
        };
        let client = Client { store, url, authorization: format!("Bearer {token}") };
        Ok(Self { forge, token, client, repository })
    }

    /// For git: the URL, and the header that carries the token. GitLab's name for the user suits all.
    pub fn remote(&self) -> (String, String) {
        let (Forge { url, repository, .. }, token) = (self.forge, &self.token);
        let login = BASE64_STANDARD.encode(format!("oauth2:{token}"));
        (format!("{url}/{repository}.git"), format!("Authorization: Basic {login}"))
    }

    pub fn ref_of(&self, number: u64) -> String {
        let kind = if self.forge.kind == GitLab { "merge-requests" } else { "pull" };
        format!("refs/{kind}/{number}/head")
    }

    fn pulls(&self) -> String {
        let kind = if self.forge.kind == GitLab { "merge_requests" } else { "pulls" };
        format!("{}/{kind}", self.repository)
    }

    /// What every user of the server can read is not.
    pub async fn is_private(&self) -> Result<bool> {
        let repository: Value = self.client.get(&self.repository).await?;
        Ok(repository["visibility"]
            .as_str()
            .map_or(repository["private"] == true, |it| it == "private"))
    }

    /// None if there is no such pull request.
    pub async fn pull(&self, number: u64) -> Result<Option<PullRequest>> {
        let reply =
            self.client.send(Method::GET, &format!("{}/{number}", self.pulls()), None).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let unreadable =
            || Error::lab(format!("the answer for pull request {number} is not as expected"));
        self.read_pull(&reply.json()?).map(Some).ok_or_else(unreadable)
    }

    pub async fn pulls_updated_since(&self, time: i64) -> Result<Vec<PullRequest>> {
        let query = match self.forge.kind {
            GitHub => "state=all&sort=updated&direction=desc&per_page=50",
            GitLab => "state=all&order_by=updated_at&sort=desc&per_page=50",
            Gitea => "state=all&sort=recentupdate&limit=50",
        };
        let is_older = |it: &Value| self.read_pull(it).is_some_and(|it| it.updated_at < time);
        let all = self.client.list(&self.pulls(), query, is_older).await?;
        Ok(all
            .iter()
            .filter_map(|it| self.read_pull(it))
            .filter(|it| it.updated_at >= time)
            .collect())
    }

    fn read_pull(&self, json: &Value) -> Option<PullRequest> {
        let (number, head, target) = match self.forge.kind {
            GitLab => (&json["iid"], &json["sha"], &json["target_branch"]),
            GitHub | Gitea => (&json["number"], &json["head"]["sha"], &json["base"]["ref"]),
        };
        let is_own = json["source_project_id"] == json["target_project_id"];
        Some(PullRequest {
            number: number.as_u64()?,
            title: text::short_line(json["title"].as_str()?, 200),
            is_open: matches!(json["state"].as_str()?, "open" | "opened"),
            head: head.as_str().filter(|it| text::is_hash(it))?.into(),
            target: target.as_str()?.to_owned(),
            branch: json["source_branch"].as_str().filter(|_| is_own).map(str::to_owned),
            updated_at: time_in(json["updated_at"].as_str()?)?,
        })
    }

    pub async fn set_status(
        &self,
        pull: &PullRequest,
        status: Status,
        words: &str,
        link: Option<&str>,
    ) -> Result<()> {
        let Forge { kind, context, .. } = self.forge;
        let state = match (status, kind) {
            (Status::Pending, _) => "pending",
            (Status::Success, _) => "success",
            (Status::Failure, GitLab) => "failed",
            (Status::Failure, _) => "failure",
            (Status::Undecided, GitHub) => "error",
            (Status::Undecided, GitLab) => "canceled",
            (Status::Undecided, Gitea) => "warning",
        };
        // GitHub refuses a character of four bytes there.
        let description =
            text::short_line(&words.replace(|c: char| c.len_utf8() > 3, ""), LONGEST_DESCRIPTION);
        let mut body = json!({ "state": state, "context": context, "description": description });
        link.into_iter().for_each(|it| body["target_url"] = it.into());
        if *kind == GitLab {
            body["ref"] = pull.branch.clone().unwrap_or_else(|| self.ref_of(pull.number)).into();
        }
        let path = format!("{}/statuses/{}", self.repository, pull.head);
        let reply = self.client.send(Method::POST, &path, Some(&body)).await?;
        // GitLab's answer if the commit has that state already.
        let is_repeated = reply.status == StatusCode::BAD_REQUEST
            && String::from_utf8_lossy(&reply.body).contains("Cannot transition status");
        if is_repeated { Ok(()) } else { reply.if_success().map(drop) }
    }

    fn comments_of(&self, number: u64) -> String {
        match self.forge.kind {
            GitLab => format!("{}/{number}/notes", self.pulls()),
            GitHub | Gitea => format!("{}/issues/{number}/comments", self.repository),
        }
    }

    /// The oldest that starts so. Any later one is somebody's copy.
    pub async fn find_comment(&self, number: u64, start: &str) -> Result<Option<u64>> {
        let all: Vec<Value> =
            self.client.list(&self.comments_of(number), "per_page=100", |_| false).await?;
        let own =
            all.iter().filter(|it| it["body"].as_str().is_some_and(|body| body.starts_with(start)));
        Ok(own.filter_map(|it| it["id"].as_u64()).min())
    }

    /// In place of the `known` one, unless somebody has deleted that. Returns its id.
    pub async fn write_comment(&self, number: u64, known: Option<u64>, text: &str) -> Result<u64> {
        let body = json!({ "body": text });
        if let Some(id) = known {
            let (method, path) = match self.forge.kind {
                GitLab => (Method::PUT, format!("{}/{id}", self.comments_of(number))),
                GitHub | Gitea => {
                    (Method::PATCH, format!("{}/issues/comments/{id}", self.repository))
                }
            };
            let reply = self.client.send(method, &path, Some(&body)).await?;
            if reply.status != StatusCode::NOT_FOUND {
                return reply.if_success().map(|_| id);
            }
        }
        let made: Value =
            self.client.send(Method::POST, &self.comments_of(number), Some(&body)).await?.json()?;
        made["id"].as_u64().ok_or_else(|| Error::lab("the forge gave a comment no id"))
    }
}
