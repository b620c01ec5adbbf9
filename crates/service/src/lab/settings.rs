//! `slowhound.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_model::request::Limits;
use slowhound_model::setup::TOOLS;
use slowhound_model::text::units;
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::path_from;
use slowhound_runner::build::BuildSettings;
use slowhound_store::Database;
use slowhound_store::objects::Location;
use url::Url;

use super::mail_settings::{MailSettings, parse_web_address};
use super::pools::Pools;
use super::search_path::{MACHINES, SUITES};
use super::serving::Serving;
use super::submissions::SubmissionSettings;
use super::tree::Tree;
use super::{keys, objects};

pub struct Settings {
    pub database: Database,
    /// None if there is only this host's `state/`.
    pub objects: Option<Location>,
    pub pools: Pools,
    /// How long a host may be silent before another takes its work over.
    pub lease: Duration,
    pub limits: Limits,
    pub build: BuildSettings,
    /// How many kernels are built at once.
    pub builders: usize,
    /// By suite: its program, or the directory of its programs.
    pub programs: BTreeMap<String, PathBuf>,
    pub trees: Vec<Tree>,
    pub mail: MailSettings,
    pub serving: Serving,
    pub submissions: SubmissionSettings,
    /// Without a slash at its end.
    pub public_url: Option<String>,
}

impl Settings {
    pub fn page_of(&self, finding: i64) -> Option<String> {
        self.public_url.as_ref().map(|url| format!("{url}/findings/{finding}"))
    }

    pub(super) fn read(document: &Node, lab: &Path) -> Result<Self> {
        let fields = keys::TOP.fields_of(document)?;
        let public_url = fields.optional("public_url", |node| node.parse(parse_web_address))?;

        let machines = MACHINES.names(lab);
        let pools =
            fields.optional("pools", |node| Pools::read(node, &machines))?.unwrap_or_default();
        let mut trees: Vec<Tree> = Vec::new();
        for node in fields.get("trees").map_or(&[][..], Node::items) {
            let tree = Tree::read(node, lab, &machines, &pools)?;
            if trees.iter().any(|earlier| earlier.name == tree.name) {
                return Err(node.error(format!("there is already a tree named `{}`", tree.name)));
            }
            trees.push(tree);
        }
        for (tree, node) in trees.iter().zip(fields.get("trees").map_or(&[][..], Node::items)) {
            let other = tree.base.as_ref().and_then(|base| base.split_once(':'));
            if let Some((name, branch)) = other
                && !trees.iter().any(|it| it.name == name && it.watches(branch))
            {
                return Err(
                    node.error(format!("its base, `{name}:{branch}`, is not a watched branch"))
                );
            }
        }
        let database = fields.optional("database", |node| read_database(node, lab))?;
        let min_effect = fields.optional("min_effect", |node| node.parse(units::percent))?;
        let max_boots = fields.optional("max_boots", |node| node.parse(Limits::parse_max_boots))?;
        Ok(Self {
            database: database.unwrap_or_else(|| Database::Sqlite(lab.join(super::DATABASE_FILE))),
            objects: fields.optional("objects", |node| objects::read(node, lab))?,
            pools,
            lease: fields.optional("lease", read_lease)?.unwrap_or(Duration::from_secs(60)),
            limits: Limits {
                min_effect_pct: min_effect.unwrap_or(1.0),
                max_boots: max_boots.unwrap_or(60),
            },
            build: BuildSettings::read(&fields, lab)?,
            builders: fields.optional("builders", read_builders)?.unwrap_or(1),
            programs: fields
                .optional("programs", |node| read_programs(node, lab))?
                .unwrap_or_default(),
            trees,
            mail: MailSettings::read(&fields, lab)?,
            serving: Serving::read(&fields, lab)?,
            submissions: SubmissionSettings::read(&fields, lab)?,
            public_url,
        })
    }
}

fn read_builders(node: &Node) -> Result<usize> {
    let within = |text: &str| text.trim().parse().ok().filter(|number| (1..=64).contains(number));
    node.parse(|text| within(text).ok_or("a number of builders from 1 to 64"))
}

fn read_lease(node: &Node) -> Result<Duration> {
    let is_sound = |term: &Duration| (6..=3600).contains(&term.as_secs());
    node.parse(|text| units::duration(text).ok().filter(is_sound).ok_or("a time from 6s to 1h"))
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
