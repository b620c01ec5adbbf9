//! A few of the years that `make bench` lives through by the hundred.

use super::simulation::{Fault, Losses, Score, Year};

fn live(is_counted: bool) {
    let mut score = Score::default();
    for seed in 1..=3 {
        score.add(Year { seed, weeks: 12, is_counted, is_harsh: false, is_traced: false }.live());
    }
    for fault in
        [Fault::Missing, Fault::LeftOpen, Fault::Innocent, Fault::FalseMail, Fault::RepeatedMail]
    {
        assert_eq!(score.count(fault), 0, "{:#?}", score.faults);
    }
    let Losses { found, owed, .. } = score.plain;
    assert!(found >= 5 && owed <= 1 && score.mended >= 2, "{score:?}");
}

#[test]
fn a_counted_lab_loses_no_loss_and_says_nothing_false() {
    live(true);
}

#[test]
fn a_noisy_lab_loses_no_loss_and_says_nothing_false() {
    live(false);
}
