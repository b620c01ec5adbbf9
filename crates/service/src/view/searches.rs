//! How a bisection narrowed, from what it stored at each boot.

use serde::{Deserialize, Serialize};
use slowhound_model::request::{
    Decision, Facts, FailureKind, Question, Request, Target, Task, TaskEnd, Work,
};
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Search {
    /// Null in the search for a breakage.
    pub metric: Option<String>,
    /// How many it started with. A place counts from 1 among them, parents first; 0 lies before all.
    pub commits: usize,
    pub probes: Vec<Probe>,
    /// The commit, or the head of the range, that it ended with.
    pub culprit: Option<CommitId>,
    pub culprit_place: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Probe {
    pub commit: CommitId,
    pub place: usize,
    pub value: Option<f64>,
    /// Why there is no value.
    pub trouble: Option<String>,
    /// Null while no culprit is known.
    pub has_culprit: Option<bool>,
    /// Before this boot: the first and the last place that was likely, and how many commits were.
    pub span: Option<Vec<usize>>,
    pub commits_left: Option<f64>,
}

fn place_of(graph: &Graph, commit: usize) -> usize {
    (commit + 1).saturating_sub(graph.candidates().start)
}

impl Probe {
    fn of(graph: &Graph, task: &Task, target: Option<&Target>) -> Option<Self> {
        let (commit, value, trouble, odds) = match (&task.work, &task.end, &task.boots[..]) {
            (Work::Build { commit, .. }, Some(TaskEnd::DidNotBuild { .. }), _) => {
                (commit, None, Some("does not build"), None)
            }
            (Work::Build { commit, .. }, Some(TaskEnd::Built), _) if target.is_none() => {
                (commit, None, None, None)
            }
            (Work::Boot { odds, .. }, _, [boot]) => {
                let value = target.and_then(|it| boot.value(&it.case, &it.metric));
                let trouble = boot.trouble(target.map_or("", |it| &it.case));
                (boot.kernel.commit()?, value, trouble, *odds)
            }
            _ => return None,
        };
        Some(Self {
            commit: commit.to_owned(),
            place: place_of(graph, graph.find(commit)?),
            value,
            trouble: trouble.map(str::to_owned),
            has_culprit: None,
            span: odds.and_then(|it| Some(it.span?.map(|end| place_of(graph, end)).into())),
            commits_left: odds.map(|it| it.commits_left),
        })
    }
}

impl Search {
    pub fn all_in(request: &Request, facts: &Facts) -> Vec<Self> {
        match &request.question {
            Question::Bisect { graph, .. } => Self::for_changes(graph, facts),
            Question::Breakage { graph, failure, .. } => {
                vec![Self::for_breakage(graph, facts, failure.kind)]
            }
            _ => Vec::new(),
        }
    }

    fn new(graph: &Graph, metric: Option<String>) -> Self {
        let commits = graph.candidates().len();
        Self { metric, commits, probes: Vec::new(), culprit: None, culprit_place: None }
    }

    fn for_changes(graph: &Graph, facts: &Facts) -> Vec<Self> {
        let (mut searches, mut open) = (Vec::new(), None);
        for (phase, decision) in facts.decisions.iter().enumerate() {
            if let Decision::Search { goal } = decision {
                let target = &goal.target;
                let search =
                    open.get_or_insert_with(|| Self::new(graph, Some(target.metric.clone())));
                // Builds name no phase, so they go with the boot that follows them.
                let runs =
                    facts.tasks.split_inclusive(|task| matches!(task.work, Work::Boot { .. }));
                let own =
                    runs.filter(|tasks| tasks.last().is_some_and(|it| it.is_in(phase))).flatten();
                search.probes.extend(own.filter_map(|task| Probe::of(graph, task, Some(target))));
            } else if let Some(mut search) = open.take_if(|_| decision.ends_goal()) {
                if let Decision::Blame { culprit } = decision {
                    search.end_with(graph, &culprit.suspect.head);
                }
                searches.push(search);
            }
        }
        searches.into_iter().chain(open).collect()
    }

    /// Each commit is shown once, with the last that was seen of it.
    fn for_breakage(graph: &Graph, facts: &Facts, kind: FailureKind) -> Self {
        let mut search = Self::new(graph, None);
        let tells = |task: &&Task| kind == FailureKind::Build || task.end != Some(TaskEnd::Built);
        for probe in
            facts.tasks.iter().filter(tells).filter_map(|task| Probe::of(graph, task, None))
        {
            match search.probes.iter_mut().find(|it| it.commit == probe.commit) {
                Some(known) => *known = probe,
                None => search.probes.push(probe),
            }
        }
        if let Some(breakage) = facts.breakage() {
            search.end_with(graph, &breakage.suspect.head);
        }
        search
    }

    fn end_with(&mut self, graph: &Graph, head: &CommitId) {
        let Some(culprit) = graph.find(head) else { return };
        (self.culprit, self.culprit_place) =
            (Some(head.to_owned()), Some(place_of(graph, culprit)));
        for probe in &mut self.probes {
            probe.has_culprit = graph.find(&probe.commit).map(|own| graph.contains(own, culprit));
        }
    }
}
