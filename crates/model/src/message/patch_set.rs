//! One version of a patch series, and which of several is meant.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::label::Label;
use super::parsed::{Message, ONE_POSTING};
use super::patch::Patch;
use crate::error::{Error, Result};
use crate::{digest, text};

const MAX_NAMED: usize = 10;

/// Each is held against every other.
const MAX_SETS: usize = 300;

#[derive(Clone, Debug, Default)]
pub struct PatchSet {
    pub version: u32,
    pub(super) total: usize,
    /// By number, never empty. 0 is the cover letter.
    pub(super) mails: BTreeMap<usize, Message>,
    /// The numbers of those that are an earlier version's, since they were not sent again.
    pub(super) borrowed: BTreeSet<usize>,
    /// The mails that it hangs under, the nearest first.
    pub(super) ancestors: Vec<String>,
    /// The other patches of its mbox, which may be its prerequisites.
    pub others: Vec<Patch>,
}

impl PatchSet {
    /// The set that has this mail, or else the newest.
    pub fn choose(messages: &[Message], id: Option<&str>) -> Result<Self> {
        let mut sets = Self::all_in(messages);
        let mut chosen = match id.and_then(|id| sets.iter().position(|set| set.has(id))) {
            Some(place) => sets.swap_remove(place),
            None => Self::newest_of(&sets)?,
        };
        if !chosen.prerequisites().is_empty() {
            let others = messages.iter().filter(|it| !chosen.has(&it.id));
            chosen.others = others.flat_map(Message::patches).collect();
        }
        Ok(chosen)
    }

    fn newest_of(sets: &[Self]) -> Result<Self> {
        if sets.len() > MAX_SETS {
            return Err(Error::input(format!("it holds more series than the limit of {MAX_SETS}")));
        }
        let postings: Vec<Posting> = sets.iter().zip(0..).map(Posting::of).collect();
        let is_outranked =
            |own: &Posting| postings.iter().any(|it| it.place != own.place && it.outranks(own));
        let left: Vec<&Self> =
            postings.iter().filter(|it| !is_outranked(it)).map(|it| it.set).collect();
        let is_loose = |set: &&Self| {
            let (own, first) = (set.first(), left[0].first());
            let is_rfc = |mail: &Message| Label::of(&mail.subject).is_rfc();
            set.total == 1
                && set.mails.len() == 1
                && (set.version, is_rfc(&own)) == (left[0].version, is_rfc(&first))
                && (!own.has_own_id()
                    || (own.sender() == first.sender() && own.was_sent_with(&first)))
        };
        match left[..] {
            _ if sets.is_empty() => Err(Error::input("there is no patch in it")
                .hint("make one with `git format-patch --stdout`")),
            [only] => Ok(only.clone()),
            // As `git am` takes patches that are not numbered.
            [first, ..] if left.iter().all(is_loose) => {
                let mails = (1..).zip(left.iter().map(|set| set.first())).collect();
                Ok(Self { total: left.len(), mails, ..first.clone() })
            }
            _ => {
                let all = if left.is_empty() { sets.iter().collect() } else { left };
                let line = |set: &&Self| {
                    let first = set.first();
                    let id = if first.has_own_id() { &*first.id } else { "" };
                    format!("\n  {} {id}", text::shorten(&first.subject, 100)).trim_end().to_owned()
                };
                let lines: String = all.iter().take(MAX_NAMED).map(line).collect();
                Err(Error::input(format!("it holds {} series:{lines}", all.len()))
                    .hint("submit one at a time, or give the Message-ID of one as well"))
            }
        }
    }

    /// The patches in a reply, whatever its subject says.
    pub fn of_reply(message: &Message) -> Self {
        Self { version: 1, total: 1, mails: [(1, message.clone())].into(), ..Self::default() }
    }

    /// Those that were sent for this version.
    fn own(&self) -> impl Iterator<Item = &Message> {
        self.mails.iter().filter(|it| !self.borrowed.contains(it.0)).map(|it| it.1)
    }

    pub fn has(&self, id: &str) -> bool {
        self.own().any(|mail| mail.id == id)
    }

    pub fn ids(&self) -> Vec<String> {
        self.own().map(|mail| mail.id.clone()).collect()
    }

    /// How many of its patches are those of an earlier version.
    pub fn count_borrowed(&self) -> usize {
        self.borrowed.range(1..).count()
    }

    pub(super) fn date(&self) -> i64 {
        self.own().next().map_or(0, |mail| mail.date)
    }

    /// The patch ids that `git format-patch --base` lists between the base and the series.
    pub fn prerequisites(&self) -> Vec<String> {
        let (mut ids, mut seen) = (self.notes("prerequisite-patch-id"), BTreeSet::new());
        ids.retain(|id| text::is_hash(id) && seen.insert(id.clone()));
        ids
    }

    pub fn changes_below(&self, start: &str) -> bool {
        let is_below = |line: &str| {
            let path = line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/"));
            path.is_some_and(|it| it.starts_with(start))
        };
        self.mails.values().flat_map(Message::patches).any(|patch| patch.diff.lines().any(is_below))
    }

    /// The cover letter, or else the first patch that has come for this version.
    pub fn first(&self) -> Message {
        self.own().next().cloned().unwrap_or_default()
    }

