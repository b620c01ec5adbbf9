//! Reads mail from a public-inbox server.

use std::ops::Range;
use std::time::Duration;

use chrono::DateTime;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::message::{IN_ARCHIVE_PATH, MAX_MBOX_BYTES, Message, message_id, messages_in};
use slowhound_model::text::{self, format};
use slowhound_os::http::{body_of, client, failure};
use slowhound_store::Store;

use crate::app::App;
use crate::pause;

pub struct Archive<'a> {
    url: &'a str,
    /// Where a pause that the server asks for is remembered.
    store: Option<&'a Store>,
}

/// From the lab's own archive, or from the first of its lists that has the mail.
pub async fn thread_in_archives(app: &App, id: &str) -> Result<Vec<Message>> {
    let mut error = Error::input("the lab has no archive in which to look for a Message-ID")
        .hint("give --archive URL");
    for archive in Archive::all_of(app) {
        match archive.thread(id).await {
            Ok(mbox) => return messages_in(&mbox),
            Err(latest) => error = latest,
        }
    }
    Err(error)
}

impl<'a> Archive<'a> {
    pub fn at(url: &'a str) -> Self {
        Self { url, store: None }
    }

    pub(super) fn of(app: &'a App, url: &'a str) -> Self {
        Self { url, store: Some(&app.store) }
    }

    pub(super) fn all_of(app: &'a App) -> Vec<Self> {
        let settings = &app.lab.settings;
        let lists = settings.submissions.lists.iter().map(|list| &list.url);
        settings.mail.archive.iter().chain(lists).map(|url| Self::of(app, url)).collect()
    }

    fn name(&self) -> String {
        text::without_password(self.url)
    }

    /// The mbox of a mail's whole thread. `id` has its angle brackets.
    pub async fn thread(&self, id: &str) -> Result<Vec<u8>> {
        let name = utf8_percent_encode(id.trim_matches(['<', '>']), IN_ARCHIVE_PATH);
        let missing = || Error::input(format!("{} has no mail {id}", self.name()));
        // Dots alone would climb the path.
        id.contains(|c: char| !"<.>".contains(c)).then_some(()).ok_or_else(missing)?;
        self.mbox(Method::GET, &format!("{name}/t.mbox.gz")).await?.ok_or_else(missing)
    }

    /// By the server's clock, since a sender's may be wrong. An end of `i64::MAX` is left open.
    pub(super) async fn received_in(&self, times: Range<i64>) -> Result<Vec<Message>> {
        let written = |time: i64| format!("{}:00Z", format::time(time).replace(' ', "T"));
        let end = if times.end == i64::MAX { String::new() } else { written(times.end) };
        self.search(&format!("rt:{}..{end}", written(times.start))).await
    }

    /// `id` is hexadecimal. The other patches of its series are likely to be wanted too.
    pub(super) async fn threads_with_patch(&self, id: &str) -> Result<Vec<Message>> {
        self.search(&format!("patchid:{id}&t=1")).await
    }

    async fn search(&self, query: &str) -> Result<Vec<Message>> {
        let mbox = self.mbox(Method::POST, &format!("?q={query}&x=m")).await?.unwrap_or_default();
        tokio::task::spawn_blocking(move || messages_in(&mbox))
            .await
            .or_lab("cannot read a list")?
    }

    /// The ids of the last few mails, if they are dated since then. A server's search can lag behind these.
    pub(super) async fn newest_since(&self, time: i64) -> Result<Vec<String>> {
        let missing = || Error::input(format!("there is no public-inbox at {}", self.name()));
        let feed = self.body(Method::GET, "new.atom").await?.ok_or_else(missing)?;
        let feed = String::from_utf8_lossy(&feed);
        if !feed.contains("<feed") {
            return Err(self.sent_other_than("a feed"));
        }
        let id_in = |entry: &str| {
            let (date, rest) = entry.split_once("<updated>")?.1.split_once('<')?;
            let address = rest.split_once("href=\"")?.1.split_once('"')?.0.replace("&amp;", "&");
            let id = percent_decode_str(address.trim_end_matches('/').rsplit('/').next()?)
                .decode_utf8_lossy();
            message_id(&id).filter(|_| {
                DateTime::parse_from_rfc3339(date).is_ok_and(|date| date.timestamp() >= time)
            })
        };
        Ok(feed.split("<entry>").skip(1).filter_map(id_in).collect())
    }

    async fn mbox(&self, method: Method, path: &str) -> Result<Option<Vec<u8>>> {
        match self.body(method, path).await? {
            Some(body) if !body.starts_with(&[0x1f, 0x8b]) && !body.starts_with(b"From ") => {
                Err(self.sent_other_than("an mbox"))
            }
            body => Ok(body),
        }
    }

    fn sent_other_than(&self, expected: &str) -> Error {
        Error::lab(format!("cannot read {}: what it sent is not {expected}", self.name()))
            .hint("its protection against bots may be turning slowhound away; ask its keepers, or use a mirror")
    }

    /// None if the server has no such thing.
    async fn body(&self, method: Method, path: &str) -> Result<Option<Vec<u8>>> {
        let doing = format!("cannot read {}", self.name());
        if let Some(store) = self.store {
            pause::require_none(store, self.url, &doing).await?;
        }
        let mut request = client(self.url)?.request(method.clone(), format!("{}/{path}", self.url));
        if method == Method::POST {
            request = request.header("content-length", 0);
        }
        let failed = |error| failure(&doing, error);
        let answer = request.timeout(Duration::from_secs(300)).send().await.map_err(failed)?;
        match answer.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            status => {
                if let Some(store) = self.store {
                    pause::note(store, self.url, &answer).await?;
                }
                return Err(Error::lab(format!("{doing}: it answers {status}")));
            }
        }
        body_of(answer, MAX_MBOX_BYTES, &doing).await.map(Some)
    }
}
