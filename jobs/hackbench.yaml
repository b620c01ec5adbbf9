# The scheduler and IPC, with 40 tasks for each CPU.
suite: hackbench
nr_threads: 100%
iterations: 1
loops: 100

hackbench:
  mode: [process, threads]
  ipc: [pipe, socket]
