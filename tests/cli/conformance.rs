//! Other people's files, which the project does not ship, against their known answers.

use serde_json::Value;

use crate::support::watching::column;
use crate::support::{Lab, assert_has, assert_near, list};

fn data(name: &str) -> String {
    format!("{}/{name}", std::env::var("OUTSIDE_DATA").unwrap())
}

fn analysis(name: &str) -> Value {
    Lab::bare().json(&format!("analyze '{}'", data(name)))
}

#[test]
#[ignore = "needs outside data; see `make conformance`"]
fn lkps_own_files_expand_to_the_cases_that_lkp_makes_of_them() {
    let (lab, directory) = (Lab::bare(), data("lkp-jobs"));
    let table = std::fs::read_to_string(format!("{directory}/expected.tsv")).unwrap();
    let rows: Vec<(&str, &str)> =
        table.lines().skip(1).map(|line| line.split_once('\t').unwrap()).collect();
    assert!(!rows.is_empty());
    for of_file in rows.chunk_by(|one, other| one.0 == other.0) {
        // LKP's names start with the file's, and ours with the suite's.
        let (file, mut expected) = (of_file[0].0, Vec::new());
        let start = file.rsplit('/').next().unwrap().trim_end_matches(".yaml").len();
        for name in of_file.iter().map(|row| &row.1[start..]) {
            if name != "-defaults" && !expected.contains(&name) {
                expected.push(name);
            }
        }
        let answer = lab.json(&format!("jobs expand '{directory}/{file}'"));
        let name = |case: &Value| {
            case["name"].as_str().unwrap()[case["suite"].as_str().unwrap().len()..].to_owned()
        };
        let names: Vec<String> = list(&answer["cases"]).iter().map(name).collect();
        assert_eq!(names, expected, "{file}");
    }
}

#[test]
#[ignore = "needs outside data; see `make conformance`"]
fn the_published_gains_of_eraps_come_out() {
    let answer = analysis("tables/eraps.csv");
    let gains = list(&answer["results"])
        .iter()
        .map(|it| 100.0 * (it["normalised"].as_f64().unwrap() - 1.0));
    let mut gains: Vec<f64> =
        gains.filter(|&gain| gain > 2.0).map(|gain| (10.0 * gain).round() / 10.0).collect();
    gains.sort_by(|one, other| other.total_cmp(one));
    assert_eq!(gains, [24.6, 8.7, 7.5, 6.9, 6.3, 5.4, 4.1, 4.0, 3.9, 3.2, 2.3]);
}

#[test]
#[ignore = "needs outside data; see `make conformance`"]
fn phoronixs_own_geometric_means_come_out() {
    for (name, mean) in [("v10.8.4-fedora", 12537.643), ("v10.8.6-arm64", 1043.398)] {
        let answer = analysis(&format!("phoronix/{name}.xml"));
        let own = answer["phoronix_geomean"].as_object().unwrap().values().next().unwrap();
        assert_near(own, mean, 5e-4);
    }
    let notes = analysis("phoronix/v10.8.5-two-systems.xml")["notes"].to_string();
    assert_has(&notes, "has no measured result");
}

#[test]
#[ignore = "needs outside data; see `make conformance`"]
fn mitigations_are_compared_within_each_of_four_machines() {
    let answer = analysis("tables/mitigations.csv");
    let (mut bases, names) =
        (column(&answer["systems"], "base"), column(&answer["systems"], "name"));
    assert!(bases.iter().zip(&names).all(|it| it.0.split(':').next() == it.1.split(':').next()));
    bases.dedup();
    assert_eq!((names.len(), bases.len()), (8, 4));
}
