//! All findings in brief, held in memory so that lists need not read their evidence.

use std::sync::Arc;

use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Kind, State};
use slowhound_model::id::FindingId;
use slowhound_model::text;
use utoipa::IntoParams;

use super::View;
use super::index::{FindingIndex, FindingRow, Indexed};

const READ_AT_ONCE: i64 = 100;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct FindingFilter {
    /// Words that must all be in its subject, hashes, author, branch, case, metric or machine.
    pub q: String,
    #[param(value_type = Option<State>, inline)]
    pub state: String,
    #[param(value_type = Option<Kind>, inline)]
    pub kind: String,
    pub tree: String,
    /// Its start: `mm` also finds `mm/slub`.
    pub subsystem: String,
    /// A part of the name or the address.
    pub author: String,
    pub suite: String,
}

impl FindingFilter {
    pub fn pairs(&self) -> [(&'static str, &str); 7] {
        [
            ("q", &self.q),
            ("state", &self.state),
            ("kind", &self.kind),
            ("tree", &self.tree),
            ("subsystem", &self.subsystem),
            ("author", &self.author),
            ("suite", &self.suite),
        ]
    }

    pub fn apply(&self, rows: &[Arc<FindingRow>]) -> Result<Vec<Arc<FindingRow>>> {
        let [q, state, kind, _, subsystem, author, suite] =
            self.pairs().map(|it| it.1.trim().to_lowercase());
        let (states, kinds) = (State::ALL.map(State::word), Kind::ALL.map(Kind::word));
        for (name, word, known) in [("state", &state, &states[..]), ("kind", &kind, &kinds)] {
            if !word.is_empty() && !known.contains(&&**word) {
                let (word, advice) = (text::one_line(word), text::suggest(word, known));
                return Err(Error::input(format!("unknown {name} `{word}`; {advice}")));
            }
        }
        let is = |wanted: &str, own: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(own);
        let passes = |row: &&Arc<FindingRow>| {
            is(&state, row.state.word())
                && is(&kind, row.kind.word())
                && is(&suite, &row.suite)
                && (self.tree.is_empty() || row.trees.contains(&self.tree))
                && (subsystem.is_empty() || row.subsystem.to_lowercase().starts_with(&subsystem))
                && (author.is_empty() || row.author.to_lowercase().contains(&author))
                && q.split_whitespace().all(|word| row.words.contains(word))
        };
        Ok(rows.iter().filter(passes).cloned().collect())
    }
}

impl View {
    /// Newest first, and as they are in the store now.
    pub async fn finding_rows(&self) -> Result<Vec<Arc<FindingRow>>> {
        let (public, store) = (self.for_the_public(), &self.app.store);
        let mut index = self.memory.findings.lock().await;
        if index.scope != public.scope() {
            *index = FindingIndex { scope: public.scope(), ..FindingIndex::default() };
        }
        let events = store.count_events().await?;
        if events != index.events {
            let mut read_to = FindingId::default();
            for (id, events) in store.event_counts().await? {
                let known = index.by_id.get(&id).map(|it| it.events);
                if id <= read_to || known == Some(events) {
                    continue;
                }
                read_to = if known.is_some() { id } else { FindingId(id.0 + READ_AT_ONCE) };
                for stored in store.findings_between(id, read_to).await? {
                    let (events, whole) = (stored.history.len() as i64, FindingRow::of(&stored));
                    let public = public.disclose(stored).map(|it| FindingRow::of(&it));
                    index.by_id.insert(whole.id, Indexed { events, whole, public });
                }
            }
            index.events = events;
        }
        let own =
            |it: &Indexed| if self.sees_all() { Some(it.whole.clone()) } else { it.public.clone() };
        Ok(index.by_id.values().rev().filter_map(own).collect())
    }
}
