//! A simulated lab, against which the tests run the real planner to its end.

mod bisections;
mod breakages;
mod builds;
mod leads;
mod shortcuts;
mod states;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slowhound_model::costs::{Attribution, Hints};
use slowhound_model::error::Error;
use slowhound_model::request::{
    Alert, Answer, Boot, Branch, CodeChange, Facts, Inspection, Kernel, KernelFailure, Question,
    Request, Reversal, Run, Suspect, TaskEnd, Work,
};
use slowhound_model::samples::{bisection, failure};
use slowhound_model::suite::{Metric, Reading};
use slowhound_stats::{Better, CommitId};

use super::Planner;
use super::answer::answer_of;
use super::simulation::{World, branches_of, simulate};

const MERGED: &str = "1:0 2:1 3:2 s1:1 s2:s1 s3:s2 4:3 m:4,s3 5:m 6:5";

fn line(length: usize) -> String {
    (1..=length).map(|n| format!("{n}:{} ", n - 1)).collect()
}

/// For a request that knows of no earlier finding.
pub fn answer_to(facts: &Facts) -> Answer {
    answer_of(&bisection("1:0", &[]), facts)
}

#[derive(Default)]
struct Lab {
    /// Each commit that changes speed, with the case it touches ("" for all) and its factor.
    effects: Vec<(&'static str, &'static str, f64)>,
    noise: f64,
    /// One case that has a noise of its own.
    noisy_case: Option<(&'static str, f64)>,
    unbuildable: Vec<String>,
    crashing: Vec<&'static str>,
    /// Commits whose boots fail in a way that could be the lab's.
    faulting: Vec<&'static str>,
    /// The tasks, by number, that the lab fails whatever they are.
    outage: std::ops::Range<usize>,
    /// A commit whose image equals that of another.
    twin: Option<(&'static str, &'static str)>,
    /// A commit that is this much slower in layout 0 alone, as are all after it.
    misplaced: Option<(&'static str, f64)>,
    reverts_apply: bool,
    /// A commit whose revert at the tip is as slow as the tip.
    vain_revert: Option<&'static str>,
    /// What a revert leaves of the loss, as a factor.
    partial_revert: Option<f64>,
    /// A factor that only a cherry-pick has.
    unlike_pick: Option<f64>,
    /// A commit, and the later one that takes its patch out.
    reverted_by: Option<(&'static str, &'static str)>,
    /// A commit, and a later one that makes its revert conflict.
    reworked_by: Option<(&'static str, &'static str)>,
    /// A case in which this commit and all after it crash.
    crashing_case: Option<(&'static str, &'static str)>,
    idle: Vec<usize>,
    hints: Vec<Hints>,
    /// The commits of a line that change a header which every object includes.
    headers: Vec<usize>,
    /// What the survey tells of the objects that commits change.
    objects: Vec<(usize, u64)>,
    /// A commit that is this much slower in the usual state alone, as are all after it.
    across_a_step: Option<(&'static str, f64)>,
    /// How far the other states lie from the usual one, at most.
    spread_of_states: f64,
    dead_machine: Option<usize>,
    /// It does not come back from any task after the one of this number.
    lost_machine: Option<(usize, usize)>,
    /// For any kernel.
    chance_to_crash: f64,
    boot_seconds: Option<f64>,
    seed: u64,
}

fn slower_at(commit: &'static str) -> Lab {
    Lab { effects: vec![(commit, "", 0.95)], ..Lab::default() }
}

fn alerted(mut request: Request, change_pct: f64, earlier: Vec<(Kernel, Vec<f64>)>) -> Request {
    let Question::Bisect { alert, .. } = &mut request.question else { unreachable!() };
    *alert = Some(Alert { change_pct, earlier });
    request
}

struct Working<'a> {
    lab: &'a Lab,
    request: &'a Request,
    rng: StdRng,
    built: Vec<usize>,
}

impl Working<'_> {
    /// `undo-c` is the tip with `c` reverted, and `pick-c` the root with `c`. Each machine is 20% faster than the one before.
    fn boot(
        &mut self,
        kernel: &Kernel,
        cases: &[String],
        machine: usize,
        state: Option<u32>,
    ) -> Boot {
        let (Question::Bisect { graph, .. } | Question::Breakage { graph, .. }) =
            &self.request.question
        else {
            unreachable!()
        };
        let (lab, commit) = (self.lab, kernel.commit().unwrap());
        let has = |other: &str| match commit.strip_prefix("undo-") {
            Some(reverted) => reverted != other || lab.vain_revert == Some(other),
            None if let Some(picked) = commit.strip_prefix("pick-") => picked == other,
            None => graph.contains(graph.find(commit).unwrap(), graph.find(other).unwrap()),
        };
        let misplaced = lab.misplaced.filter(|it| kernel.layout() == 0 && has(it.0));
        let level = 1000.0 * 1.2_f64.powi(machine as i32) * misplaced.map_or(1.0, |it| it.1);
        let level =
            level * lab.partial_revert.filter(|_| commit.starts_with("undo-")).unwrap_or(1.0);
        let level = level * lab.unlike_pick.filter(|_| commit.starts_with("pick-")).unwrap_or(1.0);
        let level = level
            * match state {
                Some(seed) => {
                    1.0 + lab.spread_of_states * (f64::from((seed >> 16) % 201) / 100.0 - 1.0)
                }
                None => lab.across_a_step.filter(|it| has(it.0)).map_or(1.0, |it| it.1),
            };
        let is_unlucky = lab.chance_to_crash > 0.0 && self.rng.random_bool(lab.chance_to_crash);
        let mut run = |case: &String| {
            let effects =
                lab.effects.iter().filter(|it| has(it.0) && (it.1.is_empty() || it.1 == case));
            let normal = (0..12).map(|_| self.rng.random::<f64>()).sum::<f64>() - 6.0;
            let noise = lab.noisy_case.filter(|it| it.0 == case).map_or(lab.noise, |it| it.1);
            let value = effects.map(|e| e.2).product::<f64>() * (noise * normal).exp();
            let metric = Metric::new("micro.ops", level * value, "ops/s", Better::Higher);
            Run { case: case.clone(), reading: Reading::of(vec![metric]) }
        };
        let failure = (is_unlucky || lab.crashing.contains(&&**commit)).then(failure);
        let case = lab.crashing_case.filter(|it| has(it.1) && cases.contains(&it.0.into()));
        let failure =
            failure.or(case.map(|it| KernelFailure { case: Some(it.0.into()), ..self::failure() }));
        let runs = cases.iter().filter(|_| failure.is_none()).map(&mut run).collect();
        Boot { kernel: kernel.clone(), seconds: lab.boot_seconds.unwrap_or(1.0), failure, runs }
    }

    /// With `headers`, a build takes 10 s, and 290 s more if no earlier one had all its headers.
    fn build(&mut self, commit: &str) -> f64 {
        let Some(place) = commit.parse::<usize>().ok().filter(|_| !self.lab.headers.is_empty())
        else {
            return 3.0;
        };
        let headers = self.lab.headers.iter().filter(|&&change| change <= place).count();
        let is_near = self.built.contains(&headers);
        self.built.push(headers);
        if is_near { 10.0 } else { 300.0 }
    }

    fn inspect(&self, suspect: &Suspect) -> Inspection {
        let (Question::Bisect { graph, .. } | Question::Breakage { graph, .. }) =
            &self.request.question
        else {
            unreachable!()
        };
        let Suspect { head, bases, .. } = suspect;
        let code = |base: &CommitId| match self.lab.twin == Some((head, base)) {
            true => CodeChange::Same,
            false => CodeChange::Loaded { functions: vec!["pipe_write".into()] },
        };
        let reversal = match self.lab.reverted_by {
            Some((commit, by)) if *head == commit => Reversal::Later { commit: by.into() },
            _ if self.lab.reverts_apply => {
                Reversal::AtTip { commit: format!("undo-{head}").into() }
            }
            _ => Reversal::Impossible { reason: "it conflicts".into() },
        };
        let rework = |(_, by): &(&str, &str)| {
            let parent = graph.parents_of(graph.find(by).unwrap())[0];
            Branch { fork: graph.hash(parent).into(), head: (*by).into() }
        };
        Inspection {
            code: bases.iter().map(code).collect(),
            branches: branches_of(graph, suspect),
            merged_bases: None,
            reversal,
            reworks: self.lab.reworked_by.iter().filter(|it| *head == it.0).map(rework).collect(),
        }
    }
}

impl World for Working<'_> {
    fn perform(&mut self, number: usize, work: &Work) -> (TaskEnd, Vec<Boot>, f64) {
        let (lab, fault) = (self.lab, TaskEnd::LabFault { error: Error::lab("no power") });
        let faults = |kernel: &Kernel| lab.faulting.contains(&&**kernel.commit().unwrap());
        match work {
            _ if lab.outage.contains(&number) => (fault, vec![], 0.1),
            Work::Boot { machine, .. }
                if lab.lost_machine.is_some_and(|it| it.0 == *machine && number > it.1) =>
            {
                (TaskEnd::MachineLost { error: Error::lab("no answer") }, vec![], 0.1)
            }
            Work::Boot { kernels, machine, .. }
                if kernels.iter().any(faults) || lab.dead_machine == Some(*machine) =>
            {
                (fault, vec![], 0.1)
            }
            Work::Boot { kernels, cases, machine, .. } => {
                let state = work.state();
                let boots = kernels.iter().map(|kernel| self.boot(kernel, cases, *machine, state));
                let seconds = kernels.len() as f64 * lab.boot_seconds.unwrap_or(1.0);
                (TaskEnd::Booted, boots.collect(), seconds)
            }
            Work::Build { commit, .. } if lab.unbuildable.contains(&commit.to_string()) => {
                (TaskEnd::DidNotBuild { failure: failure() }, vec![], 3.0)
            }
            Work::Attribute { .. } if !lab.hints.is_empty() => {
                let attribution =
                    Attribution { hints: lab.hints.clone(), ..Attribution::default() };
                (TaskEnd::Attributed { attribution }, vec![], 0.1)
            }
            Work::Profile { .. } | Work::Attribute { .. } => (fault, vec![], 0.1),
            Work::Build { commit, .. } => (TaskEnd::Built, vec![], self.build(commit)),
            Work::Survey => (
                TaskEnd::Surveyed { idle: lab.idle.clone(), objects: lab.objects.clone() },
                vec![],
                0.0,
            ),
            Work::Pick { lead: Branch { head, .. } } => {
                let pick = Branch { fork: "0".into(), head: format!("pick-{head}").into() };
                let revert = Some(format!("undo-{head}").into());
                (TaskEnd::Picked { revert, pick: Some(pick) }, vec![], 0.0)
            }
            Work::Inspect { suspect, .. } => {
                (TaskEnd::Inspected { inspection: self.inspect(suspect) }, vec![], 0.0)
            }
        }
    }

