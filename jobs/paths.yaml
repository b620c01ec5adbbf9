# The short kernel paths that `smoke` leaves out. It needs nothing installed.
suite: micro
runtime: 200ms

micro:
  # Names and files
  - test: [stat, stat_deep, stat_missing, access, readdir, readlink, rename, link, symlink,
           create, mkdir, chmod, fstat, statfs, utimes, dup, lseek, readv, append, fallocate,
           flock, posix_lock, splice, sendfile, copy_file_range, proc_stat, proc_meminfo, sysctl]
  # Mappings and faults
  - test: [zero_fault, shared_fault, file_fault, cow_fault, populate, mprotect, mremap, mlock,
           mincore, memfd, shm]
  # Tasks, signals and timers
  - test: [exec, thread, futex_sleep, affinity, getrusage, prlimit, getrandom, sigprocmask,
           sigaltstack, clock, cpu_clock, nanosleep, timerfd, posix_timer]
  # Readiness, IPC and sockets
  - test: [epoll_wait, epoll_ctl, select, pipe_create, semop, msg, socketpair, unix_datagram,
           udp, tcp, tcp_stream, tcp_connect]
