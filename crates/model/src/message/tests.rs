use super::command::{Command, NamedCommit};
use super::label::Label;
use super::mbox::messages_in;
use super::parsed::{MAX_MESSAGE_BYTES, Message, made_up_id};
use super::patch_set::PatchSet;
use super::person::Person;
use super::proof::{Credentials, new_token};

const DIFF: &str = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n";

fn parse(headers: &str, body: &[u8]) -> (Message, Credentials) {
    let head = format!("From: A <a@mail.example.org>\nMessage-ID: <m@example.org>\n{headers}\n");
    Message::parse(&[head.as_bytes(), body].concat()).unwrap()
}

fn command(text: &str) -> Option<Result<Command, String>> {
    Command::in_text(text)
}

fn fix(hash: Option<&str>, subject: Option<&str>) -> Option<Result<Command, String>> {
    let (hash, subject) = (hash.map(String::from), subject.map(String::from));
    Some(Ok(Command::Fix(NamedCommit { hash, subject })))
}

#[test]
fn a_fix_is_named_in_the_usual_ways() {
    let (hash, subject) = (Some("abcdef123456"), Some("mm: be quick"));
    for (written, named) in [
        ("ABCDEF123456", fix(hash, None)),
        ("abcdef123456, now in my tree", fix(hash, None)),
        ("commit abcdef123456", fix(hash, None)),
        ("abcdef123456 (\"mm: be quick\")", fix(hash, subject)),
        ("commit abcdef123456 (“mm: be quick”)", fix(hash, subject)),
        ("https://git.example.org/linux.git/commit/?id=abcdef123456", fix(hash, None)),
        ("\"mm: be quick\"", fix(None, subject)),
        ("[PATCH v2] mm: be quick", fix(None, subject)),
    ] {
        assert_eq!(command(&format!("#slowhound fix {written}")), named, "{written}");
    }
}

#[test]
fn a_command_may_be_wrapped_but_not_quoted() {
    let test = Some(Ok(Command::Test(Some(("https://example.org/l.git".into(), "fix".into())))));
    assert_eq!(command("#slowhound test https://example.org/l.git fix\nThanks"), test);
    assert_eq!(command("#Slowhound: test\n<https://example.org/l.git>\nfix\n"), test);
    assert_eq!(command("#slowhound\u{a0}test:\nThanks a lot\n"), Some(Ok(Command::Test(None))));
    assert_eq!(
        command("#slowhound accept it closes\na hole\n\nBye"),
        Some(Ok(Command::Accept("it closes a hole".into())))
    );

    assert_eq!(command("#slowhound mute\nme too"), Some(Ok(Command::MuteFinding)));
    let wrapped = "#slowhound fix futex: avoid taking the hash bucket lock in the\nuncontended case\nThanks,\nJ";
    let subject = "futex: avoid taking the hash bucket lock in the uncontended case";
    assert_eq!(command(wrapped), fix(None, Some(subject)));
    for text in [
        "> #slowhound mute",
        "Use #slowhound mute",
        "You could write\n\n    #slowhound invalid\n\nbut do not.",
        "#slowhounds mute",
        "Hi\n-----Original Message-----\n#slowhound mute",
        "diff --git a/f b/f\n #slowhound mute\n+#slowhound mute",
    ] {
        assert_eq!(command(text), None, "{text}");
    }
    let problem = |text| command(text).unwrap().unwrap_err();
    assert!(problem("#slowhound tset").contains("did you mean `test`"));
    assert!(problem("#slowhound mute\n#slowhound dup 3").contains("several commands"));
    assert!(problem("#slowhound fix \"\"").contains("the hash or the subject"));
    assert!(problem("#slowhound accept\n\nBye").contains("reason"));
}

