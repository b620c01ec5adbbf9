//! Writes the demo's commits: a main line, a side branch, and their merge.
//!
//! The same source and seed always give the same hashes.

use std::path::Path;

use git2::build::TreeUpdateBuilder;
use git2::{Commit, FileMode, Repository, Signature, Time, Tree};
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};

use super::edits::{self, HARMLESS_FILES, PLANTS, PlantKind};

/// The edits, by number, on the side branch, and those on the main line between fork and merge.
const SIDE_BRANCH: std::ops::Range<usize> = 8..20;
const BESIDE_IT: std::ops::Range<usize> = 20..30;
const MIN_EDITS: usize = 32;

/// 2026-01-01.
const EPOCH: i64 = 1_767_225_600;

pub struct History {
    pub release: String,
    pub branch: String,
    pub planted: String,
    pub subsystem: &'static str,
    pub commits: usize,
}

/// One commit. No two touch the same file, so the merge has no conflict.
struct Edit {
    path: String,
    contents: String,
    subject: String,
}

fn failed(cause: git2::Error) -> Error {
    Error::lab(format!("cannot write the demo's history: {}", cause.message()))
}

pub fn write(repository: &Path, source_tree: &str, kind: PlantKind, seed: u64) -> Result<History> {
    let repository = Repository::open_bare(repository).map_err(failed)?;
    let source = repository.find_tree(source_tree.parse().map_err(failed)?).map_err(failed)?;
    let read = |path: &str| {
        let blob = repository.find_blob(source.get_path(Path::new(path)).ok()?.id()).ok()?;
        String::from_utf8(blob.content().to_vec()).ok()
    };
    let unfit = |lack: &str| {
        Error::input(format!("this is not a Linux source that the demo knows: {lack}"))
    };
    let release =
        read("Makefile").and_then(|text| release_of(&text)).ok_or_else(|| unfit("no version"))?;

    let mut edits = harmless_edits(read);
    if edits.len() < MIN_EDITS {
        return Err(unfit("too many of the files that it edits are missing"));
    }
    let plant = &PLANTS[(seed % PLANTS.len() as u64) as usize];
    let slowdown = plant.places.iter().find_map(|(path, function)| {
        let contents = plant.insert(kind, &read(path)?, function)?;
        let subject = plant.subject(kind);
        Some(Edit { path: (*path).to_owned(), contents, subject })
    });
    // From a digest, since a generator's stream may change with its crate.
    let place =
        usize::from_str_radix(&digest::of_value(&seed)[..6], 16).unwrap_or(0) % (edits.len() + 1);
    edits.insert(place, slowdown.ok_or_else(|| unfit(&format!("no {}()", plant.places[0].1)))?);

    let branch = match kind {
        PlantKind::Delay(arch) if arch.is_implied() => format!("seed-{seed}"),
        PlantKind::Delay(arch) => format!("{arch}-{seed}"),
        PlantKind::Counter => format!("counter-{seed}"),
    };
    let mut writer = Writer { repository: &repository, written: Vec::new() };
    writer.history(&source, &edits, &release, &branch).map_err(failed)?;
    let (planted, commits) = (writer.written[place].clone(), edits.len() + 1);
    Ok(History { release, branch, planted, subsystem: plant.subsystem, commits })
}

fn harmless_edits(read: impl Fn(&str) -> Option<String>) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (number, path) in HARMLESS_FILES.iter().enumerate() {
        edits.extend(read(path).map(|source| Edit {
            path: (*path).to_owned(),
            contents: edits::with_unused_function(&source, number),
            subject: format!("{}: add a helper", path.trim_end_matches(".c")),
        }));
        if number % 12 == 5 {
            edits.push(Edit {
                path: format!("Documentation/demo-{number}.rst"),
                contents: format!("demo_helper_{number}() has no callers.\n"),
                subject: "docs: describe a helper".to_owned(),
            });
        }
    }
    edits
}

/// `v6.1.195`, from the top of the kernel's Makefile.
fn release_of(makefile: &str) -> Option<String> {
    let number = |name: &str| -> Option<u32> {
        let value_in = |line| str::strip_prefix(line, name)?.trim_start().strip_prefix('=');
        makefile.lines().find_map(value_in)?.trim().parse().ok()
    };
    let release = format!("v{}.{}", number("VERSION")?, number("PATCHLEVEL")?);
    Some(match number("SUBLEVEL") {
        Some(sublevel @ 1..) => format!("{release}.{sublevel}"),
        _ => release,
    })
}

type Written<T> = std::result::Result<T, git2::Error>;

struct Writer<'a> {
    repository: &'a Repository,
    /// The commit of each edit so far.
    written: Vec<String>,
}

