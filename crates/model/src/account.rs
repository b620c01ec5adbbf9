//! The lab's accounts. On each branch and in each series, the measured difference between the base
//! and the tip is that of the findings in force, plus a remainder. Only remainders are stored.

use serde::{Deserialize, Serialize};
use slowhound_stats::{Better, CommitId, Floor, Shift};
use utoipa::ToSchema;

use crate::arch::Arch;
use crate::id::{FindingId, RemainderId, RequestId, TicketId};
use crate::text::format;

const HOUR: i64 = 3600;
const FIRST_WAIT: i64 = 6 * HOUR;
const LONGEST_WAIT: i64 = 32 * 24 * HOUR;

/// By then, every branch's base has what was accepted or dismissed.
const KEPT_FOR: i64 = 180 * 24 * HOUR;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Accounts {
    pub entries: Vec<Entry>,
    last_id: RemainderId,
}

/// Whose remainder it is. The base stays as it was, however many releases follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccountKey {
    pub tree: String,
    pub branch: String,
    pub machine: String,
    pub case: String,
    pub base: CommitId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// 0 until it is booked.
    pub id: RemainderId,
    pub place: AccountKey,
    /// Of its machine, whose file may go.
    #[serde(default, skip_serializing_if = "Arch::is_implied")]
    pub arch: &'static Arch,
    pub base_name: String,
    /// What was measured against the base.
    pub head: CommitId,
    /// None at all if the case could not be measured.
    pub remainders: Vec<Remainder>,
    pub standing: Standing,
    pub reason: String,
    pub since: i64,
    pub searches: u32,
    pub retry_at: i64,
    /// The one that booked it last.
    pub ticket: TicketId,
    /// The lab's newest finding at that time. A later one may explain it.
    pub newest_finding: FindingId,
    /// The request whose pairs made it a finding without a culprit.
    pub reported_by: Option<RequestId>,
}

/// As log ratios.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remainder {
    pub metric: String,
    pub better: Better,
    /// The whole difference, and what the findings leave of it.
    pub measured: f64,
    pub left: f64,
    pub error: f64,
    /// As a `Shift` has it.
    #[serde(default, skip_serializing_if = "Floor::is_none")]
    pub floor: Floor,
    /// What is left in screening's shorter runs.
    pub screened: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Owed,
    /// By the lab's owner.
    Accepted,
    /// Only screening shows it: pairs did not.
    Dismissed,
}

/// A remainder that no finding explains, as people are shown it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Owed {
    pub id: RemainderId,
    pub tree: String,
    pub branch: String,
    pub machine: String,
    pub case: String,
    /// The release that it is measured against, and the commit that was measured.
    pub base: String,
    pub head: CommitId,
    /// The largest loss, or else the largest gain. Both are null if the case could not be measured.
    pub metric: Option<String>,
    pub change_pct: Option<f64>,
    /// Also if it could not be measured.
    pub may_be_loss: bool,
    pub reason: String,
    pub since: i64,
    pub searches: u32,
    pub retry_at: i64,
}

impl Remainder {
    pub fn shift(&self) -> Shift {
        Shift { step: self.left, error: self.error, floor: self.floor }
    }
}

impl Remainder {
    pub fn is_loss(&self) -> bool {
        self.left * self.better.sign() < 0.0
    }
}

impl Entry {
    pub fn is_owed(&self) -> bool {
        self.standing == Standing::Owed
    }

    /// A time beyond the longest wait is from a clock that was ahead.
    pub fn is_due(&self, now: i64) -> bool {
        self.is_owed() && !(1..=self.wait()).contains(&(self.retry_at - now))
    }

    pub fn may_be_loss(&self) -> bool {
        self.remainders.is_empty() || self.remainders.iter().any(Remainder::is_loss)
    }

    /// Until its next search. It doubles with each.
    pub fn wait(&self) -> i64 {
        (FIRST_WAIT << self.searches.saturating_sub(1).min(10)).min(LONGEST_WAIT)
    }

