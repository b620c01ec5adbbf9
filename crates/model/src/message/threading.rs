//! Sorts the mails of a thread, which come in any order, into the versions of its patch series.

use std::collections::{BTreeMap, BTreeSet};

use super::label::Label;
use super::parsed::{Message, ONE_POSTING};
use super::patch_set::PatchSet;

/// Of a mail's ancestors.
const MAX_FOLLOWED: usize = 50;

type ById<'a> = BTreeMap<&'a String, &'a Message>;

struct Member<'a> {
    label: Label,
    mail: &'a Message,
}

impl PatchSet {
    /// The oldest first.
    pub fn all_in(messages: &[Message]) -> Vec<Self> {
        let by_id: ById = messages.iter().rev().map(|it| (&it.id, it)).collect();
        let mut members: Vec<Member> =
            messages.iter().map(|mail| Member { label: Label::of(&mail.subject), mail }).collect();
        members.retain(|Member { label, mail }| {
            let is_copy =
                !std::ptr::eq(by_id[&mail.id], *mail) && by_id[&mail.id].subject == mail.subject;
            !is_copy
                && !label.is_reply
                && (label.number == 0 || label.total > 1 || !mail.patches().is_empty())
        });
        let mut sets: Vec<Self> =
            postings_of(&members, &by_id).iter().map(|it| set_of(it, &by_id)).collect();
        // In a file, dates are those of the commits, and say nothing of the order.
        if messages.iter().all(Message::has_own_id) {
            sets.sort_by_key(|set| (set.date(), set.version));
        }
        complete(&mut sets);
        sets
    }
}

/// The nearest first.
fn ancestors_of<'a>(mail: &'a Message, by_id: &ById<'a>) -> Vec<&'a String> {
    let parents = std::iter::successors(Some(mail), |it| by_id.get(it.parent()?).copied());
    let line: Vec<&Message> = parents.take(MAX_FOLLOWED).collect();
    let named = line.iter().flat_map(|it| it.references.iter().rev());
    line.iter().filter_map(|it| it.parent()).chain(named).take(2 * MAX_FOLLOWED).collect()
}

impl Member<'_> {
    fn continues(&self, above: &Self) -> bool {
        let (own, other) = (&self.label, &above.label);
        let (is_same_sender, is_late) =
            (self.mail.sender() == above.mail.sender(), own.number > own.total);
        // People give the version in the cover letter alone, or only in the patches.
        let is_unsaid = own.version.is_none() || other.version.is_none();
        let is_close = self.mail.date.abs_diff(above.mail.date) < ONE_POSTING;
        let is_same_version = own.version.unwrap_or(1) == other.version.unwrap_or(1)
            || (is_unsaid && is_same_sender && (is_close || is_late));
        is_same_version
            && own.total == other.total
            && other.number < own.number
            && (is_same_sender || !is_late)
    }
}

/// For each member, the place of the earliest of its series that it hangs under.
fn tops_of(members: &[Member], by_id: &ById) -> Vec<usize> {
    let places: BTreeMap<&String, usize> = members.iter().map(|it| &it.mail.id).zip(0..).collect();
    let mut tops: Vec<usize> = (0..members.len()).collect();
    let mut parents_first = tops.clone();
    parents_first.sort_by_key(|&place| members[place].label.number);
    for place in parents_first {
        let own = &members[place];
        // A late patch answers a review as often as it answers the series.
        let reach = if own.label.number > own.label.total { usize::MAX } else { 1 };
        let above =
            ancestors_of(own.mail, by_id).into_iter().take(reach).find_map(|id| places.get(id));
        if let Some(&above) = above.filter(|&&it| own.continues(&members[it])) {
            tops[place] = tops[above];
        }
    }
    tops
}

