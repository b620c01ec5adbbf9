//! The `mail:` block.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use slowhound_model::error::Result;
use slowhound_model::message::IN_ARCHIVE_PATH;
use slowhound_model::text::pattern;
use slowhound_model::text::units::{self, Parsed};
use slowhound_model::yaml::{Fields, Node};
use slowhound_os::file::path_from;
use slowhound_os::http::is_loopback;
use url::Url;

use super::keys;
use super::serving::read_secret;

const DAILY_CAP: u64 = 50;

#[derive(Default)]
pub struct MailSettings {
    pub from: Option<Mailbox>,
    /// Who runs the lab.
    pub owner: Vec<Mailbox>,
    /// It has `?tls=required` if STARTTLS must be used, as it must beyond loopback.
    pub smtp: Option<Url>,
    /// The name to greet it with.
    pub helo: Option<String>,
    /// Whether mail leaves without the owner's approval.
    pub automatic: bool,
    daily_cap: Option<u64>,
    /// Patterns of addresses, in lower case.
    opt_out: Vec<String>,
    /// The public-inbox that gets the lab's mail, without a slash at its end.
    pub archive: Option<String>,
    /// A Maildir.
    pub inbox: Option<PathBuf>,
    /// Patterns of the addresses that may give commands, in lower case.
    allow: Vec<String>,
    /// The name that the lab's mail server puts in `Authentication-Results`.
    pub authserv_id: Option<String>,
}

impl MailSettings {
    /// A mail's address in the list's archive. It is for readers, so it lacks the lab's login.
    pub fn archived(&self, message_id: &str) -> Option<String> {
        let id = utf8_percent_encode(message_id.trim_matches(['<', '>']), IN_ARCHIVE_PATH);
        let mut archive = Url::parse(self.archive.as_ref()?).ok()?;
        archive.set_password(None).and(archive.set_username("")).ok()?;
        Some(format!("{}/{id}/", archive.as_str().trim_end_matches('/')))
    }

    /// From the `mail` key of `parent`.
    pub(super) fn read(parent: &Fields, lab: &Path) -> Result<Self> {
        let Some(node) = parent.get("mail") else {
            return Ok(Self::default());
        };
        let fields = keys::MAIL.fields_of(node)?;
        let send =
            |node: &Node| node.choice("way to send", &[("moderated", false), ("automatic", true)]);
        let read_smtp = |node: &Node| {
            let url = smtp_url(node.text()?);
            url.ok_or_else(|| {
                node.error("expected smtp://[USER:PASSWORD@]HOST[:PORT] or smtps://...")
            })
        };
        let mut smtp = fields.optional("smtp", read_smtp)?;
        if let Some(node) = fields.get("smtp_password_file") {
            let password =
                utf8_percent_encode(&read_secret(node, lab, 1)?, NON_ALPHANUMERIC).to_string();
            let url = smtp.as_mut().filter(|url| !url.username().is_empty());
            url.and_then(|url| url.set_password(Some(&password)).ok())
                .ok_or_else(|| node.error("`smtp` must name the user: smtp://USER@HOST"))?;
        }
        let patterns = |name: &str| {
            let read = |text: &str| {
                let is_pattern =
                    text.contains('@') && !text.starts_with('@') && !text.contains(['<', ' ', ',']);
                is_pattern
                    .then(|| text.to_lowercase())
                    .ok_or("a bare address, or one such as \"*@example.org\"")
            };
            fields.list(name, |node| node.parse(read)).map(Option::unwrap_or_default)
        };
        Ok(Self {
            from: fields.optional("from", |node| node.parse(parse_mailbox))?,
            owner: fields.list("owner", |node| node.parse(parse_mailbox))?.unwrap_or_default(),
            smtp,
            helo: fields.optional("helo", |node| node.parse(parse_helo))?,
            automatic: fields.optional("send", send)?.unwrap_or(false),
            daily_cap: fields.optional("daily_cap", |node| node.parse(units::count))?,
            opt_out: patterns("opt_out")?,
            archive: fields.optional("archive", |node| node.parse(parse_web_address))?,
            inbox: fields.optional("inbox", |node| Ok(path_from(lab, node.text()?)))?,
            allow: patterns("allow")?,
            authserv_id: fields.optional("authserv_id", Node::string)?,
        })
    }

