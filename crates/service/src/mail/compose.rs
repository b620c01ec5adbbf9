//! A letter as a message that kernel lists accept: plain text in 8 bits, never re-encoded.

use lettre::Message;
use lettre::address::Envelope;
use lettre::message::header::{
    self, ContentTransferEncoding, ContentType, HeaderName, HeaderValue,
};
use lettre::message::{Body, Mailbox, Mailboxes};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::message::Person;
use slowhound_model::{bundle, text};
use slowhound_report::letter::Letter;
use slowhound_store::{Heading, Mail, Purpose};

use crate::lab::{MailSettings, parse_mailbox};

/// What SMTP allows.
const MAX_LINE_BYTES: usize = 998;

/// A header is folded only between words.
const LONGEST_SUBJECT: usize = 400;

pub fn sender_of(settings: &MailSettings) -> Result<Mailbox> {
    match &settings.from {
        Some(from) => Ok(from.clone()),
        None => parse_mailbox("slowhound <slowhound@localhost>").map_err(Error::lab),
    }
}

pub fn person_of(mailbox: &Mailbox) -> Person {
    Person { name: mailbox.name.clone().unwrap_or_default(), address: mailbox.email.to_string() }
}

/// None for an address that some server on the way could not take.
pub fn mailbox_of(Person { name, address }: &Person) -> Option<Mailbox> {
    let is_plain = address.chars().all(|c| c.is_ascii_graphic() && !"\"<>,;:()[]\\".contains(c));
    // A name that holds an address would pass for another recipient.
    let name = text::one_line(name).replace(['<', '>', '@', '"', '\\'], "");
    let address = address.parse().ok().filter(|_| is_plain)?;
    Some(Mailbox::new(Some(name).filter(|name| !name.trim().is_empty()), address))
}

pub fn compose(
    from: &Mailbox,
    heading: Heading,
    purpose: Purpose,
    Letter { subject, body }: Letter,
    bundle: Option<String>,
) -> Result<Mail> {
    let raw = |name: &'static str, value: &str| {
        HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
    };
    let subject = text::short_line(&subject, LONGEST_SUBJECT);
    let automation = if purpose == Purpose::Answer { "auto-replied" } else { "auto-generated" };
    let mut message = Message::builder()
        .from(from.clone())
        .subject(&subject)
        .message_id(Some(heading.message_id.clone()))
        .header(header::MIME_VERSION_1_0)
        .header(ContentType::TEXT_PLAIN)
        .raw_header(raw("Auto-Submitted", automation))
        .raw_header(raw("X-Auto-Response-Suppress", "All"))
        // Not used for sending. Without it, a mail that has no recipient could not be written.
        .envelope(Envelope::new(None, vec![from.email.clone()]).or_lab("cannot write a mail")?);
    let mailboxes = |people: &[Person]| {
        (!people.is_empty()).then(|| Mailboxes::from_iter(people.iter().filter_map(mailbox_of)))
    };
    if let Some(to) = mailboxes(&heading.to) {
        message = message.header(header::To::from(to));
    }
    if let Some(cc) = mailboxes(&heading.cc) {
        message = message.header(header::Cc::from(cc));
    }
    if let Some(parent) = heading.references.last() {
        message = message.in_reply_to(parent.clone()).references(heading.references.join(" "));
    }
    if let Some(bundle) = bundle {
        message = message.raw_header(raw(bundle::HEADER, &bundle));
    }

    // lettre would turn a long line into quoted-printable, which breaks the lines to paste.
    let wire_line =
        |line: &str| format!("{}\r\n", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
    let text: String = text::printable(&body).lines().map(wire_line).collect();
    let body = Body::dangerous_pre_encoded(text.into_bytes(), ContentTransferEncoding::EightBit);
    let message = message.body(body).or_lab("cannot write a mail")?;
    let recipients = heading.to.iter().chain(&heading.cc);
    Ok(Mail {
        recipients: recipients.map(|person| person.address.clone()).collect(),
        heading,
        purpose,
        subject,
        sender: from.email.to_string(),
        message: String::from_utf8_lossy(&message.formatted()).into_owned(),
    })
}
