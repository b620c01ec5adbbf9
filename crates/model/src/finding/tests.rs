use super::event::Event;
use super::fingerprint::{Fingerprint, Likeness};
use super::lifecycle::{is_recovered, share_of};
use super::mentions::Mentions;
use super::state::plain_effect;
use crate::id::RequestId;
use crate::samples;

#[test]
fn trailers_are_read_as_people_write_them() {
    let mentions = Mentions::of(
        "Fixes: 0000000 in a subject is none\n\n\
         [ Upstream commit ABCDEF0123456789 ]\n\
         This reverts commit 1234567890ab.\n\
         commit 7654321 was slow, and fixes: nothing\n\
         Fixes: 54a4f0239f2e (\"KVM: use \"x\" (twice)\")\r\n\
         fixes: commit 54a4f02\n\
         Fixes: defaced\u{e9} 123\n\
         Closes: <https://lore.kernel.org/r/abc%40example.org/> # a note\n",
    );
    let expected = Mentions {
        fixes: vec![
            ("54a4f0239f2e".into(), Some("KVM: use \"x\" (twice)".into())),
            ("54a4f02".into(), None),
        ],
        closes: vec!["https://lore.kernel.org/r/abc@example.org".into()],
        reverts: vec!["1234567890ab".into()],
        upstream: Some("abcdef0123456789".into()),
    };
    assert_eq!(mentions, expected);
    let stable =
        Mentions::of("s\n\nThis reverts commit 1111111 which is\ncommit 2222222 upstream.");
    assert_eq!((stable.reverts, stable.upstream), (vec!["1111111".into(), "2222222".into()], None));
    assert_eq!(Mentions::of(&format!("s\n\nFixes: {}", "a".repeat(65))), Mentions::default());
    assert_eq!(Mentions::of("s\n\ncommit 1234567 upstream.").upstream.unwrap(), "1234567");
}

#[test]
fn a_subject_makes_kin_only_with_the_same_author_and_a_file_in_common() {
    let print = |author: &str, patch: &str, path: &str| Fingerprint {
        author: author.into(),
        subject: "fix a typo".into(),
        patch: patch.into(),
        paths: vec![path.into()],
        ..Fingerprint::default()
    };
    let like = |other| print("a", "1", "x.c").likeness(&other, &Mentions::default());
    assert_eq!(like(print("b", "1", "x.c")), Some(Likeness::PatchId));
    assert_eq!(like(print("A", "2", "x.c")), Some(Likeness::AuthorAndSubject));
    assert_eq!([like(print("a", "2", "y.c")), like(print("b", "2", "x.c"))], [None; 2]);
}

#[test]
fn most_of_a_loss_is_not_all_of_it() {
    let judged = |factor| samples::result("a", "m", factor).judgement;
    let is_fixed = |loss: f64, gain: f64| {
        let share = share_of(&judged(gain), &judged(loss)).unwrap();
        is_recovered(1.0 + share, &judged(loss), 1.0)
    };
    assert!(is_fixed(0.90, 1.11) && is_fixed(0.90, 1.105) && is_fixed(0.90, 1.3));
    assert!(!is_fixed(0.90, 1.08) && !is_fixed(0.90, 1.0) && !is_fixed(0.988, 1.0));
}

#[test]
fn people_are_told_shares_of_the_plain_difference() {
    // Good 100, bad 50, and 75 with the fix.
    let (step, fix) = (0.5_f64.ln(), 1.5_f64.ln());
    assert!((plain_effect(fix / step, step) + 0.5).abs() < 1e-12);
    let (request, commit, patch, share) = (RequestId(1), "f".into(), String::new(), fix / step);
    let event = Event::Measured {
        request,
        commit,
        patch,
        change_pct: 50.0,
        share,
        has_floor: false,
        tree: None,
    };
    assert_eq!(event.to_string(), "f takes back 50% of the change: +50.0% in request 1");
}
