//! The tags whose summaries have yet to be mailed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::error::Result;
use slowhound_model::refs::{Named, Version};
use slowhound_os::clock;
use slowhound_stats::CommitId;
use slowhound_store::KvValue;

use crate::app::App;
use crate::lab::{Summaries, Tree};

/// By tree: each tag with its commit and the time at which it appeared.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Due(pub BTreeMap<String, (CommitId, i64)>);

impl KvValue for Due {
    const KIND: &str = "summaries";
}

pub async fn note_new_tag(app: &App, tree: &Tree, tag: &Named) -> Result<()> {
    let is_wanted = match tree.mail_summary() {
        Summaries::Never => false,
        Summaries::Releases => !Version::of(&tag.name).is_some_and(Version::is_candidate),
        Summaries::Candidates => true,
    };
    if is_wanted && !tree.summary_to().is_empty() {
        let add =
            |due: &mut Due| due.0.insert(tag.name.clone(), (tag.commit.clone(), clock::now()));
        app.store.kv_update(&tree.name, add).await?;
    }
    Ok(())
}
