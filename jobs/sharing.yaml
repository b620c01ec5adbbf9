# What CPUs have to share when each runs the same path. It is meant for qemu-smp and qemu-arm64.
suite: micro
runtime: 100ms
need_cpu: 2
nr_task: 100%
cgroup_controllers: memory cpu

micro:
  - mode: [process, thread]
    test:
      # Each task has objects of its own.
      - page_fault
      - mmap
      - open
      - pread
      - pwrite
      - futex
      - poll
      - pipe
      - unix_socket
      - context_switch
      - yield
      - signal
      - sigaltstack
      # All use one file.
      - open_common
      - stat_common
      - fstat_common
      - pread_common
      - pwrite_common
  # Its operations are few and long. In threads it is too noisy for screening even so.
  - {mode: process, test: migrate, runtime: 300ms}