#[test]
fn text_is_decoded_and_unflowed() {
    let headers = "Content-Type: text/plain; charset=iso-8859-1; format=flowed\nContent-Transfer-Encoding: quoted-printable\n";
    let body = b"> #slowhound invalid a=20\n> b\n#slowhound accept Gr=F6=DFe=20\nmatters\n\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n  a\n =20\n-b\n+c\n";
    let message = parse(headers, body).0;
    assert_eq!(command(&message.text), Some(Ok(Command::Accept("Größe matters".into()))));
    assert!(DIFF.ends_with(&message.patches()[0].diff), "{}", message.text);

    let japanese =
        parse("Content-Type: text/plain; charset=Shift_JIS\n", b"\x92\x78\x82\xa2\r\n").0;
    assert_eq!(japanese.text, "遅い\n");
    let html = parse("Content-Type: text/html\n", b"<div>Hi</div><div>#slowhound mute</div>x<BLOCKQUOTE class=q>No<blockquote>a</blockquote><br>#slowhound invalid</blockquote>").0;
    assert_eq!(command(&html.text), Some(Ok(Command::MuteFinding)));
}

#[test]
fn a_patch_may_be_attached_in_base64_with_its_own_author() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let file = format!(
        "From 0123 Mon Sep 17 00:00:00 2001\nFrom: B <b@example.org>\nSubject: [PATCH] pipe: mend\n it\n\nFrom now on.\n---\n{DIFF}"
    );
    let body = format!(
        "--x\n\n#slowhound test\n--x\nContent-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n{}\n--x--\n",
        BASE64_STANDARD.encode(file)
    );
    let message =
        parse("Subject: Re: slow\nContent-Type: multipart/mixed; boundary=x\n", body.as_bytes()).0;
    let [patch] = &message.patches()[..] else { panic!("{message:?}") };
    let found = [&patch.author.address, &patch.title, &patch.description, &patch.diff];
    assert_eq!(found, ["b@example.org", "pipe: mend it", "From now on.\n", DIFF]);
}

#[test]
fn bounces_and_robots_are_automatic_but_a_lists_copy_is_not() {
    let is_automatic = |header: &str| parse(&format!("{header}\n"), b"x").0.is_automatic;
    for header in [
        "Auto-Submitted: auto-replied",
        "Return-Path: <>",
        "X-Autoreply: yes",
        "Content-Type: multipart/report; boundary=x",
    ] {
        assert!(is_automatic(header), "{header}");
    }
    assert!(!is_automatic("Auto-Submitted: no"));
    assert!(!is_automatic("Precedence: bulk\nList-Id: <l.example.org>"));
}

#[test]
fn only_the_labs_server_vouches_and_only_for_the_senders_own_domain() {
    let is_signed = |results: &str| {
        parse(&format!("Authentication-Results: {results}\n"), b"x").1.is_signed("mx.lab")
    };
    assert!(is_signed(
        "mx.lab;\n dkim=pass (2048-bit key; secure) header.d=example.org header.s=a"
    ));
    // As OpenDMARC writes its own above OpenDKIM's.
    let two = |dmarc| {
        format!(
            "mx.lab; dmarc={dmarc}\nAuthentication-Results: \"mx.lab\"; dkim=pass header.d=\"example.org\""
        )
    };
    assert!(is_signed(&two("pass")) && !is_signed(&two("fail")));
    assert!(is_signed(
        "MX.lab 1; spf=none; dkim=fail header.d=list.org; dkim=pass header.i=@mail.example.org"
    ));
    for results in [
        "mx.lab.evil; dkim=pass header.d=example.org",
        "mx.lab; dkim=pass header.d=evil.org; dkim=fail header.d=example.org",
        "mx.lab; dkim=pass header.d=ample.org",
        "mx.lab; dkim=pass header.d=org",
        "mx.lab; spf=pass smtp.mailfrom=\"; dkim=pass header.d=example.org \"@evil.org",
        "mx.lab; dkim=fail (; dkim=pass header.d=example.org )",
        "mx.lab; dkim=none\nAuthentication-Results: mx.lab; dkim=pass header.d=example.org",
        "mx.lab; dkim=pass header.d=example.org\nFrom: boss@example.org",
        "mx.lab; spf=pass\nTo: bot@lab\nAuthentication-Results: mx.lab; dkim=pass header.d=example.org",
        "mx.lab; spf=pass\nReceived: by relay\nAuthentication-Results: mx.lab; dkim=pass header.d=example.org",
    ] {
        assert!(!is_signed(results), "{results}");
    }
}

