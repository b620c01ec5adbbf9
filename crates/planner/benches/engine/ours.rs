//! The product's planner on a made-up problem.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use slowhound_model::costs::{Attribution, Hints, Lead};
use slowhound_model::request::{
    Alert, Boot, CheckKind, CodeChange, Culprit, Decision, Facts, Inspection, Kernel, Profiling,
    Question, Request, Reversal, Run, TaskEnd, Work,
};
use slowhound_model::samples;
use slowhound_model::suite::{Metric, Reading};
use slowhound_planner::plan::Planner;
use slowhound_planner::plan::simulation::{World, branches_of, simulate};
use slowhound_stats::{Better, percent_of};

use crate::noise::{WIDTH, value_of};
use crate::scenario::{Leads, Outcome, Problem, RELINK, Scenario};

const REVERT: &str = "revert ";

pub struct Effort {
    /// Its cost is without the reverts.
    pub outcome: Outcome,
    /// Whether all that it named was labelled layout-dependent.
    pub is_labelled: bool,
    pub revert_cost: f64,
    /// By the clock on the wall, without the reverts.
    pub time: f64,
    /// What the planner took to compute, from one probe's boot to the next.
    pub thinking: Vec<Duration>,
}

struct Lab<'a> {
    problem: Problem<'a>,
    /// The cost and the time at which the revert under way began.
    revert_began: Option<(f64, f64)>,
    reverts: (f64, f64),
    last_boot: Instant,
    thinking: Vec<Duration>,
}

pub fn request_for(scenario: &Scenario) -> Request {
    let mut request = samples::bisection_of(scenario.graph.clone(), &["case"]);
    request.alike = vec![request.machine.clone(); scenario.machines - 1];
    request.builders = scenario.machines;
    request.build.as_mut().unwrap().layouts = scenario.varies_layouts;
    if scenario.leads.is_some() {
        (request.machine.counted, request.profiling) = (true, Profiling::Exact);
    }
    request
}

pub fn bisect(mut problem: Problem) -> Effort {
    let (scenario, mut rng) = (problem.scenario, StdRng::from_rng(&mut problem.rng));
    let mut request = request_for(&scenario);
    if let (Question::Bisect { alert, .. }, false) = (&mut request.question, scenario.is_cold) {
        let earlier = vec![(
            Kernel::of(&"0".into(), 0),
            problem.earlier.iter().copied().map(value_of).collect(),
        )];
        *alert = Some(Alert { change_pct: percent_of(-WIDTH * problem.claimed), earlier });
    }
    let (last_boot, thinking) = (Instant::now(), Vec::new());
    let mut lab = Lab { problem, revert_began: None, reverts: (0.0, 0.0), last_boot, thinking };
    let mut facts = Facts::default();
    let time = simulate(&request, &mut facts, &mut lab, &mut rng).unwrap();

    let commits = |culprit: &Culprit| -> Vec<usize> {
        culprit.suspect.candidates.iter().filter_map(|hash| scenario.graph.find(hash)).collect()
    };
    let (labelled, blamed): (Vec<Culprit>, Vec<Culprit>) =
        facts.standing_culprits().into_iter().partition(Culprit::is_layout_dependent);
    // The revert's cost is counted apart, so a mistake that only the revert caught is one here.
    // So is an innocent commit that was labelled layout-dependent.
    let excused = facts.decisions.iter().filter_map(|decision| match decision {
        Decision::Excuse { culprit, .. } => Some(commits(culprit)),
        _ => None,
    });
    let excused = excused.chain(labelled.iter().map(commits));
    let mut outcome = lab.problem.outcome(&blamed.iter().map(commits).collect::<Vec<_>>());
    outcome.is_wrong |= lab.problem.outcome(&excused.collect::<Vec<_>>()).is_wrong;
    outcome.cost -= lab.reverts.0;
    Effort {
        outcome,
        is_labelled: blamed.is_empty() && !labelled.is_empty(),
        revert_cost: lab.reverts.0,
        time: time - lab.reverts.1,
        thinking: lab.thinking,
    }
}

pub fn boot_of(kernel: &Kernel, runs: Vec<Run>) -> Boot {
    Boot { kernel: kernel.clone(), seconds: 1.0, failure: None, runs }
}

