//! What one year of the model is set up with.

use std::sync::LazyLock;

use slowhound_model::arch::Arch;

use super::history::{MASTER, TOPIC};
use crate::triage::{Settings, Tree};

pub(super) const HOUR: i64 = 3600;

pub(super) const DAY: i64 = 24 * HOUR;

pub(super) const CASES: [&str; 3] = ["a", "b", "c"];

pub(super) const MACHINE: &str = "rack-1";
static MACHINES: LazyLock<[String; 1]> = LazyLock::new(|| [MACHINE.to_owned()]);

pub(super) const METRIC: &str = "micro.ops";

pub(super) const MIN_EFFECT_PCT: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub struct Year {
    pub seed: u64,
    pub weeks: i64,
    pub is_counted: bool,
    /// With far more fixes, reworks and breakages, so that rare faults come sooner.
    pub is_harsh: bool,
    pub is_traced: bool,
}

impl Year {
    /// The deviation of one boot.
    pub fn noise(self) -> f64 {
        if self.is_counted { 0.002 } else { 0.01 }
    }
}

impl Settings for Year {
    fn trees(&self) -> Vec<Tree<'_>> {
        let tree = |name| Tree {
            name,
            is_upstream: name == MASTER.0,
            is_public: true,
            machines: &*MACHINES,
            base: None,
        };
        vec![tree(MASTER.0), tree(TOPIC.0)]
    }

    fn tree(&self, name: &str) -> Option<Tree<'_>> {
        self.trees().into_iter().find(|it| it.name == name)
    }

    fn watches(&self, tree: &str, branch: &str) -> bool {
        [MASTER, TOPIC].contains(&(tree, branch))
    }

    fn are_alike(&self, machine: &str, other: &str) -> bool {
        machine == other
    }

    fn is_counted(&self, _: &str) -> Option<bool> {
        Some(self.is_counted)
    }

    fn arch_of(&self, _: &str) -> Option<(&'static Arch, bool)> {
        Some(Default::default())
    }

    fn min_effect_pct(&self) -> f64 {
        MIN_EFFECT_PCT
    }

    fn screening_seconds(&self) -> f64 {
        600.0
    }

    fn health_tolerance_pct(&self) -> f64 {
        5.0
    }
}
