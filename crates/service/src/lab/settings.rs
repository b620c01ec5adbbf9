//! `slowhound.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::id::FindingId;
use slowhound_model::readers;
use slowhound_model::request::Limits;
use slowhound_model::setup::TOOLS;
use slowhound_model::text::units::{self, Parsed};
use slowhound_model::yaml::{Count, Fields, LongTime, Many, Maybe, Node, One, Percent, read};
use slowhound_os::file::path_from;
use slowhound_runner::build::{Build, BuildSettings};
use slowhound_store::Database;
use slowhound_store::objects::Location;
use url::Url;

use super::listen::Listen;
use super::mail_settings::{Mail, MailSettings};
use super::objects::Objects;
use super::pools::Pools;
use super::search_path::{MACHINES, SUITES};
use super::submissions::{SubmissionSettings, Submissions};
use super::tree::{Tree, Watched};
use super::values::{DATABASE_FILE, WebAddress, read_secret, refuse_twice};

const SHORTEST_SECRET: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Top level")]
pub struct Settings {
    /// The git remotes that are [watched](serving.md)
    #[serde(with = "Many::<Watched>")]
    pub trees: Vec<Tree>,
    /// `postgres://...` or `sqlite:PATH`. PostgreSQL needs its `hstore` and `pgcrypto` extensions
    /// available
    #[serde(with = "One::<DatabaseUrl>")]
    #[schemars(extend("default" = format!("sqlite:{DATABASE_FILE}")))]
    pub database: Database,
    /// The directory or S3 bucket through which [hosts](hosts.md#the-object-store) share files
    #[serde(with = "Maybe::<Objects>")]
    pub objects: Option<Location>,
    /// How long a host may be silent before another takes its work
    #[serde(with = "One::<Term>")]
    #[schemars(extend("default" = "60s"))]
    pub lease: Duration,
    /// By name, lists of [identical machines](hosts.md#pools)
    #[serde(with = "One::<PoolList>")]
    pub pools: Pools,
    /// A smaller change is never reported
    #[serde(rename = "min_effect", with = "One::<Percent>")]
    #[schemars(extend("default" = "1%"))]
    pub min_effect_pct: f64,
    /// The budget of one comparison, both sides counted. A search may take ten times that, and one
    /// check three times
    #[serde(with = "One::<Boots>")]
    #[schemars(extend("default" = 60))]
    pub max_boots: usize,
    /// How kernels are [built](builds.md)
    #[serde(with = "One::<Build>")]
    pub build: BuildSettings,
    /// How many kernels are built at once. More pay off with several identical machines or
    /// branches. Each builder has its own checkout, and a branch keeps to one
    #[serde(with = "One::<Builders>")]
    #[schemars(extend("default" = 1))]
    pub builders: usize,
    /// By suite: its program, or the directory of its programs, if that is not on `PATH`. `tools`
    /// is for mkfs, mdadm and mkswap
    #[serde(with = "One::<Programs>")]
    pub programs: BTreeMap<String, PathBuf>,
    /// The first look at a [pushed head](serving.md#screening)
    #[serde(with = "One::<ScreeningKeys>")]
    pub screening: Screening,
    /// The checks of [the machines' health](operating.md#machines-health)
    #[serde(with = "One::<HealthKeys>")]
    pub health: HealthChecks,
    /// For [`state/`](operating.md#the-disk)
    #[serde(with = "One::<DiskLimit>")]
    #[schemars(extend("default" = "100G"))]
    pub disk_limit: u64,
    /// Where [the pages](pages.md) and the API are, or `none`. By default `127.0.0.1:8080`
    #[serde(with = "One::<ListenAt>")]
    pub listen: Listen,
    /// Whether [a proxy](pages.md#behind-a-proxy) stands before them, whose `X-Forwarded-For` then
    /// counts for the rate
    #[serde(rename = "proxied")]
    #[schemars(extend("default" = false))]
    pub is_proxied: bool,
    /// The [limit](limits.md) for one address
    #[serde(with = "One::<Count>")]
    #[schemars(extend("default" = 1200))]
    pub requests_per_minute: u64,
    /// A file with one line of at least 16 characters, for [the webhook](operating.md#http)
    #[serde(rename = "webhook_secret_file", with = "Maybe::<WebhookSecret>")]
    pub webhook_secret: Option<String>,
    /// Where others reach `listen`. Reports link to their [page](pages.md) there, unless the tree
    /// is private and the mail leaves the lab
    #[serde(with = "Maybe::<WebAddress>")]
    pub public_url: Option<String>,
    /// How [mail](mail.md) leaves and arrives
    #[serde(with = "One::<Mail>")]
    pub mail: MailSettings,
    /// What [submitted code](untrusted.md) may do
    #[serde(with = "One::<Submissions>")]
    pub submissions: SubmissionSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`screening`")]
pub struct Screening {
    /// What one screening boot may take
    #[serde(with = "One::<LongTime>")]
    #[schemars(extend("default" = "30m"))]
    pub time: Duration,
    /// The longest `runtime` of a case in it
    #[serde(with = "One::<LongTime>")]
    #[schemars(extend("default" = "30s"))]
    pub runtime: Duration,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`health`")]
pub struct HealthChecks {
    /// How often the reference kernel runs
    #[serde(with = "One::<LongTime>")]
    #[schemars(extend("default" = "1d"))]
    pub every: Duration,
    /// How far it may move
    #[serde(rename = "tolerance", with = "One::<Percent>")]
    #[schemars(extend("default" = "3%"))]
    pub tolerance_pct: f64,
}

readers! {
    DatabaseUrl: Database = read_database;
    Term: Duration = |node, _| node.parse(|text| {
        let is_sound = |term: &Duration| (6..=3600).contains(&term.as_secs());
        units::duration(text).ok().filter(is_sound).ok_or("a time from 6s to 1h")
    });
    PoolList: Pools as serde_json::Value = |node, lab| Pools::read(node, &MACHINES.names(lab));
    Boots: usize = |node, _| node.parse(Limits::parse_max_boots);
    Builders: usize = |node, _| node.parse(|text| {
        text.parse().ok().filter(|it| (1..=64).contains(it)).ok_or("a number of builders from 1 to 64")
    });
    Programs: BTreeMap<String, PathBuf> as serde_json::Value = read_programs;
    ScreeningKeys: Screening as Screening = read;
    HealthKeys: HealthChecks as HealthChecks = read;
    DiskLimit: u64 = |node, _| node.parse(parse_disk_limit);
    ListenAt: Listen = |node, _| if node.is_null() { Ok(Listen::Usual) } else { node.parse(Listen::parse) };
    pub WebhookSecret: String = |node, lab| read_secret(node, lab, SHORTEST_SECRET);
}

/// A bare number would be bytes, which nobody means.
pub fn parse_disk_limit(text: &str) -> Parsed<u64> {
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    units::size(text).ok().filter(|_| has_unit).ok_or("a size with its unit, such as 100G")
}

impl Settings {
    pub(super) fn read(document: &Node, lab: &Path) -> Result<Self> {
        let (mut settings, list) = (read::<Self>(document, lab)?, document.at("trees"));
        let Self { trees, pools, .. } = &mut settings;
        refuse_twice("tree", trees.iter().map(|it| &it.name), list)?;
        let machines = MACHINES.names(lab);
        for (tree, node) in trees.iter_mut().zip(list.items()) {
            let named = node.get("machines").into_iter().flat_map(Node::items);
            for (name, node) in tree.machines.iter_mut().zip(named) {
                // A pool's first machine does its screening.
                let known = pools.named(name).and_then(<[String]>::first).or(machines.get(name));
                *name = known.cloned().ok_or_else(|| node.unknown("machine", name, &machines))?;
            }
        }
        for (tree, node) in trees.iter().zip(list.items()) {
            if let Some((name, branch)) = tree.base.as_ref().and_then(|base| base.split_once(':'))
                && !trees.iter().any(|it| it.name == name && it.watches(branch))
            {
                return Err(
                    node.error(format!("its base, `{name}:{branch}`, is not a watched branch"))
                );
            }
        }
        Ok(settings)
    }

