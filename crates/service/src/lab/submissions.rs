//! The `submissions:` block: where code from outside may come from, and what it is tested with.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::readers;
use slowhound_model::text::{self, pattern};
use slowhound_model::yaml::{Many, Node, One, Text, read};
use slowhound_os::file::LabPath;
use url::Url;

use super::integrations::{Forge, ForgeRepository, Patchwork, PatchworkProject};
use super::values::{
    Address, DEFAULT_MACHINE, JobName, MachineName, Name, WebAddress, refuse_twice,
};

/// Over ssh, git would show the lab's own keys.
const SCHEMES: [&str; 3] = ["https", "http", "git"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`submissions`")]
pub struct SubmissionSettings {
    /// Where branches may be fetched from: `https`, `http` or `git`, with `*` only in the path. Git
    /// follows no redirect there, and uses no credential helper
    #[serde(with = "Many::<UrlPattern>")]
    allow_urls: Vec<(String, String)>,
    /// For a submission that names none
    #[serde(with = "Many::<JobName>")]
    #[schemars(extend("default" = ["smoke"]))]
    pub jobs: Vec<String>,
    /// For a submission that names none
    #[serde(with = "Many::<MachineName>")]
    #[schemars(extend("default" = [DEFAULT_MACHINE]))]
    pub machines: Vec<String>,
    /// What any build in [the sandbox](builds.md#the-sandbox) may read beside the system and its
    /// toolchain
    #[serde(with = "Many::<LabPath>")]
    pub sandbox_paths: Vec<PathBuf>,
    /// The [mailing lists](untrusted.md#lists) whose patches are tested
    #[serde(with = "Many::<Followed>")]
    pub lists: Vec<List>,
    /// The [Patchwork projects](forges.md#patchwork) whose series are tested
    #[serde(with = "Many::<PatchworkProject>")]
    pub patchwork: Vec<Patchwork>,
    /// The [repositories](forges.md#github-gitlab-and-gitea) whose pull requests are tested
    #[serde(with = "Many::<ForgeRepository>")]
    pub forges: Vec<Forge>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Each of `submissions.lists`")]
pub struct List {
    /// Required: the name that pages and mail show
    #[serde(with = "One::<Name>")]
    pub name: String,
    /// Required: the address of its public-inbox
    #[serde(with = "One::<WebAddress>")]
    pub url: String,
    /// If there are any, only a series that changes a path with one of these starts is tested
    #[serde(with = "Many::<Text>")]
    pub paths: Vec<String>,
    /// What its series are tested with, by default the jobs of `submissions`
    #[serde(with = "Many::<JobName>")]
    pub jobs: Vec<String>,
    /// Where they are tested, by default on the machines of `submissions`
    #[serde(with = "Many::<MachineName>")]
    pub machines: Vec<String>,
    /// Who gets the answers
    #[serde(with = "Many::<Address>")]
    pub mail_to: Vec<Mailbox>,
    /// Whether a series' author gets them too
    #[schemars(extend("default" = false))]
    pub mail_authors: bool,
}

readers! {
    pub Submissions: SubmissionSettings as SubmissionSettings = read_submissions;
    Followed: List as List = read;
    /// A scheme with a host and a port, which must be equal, and a pattern for the path.
    UrlPattern: (String, String) = |node, _| node.parse(|text| {
        let parts = parts_of(text).filter(|(server, _)| !server.contains('*'));
        parts.ok_or("an https, http or git URL with `*` only in its path, such as https://git.kernel.org/*")
    });
}

fn read_submissions(node: &Node, lab: &Path) -> Result<SubmissionSettings> {
    let mut all: SubmissionSettings = read(node, lab)?;
    refuse_twice("list", all.lists.iter().map(|it| &it.name), node.at("lists"))?;
    refuse_twice("project", all.patchwork.iter().map(|it| &it.name), node.at("patchwork"))?;
    refuse_twice("forge", all.forges.iter().map(|it| &it.name), node.at("forges"))?;
    let sources = all.lists.iter_mut().map(|it| (&mut it.jobs, &mut it.machines));
    let sources =
        sources.chain(all.patchwork.iter_mut().map(|it| (&mut it.jobs, &mut it.machines)));
    for (jobs, machines) in
        sources.chain(all.forges.iter_mut().map(|it| (&mut it.jobs, &mut it.machines)))
    {
        for (own, usual) in [(jobs, &all.jobs), (machines, &all.machines)] {
            if own.is_empty() {
                own.clone_from(usual);
            }
        }
    }
    Ok(all)
}

impl SubmissionSettings {
    /// Each that the lab follows, in words, with its jobs and its machines.
    pub fn sources(&self) -> Vec<(String, &[String], &[String])> {
        let lists = self
            .lists
            .iter()
            .map(|it| (format!("the list {}", it.name), &it.jobs[..], &it.machines[..]));
        let projects = self
            .patchwork
            .iter()
            .map(|it| (format!("the project {}", it.name), &it.jobs[..], &it.machines[..]));
        let forges = self
            .forges
            .iter()
            .map(|it| (format!("the forge {}", it.name), &it.jobs[..], &it.machines[..]));
        lists.chain(projects).chain(forges).collect()
    }

    /// The URL as it was checked, which is the one to give git.
    pub fn allowed_url(&self, written: &str) -> Result<String> {
        let shown = text::short_line(&text::without_password(written), 200);
        let Some((server, path)) = parts_of(written) else {
            return Err(Error::input(format!("`{shown}` is not a plain https, http or git URL"))
                .hint("a branch on this host is submitted as BASE..HEAD"));
        };
        if !self.allow_urls.iter().any(|it| it.0 == server && pattern::matches(&it.1, &path)) {
            return Err(Error::input(format!("the lab does not fetch from {shown}"))
                .hint("its owner can add the address to `submissions.allow_urls`"));
        }
        Ok(server + &path)
    }
}

/// The server and the path. Nothing is left that git, curl and a server could each read their own way.
fn parts_of(written: &str) -> Option<(String, String)> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~/:+*[]".contains(c);
    if !written.chars().all(is_plain) || written.contains("..") {
        return None;
    }
    let url = Url::parse(written).ok().filter(|url| SCHEMES.contains(&url.scheme()))?;
    let host = url.host_str().filter(|host| !host.starts_with('-'))?.to_lowercase();
    let port = url.port().map_or_else(String::new, |port| format!(":{port}"));
    Some((format!("{}://{host}{port}", url.scheme()), url.path().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use slowhound_model::yaml::{self, Source};

    #[test]
    fn a_url_is_fetched_only_if_its_server_and_its_path_are_allowed() {
        let text = "allow_urls: ['https://git.example.org/pub/*']".to_owned();
        let document = yaml::single_document(Source { name: "f".into(), text }).unwrap();
        let settings = read_submissions(&document, Path::new("/lab")).unwrap();
        let allowed = settings.allowed_url("https://GIT.example.org:443/pub/a.git");
        assert_eq!(allowed.unwrap(), "https://git.example.org/pub/a.git");
        for url in [
            "https://git.example.org/private/a.git",
            "https://git.example.org/pub/../private/a.git",
            "https://git.example.org/pub/%2e%2e/private/a.git",
            "https://git.example.org.evil.example/pub/a.git",
            "https://git.example.org@evil.example/pub/a.git",
            "https://git.example.org:8443/pub/a.git",
            "http://git.example.org/pub/a.git",
            "ssh://git.example.org/pub/a.git",
            "file:///pub/a.git",
            "/pub/a.git",
            "--upload-pack=id",
            "ext::sh -c id",
        ] {
            assert!(settings.allowed_url(url).is_err(), "{url}");
        }
    }
}
