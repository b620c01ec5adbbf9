//! Which findings a reader is looking for.

use std::sync::Arc;

use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Kind, State};
use slowhound_model::text::{self, pattern};
use utoipa::IntoParams;

use super::View;
use super::index::FindingRow;
use crate::mail::maintainers::Maintainers;

/// Of the findings' commits, for one that the lab still has.
const MAX_TRIED: usize = 20;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct FindingFilter {
    /// Words and quoted phrases that must all be in its subject, hashes, paths, author, branch, case, metric
    /// or machine. Or `#ID`, or `HASH ("SUBJECT")`.
    pub q: String,
    #[param(value_type = Option<State>, inline)]
    pub state: String,
    #[param(value_type = Option<Kind>, inline)]
    pub kind: String,
    pub tree: String,
    /// A directory that it changes, a subject's prefix, or words of a section's title or list in `MAINTAINERS`.
    pub subsystem: String,
    /// Whole words of the name, or an address, `LOCAL@` or `@DOMAIN`.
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
}

fn is_found(query: &str, row: &FindingRow, further_paths: &[String]) -> bool {
    let query = query.replace(['\u{201c}', '\u{201d}', '\u{201e}'], "\"");
    // A rebase changes the hash and a reword the subject, so either will do.
    if let Some((start, subject)) = query.strip_suffix("\")").and_then(|it| it.split_once("(\""))
        && let Some(hash) = start.split_whitespace().next_back().filter(|it| text::is_hash(it))
    {
        return row.words.contains(hash) || row.subject.to_lowercase() == subject;
    }
    let has = |term: &str| match term.strip_prefix('#').and_then(|it| it.parse::<i64>().ok()) {
        Some(id) => row.id.0 == id,
        None => {
            row.words.contains(term)
                || further_paths.iter().any(|it| it.to_lowercase().contains(term))
        }
    };
    let is_phrase = [false, true].into_iter().cycle();
    query.split('"').zip(is_phrase).all(|(part, is_phrase)| match is_phrase {
        true => row.words.contains(part.trim()),
        false => part.split_whitespace().all(has),
    })
}

fn is_by(wanted: &str, author: &str) -> bool {
    let address_in =
        |text: &str| text.rsplit('<').next().unwrap_or(text).trim_end_matches('>').to_lowercase();
    match (address_in(wanted).split_once('@'), address_in(author).split_once('@')) {
        (Some(wanted), Some(own)) => {
            [(wanted.0, own.0), (wanted.1, own.1)].iter().all(|it| it.0.is_empty() || it.0 == it.1)
        }
        (Some(_), None) => false,
        (None, _) => wanted.split_whitespace().all(|word| pattern::has_words(author, word)),
    }
}

fn is_in(
    subsystem: &str,
    sections: &Maintainers,
    row: &FindingRow,
    further_paths: &[String],
) -> bool {
    let wanted = format!("/{}/", subsystem.trim_matches(['/', ':']));
    let holds = |path: &str| format!("/{}/", path.to_lowercase()).contains(&wanted);
    row.subsystem.split([',', ' ']).any(holds)
        || row.paths.iter().chain(further_paths).any(|it| holds(it) || sections.covers(it))
}

impl View {
    /// Newest first.
    pub async fn findings_matching(&self, filter: &FindingFilter) -> Result<Vec<Arc<FindingRow>>> {
        let [q, state, kind, _, subsystem, author, suite] =
            filter.pairs().map(|it| it.1.trim().to_lowercase());
        let (states, kinds) = (State::ALL.map(State::word), Kind::ALL.map(Kind::word));
        for (name, word, known) in [("state", &state, &states[..]), ("kind", &kind, &kinds)] {
            if !word.is_empty() && !known.contains(&&**word) {
                let (word, advice) = (text::one_line(word), text::suggest(word, known));
                return Err(Error::input(format!("unknown {name} `{word}`; {advice}")));
            }
        }
        let mut rows = self.finding_rows().await?;
        let sections = match subsystem.is_empty() {
            true => None,
            false => Some(self.maintainers(&rows).await?.named(&subsystem)),
        };
        let is = |wanted: &str, own: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(own);
        rows.retain(|row| {
            is(&state, row.state.word())
                && is(&kind, row.kind.word())
                && is(&suite, &row.suite)
                && (filter.tree.is_empty() || row.trees.contains(&filter.tree))
                && is_by(&author, &row.author)
        });
        let mut found = Vec::new();
        for row in rows {
            let passes = |paths: &[String]| {
                is_found(&q, &row, paths)
                    && sections.as_ref().is_none_or(|it| is_in(&subsystem, it, &row, paths))
            };
            let passes = match &row.commit {
                Some(commit) if !passes(&[]) => {
                    passes(&self.app.mirror.further_paths(commit, row.paths.len()).await?)
                }
                _ => passes(&[]),
            };
            found.extend(passes.then_some(row));
        }
        Ok(found)
    }

    /// As the newest of their commits has it.
    async fn maintainers(&self, rows: &[Arc<FindingRow>]) -> Result<Arc<Maintainers>> {
        let (mirror, commits) =
            (self.app.mirror.clone(), rows.iter().filter_map(|it| it.commit.clone()));
        let newest = mirror.existing(commits.take(MAX_TRIED).collect()).await?.into_iter().next();
        let key = format!("{newest:?}");
        let reading = async move {
            let Some(commit) = newest else { return Ok(Maintainers::parse("")) };
            Ok(Maintainers::parse(&mirror.text_at(&commit, "MAINTAINERS").await?))
        };
        self.cached(&self.memory.maintainers, &key, reading).await
    }
}