    pub fn limits(&self) -> Limits {
        Limits { min_effect_pct: self.min_effect_pct, max_boots: self.max_boots }
    }

    pub fn page_of(&self, finding: FindingId) -> Option<String> {
        self.public_url.as_ref().map(|url| format!("{url}/findings/{finding}"))
    }
}

fn read_database(node: &Node, lab: &Path) -> Result<Database> {
    let text = node.text()?;
    match text.split_once(':') {
        Some(("postgres" | "postgresql", _)) if Url::parse(text).is_ok() => {
            Ok(Database::Postgres(text.to_owned()))
        }
        Some(("sqlite", path)) => {
            Ok(Database::Sqlite(lab.join(path.strip_prefix("//").unwrap_or(path))))
        }
        _ => Err(node.error("expected postgres://USER@HOST/NAME or sqlite:PATH")),
    }
}

fn read_programs(node: &Node, lab: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let own = SUITES.names(lab);
    let coded = ["hackbench", "stress-ng", "fio", "will-it-scale", TOOLS];
    let suites: Vec<&str> = coded.into_iter().chain(own.iter().map(String::as_str)).collect();
    let fields = Fields::of(node, &suites)?;
    let mut programs = BTreeMap::new();
    for suite in suites {
        let place = fields.optional(suite, |node| Ok(path_from(lab, node.text()?)))?;
        programs.extend(place.map(|place| (suite.to_owned(), place)));
    }
    Ok(programs)
}
