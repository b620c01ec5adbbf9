//! What the shipped suites' parameters mean, for readers who have never run them.

use super::Suite;
use crate::text::pattern;

/// A pattern of suites, a pattern of parameters, and the meaning. The first that fits counts.
const MEANINGS: &[(&str, &str, &str)] = &[
    ("aim7", "load", "The number of simulated users"),
    ("*aim*", "test", "The mix of jobs"),
    ("*aim*", "nr_task", "The number of simulated users; a percentage is of the CPUs"),
    ("reaim", "nr_job", "The jobs that each user runs"),
    ("compile", "nr_files", "The number of C files"),
    ("ebizzy", "mmap", "Whether chunks come from mmap instead of malloc"),
    ("ebizzy", "linear", "Whether the search is linear instead of binary"),
    ("fio", "rw", "Reads, writes or both, in sequence or at random"),
    ("fio", "bs", "The size of one read or write"),
    ("fio", "ioengine", "The system calls that do the I/O"),
    ("fio", "iodepth", "The requests that each task keeps in flight"),
    ("fio", "ramp_time", "How long it runs before it is measured"),
    ("fio", "nr_files", "The files of each task"),
    ("fio", "io_size", "How much each task reads or writes"),
    ("fio", "offset_increment", "How far apart the tasks start in the file"),
    ("fio", "rwmixread", "The percentage of reads in a mix"),
    ("fio", "fallocate", "How files get their space beforehand"),
    ("fio", "file_service_type", "How a task picks its next file"),
    ("fio", "random_distribution", "How random offsets are spread over a file"),
    ("fio", "random_generator", "The generator of random offsets"),
    ("fio", "cpus_allowed", "The CPUs that the tasks may use"),
    ("fio", "cpus_allowed_policy", "Whether the tasks share those CPUs or split them"),
    ("fio", "cpuload", "The percentage of a CPU that the cpuio engine burns"),
    ("fio", "donorname", "The file that gives its blocks in a defragmentation"),
    ("fio", "numa_mem_policy", "The NUMA nodes that memory comes from"),
    ("fio", "numa_cpu_nodes", "The NUMA nodes that the tasks run on"),
    ("fio", "raw_disk", "Whether the disk is used without a file system"),
    ("fio", "testfile", "Whether the tasks share one file"),
    ("fio", "group_reporting", "Changes nothing: results are always of all tasks"),
    ("fio", "exitall", "Whether all tasks stop when one ends"),
    ("fio", "stonewall", "Whether each group of tasks waits for the one before"),
    ("fio", "time_based", "Whether it starts over until the runtime is up"),
    ("fio", "direct", "Whether I/O passes the page cache by"),
    ("fio", "buffered", "Whether I/O goes through the page cache"),
    ("fio", "invalidate", "Whether the files are dropped from the page cache first"),
    ("fio", "pre_read", "Whether the files are read into the page cache first"),
    ("fio", "allrandrepeat", "Whether every run draws the same random numbers"),
    ("fio", "norandommap", "Whether random I/O may repeat or miss a block"),
    ("fio", "refill_buffers", "Whether every write has new data"),
    ("fsmark", "nr_directories", "The directories of each thread"),
    ("fsmark", "nr_files_per_directory", "The files in one directory"),
    ("fsmark", "sync_method", "When and how files are flushed to the disk"),
    ("fxmark", "directio", "Whether I/O goes through the page cache or passes it by"),
    ("hackbench", "nr_threads", "The groups of senders and receivers; a percentage is of the CPUs"),
    ("hackbench", "fds", "The senders in a group, and the receivers"),
    ("hackbench", "loops", "The messages from each sender to each receiver"),
    ("hackbench", "datasize", "The size of a message"),
    ("iperf", "sessions", "The number of parallel streams"),
    ("netperf", "test", "The protocol, and whether it streams or exchanges requests"),
    ("netperf", "ip", "The version of IP"),
    ("netperf", "send_size", "The size of one send"),
    ("netperf", "socket_buffer_size", "The size of the sockets' buffers"),
    ("perf-bench-futex", "shared", "Whether the futexes are shared instead of private"),
    ("perf-bench-mem", "function", "The implementation that is timed"),
    ("perf-bench-mem", "size", "The size of the buffer"),
    ("perf-bench-numa-mem", "nr_threads", "The threads of each process"),
    ("perf-bench-numa-mem", "mem_proc", "The memory of each process"),
    ("perf-bench-numa-mem", "thp", "Whether it asks for transparent huge pages or refuses them"),
    ("perf-bench-sched-messaging", "groups", "The groups of senders and receivers"),
    ("perf-bench-*", "op", "The operation that is timed"),
    ("perf-bench-*", "*loop*", "How often the operation is repeated"),
    ("pgbench", "scale_factor", "The size of the database, in 100,000 accounts"),
    ("pgbench", "mode", "The kind of transaction"),
    ("pigz", "blocksize", "How much a thread compresses at a time"),
    ("pigz", "size", "The size of the stream"),
    ("pts", "test", "The Phoronix profile"),
    ("pts", "option_*", "The answer to one of the profile's prompts"),
    ("redis", "test", "The commands that are sent"),
    ("redis", "requests", "The number of requests for each command"),
    ("redis", "key_len", "The number of different keys"),
    ("redis", "n_client", "The number of connections"),
    ("redis", "n_pipeline", "The requests that are sent before any answer is read"),
    ("sockperf", "msg_size", "The size of a message"),
    ("sqlite", "transactions", "The number of commits"),
    ("sqlite", "journal_mode", "A rollback journal, or a write-ahead log"),
    ("stress-ng", "test", "The stressor, which is named for the interface that it loads"),
    ("stress-ng", "class", "A class of stressors, which run one after another"),
    ("stress-ng", "method", "The stressor's option of that name"),
    ("stress-ng", "mode", "The stressor's option of that name"),
    ("stress-ng", "type", "The stressor's option of that name"),
    ("stress-ng", "sched", "The stressor's scheduling policy"),
    ("stress-ng", "advise", "The advice that the madvise stressor gives"),
    ("stress-ng", "hdd_opts", "How the hdd stressor reads and writes"),
    ("vm-scalability", "unit_size", "The memory of each task"),
    ("will-it-scale", "no_affinity", "Whether tasks are left free instead of pinned to cores"),
    ("will-it-scale", "smt", "Whether tasks are pinned to hardware threads instead of cores"),
    ("*", "test", "Which of the suite's tests runs"),
    ("*", "mode", "Whether the tasks are processes or threads"),
    ("*", "nr_task", TASKS),
    ("*", "nr_threads", TASKS),
    ("*", "nr_processes", TASKS),
    ("*", "thread_nr", TASKS),
    ("*", "runtime", TIME),
    ("*", "duration", TIME),
    ("*", "testtime", TIME),
    ("*", "iterations", "How often it runs within one boot"),
    ("*", "ipc", "Whether messages go through pipes or sockets"),
    ("*", "protocol", "The transport protocol"),
    ("*", "connections", "The connections of each thread"),
    ("*", "data_size", "The size of a stored value"),
    ("*", "filesize", "The size of one file"),
    ("*", "test_size", "The size of all files together"),
];

const TASKS: &str = "The number of tasks that run at once; a percentage is of the CPUs";
const TIME: &str = "How long one run is measured";

impl Suite {
    pub fn meaning_of(&self, param: &str) -> Option<&str> {
        let fits = |it: &&(&str, &str, &str)| {
            pattern::matches(it.0, &self.name) && pattern::matches(it.1, param)
        };
        self.param(param)?.about.as_deref().or_else(|| Some(MEANINGS.iter().find(fits)?.2))
    }
}

#[cfg(test)]
mod tests {
    use crate::suite::catalog::Catalog;

    #[test]
    fn every_parameter_of_a_shipped_suite_has_a_meaning() {
        let catalog = Catalog::with([]);
        for suite in catalog.all() {
            for param in &suite.params {
                assert!(suite.meaning_of(&param.name).is_some(), "{} {}", suite.name, param.name);
            }
        }
    }
}
