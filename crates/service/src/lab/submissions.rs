//! The `submissions:` block: where code from outside may come from, and what it is tested with.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use slowhound_model::error::{Error, Result};
use slowhound_model::text::{self, pattern};
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::path_from;
use url::Url;

use super::mail_settings::{parse_mailbox, parse_web_address};
use super::search_path::{JOBS, MACHINES};
use super::tree::read_name;
use super::{DEFAULT_MACHINE, keys};

/// Over ssh, git would show the lab's own keys.
const SCHEMES: [&str; 3] = ["https", "http", "git"];

pub struct SubmissionSettings {
    /// A scheme with a host and a port, which must be equal, and a pattern for the path.
    allow_urls: Vec<(String, String)>,
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    /// What a sandboxed build may read beside the system's programs.
    pub sandbox_paths: Vec<PathBuf>,
    pub lists: Vec<List>,
}

/// A mailing list on a public-inbox server.
pub struct List {
    pub name: String,
    pub url: String,
    /// Only a series that changes a path with one of these starts is tested. None: all are.
    pub paths: Vec<String>,
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    pub mail_to: Vec<Mailbox>,
    pub mail_authors: bool,
}

impl SubmissionSettings {
    pub(super) fn read(parent: &Fields, lab: &Path) -> Result<Self> {
        let mut settings = Self {
            allow_urls: Vec::new(),
            jobs: vec!["smoke".to_owned()],
            machines: vec![DEFAULT_MACHINE.to_owned()],
            sandbox_paths: Vec::new(),
            lists: Vec::new(),
        };
        let Some(node) = parent.get("submissions") else {
            return Ok(settings);
        };
        let fields = keys::SUBMISSIONS.fields_of(node)?;
        let read_allowed = |text: &str| {
            let parts = parts_of(text).filter(|(server, _)| !server.contains('*'));
            parts.ok_or("an https, http or git URL with `*` only in its path, such as https://git.kernel.org/*")
        };
        settings.allow_urls =
            fields.list("allow_urls", |node| node.parse(read_allowed))?.unwrap_or_default();
        (settings.jobs, settings.machines) = settings.jobs_and_machines(&fields, lab)?;
        settings.sandbox_paths = fields
            .list("sandbox_paths", |node| Ok(path_from(lab, node.text()?)))?
            .unwrap_or_default();
        for node in fields.get("lists").map_or(&[][..], Node::items) {
            let list = settings.read_list(node, lab)?;
            if settings.lists.iter().any(|earlier| earlier.name == list.name) {
                return Err(node.error(format!("there is already a list named `{}`", list.name)));
            }
            settings.lists.push(list);
        }
        Ok(settings)
    }

    fn jobs_and_machines(&self, fields: &Fields, lab: &Path) -> Result<(Vec<String>, Vec<String>)> {
        let jobs = fields.list("jobs", |node| JOBS.name_at(node, lab))?;
        let machines = fields.list("machines", |node| MACHINES.name_at(node, lab))?;
        Ok((
            jobs.unwrap_or_else(|| self.jobs.clone()),
            machines.unwrap_or_else(|| self.machines.clone()),
        ))
    }

    fn read_list(&self, node: &Node, lab: &Path) -> Result<List> {
        let fields = keys::LIST.fields_of(node)?;
        let (jobs, machines) = self.jobs_and_machines(&fields, lab)?;
        Ok(List {
            name: read_name(&fields)?,
            url: fields.required("url")?.parse(parse_web_address)?,
            paths: fields.list("paths", Node::string)?.unwrap_or_default(),
            jobs,
            machines,
            mail_to: fields.list("mail_to", |node| node.parse(parse_mailbox))?.unwrap_or_default(),
            mail_authors: fields.flag("mail_authors")?.unwrap_or(false),
        })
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
    use slowhound_model::yaml;

    use slowhound_model::yaml::Source;

    #[test]
    fn a_url_is_fetched_only_if_its_server_and_its_path_are_allowed() {
        let text = "submissions: {allow_urls: ['https://git.example.org/pub/*']}".to_owned();
        let document = yaml::single_document(Source { name: "f".into(), text }).unwrap();
        let fields = Fields::of(&document, &["submissions"]).unwrap();
        let settings = SubmissionSettings::read(&fields, Path::new("/lab")).unwrap();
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