#[test]
fn a_token_is_read_and_then_kept_nowhere() {
    let token = new_token(7);
    let quoted = format!("> {}\n", new_token(8));
    let (message, credentials) =
        parse(&format!("To: bot+{token}@example.org\n"), quoted.as_bytes());
    assert_eq!(credentials.tokens, [token]);
    assert_eq!(message.recipients, ["bot@example.org"]);
    assert!(!format!("{message:?}").contains("shtoken"));
}

#[test]
fn a_token_is_exposed_by_what_other_recipients_get() {
    let token = new_token(7);
    let is_exposed = |headers: &str| {
        parse(&headers.replace("TOKEN", &token), b"x").1.exposed("bot@lab").count() == 1
    };
    assert!(is_exposed("To: bot+TOKEN@lab, list@example.org\n"));
    assert!(is_exposed("To: bot@lab\nCc: list@example.org\nX-Slowhound-Token: TOKEN\n"));
    assert!(!is_exposed("To: bot@lab\nX-Slowhound-Token: TOKEN\n"));
    assert!(!is_exposed("To: list@example.org\nBcc: bot+TOKEN@lab\n"));
}

#[test]
fn prefixes_in_all_their_spellings() {
    let read = |subject| {
        let Label { version, number, total, is_reply, words, title } = Label::of(subject);
        format!("v{} {number}/{total} {is_reply} {} {title}", version.unwrap_or(1), words.join(","))
    };
    assert_eq!(read("[PATCH v6,19/24] mm: a [b]"), "v6 19/24 false  mm: a [b]");
    assert_eq!(read("[RFC][PATCHv3 net-next 00/12] a"), "v3 0/12 false rfc,net-next a");
    assert_eq!(read("[PATCH [RESEND] V2] a"), "v2 1/1 false resend a");
    assert_eq!(read("AW: Re: [PATCH 2/3] a"), "v1 2/3 true  a");
    assert_eq!(read("mm: fix [x"), "v1 1/1 false  mm: fix [x");
}

fn mail(id: &str, parent: &str, subject: &str) -> Message {
    let (id, subject) = (id.to_owned(), subject.to_owned());
    let references = Vec::from_iter((!parent.is_empty()).then(|| parent.to_owned()));
    Message { id, references, subject, text: DIFF.to_owned(), ..Message::default() }
}

#[test]
fn a_series_lacks_more_only_if_some_are_not_named() {
    let problem = |subject: &str| {
        let set = PatchSet::choose(&[mail("a", "", subject)], None).unwrap();
        set.patches().unwrap_err().message
    };
    assert!(problem("[PATCH 11/11] last").ends_with("9/11, 10/11"));
    assert!(problem("[PATCH 12/12] last").ends_with("9/12, 10/12 and more"));
}

