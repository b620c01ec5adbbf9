# The scheduler and IPC, with one group of tasks for each CPU.
suite: hackbench
nr_threads: 100%
iterations: 1

hackbench:
  # Two tasks a group, and forty.
  - {ipc: socket, fds: 1, loops: 20000}
  - {ipc: socket, fds: 20, loops: 100, mode: [process, threads]}
  # A pipe merges small messages as the tasks happen to run, and boots then differ by 2%.
  - {ipc: pipe, datasize: 4096, fds: 1, loops: 8000}
  - {ipc: pipe, datasize: 4096, fds: 8, loops: 200, mode: [process, threads]}
