//! What strangers write: mail, patch series, bundles, commit messages and `MAINTAINERS`.

use slowhound_model::bundle::{Bundle, HEADER};
use slowhound_model::finding::Mentions;
use slowhound_model::message::{Command, Message, PatchSet, Person, messages_in};
use slowhound_model::text;
use slowhound_service::mail::maintainers::{Maintainers, signers_in};

use super::lab_files::CATALOG;
use super::{accepted, assert_one_line, samples, withstands_damage};

fn assert_fit_for_a_header(person: &Person) {
    assert_one_line(&person.name);
    assert_one_line(&person.address);
}

#[test]
fn replies() {
    withstands_damage(&samples("tests/samples/*.eml"), |_, bytes| {
        let Some((message, credentials)) = Message::parse(bytes) else { return false };
        let _ = (credentials.is_signed("mx.example.org"), PatchSet::of_reply(&message).patches());
        assert_fit_for_a_header(&message.from);
        let headers = message.references.iter().chain(&message.recipients);
        headers.chain([&message.id, &message.subject]).for_each(|it| assert_one_line(it));
        matches!(Command::in_text(&message.text), Some(Ok(_)))
    });
}

#[test]
fn patch_series() {
    withstands_damage(&samples("tests/samples/series.mbox"), |_, bytes| {
        let set = accepted(messages_in(bytes).and_then(|all| PatchSet::choose(&all, None)));
        let Some(set) = set else { return false };
        assert_one_line(&set.title());
        let _ = (set.line(), set.words(), set.notes("base-commit"), set.changes_below("mm/"));
        let Some(patches) = accepted(set.patches()) else { return false };
        for patch in &patches {
            assert_fit_for_a_header(&patch.author);
            assert_one_line(&patch.title);
            assert!(!patch.diff.is_empty());
        }
        !patches.is_empty()
    });
}

#[test]
fn bundles() {
    let file = samples("tests/samples/bundle.json").remove(0);
    let header = Bundle::read(&file).unwrap().to_header().unwrap();
    let report = format!("Subject: slow\n{}: {header}\n\nIt is slower.\n", HEADER);
    withstands_damage(&[file, report.into_bytes()], |_, bytes| {
        let Some(bundle) = accepted(Bundle::read(bytes)) else { return false };
        assert!(bundle.commits.iter().all(|it| text::is_hash(&it.0) && text::is_hash(&it.1)));
        let _ = bundle.risks();
        accepted(CATALOG.find(&bundle.case.suite).and_then(|it| bundle.case.check_against(it)))
            .is_some()
    });
}

#[test]
fn commit_messages() {
    withstands_damage(&samples("tests/samples/commit.txt"), |_, bytes| {
        let message = String::from_utf8_lossy(bytes);
        let (mentions, signers) = (Mentions::of(&message), signers_in(&message));
        let fixes = mentions.fixes.iter().map(|fix| &fix.0);
        let mut hashes = fixes.chain(&mentions.reverts).chain(&mentions.upstream);
        assert!(hashes.all(|hash| text::is_hash(hash)), "{mentions:?}");
        signers.iter().for_each(assert_fit_for_a_header);
        mentions.fixes.len() == 1 && signers.len() == 2
    });
}

#[test]
fn maintainers() {
    let paths = ["mm/memory.c", "drivers/net/card.c", "fs/é.c"].map(str::to_owned);
    withstands_damage(&samples("tests/samples/MAINTAINERS"), |_, bytes| {
        let file = Maintainers::parse(&String::from_utf8_lossy(bytes));
        let contacts = file.contacts(&paths, "+\tlock_get(x);\n");
        contacts.iter().for_each(|contact| assert_fit_for_a_header(&contact.person));
        contacts.len() == 6
    });
}
