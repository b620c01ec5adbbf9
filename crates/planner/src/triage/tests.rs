//! A few of the years that `make bench` lives through by the hundred, and rules that only rare
//! years need.

use slowhound_model::finding::{
    CommitInfo, Event, Finding, Lifecycle, Shown, State, StoredFinding, TipCheck,
};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::request::Origin;
use slowhound_model::samples;

use super::filing::uncovered;
use super::simulation::{Fault, Losses, Score, Year};
use super::{Facts, Lab};

fn live(is_counted: bool) {
    let mut score = Score::default();
    for seed in 1..=3 {
        score.add(Year { seed, weeks: 12, is_counted, is_harsh: false, is_traced: false }.live());
    }
    for fault in
        [Fault::Missing, Fault::LeftOpen, Fault::Innocent, Fault::FalseMail, Fault::RepeatedMail]
    {
        assert_eq!(score.count(fault), 0, "{:#?}", score.faults);
    }
    let Losses { found, owed, .. } = score.plain;
    assert!(found >= 5 && owed <= 1 && score.mended >= 2, "{score:?}");
}

#[test]
fn a_counted_lab_loses_no_loss_and_says_nothing_false() {
    live(true);
}

#[test]
fn a_noisy_lab_loses_no_loss_and_says_nothing_false() {
    live(false);
}

/// Of 5%.
fn loss_in(candidates: &[&str], tree: &str) -> Finding {
    let shown = Shown::Culprit(samples::culprit("a", "0", candidates));
    let origin = Origin { tree: tree.into(), branch: "master".into(), base_release: "v1".into() };
    let (hash, [subject, author_name, author_email]) = (candidates[0].into(), Default::default());
    let commits = vec![CommitInfo { hash, subject, author_name, author_email }];
    let finding = Finding::new(&samples::bisection("1:0", &["a"]), shown, commits).unwrap();
    Finding { origin: Some(origin), ..finding }
}

fn stored(finding: Finding, events: &[Event]) -> StoredFinding {
    let (id, request, lifecycle) = (FindingId(1), RequestId(1), Lifecycle::of(events));
    StoredFinding { id, request, finding, seen_again: Vec::new(), history: Vec::new(), lifecycle }
}

#[test]
fn a_part_of_a_mailed_range_is_mailed_only_if_that_tells_somebody_something() {
    let is_due = |part: &Finding, events_of_range: &[Event]| {
        let range = stored(loss_in(&["1", "2", "3"], "mm"), events_of_range);
        let covered = Event::Covered { request: part.request, version: String::new() };
        let mut part = StoredFinding { id: FindingId(2), ..stored(part.clone(), &[covered]) };
        uncovered(&part, &[range, part.clone()]).iter().for_each(|it| part.lifecycle.take(it));
        assert_eq!(part.lifecycle.covered.len() + part.lifecycle.withheld.len(), 1);
        part.lifecycle.covered.is_empty()
    };
    let part = loss_in(&["1", "2"], "mm");
    assert!(!is_due(&part, &[]));
    for news in [loss_in(&["2"], "mm"), loss_in(&["3", "4"], "mm"), loss_in(&["1", "2"], "net")] {
        assert!(is_due(&news, &[]));
    }
    let mut worse = part.clone();
    let Shown::Culprit(culprit) = &mut worse.shown else { unreachable!() };
    culprit.result.judgement.change_pct = -20.0;
    assert!(is_due(&worse, &[]));
    let (version, reason) = (String::new, String::new);
    let withheld =
        |id| [Event::Withheld { request: RequestId(id), version: version(), reason: reason() }];
    // The second is a later sighting of a range that has had its mail.
    assert!(is_due(&part, &withheld(1)) && !is_due(&part, &withheld(2)));
    for end in [State::Fixed, State::Dropped, State::Duplicate] {
        assert!(is_due(&part, &[Event::move_to(end, String::new(), None)]));
    }
}

#[test]
fn a_rest_that_was_let_pass_reopens_a_finding_only_when_it_grows() {
    let year = Year { seed: 1, weeks: 0, is_counted: true, is_harsh: false, is_traced: false };
    let (facts, commit) = (Facts::default(), "2".into());
    let lab = Lab { settings: &year, facts: &facts, now: 0 };
    let (request, patches, hashes) = (RequestId(2), Vec::new(), Vec::new());
    let check = TipCheck {
        request,
        commit,
        patches,
        hashes,
        left: 0.1,
        is_gone: true,
        may_have_moved: false,
        level: None,
    };
    let events =
        [Event::AtTip { check, tree: None }, Event::move_to(State::Fixed, String::new(), None)];
    let tolerated = |events| lab.tolerated_rest(&stored(loss_in(&["1"], "mm"), events));
    assert_eq!(tolerated(&events[..1]), None);
    // Up to `min_effect`, which is a fifth of this loss.
    assert!(tolerated(&events).is_some_and(|it| (0.18..0.21).contains(&it)));
}
