# The scheduler, with and without a control group. For a `server` kernel: --machine qemu-server.
cgroup2: [no, {cpu.weight: 200}]

hackbench:
  nr_threads: 100%
  loops: 100
  iterations: 1
  mode: [process, threads]
  ipc: pipe

micro:
  nr_task: 400%
  runtime: 1s
  test: [context_switch, yield, fork]
