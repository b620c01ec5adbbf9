//! Reads mail from a public-inbox server.

use std::time::Duration;

use chrono::DateTime;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use reqwest::{RequestBuilder, StatusCode};

use crate::error::{Context, Error, Result};
use crate::http::{client, failure};
use crate::message::{IN_ARCHIVE_PATH, MOST_MBOX_BYTES, Message, message_id, messages_in};
use crate::text;
use crate::work::Site;

/// From the lab's own archive, or from the first of its lists that has the mail.
pub async fn thread_in_archives(site: &Site, id: &str) -> Result<Vec<Message>> {
    let settings = &site.lab.settings;
    let mut error = Error::input("the lab has no archive in which to look for a Message-ID")
        .hint("give --archive URL");
    for archive in
        settings.mail.archive.iter().chain(settings.submissions.lists.iter().map(|list| &list.url))
    {
        match thread_at(archive, id).await {
            Ok(mbox) => return messages_in(&mbox),
            Err(latest) => error = latest,
        }
    }
    Err(error)
}

/// The mbox of a mail's whole thread. `id` has its angle brackets.
pub async fn thread_at(archive: &str, id: &str) -> Result<Vec<u8>> {
    let name = utf8_percent_encode(id.trim_matches(['<', '>']), IN_ARCHIVE_PATH);
    let missing = || Error::input(format!("{} has no mail {id}", text::without_password(archive)));
    // Dots alone would climb the path.
    id.contains(|c: char| !"<.>".contains(c)).then_some(()).ok_or_else(missing)?;
    body_from(archive, client(archive)?.get(format!("{archive}/{name}/t.mbox.gz")))
        .await?
        .ok_or_else(missing)
}

/// By the server's clock, since a sender's may be wrong.
pub async fn received_since(archive: &str, time: i64) -> Result<Vec<Message>> {
    let since = text::format::time(time).replace(' ', "T");
    let search = client(archive)?.post(format!("{archive}/?q=rt:{since}:00Z..&x=m"));
    let mbox = body_from(archive, search.header("content-length", 0)).await?.unwrap_or_default();
    tokio::task::spawn_blocking(move || messages_in(&mbox)).await.or_lab("cannot read a list")?
}

/// The ids of the last few mails, if they are dated since then. A server's search can lag behind these.
pub async fn newest_since(archive: &str, time: i64) -> Result<Vec<String>> {
    let feed = body_from(archive, client(archive)?.get(format!("{archive}/new.atom"))).await?;
    let missing =
        || Error::input(format!("there is no public-inbox at {}", text::without_password(archive)));
    let id_in = |entry: &str| {
        let (date, rest) = entry.split_once("<updated>")?.1.split_once('<')?;
        let address = rest.split_once("href=\"")?.1.split_once('"')?.0.replace("&amp;", "&");
        let id = percent_decode_str(address.trim_end_matches('/').rsplit('/').next()?)
            .decode_utf8_lossy();
        message_id(&id).filter(|_| {
            DateTime::parse_from_rfc3339(date).is_ok_and(|date| date.timestamp() >= time)
        })
    };
    Ok(String::from_utf8_lossy(&feed.ok_or_else(missing)?)
        .split("<entry>")
        .skip(1)
        .filter_map(id_in)
        .collect())
}

async fn body_from(archive: &str, request: RequestBuilder) -> Result<Option<Vec<u8>>> {
    let doing = format!("cannot read {}", text::without_password(archive));
    let request = request.timeout(Duration::from_secs(300));
    let mut answer = request.send().await.map_err(|error| failure(&doing, error))?;
    match answer.status() {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => return Ok(None),
        status => return Err(Error::lab(format!("{doing}: it answers {status}"))),
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(|error| failure(&doing, error))? {
        bytes.extend(chunk);
        if bytes.len() > MOST_MBOX_BYTES {
            return Err(Error::input(format!(
                "{doing}: it sends more than {} MiB",
                MOST_MBOX_BYTES >> 20
            )));
        }
    }
    Ok(Some(bytes))
}
