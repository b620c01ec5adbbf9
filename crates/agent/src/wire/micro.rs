//! The tests of the `micro` suite, by the file that has them. Spaces part their names.

/// Raise this when a `micro` workload changes: it starts a new series.
pub const MICRO_VERSION: u32 = 2;

const CORE_TESTS: &str = "null_syscall page_fault mmap brk pread pwrite open futex futex_wait \
    poll eventfd pipe unix_socket context_switch yield signal fork \
    proc_stat proc_meminfo sysctl io_uring_nop io_uring_read";

pub const FILE_TESTS: &str = "stat stat_deep stat_missing access readdir readlink rename link \
    symlink create mkdir chmod fstat statfs utimes dup lseek readv append \
    fallocate flock posix_lock splice sendfile copy_file_range";

pub const MEMORY_TESTS: &str = "zero_fault shared_fault file_fault cow_fault populate mprotect mremap \
    mlock mincore memfd shm";

pub const TASK_TESTS: &str = "exec thread futex_sleep affinity migrate getrusage prlimit getrandom \
    sigprocmask sigaltstack clock cpu_clock nanosleep timerfd posix_timer";

pub const IPC_TESTS: &str = "epoll_wait epoll_ctl select pipe_create semop msg socketpair \
    unix_datagram udp tcp tcp_stream tcp_connect";

pub const COMMON_TESTS: &str = "open_common stat_common fstat_common pread_common pwrite_common";

pub fn micro_tests() -> Vec<&'static str> {
    let all = [CORE_TESTS, FILE_TESTS, MEMORY_TESTS, TASK_TESTS, IPC_TESTS, COMMON_TESTS];
    all.into_iter().flat_map(|names| names.split(' ')).collect()
}

/// The line with which a test says that the kernel lacks its system call starts so.
pub const UNSUPPORTED: &str = "micro unsupported: ";
