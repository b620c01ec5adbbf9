//! The search for the commit that broke the build, the boot or a case.
//!
//! A failure is plain to see, so the range is simply halved. But a crash may come and go, so the
//! suspect must then fail, and its parents work, in every one of several fresh tries. A commit that
//! has changed the suspect's lines is tried first, since a head may fail alike for a later reason.

use rand::{Rng, RngExt};
use slowhound_model::request::{
    Boot, Breakage, CONFIRMING_PAIRS, Decision, Ends, Failure, FailureKind, Kernel, Purpose, Run,
    Suspect, Task, TaskEnd, Work,
};
use slowhound_model::suite::Status;
use slowhound_stats::bisect::{Graph, Testability, presume_broken_stretches};

use super::crashes::CRASHES;
use super::dispatch::Dispatch;
use super::step::{Planned, start};
use super::tally::both_fail;

/// The phase of the single boots, which come before any decision.
const SEARCHING: usize = u32::MAX as usize;

/// Past this many commits that fail in another way, the rest stay candidates.
const MAX_UNTESTABLE: usize = 24;

#[derive(Clone, PartialEq)]
enum Fate {
    Works,
    Breaks(Failure),
    /// It fails in a way that hides whether it has the breakage.
    Untestable,
}

struct Search<'a> {
    dispatch: Dispatch<'a>,
    graph: &'a Graph,
    /// What the head showed.
    wanted: &'a Failure,
}

pub fn next(
    dispatch: Dispatch,
    (ends, graph, wanted): (&Ends, &Graph, &Failure),
    rng: &mut impl Rng,
) -> Planned<Decision> {
    let search = Search { dispatch, graph, wanted };
    match dispatch.facts.latest_decision() {
        None => search.narrow(ends, rng),
        Some((phase, Decision::Accuse { breakage })) => {
            Search { wanted: &breakage.failure, ..search }.confirm(phase, breakage, rng)
        }
        Some(_) => Ok(Decision::Finish),
    }
}

