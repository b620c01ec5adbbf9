//! Findings, with the evidence for each and its history.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use slowhound_model::error::{Error, Result};
use slowhound_model::finding::{Event, Finding, Lifecycle, StoredFinding};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_os::clock::{DAY, now};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use crate::{Queried, Statement, Store, from_json, to_json};

/// A finding that is not open is followed for this long after its last event. By then every
/// branch's base has what it found.
const FOLLOWED_FOR: i64 = 180 * DAY;

macro_rules! of_findings {
    ($table:literal, $columns:literal) => {
        query_as(concat!(
            "SELECT f.id, ",
            $columns,
            ", x.body FROM findings f JOIN ",
            $table,
            " x ON x.finding_id = f.id WHERE f.id BETWEEN $1 AND $2 ",
            "AND (f.state = 'open' OR f.changed_at >= $3) ORDER BY f.id, x.id"
        ))
    };
}

impl Store {
    /// A change that is known already, by its key or as `same_as`, keeps its id and gains evidence.
    pub async fn add_finding(
        &self,
        request: RequestId,
        finding: &Finding,
        same_as: Option<FindingId>,
        events: &[Event],
    ) -> Result<FindingId> {
        let mut transaction = self.begin_write().await?;
        let id = match same_as {
            Some(id) => id,
            None => {
                // Without the condition, a known change would use up an id on PostgreSQL.
                let insert = query(
                    "INSERT INTO findings (finding_key, state, changed_at, created_at) \
                     SELECT $1, 'open', $2, $2 \
                     WHERE NOT EXISTS (SELECT 1 FROM findings WHERE finding_key = $1) \
                     ON CONFLICT DO NOTHING",
                );
                insert.bind(finding.key()).bind(now()).run(&mut *transaction).await?;
                let select = query_scalar("SELECT id FROM findings WHERE finding_key = $1");
                FindingId(select.bind(finding.key()).fetch_one(&mut *transaction).await.or_db()?)
            }
        };
        let insert = query(
            "INSERT INTO evidence (finding_id, request_id, body) VALUES ($1, $2, $3) \
             ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(id.0).bind(request.0).bind(to_json(finding)?);
        if insert.execute(&mut *transaction).await.or_db()?.rows_affected() > 0 {
            let found = Event::Found {
                request,
                machine: finding.machine.name.clone(),
                commit: finding.shown.suspect().head.clone(),
                patch: finding.fingerprint.patch.clone(),
            };
            add_event(&mut transaction, id, &found).await?;
        }
        for event in events {
            add_event(&mut transaction, id, event).await?;
        }
        transaction.commit().await.or_db()?;
        Ok(id)
    }

    /// A change of state by slowhound itself is dropped if the owner has had the last word, or if
    /// another process has just made it.
    pub async fn add_event(&self, finding: FindingId, event: &Event) -> Result<()> {
        let mut transaction = self.begin_write().await?;
        add_event(&mut transaction, finding, event).await?;
        transaction.commit().await.or_db()
    }

    /// Unless the finding has it.
    pub async fn add_event_once(&self, finding: FindingId, event: &Event) -> Result<()> {
        let select =
            query_scalar("SELECT COUNT(*) FROM events WHERE finding_id = $1 AND body = $2");
        let count: i64 =
            select.bind(finding.0).bind(to_json(event)?).fetch_one(&self.pool).await.or_db()?;
        if count == 0 { self.add_event(finding, event).await } else { Ok(()) }
    }

    /// It grows with every change to any finding.
    pub async fn count_events(&self) -> Result<i64> {
        query_scalar("SELECT COUNT(*) FROM events").fetch_one(&self.pool).await.or_db()
    }

    /// By finding.
    pub async fn event_counts(&self) -> Result<Vec<(FindingId, i64)>> {
        let select =
            query_as("SELECT finding_id, COUNT(*) FROM events GROUP BY finding_id ORDER BY 1");
        self.all(select, |(id, count)| Ok((FindingId(id), count))).await
    }

    pub async fn findings_between(
        &self,
        first: FindingId,
        last: FindingId,
    ) -> Result<Vec<StoredFinding>> {
        self.findings_among(first.0..=last.0, i64::MIN).await
    }

    pub async fn findings(&self) -> Result<Vec<StoredFinding>> {
        self.findings_among(0..=i64::MAX, i64::MIN).await
    }

    pub async fn followed_findings(&self) -> Result<Vec<StoredFinding>> {
        self.findings_followed_since(now()).await
    }

    pub async fn findings_followed_since(&self, time: i64) -> Result<Vec<StoredFinding>> {
        self.findings_among(0..=i64::MAX, time.saturating_sub(FOLLOWED_FOR)).await
    }

    pub async fn finding(&self, id: FindingId) -> Result<StoredFinding> {
        self.findings_between(id, id).await?.pop().ok_or_else(|| Error::missing("finding", id))
    }

    async fn findings_among(
        &self,
        ids: RangeInclusive<i64>,
        since: i64,
    ) -> Result<Vec<StoredFinding>> {
        let (first, last) = ids.into_inner();
        let select = of_findings!("evidence", "x.request_id").bind(first).bind(last).bind(since);
        let evidence: Vec<(i64, i64, String)> = select.fetch_all(&self.pool).await.or_db()?;
        let select = of_findings!("events", "x.created_at").bind(first).bind(last).bind(since);
        let events: Vec<(i64, i64, String)> = select.fetch_all(&self.pool).await.or_db()?;
        let mut histories: BTreeMap<i64, Vec<(i64, Event)>> = BTreeMap::new();
        for (id, time, body) in events {
            histories.entry(id).or_default().push((time, from_json(&body)?));
        }
        let mut findings: Vec<StoredFinding> = Vec::new();
        for (id, request, body) in evidence {
            let (id, request) = (FindingId(id), RequestId(request));
            let finding: Finding = from_json(&body)?;
            match findings.last_mut().filter(|known| known.id == id) {
                // What a watched tree shows counts for more than what submitted code did.
                Some(known) if known.finding.submission.is_some() && finding.origin.is_some() => {
                    known.request = request;
                    known.seen_again.insert(0, std::mem::replace(&mut known.finding, finding));
                }
                Some(known) => known.seen_again.push(finding),
                None => {
                    let history = histories.remove(&id.0).unwrap_or_default();
                    let lifecycle = Lifecycle::of(history.iter().map(|it| &it.1));
                    let seen_again = Vec::new();
                    let first =
                        StoredFinding { id, request, finding, seen_again, history, lifecycle };
                    findings.push(first);
                }
            }
        }
        Ok(findings)
    }
}

pub(super) async fn add_event(
    connection: &mut AnyConnection,
    finding: FindingId,
    event: &Event,
) -> Result<()> {
    // First, since it makes other writers of this finding wait on PostgreSQL.
    let touch = query("UPDATE findings SET changed_at = $2 WHERE id = $1");
    touch.bind(finding.0).bind(now()).run(&mut *connection).await?;
    if let Event::Moved { state, by_owner, .. } = event {
        let select = query_scalar("SELECT body FROM events WHERE finding_id = $1 ORDER BY id");
        let bodies: Vec<String> =
            select.bind(finding.0).fetch_all(&mut *connection).await.or_db()?;
        let events = bodies.iter().map(|body| from_json(body)).collect::<Result<Vec<Event>>>()?;
        let lifecycle = Lifecycle::of(&events);
        if !by_owner && (lifecycle.is_owners_word || lifecycle.state == *state) {
            return Ok(());
        }
        let update = query("UPDATE findings SET state = $2 WHERE id = $1");
        update.bind(finding.0).bind(state.word()).run(&mut *connection).await?;
    }
    let insert = query("INSERT INTO events (finding_id, body, created_at) VALUES ($1, $2, $3)");
    insert.bind(finding.0).bind(to_json(event)?).bind(now()).run(connection).await
}
