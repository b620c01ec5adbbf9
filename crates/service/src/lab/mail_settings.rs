//! The `mail:` block.

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::message::IN_ARCHIVE_PATH;
use slowhound_model::readers;
use slowhound_model::text::pattern;
use slowhound_model::text::units::Parsed;
use slowhound_model::yaml::{Count, Many, Maybe, Node, One, read};
use slowhound_os::file::LabPath;
use slowhound_os::http::is_loopback;
use url::Url;

use super::values::{Address, Secret, WebAddress};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`mail`")]
pub struct MailSettings {
    /// The sender, and the `Reported-by:` line. By default `slowhound@localhost`
    #[serde(with = "Maybe::<Address>")]
    pub from: Option<Mailbox>,
    /// Who hears of the lab's own trouble, of commands that wait, and of a loss with no culprit; by
    /// default the `mail_to` of the tree concerned. If it is set, mail about the lab is not
    /// moderated
    #[serde(with = "Many::<Address>")]
    pub owner: Vec<Mailbox>,
    /// `smtp://[USER[:PASSWORD]@]HOST[:PORT]` or `smtps://...`. STARTTLS is required except on
    /// loopback, where `?tls=required` asks for it. `SSL_CERT_FILE` names other authorities
    #[serde(with = "Maybe::<Server>")]
    pub smtp: Option<Url>,
    /// The name with which the lab greets that server: by default the host's full name, or else the
    /// domain of `from`
    #[serde(with = "Maybe::<Helo>")]
    pub helo: Option<String>,
    /// A file with one line, in place of a password in the URL
    #[serde(rename = "smtp_password_file", with = "Maybe::<Secret>")]
    smtp_password: Option<String>,
    /// Each mail waits for `outbox approve`. Or `automatic`
    #[serde(rename = "send", with = "One::<Sending>")]
    #[schemars(extend("default" = "moderated"))]
    pub automatic: bool,
    /// Mails in 24 hours. More wait, except those that the owner approves or that are about the lab
    #[serde(with = "One::<Count>")]
    #[schemars(extend("default" = 50))]
    pub daily_cap: u64,
    /// Addresses that get only answers to their own mail. `*` stands for anything
    #[serde(with = "Many::<AddressPattern>")]
    opt_out: Vec<String>,
    /// The public-inbox of a list that is in every public tree's `mail_to`. Their `Closes:` lines
    /// point there, and else to `public_url`; with neither there is no link
    #[serde(with = "Maybe::<WebAddress>")]
    pub archive: Option<String>,
    /// A Maildir of the lab's own, read every minute
    #[serde(with = "Maybe::<LabPath>")]
    pub inbox: Option<PathBuf>,
    /// Who may give commands in [replies](mail.md#replies), beside `owner`
    #[serde(with = "Many::<AddressPattern>")]
    allow: Vec<String>,
    /// The mail server whose `Authentication-Results` are believed
    pub authserv_id: Option<String>,
}

readers! {
    pub Mail: MailSettings as MailSettings = read_mail;
    Server: Url = |node, _| {
        let expected = "expected smtp://[USER:PASSWORD@]HOST[:PORT] or smtps://...";
        smtp_url(node.text()?).ok_or_else(|| node.error(expected))
    };
    Helo: String = |node, _| node.parse(parse_helo);
    Sending: bool = "moderated" => false, "automatic" => true;
    /// In lower case.
    AddressPattern: String = |node, _| node.parse(|text| {
        let is_pattern = text.contains('@') && !text.starts_with('@') && !text.contains(['<', ' ', ',']);
        is_pattern.then(|| text.to_lowercase()).ok_or("a bare address, or one such as \"*@example.org\"")
    });
}

fn read_mail(node: &Node, lab: &Path) -> Result<MailSettings> {
    let mut mail: MailSettings = read(node, lab)?;
    if let Some(password) = mail.smtp_password.take() {
        let password = utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string();
        let url = mail.smtp.as_mut().filter(|url| !url.username().is_empty());
        url.and_then(|url| url.set_password(Some(&password)).ok()).ok_or_else(|| {
            node.at("smtp_password_file").error("`smtp` must name the user: smtp://USER@HOST")
        })?;
    }
    Ok(mail)
}

impl MailSettings {
    /// A mail's address in the list's archive. It is for readers, so it lacks the lab's login.
    pub fn archived(&self, message_id: &str) -> Option<String> {
        let id = utf8_percent_encode(message_id.trim_matches(['<', '>']), IN_ARCHIVE_PATH);
        let mut archive = Url::parse(self.archive.as_ref()?).ok()?;
        archive.set_password(None).and(archive.set_username("")).ok()?;
        Some(format!("{}/{id}/", archive.as_str().trim_end_matches('/')))
    }

    /// Settings that are each in order, and together do nothing.
    pub fn oversights(&self) -> Vec<&'static str> {
        let mut oversights = Vec::new();
        if !self.allow.is_empty() && self.authserv_id.is_none() {
            oversights.push("`mail.allow` lets nobody in without `mail.authserv_id`");
        }
        if self.automatic && self.smtp.is_none() {
            oversights.push("no mail leaves without `mail.smtp`");
        }
        oversights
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
