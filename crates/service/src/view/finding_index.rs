//! All findings in brief, held in memory so that lists need not read their evidence.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Kind, State, StoredFinding};
use slowhound_model::text;
use slowhound_report::letter::view_of;
use utoipa::IntoParams;

use super::View;
use crate::queries::Audience;

const READ_AT_ONCE: i64 = 100;

pub struct FindingRow {
    pub id: i64,
    /// Equal in every copy of the lab, and in no other lab's finding with this id.
    pub key: String,
    pub kind: Kind,
    pub state: State,
    pub commit: Option<String>,
    /// Of the commit, or else how many it may be.
    pub subject: String,
    pub author: String,
    pub subsystem: String,
    pub suite: String,
    pub case: String,
    pub metric: String,
    pub change_pct: Option<f64>,
    pub machine: String,
    /// Of its sightings.
    pub trees: Vec<String>,
    pub requests: Vec<i64>,
    /// The commits that have the culprit as their own change, and then the heads that showed it.
    pub carriers: Vec<String>,
    /// A release, or `upstream` while none has it.
    pub merged_in: Option<String>,
    pub has_response: bool,
    pub found_at: i64,
    pub changed_at: i64,
    /// All that a search looks through, in lower case.
    words: String,
}

#[derive(Default)]
pub(super) struct FindingIndex {
    /// The public's, when the rows were made.
    scope: String,
    events: i64,
    by_id: BTreeMap<i64, Indexed>,
}

struct Indexed {
    events: i64,
    whole: Arc<FindingRow>,
    public: Option<Arc<FindingRow>>,
}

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

impl FindingRow {
    fn of(stored: &StoredFinding) -> Arc<Self> {
        let (it, mut trees) = (view_of(&stored), Vec::new());
        let address = stored.finding.commit().map_or("", |commit| &commit.author_email);
        let mut words = vec![it.hashes.join(" "), address.to_owned()];
        for seen in stored.sightings() {
            words.extend([seen.case.name.clone(), seen.machine.name.clone()]);
            words.extend(seen.shown.result().map(|result| result.metric.clone()));
            words.extend(
                seen.commits
                    .iter()
                    .map(|own| format!("{} {} {}", own.hash, own.subject, own.author_name)),
            );
            words.extend(seen.origin.iter().map(|own| format!("{}:{}", own.tree, own.branch)));
            trees.extend(seen.origin.iter().map(|own| own.tree.clone()));
        }
        words.extend(it.merged_in.clone());
        let heads = stored.sightings().filter_map(|seen| seen.head.clone());
        let time = |entry: Option<&(i64, _)>| entry.map_or(0, |entry| entry.0);
        Arc::new(Self {
            id: it.id,
            key: stored.finding.key(),
            kind: it.kind,
            state: it.state,
            subject: it.subject.clone().unwrap_or_else(|| it.suspects()),
            commit: it.commit,
            author: it.author.map_or_else(String::new, |name| format!("{name} <{address}>")),
            subsystem: it.subsystem.unwrap_or_default(),
            suite: it.suite.unwrap_or_default(),
            case: it.case.unwrap_or_default(),
            metric: it.metric.unwrap_or_default(),
            change_pct: it.change_pct,
            machine: it.machine,
            trees,
            requests: stored.sightings().map(|seen| seen.request).collect(),
            carriers: it.hashes.into_iter().chain(heads).collect(),
            merged_in: it.merged_in.or_else(|| it.merged.then(|| "upstream".to_owned())),
            has_response: it.author_responded,
            found_at: time(stored.history.first()),
            changed_at: time(stored.history.last()),
            words: words.join("\n").to_lowercase(),
        })
    }

    pub fn needs_attention(&self) -> bool {
        self.state == State::Open && self.kind != Kind::Improvement
    }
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
        let (public, store) =
            (Self { audience: Audience::PUBLIC, ..self.clone() }, &self.app.store);
        let mut index = self.memory.findings.lock().await;
        if index.scope != public.scope() {
            *index = FindingIndex { scope: public.scope(), ..FindingIndex::default() };
        }
        let events = store.count_events().await?;
        if events != index.events {
            let mut read_to = 0;
            for (id, events) in store.event_counts().await? {
                let known = index.by_id.get(&id).map(|it| it.events);
                if id <= read_to || known == Some(events) {
                    continue;
                }
                read_to = if known.is_some() { id } else { id + READ_AT_ONCE };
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
