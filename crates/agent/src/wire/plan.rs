//! What the host asks of the agent.

use std::time::Duration;

use super::Pairs;
use super::line::{Fields, Wire, record, variants};

/// Everything one boot is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub seed: u64,
    pub profiler: Option<Profiler>,
    pub cases: Vec<CasePlan>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profiler {
    /// Perf events where they work, and else ticks.
    Best,
    /// `/proc/profile`.
    Ticks,
    /// The emulator's plugin, which needs the kernel's symbols unless the host `has_map` of them.
    Plugin { has_map: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CasePlan {
    /// Undone in reverse order after the steps.
    pub setup: Vec<Action>,
    /// The steps share an empty directory in this one.
    pub directory: Option<String>,
    /// The directory of the control group that the steps run in.
    pub cgroup: Option<String>,
    pub steps: Vec<Exec>,
}

/// One change to the machine, which is read back.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// It takes its parameters from the kernel's command line, and stays loaded.
    Load {
        module: String,
    },
    /// To all files of the first pattern that has any. A pattern may hold `*`.
    Set {
        patterns: Vec<String>,
        value: String,
        is_optional: bool,
    },
    /// A command to a kernel's control file, which cannot be read back.
    Tell {
        path: String,
        text: String,
        undo: Option<String>,
    },
    /// One of the file's lines must have all of these words.
    Expect {
        path: String,
        words: Vec<String>,
    },
    /// The kernel must have taken this argument. One that is not parsed is handed to init as well.
    Honoured {
        argument: String,
        is_parsed: bool,
    },
    /// Until the file is there, and holds the text if one is given.
    Await {
        path: String,
        text: Option<String>,
    },
    MakeDirectory {
        path: String,
    },
    Run {
        launch: Launch,
        undo: Option<Launch>,
    },
    /// The options are as for mount(8).
    Mount {
        source: String,
        target: String,
        kind: String,
        options: String,
    },
    Swap {
        device: String,
        priority: Option<u16>,
    },
    /// Gives each interrupt of the network cards a CPU of its own, in turn.
    SpreadNicInterrupts,
    /// Mounts the hierarchy above the group, and makes that with those controllers that there are.
    OptionalCgroup {
        path: String,
        controllers: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The lab's copy, with `bin`, `lib` and `home`. None for a program that the machine has.
    pub kit: Option<String>,
    /// The path at which the kit's programs expect their loader.
    pub loader: Option<String>,
    pub argv: Vec<String>,
}

/// One command line, executed once or several times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exec {
    pub launch: Launch,
    pub role: Role,
    pub repeat: Repeat,
    /// How many run at once.
    pub copies: u64,
    /// For each execution, by the machine's own clock.
    pub deadline: Duration,
    pub input: String,
    /// Written to the working directory first.
    pub files: Pairs<String>,
    pub environment: Pairs<String>,
    pub is_unprivileged: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// Its output counts only if it fails.
    Prepare,
    /// It runs until the case ends. The next step waits until it has bound this port.
    Serve { port: u16 },
    #[default]
    Measure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Times(u64),
    For(Duration),
}

impl Repeat {
    pub fn wants_more(self, executions: u64, elapsed: Duration) -> bool {
        match self {
            Self::Times(count) => executions < count,
            // The cap bounds the output of a program that ends at once.
            Self::For(duration) => executions == 0 || (elapsed < duration && executions < 1000),
        }
    }
}

impl Default for Repeat {
    fn default() -> Self {
        Self::Times(1)
    }
}

record!(Plan { seed, profiler, cases });
record!(CasePlan { setup, directory, cgroup, steps });
record!(Launch { kit, loader, argv });
record!(Exec {
    launch,
    role,
    repeat,
    copies,
    deadline,
    input,
    files,
    environment,
    is_unprivileged
});
variants!(Profiler { Best, Ticks, Plugin { has_map } });
variants!(Role { Prepare, Serve { port }, Measure });
variants!(Repeat { Times(count), For(duration) });
variants!(Action {
    Load { module },
    Set { patterns, value, is_optional },
    Tell { path, text, undo },
    Expect { path, words },
    Honoured { argument, is_parsed },
    Await { path, text },
    MakeDirectory { path },
    Run { launch, undo },
    Mount { source, target, kind, options },
    Swap { device, priority },
    SpreadNicInterrupts,
    OptionalCgroup { path, controllers }
});

impl Exec {
    pub fn is_micro(&self) -> bool {
        self.launch.argv.first().is_some_and(|name| name == super::AGENT_NAME)
    }
}
