//! What has happened to a request so far. Facts are only ever added.

use std::collections::BTreeMap;

use slowhound_stats::bisect::Costs;
use slowhound_stats::{CommitId, Verdict, median};

use super::Request;
use super::check::CheckKind;
use super::comparison::Comparison;
use super::culprit::{Breakage, Culprit};
use super::decision::{Decision, Goal};
use super::failure::KernelFailure;
use super::kernel::Kernel;
use super::profile::Profile;
use super::task::{Boot, Built, Task, TaskEnd, Work};
use crate::costs::{Attribution, CostChange};
use crate::error::{Code, Error};

/// In standard errors. Smaller pairs whose effect has vanished for no known cause may have been chance.
const BEYOND_CHANCE: f64 = 6.0;

/// In such a boot's snapshot, with the reason.
pub const UNCONFIRMED_KERNEL: &str = "unconfirmed_kernel";

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub decisions: Vec<Decision>,
    pub tasks: Vec<Task>,
    /// Every kernel that the lab has for this request's build settings, by commit and layout.
    pub built: BTreeMap<CommitId, BTreeMap<u32, Built>>,
    /// The machines that get no task now, by their place in the request, and why.
    pub absent: BTreeMap<usize, Error>,
    /// The lab's own command has built its ends for two requests, and so maybe with other tools.
    pub has_ends_built_apart: bool,
    /// In some boot, the machine could not show which kernel came up.
    pub has_unconfirmed_kernel: bool,
    /// In some boot, the processor was one that QEMU makes up, whatever the machine's file says.
    pub has_emulated_cpu: bool,
}

fn regresses(culprit: &Culprit) -> bool {
    culprit.result.judgement.verdict == Verdict::Regression
}

/// A commit that several searches found is one culprit, led by a regression if it has one.
fn merged<'a>(all: impl Iterator<Item = &'a Culprit>) -> Vec<Culprit> {
    let mut culprits: Vec<Culprit> = Vec::new();
    for mut found in all.cloned() {
        let is_same = |kept: &&mut Culprit| {
            kept.suspect == found.suspect && kept.is_incidental() == found.is_incidental()
        };
        let Some(kept) = culprits.iter_mut().find(is_same) else {
            culprits.push(found);
            continue;
        };
        let rank = |it: &Culprit| (!it.is_excused(), regresses(it));
        if rank(&found) > rank(kept) {
            std::mem::swap(kept, &mut found);
        }
        let own = found.result;
        kept.others.retain(|other| (&other.case, &other.metric) != (&own.case, &own.metric));
        kept.others.push(own);
    }
    culprits
}