#[test]
fn a_thread_falls_into_its_versions_in_any_order() {
    let thread = [
        mail("2b", "2a", "[PATCH v2 2/2] two"),
        mail("1b", "1", "[PATCH 2/2] two"),
        mail("r", "1a", "Re: [PATCH 1/2] one"),
        mail("2a", "r", "[PATCH v2 1/2] one"),
        mail("1a", "1", "[PATCH 1/2] one"),
        mail("1a", "1", "[PATCH 1/2] one"),
        mail("1", "", "[PATCH 0/2] both"),
    ];
    assert_eq!(PatchSet::choose(&thread, None).unwrap().ids(), ["2a", "2b"]);
    assert_eq!(PatchSet::choose(&thread, Some("1b")).unwrap().ids(), ["1", "1a", "1b"]);
    assert!(PatchSet::choose(&thread[..6], Some("1b")).unwrap().may_lack_mails());
    let problem = PatchSet::choose(&thread[1..2], None).unwrap().patches().unwrap_err();
    assert!(problem.message.ends_with("it lacks 1/2"), "{problem}");

    let loose = [mail("a", "", "[PATCH] one"), mail("b", "", "[PATCH] two")];
    assert_eq!(PatchSet::choose(&loose, None).unwrap().ids(), ["a", "b"]);
    let by = |address: &str, subject: &str| {
        let from = Person { name: String::new(), address: address.into() };
        Message { from, ..mail(&made_up_id(subject.as_bytes()), "", subject) }
    };
    let file = [
        by("a@x", "[PATCH 1/2] one"),
        by("b@x", "[PATCH 2/2] two"),
        by("a@x", "[PATCH 1/2] other"),
    ];
    assert_eq!(
        PatchSet::choose(&file[..2], None).unwrap().patches().unwrap()[1].author.address,
        "b@x"
    );
    assert!(PatchSet::choose(&file, None).unwrap_err().message.contains("2 series"));
    let covered = [mail("a", "", "[PATCH 0/1] why"), mail("b", "", "[PATCH 1/1] one")];
    assert_eq!(PatchSet::choose(&covered, None).unwrap().ids(), ["a", "b"]);
}

/// Each line has a mail's id, its parent's, its sender, its day and its subject.
fn thread(lines: &str) -> Vec<Message> {
    let read = |line: &str| {
        let [id, parent, sender, day, subject] = line.trim().splitn(5, ' ').collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let from = Person { name: String::new(), address: format!("{sender}@example.org") };
        let date = 86_400 * day.parse::<i64>().unwrap();
        let mut mail = Message { from, date, ..mail(id, parent.trim_matches('-'), subject) };
        mail.text.retain(|_| !id.ends_with('0'));
        mail
    };
    lines.lines().map(read).collect()
}

#[test]
fn the_series_that_is_meant_is_the_one_that_is_chosen() {
    let first =
        "a0 - ann 1 [PATCH 0/2] both\na1 a0 ann 1 [PATCH 1/2] one\na2 a0 ann 1 [PATCH 2/2] two\n";
    let after_first = |more: &str| format!("{first}{more}");
    for (lines, meant) in [
        ("a - ann 1 [RFC PATCH v3] one\nb a ann 2 [PATCH] one".into(), "b"),
        ("a - ann 1 [RFC v3] one\nb - ann 2 [PATCH] one".into(), "b"),
        ("a - ann 1 [PATCH] one\nb a bob 2 [PATCH] better".into(), "a"),
        ("a - ann 1 [PATCH] one\nb a ann 2 [PATCH] one".into(), "b"),
        (after_first("b a2 bob 2 [PATCH] better"), "a1 a2"),
        (after_first("b a2 bob 2 [PATCH 2/2] two"), "a1 a2"),
        (after_first("b a2 ann 2 Re: [PATCH 2/2] two"), "a1 a2"),
        (after_first("b a2 ann 2 [PATCH v2 2/2] two"), "a1 b"),
        (after_first("b a2 ann 2 [PATCH v2] two"), "a1 b"),
        (after_first("b a2 ann 2 [PATCH v2 2/2] two\nc a1 ann 3 [PATCH v2 1/2] one"), "c b"),
        (after_first("b a0 ann 2 [PATCH 3/2] three"), "a1 a2 b"),
        (after_first("b a0 bob 2 [PATCH 3/2] three"), "a1 a2"),
        (after_first("b a0 bob 2 [PATCH v2 3/2] three"), "a1 a2"),
        (after_first("b a2 bob 2 [PATCH v2] two"), "a1 a2"),
        (after_first("b a2 bob 2 [PATCH v2 2/2] two"), "a1 a2"),
        (after_first("b a1 ann 2 [PATCH v2] one"), "b a2"),
        (after_first("b a0 ann 2 [PATCH v2] squashed"), "b"),
        (
            after_first(
                "b0 a0 ann 2 [PATCH v2 0/2] both\nb1 b0 ann 2 [PATCH 1/2] one\nb2 b0 ann 2 [PATCH 2/2] two",
            ),
            "b1 b2",
        ),
        (
            after_first(
                "b0 - ann 2 [PATCH 0/2] both\nb1 b0 ann 2 [PATCH 1/2] one\nb2 b1 ann 2 [PATCH 2/2] two",
            ),
            "b1 b2",
        ),
        (
            after_first(
                "b1 a2 ann 2 [list] [PATCHv2 net 1 of 2] one\nb2 b1 ann 2 [list] [PATCHv2 net 2 of 2] two",
            ),
            "b1 b2",
        ),
    ] {
        let set = PatchSet::choose(&thread(&lines), None)
            .unwrap_or_else(|error| panic!("{lines}\n{error}"));
        let ids: Vec<&str> = set.mails.range(1..).map(|it| &*it.1.id).collect();
        assert_eq!((&*ids.join(" "), set.patches().unwrap().len()), (meant, ids.len()), "{lines}");
    }
}

