# The scheduler and IPC, with one group of tasks for each CPU.
suite: hackbench
nr_threads: 100%
iterations: 1

hackbench:
  # Two tasks a group: quiet enough to show 1%.
  - fds: 1
    loops: 20000
    ipc: [pipe, socket]
  # Forty tasks a group. Their order varies, so boots differ by a few percent.
  - fds: 20
    loops: 100
    mode: [process, threads]
    ipc: [pipe, socket]