/// The members that were sent as one series, with those that were sent again in their place.
fn postings_of<'a, 'b>(members: &'a [Member<'b>], by_id: &ById) -> Vec<Vec<&'a Member<'b>>> {
    let parents: BTreeSet<&String> = members.iter().filter_map(|it| it.mail.parent()).collect();
    let patches: BTreeSet<&String> =
        members.iter().filter(|it| it.label.number > 0).map(|it| &it.mail.id).collect();
    let tops = tops_of(members, by_id);
    let followed: BTreeSet<usize> =
        (0..tops.len()).filter(|&it| tops[it] != it).map(|it| tops[it]).collect();
    let (mut postings, mut places) = (Vec::<Vec<&Member>>::new(), BTreeMap::new());
    // As `git format-patch --cover-letter -1` writes it: without threading.
    let has_bare_cover =
        members.len() == 2 && members.iter().any(|it| (it.label.number, it.label.total) == (0, 1));
    for (member, top) in members.iter().zip(tops) {
        let Member { label, mail } = &members[top];
        let is_late = label.number > label.total;
        // A whole series that is sent again under one of its old patches replaces none of them.
        let is_anew =
            followed.contains(&top) && mail.parent().is_some_and(|id| patches.contains(id));
        let root = match mail.parent() {
            Some(parent) if label.number > 0 && label.total > 1 && !is_late && !is_anew => {
                Some(parent)
            }
            _ => Some(&mail.id).filter(|id| {
                let is_single = label.total == 1 && label.number == 1 && !has_bare_cover;
                is_single
                    || followed.contains(&top)
                    || (parents.contains(id) && label.number == 0)
                    || (is_late && mail.parent().is_some())
            }),
        };
        // Without any threading, the sender, the version and the total have to do. In a file, each
        // patch is from its author, and a series may have several.
        let sender = (root.is_none() && mail.has_own_id()).then(|| mail.sender());
        let key = (sender, label.version.unwrap_or(1), label.total, root);
        let is_taken = |place: &usize| {
            postings[*place].iter().any(|it| it.label.number == member.label.number)
        };
        if root.is_none() && places.get(&key).is_some_and(is_taken) {
            places.remove(&key);
        }
        let place = *places.entry(key).or_insert_with(|| {
            postings.push(Vec::new());
            postings.len() - 1
        });
        postings[place].push(member);
    }
    postings
}

fn set_of(posting: &[&Member], by_id: &ById) -> PatchSet {
    let mut posting = posting.to_vec();
    posting.sort_by_key(|it| (it.label.number, it.mail.date));
    let (first, mut mails) = (posting[0], BTreeMap::new());
    for Member { label, mail } in &posting {
        // Only its own sender can replace a patch, or supply one later.
        let is_guest = !mails.contains_key(&label.number)
            && (!mail.has_own_id() || mail.was_sent_with(first.mail));
        if mail.sender() == first.mail.sender() || is_guest {
            mails.insert(label.number, (*mail).clone());
        }
    }
    // A cover letter that has no number.
    let is_cover = |it: &&&Message| {
        let label = Label::of(&it.subject);
        let is_close = it.date.abs_diff(first.mail.date) < ONE_POSTING;
        is_close
            && it.sender() == first.mail.sender()
            && !label.is_reply
            && label.total == 1
            && it.patches().is_empty()
    };
    let cover = first.mail.parent().and_then(|id| by_id.get(id)).filter(is_cover);
    if let Some(cover) = cover.filter(|_| first.label.number == 1 && first.label.total > 1) {
        mails.insert(0, (*cover).clone());
    }
    PatchSet {
        version: posting.iter().filter_map(|it| it.label.version).max().unwrap_or(1),
        total: first.label.total,
        ancestors: ancestors_of(first.mail, by_id).into_iter().cloned().collect(),
        mails,
        borrowed: BTreeSet::new(),
        others: Vec::new(),
    }
}

/// A patch that is sent again by itself, in reply to its old version, gets the rest of its series.
fn complete(sets: &mut [PatchSet]) {
    let mut homes = BTreeMap::<String, (usize, usize)>::new();
    // By set: the one that it amends, directly or not, and for that the latest amendment.
    let (mut origins, mut latest): (Vec<usize>, Vec<usize>) =
        (0..sets.len()).map(|it| (it, it)).unzip();
    for (place, set) in sets.iter().enumerate() {
        homes.extend(set.mails.iter().map(|(number, mail)| (mail.id.clone(), (place, *number))));
    }
    for place in 0..sets.len() {
        let Some(&(home, number)) =
            sets[place].ancestors.iter().find_map(|id| homes.get(id)).filter(|it| it.0 < place)
        else {
            continue;
        };
        let (own, old) = (&sets[place], &sets[latest[origins[home]]]);
        let (Some((&own_number, mail)), 1) = (own.mails.first_key_value(), own.mails.len()) else {
            continue;
        };
        let Some(replaced) = sets[home].mails.values().find(|it| homes[&it.id] == (home, number))
        else {
            continue;
        };
        let is_resent = mail.sender() == replaced.sender() && number > 0 && old.total > 1;
        let slot = match own.total == old.total {
            true if own_number > own.total => own_number,
            true if is_resent && own_number == number => number,
            false
                if is_resent
                    && own.total == 1
                    && (number > 1 || old.mails.contains_key(&0))
                    && own.title() == Label::of(&replaced.subject).title =>
            {
                number
            }
            _ => continue,
        };
        let mut mails = old.mails.clone();
        mails.insert(slot, mail.clone());
        let borrowed = mails.keys().copied().filter(|&it| it != slot).collect();
        let (version, total) = (own.version.max(old.version), old.total);
        let is_authors = mail.sender() == replaced.sender();
        sets[place] = PatchSet { version, total, mails, borrowed, ..sets[place].clone() };
        if is_authors {
            origins[place] = origins[home];
            latest[origins[home]] = place;
        }
        homes.insert(sets[place].mails[&slot].id.clone(), (place, slot));
    }
}