pub fn metric_of(number: usize, slowness: f64) -> Metric {
    let (name, unit) = (format!("micro.{number}"), String::new());
    Metric { name, value: value_of(slowness), unit, better: Better::Higher }
}

impl Lab<'_> {
    fn hints(&mut self) -> Hints {
        let (tip, problem) = (self.problem.tip(), &mut self.problem);
        let [any, other] = [(); 2].map(|()| problem.rng.random_range(1..=tip));
        let culprit = problem.planted.first().map_or(any, |it| it.0);
        let on_path = match problem.scenario.leads {
            Some(Leads::Right) => vec![culprit],
            _ => vec![culprit % tip + 1, other],
        };
        // Where nothing has changed, the counts claim a plain loss.
        let claimed = if problem.planted.is_empty() { 16.0 } else { problem.claimed };
        let lead = |&commit: &usize| Lead { commit, growth: (WIDTH * claimed).exp_m1() };
        Hints {
            case: "case".into(),
            leads: on_path.iter().map(lead).collect(),
            on_path,
            near_path: Vec::new(),
        }
    }

    fn place_of(&self, hash: &str) -> usize {
        let graph = self.problem.scenario.graph;
        match hash.strip_prefix(REVERT) {
            Some(reverted) => graph.size() + graph.find(reverted).unwrap(),
            None => graph.find(hash).unwrap(),
        }
    }
}

impl World for Lab<'_> {
    fn perform(&mut self, _: usize, work: &Work) -> (TaskEnd, Vec<Boot>, f64) {
        let (cost_before, mut boots) = (self.problem.cost, Vec::new());
        let end = match work {
            Work::Survey => {
                TaskEnd::Surveyed { idle: self.problem.idle.clone(), objects: Vec::new() }
            }
            Work::Attribute { .. } => TaskEnd::Attributed {
                attribution: Attribution { hints: vec![self.hints()], ..Attribution::default() },
            },
            Work::Profile { .. } => TaskEnd::Profiled { profiles: Vec::new() },
            Work::Pick { .. } => TaskEnd::Picked { revert: None, pick: None },
            // Every commit changes the code, so that check is of no help here.
            Work::Inspect { suspect, .. } => {
                let code = vec![CodeChange::Image; suspect.bases.len()];
                let branches = branches_of(self.problem.scenario.graph, suspect);
                let applies = self.problem.scenario.reverts_apply && suspect.commit().is_some();
                let reversal = match applies {
                    true => Reversal::AtTip { commit: format!("{REVERT}{}", suspect.head).into() },
                    false => Reversal::Impossible { reason: String::new() },
                };
                TaskEnd::Inspected {
                    inspection: Inspection {
                        code,
                        branches,
                        merged_bases: None,
                        reversal,
                        reworks: Vec::new(),
                    },
                }
            }
            Work::Build { commit, layout, .. } => {
                self.problem.cost += if *layout > 0 { RELINK } else { self.problem.scenario.build };
                match self.problem.is_broken.get(self.place_of(commit)) {
                    Some(true) => TaskEnd::DidNotBuild { failure: samples::failure() },
                    _ => TaskEnd::Built,
                }
            }
            Work::Boot { kernels, cases, machine, odds, .. } => {
                self.thinking.extend(odds.map(|_| self.last_boot.elapsed()));
                for kernel in kernels {
                    let commit = self.place_of(kernel.commit().unwrap());
                    let metric = metric_of(0, self.problem.boot(commit, kernel.layout(), *machine));
                    let run = Run { case: cases[0].clone(), reading: Reading::of(vec![metric]) };
                    boots.push(boot_of(kernel, vec![run]));
                }
                self.last_boot = Instant::now();
                TaskEnd::Booted
            }
        };
        (end, boots, self.problem.cost - cost_before)
    }

    fn watch(&mut self, _: &mut Planner, facts: &Facts, now: f64) {
        let is_reverting = matches!(facts.decisions.last(),
            Some(Decision::Compare { experiment: Some(it), .. }) if it.check == CheckKind::Revert);
        if is_reverting {
            self.revert_began.get_or_insert((self.problem.cost, now));
        } else if let Some((cost, time)) = self.revert_began.take() {
            self.reverts = (self.reverts.0 + self.problem.cost - cost, self.reverts.1 + now - time);
        }
    }
}
