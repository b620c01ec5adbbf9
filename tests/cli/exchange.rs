//! `import` and `export`.

use std::fs;

use serde_json::{Value, json};

use crate::support::watching::column;
use crate::support::{Lab, SCRIPTED, assert_has, assert_near, list, python_peers};
use slowhound_store::testing::Cluster;

const RUNS: &str =
    "system,benchmark,unit,better,value\na,t,s,lower,1\na,t,s,lower,1.5\nb,t,s,lower,2\n";

const VALIDATE: &str = "import json, sys, kcidb_io\nkcidb_io.schema.V5_3.validate_exactly(json.load(open(sys.argv[1])))";

fn imports_once_and_whole(lab: &Lab) {
    lab.file("runs.csv", RUNS);
    lab.file("bad.csv", &RUNS.replace("1.5", "NaN"));
    assert_has(&lab.error(2, "import runs.csv bad.csv"), "bad.csv: line 3");
    assert_eq!(lab.json("import --list")["imports"], json!([]));
    assert_eq!(lab.json("import runs.csv runs.csv")["added"], 2);

    lab.json("export runs.csv -o same.xml");
    lab.file("sorted.csv", &(RUNS.replace("a,t,s,lower,1\n", "") + "a,t,s,lower,1\n"));
    assert_eq!(lab.json("import runs.csv same.xml sorted.csv")["added"], 0);
    lab.file("more.csv", &format!("{RUNS}c,t,s,lower,3\n"));
    assert_eq!(lab.json("import more.csv")["added"], 1);
    assert_eq!(
        lab.run("export --format csv").stdout,
        lab.run("export more.csv --format csv").stdout
    );
    assert_near(&lab.json("analyze --import 1")["geomean"]["b"], 0.625, 1e-12);

    assert_eq!(column(&lab.json("import --remove 2")["imports"], "source"), ["runs.csv"]);
    assert_has(&lab.error(2, "import --remove 2"), "no import 2");
    assert_eq!(lab.json("import more.csv")["added"], 1);
}

#[test]
fn an_import_is_whole_or_nothing_and_adds_nothing_twice() {
    imports_once_and_whole(&Lab::scripted());
}

#[test]
fn so_it_is_in_postgresql() {
    let (lab, cluster) = (Lab::scripted(), Cluster::new());
    lab.settings(&format!("database: {}\n", cluster.url()));
    imports_once_and_whole(&lab);
}

#[test]
fn imported_kernels_take_their_place_in_a_branchs_history() {
    let lab = Lab::bare();
    let mut csv =
        "system,benchmark,unit,better,value\nbox: v1.0,t,s,lower,10\nbox: v9.9,t,s,lower,99\n"
            .to_owned();
    let commits: Vec<String> =
        (0..11).map(|number| lab.repository.commit(&format!("c{number}"), 0)).collect();
    for (number, commit) in commits.iter().enumerate().rev() {
        csv += &format!("box: {},t,s,lower,{}\n", &commit[..12], if number < 5 { 10 } else { 12 });
    }
    lab.file("runs.csv", &csv);
    lab.json("import runs.csv");
    let series = lab.json("history master --machine box")["imported"][0].take();
    assert_eq!(list(&series["points"]).len(), 12);
    let change = &series["change_points"][0];
    assert_eq!(change["good"], commits[4]);
    assert_eq!(change["bad"], commits[5]);
    assert_eq!(change["worse"], true);
    assert_has(&lab.run("history master").stdout, "t: a step of +20.0% (worse)");
}

#[test]
fn kernelcis_validator_takes_the_export() {
    let lab = Lab::scripted();
    let slow = lab.repository.commit("slow", 100);
    lab.json(&format!("compare v1.0 HEAD {SCRIPTED}"));
    lab.file("odd.csv", "system,benchmark,unit,better,value\nü: x,a.b / ü - ?,,higher,1\ny,check,,,PASS\ny,lost,s,lower,failed\n");
    lab.json("import odd.csv");
    lab.json("export --format kcidb --origin my_lab -o kcidb.json");
    let path = lab.repository.path.join("kcidb.json");
    python_peers(VALIDATE, &[&path]);
    let export: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert_eq!(column(&export["tests"], "status"), ["DONE", "FAIL", "DONE", "PASS", "ERROR"]);
    assert_eq!(export["checkouts"][1]["git_commit_hash"], slow);
    assert_eq!(lab.json("export --format kcidb --origin my_lab"), export);
}

#[test]
fn a_watched_trees_export_has_what_kernelcis_dashboard_lists_it_by() {
    let lab = Lab::watching("");
    lab.repository.commit("a", 0);
    lab.serve();
    lab.edit_settings("../repo", "'https://bot:word@git.example.org/linux.git'");
    let export = lab.json("export --request 1 --format kcidb --origin my_lab");
    python_peers(VALIDATE, &[&lab.file("kcidb.json", &export.to_string())]);

    let keys = ["tree_name", "git_repository_url", "git_repository_branch"];
    assert_eq!(
        keys.map(|key| &export["checkouts"][0][key]),
        ["main", "https://git.example.org/linux.git", "master"]
    );
    for kind in ["checkouts", "builds", "tests"] {
        assert_eq!(export[kind][0]["start_time"], "2026-01-05T00:00:00+00:00");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let lab = Lab::bare();
    fs::File::create(lab.repository.path.join("huge.csv")).unwrap().set_len(1 << 40).unwrap();
    assert_has(&lab.error(2, "import huge.csv"), "larger than the limit of 64 MiB");
    assert_has(&lab.error(2, "analyze /dev/zero"), "larger than the limit of 64 MiB");
}
