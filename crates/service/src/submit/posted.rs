//! What a submitter asks for, in the form in which it also goes over HTTP.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use slowhound_model::error::{Code, Context, Error, Result};
use slowhound_model::message::{PatchSet, message_id, messages_in};
use utoipa::ToSchema;

use super::Source;
use super::archive::thread_in_archives;
use crate::app::App;

/// The body of `POST /api/v1/requests`.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Posted {
    pub url: Option<String>,
    pub branch: Option<String>,
    pub mbox: Option<String>,
    /// For one that is not UTF-8.
    pub mbox_base64: Option<String>,
    pub message_id: Option<String>,
    /// In place of the first mail's, or the branch's name.
    pub title: Option<String>,
    pub base: Option<String>,
    pub jobs: Vec<String>,
    pub machines: Vec<String>,
    pub each: bool,
}

impl Posted {
    /// A Message-ID picks a series from the mbox, or else from the lab's archive.
    pub async fn source(&self, app: &App) -> Result<Source> {
        let read_id =
            |id: &String| message_id(id).ok_or_else(|| Error::input("that is not a Message-ID"));
        let id = self.message_id.as_ref().map(read_id).transpose()?;
        let decoded = self.mbox_base64.as_ref().map(|it| BASE64_STANDARD.decode(it)).transpose();
        let mbox = decoded
            .blame(Code::BadInput, "`mbox_base64` is damaged")?
            .or(self.mbox.clone().map(String::into_bytes));
        let messages = match (self.url.clone(), self.branch.clone(), mbox, &id) {
            (Some(url), Some(branch), None, None) => return Ok(Source::Branch { url, branch }),
            (None, None, Some(mbox), _) => messages_in(&mbox)?,
            (None, None, None, Some(id)) => thread_in_archives(app, id).await?,
            _ => {
                return Err(Error::input(
                    "give either `url` and `branch`, or `mbox`, or `message_id`",
                ));
            }
        };
        if let Some(id) = id.as_ref().filter(|id| messages.iter().all(|it| it.id != **id)) {
            return Err(Error::input(format!("the mbox has no mail {id}")));
        }
        PatchSet::choose(&messages, id.as_deref()).map(Source::Patches)
    }
}
