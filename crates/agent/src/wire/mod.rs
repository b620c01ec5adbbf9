//! What the host and the agent say to each other. Both compile this directory.
//!
//! The host sends a [`Plan`]; the agent answers with [`Message`]s.

// Each side uses one direction of every type.
#![allow(dead_code, unused_imports)]

mod hardware;
mod line;
mod message;
pub mod micro;
mod plan;

pub use hardware::{
    BANNER, Disk, KEPT, LANDING_PATH, LEAVING, LISTED_DISK, Landing, Network, PULSE, Probe,
    processor_in,
};
pub use line::{decode, encode};
pub use message::{Exit, Hits, Message, Pairs, RawProfile, RawSymbols};
pub use plan::{Action, CasePlan, Exec, Launch, Plan, Profiler, Repeat, Role};

/// Where a guest's initramfs holds its plan.
pub const PLAN_PATH: &str = "/plan";

/// The name under which the agent runs the `micro` suite.
pub const AGENT_NAME: &str = "slowhound-agent";

/// In the environment of `micro`, which draws its states from it.
pub const SEED_VARIABLE: &str = "SLOWHOUND_SEED";

/// If it is set, each of `micro`'s tasks stays on one CPU.
pub const PIN_VARIABLE: &str = "SLOWHOUND_PIN";

/// With this bit in a boot's seed, other benchmarks start in a state that the seed draws.
pub const OTHER_STATE: u32 = 1 << 31;

/// The part of a seed that draws the state. The rest varies the timer's phase within one state.
pub const STATE_BITS: u32 = 0xffff_0000;

/// None for the usual state.
pub fn other_state(seed: u32) -> Option<u32> {
    (seed & OTHER_STATE != 0).then_some(seed & STATE_BITS)
}

/// Before the first case.
pub const BOOT_MARK: u32 = 0x736c_6800;
/// The plugin counts while any task is between a start and a stop. Every case has one end.
pub const START_MARK: u32 = 0x736c_6801;
pub const STOP_MARK: u32 = 0x736c_6802;
pub const END_MARK: u32 = 0x736c_6803;
/// Between these, it counts only the CPU that has passed them.
pub const CPU_START_MARK: u32 = 0x736c_6804;
pub const CPU_STOP_MARK: u32 = 0x736c_6805;

/// The symbol by which the host learns where the kernel was loaded.
pub const START_OF_TEXT: &str = "_stext";

/// Such a symbol has the address of its section's first function, whose name says more.
pub fn is_section_marker(symbol: &str) -> bool {
    symbol.ends_with("text") || symbol.contains("_text_") || symbol.ends_with("_thunk_start")
}

/// For one of a set-up's programs, such as mkfs.
pub const TOOL_DEADLINE: std::time::Duration = std::time::Duration::from_secs(120);

/// An execution that prints more bytes than this has failed.
pub const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_plan_with_awkward_text_survives() {
        let argv = ["a b", "", "50%+1\nstep", "é"].map(String::from).into();
        let launch = Launch { argv, ..Launch::default() };
        let step = Exec {
            launch: launch.clone(),
            role: Role::Serve { port: 80 },
            repeat: Repeat::For(Duration::from_millis(1500)),
            files: vec![(String::new(), "\r\n".into())],
            ..Exec::default()
        };
        let setup = vec![Action::Run { launch, undo: None }, Action::SpreadNicInterrupts];
        let case = CasePlan { setup, steps: vec![step], ..CasePlan::default() };
        let plan = Plan { seed: u64::MAX, profiler: Some(Profiler::Ticks), cases: vec![case] };
        assert_eq!(decode(encode(&plan).trim_end_matches('\n')), Some(plan));
    }

    #[test]
    fn output_of_every_byte_fits_on_one_line_and_cannot_lose_one() {
        let (exit, output) = (Exit::Signal(9), (0..=255).collect());
        let message = Message::Ran { case: 1, step: 3, exit, elapsed: Duration::ZERO, output };
        let line = encode(&message);
        assert_eq!(line.lines().count(), 1);
        assert_eq!(decode(line.trim_end()), Some(message));
        for lost in 0..line.len() - 1 {
            let damaged = format!("{}{}", &line[..lost], &line[lost + 1..]);
            assert_eq!(decode::<Message>(damaged.trim_end()), None, "without byte {lost}");
        }
    }
}
