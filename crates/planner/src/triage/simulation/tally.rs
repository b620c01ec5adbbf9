//! What a year comes to.

use std::collections::{BTreeMap, BTreeSet};

use slowhound_model::finding::News;
use slowhound_model::id::FindingId;

/// What has become of the losses that must be found, by the first release that has each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub found: usize,
    pub owed: usize,
    pub missing: usize,
}

#[derive(Debug, Default)]
pub struct Score {
    pub plain: Losses,
    pub near_a_gain: Losses,
    pub hidden: Losses,
    /// Those of the hidden ones whose gain came in the same small push.
    pub hidden_in_a_push: Losses,
    pub findings: usize,
    pub mended: usize,
    pub mails: usize,
    /// Pushes that change nothing on a base that was booted before, and their builds and boots.
    pub harmless: [usize; 3],
    pub builds: usize,
    pub boots: usize,
    /// Each with its kind, and what it takes to look into it.
    pub faults: Vec<(Fault, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Gains hide it, and it is no finding.
    Hidden,
    /// It is only owed.
    Late,
    Missing,
    LeftOpen,
    Innocent,
    FalseMail,
    RepeatedMail,
    /// The same was mailed of a range, and of a commit in it.
    RangeAndCommit,
}

#[derive(Default)]
pub struct Told {
    pub keys: BTreeSet<String>,
    /// By finding and tree: whether its report told of the merge, and its follow-ups.
    pub reports: BTreeMap<(FindingId, String), (bool, Vec<News>)>,
    /// By tree, patch and what was said of it: whether that was of a range.
    pub claims: BTreeMap<(String, usize, &'static str), bool>,
    /// The patches, and the findings whose loss was mended, that a release has been judged by.
    pub judged: BTreeSet<usize>,
    pub mended: BTreeSet<FindingId>,
}

impl Score {
    pub fn add(&mut self, other: Self) {
        for (own, more) in [
            (&mut self.plain, other.plain),
            (&mut self.near_a_gain, other.near_a_gain),
            (&mut self.hidden, other.hidden),
            (&mut self.hidden_in_a_push, other.hidden_in_a_push),
        ] {
            *own = Losses {
                found: own.found + more.found,
                owed: own.owed + more.owed,
                missing: own.missing + more.missing,
            };
        }
        self.findings += other.findings;
        self.mended += other.mended;
        self.mails += other.mails;
        self.builds += other.builds;
        self.boots += other.boots;
        self.harmless = [0, 1, 2].map(|it| self.harmless[it] + other.harmless[it]);
        self.faults.extend(other.faults);
    }

    pub fn count(&self, fault: Fault) -> usize {
        self.faults.iter().filter(|it| it.0 == fault).count()
    }
}
