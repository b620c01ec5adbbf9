//! The kinds of value that several blocks of `slowhound.yaml` have.

use std::collections::BTreeSet;
use std::path::Path;

use lettre::message::Mailbox;
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::text::format;
use slowhound_model::text::units::Parsed;
use slowhound_model::yaml::Node;
use slowhound_os::file::path_from;
use url::Url;

use super::search_path::{JOBS, MACHINES, is_name, read_source};

readers! {
    pub Name: String = |node, _| node.parse(|text| {
        is_name(text).then(|| text.to_owned()).ok_or("a name of letters, digits and ._-")
    });
    pub JobName: String = |node, lab| JOBS.name_at(node, lab);
    pub MachineName: String = |node, lab| MACHINES.name_at(node, lab);
    pub Address: Mailbox = |node, _| node.parse(parse_mailbox);
    pub WebAddress: String = |node, _| node.parse(parse_web_address);
    pub Secret: String = |node, lab| read_secret(node, lab, 1);
}

/// One line of a file that the node names.
pub fn read_secret(node: &Node, lab: &Path, shortest: usize) -> Result<String> {
    let source =
        read_source(&path_from(lab, node.text()?)).map_err(|error| node.error(error.message))?;
    let secret = source.text.trim();
    if secret.len() < shortest || secret.contains(char::is_control) {
        let length = format::count(shortest, "character");
        return Err(node.error(format!("the file must hold one line of at least {length}")));
    }
    Ok(secret.to_owned())
}

/// `what` is, for example, "tree". Each name has its item in `list`.
pub fn refuse_twice<'a>(
    what: &str,
    names: impl Iterator<Item = &'a String>,
    list: &Node,
) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.zip(list.items()).find(|it| !seen.insert(it.0)) {
        Some((name, node)) => Err(node.error(format!("there is already a {what} named `{name}`"))),
        None => Ok(()),
    }
}

/// Without a slash at its end.
pub fn parse_web_address(text: &str) -> Parsed<String> {
    let is_web = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_web);
    let url = url.ok_or("an address such as https://perf.example.org")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub fn parse_mailbox(text: &str) -> Parsed<Mailbox> {
    let mailbox = text.parse().ok().filter(|_| !text.contains(char::is_control));
    mailbox.ok_or("one address, such as Name <name@example.org>")
}

pub const SETTINGS_FILE: &str = "slowhound.yaml";

/// Unless the settings name another.
pub const DATABASE_FILE: &str = "state/slowhound.db";

pub const DEFAULT_MACHINE: &str = "qemu-counted";
