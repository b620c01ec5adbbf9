//! What the holder of a token may change. The caller has checked its role.

use serde_json::Value;
use slowhound_model::error::Result;
use slowhound_model::id::{FindingId, MailId, ReplyId, RequestId};
use slowhound_model::message::Person;
use slowhound_model::submission::{Addressee, SubmittedVia};
use slowhound_model::variation::Variation;
use slowhound_store::{MailState, Token};

use super::View;
use crate::admin::Admin;
use crate::app::App;
use crate::mail::inbox::decide_on_reply;
use crate::mail::outbox::decide_on_mail;
use crate::submit::{Asker, Offer, Posted, submission_json, submit, submit_rerun};

pub struct Actions {
    app: App,
    token: Token,
}

impl View {
    pub fn actions(&self, token: &Token) -> Actions {
        Actions { app: self.app.clone(), token: token.clone() }
    }
}

impl Actions {
    pub fn admin(&self) -> Admin<'_> {
        self.app.admin()
    }

    pub async fn decide_on_mail(&self, id: MailId, state: MailState) -> Result<()> {
        decide_on_mail(&self.app, id, state).await
    }

    pub async fn decide_on_reply(&self, id: ReplyId, is_approved: bool) -> Result<()> {
        decide_on_reply(&self.app, id, is_approved).await.map(drop)
    }

    /// Whether the request is for something that this token has submitted.
    pub async fn has_submitted(&self, request: RequestId) -> Result<bool> {
        let store = &self.app.store;
        let Some(id) = store.request(request).await?.submission else { return Ok(false) };
        Ok(store.submission(id).await?.channel == self.channel())
    }

    fn channel(&self) -> SubmittedVia {
        SubmittedVia::Http { token: self.token.name.clone() }
    }

    pub async fn rerun(&self, id: FindingId, variation: Variation) -> Result<Value> {
        let (app, stored) = (&self.app, self.app.store.finding(id).await?);
        let submission =
            submit_rerun(app, &stored, variation, Asker::Owner(self.channel())).await?;
        submission_json(app, &submission).await
    }

    pub async fn submit(self, posted: Posted) -> Result<Value> {
        // The owner may just have done what the last refusal asked for.
        let app = &self.app.reloaded().unwrap_or_else(|_| self.app.clone());
        let (source, channel) = (posted.source(app).await?, self.channel());
        let to = self.token.address.map(|address| vec![Person { name: String::new(), address }]);
        let answer_to = to.map(|to| Addressee { to, ..source.thread() });
        let Posted { title, base, jobs, machines, each, .. } = posted;
        let offer =
            Offer { title, base, jobs, machines, each, answer_to, ..Offer::of(source, channel) };
        submission_json(app, &submit(app, offer).await?).await
    }
}
