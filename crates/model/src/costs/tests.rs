use super::*;

/// Each stack with its instructions for one of 1,000 operations.
fn costs(stacks: &[(&str, f64)]) -> Costs {
    let mut costs = Costs { operations: 1000.0, ..Costs::default() };
    for (stack, cost) in stacks {
        let mut caller = None;
        for name in stack.split(';') {
            let (symbol, is_timer) = (costs.symbols.len(), stack.starts_with("tick"));
            costs.symbols.push(Symbol { name: name.into(), ..Symbol::default() });
            costs.frames.push(Frame { caller, symbol, instructions: 0, is_timer });
            caller = Some(costs.frames.len() - 1);
        }
        costs.frames.last_mut().unwrap().instructions = (1000.0 * cost) as u64;
    }
    costs
}

fn hunk(old: (u32, u32), new: (u32, u32)) -> Hunk {
    Hunk { old_start: old.0, old_lines: old.1, new_start: new.0, new_lines: new.1 }
}

fn line(file: &str, line: u32, own: f64, called: f64) -> LineCost {
    let locations = vec![Location { file: file.into(), line, function: "f".into() }];
    LineCost { locations, own, called }
}

#[test]
fn only_what_has_moved_is_listed() {
    let pair = |slab: f64| {
        let common = [("sys;copy", 800.0)];
        let base = [("sys;write", 142.0), ("sys;slab", 400.0), ("exec", 100.0), ("tick", 30.0)];
        let head = [
            ("sys;write", 142.0),
            ("sys;write;write.part.0", 3.0),
            ("sys;write;lock", 82.0),
            ("sys;slab", slab),
            ("exec", 105.8),
            ("tick", 90.0),
        ];
        [costs(&[&common[..], &base].concat()), costs(&[&common[..], &head].concat())]
    };
    let pairs = [408.0, 403.0, 411.0].map(pair);
    let change = CostChange::of("case", &pairs, Some(&["write".into(), "copy".into()].into()));
    let gained = change.profile.gained.iter();
    let gained = gained.map(|it| (&*it.function, it.growth(), it.changed, it.callers.join(" ")));
    assert_eq!(
        Vec::from_iter(gained),
        [("lock", 82.0, false, "write sys".into()), ("write", 3.0, true, "sys".into())]
    );
    assert_eq!(change.profile.lost, []);
    let operation = change.profile.operation.unwrap();
    assert_eq!((operation.base_per_op, operation.head_timer_per_op), (1442.0, 90.0));
    let drawn: f64 = change.stacks.iter().map(|it| it.base).sum();
    assert_eq!(drawn, 1442.0 + 30.0);
    assert!(CostChange::folded(&pairs).contains("\nsys;write;lock 0.000 82.000\n"));
}

#[test]
fn lines_follow_a_diff() {
    let hunks = [hunk((2, 0), (3, 4)), hunk((5, 2), (8, 0)), hunk((9, 1), (11, 2))];
    let after = [2, 3, 4, 5, 6, 7, 9, 10].map(|line| line_after(&hunks, line).unwrap_or(0));
    assert_eq!(after, [2, 7, 8, 0, 0, 9, 0, 13]);

    let base = [line("a.c", 3, 50.0, 0.0), line("a.c", 5, 9.0, 0.0)];
    let head = [line("a.c", 7, 50.0, 0.0), line("a.c", 3, 84.0, 0.0)];
    let diff = [("a.c".to_owned(), hunks.to_vec())].into();
    let changes = line_changes([&base, &head], &diff, 75.0);
    assert_eq!(Vec::from_iter(changes.iter().map(|it| (it.line, it.head_per_op))), [(3, 84.0)]);
    assert!(line_changes([&base, &head], &diff, -9.0)[0].removed);
}

