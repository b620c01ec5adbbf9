//! Builds and boots of the made-up history, with noise, stray crashes and outages.

use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use slowhound_model::error::Error;
use slowhound_model::request::{
    Boot, Branch, CodeChange, FailureKind, Inspection, Kernel, KernelFailure, Request, Reversal,
    Run, Suspect, TaskEnd, Work,
};
use slowhound_model::suite::{Metric, Reading};
use slowhound_stats::{Better, CommitId};

use super::history::{Deed, History, Way, hash, place};
use super::year::{CASES, METRIC};
use crate::plan::simulation::World;

/// For a boot.
const STRAY_CRASH: f64 = 0.005;
const OUTLIER: f64 = 0.01;

const BUILD_SECONDS: f64 = 180.0;
const RUN_SECONDS: f64 = 30.0;

pub struct Machine<'a> {
    pub history: &'a mut History,
    pub request: &'a Request,
    pub rng: &'a mut StdRng,
    pub noise: f64,
    pub is_down: bool,
}

/// Numbers are left out when failures are compared, so each patch gets a word.
fn failure(patch: Option<usize>, case: Option<&String>) -> KernelFailure {
    let word = |patch: usize| {
        patch.to_string().bytes().map(|digit| char::from(digit + b'g' - b'0')).collect()
    };
    let summary = patch.map_or("a stray crash".to_owned(), word);
    KernelFailure { summary, excerpt: String::new(), log: String::new(), case: case.cloned() }
}

impl Machine<'_> {
    fn boot(&mut self, kernel: &Kernel, cases: &[String]) -> Boot {
        let commit = place(kernel.commit().unwrap());
        let mut boot = Boot {
            kernel: kernel.clone(),
            seconds: RUN_SECONDS * cases.len() as f64,
            failure: None,
            runs: Vec::new(),
        };
        if self.rng.random_bool(STRAY_CRASH) {
            boot.failure = Some(failure(None, cases.get(self.rng.random_range(0..=cases.len()))));
        }
        for case in cases {
            let number = CASES.iter().position(|it| it == case).unwrap();
            let crash = self.history.breakage_in(commit, FailureKind::Boot, Some(number));
            boot.failure =
                boot.failure.take().or(crash.map(|patch| failure(Some(patch), Some(case))));
            let width = self.noise * if self.rng.random_bool(OUTLIER) { 5.0 } else { 1.0 };
            let noise = width * self.rng.sample::<f64, _>(StandardNormal);
            let value = 1000.0 * (self.history.level(commit, number) + noise).exp();
            let reading = match self.history.breakage_in(commit, FailureKind::Test, Some(number)) {
                Some(_) => Reading::failed("it exited with 1"),
                None => Reading::of(vec![Metric::new(METRIC, value, "ops/s", Better::Higher)]),
            };
            boot.runs.push(Run { case: case.clone(), reading });
        }
        boot
    }

    fn inspect(&mut self, suspect: &Suspect) -> Inspection {
        let (history, commit, tip) =
            (&mut *self.history, place(&suspect.head), place(self.request.tip().unwrap()));
        let branch = |head: &CommitId| Branch {
            fork: hash(history.fork(place(&suspect.bases[0]), place(head))),
            head: head.clone(),
        };
        let branches =
            suspect.bases[1..].iter().map(branch).filter(|it| it.fork != it.head).collect();
        let code = suspect.bases.iter().map(|_| CodeChange::Image).collect();
        let bases = suspect.bases.iter().map(place).collect();
        let merged_bases = suspect.is_range_with_merge().then(|| hash(history.merge(bases)));
        let impossible = Reversal::Impossible { reason: "it conflicts".into() };
        let (reversal, reworks) = match history.rewriter(commit, tip) {
            _ if suspect.commit().is_none() => (impossible, Vec::new()),
            None => {
                let revert = history.revert(tip, commit);
                (revert.map_or(impossible, |it| Reversal::AtTip { commit: hash(it) }), Vec::new())
            }
            Some(later)
                if matches!(history.deed_of(later), Deed::Mend { way: Way::Revert, .. }) =>
            {
                (Reversal::Later { commit: hash(later) }, vec![later])
            }
            Some(_) => {
                let is_rework = |&it: &usize| {
                    history.fingerprint(it).1.fixes.iter().any(|it| suspect.head == *it.0)
                        || history.deed_of(it).rewrites() == Some(history.commits[commit].patch)
                };
                (impossible, history.between(commit, tip).filter(is_rework).collect())
            }
        };
        let rework =
            |head: usize| Branch { fork: hash(history.commits[head].parents[0]), head: hash(head) };
        let reworks = reworks.into_iter().map(rework).collect();
        Inspection { code, branches, merged_bases, reversal, reworks }
    }
}

impl World for Machine<'_> {
    fn perform(&mut self, _: usize, work: &Work) -> (TaskEnd, Vec<Boot>, f64) {
        match work {
            Work::Build { commit, .. } => {
                let end = match self.history.breakage_in(place(commit), FailureKind::Build, None) {
                    Some(patch) => TaskEnd::DidNotBuild { failure: failure(Some(patch), None) },
                    None => TaskEnd::Built,
                };
                (end, Vec::new(), BUILD_SECONDS)
            }
            Work::Boot { kernels, cases, .. } if !self.is_down => {
                let mut boots: Vec<Boot> =
                    kernels.iter().map(|kernel| self.boot(kernel, cases)).collect();
                if boots.iter().any(|boot| boot.failure.is_some()) {
                    let runs = boots.iter_mut().flat_map(|boot| &mut boot.runs);
                    runs.for_each(|run| {
                        run.reading = Reading::failed("a kernel failed in the same task")
                    });
                }
                let seconds = boots.iter().map(|boot| boot.seconds).sum();
                (TaskEnd::Booted, boots, seconds)
            }
            Work::Boot { .. } | Work::Profile { .. } | Work::Attribute { .. } => {
                (TaskEnd::LabFault { error: Error::lab("no power") }, Vec::new(), 1.0)
            }
            Work::Survey => {
                (TaskEnd::Surveyed { idle: Vec::new(), objects: Vec::new() }, Vec::new(), 0.0)
            }
            Work::Pick { .. } => (TaskEnd::Picked { revert: None, pick: None }, Vec::new(), 0.0),
            Work::Inspect { suspect, .. } => {
                (TaskEnd::Inspected { inspection: self.inspect(suspect) }, Vec::new(), 0.0)
            }
        }
    }
}
