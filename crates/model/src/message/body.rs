//! A mail's parts: as text to read, and as the bytes that `git am` would apply.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::html::html_to_text;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, Message, MessagePart, MimeHeaders, PartType};

use super::parsed::MAX_MESSAGE_BYTES;
use crate::error::Result;
use crate::{limit, text};

pub fn text_in(mail: &Message) -> String {
    let bodies = mail.text_bodies().map(|part| match &part.body {
        PartType::Html(html) => text_of_html(html),
        _ => text_of(part),
    });
    bodies.collect::<Vec<String>>().join("\n")
}

/// None if the text has the same.
pub fn raw_diff_in(mail: &Message) -> Option<Vec<u8>> {
    let plain = mail.text_bodies().filter(|it| matches!(it.body, PartType::Text(_)));
    let (part, text) =
        plain.map(|it| (it, text_of(it))).find(|it| diff_in(it.1.as_bytes()).is_some())?;
    exact_diff(&bytes_of(mail, part), &text)
}

/// The diff in `bytes`, unless it is that in `text`, which was decoded from them.
pub fn exact_diff(bytes: &[u8], text: &str) -> Option<Vec<u8>> {
    let lines = bytes[diff_in(bytes)?..].split_inclusive(|&byte| byte == b'\n');
    // git ends its own lines without a CR. So one there is the mail's, and any other is the file's.
    let is_crlf = lines.clone().next()?.ends_with(b"\r\n");
    let diff = lines.flat_map(|line| match line.strip_suffix(b"\r\n") {
        Some(bare) if is_crlf => [bare, b"\n"],
        _ => [line, b""],
    });
    Some(diff.collect::<Vec<&[u8]>>().concat()).filter(|diff| !text.as_bytes().ends_with(diff))
}

/// In its own charset. The lines of flowed text are the mail program's, so that has only its text.
pub fn bytes_of(mail: &Message, part: &MessagePart) -> Vec<u8> {
    let sent = mail.raw_message().get(part.offset_body as usize..part.offset_end as usize);
    let sent = sent.filter(|_| part.is_text() && !says(part, "format", "flowed"));
    let decoded = sent.and_then(|sent| match part.encoding {
        Encoding::None => Some(sent.to_vec()),
        Encoding::QuotedPrintable => quoted_printable_decode(sent),
        Encoding::Base64 => base64_decode(sent),
    });
    match decoded {
        Some(bytes) => bytes,
        None if part.is_text() => text_of(part).into_bytes(),
        None => unpacked(part),
    }
}

fn unpacked(part: &MessagePart) -> Vec<u8> {
    // Only unpacking can make a part larger than the mail that was let in.
    let max = MAX_MESSAGE_BYTES.max(part.contents().len());
    gunzipped(part.contents(), max).unwrap_or_default()
}

fn says(part: &MessagePart, name: &str, value: &str) -> bool {
    let written = part.content_type().and_then(|kind| kind.attribute(name));
    written.is_some_and(|written| written.eq_ignore_ascii_case(value))
}

/// Without what it quotes.
fn text_of_html(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut own, mut depth) = (pieces.next().unwrap_or_default().to_owned(), 0_usize);
    for piece in pieces {
        let tag = piece.split(['>', ' ', '\n']).next().unwrap_or_default().to_lowercase();
        depth = (depth + usize::from(tag == "blockquote"))
            .saturating_sub(usize::from(tag == "/blockquote"));
        let ends_line = ["div", "/div", "/li", "/tr", "/pre", "/blockquote"].contains(&&*tag);
        if depth == 0 {
            own.extend([if ends_line { "<br>" } else { "" }, "<", piece]);
        }
    }
    text::unix_lines(&html_to_text(&own))
}

pub fn text_of(part: &MessagePart) -> String {
    let text = String::from_utf8_lossy(&unpacked(part)).replace("\r\n", "\n");
    if says(part, "format", "flowed") { unflowed(&text, says(part, "delsp", "yes")) } else { text }
}

/// RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply.
fn unflowed(text: &str, deletes_space: bool) -> String {
    let (mut joined, mut open_at) = (String::new(), None);
    for line in text.lines() {
        let content = line.trim_start_matches('>');
        let depth = line.len() - content.len();
        let content = content.strip_prefix(' ').unwrap_or(content);
        if open_at != Some(depth) {
            joined += if open_at.is_some() { "\n" } else { "" };
            joined += &">".repeat(depth);
            joined += if depth > 0 { " " } else { "" };
        }
        // A lone space is an empty line of a diff.
        let goes_on = content.ends_with(' ') && !matches!(content, "-- " | " ");
        joined += &content[..content.len() - usize::from(goes_on && deletes_space)];
        joined += if goes_on { "" } else { "\n" };
        open_at = goes_on.then_some(depth);
    }
    joined
}

/// Where the first diff starts. One that is quoted or indented is none.
pub(super) fn diff_in(text: &[u8]) -> Option<usize> {
    let (mut start, mut lines) = (0, text.split_inclusive(|&byte| byte == b'\n').peekable());
    while let Some(line) = lines.next() {
        let has_sides =
            line.starts_with(b"--- ") && lines.peek().is_some_and(|it| it.starts_with(b"+++ "));
        if line.starts_with(b"diff --git ") || has_sides {
            return Some(start);
        }
        start += line.len();
    }
    None
}

pub(super) fn gunzipped(bytes: &[u8], max: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
        _ => Box::new(bytes),
    };
    limit::read(source, max as u64, "the mbox", "cannot unpack the mbox")
}
