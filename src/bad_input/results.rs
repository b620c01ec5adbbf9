//! Result files, all the way to the pages and exports that are made of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slowhound_model::results::{self, Results};
use slowhound_model::suite::Catalog;
use slowhound_report::analysis::{Analysis, Options};
use slowhound_report::document::Format;
use slowhound_store::exchange::{self, Export, LkpReading};

use super::{accepted, samples, withstands_damage};

fn read(path: &Path) -> Option<Results> {
    let reading = || {
        let catalog = Arc::new(Catalog::with([]));
        Ok(LkpReading { catalog, has_all_metrics: true, names_the_machine: false })
    };
    accepted(exchange::read_all(&[path.to_owned()], reading)).map(results::merged)
}

fn is_analysed(path: &Path, scratch: &Path) -> bool {
    let Some(results) = read(path) else { return false };
    let _ = [Export::Csv, Export::Phoronix, Export::Kcidb].map(|it| it.write(&results, "lab", 0));
    let copy = scratch.join("copy.json");
    fs::write(&copy, Export::Json.write(&results, "lab", 0)).unwrap();
    assert_eq!(read(&copy).map(|it| it.digests()), Some(results.digests()), "the export differs");

    let Some(analysis) = accepted(Analysis::of(results, Options::default())) else { return false };
    let (document, _) = (analysis.document("From a sample."), analysis.json());
    let _ = [Format::Text, Format::Markdown].map(|format| document.written_as(format));
    let page = document.written_as(Format::Html);
    assert!(!page.contains("<script") && !page.contains("=\"NaN"), "{page}");
    true
}

#[track_caller]
fn files_withstand_damage(samples: &[Vec<u8>]) {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("results");
    withstands_damage(samples, |_, bytes| {
        fs::write(&path, bytes).unwrap();
        is_analysed(&path, scratch.path())
    });
}

#[test]
fn spreadsheets() {
    files_withstand_damage(&samples("tests/samples/*.csv"));
}

#[test]
fn phoronix_files() {
    files_withstand_damage(&samples("tests/samples/composite.xml"));
}

#[test]
fn exports() {
    let export = |name: &str| {
        let path = PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/samples", name]);
        Export::Json.write(&read(&path).unwrap(), "lab", 0).into_bytes()
    };
    files_withstand_damage(&["composite.xml", "means.csv"].map(export));
}

#[test]
fn lkp_directories() {
    let scratch = tempfile::tempdir().unwrap();
    let (root, matrices) = (scratch.path().join("result"), samples("tests/samples/matrix.json"));
    let write = |kernel: &str, bytes: &[u8]| {
        let directory = root.join("hackbench/pipe-8/box/debian/x86_64-rhel/gcc-12").join(kernel);
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("matrix.json"), bytes).unwrap();
    };
    write("v6.1", &matrices[0]);
    withstands_damage(&matrices, |_, bytes| {
        write("v6.2", bytes);
        is_analysed(&root, scratch.path())
    });
}