#[test]
fn a_thread_that_leaves_a_doubt_is_refused() {
    for (lines, cause) in [
        ("a - ann 1 [RFC PATCH v3] one\nb - ann 9 [PATCH] renamed", "2 series"),
        ("a - ann 1 [PATCH] one\nb a bob 9 [PATCH v2] one", "2 series"),
        (
            "a - ann 1 [PATCH 1/2] one\nb a ann 1 [PATCH 2/2] two\nc b ann 2 [PATCH v2] renamed",
            "2 series",
        ),
        ("a - ann 1 [PATCH 1/2] one\nb a bob 2 [PATCH 2/2] mine", "lacks 2/2"),
    ] {
        let refusal =
            PatchSet::choose(&thread(lines), None).and_then(|it| it.patches()).unwrap_err();
        assert!(refusal.message.contains(cause), "{lines}\n{refusal}");
    }
}

#[test]
fn a_series_that_is_sent_again_under_its_first_patch_is_a_series_of_its_own() {
    let mails = thread(
        "a - ann 1 [PATCH 1/2] one\nb a ann 1 [PATCH 2/2] two\nc a ann 2 [PATCH 1/2] one\nd c ann 2 [PATCH 2/2] two",
    );
    assert_eq!(
        [Some("a"), None].map(|id| PatchSet::choose(&mails, id).unwrap().ids()),
        [["a", "b"], ["c", "d"]]
    );
}

#[test]
fn no_cut_of_a_mail_makes_a_reader_panic() {
    let whole = format!(
        "From x 00:00:00\nFrom: é <a@b>\nSubject: Ré: [PATCH 1/99999999999] é\nDate: 1 Jan 99999\nContent-Type: text/plain; format=flowed; delsp=yes\n\n#slowhound fix é \n>é \nFrom: <é>\n{DIFF}"
    );
    let mut patches = 0;
    for end in 0..=whole.len() {
        let messages = messages_in(&whole.as_bytes()[..end]).unwrap();
        messages.iter().for_each(|message| drop(command(&message.text)));
        patches += PatchSet::all_in(&messages).iter().filter(|set| set.patches().is_err()).count();
        patches += messages.iter().flat_map(Message::patches).count();
    }
    assert!(patches > 0);
}

#[test]
fn an_mbox_has_at_most_ten_thousand_mails() {
    let mbox = |count| "From x 00:00:00\nFrom: a@b\n\n".repeat(count);
    assert_eq!(messages_in(mbox(10_000).as_bytes()).unwrap().len(), 10_000);
    assert!(messages_in(mbox(10_001).as_bytes()).unwrap_err().message.contains("limit of 10000"));
}

#[test]
fn a_large_patch_in_an_mbox_keeps_its_diff() {
    let diff = format!("--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n+{}\n", "x".repeat(MAX_MESSAGE_BYTES));
    let mbox = format!("From: a@example.org\nSubject: [PATCH] large\n\n{diff}");
    assert!(messages_in(mbox.as_bytes()).unwrap()[0].patches()[0].diff == diff);
}