    pub fn title(&self) -> String {
        let opening = self.mails.values().next().map_or("", |mail| &mail.subject);
        text::shorten(&Label::of(opening).title, 200)
    }

    /// The words of its subject's brackets.
    pub fn words(&self) -> Vec<String> {
        Label::of(&self.first().subject).words
    }

    /// Equal for the versions of one series.
    pub fn line(&self) -> String {
        let name = self.notes("change-id").pop().unwrap_or_else(|| self.title().to_lowercase());
        digest::of_value(&(self.first().sender(), name)).to_string()
    }

    pub fn notes(&self, name: &str) -> Vec<String> {
        self.mails.values().flat_map(|mail| mail.notes(name)).collect()
    }

    /// Its patches reply to a mail that is not here, which may name their base. Or more of them may be
    /// on their way, in place of the borrowed ones.
    pub fn may_lack_mails(&self) -> bool {
        let first = self.first();
        let may_have_cover = first.parent().is_some() && first.subject.contains('/');
        !self.borrowed.is_empty() || (may_have_cover && !self.mails.contains_key(&0))
    }

    pub fn patches(&self) -> Result<Vec<Patch>> {
        let last = self.mails.keys().fold(self.total, |last, &number| last.max(number));
        let missing = (1..=last).filter(|number| !self.mails.contains_key(number));
        let missing: Vec<String> =
            missing.take(MAX_NAMED + 1).map(|it| format!("{it}/{}", self.total)).collect();
        if !missing.is_empty() {
            let more = if missing.len() > MAX_NAMED { " and more" } else { "" };
            let missing = missing[..missing.len().min(MAX_NAMED)].join(", ");
            return Err(Error::input(format!("the series is not whole: it lacks {missing}{more}")));
        }
        let mut patches = Vec::new();
        for (number, mail) in self.mails.range(1..) {
            match mail.patches() {
                own if own.is_empty() && self.total > 1 => {
                    return Err(Error::input(format!("patch {number}/{} has no diff", self.total)));
                }
                own => patches.extend(own),
            }
        }
        Ok(patches)
    }
}

/// What decides whether one set has taken the place of another.
struct Posting<'a> {
    set: &'a PatchSet,
    place: usize,
    sender: String,
    is_rfc: bool,
    /// Its titles, and b4's change id.
    names: BTreeSet<String>,
}

impl<'a> Posting<'a> {
    fn of((set, place): (&'a PatchSet, usize)) -> Self {
        let titles = set.mails.values().map(|mail| Label::of(&mail.subject).title.to_lowercase());
        let (first, names) = (set.first(), titles.chain(set.notes("change-id")).collect());
        let is_rfc = Label::of(&first.subject).is_rfc();
        Self { set, place, sender: first.sender(), is_rfc, names }
    }

    fn hangs_under(&self, other: &Self) -> bool {
        self.set.ancestors.iter().any(|id| other.set.has(id))
    }

    fn outranks(&self, other: &Self) -> bool {
        // Somebody else's patch in the thread is a comment on the series.
        let is_comment =
            other.hangs_under(self) && self.sender != other.sender && !other.may_take_over(self);
        is_comment || self.renews(other)
    }

    /// Whether it is a whole later version, as when somebody goes on with another's series.
    fn may_take_over(&self, other: &Self) -> bool {
        let own = self.set;
        own.version > other.set.version
            && !self.names.is_disjoint(&other.names)
            && own.own().count() >= own.total.max(other.set.total)
    }

    /// A single patch under one of a series' patches may stand for that one, or for all.
    fn may_be_part_of(&self, other: &Self) -> bool {
        let (own, old) = (self.set, other.set);
        let above = own.ancestors.iter().find_map(|id| old.mails.iter().find(|it| it.1.id == *id));
        own.total == 1 && old.total > 1 && above.is_some_and(|it| *it.0 > 0)
    }

    /// Whether it is a later version of the other.
    fn renews(&self, other: &Self) -> bool {
        let (own, old) = (self.set, other.set);
        let (is_alike, is_same_sender) =
            (!self.names.is_disjoint(&other.names), self.sender == other.sender);
        let is_in_thread =
            self.hangs_under(other) || own.ancestors.iter().any(|id| old.ancestors.contains(id));
        let is_clearly_earlier =
            own.date() < old.date() && own.date().abs_diff(old.date()) > ONE_POSTING;
        let is_later = self.hangs_under(other) || self.place > other.place;
        match own.version.cmp(&old.version) {
            _ if other.hangs_under(self) || self.may_be_part_of(other) => false,
            _ if !is_same_sender && self.hangs_under(other) => false,
            Ordering::Greater => {
                !is_clearly_earlier
                    && (is_alike || (is_same_sender && is_in_thread))
                    && !(self.is_rfc && !other.is_rfc && !is_later)
            }
            _ if !is_same_sender || !is_later => false,
            // A series that leaves its RFC behind starts again at v1.
            _ if other.is_rfc && !self.is_rfc => is_alike || is_in_thread,
            Ordering::Equal => {
                self.names.is_superset(&other.names)
                    || (is_alike && (own.total > 1 || old.total == 1))
            }
            Ordering::Less => is_alike && self.hangs_under(other),
        }
    }
}
