//! When the running CPU has to give way to the next.
//!
//! QEMU would run each CPU for thousands of instructions, in which hardly a lock is waited for and no
//! `cmpxchg` fails. In short turns the kernel meets its contention itself. Their lengths are drawn,
//! since CPUs with equal turns fall into step, and how they do so changes with any commit.

/// The longest turn, in instructions. A real CPU runs about half as many while it queues for a line.
const TURN: u64 = 1024;

/// In instructions: a CPU keeps a line that it has taken from the others for one to two times as many.
/// That is enough to try a `cmpxchg` again.
const TENURE: u64 = 24;

pub struct Turns {
    state: u64,
    /// In instructions.
    left: u64,
}

impl Turns {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, left: 0 }
    }

    pub fn begin(&mut self) {
        self.left = self.draw(TURN);
    }

    /// Before a block. Returns whether it is the turn's last.
    pub fn run(&mut self, instructions: u32) -> bool {
        self.left = self.left.saturating_sub(instructions.into());
        self.left == 0
    }

    /// The CPU has fetched a line that the others queue for. Returns whether the turn is over, as it
    /// is after a read: a copy keeps nobody else from writing.
    pub fn fetch(&mut self, is_write: bool) -> bool {
        self.left = if is_write { TENURE + self.draw(TENURE) } else { 0 };
        self.left == 0
    }

    /// A linear congruential generator with Knuth's constants, whose high bits are the good ones.
    fn draw(&mut self, below: u64) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.state >> 32) * below) >> 32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(seed: u64, start: fn(&mut Turns)) -> Vec<u64> {
        let mut turns = Turns::new(seed);
        let length = |_| {
            start(&mut turns);
            (1..).find(|_| turns.run(1)).unwrap()
        };
        (0..1000).map(length).collect()
    }

    #[test]
    fn turns_follow_from_the_seed_and_have_all_lengths() {
        let own = lengths(1, Turns::begin);
        assert!(own == lengths(1, Turns::begin) && own != lengths(2, Turns::begin));
        assert!((450..570).contains(&(own.iter().sum::<u64>() / 1000)));
        assert!(own.iter().min() < Some(&10) && own.iter().max() > Some(&1000));
    }

    #[test]
    fn a_writer_keeps_a_contended_line_for_a_retry_and_a_reader_gives_way() {
        let kept = lengths(1, |it| assert!(!it.fetch(true)));
        assert_eq!((kept.iter().min(), kept.iter().max()), (Some(&24), Some(&47)));
        assert!(Turns::new(1).fetch(false));
    }
}
