//! Many metrics judged together: the e-Benjamini-Hochberg procedure.
//!
//! A lone change among many needs strong evidence, and each further one eases it for all. The
//! expected share of false ones among those reported stays below 1%, however the metrics depend
//! on each other. Regressions and improvements are counted apart.

use crate::verdict::{EVIDENCE, Pairs};

/// The evidence that each metric needs for a change.
pub fn thresholds(family: &[&Pairs], min_effect_pct: f64) -> Vec<f64> {
    let threshold_for = |is_worse: bool| {
        // A change that is too small to be reported must not ease it for the others.
        let claims = family.iter().filter(|pairs| {
            pairs.is_worse() == is_worse
                && pairs.size_pct().abs() >= pairs.least_pct(min_effect_pct)
        });
        threshold(claims.map(|pairs| pairs.evidence()).collect(), family.len())
    };
    let by_side = [false, true].map(threshold_for);
    family.iter().map(|pairs| by_side[usize::from(pairs.is_worse())]).collect()
}

fn threshold(mut evidence: Vec<f64>, size: usize) -> f64 {
    evidence.sort_by(|a, b| b.total_cmp(a));
    let needed = |found: usize| EVIDENCE * size as f64 / found as f64;
    let found = (1..=evidence.len()).rfind(|&found| evidence[found - 1] >= needed(found));
    needed(found.unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_eases_the_threshold_for_the_others() {
        assert_eq!(threshold(vec![900.0, 1.0], 10), 1000.0);
        assert_eq!(threshold(vec![500.0, 1.0, 900.0], 10), 500.0);
        assert_eq!(threshold(vec![100.0; 10], 10), 100.0);
    }
}
