//! Made-up requests and findings for tests.

use slowhound_stats::bisect::Graph;
use slowhound_stats::{Better, CommitId, Digest, EVIDENCE, Pairs, Standard};

use crate::job::Case;
use crate::request::{
    BuildFacts, CaseFacts, Culprit, Ends, Kernel, KernelFailure, Limits, MachineFacts,
    MetricResult, Profiling, Question, Request, Scope, States, Suspect,
};
use crate::suite::Params;

/// From commit `0` to the last of the sketch, with `micro` cases of the given names.
pub fn bisection(sketch: &str, cases: &[&str]) -> Request {
    bisection_of(Graph::sketch(sketch), cases)
}

pub fn bisection_of(graph: Graph, cases: &[&str]) -> Request {
    let ends = Ends {
        base: Kernel::Commit("0".into()),
        head: Kernel::Commit(graph.hash(graph.size() - 1).into()),
    };
    let params = Params([("test".into(), "pipe".into())].into());
    let case = |name: &&str| Case {
        name: (*name).into(),
        suite: "micro".into(),
        params: params.clone(),
        ..Case::default()
    };
    let facts = CaseFacts {
        job: "smoke".into(),
        about: "micro calls one short kernel path in a loop and counts the calls per second."
            .into(),
        headlines: vec!["*".into()],
        commands: vec!["slowhound-agent micro pipe process 1 100".into()],
        states: States::WithinBoot,
        ..CaseFacts::default()
    };
    Request {
        question: Question::Bisect { ends, graph, scope: Scope::Worst, alert: None },
        cases: cases.iter().map(case).collect(),
        case_facts: cases.iter().map(|&name| (name.into(), facts.clone())).collect(),
        left_out: Vec::new(),
        variant: None,
        profiling: Profiling::Off,
        metric: None,
        machine: MachineFacts {
            arch: Default::default(),
            name: "rack-1".into(),
            digest: Digest::default(),
            description: "a server, 8 CPUs".into(),
            accelerator: None,
            counted: false,
            has_plugin: false,
            nr_cpu: 8,
        },
        alike: Vec::new(),
        builders: 1,
        builds_ahead: false,
        may_be_broken: false,
        is_private: false,
        build: Some(BuildFacts {
            digest: Digest::default(),
            config: "small".into(),
            compiler: Some("gcc 12.2.0".into()),
            layouts: false,
        }),
        command: None,
        limits: Limits { min_effect_pct: 1.0, max_boots: 60 },
        known: Vec::new(),
        origin: None,
        submission: None,
        scouts_for: None,
        leads: Vec::new(),
        hints: Vec::new(),
        measured: Vec::new(),
        tip: None,
    }
}

pub fn result(case: &str, metric: &str, factor: f64) -> MetricResult {
    let pair = |n: u32| {
        (38_000.0 + f64::from(n % 3) * 20.0, (38_010.0 + f64::from(n % 2) * 30.0) * factor)
    };
    let pairs: Vec<(f64, f64)> = (0..8).map(pair).collect();
    MetricResult {
        case: case.into(),
        metric: metric.into(),
        unit: "ops/s".into(),
        better: Better::Higher,
        judgement: Pairs::new(pairs, Better::Higher, None)
            .judge(Standard { min_effect_pct: 1.0, threshold: EVIDENCE }),
    }
}

/// The last candidate is the head.
pub fn culprit(case: &str, base: &str, candidates: &[&str]) -> Culprit {
    let candidates: Vec<CommitId> = candidates.iter().map(|&hash| hash.into()).collect();
    let head = candidates.last().unwrap().clone();
    let suspect = Suspect { head, bases: vec![base.into()], candidates };
    Culprit {
        pick: None,
        suspect,
        result: result(case, "micro.pipe.ops_per_sec", 0.95),
        others: vec![],
        ends_change_pct: -5.2,
        checks: vec![],
    }
}

pub fn failure() -> KernelFailure {
    KernelFailure {
        summary: "broken".into(),
        excerpt: String::new(),
        log: String::new(),
        case: None,
    }
}
