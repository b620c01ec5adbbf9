//! The changes that the demo's commits make.

use slowhound_model::arch::Arch;

#[derive(Clone, Copy)]
pub enum PlantKind {
    /// Some instructions, for a machine with one CPU.
    Delay(&'static Arch),
    /// One that all CPUs write.
    Counter,
}

/// A slowdown at the start of a function on a path that `smoke` and `sharing` measure.
pub struct Plant {
    pub subsystem: &'static str,
    doing: &'static str,
    /// Files and functions, since both move between releases.
    pub places: &'static [(&'static str, &'static str)],
    /// Measured to cost about 5% of the path, with the `small` config.
    turns: u32,
}

pub const PLANTS: [Plant; 4] = [
    Plant {
        subsystem: "futex",
        doing: "waking waiters",
        places: &[("kernel/futex/waitwake.c", "futex_wake"), ("kernel/futex.c", "futex_wake")],
        turns: 20,
    },
    Plant {
        subsystem: "pipe",
        doing: "each write",
        places: &[("fs/pipe.c", "anon_pipe_write"), ("fs/pipe.c", "pipe_write")],
        turns: 42,
    },
    Plant {
        subsystem: "mm",
        doing: "handling a fault",
        places: &[("mm/memory.c", "handle_mm_fault")],
        turns: 60,
    },
    Plant {
        subsystem: "sched",
        doing: "yielding",
        places: &[
            ("kernel/sched/syscalls.c", "do_sched_yield"),
            ("kernel/sched/core.c", "do_sched_yield"),
        ],
        turns: 23,
    },
];

/// The `small` config compiles all of these. None holds a plant.
pub const HARMLESS_FILES: [&str; 36] = [
    "fs/file_table.c",
    "kernel/pid.c",
    "mm/util.c",
    "lib/kobject.c",
    "fs/stat.c",
    "kernel/cred.c",
    "mm/mincore.c",
    "ipc/msgutil.c",
    "fs/ioctl.c",
    "kernel/resource.c",
    "mm/msync.c",
    "lib/bitmap.c",
    "fs/readdir.c",
    "kernel/params.c",
    "mm/truncate.c",
    "ipc/util.c",
    "fs/attr.c",
    "kernel/notifier.c",
    "mm/mmzone.c",
    "lib/idr.c",
    "fs/seq_file.c",
    "kernel/groups.c",
    "mm/mempool.c",
    "fs/eventfd.c",
    "fs/anon_inodes.c",
    "kernel/task_work.c",
    "mm/list_lru.c",
    "lib/string_helpers.c",
    "fs/utimes.c",
    "kernel/nsproxy.c",
    "mm/mprotect.c",
    "fs/statfs.c",
    "kernel/user.c",
    "fs/fs_struct.c",
    "kernel/capability.c",
    "fs/d_path.c",
];

impl Plant {
    pub fn subject(&self, kind: PlantKind) -> String {
        let deed = match kind {
            PlantKind::Delay(_) => "spin briefly",
            PlantKind::Counter => "bump a counter",
        };
        format!("{}: {deed} before {}", self.subsystem, self.doing)
    }

    /// None if the source does not define the function.
    pub fn insert(&self, kind: PlantKind, source: &str, function: &str) -> Option<String> {
        let body = source.match_indices(&format!("{function}(")).find_map(|(at, _)| {
            let line = &source[source[..at].rfind('\n').map_or(0, |end| end + 1)..at];
            let is_head = !line.starts_with([' ', '\t', '/', '#'])
                && (line.is_empty() || line.ends_with([' ', '*']));
            let end = at + source[at..].find([';', '{'])?;
            (is_head && source[..=end].ends_with(")\n{")).then_some(end + 1)
        })?;
        // A declaration, since older kernels allow no statement before those that follow.
        let code = match kind {
            PlantKind::Delay(arch) => format!(
                "\n\tint delay __maybe_unused = ({{\n\t\tint turns = {};\n\n\t\t{}\n\t\tturns;\n\t}});",
                self.turns, arch.code.delay_loop
            ),
            PlantKind::Counter => "\n\tstatic atomic_long_t nr_calls;\n\t\
                long calls __maybe_unused = atomic_long_inc_return(&nr_calls);"
                .to_owned(),
        };
        Some([&source[..body], &code, &source[body..]].concat())
    }
}

/// A function that nothing calls. It is compiled, so it changes the image and moves other code.
pub fn with_unused_function(source: &str, number: usize) -> String {
    format!(
        "{source}\nstatic unsigned long __used demo_helper_{number}(unsigned long value)\n\
         {{\n\treturn value * {} + {number};\n}}\n",
        2 * number + 3
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_goes_into_the_definition_and_nowhere_else() {
        let decoys = "int f(void);\n/* f() */\nint do_f(void)\n{\n\treturn f();\n}\n";
        let definition = "static int\nf(int a,\n  int b)\n{";
        let planted = PLANTS[0]
            .insert(
                PlantKind::Delay(Default::default()),
                &format!("{decoys}{definition}\n}}\n"),
                "f",
            )
            .unwrap();
        assert!(planted.starts_with(&format!("{decoys}{definition}\n\tint delay")), "{planted}");
        assert_eq!(PLANTS[0].insert(PlantKind::Delay(Default::default()), decoys, "f"), None);
    }
}
