//! When the timer ticks. What a workload frees through RCU is paid for at a tick, in a lump, and
//! each lump that fell between two rounds would be missing from the result.

use std::hint;
use std::time::{Duration, Instant};

use crate::sys;

const CLOCK_MONOTONIC_COARSE: i32 = 6;

pub struct Ticks {
    /// Of one of them, since the epoch.
    phase: Duration,
    period: Duration,
}

impl Ticks {
    /// Waits for one, which the coarse clock shows.
    pub fn watch(epoch: Instant) -> Self {
        let coarse = || {
            let mut time = [0; 2];
            sys::clock_gettime(CLOCK_MONOTONIC_COARSE, &mut time);
            time
        };
        let mut resolution = [0; 2];
        sys::clock_getres(CLOCK_MONOTONIC_COARSE, &mut resolution);
        let (period, before) = (Duration::from_nanos(resolution[1].max(1) as u64), coarse());
        while coarse() == before && resolution[1] > 0 {
            hint::spin_loop();
        }
        Self { phase: epoch.elapsed(), period }
    }

    /// The first time from `earliest` on at which a pause of this length holds no tick, if any does.
    pub fn room_for(&self, pause: Duration, earliest: Duration) -> Duration {
        let margin = self.period / 16;
        let next_tick =
            (earliest.saturating_sub(self.phase + margin)).div_duration_f64(self.period);
        let next_tick = self.phase + self.period.mul_f64(next_tick.ceil());
        let can_fit = pause + 2 * margin < self.period;
        if can_fit && earliest + pause + margin > next_tick { next_tick + margin } else { earliest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_that_would_hold_a_tick_comes_after_it() {
        let time = Duration::from_micros;
        let ticks = Ticks { phase: time(1000), period: time(4000) };
        let start = |pause, earliest| ticks.room_for(time(pause), time(earliest)).as_micros();
        assert_eq!([start(500, 2000), start(500, 4600), start(500, 5100)], [2000, 5250, 5250]);
        assert_eq!(start(3900, 4600), 4600);
    }
}
