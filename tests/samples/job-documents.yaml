nr_threads: 200%
---
iterations: 4
hackbench:
- &pipes {mode: threads, ipc: pipe, fds: 5, loops: 100, datasize: 512}
- {<<: *pipes, mode: process}
---
testtime: 10s
disk: 4SSD
md: raid5
fs: btrfs
swap: 1
stress-ng:
  test: [flock, fork]
---
nr_task: 16
runtime: 60
will-it-scale: {mode: [process, thread], test: page_fault1}
---
nr_task: 2
runtime: 2s
micro: {test: brk}
