//! A finding with all its sightings and its history.

use serde_json::{Value, json};

use super::{Finding, Shown};
use crate::life::{Event, Life, State};

pub struct StoredFinding {
    pub id: i64,
    /// The request that first confirmed it, and what that saw.
    pub request: i64,
    pub finding: Finding,
    /// What later requests saw, on other machines or branches.
    pub seen_again: Vec<Finding>,
    /// Each with its time.
    pub history: Vec<(i64, Event)>,
    pub life: Life,
}

impl StoredFinding {
    /// Its own, and then the others from the oldest on.
    pub fn sightings(&self) -> impl DoubleEndedIterator<Item = &Finding> {
        [&self.finding].into_iter().chain(&self.seen_again)
    }

    /// As the readers of one tree may know it. Until it is merged, a fix counts only where it was first found.
    pub fn life_in(&self, tree: Option<&str>) -> Life {
        let mut life = self.life.clone();
        let is_elsewhere =
            !life.is_merged && self.finding.origin.as_ref().map(|it| &*it.tree) != tree;
        if is_elsewhere && matches!(life.state, State::Open | State::Fixed) {
            (life.state, life.reason, life.recovered_pct) = (State::Open, None, 0);
        }
        life
    }

    pub fn is_only_submitted(&self) -> bool {
        self.sightings().all(|seen| seen.submission.is_some())
    }

    pub fn has(&self, event: &Event) -> bool {
        self.history.iter().any(|entry| entry.1 == *event)
    }

    pub fn json(&self) -> Value {
        let Self { id, request, finding, seen_again, history, life } = self;
        let sighting = |again: &Finding| {
            let result = again.shown.result();
            json!({
                "machine": again.machine.name,
                "metric": result.map(|it| &it.metric),
                "change_pct": result.map(|it| it.judgement.change_pct),
            })
        };
        let entry = |(time, event): &(i64, Event)| json!({ "at": time, "event": json!(event)["event"], "text": event.to_string() });
        let fixes = life.patches.iter().filter(|patch| patch.is_fix).map(|patch| {
        json!({ "commit": patch.commits.last(), "recovered_pct": patch.share.map(|share| 0.0 - 100.0 * share) })
    });
        let failure = match &finding.shown {
            Shown::Breakage(it) => {
                json!({ "summary": it.failure.summary, "excerpt": it.failure.excerpt, "log": it.failure.log })
            }
            _ => Value::Null,
        };
        let (result, origin, commit) =
            (finding.shown.result(), finding.origin.as_ref(), finding.commit());
        json!({
            "id": id,
            "kind": finding.kind(),
            "state": life.state,
            "reason": life.reason,
            "partial": life.is_partly_fixed(),
            "recovered_pct": life.recovered_pct,
            "commit": commit.map(|commit| &commit.hash),
            "subject": commit.map(|commit| &commit.subject),
            "hashes": commit.map_or_else(Vec::new, |_| life.culprits()),
            "candidates": if commit.is_none() { &finding.shown.suspect().candidates[..] } else { &[] },
            "case": result.map(|it| &it.case),
            "machine": finding.machine.name,
            "metric": result.map(|it| &it.metric),
            "change_pct": result.map(|it| it.judgement.change_pct),
            "interval_pct": result.map(|it| it.judgement.interval_pct),
            "layout_dependent": finding.is_layout_dependent(),
            "checks": finding.culprit().map_or(&[][..], |culprit| &culprit.checks),
            "failure": failure,
            "profile": finding.explanation.profile,
            "counters": finding.explanation.counters,
            "author_responded": life.has_response,
            "muted": life.is_muted,
            "submitted": seen_again.iter().chain([finding]).any(|it| it.submission.is_some()),
            "merged": life.is_merged,
            "merged_in": life.merged_in,
            "fixes": fixes.collect::<Vec<_>>(),
            "tree": origin.map(|origin| &origin.tree),
            "branch": origin.map(|origin| &origin.branch),
            "request": request,
            "seen_again": seen_again.iter().map(sighting).collect::<Vec<_>>(),
            "history": history.iter().map(entry).collect::<Vec<_>>(),
        })
    }
}