    fn watch(&mut self, planner: &mut Planner, facts: &Facts, _: f64) {
        assert!(planner.outlook(facts).seconds_left.is_finite());
    }
}

impl Lab {
    fn time_for(&self, request: &Request, facts: &mut Facts) -> Result<f64, Error> {
        let rng = StdRng::seed_from_u64(self.seed);
        let mut world = Working { lab: self, request, rng, built: Vec::new() };
        simulate(request, facts, &mut world, &mut StdRng::seed_from_u64(!self.seed))
    }

    /// Plans and works until the request finishes, halts or is abandoned.
    fn work_on(&self, request: &Request, facts: &mut Facts) -> Option<Error> {
        self.time_for(request, facts).err()
    }

    fn facts_of(&self, request: &Request) -> Facts {
        let mut facts = Facts::default();
        assert_eq!(self.work_on(request, &mut facts), None);
        facts
    }

    fn answer(&self, request: &Request) -> Answer {
        answer_to(&self.facts_of(request))
    }

    fn bisect(&self, sketch: &str) -> Answer {
        self.answer(&bisection(sketch, &["a"]))
    }
}

fn blamed(answer: &Answer) -> Vec<&str> {
    let mut commits: Vec<&str> =
        answer.culprits.iter().filter_map(|c| c.suspect.commit()).map(|it| &**it).collect();
    commits.sort_unstable();
    commits
}