    /// Settings that are each in order, and together do nothing.
    pub fn oversights(&self) -> Vec<&'static str> {
        let all = [
            (
                !self.allow.is_empty() && self.authserv_id.is_none(),
                "`mail.allow` lets nobody in without `mail.authserv_id`",
            ),
            (self.automatic && self.smtp.is_none(), "no mail leaves without `mail.smtp`"),
        ];
        all.into_iter().filter(|it| it.0).map(|it| it.1).collect()
    }

    pub fn daily_cap(&self) -> u64 {
        self.daily_cap.unwrap_or(DAILY_CAP)
    }

    pub fn has_opted_out(&self, address: &str) -> bool {
        pattern::any_matches(&self.opt_out, &address.to_lowercase())
    }

    /// Whether it may give commands, once it is proven. A relay signs what anybody hands it, so no
    /// wildcard matches one.
    pub fn allows(&self, address: &str, is_relayed: bool) -> bool {
        self.names(address)
            || (!is_relayed && pattern::any_matches(&self.allow, &address.to_lowercase()))
    }

    /// In full, as an owner or in `allow`.
    pub fn names(&self, address: &str) -> bool {
        let owners = self.owner.iter().map(|it| it.email.as_ref());
        owners
            .chain(self.allow.iter().map(String::as_str))
            .any(|it| address.eq_ignore_ascii_case(it))
    }
}

/// Without a slash at its end.
pub fn parse_web_address(text: &str) -> Parsed<String> {
    let is_web = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(text)
        .ok()
        .filter(is_web)
        .ok_or("an address such as https://perf.example.org")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub fn parse_mailbox(text: &str) -> Parsed<Mailbox> {
    let mailbox = text.parse().ok().filter(|_| !text.contains(char::is_control));
    mailbox.ok_or("one address, such as Name <name@example.org>")
}

fn parse_helo(text: &str) -> Parsed<String> {
    let is_name =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    is_name.then(|| text.to_owned()).ok_or("a host's name, such as lab.example.org")
}

fn smtp_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok()?;
    url.host_str()?;
    // Any other query could switch TLS off.
    if url.query().is_some_and(|query| query != "tls=required")
        || url.path().len() > 1
        || url.fragment().is_some()
    {
        return None;
    }
    match url.scheme() {
        "smtp" if !is_loopback(&url) => url.set_query(Some("tls=required")),
        "smtp" => {}
        "smtps" => url.set_query(None),
        _ => return None,
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_except_on_loopback() {
        let read = |text| smtp_url(text).map(String::from);
        assert_eq!(read("smtp://127.0.0.1:2525").unwrap(), "smtp://127.0.0.1:2525");
        assert_eq!(read("smtp://[::1]:25").unwrap(), "smtp://[::1]:25");
        assert_eq!(
            read("smtp://mail.example.org").unwrap(),
            "smtp://mail.example.org?tls=required"
        );
        assert_eq!(read("smtp://mail.example.org?tls=none"), None);
        assert_eq!(read("smtp://mail.example.org#tls=none"), None);
        assert_eq!(read("http://127.0.0.1"), None);
    }

    #[test]
    fn a_link_into_the_archive_has_no_login() {
        for archive in ["https://example.org/all", "https://lab:secret@example.org/all"] {
            let settings = MailSettings { archive: Some(archive.into()), ..Default::default() };
            assert_eq!(settings.archived("<one>").unwrap(), "https://example.org/all/one/");
        }
    }
}
