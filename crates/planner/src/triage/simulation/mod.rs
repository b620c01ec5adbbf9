//! A lab's year, lived by the real planners against a made-up history and a made-up machine.
//!
//! `history` is git and the truth of what each commit does, `calendar` the year's pushes and
//! outages, `lab` the store and the dispatcher, `machine` the builds and boots, and `score` what
//! the lab got right.

mod calendar;
mod history;
mod lab;
mod lookup;
mod machine;
mod score;
mod tally;
mod trace;
mod truth;
mod year;

pub use tally::{Fault, Losses, Score};
pub use year::Year;

use calendar::Calendar;
use lab::Model;
use year::DAY;

impl Year {
    /// Panics if an invariant breaks.
    pub fn live(self) -> Score {
        let mut calendar = Calendar::new(self);
        let mut model = Model::new(self, calendar.start());
        for day in 0..7 * self.weeks {
            model.now = model.now.max(day * DAY);
            let earlier = model.history.commits.len();
            let release = calendar.live_through(day, &mut model.history);
            model.trace_commits_from(earlier);
            model.outage_ends = calendar.outage_ends;
            model.poll(release.as_ref());
            model.work_until((day + 1) * DAY);
            // The next push waits, so that the release is judged by what the lab makes of it.
            if let Some(release) = release {
                model.now = model.now.max(model.outage_ends);
                model.work_until(i64::MAX);
                model.judge_release(&release);
                model.accept_old_findings();
            }
        }
        model.score
    }
}
