//! When the work in a machine's queue is likely to be done.

use std::mem::discriminant;

use slowhound_stats::median;

use super::{Class, Ticket, TicketOutcome};

#[derive(Debug, PartialEq)]
pub struct QueuePosition {
    /// From 1.
    pub position: usize,
    pub starts_in: f64,
    pub ends_in: f64,
}

impl Ticket {
    /// As long as the like ones among `closed` took, or else as its cases say.
    pub fn expected_seconds(&self, closed: &[Self]) -> f64 {
        self.usual_seconds(closed).unwrap_or(self.seconds)
    }

    /// None if there is no like one.
    pub fn usual_seconds(&self, closed: &[Self]) -> Option<f64> {
        let is_like = |other: &&Self| {
            other.outcome == Some(TicketOutcome::Done)
                && (&other.tree, &other.machine) == (&self.tree, &self.machine)
                && discriminant(&other.trigger) == discriminant(&self.trigger)
                && (other.class == Class::Confirming) == (self.class == Class::Confirming)
        };
        Some(median(closed.iter().filter(is_like).map(|other| other.seconds)))
            .filter(|it| !it.is_nan())
    }
}

/// For work that takes these times, in this order.
pub fn places(seconds: impl IntoIterator<Item = f64>) -> Vec<QueuePosition> {
    let mut elapsed = 0.0;
    let place = |(own, position): (f64, usize)| {
        elapsed += own;
        QueuePosition { position, starts_in: elapsed - own, ends_in: elapsed }
    };
    seconds.into_iter().zip(1..).map(place).collect()
}

/// What the heads that were skipped for newer ones would have taken.
pub fn skipped_seconds(closed: &[Ticket], machine: &str, since: i64) -> f64 {
    let is_skipped = |ticket: &&Ticket| {
        ticket.outcome == Some(TicketOutcome::Superseded)
            && ticket.class == Class::Screening
            && ticket.machine == machine
            && ticket.since >= since
    };
    closed.iter().filter(is_skipped).map(|ticket| ticket.expected_seconds(closed)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ticket::Trigger;

    #[test]
    fn a_skipped_head_wanted_as_long_as_the_screened_ones_took() {
        let head = |seconds, outcome| {
            let trigger = Trigger::Head { branch: "b".into(), commit: "c".into(), afresh: false };
            Ticket { seconds, outcome, ..Ticket::new(Some("t"), "m", trigger, Class::Screening, 9) }
        };
        let (done, skipped) = (Some(TicketOutcome::Done), Some(TicketOutcome::Superseded));
        assert_eq!(head(7.0, None).expected_seconds(&[]), 7.0);
        let closed = [head(60.0, done), head(80.0, done), head(7.0, skipped), head(7.0, skipped)];
        assert_eq!([0, 10].map(|since| skipped_seconds(&closed, "m", since)), [140.0, 0.0]);
        assert_eq!(
            places([5.0, 7.0])[1],
            QueuePosition { position: 2, starts_in: 5.0, ends_in: 12.0 }
        );
    }
}
