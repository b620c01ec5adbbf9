//! The settings of a Patchwork project and of a forge's repository.

use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::yaml::{Many, Maybe, One, Text, read};
use slowhound_os::http::is_loopback;
use url::Url;

use super::settings::WebhookSecret;
use super::tree::Visibility;
use super::values::{JobName, MachineName, Name, Secret, parse_web_address};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Each of `submissions.patchwork`")]
pub struct Patchwork {
    /// Required: the name that pages and the log show
    #[serde(with = "One::<Name>")]
    pub name: String,
    /// Required: the server, such as `https://patchwork.kernel.org`
    #[serde(with = "One::<Server>")]
    pub url: String,
    /// Required: the project's link name, such as `netdevbpf`
    #[serde(with = "One::<Name>")]
    pub project: String,
    /// Required: a file with the API token of one of the project's maintainers
    #[serde(rename = "token_file", with = "One::<Token>")]
    pub token: Result<String>,
    /// The name of its checks
    #[serde(with = "One::<Slug>")]
    #[schemars(extend("default" = "slowhound"))]
    pub context: String,
    /// If there are any, only a series that changes a path with one of these starts is tested
    #[serde(with = "Many::<Text>")]
    pub paths: Vec<String>,
    /// What its series are tested with, by default the jobs of `submissions`
    #[serde(with = "Many::<JobName>")]
    pub jobs: Vec<String>,
    /// Where they are tested, by default on the machines of `submissions`
    #[serde(with = "Many::<MachineName>")]
    pub machines: Vec<String>,
    /// Whether each patch is also measured against the one before it
    #[schemars(extend("default" = false))]
    pub each: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Each of `submissions.forges`")]
pub struct Forge {
    /// Required: the name in its webhook's address
    #[serde(with = "One::<Name>")]
    pub name: String,
    /// Required: `github`, `gitlab`, or `gitea`, which is also for Forgejo
    #[serde(with = "One::<Kind>")]
    pub kind: ForgeKind,
    /// Required: the server, such as `https://github.com`
    #[serde(with = "One::<Server>")]
    pub url: String,
    /// Required: such as `owner/linux`
    #[serde(with = "One::<RepositoryPath>")]
    pub repository: String,
    /// Required: a file with a token that may read the code, set statuses and comment
    #[serde(rename = "token_file", with = "One::<Token>")]
    pub token: Result<String>,
    /// A file with one line of at least 16 characters. Without it, the lab takes no webhook and only polls
    #[serde(rename = "webhook_secret_file", with = "Maybe::<Signing>")]
    pub webhook_secret: Option<Result<String>>,
    /// Or `public`: results may be posted although anybody can read the repository
    #[serde(rename = "visibility", with = "One::<Visibility>")]
    #[schemars(extend("default" = "private"))]
    pub is_public: bool,
    /// The name of its commit status
    #[serde(with = "One::<Slug>")]
    #[schemars(extend("default" = "slowhound"))]
    pub context: String,
    /// What its pull requests are tested with, by default the jobs of `submissions`
    #[serde(with = "Many::<JobName>")]
    pub jobs: Vec<String>,
    /// Where they are tested, by default on the machines of `submissions`
    #[serde(with = "Many::<MachineName>")]
    pub machines: Vec<String>,
    /// Whether each commit is also measured against the one before it
    #[schemars(extend("default" = false))]
    pub each: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

readers! {
    pub PatchworkProject: Patchwork as Patchwork = read;
    pub ForgeRepository: Forge as Forge = read;
    Kind: ForgeKind = "github" => ForgeKind::GitHub, "gitlab" => ForgeKind::GitLab, "gitea" => ForgeKind::Gitea;
    /// A file that is missing stops only its own integration.
    Token: Result<String> = |node, lab| node.text().map(|_| Secret::read(node, lab));
    Signing: Result<String> = |node, lab| node.text().map(|_| WebhookSecret::read(node, lab));
    /// It is sent a token.
    Server: String = |node, _| node.parse(|text| {
        let is_safe = |url: Url| (url.scheme() == "https" || is_loopback(&url)) && !url.authority().contains('@');
        let address = parse_web_address(text).ok().filter(|it| Url::parse(it).is_ok_and(is_safe));
        address.ok_or("an https address without a login; only loopback may have http")
    });
    Slug: String = |node, _| node.parse(|text| {
        let is_slug = (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        is_slug.then(|| text.to_owned()).ok_or("up to 64 letters, digits, `-` and `_`")
    });
    RepositoryPath: String = |node, _| node.parse(|text| {
        let path = text.trim_matches('/').trim_end_matches(".git");
        let is_part = |part: &str| {
            part.contains(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        (path.contains('/') && path.split('/').all(is_part)).then(|| path.to_owned()).ok_or("OWNER/NAME, without the server")
    });
}