impl Facts {
    pub fn open_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.end.is_none())
    }

    pub fn built(&self, kernel: &Kernel) -> Option<&Built> {
        self.built.get(kernel.commit()?)?.get(&kernel.layout())
    }

    /// The first of these other commits that has the kernel's very image.
    pub fn twin_among<'a>(
        &self,
        kernel: &Kernel,
        commits: impl IntoIterator<Item = &'a CommitId>,
    ) -> Option<CommitId> {
        let image = &self.built(kernel)?.image;
        let mut others = commits.into_iter().filter(|&commit| kernel.commit() != Some(commit));
        let is_twin = |commit: &&CommitId| {
            self.built(&Kernel::of(commit, 0)).is_some_and(|built| built.image == *image)
        };
        others.find(is_twin).cloned()
    }

    /// With its place in the log, which names the phase that it opened.
    pub fn latest_decision(&self) -> Option<(usize, &Decision)> {
        let mut decisions = self.decisions.iter().enumerate();
        decisions.rfind(|(_, decision)| !matches!(decision, Decision::Halt { .. }))
    }

    /// The one that is under way, and the phase that first took it up. A cleared suspect does
    /// not end it.
    pub fn goal(&self) -> Option<(usize, &Goal)> {
        let mut open = None;
        for (phase, decision) in self.decisions.iter().enumerate() {
            match decision {
                Decision::Search { goal } => {
                    open = open.filter(|(_, known)| *known == goal).or(Some((phase, goal)));
                }
                _ if decision.ends_goal() => open = None,
                _ => {}
            }
        }
        open
    }

    /// The tasks since the last halt. Earlier failures may have been the lab's.
    pub fn recent_tasks(&self) -> &[Task] {
        let forgiven = self.decisions.iter().rev().find_map(|decision| match decision {
            Decision::Halt { tasks, .. } => Some(*tasks),
            _ => None,
        });
        self.tasks.get(forgiven.unwrap_or(0)..).unwrap_or_default()
    }

    /// Why it was given up, if it was.
    pub fn error(&self) -> Option<&Error> {
        match self.decisions.last()? {
            Decision::Halt { error, .. } | Decision::Abandon { error } => Some(error),
            _ => None,
        }
    }

    /// Whether it was abandoned because the lab's files changed under it.
    pub fn is_outdated(&self) -> bool {
        let mut ends = self.tasks.iter().filter_map(|task| task.end.as_ref());
        ends.any(|end| matches!(end, TaskEnd::Refused { error } if error.code == Code::LabFault))
    }

    pub fn faults_in_a_row(&self) -> usize {
        let latest_first = self.recent_tasks().iter().rev();
        latest_first.map_while(Task::lab_fault).count()
    }

    pub fn boots(&self) -> impl Iterator<Item = &Boot> {
        self.tasks.iter().flat_map(|task| &task.boots)
    }

    /// The latest comparison of the request's own ends.
    pub fn ends_compared(&self) -> Option<&Comparison> {
        self.decisions.iter().rev().find_map(|decision| match decision {
            Decision::Judge { comparison, conclusion: None } => Some(comparison),
            _ => None,
        })
    }

    /// The ends are compared again if they belie the request's alert, or after a brief comparison.
    pub fn has_compared_twice(&self) -> bool {
        let of_ends =
            |decision: &&Decision| matches!(decision, Decision::Compare { experiment: None, .. });
        self.decisions.iter().filter(of_ends).count() > 1
    }

    pub fn blamed(&self) -> impl Iterator<Item = &Culprit> {
        self.decisions.iter().filter_map(|decision| match decision {
            Decision::Blame { culprit } => Some(&**culprit),
            _ => None,
        })
    }

    /// Whether each pair of the phase has a state of its own.
    pub fn is_over_states(&self, phase: usize) -> bool {
        matches!(self.decisions.get(phase), Some(Decision::Compare { experiment, .. })
            if experiment.as_ref().is_none_or(|it| it.states || it.check == CheckKind::States))
    }

    /// In which the culprit was found. None for the usual one.
    pub fn state_of(&self, culprit: &Culprit) -> Option<u32> {
        let mut state = None;
        for decision in &self.decisions {
            match decision {
                Decision::Search { goal } => state = goal.state,
                Decision::Blame { culprit: own } if own.result == culprit.result => break,
                _ => {}
            }
        }
        state
    }

    /// Those to be reported: not the ones that were undone, nor what undid them, nor a gain that
    /// only lessens a loss.
    pub fn standing_culprits(&self) -> Vec<Culprit> {
        let is_standing = |found: &&Culprit| {
            let head = &found.suspect.head;
            let undoes = |it: &Decision| matches!(it, Decision::Undo { by, .. } if by == head);
            let is_news =
                !found.offsets() || (regresses(found) && !self.decisions.iter().any(undoes));
            is_news && !self.is_undone(head)
        };
        merged(self.blamed().filter(is_standing))
    }

    /// Those that become findings. A watched branch's account needs every commit that was shown to
    /// have an effect. Until the request `has_ended`, one that a later search may undo has to wait.
    pub fn culprits_to_record(&self, request: &Request, has_ended: bool) -> Vec<Culprit> {
        let mut culprits = match request.origin {
            Some(_) => merged(self.decisions.iter().filter_map(|decision| match decision {
                Decision::Excuse { culprit, undone_by: None } => {
                    let (step, variance) = culprit.result.judgement.step();
                    (step.abs() >= BEYOND_CHANCE * variance.sqrt()).then_some(&**culprit)
                }
                Decision::Blame { culprit } | Decision::Excuse { culprit, .. } => Some(&**culprit),
                _ => None,
            })),
            None => self.standing_culprits(),
        };
        let tip = request.tip().unwrap_or_default();
        culprits.retain(|it| {
            has_ended || (!it.is_excused() && (it.is_shown_at(tip) || it.fits_the_ends()))
        });
        culprits
    }

    /// The commit that was shown to take the culprit's effect back.
    pub fn undoer_of(&self, own: &Culprit) -> Option<&CommitId> {
        self.decisions.iter().find_map(|decision| match decision {
            Decision::Excuse { culprit, undone_by } if culprit.result == own.result => {
                undone_by.as_ref()
            }
            _ => None,
        })
    }

    /// Whether the latest search has just ended with a blame.
    pub fn has_just_blamed(&self) -> bool {
        matches!(self.latest_decision(), Some((_, Decision::Blame { .. } | Decision::Undo { .. })))
    }

    pub fn breakage(&self) -> Option<&Breakage> {
        self.decisions.iter().find_map(|decision| match decision {
            Decision::Convict { breakage } => Some(breakage),
            _ => None,
        })
    }

    pub fn is_undone(&self, culprit: &CommitId) -> bool {
        self.decisions
            .iter()
            .any(|decision| matches!(decision, Decision::Undo { commit, .. } if commit == culprit))
    }

    /// Latest first.
    pub fn build_failures(&self, kernel: &Kernel) -> Vec<&KernelFailure> {
        let attempts = self.recent_tasks().iter().rev().filter(|task| task.builds(kernel));
        let failures = attempts.map_while(|task| match &task.end {
            Some(TaskEnd::DidNotBuild { failure }) => Some(Some(failure)),
            Some(TaskEnd::LabFault { .. }) => Some(None),
            _ => None,
        });
        failures.flatten().collect()
    }

    pub fn halt(&self, error: Error) -> Decision {
        let tasks = self.tasks.len();
        Decision::Halt { error, tasks }
    }

    /// What the latest boots and builds took, or a guess before there are any.
    pub fn costs(&self, request: &Request) -> Costs {
        let or = |seconds: f64, guess: f64| if seconds.is_nan() { guess } else { seconds };
        let latest_boots = self.tasks.iter().rev().flat_map(|task| &task.boots).take(4);
        let boot = or(median(latest_boots.map(|boot| boot.seconds)), 3.0).max(0.001);
        // The slowest build is the first, from nothing, and says little of the next.
        let as_built = self.built.values().filter_map(|layouts| layouts.get(&0));
        let mut builds: Vec<f64> = as_built.map(|built| built.seconds).collect();
        builds.sort_by(f64::total_cmp);
        let first = builds.pop().unwrap_or(60.0 * boot);
        let stated = request.command.as_ref().and_then(|command| command.build_cost);
        let build = stated.map_or(or(median(builds), first / 10.0), |runs| runs * boot);
        let relinked = self.built.values().flat_map(|layouts| layouts.range(1..).take(1));
        let relink = or(median(relinked.map(|(_, built)| built.seconds)), build / 4.0);
        Costs { build: build.max(0.001 * boot), relink, boot }
    }

    /// By task, and in each by kernel and then by case.
    pub fn profiles(&self) -> impl Iterator<Item = &[Profile]> {
        self.tasks.iter().filter_map(|task| match &task.end {
            Some(TaskEnd::Profiled { profiles }) => Some(&profiles[..]),
            _ => None,
        })
    }

    /// Of the base and the head, each as far as it has been made.
    pub fn attributions(&self, of: [&Kernel; 2]) -> impl Iterator<Item = &Attribution> + use<'_> {
        let of = of.map(Kernel::clone);
        self.tasks.iter().filter_map(move |task| match (&task.work, &task.end) {
            (Work::Attribute { kernels, .. }, Some(TaskEnd::Attributed { attribution })) => {
                (*kernels == of).then_some(attribution)
            }
            _ => None,
        })
    }

    pub fn cost_change(&self, kernels: [&Kernel; 2], case: &str) -> Option<&CostChange> {
        self.attributions(kernels).flat_map(|it| &it.changes).find(|it| it.case == case)
    }

    pub fn attribution_of_ends(&self, request: &Request) -> Option<&Attribution> {
        let ends = request.ends()?;
        self.attributions([&ends.base, &ends.head]).next()
    }

    /// The two that were taken together.
    pub fn profiles_of(&self, kernels: [&Kernel; 2], case: &str) -> Option<[&Profile; 2]> {
        self.profiles().find_map(|together| {
            let own = |kernel: &Kernel| {
                together.iter().find(|it| it.kernel == *kernel && it.case == case)
            };
            Some([own(kernels[0])?, own(kernels[1])?])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Origin;
    use crate::samples;

    #[test]
    fn a_weak_effect_that_has_vanished_for_no_known_cause_is_no_finding() {
        let mut request = samples::bisection("1:0", &["case"]);
        let [tree, branch, base_release] = ["main", "master", "v1.0"].map(str::to_owned);
        request.origin = Some(Origin { tree, branch, base_release });
        let recorded = |noise_pct: f64, undone_by: Option<&CommitId>| {
            let mut culprit = Box::new(samples::culprit("case", "a", &["b"]));
            (culprit.result.judgement.noise_pct, culprit.result.judgement.boots) = (noise_pct, 16);
            let excuse = Decision::Excuse { culprit, undone_by: undone_by.cloned() };
            let facts = Facts { decisions: vec![excuse], ..Facts::default() };
            facts.culprits_to_record(&request, true).len()
        };
        assert_eq!(
            [recorded(1.0, None), recorded(3.0, None), recorded(3.0, Some(&"c".into()))],
            [1, 0, 1]
        );
    }
}
