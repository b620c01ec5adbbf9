# One stressor each for IPC, the scheduler, memory, files and signals.
suite: stress-ng
nr_threads: 100%
testtime: 2s

stress-ng:
  test: [pipe, msg, switch, fault, dentry, sigsuspend]
