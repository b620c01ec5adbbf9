//! A watched tree's settings.

use std::path::Path;
use std::time::Duration;

use lettre::message::Mailbox;
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::text::pattern;
use slowhound_model::yaml::{LongTime, Many, Maybe, MaybeMany, Node, One, Text, read};
use slowhound_os::file::path_from;
use slowhound_runner::build::{Build, BuildSettings};
use url::Url;

use super::schedule::Schedule;
use super::values::{Address, DEFAULT_MACHINE, JobName, Name};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Each of `trees`")]
pub struct Tree {
    /// Required: the name that pages and mail show
    #[serde(with = "One::<Name>")]
    pub name: String,
    /// Required: a path, or anything that git can fetch without a prompt
    #[serde(with = "One::<GitUrl>")]
    pub url: String,
    /// `*` stands for anything
    #[serde(with = "Many::<Pattern>")]
    #[schemars(extend("default" = ["master"]))]
    pub branches: Vec<String>,
    /// These are not fetched
    #[serde(with = "Many::<Pattern>")]
    deny_branches: Vec<String>,
    /// A head that was committed longer ago, such as `30d`, is not tested
    #[serde(with = "Maybe::<LongTime>")]
    pub max_age: Option<Duration>,
    /// Its release tags serve all trees, and a culprit in it counts as merged
    #[schemars(extend("default" = false))]
    pub upstream: bool,
    /// A tag or `TREE:BRANCH` to [compare heads with](serving.md#the-base), in place of their
    /// newest release
    #[serde(with = "Maybe::<BaseName>")]
    pub base: Option<String>,
    /// Whether new [releases](serving.md#releases) are measured
    #[schemars(extend("default" = true))]
    pub releases: bool,
    /// Machine time in 24 hours, such as `8h`
    #[serde(with = "Maybe::<LongTime>")]
    pub budget: Option<Duration>,
    /// When it is polled: five crontab fields, in UTC. By default every 15 minutes
    #[serde(with = "One::<Crontab>")]
    pub schedule: Schedule,
    /// Every job runs on every machine
    #[serde(with = "Many::<JobName>")]
    #[schemars(extend("default" = ["smoke"]))]
    pub jobs: Vec<String>,
    /// Machines or [pools](hosts.md#pools)
    #[serde(with = "Many::<Text>")]
    #[schemars(extend("default" = [DEFAULT_MACHINE]))]
    pub machines: Vec<String>,
    /// Overrides the lab's build settings, key by key
    #[serde(with = "One::<Build>")]
    pub build: BuildSettings,
    /// The addresses that get reports
    #[serde(with = "Many::<Address>")]
    pub mail_to: Vec<Mailbox>,
    /// Whether reports also go to [the author and the maintainers](mail.md#who-gets-a-report)
    #[schemars(extend("default" = false))]
    pub mail_authors: bool,
    /// Whether a head in which nothing new was found gets a mail too
    #[schemars(extend("default" = false))]
    pub mail_tested: bool,
    /// The new tags whose [summary](summaries.md#by-mail) is mailed: `releases`, `candidates` too,
    /// or `never`. By default `releases`, if those are measured
    #[serde(with = "Maybe::<Tags>")]
    mail_summary: Option<Summaries>,
    /// The addresses that get summaries, by default `mail_to`
    #[serde(with = "MaybeMany::<Address>")]
    summary_to: Option<Vec<Mailbox>>,
    /// Or `public`: anybody may read [its pages](pages.md#who-sees-what), and mailing lists are
    /// told
    #[serde(rename = "visibility", with = "One::<Visibility>")]
    #[schemars(extend("default" = "private"))]
    pub is_public: bool,
    /// Whether its mail carries [regzbot's commands](mail.md#the-outbox)
    #[schemars(extend("default" = false))]
    pub regzbot: bool,
}

readers! {
    pub Watched: Tree as Tree = read;
    GitUrl: String = read_url;
    Pattern: String = |node, _| read_pattern(node);
    BaseName: String = |node, _| read_base(node);
    Crontab: Schedule = |node, _| if node.is_null() { Ok(Schedule::default()) } else { node.parse(Schedule::parse) };
    Tags: Summaries = "releases" => Summaries::Releases, "candidates" => Summaries::Candidates, "never" => Summaries::Never;
    pub Visibility: bool = "private" => false, "public" => true;
}

/// The new tags whose summaries are mailed.
#[derive(Clone, Copy)]
pub enum Summaries {
    Never,
    Releases,
    /// Releases too.
    Candidates,
}

impl Tree {
    pub fn mail_summary(&self) -> Summaries {
        let usual = if self.releases { Summaries::Releases } else { Summaries::Never };
        self.mail_summary.unwrap_or(usual)
    }

    pub fn summary_to(&self) -> &[Mailbox] {
        self.summary_to.as_ref().unwrap_or(&self.mail_to)
    }

    /// Its address, if others can fetch from that and it holds no secret.
    pub fn open_url(&self) -> Option<String> {
        let is_open = |url: &Url| {
            matches!(url.scheme(), "https" | "http" | "git")
                && url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
        };
        Url::parse(&self.url).ok().filter(is_open).map(String::from)
    }

    pub fn watches(&self, branch: &str) -> bool {
        pattern::any_matches(&self.branches, branch)
            && !pattern::any_matches(&self.deny_branches, branch)
    }
}

/// No branch has these in its name, so they can only be meant as wildcards.
fn read_pattern(node: &Node) -> Result<String> {
    match node.string()? {
        pattern if pattern.contains(['?', '[', '^', '\\']) => {
            Err(node.error("the only wildcard is `*`"))
        }
        pattern => Ok(pattern),
    }
}

fn read_base(node: &Node) -> Result<String> {
    match node.string()? {
        name if name.starts_with("next-") => {
            Err(node.error("linux-next is rebuilt daily, so no later head descends from its tags"))
        }
        name => Ok(name),
    }
}

/// As for git, it is a path unless a colon comes before any slash.
fn read_url(node: &Node, lab: &Path) -> Result<String> {
    let url = node.text()?;
    if url.is_empty() || url.starts_with('-') || url.contains("::") && !url.contains('[') {
        return Err(node.error("expected a git URL or a path"));
    }
    let is_remote = url.split('/').next().is_some_and(|start| start.contains(':'));
    Ok(if is_remote { url.to_owned() } else { path_from(lab, url).to_string_lossy().into_owned() })
}
