//! All findings in brief, held in memory so that lists need not read their evidence.

use std::sync::Arc;

use slowhound_model::error::Result;
use slowhound_model::id::FindingId;

use super::View;
use super::index::{FindingIndex, FindingRow, Indexed};

const READ_AT_ONCE: i64 = 100;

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
