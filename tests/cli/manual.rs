//! The manual, and the example lab that it points to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::{Lab, Ran, assert_generated, assert_has, stdout_of};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_reference_is_that_of_this_code() {
    let lab = Lab::bare();
    assert_generated("docs/flags.md", &lab.run("manual commands").stdout);
    assert_generated("docs/settings.md", &lab.run("manual settings").stdout);
}

#[test]
fn the_man_pages_are_set_without_a_warning() {
    let lab = Lab::bare();
    let files: Vec<PathBuf> =
        serde_json::from_value(lab.json("manual man man")["files"].take()).unwrap();
    let set = |file: &Path| {
        let mut groff = Command::new("groff");
        groff.args(["-man", "-Tascii", "-ww", "-P-cbou"]).arg(file);
        let ran = Ran::of(groff.current_dir(&lab.repository.path));
        assert_eq!((ran.status, &*ran.stderr), (0, ""), "{file:?}");
        ran.stdout
    };
    assert!(files.iter().all(|file| !set(file).contains("sandboxed-build")));
    assert_has(&set("man/man1/slowhound-findings-accept.1".as_ref()), "slowhound findings accept");
    assert_has(&set("man/man5/slowhound.yaml.5".as_ref()), "branches (default: [master])");
    assert_has(&lab.error(2, "manual man /dev/null"), "cannot create /dev/null/man1");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    let docs = fs::read_dir(Path::new(CHECKOUT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let readme = Path::new(CHECKOUT).join("README.md");
    for page in pages.chain([readme.clone()]) {
        let name = page.strip_prefix(CHECKOUT).unwrap().display().to_string();
        assert!(page == readme || fs::read_to_string(&readme).unwrap().contains(&name), "{name}");
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{name}: {}", &found[0]);
            if let Some(anchor) = found.get(2) {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.any(|it| anchor_of(it) == anchor.as_str());
                assert!(is_there, "{name}: {}", &found[0]);
            }
        }
    }
}

#[test]
fn the_example_lab_is_in_order_and_its_own_suite_runs() {
    let lab = Lab::bare();
    let example = Path::new(CHECKOUT).join("deploy/lab");
    stdout_of(Command::new("cp").arg("-r").args([&example, &lab.root]));
    let cases = lab.json("jobs expand memory --machine big-guest")["cases"].take();
    assert!(cases.as_array().unwrap().iter().all(|case| case["runnable"] == true), "{cases}");
    assert_eq!(cases.as_array().unwrap().len(), 6);
    assert_eq!(lab.problems(), [""; 0]);
    let answer = lab.json("run --job memory --case zeroes-1M --machine local --boots 1");
    assert_eq!(answer["results"][0]["metric"], "zeroes.throughput", "{answer}");
}