impl Search<'_> {
    fn narrow(&self, ends: &Ends, rng: &mut impl Rng) -> Planned<Decision> {
        let Fate::Breaks(failure) = self.test(&ends.head, rng)? else {
            return Ok(Decision::Finish);
        };
        // What the head showed before may have been a stray crash on top of the breakage.
        if !failure.is_like(self.wanted) && failure.kind == FailureKind::Boot {
            let wanted = &Failure { case: self.wanted.case.clone(), ..failure };
            return Search { wanted, ..*self }.narrow(ends, rng);
        }
        // A kernel in the cache does not show that the lab can still build.
        let no_longer_builds = failure.kind == FailureKind::Build
            && self.dispatch.obtain(&ends.base, Purpose::Fresh)?.is_some();
        if no_longer_builds || self.test(&ends.base, rng)? != Fate::Works {
            // One case that fails everywhere is no sign of a sick lab.
            if self.wanted.case.is_some() {
                return Ok(Decision::Finish);
            }
            let verb =
                if failure.kind == FailureKind::Build { "builds" } else { "survives a boot" };
            return Ok(self.dispatch.facts.halt(both_fail(verb, &failure)));
        }
        let graph = self.graph;
        let mut fates: Vec<Option<Fate>> = vec![None; graph.size()];
        let facts = self.dispatch.facts;
        let built = facts.tasks.iter().filter_map(|task| match &task.work {
            Work::Build { commit, .. } => Some(commit),
            _ => task.kernels().first()?.commit(),
        });
        for hash in built.chain([&ends.base, &ends.head].into_iter().filter_map(Kernel::commit)) {
            if let Some(commit) = graph.find(hash).filter(|&it| fates[it].is_none()) {
                fates[commit] = Some(self.test(&Kernel::of(hash, 0), rng)?);
            }
        }
        // What a later kernel that works has in it was mended, and is not why the head fails.
        let is_clear = self.cleared(&fates);
        let mut open = fates.iter().enumerate().filter(|it| !is_clear[it.0]);
        let Some((bad, Some(Fate::Breaks(failure)))) =
            open.find(|(_, fate)| matches!(fate, Some(Fate::Breaks(_))))
        else {
            return Ok(Decision::Finish);
        };
        if let Some(commit) = self.middle(bad, &fates) {
            return self.probe(commit, rng);
        }
        let Some(region) = graph.region_of(bad, |commit| commit == bad || is_clear[commit]) else {
            return Ok(Decision::Finish);
        };
        let suspect = Suspect {
            head: graph.hash(bad).to_owned(),
            bases: graph.hashes(&region.bases),
            candidates: graph.hashes(&region.members),
        };
        if let Some(commit) = self.reworks_of(&suspect)?.into_iter().find(|&it| fates[it].is_none())
        {
            return self.probe(commit, rng);
        }
        Ok(Decision::Accuse { breakage: Breakage { suspect, failure: failure.clone() } })
    }

    fn probe(&self, commit: usize, rng: &mut impl Rng) -> Planned<Decision> {
        let commit = self.graph.hash(commit).to_owned();
        self.test(&Kernel::of(&commit, 0), rng)?;
        // It was built before this request, and so has no task to be known by.
        start(Work::Build { commit, layout: 0, purpose: Purpose::Probe, builder: 0 })
    }

    /// The later commits that have changed the suspect's lines, and so may have mended it.
    fn reworks_of(&self, suspect: &Suspect) -> Planned<Vec<usize>> {
        if Some(&suspect.head) == self.dispatch.request.tip() {
            return Ok(Vec::new());
        }
        let work = Work::Inspect { suspect: suspect.clone(), pick: None };
        Ok(match self.dispatch.result_of(work)? {
            TaskEnd::Inspected { inspection } => {
                inspection.reworks.iter().filter_map(|it| self.graph.find(&it.head)).collect()
            }
            _ => Vec::new(),
        })
    }

    /// By commit: whether it lies before the range, or in a kernel that works.
    fn cleared(&self, fates: &[Option<Fate>]) -> Vec<bool> {
        let mut is_clear = vec![false; fates.len()];
        is_clear[self.graph.forks()].fill(true);
        for commit in (0..fates.len()).filter(|&it| fates[it] == Some(Fate::Works)) {
            self.graph.contained_in(commit).for_each(|run| is_clear[run].fill(true));
        }
        is_clear
    }

    /// The untried commit that best halves what `bad` has and no working kernel has.
    fn middle(&self, bad: usize, fates: &[Option<Fate>]) -> Option<usize> {
        let (is_clear, mut is_open) = (self.cleared(fates), vec![false; fates.len()]);
        self.graph.contained_in(bad).flatten().for_each(|it| is_open[it] = !is_clear[it]);
        let weights = self.graph.contained_weights(is_open.iter().map(|&it| f64::from(it)));
        let standing = |fate: &Option<Fate>| match fate {
            None => Testability::Unbuilt,
            Some(Fate::Untestable) => Testability::Untestable,
            Some(_) => Testability::Works,
        };
        let mut standings: Vec<Testability> = fates.iter().map(standing).collect();
        let untestable: Vec<usize> =
            (0..fates.len()).filter(|&it| standings[it] == Testability::Untestable).collect();
        presume_broken_stretches(&mut standings, |_, _| true);
        // A neighbour of a commit that cannot be tested is likely to share its fault.
        let worth = |&commit: &usize| {
            let nearest = untestable.iter().map(|&other| other.abs_diff(commit)).min();
            let cut = weights[commit].min(weights[bad] - weights[commit]);
            cut.min(nearest.map_or(f64::MAX, |distance| distance as f64))
        };
        let untried = (0..bad).filter(|&it| is_open[it] && standings[it] == Testability::Unbuilt);
        untried
            .max_by(|a, b| worth(a).total_cmp(&worth(b)))
            .filter(|_| untestable.len() < MAX_UNTESTABLE)
    }

    /// Has the kernel built and booted, as far as that takes.
    fn test(&self, kernel: &Kernel, rng: &mut impl Rng) -> Planned<Fate> {
        match (self.dispatch.obtain(kernel, Purpose::Probe)?, self.wanted.kind) {
            (Some(failure), _) if failure.is_like(self.wanted) => return Ok(Fate::Breaks(failure)),
            (Some(_), _) => return Ok(Fate::Untestable),
            (None, FailureKind::Build) => return Ok(Fate::Works),
            (None, FailureKind::Boot | FailureKind::Test) => {}
        }
        let boots = self.dispatch.facts.recent_tasks().iter().flat_map(|task| &task.boots);
        let own: Vec<_> = boots.filter(|boot| boot.kernel == *kernel).collect();
        match own.iter().map(|boot| self.failure_in(boot)).collect::<Option<Vec<_>>>() {
            None => Ok(Fate::Works),
            Some(crashes) if crashes.len() >= CRASHES => {
                // Another crash may be another commit's, and long mended.
                let is_head = self.dispatch.request.ends().is_some_and(|ends| ends.head == *kernel);
                let like = crashes.iter().find(|it| it.is_like(self.wanted));
                let other = crashes.iter().find(|it| is_head && it.kind == self.wanted.kind);
                Ok(like.or(other).cloned().map_or(Fate::Untestable, Fate::Breaks))
            }
            Some(_) => self.boot(SEARCHING, vec![kernel.clone()], rng),
        }
    }

    fn failure_in(&self, boot: &Boot) -> Option<Failure> {
        let has_failed = |run: &&Run| {
            self.wanted.kind == FailureKind::Test && run.reading.status == Status::Failed
        };
        boot.crash().or_else(|| {
            let run = boot.runs.iter().find(has_failed)?;
            Some(Failure::of_case(
                &boot.kernel,
                &run.case,
                run.reading.reason.as_deref().unwrap_or_default(),
            ))
        })
    }

    fn boot<T>(&self, phase: usize, kernels: Vec<Kernel>, rng: &mut impl Rng) -> Planned<T> {
        let cases = self.dispatch.request.cases.iter().map(|case| case.name.clone()).collect();
        self.dispatch.boot(phase, kernels, cases, None, rng)
    }

    fn confirm(&self, phase: usize, breakage: &Breakage, rng: &mut impl Rng) -> Planned<Decision> {
        let head = Kernel::of(&breakage.suspect.head, 0);
        for base in breakage.suspect.bases.iter().map(|base| Kernel::of(base, 0)) {
            let holds = match breakage.failure.kind {
                FailureKind::Build => self.parts_in_builds(&base, &head)?,
                FailureKind::Boot | FailureKind::Test => {
                    self.parts_in_boots(phase, &base, &head, rng)?
                }
            };
            if !holds {
                return Ok(Decision::Finish);
            }
        }
        Ok(Decision::Convict { breakage: breakage.clone() })
    }

    /// The head must fail before the base is built anew, and again after that.
    fn parts_in_builds(&self, base: &Kernel, head: &Kernel) -> Planned<bool> {
        let tasks =
            self.dispatch.facts.recent_tasks().iter().filter(|task| task.lab_fault().is_none());
        let is_fresh = |task: &Task, kernel: &Kernel| {
            task.builds(kernel) && matches!(task.work, Work::Build { purpose: Purpose::Fresh, .. })
        };
        let mut since = tasks.skip_while(|task| !is_fresh(task, base));
        let kernel = match (since.next(), since.find(|task| is_fresh(task, head))) {
            (Some(task), _) if task.end != Some(TaskEnd::Built) => return Ok(false),
            (Some(_), Some(task)) => {
                return Ok(matches!(task.end, Some(TaskEnd::DidNotBuild { .. })));
            }
            (Some(_), None) => head,
            (None, _) => base,
        };
        self.dispatch.halt_after_faults(|task| task.builds(kernel))?;
        let commit = kernel.commit().unwrap_or_default().to_owned();
        start(Work::Build { commit, layout: 0, purpose: Purpose::Fresh, builder: 0 })
    }

    fn parts_in_boots(
        &self,
        phase: usize,
        base: &Kernel,
        head: &Kernel,
        rng: &mut impl Rng,
    ) -> Planned<bool> {
        let mut kernels = vec![base.clone(), head.clone()];
        if !self.dispatch.obtain_all(&kernels, self.dispatch.purpose_for_evidence())?.is_empty() {
            return Ok(false);
        }
        let tasks = self.dispatch.facts.tasks.iter().filter(|task| task.is_in(phase));
        let pairs: Vec<&Task> =
            tasks.filter(|task| task.kernels().contains(base) && !task.boots.is_empty()).collect();
        let failures = |task: &Task, kernel: &Kernel| {
            task.boots.iter().any(|it| it.kernel == *kernel && self.failure_in(it).is_some())
        };
        // A stray crash of the base voids its pair, and more than one void the accusation.
        let (void, pairs): (Vec<&Task>, Vec<&Task>) = pairs.into_iter().partition(|task| {
            task.boots.iter().any(|it| {
                it.crash().is_some_and(|it| it.kernel == *base && !it.is_like(self.wanted))
            })
        });
        if void.len() > 1 || pairs.iter().any(|task| failures(task, base) || !failures(task, head))
        {
            return Ok(false);
        }
        if pairs.len() >= CONFIRMING_PAIRS {
            return Ok(true);
        }
        if rng.random() {
            kernels.reverse();
        }
        self.boot(phase, kernels, rng)
    }
}
