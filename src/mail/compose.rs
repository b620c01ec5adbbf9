//! A report as a message that kernel lists accept: plain text in 8 bits, never re-encoded.

use lettre::Message;
use lettre::address::Envelope;
use lettre::message::header::{
    ContentTransferEncoding, ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0,
};
use lettre::message::{Body, Mailbox};

use crate::error::{Context, Error, Result};
use crate::lab::{MailSettings, parse_mailbox};
use crate::report::{Finding, Letter};
use crate::store::Mail;
use crate::text;

/// What SMTP allows.
const MOST_LINE_BYTES: usize = 998;

pub fn sender_of(settings: &MailSettings) -> Result<Mailbox> {
    match &settings.from {
        Some(from) => Ok(from.clone()),
        None => parse_mailbox("slowhound <slowhound@localhost>").map_err(Error::lab),
    }
}

/// None for a range, which has no one author, for an effect of layout, which is not the author's
/// doing, and for an address that is not valid.
pub fn author_of(finding: &Finding) -> Option<Mailbox> {
    let commit = finding.commit().filter(|_| !finding.is_layout_dependent())?;
    let name = Some(commit.author_name.clone()).filter(|name| !name.is_empty());
    Some(Mailbox::new(name, commit.author_email.parse().ok()?))
}

pub fn compose(
    Letter { subject, body }: Letter,
    from: Mailbox,
    lab: &[Mailbox],
    author: Option<Mailbox>,
) -> Result<Mail> {
    let message_id = format!("<{:032x}@{}>", rand::random::<u128>(), from.email.domain());
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    let mut message = Message::builder()
        .from(from.clone())
        .subject(&subject)
        .message_id(Some(message_id.clone()))
        .header(MIME_VERSION_1_0)
        .header(ContentType::TEXT_PLAIN)
        .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()))
        // Not used for sending. Without it, a mail that has no recipient could not be written.
        .envelope(Envelope::new(None, vec![from.email.clone()]).or_lab("cannot write a mail")?);
    let mut recipients: Vec<String> = Vec::new();
    for mailbox in author.iter().chain(lab) {
        if !recipients.contains(&mailbox.email.to_string()) {
            let is_copy = author.as_ref().is_some_and(|author| author != mailbox);
            recipients.push(mailbox.email.to_string());
            message =
                if is_copy { message.cc(mailbox.clone()) } else { message.to(mailbox.clone()) };
        }
    }

    // lettre would turn a long line into quoted-printable, which breaks the lines to paste.
    let wire_line =
        |line: &str| format!("{}\r\n", &line[..line.floor_char_boundary(MOST_LINE_BYTES)]);
    let text: String = text::printable(&body).lines().map(wire_line).collect();
    let body = Body::dangerous_pre_encoded(text.into_bytes(), ContentTransferEncoding::EightBit);
    let message = message.body(body).or_lab("cannot write a mail")?;
    Ok(Mail {
        message_id,
        subject,
        sender: from.email.to_string(),
        recipients,
        message: String::from_utf8_lossy(&message.formatted()).into_owned(),
    })
}
