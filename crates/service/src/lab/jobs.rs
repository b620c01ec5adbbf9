//! A lab's jobs and suites, and where a job's includes are looked for.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use slowhound_model::digest;
use slowhound_model::error::Result;
use slowhound_model::job::{self, Job, Override};
use slowhound_model::suite::Catalog;
use slowhound_model::yaml::Source;

use super::Lab;
use super::memo::Memo;
use super::search_path::{JOBS, SUITES, read_source};

impl Lab {
    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        // Every task opens the lab anew, and the suites are slow to read.
        static BY_TEXT: LazyLock<Memo<Catalog>> = LazyLock::new(Memo::default);
        self.catalog.get("", || {
            let file = |name: String| (name.clone(), SUITES.source(&self.root, &name));
            let files = Vec::from_iter(SUITES.names(&self.root).into_iter().map(file));
            let texts = files.iter().map(|it| it.1.as_ref().map(|it| (&it.name, &it.text)));
            let key = digest::of_value(&Vec::from_iter(texts));
            BY_TEXT.get(&key, || Ok(Arc::new(Catalog::with(files))))
        })
    }

    /// Each with its cases or its mistake. A file in a subdirectory that names no suite is for others to include.
    pub fn all_jobs(&self, catalog: &Catalog) -> Vec<(String, Result<Arc<Job>>)> {
        let read = JOBS
            .names(&self.root)
            .into_iter()
            .map(|name| (name.clone(), self.job(&name, catalog, &[])));
        let is_part = |job: &Result<Arc<Job>>| {
            job.as_ref().is_err_and(|it| it.parts().0.ends_with(job::NO_SUITE))
        };
        read.filter(|(name, job)| !(name.contains('/') && is_part(job))).collect()
    }

    /// By name, or by path if it looks like one.
    pub fn job(&self, name: &str, catalog: &Catalog, overrides: &[Override]) -> Result<Arc<Job>> {
        let read = || self.read_job(name, catalog, overrides).map(Arc::new);
        if overrides.is_empty() { self.jobs.get(name, read) } else { read() }
    }

    fn read_job(&self, name: &str, catalog: &Catalog, overrides: &[Override]) -> Result<Job> {
        let mut source = JOBS.source(&self.root, name)?;
        // So that it is known again if an include leads back to it.
        if source.text.contains("<<")
            && let Ok(path) = Path::new(&source.name).canonicalize()
        {
            source.name = path.display().to_string();
        }
        job::expand(source, &|from, name| self.included(Path::new(from), name), catalog, overrides)
    }

    /// Beside the job, then as LKP does in the `jobs` directory that holds it, then in the lab.
    fn included(&self, from: &Path, name: &str) -> Result<Option<Source>> {
        let tree = from.ancestors().find(|directory| directory.ends_with("jobs"));
        let near =
            from.parent().into_iter().chain(tree.and_then(Path::parent)).map(|it| it.join(name));
        let trees = tree.map(Path::to_owned).into_iter().chain([self.root.join("jobs")]);
        let mut candidates = near.chain(trees.flat_map(|tree| anywhere_under(&tree, name)));
        match candidates.find(|path| path.is_file()).and_then(|path| path.canonicalize().ok()) {
            Some(path) => read_source(&path).map(Some),
            None => Ok(name.strip_suffix(".yaml").and_then(|name| JOBS.shipped(name))),
        }
    }
}

/// The shallowest first. LKP's jobs lie at most two directories deep.
fn anywhere_under(tree: &Path, name: &str) -> Vec<PathBuf> {
    let [tree, name] = [&*tree.to_string_lossy(), name].map(glob::Pattern::escape);
    let at = |depth: usize| glob::glob(&format!("{tree}/{}{name}", "*/".repeat(depth)));
    (0..4).flat_map(at).flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_case_can_come_back_in_a_bundle() {
        let root = tempfile::tempdir().unwrap();
        let lab = Lab::open(root.path()).unwrap();
        let catalog = lab.catalog().unwrap();
        let jobs =
            JOBS.names(&lab.root).into_iter().map(|name| lab.job(&name, &catalog, &[]).unwrap());
        let cases: Vec<_> = jobs.flat_map(|job| job.cases.clone()).collect();
        assert!(cases.len() > 50);
        for case in cases {
            let suite = catalog.find(&case.suite).unwrap();
            assert_eq!(case.check_against(suite), Ok(()), "{}", case.name);
        }
    }
}
