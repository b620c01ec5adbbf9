//! One version of a patch series, put together from mails that come in any order.

use std::collections::{BTreeMap, BTreeSet};

use super::patch::Label;
use super::{Message, Patch};
use crate::error::{Error, Result};
use crate::{digest, text};

const MOST_MISSING_NAMED: usize = 10;

#[derive(Clone, Debug)]
pub struct PatchSet {
    pub version: u32,
    total: usize,
    /// By number, never empty. 0 is the cover letter.
    mails: BTreeMap<usize, Message>,
}

impl PatchSet {
    /// The newest come last.
    pub fn all_in(messages: &[Message]) -> Vec<Self> {
        let labelled = messages.iter().map(|message| (Label::of(&message.subject), message));
        let is_member = |(label, message): &(Label, &Message)| {
            !label.is_reply
                && (label.number == 0 || label.total > 1 || !message.patches().is_empty())
        };
        let members: Vec<(Label, &Message)> = labelled.filter(is_member).collect();
        let parents: BTreeSet<&String> = members.iter().filter_map(|it| it.1.parent()).collect();

        let tops = tops_of(&members);

        let (mut sets, mut places) = (Vec::<Self>::new(), BTreeMap::new());
        for ((label, message), top) in members.iter().zip(tops) {
            let top = &members[top];
            // Without any threading, the sender, the version and the total have to do.
            let root = match top.1.parent() {
                Some(parent) if top.0.number > 0 && label.total > 1 => Some(parent),
                _ => Some(&top.1.id).filter(|id| {
                    parents.contains(id)
                        || (label.total == 1
                            && top.0.number == 1
                            && !has_bare_cover(&members, label))
                }),
            };
            // In a file, each patch is from its author, and a series may have several.
            let sender = (root.is_none() && message.has_own_id())
                .then(|| message.from.address.to_lowercase());
            let key = (sender, label.version, label.total, root);
            let is_taken = |place: &usize| {
                sets[*place].mails.get(&label.number).is_some_and(|it| it.id != message.id)
            };
            if root.is_none() && places.get(&key).is_some_and(is_taken) {
                places.remove(&key);
            }
            let place = *places.entry(key).or_insert_with(|| {
                sets.push(Self {
                    version: label.version,
                    total: label.total,
                    mails: BTreeMap::new(),
                });
                sets.len() - 1
            });
            sets[place].mails.entry(label.number).or_insert_with(|| (*message).clone());
        }
        sets.sort_by_key(|set| set.version);
        sets
    }

    /// The set that has this mail, or else the newest.
    pub fn choose(messages: &[Message], id: Option<&str>) -> Result<Self> {
        let mut sets = Self::all_in(messages);
        if let Some(place) = id.and_then(|id| sets.iter().position(|set| set.has(id))) {
            return Ok(sets.swap_remove(place));
        }
        let newest = sets.pop().ok_or_else(|| {
            Error::input("there is no patch in it")
                .hint("make one with `git format-patch --stdout`")
        })?;
        sets.retain(|set| set.version == newest.version && set.titles() != newest.titles());
        if sets.is_empty() || id.is_some() {
            return Ok(newest);
        }
        // As `git am` takes patches that are not numbered.
        sets.push(newest.clone());
        if sets.iter().any(|set| set.total > 1) {
            return Err(Error::input(format!(
                "it holds {} series; submit one at a time",
                sets.len()
            )));
        }
        let mails = sets.into_iter().filter_map(|mut set| set.mails.remove(&1));
        let mails: BTreeMap<usize, Message> = (1..).zip(mails).collect();
        Ok(if mails.is_empty() { newest } else { Self { total: mails.len(), mails, ..newest } })
    }

    /// The patches in a reply, whatever its subject says.
    pub fn of_reply(message: &Message) -> Self {
        Self { version: 1, total: 1, mails: [(1, message.clone())].into() }
    }

    pub fn has(&self, id: &str) -> bool {
        self.mails.values().any(|mail| mail.id == id)
    }

    pub fn ids(&self) -> Vec<String> {
        self.mails.values().map(|mail| mail.id.clone()).collect()
    }

    pub fn changes_below(&self, start: &str) -> bool {
        let is_below = |line: &str| {
            ["--- a/", "+++ b/"]
                .iter()
                .any(|side| line.strip_prefix(side).is_some_and(|it| it.starts_with(start)))
        };
        self.mails.values().flat_map(Message::patches).any(|patch| patch.diff.lines().any(is_below))
    }

    /// The cover letter, or else the first patch that has come.
    pub fn first(&self) -> Message {
        self.mails.values().next().cloned().unwrap_or_default()
    }

    pub fn title(&self) -> String {
        text::shorten(&Label::of(&self.first().subject).title, 200)
    }

    fn titles(&self) -> Vec<String> {
        self.mails.values().map(|mail| Label::of(&mail.subject).title).collect()
    }

    /// The words of its subject's brackets.
    pub fn words(&self) -> Vec<String> {
        Label::of(&self.first().subject).words
    }

    /// Equal for the versions of one series.
    pub fn line(&self) -> String {
        let name = self.notes("change-id").pop().unwrap_or_else(|| self.title().to_lowercase());
        digest::of_value(&(self.first().from.address.to_lowercase(), name))
    }

    pub fn notes(&self, name: &str) -> Vec<String> {
        self.mails.values().flat_map(|mail| mail.notes(name)).collect()
    }

    /// Its patches reply to a mail that is not here, which may name their base.
    pub fn may_lack_cover(&self) -> bool {
        let first = self.first();
        !self.mails.contains_key(&0) && first.parent().is_some() && first.subject.contains('/')
    }

    pub fn patches(&self) -> Result<Vec<Patch>> {
        let missing = (1..=self.total).filter(|number| !self.mails.contains_key(number));
        let missing: Vec<String> =
            missing.take(MOST_MISSING_NAMED + 1).map(|it| format!("{it}/{}", self.total)).collect();
        if !missing.is_empty() {
            let more = if missing.len() > MOST_MISSING_NAMED { " and more" } else { "" };
            let missing = missing[..missing.len().min(MOST_MISSING_NAMED)].join(", ");
            return Err(Error::input(format!("the series is not whole: it lacks {missing}{more}")));
        }
        Ok(self.mails.range(1..).flat_map(|(_, mail)| mail.patches()).collect())
    }
}

/// For each mail, the place of the earliest of its series that it hangs under.
fn tops_of(members: &[(Label, &Message)]) -> Vec<usize> {
    let by_id: BTreeMap<&String, usize> = members.iter().map(|it| &it.1.id).zip(0..).collect();
    let mut tops: Vec<usize> = (0..members.len()).collect();
    let mut parents_first = tops.clone();
    parents_first.sort_by_key(|&place| members[place].0.number);
    for place in parents_first {
        let (label, message) = &members[place];
        if let Some(&parent) = message.parent().and_then(|id| by_id.get(id))
            && let above = &members[parent].0
            && (above.version, above.total) == (label.version, label.total)
            && above.number < label.number
        {
            tops[place] = tops[parent];
        }
    }
    tops
}

/// As `git format-patch --cover-letter -1` writes it: without threading.
fn has_bare_cover(members: &[(Label, &Message)], like: &Label) -> bool {
    let is_cover = |(label, _): &(Label, &Message)| {
        (label.number, label.total, label.version) == (0, 1, like.version)
    };
    members.len() == 2 && members.iter().any(is_cover)
}
