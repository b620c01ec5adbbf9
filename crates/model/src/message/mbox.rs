//! A file of mails, as `git format-patch --stdout`, `b4 am` or an archive writes it.

use super::body::{diff_in, exact_diff, gunzipped};
use super::parsed::{Message, made_up_id};
use crate::error::{Error, Result};
use crate::text;

use encoding_rs::{Encoding, UTF_8};

/// Unpacked.
pub const MAX_MBOX_BYTES: usize = 64 << 20;

const MAX_MAILS: usize = 10_000;

/// It may be gzipped, and may be one mail or a bare diff.
pub fn messages_in(bytes: &[u8]) -> Result<Vec<Message>> {
    let mut plain = gunzipped(bytes, MAX_MBOX_BYTES)?;
    // As PowerShell saves what a program prints. Elsewhere each mail names its own charset.
    match Encoding::for_bom(&plain) {
        Some((encoding, length)) if encoding == UTF_8 => _ = plain.drain(..length),
        Some(_) => plain = text::unix_lines(&text::decode(&plain)).into_bytes(),
        None => {}
    }
    let plain = plain.trim_ascii_start();
    let mut mails: Vec<Vec<u8>> = vec![Vec::new()];
    for line in plain.split_inclusive(|&byte| byte == b'\n') {
        let unquoted = &line[line.iter().take_while(|&&byte| byte == b'>').count()..];
        let is_escaped = unquoted.len() < line.len() && unquoted.starts_with(b"From ");
        match mails.last_mut().filter(|_| !is_separator(line)) {
            Some(mail) => mail.extend(&line[usize::from(is_escaped)..]),
            None => mails.push(Vec::new()),
        }
        // The first is what stands before any mail.
        if mails.len() > 1 + MAX_MAILS {
            return Err(Error::input(format!(
                "the mbox has more mails than the limit of {MAX_MAILS}"
            )));
        }
    }
    let read = |mail: &Vec<u8>| {
        let message = Message::parse(mail).map(|parsed| parsed.0);
        message.filter(|it| !it.from.address.is_empty()).or_else(|| bare_diff(mail))
    };
    Ok(mails.iter().filter_map(read).collect())
}

/// `git format-patch` escapes no line, so prose that starts with "From " must not pass for one.
fn is_separator(line: &[u8]) -> bool {
    let is_time = |it: &[u8]| {
        it[2] == b':'
            && it[5] == b':'
            && [0, 1, 3, 4, 6, 7].iter().all(|&place| it[place].is_ascii_digit())
    };
    line.starts_with(b"From ") && line.windows(8).any(is_time)
}

fn bare_diff(bytes: &[u8]) -> Option<Message> {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    diff_in(bytes)?;
    let raw_diff = exact_diff(bytes, &text);
    let id = made_up_id(bytes);
    Some(Message { id, subject: "[PATCH] a diff".to_owned(), text, raw_diff, ..Message::default() })
}