impl<'a> Writer<'a> {
    fn history(&mut self, source: &Tree, edits: &[Edit], tag: &str, branch: &str) -> Written<()> {
        let base = self.commit(&format!("Linux {}", &tag[1..]), source, &[])?;
        let fork = self.apply(&base, &edits[..SIDE_BRANCH.start])?;
        let side = self.apply(&fork, &edits[SIDE_BRANCH])?;
        let main = self.apply(&fork, &edits[BESIDE_IT])?;
        let merged = self.edited(&main.tree()?, &edits[SIDE_BRANCH])?;
        let merge = self.commit("Merge branch 'cleanups'", &merged, &[&main, &side])?;
        let head = self.apply(&merge, &edits[BESIDE_IT.end..])?;

        let branch = format!("refs/heads/{branch}");
        self.repository.tag_lightweight(tag, base.as_object(), true)?;
        self.repository.reference(&branch, head.id(), true, "demo")?;
        self.repository.set_head(&branch)
    }

    fn apply(&mut self, parent: &Commit<'a>, edits: &[Edit]) -> Written<Commit<'a>> {
        let mut tip = parent.clone();
        for edit in edits {
            let tree = self.edited(&tip.tree()?, std::slice::from_ref(edit))?;
            tip = self.commit(&edit.subject, &tree, &[&tip])?;
            self.written.push(tip.id().to_string());
        }
        Ok(tip)
    }

    fn edited(&self, tree: &Tree, edits: &[Edit]) -> Written<Tree<'a>> {
        let mut update = TreeUpdateBuilder::new();
        for Edit { path, contents, .. } in edits {
            update.upsert(&**path, self.repository.blob(contents.as_bytes())?, FileMode::Blob);
        }
        self.repository.find_tree(update.create_updated(self.repository, tree)?)
    }

    fn commit(&self, subject: &str, tree: &Tree, parents: &[&Commit]) -> Written<Commit<'a>> {
        let time = parents.iter().map(|it| it.time().seconds() + 3600).max().unwrap_or(EPOCH);
        let author = Signature::new("slowhound demo", "demo@example.org", &Time::new(time, 0))?;
        let message = format!("{subject}\n");
        let id = self.repository.commit(None, &author, &author, &message, tree, parents)?;
        self.repository.find_commit(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Just the files that the demo edits.
    fn miniature_linux(repository: &Repository) -> String {
        let mut files =
            vec![("Makefile", "VERSION = 6\nPATCHLEVEL = 9\nSUBLEVEL = 0\n".to_owned())];
        files.extend(HARMLESS_FILES.map(|path| (path, String::new())));
        let places = PLANTS.iter().map(|plant| plant.places[0]);
        files.extend(
            places.map(|(path, function)| (path, format!("int {function}(void)\n{{\n}}\n"))),
        );
        let mut update = TreeUpdateBuilder::new();
        for (path, text) in files {
            update.upsert(path, repository.blob(text.as_bytes()).unwrap(), FileMode::Blob);
        }
        let empty = repository.find_tree(repository.treebuilder(None).unwrap().write().unwrap());
        update.create_updated(repository, &empty.unwrap()).unwrap().to_string()
    }

    #[test]
    fn each_seed_plants_one_commit_in_a_history_with_a_merge() {
        let directory = tempfile::tempdir().unwrap();
        let repository = Repository::init_bare(&directory).unwrap();
        let source = miniature_linux(&repository);
        let mut places = std::collections::BTreeSet::new();
        for seed in 1..=4 {
            let history =
                write(directory.path(), &source, PlantKind::Delay(Default::default()), seed)
                    .unwrap();
            assert_eq!(
                write(directory.path(), &source, PlantKind::Delay(Default::default()), seed)
                    .unwrap()
                    .planted,
                history.planted
            );
            let mut walk = repository.revwalk().unwrap();
            walk.push_range(&format!("v6.9..seed-{seed}")).unwrap();
            let commits: Vec<Commit> =
                walk.map(|id| repository.find_commit(id.unwrap()).unwrap()).collect();
            assert_eq!((commits.len(), history.commits), (41, 41));
            assert_eq!(commits.iter().filter(|commit| commit.parent_count() == 2).count(), 1);

            let spins = |commit: &&Commit| commit.message().unwrap().contains("spin briefly");
            let [slow] = commits.iter().filter(spins).collect::<Vec<_>>()[..] else { panic!() };
            assert_eq!(slow.id().to_string(), history.planted);
            places.insert((history.subsystem, slow.time().seconds()));
        }
        assert_eq!(places.len(), 4);
    }
}