    pub fn shown(&self) -> Owed {
        let rank = |it: &Remainder| (it.is_loss(), (1e6 * it.left.abs()) as u64);
        let worst = self.remainders.iter().max_by_key(|it| rank(it));
        let AccountKey { tree, branch, machine, case, .. } = self.place.clone();
        Owed {
            id: self.id,
            tree,
            branch,
            machine,
            case,
            base: self.base_name.clone(),
            head: self.head.clone(),
            metric: worst.map(|it| it.metric.clone()),
            change_pct: worst.map(|it| it.shift().percent()),
            may_be_loss: self.may_be_loss(),
            reason: self.reason.clone(),
            since: self.since,
            searches: self.searches,
            retry_at: self.retry_at,
        }
    }
}

impl Owed {
    pub fn change(&self) -> String {
        self.change_pct.map_or_else(|| "not measured".to_owned(), format::change)
    }

    pub fn range(&self) -> String {
        format!("{}:{} since {}", self.tree, self.branch, self.base)
    }
}

impl Accounts {
    /// What the owner has accepted is no longer at any place.
    pub fn at(&self, place: &AccountKey) -> Option<&Entry> {
        self.entries.iter().find(|it| it.place == *place && it.standing != Standing::Accepted)
    }

    pub fn entry(&self, id: RemainderId) -> Option<&Entry> {
        self.entries.iter().find(|it| it.id == id)
    }

    /// Losses first, and the largest first.
    pub fn owed(&self) -> Vec<Owed> {
        let mut owed: Vec<Owed> =
            self.entries.iter().filter(|it| it.is_owed()).map(Entry::shown).collect();
        let size = |it: &Owed| it.change_pct.unwrap_or(0.0).abs();
        owed.sort_by(|a, b| b.may_be_loss.cmp(&a.may_be_loss).then(size(b).total_cmp(&size(a))));
        owed
    }

    /// In the place of the entry that is there. One that was closed or accepted meanwhile stays so.
    pub fn book(&mut self, mut entry: Entry, now: i64) {
        self.entries.retain(|it| it.is_owed() || now - it.since < KEPT_FOR);
        entry.id = match self.at(&entry.place) {
            Some(earlier) => earlier.id,
            None if entry.id != RemainderId::default() => return,
            None => {
                self.last_id.0 += 1;
                self.last_id
            }
        };
        self.close(entry.id);
        self.entries.push(entry);
    }

    /// Nothing happens if the entry has changed since it was seen: that is the newer word.
    pub fn amend(&mut self, seen: &Entry, entry: Entry) {
        if let Some(own) = self.entries.iter_mut().find(|it| *it == seen) {
            *own = entry;
        }
    }

    pub fn close(&mut self, id: RemainderId) {
        self.entries.retain(|it| it.id != id);
    }

    /// False if no such remainder is owed.
    pub fn accept(&mut self, id: RemainderId, reason: &str, now: i64) -> bool {
        let entry = self.entries.iter_mut().find(|it| it.id == id && it.is_owed());
        let Some(it) = entry else { return false };
        (it.standing, it.reason, it.since) = (Standing::Accepted, reason.to_owned(), now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(head: &CommitId) -> Entry {
        let [tree, branch, machine, case, base] =
            ["main", "master", "box", "pipe", "v1.0"].map(str::to_owned);
        Entry {
            arch: Default::default(),
            id: RemainderId::default(),
            base_name: base.clone(),
            place: AccountKey { tree, branch, machine, case, base: base.into() },
            head: head.to_owned(),
            remainders: Vec::new(),
            standing: Standing::Owed,
            reason: String::new(),
            since: 0,
            searches: 1,
            retry_at: 0,
            ticket: TicketId(1),
            newest_finding: FindingId::default(),
            reported_by: None,
        }
    }

    #[test]
    fn an_amendment_does_not_undo_a_newer_measurement() {
        let mut accounts = Accounts::default();
        accounts.book(entry(&"old".into()), 0);
        let seen = accounts.entries[0].clone();
        accounts.amend(&seen, Entry { searches: 2, ..seen.clone() });
        assert_eq!(accounts.entries[0].searches, 2);

        let seen = accounts.entries[0].clone();
        accounts.book(entry(&"new".into()), 0);
        accounts.amend(&seen, Entry { searches: 3, ..seen.clone() });
        assert_eq!(accounts.owed()[0].head, "new");
    }
}
