//! The settings that matter to a lab that runs unattended.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_model::text::format;
use slowhound_model::text::units::{self, Parsed};
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::path_from;

use super::{keys, read_source};

const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Listen {
    #[default]
    Usual,
    At(SocketAddr),
    Nowhere,
}

impl Listen {
    pub const USUAL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);

    pub fn parse(text: &str) -> Parsed<Self> {
        match &*text.trim().replacen("localhost:", "127.0.0.1:", 1) {
            "none" => Ok(Self::Nowhere),
            text => text
                .parse()
                .map(Self::At)
                .map_err(|_| "an address and a port, such as 127.0.0.1:8080, or none"),
        }
    }
}

pub struct Serving {
    pub listen: Listen,
    /// Whether a proxy stands before it, and tells each visitor's address.
    pub is_proxied: bool,
    /// From one address.
    pub requests_per_minute: u64,
    pub webhook_secret: Option<String>,
    /// For all of `state/`.
    pub disk_limit: u64,
    /// What the cases of one screening boot may take together, and the `runtime` of each.
    pub screening_time: Duration,
    pub screening_runtime: Duration,
    /// How often the reference kernel runs, and how far it may move.
    pub health_every: Duration,
    pub health_tolerance_pct: f64,
}

impl Serving {
    pub(super) fn read(fields: &Fields, lab: &Path) -> Result<Self> {
        let screening = fields.optional("screening", |node| keys::SCREENING.fields_of(node))?;
        let health = fields.optional("health", |node| keys::HEALTH.fields_of(node))?;
        let time = |block: &Option<Fields>, name: &str, default: u64| {
            let node = block.as_ref().and_then(|block| block.get(name));
            node.map_or(Ok(Duration::from_secs(default)), |node| node.parse(units::long_duration))
        };
        let tolerance = health.as_ref().and_then(|health| health.get("tolerance"));
        let disk_limit =
            fields.optional("disk_limit", |node| node.parse(Self::parse_disk_limit))?;
        Ok(Self {
            listen: fields
                .optional("listen", |node| node.parse(Listen::parse))?
                .unwrap_or_default(),
            is_proxied: fields.flag("proxied")?.unwrap_or(false),
            requests_per_minute: fields
                .optional("requests_per_minute", |node| node.parse(units::count))?
                .unwrap_or(1200),
            webhook_secret: fields
                .optional("webhook_secret_file", |node| read_secret(node, lab, SHORTEST_SECRET))?,
            disk_limit: disk_limit.unwrap_or(100 << 30),
            screening_time: time(&screening, "time", 30 * 60)?,
            screening_runtime: time(&screening, "runtime", 30)?,
            health_every: time(&health, "every", 24 * 3600)?,
            health_tolerance_pct: tolerance.map_or(Ok(3.0), |node| node.parse(units::percent))?,
        })
    }

    /// A bare number would be bytes, which nobody means.
    pub fn parse_disk_limit(text: &str) -> Parsed<u64> {
        let has_unit = text.trim_end().ends_with(char::is_alphabetic);
        units::size(text).ok().filter(|_| has_unit).ok_or("a size with its unit, such as 100G")
    }
}

/// One line of a file that the node names.
pub(super) fn read_secret(node: &Node, lab: &Path, shortest: usize) -> Result<String> {
    let source =
        read_source(&path_from(lab, node.text()?)).map_err(|error| node.error(error.message))?;
    match source.text.trim_start_matches('\u{feff}').trim() {
        secret if secret.len() >= shortest && !secret.contains(char::is_control) => {
            Ok(secret.to_owned())
        }
        _ => Err(node.error(format!(
            "the file must hold one line of at least {}",
            format::count(shortest, "character")
        ))),
    }
}