#[test]
fn an_instruction_has_its_row_and_a_call_its_callees() {
    let block = Block { offset: 4, sizes: "235".into(), runs: 2000, called: 70_000 };
    let symbols = vec![Symbol { name: "f.cold".into(), size: 16, blocks: vec![block] }];
    let costs = Costs { operations: 1000.0, symbols, ..Costs::default() };
    let rows = [(0, 1), (4, 2), (9, 3)].map(|it| (it.0, line("a.c", it.1, 0.0, 0.0).locations));
    let lines = LineCost::all_in([&costs].into_iter(), |_| rows.to_vec());
    assert_eq!(lines["f"], [line("a.c", 2, 4.0, 0.0), line("a.c", 3, 2.0, 70.0)]);
}

#[test]
fn a_gain_hides_no_commit_and_moved_work_is_nobodys() {
    let base = [("read", 100.0), ("write", 400.0), ("open", 500.0)];
    let head = [
        ("read", 101.0),
        ("read;audit", 59.0),
        ("write", 340.0),
        ("open", 200.0),
        ("open;helper", 300.0),
    ];
    let by_function = |all: &[(&str, &str, u32)]| {
        BTreeMap::from_iter(all.iter().map(|it| (it.0.into(), vec![line(it.1, it.2, 1.0, 0.0)])))
    };
    let before = by_function(&[("write", "w.c", 5), ("open", "o.c", 5)]);
    let after = by_function(&[("read", "r.c", 15), ("helper", "o.c", 5)]);
    let edit = |commit, file: &str, own, later: &[Hunk]| {
        Edit::of(commit, file.into(), &[own], [&[], later])
    };
    let edits = [
        edit(1, "r.c", hunk((4, 0), (5, 1)), &[hunk((0, 0), (1, 10))]),
        edit(2, "w.c", hunk((5, 1), (4, 0)), &[]),
        edit(3, "o.c", hunk((5, 1), (5, 1)), &[]),
        edit(4, "r.c", hunk((0, 0), (1, 10)), &[]),
    ];
    let changed = BTreeSet::from_iter(before.keys().chain(after.keys()).cloned());
    let hints =
        blame("case", &[[costs(&base), costs(&head)]], [&before, &after], &changed, &edits, 0.01);
    let mut leads = Vec::from_iter(hints.leads.iter().map(|it| (it.commit, rounded(it.growth))));
    leads.sort_by_key(|it| it.0);
    assert_eq!(leads, [(1, 0.06), (2, -0.06)]);
    assert_eq!(hints.on_path, [1, 2, 3]);
}

#[test]
fn a_function_has_grown_only_beyond_its_own_spread() {
    let digest = |slab, write| costs(&[("slab", slab), ("write", write), ("rest", 500.0)]).digest();
    let base = [digest(400.0, 100.0), digest(410.0, 100.0)];
    let has_grown = |now| has_grown([&base, &base, &[now]], 0.01);
    assert!(has_grown(digest(385.0, 115.0)));
    assert!(!has_grown(digest(430.0, 105.0)));
}

#[test]
fn a_commit_answers_for_the_work_that_it_defers() {
    let base = costs(&[("open", 800.0), ("close", 20.0), ("close;release", 180.0)]);
    let later = [("exit;task_work", 50.0), ("exit;task_work;release", 180.0)];
    let head =
        costs(&[&[("open", 800.0), ("close", 20.0), ("close;defer", 20.0)], &later[..]].concat());
    let lines =
        |called| BTreeMap::from([("close".to_owned(), vec![line("open.c", 9, 1.0, called)])]);
    let edits = [Edit::of(7, "open.c".into(), &[hunk((9, 1), (9, 1))], [&[], &[]])];
    let changed = ["close".to_owned()].into();
    let hints =
        blame("case", &[[base, head]], [&lines(180.0), &lines(20.0)], &changed, &edits, 0.01);
    let [Lead { commit: 7, growth }] = hints.leads[..] else { panic!("{hints:?}") };
    assert!((growth - 0.07).abs() < 1e-9, "{growth}");
}

