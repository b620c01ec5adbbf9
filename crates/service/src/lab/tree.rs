//! A watched tree's settings.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use lettre::message::Mailbox;
use slowhound_model::error::Result;
use slowhound_model::text::{pattern, units};
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::path_from;
use slowhound_runner::build::BuildSettings;

use super::mail_settings::parse_mailbox;
use super::pools::Pools;
use super::schedule::Schedule;
use super::search_path::{self, JOBS};
use super::{DEFAULT_MACHINE, keys};

pub struct Tree {
    pub name: String,
    pub url: String,
    /// Its release tags serve every tree.
    pub upstream: bool,
    /// Names, in which `*` stands for anything.
    pub branches: Vec<String>,
    deny_branches: Vec<String>,
    /// A branch whose head was committed longer ago is left alone.
    pub max_age: Option<Duration>,
    /// What to compare heads with, in place of their newest release: a tag, or `TREE:BRANCH`.
    pub base: Option<String>,
    /// Whether each new release tag is measured against the release before it.
    pub releases: bool,
    /// Machine time in a day.
    pub budget: Option<Duration>,
    pub schedule: Schedule,
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    pub build: BuildSettings,
    pub mail_to: Vec<Mailbox>,
    /// Also the author, those who signed the commit, and the maintainers.
    pub mail_authors: bool,
    /// Whether a head in which nothing was found gets a mail too.
    pub mail_tested: bool,
    pub mail_summary: Summaries,
    pub summary_to: Vec<Mailbox>,
    pub regzbot: bool,
    /// Anybody may see its findings, and mailing lists may be told of them.
    pub is_public: bool,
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
    pub(super) fn read(
        node: &Node,
        lab: &Path,
        machines: &BTreeSet<String>,
        pools: &Pools,
    ) -> Result<Self> {
        let fields = keys::TREE.fields_of(node)?;
        let or_only = |list: Option<Vec<String>>, default: &str| {
            list.unwrap_or_else(|| vec![default.to_owned()])
        };
        let is_public = fields.optional("visibility", |node| {
            node.choice("visibility", &[("private", false), ("public", true)])
        })?;
        let schedule = fields.optional("schedule", |node| node.parse(Schedule::parse))?;
        let releases = fields.flag("releases")?.unwrap_or(true);
        let mail_summary = fields.optional("mail_summary", |node| {
            let choices = [
                ("releases", Summaries::Releases),
                ("candidates", Summaries::Candidates),
                ("never", Summaries::Never),
            ];
            node.choice("mail_summary", &choices)
        })?;
        let addresses = |name: &str| fields.list(name, |node| node.parse(parse_mailbox));
        let mail_to = addresses("mail_to")?.unwrap_or_default();
        Ok(Self {
            name: read_name(&fields)?,
            url: read_url(fields.required("url")?, lab)?,
            upstream: fields.flag("upstream")?.unwrap_or(false),
            branches: or_only(fields.list("branches", read_pattern)?, "master"),
            deny_branches: fields.list("deny_branches", read_pattern)?.unwrap_or_default(),
            max_age: fields.optional("max_age", |node| node.parse(units::long_duration))?,
            base: fields.optional("base", read_base)?,
            releases,
            budget: fields.optional("budget", |node| node.parse(units::long_duration))?,
            schedule: schedule.unwrap_or_default(),
            jobs: or_only(fields.list("jobs", |node| JOBS.name_at(node, lab))?, "smoke"),
            machines: or_only(
                fields.list("machines", |node| read_machine(node, machines, pools))?,
                DEFAULT_MACHINE,
            ),
            build: BuildSettings::read(&fields, lab)?,
            mail_summary: mail_summary.unwrap_or(if releases {
                Summaries::Releases
            } else {
                Summaries::Never
            }),
            summary_to: addresses("summary_to")?.unwrap_or_else(|| mail_to.clone()),
            mail_to,
            mail_authors: fields.flag("mail_authors")?.unwrap_or(false),
            mail_tested: fields.flag("mail_tested")?.unwrap_or(false),
            regzbot: fields.flag("regzbot")?.unwrap_or(false),
            is_public: is_public.unwrap_or(false),
        })
    }

    pub fn watches(&self, branch: &str) -> bool {
        pattern::any_matches(&self.branches, branch)
            && !pattern::any_matches(&self.deny_branches, branch)
    }
}

pub(super) fn read_name(fields: &Fields) -> Result<String> {
    fields.required("name")?.parse(|text| {
        search_path::is_name(text)
            .then(|| text.to_owned())
            .ok_or("a name of letters, digits and ._-")
    })
}

/// A pool's first machine does its screening.
fn read_machine(node: &Node, machines: &BTreeSet<String>, pools: &Pools) -> Result<String> {
    let name = node.string()?;
    let known = pools.named(&name).and_then(<[String]>::first).or(machines.get(&name));
    known.cloned().ok_or_else(|| node.unknown("machine", &name, machines))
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
