//! All that it takes to measure a finding again elsewhere. It is a file of its own, and travels in a
//! header of the report. To its reader it is data from a stranger.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use slowhound_stats::{CommitId, Digest};
use utoipa::ToSchema;

use crate::arch::Arch;
use crate::error::{Code, Context, Error, Result};
use crate::job::Case;
use crate::{limit, text};

pub const HEADER: &str = "X-Slowhound-Bundle";
pub const FORMAT: u64 = 1;
pub const MAX_BUNDLE_BYTES: u64 = 4 << 20;

/// Lists refuse mail whose headers are over 8 KiB.
const MAX_HEADER_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bundle {
    pub slowhound_bundle: u64,
    pub title: String,
    /// Pairs of a parent and the culprit, under each of the hashes that it has had.
    pub commits: Vec<(CommitId, CommitId)>,
    /// For a range that was measured against a merge of several commits: those beside the parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_with_parent: Vec<CommitId>,
    /// For a culprit that was measured as a cherry-pick: the commit that it was put on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picked_onto: Option<CommitId>,
    pub subject: String,
    /// A URL and a branch that have the culprit.
    pub fetch: Option<(String, String)>,
    pub case: Case,
    /// Of its commands and its programs.
    #[schema(value_type = String)]
    pub case_digest: Digest,
    /// Both None for a breakage.
    pub metric: Option<String>,
    pub change_pct: Option<f64>,
    pub machine: String,
    pub is_counted: bool,
    pub compiler: Option<String>,
    #[serde(flatten)]
    pub blueprint: Blueprint,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blueprint {
    /// None if the lab builds with a command of its own.
    pub build: Option<BuildPlan>,
    pub guest: Guest,
    /// The suite's file, if it is not a shipped one.
    pub suite: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BuildPlan {
    /// The make target that the config starts from. None: it starts from `whole`.
    pub target: Option<String>,
    pub whole: String,
    pub fragment: String,
    pub is_clang: bool,
    pub make: BTreeMap<String, String>,
}

/// The machine, as far as a guest can be like it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Guest {
    #[serde(default, skip_serializing_if = "Arch::is_implied")]
    #[schema(value_type = String)]
    pub arch: &'static Arch,
    pub nr_cpu: u64,
    pub nr_node: u64,
    pub memory: Option<u64>,
    pub disk_size: Option<u64>,
    /// None for a real clock.
    pub icount_shift: Option<u8>,
    pub cmdline: String,
}

impl Bundle {
    /// From its own file, or from a report that was saved with its headers.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes);
        let text = text::unix_lines(&text);
        let json =
            if text.trim_start().starts_with('{') { text.into_bytes() } else { in_header(&text)? };
        let value: Value =
            serde_json::from_slice(&json).blame(Code::BadInput, "the bundle is damaged")?;
        let format = value["slowhound_bundle"].as_u64();
        if format.ok_or_else(|| Error::input("this is not a bundle"))? != FORMAT {
            let error = Error::input("the bundle is from a newer slowhound");
            return Err(error.hint("upgrade slowhound"));
        }
        let bundle: Self =
            serde_json::from_value(value).blame(Code::BadInput, "the bundle is damaged")?;
        if bundle.commits.is_empty()
            || !bundle.commits.iter().all(|it| text::is_hash(&it.0) && text::is_hash(&it.1))
        {
            return Err(Error::input("the bundle is damaged: it names no commit by its hash"));
        }
        Ok(bundle)
    }

    /// In words that a header can be folded between. None if it is too large.
    pub fn to_header(&self) -> Option<String> {
        let mut packing = GzEncoder::new(Vec::new(), Compression::best());
        packing.write_all(&serde_json::to_vec(self).ok()?).ok()?;
        let encoded = BASE64_STANDARD.encode(packing.finish().ok()?);
        let words: Vec<_> = encoded.as_bytes().chunks(52).map(String::from_utf8_lossy).collect();
        (encoded.len() <= MAX_HEADER_BYTES).then(|| words.join(" "))
    }

    /// What could make a build or a kit do something on the reader's own host.
    pub fn risks(&self) -> Vec<String> {
        let Blueprint { build, suite, .. } = &self.blueprint;
        let is_plain = |line: &&str| {
            line.chars().all(|c| c.is_ascii_alphanumeric() || "_=\" #.,:-".contains(c))
        };
        let options = build.iter().flat_map(|it| it.whole.lines().chain(it.fragment.lines()));
        let options =
            options.filter(|line| !is_plain(line)).map(|line| format!("the option {line}"));
        let variables = build.iter().flat_map(|it| &it.make);
        let variables = variables.map(|(name, value)| format!("make {name}={value}"));
        let suite = suite.iter().map(|text| format!("a suite of its own:\n{}", text::indent(text)));
        options.chain(variables).chain(suite).collect()
    }
}

fn in_header(mail: &str) -> Result<Vec<u8>> {
    let start = format!("{}:", HEADER.to_lowercase());
    let mut lines = mail.lines().skip_while(|line| !line.to_lowercase().starts_with(&start));
    let first = lines.next().and_then(|line| line.split_once(':')).ok_or_else(|| {
        Error::input("this is neither a bundle nor a report that has one")
            .hint("save the report whole, with its headers")
    })?;
    let folded =
        [first.1].into_iter().chain(lines.take_while(|line| line.starts_with([' ', '\t'])));
    let encoded: String = folded.flat_map(str::split_whitespace).collect();
    let doing = "the report's bundle is damaged";
    let packed = BASE64_STANDARD.decode(encoded).blame(Code::BadInput, doing)?;
    limit::read(GzDecoder::new(&packed[..]), MAX_BUNDLE_BYTES, "its bundle", doing)
}
