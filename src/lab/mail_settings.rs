//! The `mail:` block.

use std::net::IpAddr;

use lettre::message::Mailbox;
use url::Url;

use crate::error::Result;
use crate::text::units::Parsed;
use crate::yaml::{Fields, Node};

#[derive(Default)]
pub struct MailSettings {
    pub from: Option<Mailbox>,
    /// Who runs the lab.
    pub owner: Vec<Mailbox>,
    /// In lettre's form, with TLS required unless the server is on loopback.
    pub smtp: Option<Url>,
    /// Whether mail leaves without the owner's approval.
    pub automatic: bool,
}

impl MailSettings {
    /// From the `mail` key of `parent`.
    pub(super) fn read(parent: &Fields) -> Result<Self> {
        let Some(node) = parent.get("mail") else {
            return Ok(Self::default());
        };
        // `inbox` is accepted but not used: replies are not read.
        let fields = Fields::of(node, &["from", "owner", "smtp", "send", "inbox"])?;
        let send =
            |node: &Node| node.choice("way to send", &[("moderated", false), ("automatic", true)]);
        let read_smtp = |node: &Node| {
            let url = smtp_url(node.text()?);
            url.ok_or_else(|| {
                node.error("expected smtp://[USER:PASSWORD@]HOST[:PORT] or smtps://...")
            })
        };
        Ok(Self {
            from: fields.optional("from", |node| node.parse(parse_mailbox))?,
            owner: fields.list("owner", |node| node.parse(parse_mailbox))?.unwrap_or_default(),
            smtp: fields.optional("smtp", read_smtp)?,
            automatic: fields.optional("send", send)?.unwrap_or(false),
        })
    }
}

pub fn parse_mailbox(text: &str) -> Parsed<Mailbox> {
    let mailbox = text.parse().ok().filter(|_| !text.contains(char::is_control));
    mailbox.ok_or("one address, such as Name <name@example.org>")
}

fn smtp_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    // A query could switch TLS off.
    if url.query().is_some() || url.path().len() > 1 {
        return None;
    }
    match url.scheme() {
        "smtp" if !is_loopback => url.set_query(Some("tls=required")),
        "smtp" | "smtps" => {}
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
        assert_eq!(read("http://127.0.0.1"), None);
    }
}