#[test]
fn deferred_work_is_not_that_of_the_commits_whose_code_it_passes_through() {
    let common = [("open", 700.0), ("close", 20.0), ("exit", 99.0)];
    let base = [("close;release", 180.0), ("exit;resume", 1.0)];
    let head = [("exit;release", 180.0), ("exit;resume", 50.0)];
    let pair = [(base, 20), (head, 1000)].map(|(own, calls)| {
        let mut costs = costs(&[&common[..], &own].concat());
        let entry = Block { offset: 0, sizes: "1".into(), runs: calls, called: 0 };
        costs.symbols.last_mut().unwrap().blocks.push(entry);
        costs
    });
    let lines = |released, resumed| {
        let own = [("close", 0.0, released), ("exit", 1.0, 0.0), ("resume", resumed, 0.0)];
        BTreeMap::from(own.map(|it| (it.0.to_owned(), vec![line(it.0, 9, it.1, it.2)])))
    };
    let (before, after) = (lines(180.0, 1.0), lines(0.0, 50.0));
    let edits = [(1, "close"), (2, "exit"), (3, "resume")]
        .map(|it| Edit::of(it.0, it.1.into(), &[hunk((9, 1), (9, 1))], [&[], &[]]));
    let changed = BTreeSet::from_iter(before.keys().cloned());
    let hints = blame("case", &[pair], [&before, &after], &changed, &edits, 0.01);
    let [Lead { commit: 1, growth }] = hints.leads[..] else { panic!("{hints:?}") };
    assert!((growth - 0.049).abs() < 1e-9, "{growth}");
}

#[test]
fn a_commit_that_only_moves_a_headers_lines_is_no_lead() {
    let pair = [100.0, 200.0].map(|it| costs(&[("read", it), ("read;lock", it)]));
    let lines = |cost| {
        let own = [("read", "read.c"), ("lock", "lock.h")];
        BTreeMap::from(own.map(|it| (it.0.to_owned(), vec![line(it.1, 9, cost, 0.0)])))
    };
    let edits = [(1, "read.c"), (2, "lock.h")]
        .map(|it| Edit::of(it.0, it.1.into(), &[hunk((9, 1), (9, 1))], [&[], &[]]));
    let changed = ["read".to_owned()].into();
    let hints = blame("case", &[pair], [&lines(100.0), &lines(200.0)], &changed, &edits, 0.01);
    assert_eq!(hints.leads, [Lead { commit: 1, growth: 1.0 }]);
}

#[test]
fn a_gain_in_the_same_function_hides_no_commit_unless_both_rewrite_one_line() {
    let leads = |at: u32| {
        let pair = [(); 2].map(|()| costs(&[("write", 1000.0)]));
        let lines = |at| BTreeMap::from([("write".to_owned(), vec![line("w.c", at, 50.0, 0.0)])]);
        let (first, second) = (hunk((5, 1), (5, 1)), hunk((at, 1), (at, 1)));
        let edits = [
            Edit::of(1, "w.c".into(), &[first], [&[], &[second]]),
            Edit::of(2, "w.c".into(), &[second], [&[first], &[]]),
        ];
        let changed = ["write".to_owned()].into();
        let hints = blame("case", &[pair], [&lines(5), &lines(at)], &changed, &edits, 0.01);
        Vec::from_iter(hints.leads.iter().map(|it| (it.commit, it.growth)))
    };
    assert_eq!(leads(20), [(1, -0.05), (2, 0.05)]);
    assert_eq!(leads(5), []);
}

#[test]
fn neither_growth_against_the_total_nor_growth_everywhere_passes_for_start_up() {
    let gained = |base: &[(&str, f64)], head: &[(&str, f64)]| {
        let change = CostChange::of("case", &[[costs(base), costs(head)]], None);
        Vec::from_iter(change.profile.gained.into_iter().map(|it| it.function)).concat()
    };
    assert_eq!(gained(&[("a", 200.0), ("b", 800.0)], &[("a", 220.0), ("b", 580.0)]), "a");
    let all = |cost| ["a", "b", "c", "d", "e"].map(|it| (it, cost));
    assert_eq!(gained(&all(200.0), &all(400.0)).len(), 5);
}
